// Which xids aborted, for an engine that leaves aborted row versions in place.
//
//   if (!log.has_room_for(xid)) ...              // after `begin`, before the first write
//   log.mark_aborted(xid); table.finish(xid);    // an abort; a commit only finishes
//   if (log.visible(*snapshot, row.xid)) ...
//   log.sweep(table, [&] { remove_aborted_versions(); });
//
// The log keeps a mark for each abort, until a sweep has removed what that xid wrote. Commits take
// no room, and only a standing pin keeps later marks. It is not persistent.
//
// At a checkpoint, store `aborted_xids()` before the pages are written. After a restart, mark those
// again, with the later aborts and the xids that the crash cut off, and sweep if `has_room_for` is
// false.
//
// A mark outlasts its sweep while an older snapshot that sees its xid as finished is open. Such
// marks have room of their own, which is enough for one snapshot that was taken while the log was
// full. A reader that holds more than 14 different snapshots keeps every mark from before its
// newest one. The log touches from 48 to 800 bytes for each group of 64 xids that has a mark, and
// keeps its peak.
//
// Whoever learns from a table that an xid has finished sees a mark that was made before that
// `finish`. Members are safe from many threads at once.

#ifndef MVCCKIT_COMMIT_LOG_H_
#define MVCCKIT_COMMIT_LOG_H_

#include <algorithm>
#include <atomic>
#include <cinttypes>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <mutex>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/part_lock.h"
#include "mvcckit/internal/parts/mark_set.h"
#include "mvcckit/internal/parts/mark_table.h"
#include "mvcckit/internal/parts/sweep_dates.h"
#include "mvcckit/internal/shared_memory/placer.h"
#include "mvcckit/internal/snapshot/cluster.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"
#include "mvcckit/internal/table/table_core.h"
#include "mvcckit/lock.h"
#include "mvcckit/misuse.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/table.h"
#include "mvcckit/table_options.h"

namespace mvcckit {

// The limits of a CommitLog. Both take address space. Outside a named file, they take memory only
// as marks need it. A value outside its range is a misuse.
struct CommitLogOptions {
  // The log has room for this many aborts between sweeps, from 1 to 2^32, or to 2^28 on a 32-bit
  // target. It counts in groups of 64 consecutive xids, so an abort with no other in its group
  // counts as 64.
  std::uint64_t capacity = std::uint64_t{1} << 25;

  // At least the table's `max_running`, so that every running xid can still abort when the commit
  // log is full. From 1 to 2^22.
  std::size_t max_running = kDefaultMaxRunning;
};

// The set of aborted xids whose versions may still be in place. Members are safe from many threads
// at once. Processes can share a commit log, and any of
// them may sweep. It cannot be copied or moved. `Policy` chooses the 64-bit atomics, and `Lock` is
// the type of the lock that sweeps share.
template <internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class CommitLog {
 public:
  // Makes an empty commit log on the heap.
  explicit CommitLog(const CommitLogOptions& options = {})
      : CommitLog(internal::Placer<CommitLog>::on_heap(options), options) {}
  // A part cannot be copied or moved. `volatile` keeps `CommitLog part({})` from being ambiguous.
  CommitLog(const volatile CommitLog&) = delete;

  // Returns whether the new `xid` can be marked, now or later. If it cannot, its transaction must
  // write nothing until a sweep has made room. A sweep makes none from a standing pin on, so such a
  // pin may have to move first. Lock-free.
  [[nodiscard]] bool has_room_for(internal::WideXid xid) const {
    const std::uint64_t limit = groups_ + shared_->retained.load(std::memory_order_relaxed);
    return marks_.groups() < limit || marks_.bits_of(xid / 64) != 0;
  }

  // Marks `xid` as aborted. Call it before the table's `finish`, and for each subxid too. It is a
  // misuse if the commit log is full and `has_room_for` has not returned true for this xid.
  // Lock-free.
  void mark_aborted(internal::WideXid xid) {
    if (marks_.add(xid)) return;
    internal::misuse("CommitLog: xid %" PRIu64 " does not fit; ask has_room_for",
                     std::uint64_t{xid});
  }

  // Returns whether `xid` has a mark. A sweep removes the version first and then the mark. So ask
  // under the latch under which the xid was read, or make sure afterwards that the version is still
  // in place. `visible` needs neither precaution, if its snapshot was taken before the xid was
  // read. Lock-free.
  [[nodiscard]] bool aborted(internal::WideXid xid) const { return marks_.contains(xid); }

  // Returns whether `xid` had committed when `snapshot` was taken: it had finished, and has no
  // mark. The snapshot must have 64-bit xids. Take it before you read the xid from its version.
  // Lock-free.
  [[nodiscard]] bool visible(const auto& snapshot, internal::WideXid xid) const {
    static_assert(sizeof(snapshot.xmin()) == 8,
                  "mvcckit: CommitLog needs snapshots of 64-bit xids");
    return snapshot.had_finished(xid) && !aborted(xid);
  }

  // Returns every xid that has a mark, in ascending order, for the engine to store. A mark that is
  // made or swept during the call may be listed or not. Lock-free, apart from allocation.
  [[nodiscard]] std::vector<std::uint64_t> aborted_xids() const {
    std::vector<std::uint64_t> xids;
    marks_.for_each([&](std::uint64_t group, std::uint64_t bits) {
      internal::append_bits(group * 64, bits, xids);
    });
    internal::put_in_order(xids);
    return xids;
  }

  // Calls `remove()`, which must go over all rows and remove each insert, update and delete whose
  // xid is `aborted`. Then it forgets the marks of the xids that had finished in `table` before the
  // call. A mark stays for a later sweep while the user of an older snapshot may have fetched such
  // a version and may still ask about it, and while a standing pin is at or below its xid. An
  // engine without latches must store and load its links to versions with seq_cst. Linear in the
  // most marks that the log has had. Blocking, but only on the horizon's lock and on other sweeps.
  void sweep(AnyTable auto& table, std::invocable auto remove) {
    Snapshot<> before;
    table.core().copy_to(before);
    const std::vector<std::uint64_t> running = before.running();
    remove();
    const std::uint64_t rank = table.core().now().rank;
    forget(before.xmax(), running, rank, table.core().askers());
  }

  // Calls `remove()` as the other overload does, and then forgets the marks below `finished_below`
  // at once. Every xid below `finished_below` must have finished before the call, so a main
  // horizon does not serve. This overload
  // also suits an engine's own table. `remove` must wait for any reader that has fetched an aborted
  // version and has yet to ask about it, unless that reader asks under a latch. Blocking.
  void sweep(internal::WideXid finished_below, std::invocable auto remove) {
    remove();
    const std::lock_guard guard(shared_->lock);
    marks_.sweep(dates_.start(/*rank=*/0), [&](internal::Marks marks) {
      marks.bits &= ~bits_below(finished_below, marks);
      return marks;
    });
  }

 private:
  friend struct internal::Placer<CommitLog>;
  using Options = CommitLogOptions;
  static constexpr bool kWorksReadOnly = !Policy::kLoadsWrite;

  struct Shared {
    void share() { lock.share(); }

    AtomicU64<Policy> retained;  // How many more groups fit, because they have been swept.
    internal::PartLock<Lock> lock;
  };

  static void check(const Options& options) {
    internal::check_range("CommitLogOptions", "capacity", options.capacity, 1,
                          1ULL << (sizeof(std::size_t) < 8 ? 28 : 32));
    internal::check_range("CommitLogOptions", "max_running", options.max_running, 1, 1U << 22);
  }

  static std::size_t groups_for(const Options& options) {
    return static_cast<std::size_t>((options.capacity + 63) / 64);
  }

  // The most that the log can hold between two sweeps. It has as much room again for marks that old
  // snapshots retain.
  static std::size_t most_groups(const Options& options) {
    return groups_for(options) + options.max_running;
  }

  static internal::Layout layout(const Options& options) {
    return internal::Layout{"CommitLog",
                            {{"capacity", options.capacity}, {"max_running", options.max_running}}}
        .with_policy<Policy>()
        .template with_lock<Lock>();
  }

  CommitLog(internal::Region region, const Options& options)
      : region_(std::move(region)),
        groups_(groups_for(options)),
        most_retained_(most_groups(options)),
        shared_(region_.place<Shared>().data()),
        marks_(region_, 2 * most_groups(options)),
        dates_(region_, 64 * most_groups(options)) {}

  static std::uint32_t bits_below(std::uint64_t xid, const internal::Marks& marks) {
    const std::uint64_t count = xid - std::min(xid, marks.first_xid);
    return count >= 32 ? UINT32_MAX : (1U << count) - 1;
  }

  // The versions of the xids below `xmax` that were not `running` were gone when the table's rank
  // was `rank`. A snapshot from before that needs only the marks below its own xmax, since it sees
  // no others.
  void forget(std::uint64_t xmax, const std::vector<std::uint64_t>& running, std::uint64_t rank,
              internal::Askers askers) {
    std::vector<internal::SnapshotBounds>& live = askers.snapshots;
    std::ranges::sort(live, {}, &internal::SnapshotBounds::rank);
    std::uint64_t highest = 0;
    for (internal::SnapshotBounds& each : live) each.xmax = highest = std::max(highest, each.xmax);

    const std::lock_guard guard(shared_->lock);
    const std::uint32_t today = dates_.start(rank);
    std::uint64_t last_retained = UINT64_MAX;  // A group.
    std::size_t retained = 0;
    marks_.sweep(today, [&](internal::Marks marks) {
      std::uint32_t swept = marks.bits & bits_below(xmax, marks);
      for (auto xid = std::ranges::lower_bound(running, marks.first_xid);
           xid != running.end() && *xid - marks.first_xid < 32; ++xid) {
        swept &= ~(1U << *xid % 32);
      }
      const std::uint64_t gone_at = marks.date ? dates_.rank_at(*marks.date) : rank;
      if (swept == marks.bits && !marks.date) marks.date = today;
      const auto later =
          std::ranges::upper_bound(live, gone_at, {}, &internal::SnapshotBounds::rank);
      const std::uint64_t end = later == live.begin() ? 0 : std::prev(later)->xmax;
      const std::uint32_t needed =
          swept & (bits_below(end, marks) | ~bits_below(askers.pinned_from, marks));
      if (needed != 0)
        retained += std::exchange(last_retained, marks.first_xid / 64) != marks.first_xid / 64;
      marks.bits &= ~swept | needed;
      return marks;
    });
    shared_->retained.store(std::min(retained, most_retained_), std::memory_order_relaxed);
  }

  internal::Region region_;
  std::size_t groups_;  // How many fit before new xids are refused.
  std::size_t most_retained_;
  Shared* shared_;
  internal::MarkSet<Policy> marks_;
  internal::SweepDates dates_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_COMMIT_LOG_H_

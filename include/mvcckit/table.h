// The members and contracts that TransactionTable and CsnTable share. Both hand out xids, finish
// them, and give readers snapshots without a lock.
//
// A snapshot includes every `finish` that returned before it was asked for, and all or none of any
// one `finish`. Any two snapshots are nested, so all readers agree on one commit order. What a
// thread wrote before `finish` is visible to whoever learns from the table that the xid finished.
// xmax is one past the highest finished xid, so `begin` never changes a snapshot.
//
// An xid belongs to no thread or reader. A subtransaction is one more xid, which finishes with its
// parent, or earlier if it aborts. Every member of the table is safe from many threads at once.

#ifndef MVCCKIT_TABLE_H_
#define MVCCKIT_TABLE_H_

#include <algorithm>
#include <atomic>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <mutex>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/diagnosis.h"
#include "mvcckit/internal/horizon/pins.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/table/table_start.h"
#include "mvcckit/lock.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/result.h"
#include "mvcckit/standing_pin.h"
#include "mvcckit/table_options.h"

namespace mvcckit {

namespace internal {
struct Importer;
template <class Commits, class Policy, class Lock>
void require_table(const TableBase<Commits, Policy, Lock>& table);
}  // namespace internal

// Either table, under any policy and lock: `void clean_up(AnyTable auto& table)`. Besides the
// members below, each has `open_reader` and the types `Reader`, `PinnedSnapshot` and `Snapshot`.
template <class Table>
concept AnyTable = requires(const Table& table) { internal::require_table(table); };

// The base class of both tables. `Commits` keeps track of which xids have finished. Programs name a
// table or AnyTable, and not this class, whose template parameters may change.
template <class Commits, class Policy, class Lock>
class TableBase {
  // What a `finish` gives: a Csn or nothing, and under a robust lock a Result of that.
  using Stamp = typename Commits::Stamp;
  using Finish =
      std::conditional_t<RobustLockable<Lock>, Result<Stamp>,
                         std::conditional_t<std::is_same_v<Stamp, std::monostate>, void, Stamp>>;

 public:
  using StandingPin = mvcckit::StandingPin<Policy, Lock>;

  // The next xid, or none while `max_running` are unfinished. Lock-free.
  [[nodiscard]] std::optional<std::uint64_t> begin() {
    // An xid runs from the moment that it is counted, so there is no registration to race with.
    for (;;) {
      std::uint64_t xid = next_xid();
      // Pairs with the release in `make_room`.
      if (xid >= issue_->limit.load(std::memory_order_acquire) && !make_room(xid)) {
        return std::nullopt;
      }
      // Pairs with the acquire in `next_xid`.
      if (issue_->next.compare_exchange_weak(xid, xid + 1, std::memory_order_release)) return xid;
    }
  }

  // Commits or aborts `xid`. It is a misuse unless `xid` is running. Blocks on the table's lock.
  // Returns nothing from a TransactionTable, and the CSN from a CsnTable. Under a robust lock it
  // returns a Result of that: once `needs_rebuild`, it finishes nothing and gives kRebuild.
  Finish finish(std::uint64_t xid) {
    return finish_checked(std::span<const std::uint64_t, 1>(&xid, 1));
  }

  // Finishes a transaction and its subtransactions in one instant. Any order will do. It is a
  // misuse unless each is running and listed once. They share one CSN. With no xids it does
  // nothing, never fails, and gives kNoCsn.
  Finish finish(std::span<const std::uint64_t> xids) {
    if (xids.size() > max_running()) {
      internal::misuse("finish: %zu xids, but max_running is %zu", xids.size(), max_running());
    }
    return xids.empty() ? static_cast<Finish>(Stamp()) : finish_checked(xids);
  }

  Finish finish(std::initializer_list<std::uint64_t> xids) { return finish(std::span(xids)); }

  // Whether `xid` has begun and not finished. Once a snapshot or this call has shown it finished,
  // both always do. This and `finish` take part in the seq_cst order. Lock-free.
  [[nodiscard]] bool is_running(std::uint64_t xid) const {
    return xid < next_xid() && !commits_.contains(xid);
  }

  // The xid that `begin` hands out next. Wait-free.
  [[nodiscard]] std::uint64_t next_xid() const {
    // Pairs with the release in `begin`: who sees an xid begun sees the finishes that made room.
    return issue_->next.load(std::memory_order_acquire);
  }

  // Every xid below the result has finished, and every live or future snapshot says so. It never
  // goes back. With nothing running and no handle or pin alive it is `next_xid()`. Linear in
  // `max_readers`. It shares a lock with `reclaim`, standing pins and imports. If a process may be
  // killed inside one of those, or inside `finish`, `Lock` must be a RobustLock.
  [[nodiscard]] std::uint64_t horizon() const {
    return pins_.advance(commits_.oldest_unfinished());
  }

  // A free-standing pin, for a backup or a replica, that keeps the horizon from passing `xid`. It
  // counts as one of `max_readers`. Fails with kHorizonPassed or kFull.
  Result<StandingPin> pin_at(std::uint64_t xid, Owner owner = kNoOwner) {
    return StandingPin::open(pins_, xid, owner);
  }

  // Closes the readers and pins of an owner that will never use or close them again, and returns
  // how many. Its xids run on until somebody finishes them.
  std::size_t reclaim(Owner dead) { return pins_.reclaim(dead); }

  // Whether a process has died halfway through `finish`. From then on snapshots are still right,
  // and have all or none of that `finish`, but no xid can finish. Blocks on the table's lock.
  [[nodiscard]] bool needs_rebuild() const
    requires RobustLockable<Lock>
  {
    const std::lock_guard guard(writer_->lock);
    return is_torn();
  }

 protected:
  using Options = TableOptions;

  static std::size_t bytes_for(const TableOptions& options) {
    internal::check_range("TableOptions", "max_readers", options.max_readers, 1,
                          internal::kMaxSlots);
    internal::check_range("TableOptions", "max_running", options.max_running, 1,
                          std::uint64_t{1} << 22);
    static_cast<void>(
        internal::TableStart(options));  // Checks the rest before any memory is touched.
    return internal::Region::bytes_for<Issue>() + internal::Region::bytes_for<Writer>() +
           internal::Region::bytes_for<std::uint64_t>(options.max_running) +
           Commits::bytes_for(options) +
           internal::Pins<Policy, Lock>::bytes_for(options.max_readers);
  }

  static internal::Layout layout_as(const char* name, const TableOptions& options) {
    return internal::Layout{
        name,
        bytes_for(options),
        {{"max_readers", options.max_readers}, {"max_running", options.max_running}}}
        .with_policy<Policy>()
        .template with_lock<Lock>();
  }

  TableBase(internal::Region region, const TableOptions& options, const internal::TableStart& start)
      : region_(std::move(region)),
        issue_(region_.place<Issue>().data()),
        writer_(region_.place<Writer>().data()),
        batch_(region_.place<std::uint64_t>(options.max_running)),
        pins_(region_, options.max_readers, std::min(start.xmin(), options.first_horizon)),
        commits_(region_, options, start, pins_.slots()) {
    if (region_.is_new()) issue_->next.store(start.next_xid, std::memory_order_relaxed);
  }

  const Commits& commits() const { return commits_; }
  internal::Pins<Policy, Lock>& pins() const { return pins_; }

 private:
  friend struct internal::Importer;
  template <class... Parts>
  friend std::size_t running_count(const TableBase<Parts...>& table);
  template <class... Parts>
  friend std::optional<std::uint64_t> oldest_running(const TableBase<Parts...>& table);
  template <class... Parts>
  friend std::vector<std::uint64_t> running_xids(const TableBase<Parts...>& table);
  template <class... Parts>
  friend std::optional<HorizonHolder> horizon_holder(const TableBase<Parts...>& table);

  // `begin` and `finish` each keep a stale copy of what they need from the other, on a line that
  // they write anyway. So they seldom touch each other's lines.
  struct Issue {
    AtomicU64<Policy> next;
    AtomicU64<Policy> limit;  // Earlier xids fit in `max_running`.
  };

  struct Writer {
    Lock lock;
    std::uint64_t begun = 0;  // Earlier xids have begun.
    // Only under a robust lock. Atomic, so that the compiler keeps its stores around those of
    // `add`.
    AtomicU64<Policy> is_adding;
  };

  bool is_torn() const { return writer_->is_adding.load(std::memory_order_relaxed) != 0; }
  void set_adding(bool adding) {
    if constexpr (RobustLockable<Lock>) writer_->is_adding.store(adding, std::memory_order_relaxed);
  }

  bool make_room(std::uint64_t xid) {
    const std::uint64_t limit = commits_.csn() + max_running();
    if (xid >= limit) return false;
    // Pairs with the acquire in `begin`: who uses the room sees the finishes that made it.
    issue_->limit.store(limit, std::memory_order_release);
    return true;
  }

  // Unlocks the table first.
  [[noreturn]] void refuse(std::uint64_t xid, const char* why) {
    writer_->lock.unlock();
    internal::misuse("finish: xid %" PRIu64 " %s", xid, why);
  }

  std::size_t max_running() const { return batch_.size(); }

  template <std::size_t Extent>
  Finish finish_checked(std::span<const std::uint64_t, Extent> xids) {
    writer_->lock.lock();
    if constexpr (RobustLockable<Lock>) {
      if (is_torn()) [[unlikely]] {
        writer_->lock.unlock();
        return Error{Error::kRebuild, "a process died inside finish; rebuild the table"};
      }
    }
    if constexpr (Extent != 1) xids = ascending(xids);
    const std::uint64_t last = xids.back();
    if (last >= writer_->begun) {
      writer_->begun = issue_->next.load(std::memory_order_relaxed);
      if (last >= writer_->begun) refuse(last, "has not begun");
    }
    for (const std::uint64_t xid : xids) {
      if (commits_.writer_contains(xid)) refuse(xid, "has already finished");
    }
    set_adding(true);
    const Stamp stamp = commits_.add(xids);
    set_adding(false);
    writer_->lock.unlock();
    return static_cast<Finish>(stamp);
  }

  std::span<const std::uint64_t> ascending(std::span<const std::uint64_t> xids) {
    if (!std::is_sorted(xids.begin(), xids.end())) {
      std::sort(batch_.begin(), std::copy(xids.begin(), xids.end(), batch_.begin()));
      xids = batch_.first(xids.size());
    }
    const auto twice = std::adjacent_find(xids.begin(), xids.end());
    if (twice != xids.end()) refuse(*twice, "is listed twice");
    return xids;
  }

  internal::Region region_;
  Issue* issue_;
  Writer* writer_;
  std::span<std::uint64_t> batch_;  // Room to sort one `finish`, under the lock.
  mutable internal::Pins<Policy, Lock> pins_;
  Commits commits_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TABLE_H_

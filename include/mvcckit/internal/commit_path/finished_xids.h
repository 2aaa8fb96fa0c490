// Which xids have finished, for those who only ask: the baseline, and the tail of the finish log
// after it. Every member is lock-free, and writes nothing shared.
//
// A read starts again only if the log, or the room of the baseline's edition, is reused while it
// runs.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_FINISHED_XIDS_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_FINISHED_XIDS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "mvcckit/internal/base/thread_memory.h"
#include "mvcckit/internal/commit_path/baseline.h"
#include "mvcckit/internal/commit_path/finish_log.h"
#include "mvcckit/internal/commit_path/table_sizes.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/snapshot/snapshot_builder.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"
#include "mvcckit/snapshot.h"

namespace mvcckit::internal {

// The state that a snapshot shows, and how to tell whether that is still the table's.
template <class Policy>
struct Frontier {
  FrontierWatch<Policy> watch;
  Moment moment;
  std::uint64_t stale_at =
      0;  // The state of the baseline from which a copy is quicker than an update.
};

template <class Policy>
class FinishedXids {
 public:
  using View = typename Baseline<Policy>::View;

  FinishedXids(Region& region, const TableSizes& sizes, const TableStart& start)
      : log_(region, sizes), baseline_(region, sizes, start) {}

  const TableSizes& sizes() const { return baseline_.sizes(); }
  const FinishLog<Policy>& log() const { return log_; }
  const Baseline<Policy>& baseline() const { return baseline_; }

  // Moves `at` from a view's `start` to the frontier. False if the caller must start again.
  [[gnu::always_inline]] bool replay_tail(Moment& at, auto visit) const {
    FrontierWatch<Policy> last;
    return log_.replay_tail(at, last, visit);
  }

  [[gnu::noinline, gnu::flatten]] Moment now() const {
    auto&& last = recall<LastSeen, Policy>();
    Moment at = last.key == key_ && last.moment.position >= baseline_.position()
                    ? last.moment
                    : baseline_.view().start;
    while (!replay_tail(at, [](const Finished&) {})) at = baseline_.view().start;
    last.key = key_;
    return last.moment = at;
  }

  // Whether `xid` has finished, and its rank if the tail has that, or else zero.
  [[gnu::noinline, gnu::flatten]] std::optional<std::uint64_t> find(std::uint64_t xid) const {
    for (;;) {
      const View from = baseline_.view();
      const bool is_folded = from.edition.has_finished(xid);
      if (!from.edition.is_intact()) continue;
      if (is_folded) return 0;
      std::uint64_t rank = 0;
      Moment at = from.start;
      if (!replay_tail(at, [&](const Finished& one) { rank = one.xid == xid ? one.rank : rank; }))
        continue;
      return rank != 0 ? std::optional(rank) : std::nullopt;
    }
  }

  // The first xid from `xid` on that the baseline does not count as finished.
  [[gnu::noinline]] std::uint64_t next_unfolded(std::uint64_t xid) const {
    for (;;) {
      const View from = baseline_.view();
      const std::uint64_t next = from.edition.next_unfinished(xid, from.first_dense);
      if (from.edition.is_intact()) return next;
    }
  }

  // The first xid from `oldest` on that has not finished, whether or not it has begun.
  [[gnu::noinline, gnu::flatten]] std::uint64_t oldest_unfinished(std::uint64_t oldest = 0) const {
    for (;;) {
      const View from = baseline_.view();
      const auto next = [&](std::uint64_t xid) {
        return from.edition.next_unfinished(xid, from.first_dense);
      };
      std::uint64_t candidate = next(oldest);
      const std::uint64_t first = candidate;
      // A batch is ascending, so one pass goes through it.
      Moment at = from.start;
      const bool is_whole = replay_tail(at, [&](const Finished& one) {
        if (one.xid == candidate) candidate = next(candidate + 1);
      });
      if (!is_whole || !from.edition.is_intact()) continue;
      if (candidate == first || candidate == at.xmax) return candidate;
      oldest = candidate;
    }
  }

  // That of a reader without a snapshot.
  Frontier<Policy> no_frontier() const { return {log_.first_watch(), {}, 0}; }

  // Brings a snapshot from `copy_to` up to date by the log alone, if that has only single xids and
  // a new copy is not quicker. If it returns false, only `update_slowly` or `copy_to` may follow.
  [[gnu::always_inline]] bool update(Snapshot<>& snapshot, Frontier<Policy>& frontier) const {
    Moment& at = frontier.moment;
    if (is_stale(frontier)) return false;
    SnapshotBuilder::Update update(snapshot);
    FrontierWatch<Policy> last = frontier.watch;
    for (; last.cursor.is_single(last.value = last.cursor.read()); ++last.cursor.entry) {
      if (!update.remove_near(static_cast<std::uint32_t>(last.value))) return false;
    }
    if (!log_.is_at_frontier(last)) return false;
    const auto passed = static_cast<std::uint64_t>(last.cursor.entry - frontier.watch.cursor.entry);
    frontier.watch.cursor.entry = last.cursor.entry;
    frontier.watch.value = last.value;
    frontier.stale_at += baseline_.state_at(passed);
    at.position += passed;
    at.rank += passed;
    at.xmax = update.conclude();
    return true;
  }

  // Acts as `update`, for any entries.
  bool update_slowly(Snapshot<>& snapshot, Frontier<Policy>& frontier) const {
    return !is_stale(frontier) && replay_onto(snapshot, frontier);
  }

  // Makes `snapshot` a copy of the state at the frontier. Nothing is pinned. If it throws,
  // `frontier` is that of no snapshot.
  [[gnu::noinline, gnu::flatten]] void copy_to(Snapshot<>& snapshot,
                                               Frontier<Policy>& frontier) const {
    frontier.watch = log_.first_watch();
    frontier.stale_at = 0;
    for (SnapshotBuilder builder(snapshot);;) {
      const View from = baseline_.view();
      if (!copy(from, from.start.xmax / 64 + 1, builder)) continue;
      Frontier<Policy> found{{}, from.start, 0};
      // A reader that keeps pace with the writers could go on, and outgrow what it has reserved.
      const std::uint64_t end = from.start.xmax + sizes().tail_span();
      const auto remove = [&](const Finished& one) {
        if (one.xid < end) builder.remove(one.xid);
      };
      if (!log_.replay_tail(found.moment, found.watch, remove) || found.moment.xmax > end) continue;
      builder.conclude(found.moment.xmax);
      // To replay an entry costs about as much as to copy two words.
      const std::uint64_t words =
          from.start.xmax / 64 - from.first_dense + from.edition.old_count();
      frontier = {found.watch, found.moment,
                  baseline_.state_at(found.moment.position + 5 + words / 2)};
      return;
    }
  }

  // Gives `snapshot` room for any state of this table.
  void reserve(Snapshot<>& snapshot) const {
    SnapshotBuilder::reserve(snapshot, sizes().most_dense_words() + sizes().tail_span() / 64 + 2,
                             sizes().max_running);
  }

  // Starts `builder` with the words of `from` before `end`. False if the caller must start again.
  static bool copy(const View& from, std::uint64_t end, SnapshotBuilder& builder) {
    std::uint64_t* const out = builder.start(from.first_dense, end);
    const auto count = static_cast<std::size_t>(end - from.first_dense);
    // The reader's copy is often cold, and asking for all its lines at once overlaps the misses.
    for (std::size_t i = 8; i < count; i += 8) __builtin_prefetch(out + i, 1);
    from.edition.copy(from.first_dense, count, out);
    from.edition.for_each_old(
        [&](std::uint64_t word, std::uint64_t bits) { builder.add_old(word, bits); });
    return from.edition.is_intact();
  }

 private:
  struct LastSeen {
    std::uint64_t key = 0;
    Moment moment;
  };

  [[gnu::noinline, gnu::flatten]] bool replay_onto(Snapshot<>& snapshot,
                                                   Frontier<Policy>& frontier) const {
    SnapshotBuilder::Update update(snapshot);
    Frontier<Policy> found = frontier;
    bool fits = true;
    const auto remove = [&](const Finished& one) { fits &= update.remove(one.xid); };
    if (!log_.replay_tail(found.moment, found.watch, remove) || !fits) return false;
    update.conclude();
    found.stale_at += baseline_.state_at(found.moment.position - frontier.moment.position);
    frontier = found;
    return true;
  }

  bool is_stale(const Frontier<Policy>& frontier) const {
    return frontier.stale_at <= baseline_.step().state();
  }

  FinishLog<Policy> log_;
  Baseline<Policy> baseline_;
  std::uint64_t key_ = fresh_key();
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_FINISHED_XIDS_H_

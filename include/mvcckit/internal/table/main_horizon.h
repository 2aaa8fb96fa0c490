// The horizon that leaves background work out. background.h has the contracts.
//
// While a background xid runs, it is the xmin of every snapshot, so a reader's pin says nothing of
// the other xids. The cleaner goes by the reader's rank instead, and readers pay nothing. It notes
// a *mark*: a rank, and the oldest ordinary xid that had not finished before that. A reader whose
// snapshots all have that rank holds the main horizon no further back than that xid. The cleaner
// keeps one earlier mark, and replaces it once the main horizon has reached it.
//
// The horizon's lock guards every change. Each store leaves the state whole, so its holder may die.

#ifndef MVCCKIT_INTERNAL_TABLE_MAIN_HORIZON_H_
#define MVCCKIT_INTERNAL_TABLE_MAIN_HORIZON_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/commit_path/finished_xids.h"
#include "mvcckit/internal/horizon/pin_word.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/table/roster.h"
#include "mvcckit/reader_id.h"

namespace mvcckit::internal {

template <class Policy>
class MainHorizon {
  using Word = OrderedWord<Policy>;

 public:
  // In every snapshot from `rank` on, each ordinary xid below `xid` has finished.
  struct Mark {
    std::uint64_t rank;  // kUnlisted if no snapshot can have a background xid as its xmin.
    std::uint64_t xid;
  };

  MainHorizon(Region& region, std::size_t max_xids)
      : shared_(region.place<Shared>().data()), xids_(region.place<Word>(max_xids)) {}

  // These need no lock.
  std::uint64_t last() const { return shared_->reached.xid.get(); }
  std::uint64_t oldest_running() const { return shared_->oldest_running.get(); }

  // Makes a running xid a background xid, unless `max_xids` of those run.
  bool add(std::uint64_t xid, const FinishedXids<Policy>& finished) {
    for (std::size_t i = count(); i-- > 0;) {
      if (!finished.find(xids_[i].get())) continue;
      xids_[i].publish(xids_[count() - 1].get());
      shared_->count.publish(count() - 1);
    }
    if (count() == xids_.size()) return false;
    shared_->end.publish(std::max(shared_->end.get(), xid + 1));
    xids_[count()].publish(xid);
    shared_->count.publish(count() + 1);
    return true;
  }

  // Returns a mark of the present. `oldest` is the oldest unfinished xid of either kind, and `full`
  // is the full horizon.
  Mark look(const FinishedXids<Policy>& finished, std::uint64_t oldest, std::uint64_t full) const {
    if (full >= shared_->end.get()) return {kUnlisted, oldest};
    const auto listed = xids_.first(count());
    while (std::ranges::find(listed, oldest, &Word::get) != listed.end())
      oldest = finished.oldest_unfinished(oldest + 1);
    return {finished.now().rank, oldest};
  }

  // Lowers `bound`, which began as `now`, to what one reader or pin allows, and returns whether
  // that is lower. `roster` is null for a standing pin.
  bool hold(Mark& bound, const Mark& now, const PinView& pin, const Roster<Policy>* roster) const {
    std::uint64_t xid = pin.holds();
    if (xid >= bound.xid || pin.kind == ReaderKind::kBackground) return false;
    if (roster != nullptr && now.rank != kUnlisted) {
      const std::uint64_t rank = roster->oldest(/*with_unfinished=*/true);
      if (rank >= now.rank) return false;
      if (const Mark earlier = shared_->earlier.get(); rank >= earlier.rank && earlier.xid > xid) {
        xid = earlier.xid;
        bound.rank = earlier.rank;
      }
    }
    return std::exchange(bound.xid, std::min(bound.xid, xid)) > xid;
  }

  // Moves the horizon to `bound`, after `hold` has had every pin.
  void move(const Mark& bound) {
    if (bound.xid > last()) shared_->reached.set(bound);
  }

  // Ends a round, in which `look` has given `now`.
  void note(const Mark& now, std::uint64_t full) {
    if (now.rank != kUnlisted && std::max(last(), full) >= shared_->earlier.xid.get())
      shared_->earlier.set(now);
    if (now.xid > oldest_running()) shared_->oldest_running.publish(now.xid);
  }

  // Whether clean-up below this horizon has spared all that the snapshot sees.
  bool has_spared(const SnapshotBounds& snapshot) const {
    const Mark reached = shared_->reached.get();
    return snapshot.xmin >= reached.xid || snapshot.rank >= reached.rank;
  }

 private:
  struct SharedMark {
    Mark get() const { return {rank.get(), xid.get()}; }

    // The xid never falls, so the new rank is true of the old xid too.
    void set(const Mark& mark) {
      rank.publish(mark.rank);
      xid.publish(mark.xid);
    }

    Word rank;
    Word xid;
  };

  struct Shared {
    Word oldest_running;  // Of the ordinary xids.
    SharedMark reached;   // The horizon, and a rank that every snapshot with an earlier xmin has.
    SharedMark earlier;
    Word end;    // One more than the newest background xid.
    Word count;  // Of `xids_`.
  };

  std::size_t count() const { return static_cast<std::size_t>(shared_->count.get()); }

  Shared* shared_;
  std::span<Word> xids_;  // The background xids that run, and some that have finished.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TABLE_MAIN_HORIZON_H_

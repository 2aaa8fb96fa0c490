// Writes the snapshots of one of a CsnTable's readers. BitmapSource has the interface.
//
// It copies the table's bitmap while that is short. Otherwise it copies only the oldest words,
// which give xmin, and leaves the later xids to the shared sheets.

#ifndef MVCCKIT_INTERNAL_CSN_TABLE_CSN_SOURCE_H_
#define MVCCKIT_INTERNAL_CSN_TABLE_CSN_SOURCE_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/csn_snapshot.h"
#include "mvcckit/internal/commit_path/finished_xids.h"
#include "mvcckit/internal/csn_table/rank_sheets.h"
#include "mvcckit/internal/snapshot/snapshot_builder.h"
#include "mvcckit/internal/table/table_start.h"
#include "mvcckit/reader_id.h"

namespace mvcckit::internal {

template <class TablePolicy>
class CsnSource {
 public:
  using Policy = TablePolicy;
  using Snapshot = CsnSnapshot<Policy>;

  CsnSource(const FinishedXids<Policy>& finished, const auto& csns, const TableBirth& birth,
            std::size_t pin_number, ReaderKind kind)
      : finished_(&finished),
        sheets_(&csns.sheets()),
        pin_number_(static_cast<std::uint32_t>(pin_number)),
        knows_stamps_(birth.knows_stamps),
        follows_log_(birth.follows_log),
        shares_(kind != ReaderKind::kExpirable) {
    // The last reader here may have died.
    for (AtomicU64<Policy>& slot : sheets_->slots(pin_number_))
      slot.store(0, std::memory_order_relaxed);
  }

  const FinishedXids<Policy>& finished() const { return *finished_; }

  [[gnu::always_inline]] bool update(Snapshot& snapshot, Frontier<Policy>& frontier) const {
    if (!finished_->update(snapshot.early_, frontier)) return false;
    describe(snapshot, frontier.moment);
    return true;
  }

  [[gnu::noinline]] void build(Snapshot& snapshot, Frontier<Policy>& frontier) const {
    if (finished_->update_slowly(snapshot.early_, frontier))
      return describe(snapshot, frontier.moment);
    frontier = finished_->no_frontier();
    Frontier<Policy> found;
    if (shares_ && finished_->baseline().dense_words() > short_words() &&
        try_share(snapshot, found)) {
      frontier = found;  // It is stale at once, since only the whole bitmap can be updated.
    } else {
      snapshot.vacate();
      finished_->copy_to(snapshot.early_, frontier);
    }
    snapshot.old_ = SnapshotBuilder::old_xids_of(snapshot.early_);
    snapshot.knows_stamps_ = knows_stamps_;
    describe(snapshot, frontier.moment);
  }

  // Makes `snapshot`, which has no slot, one that `build` gave before. `running` is ascending.
  // `csn` is its `csn()`, or zero if that is not known.
  void restore(Snapshot& snapshot, std::uint64_t xmax, std::span<const std::uint64_t> running,
               std::uint64_t csn) const {
    SnapshotBuilder::restore(snapshot.early_, xmax, running);
    snapshot.old_ = SnapshotBuilder::old_xids_of(snapshot.early_);
    snapshot.rank_ = xmax - running.size();
    snapshot.csn_ = follows_log_ ? csn : snapshot.rank_;
    snapshot.xmax_ = xmax;
    snapshot.knows_stamps_ = follows_log_ ? csn != 0 : knows_stamps_;
  }

  void reserve(Snapshot& snapshot) const { finished_->reserve(snapshot.early_); }

  static void vacate(Snapshot& snapshot) { snapshot.vacate(); }

 private:
  // Copying this many words costs about as much as holding sheets.
  std::uint64_t short_words() const {
    return std::clamp<std::uint64_t>(finished_->sizes().max_running / 64, 1, 128);
  }

  void describe(Snapshot& snapshot, const Moment& moment) const {
    snapshot.rank_ = moment.rank;
    snapshot.csn_ = follows_log_ ? moment.log_csn : moment.rank;
    snapshot.xmax_ = moment.xmax;
  }

  [[gnu::noinline, gnu::flatten]] bool try_share(Snapshot& snapshot,
                                                 Frontier<Policy>& frontier) const {
    const auto from = finished_->baseline().view();
    for (AtomicU64<Policy>& slot : sheets_->slots(pin_number_)) {
      if (snapshot.slot_ != nullptr) break;
      if (slot.load(std::memory_order_relaxed) == 0) snapshot.slot_ = &slot;
    }
    if (snapshot.slot_ == nullptr) return false;
    std::uint64_t end = from.first_dense + std::min<std::uint64_t>((short_words() + 7) / 8, 8);
    auto shared = sheets_->hold(64 * end, from.start.xmax, *snapshot.slot_, snapshot.sheets_);
    if (!shared) return false;
    end = std::max(end, (shared->first + 63) / 64);
    if (end > from.start.xmax / 64) return false;

    const std::uint64_t split = 64 * end;
    SnapshotBuilder builder(snapshot.early_);
    if (!FinishedXids<Policy>::copy(from, end, builder)) return false;
    Frontier<Policy> found{{}, from.start, 0};
    const bool is_whole =
        finished_->log().replay_tail(found.moment, found.watch, [&](const Finished& one) {
          if (one.xid < split) {
            builder.remove(one.xid);
          } else if (one.xid < shared->end) {
            snapshot.sheets_.set(one.xid, one.rank);
          }
        });
    builder.conclude(split);
    frontier = found;
    snapshot.share(split, found.moment.xmax);
    return is_whole && found.moment.xmax <= shared->end && snapshot.xmin() < split;
  }

  const FinishedXids<Policy>* finished_;
  const RankSheets<Policy>* sheets_;
  std::uint32_t pin_number_;
  bool knows_stamps_;
  bool follows_log_;
  bool shares_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_CSN_TABLE_CSN_SOURCE_H_

// The SnapshotSource of a TransactionTable's readers.

#ifndef MVCCKIT_INTERNAL_BITMAP_TABLE_BITMAP_SOURCE_H_
#define MVCCKIT_INTERNAL_BITMAP_TABLE_BITMAP_SOURCE_H_

#include <cstdint>
#include <span>

#include "mvcckit/internal/snapshot/snapshot_builder.h"
#include "mvcckit/internal/table/finished_xids.h"
#include "mvcckit/snapshot.h"

namespace mvcckit::internal {

template <class Policy>
class BitmapSource {
 public:
  using Snapshot = mvcckit::Snapshot<>;

  explicit BitmapSource(const FinishedXids<Policy>& finished) : finished_(finished) {}

  auto first_watch() const { return finished_.first_watch(); }

  // Lock-free. Returns xmin.
  [[gnu::flatten]] std::uint64_t fill(Snapshot& snapshot, FrontierWatch<Policy>& watch) const {
    SnapshotBuilder::build(snapshot, [&](SnapshotBuilder& builder) {
      Moment frontier = finished_.fill(builder, watch.frontier);
      watch = finished_.watch(frontier);
      return frontier.xmax;
    });
    return snapshot.xmin();
  }

  // Makes `snapshot` one that `fill` gave before. `running` is ascending.
  static void restore(Snapshot& snapshot, std::uint64_t xmax,
                      std::span<const std::uint64_t> running, std::uint64_t /*csn*/) {
    SnapshotBuilder::restore(snapshot, xmax, running);
  }

 private:
  FinishedXids<Policy> finished_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BITMAP_TABLE_BITMAP_SOURCE_H_

// The running xids that `Snapshot::assign` leaves out of its bitmap. It is a plain value, and a
// lookup neither allocates nor branches on its answer.
//
// A short list is scanned whole. A long one is ordered by hash bucket, and a lookup scans as many
// xids from its bucket's start as the fullest bucket has. The scan may run into other buckets,
// whose xids are members too.

#ifndef MVCCKIT_INTERNAL_SNAPSHOT_FAR_XIDS_H_
#define MVCCKIT_INTERNAL_SNAPSHOT_FAR_XIDS_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/snapshot/cluster.h"
#include "mvcckit/internal/snapshot/simd.h"

namespace mvcckit::internal {

template <class Xid>
class FarXids {
 public:
  std::span<const Xid> all() const { return xids_; }

  // After these, neither `count` xids nor an assignment from `other` needs an allocation.
  void make_room_for(std::size_t count) {
    make_room(xids_, count);
    if (count <= kMostScanned) return;
    make_room(spare_, count);
    make_room(starts_, std::bit_ceil(count));
  }

  void make_room_for(const FarXids& other) {
    make_room(xids_, other.xids_.size());
    make_room(starts_, other.starts_.size());
  }

  // `order` follows the last `add`.
  void clear() { xids_.clear(); }
  void add(Xid xid) { xids_.push_back(xid); }
  void order() {
    starts_.clear();
    width_ = xids_.size();
    if (width_ <= kMostScanned) return;
    order_by_bucket();
    if (width_ <= kMostScanned) return;
    put_in_order(xids_);  // A bucket this full almost always means repeats.
    order_by_bucket();
  }

  // The list must not be empty. Out of line, to keep the loop over old rows tight.
  [[gnu::noinline, gnu::pure]] bool contains(Xid xid) const {
    const std::size_t start = starts_.empty() ? 0 : starts_[bucket_of(xid)];
    return scan<Xid>({xids_.data() + start, width_}, xid);
  }

 private:
  static constexpr std::size_t kMostScanned = 256 / sizeof(Xid);

  std::size_t bucket_of(Xid xid) const { return StableHash()(xid) & (starts_.size() - 1); }

  // A counting sort.
  [[gnu::noinline]] void order_by_bucket() {
    spare_ = xids_;
    starts_.assign(std::bit_ceil(xids_.size()), 0);
    for (const Xid xid : spare_) ++starts_[bucket_of(xid)];
    width_ = std::ranges::max(starts_);
    std::size_t end = 0;
    for (std::size_t& start : starts_) start = end += start;
    for (const Xid xid : spare_) xids_[--starts_[bucket_of(xid)]] = xid;
    for (std::size_t& start : starts_) start = std::min(start, xids_.size() - width_);
    spare_.clear();
  }

  std::vector<Xid> xids_;
  std::vector<std::size_t> starts_;  // Empty for a short list.
  std::size_t width_ = 0;
  std::vector<Xid> spare_;  // Empty, and kept for its memory.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SNAPSHOT_FAR_XIDS_H_

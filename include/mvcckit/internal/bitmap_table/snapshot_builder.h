// Turns a copy of the transaction table's bitmap into a Snapshot, in place.
//
// `build` hands a builder to its caller, who calls `start` and fills the words that it returns;
// `add_old` for older words, oldest first; and `remove` for each xid that finished meanwhile. A set
// bit is an xid that has not finished. Words are numbered by xid / 64. Calling `start` again
// abandons an attempt.

#ifndef MVCCKIT_INTERNAL_BITMAP_TABLE_SNAPSHOT_BUILDER_H_
#define MVCCKIT_INTERNAL_BITMAP_TABLE_SNAPSHOT_BUILDER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "mvcckit/internal/snapshot/xid_bitmap.h"
#include "mvcckit/snapshot.h"

namespace mvcckit::internal {

class SnapshotBuilder {
 public:
  // Overwrites `snapshot` with what `fill(builder)` describes, and returns its xmin.
  static std::uint64_t build(Snapshot<>& snapshot, auto fill) {
    snapshot.assign_words([&](Dense& dense, Old& old) {
      SnapshotBuilder builder(dense, old);
      fill(builder);
      return builder.seal();
    });
    return snapshot.xmin();
  }

  // Returns room for the words from `base` up to and including the one that holds `xmax`.
  std::uint64_t* start(std::uint64_t base, std::uint64_t xmax) {
    first_ = base * 64;
    old_.clear();
    set_xmax(xmax);
    return words_;
  }

  void add_old(std::uint64_t word, std::uint64_t bits) { old_.append(word, bits); }

  void remove(std::uint64_t xid) {
    if (xid < first_) {
      old_.remove(xid);
      removed_old_ = true;
      return;
    }
    if (xid >= xmax_) {
      const std::size_t copied = index(xmax_) + 1;
      set_xmax(xid + 1);
      std::fill(words_ + copied, words_ + index(xid + 1) + 1, ~std::uint64_t{0});
    }
    words_[index(xid)] &= ~bit_of(xid);
  }

 private:
  using Dense = XidBitmap<std::uint64_t>;
  using Old = SortedWords<std::uint64_t>;

  SnapshotBuilder(Dense& dense, Old& old) : dense_(dense), old_(old) {}

  // Returns xmin and xmax.
  std::pair<std::uint64_t, std::uint64_t> seal() {
    if (removed_old_) old_.drop_zeros();
    const std::uint64_t xmin = old_.empty() ? oldest_recent() : old_.first();
    words_[index(xmax_)] &= bit_of(xmax_) - 1;
    return {xmin, xmax_};
  }

  std::uint64_t oldest_recent() const {
    // The bit of xmax is still set, which ends this search.
    std::size_t word = 0;
    while (words_[word] == 0) ++word;
    return first_ + word * 64 + lowest_bit(words_[word]);
  }

  std::size_t index(std::uint64_t xid) const {
    return static_cast<std::size_t>((xid - first_) / 64);
  }

  void set_xmax(std::uint64_t xmax) {
    xmax_ = xmax;
    words_ = dense_.resize(first_, index(xmax) + 1);
  }

  Dense& dense_;
  Old& old_;
  std::uint64_t first_ = 0;
  std::uint64_t xmax_ = 0;
  std::uint64_t* words_ = nullptr;
  bool removed_old_ = false;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BITMAP_TABLE_SNAPSHOT_BUILDER_H_

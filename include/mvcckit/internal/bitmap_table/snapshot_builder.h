// Turns a copy of the transaction table's bitmap into a Snapshot, in place.
//
// Call `start` and fill the words that it returns; `add_old` for older words, oldest first;
// `remove` for each xid that finished meanwhile; and `seal`. A set bit is an xid that has not
// finished. Words are numbered by xid / 64. Calling `start` again abandons an attempt.

#ifndef MVCCKIT_INTERNAL_BITMAP_TABLE_SNAPSHOT_BUILDER_H_
#define MVCCKIT_INTERNAL_BITMAP_TABLE_SNAPSHOT_BUILDER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "mvcckit/internal/snapshot/xid_bitmap.h"
#include "mvcckit/snapshot.h"

namespace mvcckit::internal {

class SnapshotBuilder {
 public:
  // `snapshot` is new, or was last filled by a builder.
  explicit SnapshotBuilder(Snapshot<>& snapshot) : snapshot_(snapshot) {}

  // Returns room for the words from `base` up to and including the one that holds `xmax`.
  std::uint64_t* start(std::uint64_t base, std::uint64_t xmax) {
    first_ = base * 64;
    old().clear();
    set_xmax(xmax);
    return words_;
  }

  void add_old(std::uint64_t word, std::uint64_t bits) { old().append(word, bits); }

  void remove(std::uint64_t xid) {
    if (xid < first_) {
      old().remove(xid);
      removed_old_ = true;
      return;
    }
    if (xid >= snapshot_.xmax_) {
      const std::size_t copied = index(snapshot_.xmax_) + 1;
      set_xmax(xid + 1);
      std::fill(words_ + copied, words_ + index(xid + 1) + 1, ~std::uint64_t{0});
    }
    words_[index(xid)] &= ~bit_of(xid);
  }

  // Returns xmin.
  std::uint64_t seal() {
    if (removed_old_) old().drop_zeros();
    if (old().empty()) {
      // The bit of xmax is still set, which ends this search.
      std::size_t word = 0;
      while (words_[word] == 0) ++word;
      snapshot_.xmin_ = first_ + word * 64 + lowest_bit(words_[word]);
      snapshot_.running_.sparse_range_ = {first_ - 1, 0};  // A range cannot be empty.
    } else {
      snapshot_.xmin_ = old().first();
      snapshot_.running_.sparse_range_ = {old().first(), old().last() - old().first()};
    }
    words_[index(snapshot_.xmax_)] &= bit_of(snapshot_.xmax_) - 1;
    return snapshot_.xmin_;
  }

 private:
  SortedWords<std::uint64_t>& old() { return snapshot_.running_.old_; }

  std::size_t index(std::uint64_t xid) const {
    return static_cast<std::size_t>((xid - first_) / 64);
  }

  void set_xmax(std::uint64_t xmax) {
    snapshot_.xmax_ = xmax;
    words_ = snapshot_.running_.dense_.resize(first_, index(xmax) + 1);
  }

  Snapshot<>& snapshot_;
  std::uint64_t first_ = 0;
  std::uint64_t* words_ = nullptr;
  bool removed_old_ = false;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BITMAP_TABLE_SNAPSHOT_BUILDER_H_

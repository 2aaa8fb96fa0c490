// Writes a Snapshot in place from words of bits, which is how a table keeps its running xids.
//
// `build` hands a builder to its caller, who calls `start` and fills the words that it returns;
// `add_old` for older words, oldest first; and `remove` for each xid that finished meanwhile. A set
// bit is an xid that has not finished. Words are numbered by xid / 64. Calling `start` again
// abandons an attempt.

#ifndef MVCCKIT_INTERNAL_SNAPSHOT_SNAPSHOT_BUILDER_H_
#define MVCCKIT_INTERNAL_SNAPSHOT_SNAPSHOT_BUILDER_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>
#include <utility>

#include "mvcckit/internal/snapshot/window.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"
#include "mvcckit/snapshot.h"

namespace mvcckit::internal {

// Lets most lookups among a snapshot's old xids do without a search.
struct OldXids {
  std::uint64_t end = 0;     // The first xid of the dense words.
  std::uint64_t filter = 0;  // Has bit xid % 64 for each running xid before that, except xmin.
};

// How far before xmax the dense words reach beside that many running xids. With few running, a long
// stretch would be mostly zeros.
constexpr std::uint64_t dense_span(std::uint64_t running) { return 4096 + 16 * running; }

class SnapshotBuilder {
 public:
  // Overwrites `snapshot` with what `fill(builder)` describes, which returns xmax.
  static OldXids build(Snapshot<>& snapshot, auto fill) {
    snapshot.far_.clear();
    SnapshotBuilder builder(snapshot.dense_, snapshot.old_);
    std::tie(snapshot.xmin_, snapshot.xmax_) = builder.seal(fill(builder));
    const std::uint64_t first = snapshot.old_.empty() ? snapshot.xmin_ : snapshot.old_.last() + 1;
    snapshot.plain_ = {first, snapshot.xmax_ - first};
    return {builder.base_ * 64, snapshot.old_.later_bits()};
  }

  // Makes `snapshot` one that a table gave before. `running` is ascending.
  static OldXids restore(Snapshot<>& snapshot, std::uint64_t xmax,
                         std::span<const std::uint64_t> running) {
    const std::uint64_t span = running.empty() ? 0 : xmax - running.front();
    const std::uint64_t base = (xmax - std::min(span, dense_span(running.size()))) / 64;
    return build(snapshot, [&](SnapshotBuilder& builder) {
      std::uint64_t* const words = builder.start(base, xmax / 64 + 1);
      std::fill(words, words + (xmax / 64 - base) + 1, 0);
      for_each_word(running, [&](std::uint64_t word, std::uint64_t bits) {
        word < base ? builder.add_old(word, bits) : void(words[word - base] |= bits);
      });
      return xmax;
    });
  }

  static Window<std::uint64_t> window_of(const Snapshot<>& snapshot) { return snapshot.window(); }

  // Returns room for the words from `base` up to `end`. Every later xid counts as running.
  std::uint64_t* start(std::uint64_t base, std::uint64_t end) {
    base_ = base;
    old_.clear();
    size_ = static_cast<std::size_t>(end - base);
    grow(size_);  // Few tails reach further, so `remove` seldom has to.
    return words_;
  }

  // Takes the place of `start`, and keeps the snapshot that the last builder made.
  void resume(std::uint64_t xmax) {
    base_ = dense_.first() / 64;
    size_ = static_cast<std::size_t>(xmax / 64 - base_) + 1;
    grow(size_);
    words_[xmax / 64 - base_] |= ~(bit_of(xmax) - 1);
  }

  void add_old(std::uint64_t word, std::uint64_t bits) { old_.append(word, bits); }

  void remove(std::uint64_t xid) {
    const std::uint64_t index = xid / 64 - base_;
    if (index >= size_) [[unlikely]] {
      if (xid / 64 < base_) return remove_old(xid);
      grow(static_cast<std::size_t>(index));
    }
    words_[index] &= std::rotl(~std::uint64_t{1}, static_cast<int>(xid % 64));
  }

 private:
  using Dense = XidBitmap<std::uint64_t>;
  using Old = SortedWords<std::uint64_t>;

  SnapshotBuilder(Dense& dense, Old& old) : dense_(dense), old_(old) {}

  // Adds words of running xids, up to and including the one at `last`.
  void grow(std::size_t last) {
    words_ = dense_.resize(base_ * 64, last + 1);
    for (; size_ <= last; ++size_) words_[size_] = ~std::uint64_t{0};
  }

  void remove_old(std::uint64_t xid) {
    old_.remove(xid);
    removed_old_ = true;
  }

  // Returns xmin and xmax.
  std::pair<std::uint64_t, std::uint64_t> seal(std::uint64_t xmax) {
    if (removed_old_) old_.drop_zeros();
    const auto last = static_cast<std::size_t>(xmax / 64 - base_);
    grow(last);
    words_[last] |= bit_of(xmax);  // Ends the search.
    const std::uint64_t xmin = old_.empty() ? oldest_dense() : old_.first();
    words_[last] &= bit_of(xmax) - 1;
    return {xmin, xmax};
  }

  std::uint64_t oldest_dense() const {
    std::size_t word = 0;
    while (words_[word] == 0) ++word;
    return (base_ + word) * 64 + lowest_bit(words_[word]);
  }

  Dense& dense_;
  Old& old_;
  std::uint64_t base_ = 0;
  std::size_t size_ = 0;
  std::uint64_t* words_ = nullptr;
  bool removed_old_ = false;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SNAPSHOT_SNAPSHOT_BUILDER_H_

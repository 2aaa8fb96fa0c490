// Writes a Snapshot in place from words of bits, which is how a table keeps its running xids.
//
// A set bit is an xid that has not finished, and words are numbered by xid / 64. Such a snapshot
// has a few words of set bits beyond its xmax, so that later finishes only have to clear theirs.

#ifndef MVCCKIT_INTERNAL_SNAPSHOT_SNAPSHOT_BUILDER_H_
#define MVCCKIT_INTERNAL_SNAPSHOT_SNAPSHOT_BUILDER_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "mvcckit/internal/snapshot/window.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"
#include "mvcckit/snapshot.h"

namespace mvcckit::internal {

// How far before xmax the dense words reach beside that many running xids. With few running, a long
// stretch would be mostly zeros.
constexpr std::uint64_t dense_span(std::uint64_t running) { return 4096 + 16 * running; }

// Its user calls `start` and fills the words that it returns; `add_old` for older words, oldest
// first; `remove` for each xid that finished meanwhile; and `conclude`. Calling `start` again
// abandons an attempt.
class SnapshotBuilder {
 public:
  explicit SnapshotBuilder(Snapshot<>& snapshot) : snapshot_(snapshot) { snapshot.far_.clear(); }

  // Makes `snapshot` one that a table gave before. `running` is ascending.
  static void restore(Snapshot<>& snapshot, std::uint64_t xmax,
                      std::span<const std::uint64_t> running) {
    const std::uint64_t span = running.empty() ? 0 : xmax - running.front();
    const std::uint64_t base = (xmax - std::min(span, dense_span(running.size()))) / 64;
    SnapshotBuilder builder(snapshot);
    std::uint64_t* const words = builder.start(base, xmax / 64 + 1);
    *std::fill_n(words, xmax / 64 - base, 0) = ~(bit_of(xmax) - 1);
    for_each_word(running, [&](std::uint64_t word, std::uint64_t bits) {
      word < base ? builder.add_old(word, bits) : void(words[word - base] |= bits);
    });
    builder.conclude(xmax);
  }

  // Lets a builder write that many dense and old words without an allocation.
  static void reserve(Snapshot<>& snapshot, std::size_t dense, std::size_t old) {
    snapshot.dense_.reserve(dense + kSpare);
    snapshot.old_.reserve(old);
  }

  static Window<std::uint64_t> window_of(const Snapshot<>& snapshot) { return snapshot.window(); }

  // Lets most lookups among a snapshot's old xids do without a search.
  struct OldXids {
    std::uint64_t end = 0;     // The first xid of the dense words.
    std::uint64_t filter = 0;  // Has bit xid % 64 for each running xid before that, except xmin.
  };
  static OldXids old_xids_of(const Snapshot<>& snapshot) {
    return {snapshot.dense_.first(), snapshot.old_.later_bits()};
  }

  // Returns room for the words from `base` up to `end`. Every later xid counts as running.
  std::uint64_t* start(std::uint64_t base, std::uint64_t end) {
    base_ = base;
    snapshot_.old_.clear();
    size_ = static_cast<std::size_t>(end - base);
    words_ = snapshot_.dense_.resize(base * 64, size_ + kSpare);
    std::fill_n(words_ + size_, kSpare, ~std::uint64_t{0});
    size_ += kSpare - 1;
    return words_;
  }

  void add_old(std::uint64_t word, std::uint64_t bits) { snapshot_.old_.append(word, bits); }

  void remove(std::uint64_t xid) {
    const std::uint64_t index = xid / 64 - base_;
    if (index >= size_) [[unlikely]] {
      if (xid / 64 < base_) return snapshot_.old_.remove(xid);
      words_ = grow(snapshot_, size_ = static_cast<std::size_t>(index) + 1);
    }
    clear_bit(words_[index], xid);
  }

  void conclude(std::uint64_t xmax) {
    SortedWords<std::uint64_t>& old = snapshot_.old_;
    if (!old.empty()) old.drop_zeros();
    snapshot_.xmin_ = old.empty() ? first_bit(words_, 0, base_ * 64) : old.first();
    snapshot_.xmax_ = xmax;
    const std::uint64_t first = old.empty() ? snapshot_.xmin_ : old.last() + 1;
    snapshot_.plain_ = {first, xmax - first};
  }

  // Removes further xids from a snapshot that a builder has written.
  class Update {
   public:
    explicit Update(Snapshot<>& snapshot)
        : snapshot_(snapshot),
          words_(snapshot.dense_.data()),
          size_(snapshot.dense_.view().words - 1),
          first_(snapshot.dense_.first()),
          highest_(static_cast<std::int64_t>(snapshot.xmax_ - first_) - 1) {}

    // False if the xid is old or beyond the spare words. The snapshot then needs a new builder.
    bool remove(std::uint64_t xid) {
      return (xid - first_) >> 32 == 0 && remove_near(static_cast<std::uint32_t>(xid));
    }

    // The same for the low half of an xid that is within 2^31 of xmax.
    bool remove_near(std::uint32_t xid) {
      const auto offset = static_cast<std::uint32_t>(xid - first_);
      if (offset / 64 >= size_) return false;
      clear_bit(words_[offset / 64], offset);
      highest_ = std::max<std::int64_t>(highest_, offset);
      return true;
    }

    // Returns xmax.
    std::uint64_t conclude() {
      if (snapshot_.xmin_ >= first_) {
        const auto from = static_cast<std::size_t>((snapshot_.xmin_ - first_) / 64);
        snapshot_.plain_.first = snapshot_.xmin_ = first_bit(words_, from, first_);
      }
      const std::uint64_t xmax = first_ + static_cast<std::uint64_t>(highest_ + 1);
      snapshot_.plain_.count = xmax - snapshot_.plain_.first;
      return snapshot_.xmax_ = xmax;
    }

   private:
    Snapshot<>& snapshot_;
    std::uint64_t* words_;
    std::size_t size_;
    std::uint64_t first_;
    std::int64_t highest_;  // The last finished xid, from the first.
  };

 private:
  // No bit of the last one is ever cleared, so it ends the search for xmin.
  static constexpr std::size_t kSpare = 4;

  static void clear_bit(std::uint64_t& word, std::uint64_t xid) {
    word &= std::rotl(~std::uint64_t{1}, static_cast<int>(xid % 64));
  }

  // The xid of the first set bit from `words[from]` on. `first` is the xid of the very first bit.
  static std::uint64_t first_bit(const std::uint64_t* words, std::size_t from,
                                 std::uint64_t first) {
    while (words[from] == 0) ++from;
    return first + 64 * std::uint64_t{from} + lowest_bit(words[from]);
  }

  [[gnu::noinline]] static std::uint64_t* grow(Snapshot<>& snapshot, std::size_t size) {
    const std::size_t old_size = snapshot.dense_.view().words;
    std::uint64_t* const words = snapshot.dense_.resize(snapshot.dense_.first(), size + 1);
    std::fill(words + old_size, words + size + 1, ~std::uint64_t{0});
    return words;
  }

  Snapshot<>& snapshot_;
  std::uint64_t base_ = 0;
  std::size_t size_ = 0;  // Of the words whose bits may be cleared.
  std::uint64_t* words_ = nullptr;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SNAPSHOT_SNAPSHOT_BUILDER_H_

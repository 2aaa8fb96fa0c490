// Bit-level helpers for xids: dense and sparse bitmaps, and the masks of batch lookups.

#ifndef MVCCKIT_INTERNAL_SNAPSHOT_XID_BITMAP_H_
#define MVCCKIT_INTERNAL_SNAPSHOT_XID_BITMAP_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/misuse.h"

namespace mvcckit::internal {

constexpr std::uint64_t bit_of(std::uint64_t index) { return std::uint64_t{1} << (index % 64); }

// 64 if `bits` is zero.
constexpr unsigned lowest_bit(std::uint64_t bits) {
  return static_cast<unsigned>(std::countr_zero(bits));
}

constexpr unsigned highest_bit(std::uint64_t bits) {
  return 63 - static_cast<unsigned>(std::countl_zero(bits));
}

// The last index below `count` for which `holds` is true, or zero. It holds for some first indices,
// and for no others. Unlike std::partition_point, it has no branch to mispredict.
std::size_t last_where(std::size_t count, auto holds) {
  std::size_t at = 0;
  for (std::size_t left = count; left > 1; left -= left / 2) {
    at = holds(at + left / 2) ? at + left / 2 : at;
  }
  return at;
}

// Appends `first + i` for each set bit i.
template <class Xid>
void append_bits(Xid first, std::uint64_t bits, std::vector<Xid>& xids) {
  for (; bits != 0; bits &= bits - 1) xids.push_back(first + lowest_bit(bits));
}

// Calls visit(word, bits) for each word that has some of `xids`, which are ascending. Words are
// numbered by xid / 64.
void for_each_word(std::span<const std::uint64_t> xids, auto visit) {
  for (auto xid = xids.begin(); xid != xids.end();) {
    const std::uint64_t word = *xid / 64;
    std::uint64_t bits = 0;
    for (; xid != xids.end() && *xid / 64 == word; ++xid) bits |= bit_of(*xid);
    visit(word, bits);
  }
}

// From `first` to `first + extent`, wrapping with the type. By default, everything.
template <class Xid>
struct XidRange {
  bool covers(Xid xid) const { return xid - first <= extent; }

  Xid first = 0;
  Xid extent = ~Xid{0};
};

// One bit for each xid from `first` on, and then a zero word. Offsets wrap with the xid type. It is
// a value that a loop can keep in registers.
template <class Xid>
struct BitmapView {
  // 1 or 0. Xids outside land on the zero word, without a branch.
  std::uint64_t bit(Xid xid) const {
    const Xid offset = xid - first;
    return storage[std::min<std::uint64_t>(offset / 64, words)] >> (offset % 64) & 1;
  }

  // How many of the bits count in a snapshot with that xmax. Only a table's has the bit of its xmax
  // set, and then those of some later xids too.
  std::uint64_t bits_before(Xid xmax) const {
    return words != 0 && bit(xmax) != 0 ? xmax - first : 64 * std::uint64_t{words};
  }

  // Whether any xid of `range` has its bit set.
  bool any_in(XidRange<Xid> range) const {
    const Xid from = range.covers(first) ? 0 : range.first - first;
    const Xid to = range.first + range.extent - first;
    for (Xid word = from / 64; word <= to / 64 && word < words; ++word) {
      std::uint64_t bits = storage[word];
      if (word == from / 64) bits &= -bit_of(from);
      if (word == to / 64) bits &= 2 * bit_of(to) - 1;
      if (bits != 0) return true;
    }
    return false;
  }

  Xid first;
  std::size_t words;
  const std::uint64_t* storage;
};

// The owner of a BitmapView's words.
template <class Xid>
class XidBitmap {
 public:
  // Makes the bitmap `words` long and returns them, for the caller to fill. Earlier contents stay.
  std::uint64_t* resize(Xid first, std::size_t words) {
    if (words >= storage_.size()) [[unlikely]] {
      grow(words + 1);
    }
    storage_[words] = 0;
    first_ = first;
    words_ = words;
    return storage_.data();
  }

  Xid first() const { return first_; }
  std::uint64_t* data() { return storage_.data(); }
  void reserve(std::size_t words) { storage_.reserve(words + 1); }
  void make_room_for(const XidBitmap& other) { make_room(storage_, other.storage_.size()); }

  // Its `bit` needs an earlier `resize`.
  BitmapView<Xid> view() const { return {first_, words_, storage_.data()}; }

  // Appends the xids of the set bits among the first `count`.
  void append_to(std::vector<Xid>& xids, std::uint64_t count = ~std::uint64_t{0}) const {
    for (std::size_t i = 0; i < words_ && i <= count / 64; ++i) {
      const std::uint64_t wanted = i < count / 64 ? ~std::uint64_t{0} : bit_of(count) - 1;
      append_bits<Xid>(first_ + static_cast<Xid>(i) * 64, storage_[i] & wanted, xids);
    }
  }

 private:
  [[gnu::noinline]] void grow(std::size_t size) { storage_.resize(size); }

  Xid first_ = 0;
  std::size_t words_ = 0;
  std::vector<std::uint64_t> storage_;
};

// The nonzero words of a bitmap with long gaps, numbered by xid / 64. A lookup is a binary search.
template <class Xid>
class SortedWords {
 public:
  void clear() { words_.clear(); }
  bool empty() const { return words_.empty(); }
  void reserve(std::size_t words) { words_.reserve(words); }
  void make_room_for(const SortedWords& other) { make_room(words_, other.words_.size()); }

  // Ignores a word that is zero or out of order.
  void append(Xid number, std::uint64_t bits) {
    if (bits != 0 && (empty() || words_.back().number < number)) words_.push_back({number, bits});
  }

  // May leave a zero word; call `drop_zeros` before `first` or `last`.
  [[gnu::noinline]] void remove(Xid xid) {
    if (empty()) return;
    Word& word = words_[search(xid)];
    if (word.number == xid / 64) word.bits &= ~bit_of(xid);
  }

  [[gnu::noinline]] void drop_zeros() {
    std::erase_if(words_, [](const Word& word) { return word.bits == 0; });
  }

  Xid first() const { return words_.front().number * 64 + lowest_bit(words_.front().bits); }
  Xid last() const { return words_.back().number * 64 + highest_bit(words_.back().bits); }

  // Has bit xid % 64 for each xid but the first.
  std::uint64_t later_bits() const {
    std::uint64_t bits = empty() ? 0 : words_[0].bits & (words_[0].bits - 1);
    for (std::size_t i = 1; i < words_.size(); ++i) bits |= words_[i].bits;
    return bits;
  }

  bool contains(Xid xid) const {
    if (empty()) return false;
    const Word& word = words_[search(xid)];
    return (word.bits >> (xid % 64) & std::uint64_t{word.number == xid / 64}) != 0;
  }

  void append_to(std::vector<Xid>& xids) const {
    for (const Word& word : words_) append_bits<Xid>(word.number * 64, word.bits, xids);
  }

 private:
  struct Word {
    Xid number;
    std::uint64_t bits;
  };

  // The only word that can hold `xid`.
  std::size_t search(Xid xid) const {
    return last_where(words_.size(), [&](std::size_t i) { return words_[i].number <= xid / 64; });
  }

  std::vector<Word> words_;
};

// Returns how many words of `mask` a batch of `xids` fills.
inline std::size_t check_mask(std::size_t xids, std::span<std::uint64_t> mask) {
  const std::size_t words = xids / 64 + (xids % 64 != 0 ? 1 : 0);
  if (mask.size() < words) {
    misuse("a batch of %zu xids needs a mask of %zu words, not %zu", xids, words, mask.size());
  }
  return words;
}

// Bit i is bit(xids[i]), and `count` is at most 64.
template <class Xid, class Bit>
std::uint64_t bits_of(const Xid* xids, std::size_t count, Bit bit) {
  std::uint64_t bits = 0;
#pragma GCC unroll 8
  for (std::size_t i = count; i > 0; --i) bits = bits * 2 + bit(xids[i - 1]);
  return bits;
}

// Sets bit i % 64 of mask[i / 64] to bit(xids[i]). The last word's spare bits become zero.
template <class Xid, class Bit>
void fill_mask(std::span<const Xid> xids, std::span<std::uint64_t> mask, Bit bit) {
  const std::size_t words = check_mask(xids.size(), mask);
  for (std::size_t word = 0; word < words; ++word) {
    mask[word] = bits_of(&xids[word * 64], std::min<std::size_t>(64, xids.size() - word * 64), bit);
  }
}

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SNAPSHOT_XID_BITMAP_H_

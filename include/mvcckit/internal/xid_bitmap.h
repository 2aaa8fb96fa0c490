// Bit-level helpers for xids: the dense tier of XidSet, and the masks of batch lookups.

#ifndef MVCCKIT_INTERNAL_XID_BITMAP_H_
#define MVCCKIT_INTERNAL_XID_BITMAP_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "mvcckit/misuse.h"

namespace mvcckit::internal {

constexpr std::uint64_t bit_of(std::uint64_t index) { return std::uint64_t{1} << (index % 64); }

// 64 if `bits` is zero.
constexpr unsigned lowest_bit(std::uint64_t bits) {
  return static_cast<unsigned>(std::countr_zero(bits));
}

// Appends `first + i` for each set bit i.
template <class Xid>
void append_bits(Xid first, std::uint64_t bits, std::vector<Xid>& xids) {
  for (; bits != 0; bits &= bits - 1) xids.push_back(first + lowest_bit(bits));
}

// One bit for each xid from `first` on. Offsets wrap with the xid type.
template <class Xid>
class XidBitmap {
 public:
  // Makes the bitmap `words` long and returns them, for the caller to fill. Earlier contents stay.
  std::uint64_t* resize(Xid first, std::size_t words) {
    if (words >= storage_.size()) [[unlikely]] {
      storage_.resize(words + 1);
    }
    storage_[words] = 0;
    first_ = first;
    words_ = words;
    return storage_.data();
  }

  void clear() { words_ = 0; }
  Xid first() const { return first_; }
  std::size_t words() const { return words_; }

  // A value that a loop can keep in registers.
  struct View {
    // 1 or 0. Xids outside land on a zero word past the end, without a branch.
    std::uint64_t bit(Xid xid) const {
      const Xid offset = xid - first;
      return storage[std::min<std::uint64_t>(offset / 64, words)] >> (offset % 64) & 1;
    }

    Xid first;
    std::size_t words;
    const std::uint64_t* storage;
  };

  // Its `bit` needs an earlier `resize`.
  View view() const { return {first_, words_, storage_.data()}; }

  void append_to(std::vector<Xid>& xids) const {
    for (std::size_t i = 0; i < words_; ++i) {
      append_bits<Xid>(first_ + static_cast<Xid>(i) * 64, storage_[i], xids);
    }
  }

 private:
  Xid first_ = 0;
  std::size_t words_ = 0;
  std::vector<std::uint64_t> storage_;
};

// Sets bit i % 64 of mask[i / 64] to bit(xids[i]). The last word's spare bits become zero.
template <class Xid, class Bit>
void fill_mask(std::span<const Xid> xids, std::span<std::uint64_t> mask, Bit bit) {
  const std::size_t words = (xids.size() + 63) / 64;
  if (mask.size() < words) {
    misuse("a batch of %zu xids needs a mask of %zu words, not %zu", xids.size(), words,
           mask.size());
  }
  for (std::size_t word = 0; word < words; ++word) {
    const Xid* const first = xids.data() + word * 64;
    std::uint64_t bits = 0;
#pragma GCC unroll 8
    for (std::size_t i = std::min<std::size_t>(64, xids.size() - word * 64); i > 0; --i) {
      bits = bits * 2 + bit(first[i - 1]);
    }
    mask[word] = bits;
  }
}

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_XID_BITMAP_H_

// Looks up 64 xids at a time with vectors: eight to an instruction with AVX2, and four with NEON.
// Lanes have 32 bits for xids of either width. What the kernel cannot decide, it leaves to single
// lookups. It reads nothing outside the xids that it is given.

#ifndef MVCCKIT_INTERNAL_SNAPSHOT_VECTOR_KERNEL_H_
#define MVCCKIT_INTERNAL_SNAPSHOT_VECTOR_KERNEL_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "mvcckit/internal/snapshot/simd.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"
#include "mvcckit/xid.h"

#ifdef MVCCKIT_INTERNAL_VECTORS

namespace mvcckit::internal {

template <class Xid>
struct VectorKernel {
  Xid xmin;
  Xid xmax;                // At most 2^63, and less than 2^31 after xmin.
  BitmapView<Xid> bitmap;  // Of running xids before xmax. With null storage it answers for none.
  Xid search_first;        // Nor does it answer for `search_count` xids from this one on,
  std::uint32_t search_count;  // counted in 32 bits.

  // Writes a word of `finished` and of `undecided` for each 64 xids, and returns whether any xid is
  // undecided. If the last 64 are not whole, it reads earlier xids in their place, which must
  // exist.
  MVCCKIT_INTERNAL_VECTORS bool look_up(const Xid* xids, std::size_t count, std::uint64_t* finished,
                                        std::uint64_t* undecided) const {
    const VectorKernel kernel = *this;  // The stores below cannot change a copy.
    std::uint64_t any = 0;
    for (std::size_t end = 64; end < count + 64; end += 64) {
      const std::size_t missing = end - std::min(end, count);
      const Answers answers = kernel.look_up_64(xids + (end - missing) - 64);
      *finished++ = answers.finished >> missing;
      any |= * undecided++ = answers.undecided >> missing;
    }
    return any != 0;
  }

 private:
  using Vector [[gnu::vector_size(sizeof(Lanes))]] = Xid;

  static constexpr std::size_t kLanes = sizeof(Lanes) / 4;
  static constexpr std::size_t kVectors = 64 / kLanes;
  static constexpr std::uint64_t kAll = ~std::uint64_t{0};

  // Single lookups of this many xids in 64 cost less than asking the bitmap about them all.
  static constexpr int kFew = 16;

  // No xid is in both.
  struct Answers {
    std::uint64_t finished;
    std::uint64_t undecided;
  };

  MVCCKIT_INTERNAL_VECTORS Answers look_up_64(const Xid* xids) const {
    Answers answers{0, kAll};
    if (xid_precedes(xids[0], xmin)) {
      if (all_are_old(xids)) return {kAll, 0};
      answers.finished = old_bits(xids);
      answers.undecided = ~answers.finished;
    }
    if (bitmap.storage == nullptr || std::popcount(answers.undecided) <= kFew) return answers;
    return search_count != 0 ? ask_bitmap<true>(xids) : ask_bitmap<false>(xids);
  }

  MVCCKIT_INTERNAL_VECTORS bool all_are_old(const Xid* xids) const {
    Vector all = ~Vector{};
#pragma GCC unroll 32
    for (std::size_t i = 0; i < 64; i += sizeof(Vector) / sizeof(Xid)) {
      const Vector some = load(xids + i);
      // From 2^63 on, the sign of the difference alone would be wrong.
      all &= sizeof(Xid) == 4 ? some - xmin : (some - xmin) & ~some;
    }
    const auto halves = Lanes(all);
    return signs(sizeof(Xid) == 4 ? halves : high_halves(halves, halves)) == (1U << kLanes) - 1;
  }

  MVCCKIT_INTERNAL_VECTORS std::uint64_t old_bits(const Xid* xids) const {
    std::uint64_t old = 0;
#pragma GCC unroll 16
    for (std::size_t i = 0; i < 64; i += kLanes) old |= signs(place(xids + i, xmin).precedes) << i;
    return in_order(old);
  }

  template <bool kSearches>
  MVCCKIT_INTERNAL_VECTORS Answers ask_bitmap(const Xid* xids) const {
    const auto first = static_cast<std::uint32_t>(bitmap.first - xmax);
    const auto search_from = static_cast<std::uint32_t>(search_first - xmax);
    const Lanes end = Lanes{} + static_cast<std::uint32_t>(64 * bitmap.words);
    const auto limit = static_cast<std::uint32_t>(bitmap.bits_before(xmax));
    std::uint64_t before = 0;
    std::uint64_t search = 0;
    Lanes half_word[kVectors];
    Lanes shift[kVectors];
#pragma GCC unroll 16
    for (std::size_t i = 0; i < kVectors; ++i) {
      const auto [offsets, precedes] = place(xids + i * kLanes, xmax);
      const Lanes bit = offsets - first < limit ? offsets - first : end;
      half_word[i] = bit >> 5;
      shift[i] = ~bit & 31;
      before |= signs(precedes) << i * kLanes;
      if (kSearches) search |= signs(Lanes(offsets - search_from < search_count)) << i * kLanes;
    }
    // A pass of its own, with plain loads, is faster than AVX2's gather instruction.
    std::uint64_t running = 0;
    for (std::size_t i = kVectors; i > 0; --i) {
      const Lanes halves = gather(half_word[i - 1], std::make_index_sequence<kLanes>());
      running = running << kLanes | signs(halves << shift[i - 1]);
    }
    return {in_order(before & ~running & ~search), in_order(search)};
  }

  struct Placed {
    Lanes offsets;   // From the bound. One that is further before it than a lane can say is zero.
    Lanes precedes;  // The sign is set if the xid precedes the bound.
  };

  MVCCKIT_INTERNAL_VECTORS static Placed place(const Xid* xids, Xid bound) {
    const Vector a = load(xids);
    if constexpr (sizeof(Xid) == 4) {
      return {a - bound, a - bound};
    } else {
      const Vector b = load(xids + kLanes / 2);
      const Lanes high = high_halves(Lanes(a - bound), Lanes(b - bound));
      const Lanes low = low_halves(Lanes(a - bound), Lanes(b - bound));
      return {low & Lanes(high == ~0U), high & ~high_halves(Lanes(a), Lanes(b))};
    }
  }

  template <std::size_t... kLane>
  MVCCKIT_INTERNAL_VECTORS Lanes gather(const Lanes& index,
                                        std::index_sequence<kLane...> /*lanes*/) const {
    using Half [[gnu::may_alias]] = std::uint32_t;
    return Lanes{reinterpret_cast<const Half*>(bitmap.storage)[index[kLane]]...};
  }

  MVCCKIT_INTERNAL_VECTORS static Vector load(const Xid* xids) {
    Vector vector;
    std::memcpy(&vector, xids, sizeof vector);
    return vector;
  }

  static std::uint64_t in_order(std::uint64_t bits) {
    return sizeof(Xid) == 8 ? unshuffle(bits) : bits;
  }
};

}  // namespace mvcckit::internal

#endif

#endif  // MVCCKIT_INTERNAL_SNAPSHOT_VECTOR_KERNEL_H_

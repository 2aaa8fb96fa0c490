// Acts as a VectorKernel for 64-bit xids, eight to an instruction with AVX-512. Its lanes are as
// wide as the xids and a comparison gives their bits at once, which makes it three times as fast on
// old rows.
//
// MVCCKIT_INTERNAL_WIDE_VECTORS is defined where it exists, and marks each function that may run
// only if `has_wide_vectors()`.

#ifndef MVCCKIT_INTERNAL_SNAPSHOT_WIDE_KERNEL_H_
#define MVCCKIT_INTERNAL_SNAPSHOT_WIDE_KERNEL_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "mvcckit/internal/snapshot/xid_bitmap.h"

#if defined(__x86_64__) && !defined(_WIN32)
#define MVCCKIT_INTERNAL_WIDE_VECTORS [[gnu::target("avx512f")]]

namespace mvcckit::internal {

// Processors from before VBMI2 lower their clock for such wide instructions.
inline bool has_wide_vectors() { return __builtin_cpu_supports("avx512vbmi2"); }

struct WideKernel {
  std::uint64_t xmin;
  std::uint64_t xmax;
  std::uint64_t plain_first;  // `bitmap` answers for `plain_count` xids from this one on.
  std::uint64_t plain_count;
  BitmapView<std::uint64_t> bitmap;

  MVCCKIT_INTERNAL_WIDE_VECTORS bool look_up(const std::uint64_t* xids, std::size_t count,
                                             std::uint64_t* finished,
                                             std::uint64_t* undecided) const {
    const WideKernel kernel = *this;  // The stores below cannot change a copy.
    std::uint64_t any = 0;
    for (std::size_t end = 64; end < count + 64; end += 64) {
      const std::size_t missing = end - std::min(end, count);
      std::uint64_t open = 0;
      *finished++ = kernel.look_up_64(xids + (end - missing) - 64, open) >> missing;
      any |= * undecided++ = open >> missing;
    }
    return any != 0;
  }

 private:
  static constexpr int kFew = 16;  // As in VectorKernel.

  using Lanes [[gnu::vector_size(64)]] = unsigned long long;
  using Signed [[gnu::vector_size(64)]] = long long;

  // Bit i says whether lane i of `a` is below that of `b`.
  MVCCKIT_INTERNAL_WIDE_VECTORS static std::uint64_t below(Lanes a, Lanes b) {
    return __builtin_ia32_ucmpq512_mask(Signed(a), Signed(b), 1, 0xff);
  }

  MVCCKIT_INTERNAL_WIDE_VECTORS std::uint64_t look_up_64(const std::uint64_t* xids,
                                                         std::uint64_t& undecided) const {
    const Lanes zero{};
    Lanes all[8];
    Lanes greatest = zero;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < 8; ++i) {
      std::memcpy(&all[i], xids + 8 * i, sizeof(Lanes));
      greatest = greatest < all[i] ? all[i] : greatest;
    }
    if (below(greatest, zero + xmin) == 0xff) return ~std::uint64_t{0};

    std::uint64_t finished = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < 8; ++i) finished |= below(all[i], zero + xmin) << 8 * i;
    undecided = ~finished;
    if (plain_count == 0 || std::popcount(undecided) <= kFew) return finished;

    std::uint64_t running = 0;
    std::uint64_t plain = 0;
    std::uint64_t before = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < 8; ++i) {
      const Lanes offsets = all[i] - bitmap.first;
      const auto covered = static_cast<unsigned char>(below(offsets, zero + 64 * bitmap.words));
      const auto words = Lanes(__builtin_ia32_gatherdiv8di(Signed(zero), bitmap.storage,
                                                           Signed(offsets >> 6), covered, 8));
      running |= below(zero, words >> (offsets & 63) & 1) << 8 * i;
      plain |= below(all[i] - plain_first, zero + plain_count) << 8 * i;
      before |= below(all[i], zero + xmax) << 8 * i;
    }
    undecided &= ~plain & before;
    finished |= plain & ~running;
    return finished;
  }
};

}  // namespace mvcckit::internal

#endif

#endif  // MVCCKIT_INTERNAL_SNAPSHOT_WIDE_KERNEL_H_

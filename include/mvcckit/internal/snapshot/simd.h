// All that is particular to an instruction set: a scan for one xid, and the few operations that the
// batch kernel needs beyond the compilers' vector extensions.
//
// No flag such as -mavx2 selects other source code here. The scan is short and inline, so it uses
// what every processor of the target has. The kernel uses AVX2 or NEON. MVCCKIT_INTERNAL_VECTORS is
// defined where either exists, and marks each function that may run only if `has_vectors()`.

#ifndef MVCCKIT_INTERNAL_SNAPSHOT_SIMD_H_
#define MVCCKIT_INTERNAL_SNAPSHOT_SIMD_H_

#include <cstddef>
#include <cstdint>
#include <span>

#if defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__) && defined(__ARM_NEON)
#include <arm_neon.h>
#endif

namespace mvcckit::internal {

// Compares a register's worth of xids at a time with one xid, and remembers any match.
template <class Xid>
class Matcher {
  static constexpr bool kWide = sizeof(Xid) == 8;

#if defined(__SSE2__)
 public:
  static constexpr std::size_t kLanes = 4;
  explicit Matcher(Xid xid)
      : key_(kWide ? _mm_set1_epi64x(static_cast<std::int64_t>(xid))
                   : _mm_set1_epi32(static_cast<std::int32_t>(xid))) {}
  void compare(const Xid* xids) {
    if constexpr (kWide) {
      // SSE2 compares 32 bits at most. Packing puts both halves' results into one 32-bit lane.
      const __m128i halves = _mm_packs_epi32(equal_32(xids), equal_32(xids + 2));
      seen_ |= _mm_cmpeq_epi32(halves, _mm_set1_epi32(-1));
    } else {
      seen_ |= equal_32(xids);
    }
  }
  bool matched() const { return _mm_movemask_epi8(seen_) != 0; }

 private:
  __m128i equal_32(const Xid* xids) const {
    return _mm_cmpeq_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i_u*>(xids)), key_);
  }

  __m128i key_;
  __m128i seen_{};
#elif defined(__aarch64__) && defined(__ARM_NEON)
 public:
  static constexpr std::size_t kLanes = 16 / sizeof(Xid);
  explicit Matcher(Xid xid) : key_(xid) {}
  void compare(const Xid* xids) {
    if constexpr (kWide) {
      seen_ |= vreinterpretq_u32_u64(vceqq_u64(vld1q_u64(xids), vdupq_n_u64(key_)));
    } else {
      seen_ |= vceqq_u32(vld1q_u32(xids), vdupq_n_u32(key_));
    }
  }
  bool matched() const { return vmaxvq_u32(seen_) != 0; }

 private:
  Xid key_;
  uint32x4_t seen_{};
#else
 public:
  static constexpr std::size_t kLanes = 1;
  explicit Matcher(Xid xid) : key_(xid) {}
  void compare(const Xid* xids) { seen_ |= *xids == key_; }
  bool matched() const { return seen_; }

 private:
  Xid key_;
  bool seen_ = false;
#endif
};

// Whether `xid` is among `xids`. It reads nothing outside them: its last vector overlaps the one
// before. It does not stop at a match, since on short arrays a mispredicted exit costs more than
// the remaining compares.
template <class Xid>
inline bool scan(std::span<const Xid> xids, Xid xid) {
  constexpr std::size_t kLanes = Matcher<Xid>::kLanes;
  if (xids.size() < kLanes) {
    bool found = false;
    for (const Xid candidate : xids) found |= candidate == xid;
    return found;
  }
  Matcher<Xid> matcher(xid);
  const Xid* const last = xids.data() + (xids.size() - kLanes);
  matcher.compare(last);
  for (const Xid* at = xids.data(); at < last; at += kLanes) matcher.compare(at);
  return matcher.matched();
}

}  // namespace mvcckit::internal

#if defined(__AARCH64EL__) && defined(__ARM_NEON)
#define MVCCKIT_INTERNAL_VECTORS

namespace mvcckit::internal {

using Lanes = uint32x4_t;

inline bool has_vectors() { return true; }

// Bit i is the sign of lane i.
inline std::uint64_t signs(Lanes lanes) {
  return vaddvq_u32(vshlq_u32(lanes >> 31, int32x4_t{0, 1, 2, 3}));
}

// The low and the high halves of two vectors of 64-bit numbers.
inline Lanes low_halves(Lanes a, Lanes b) { return vuzp1q_u32(a, b); }
inline Lanes high_halves(Lanes a, Lanes b) { return vuzp2q_u32(a, b); }

// Takes the joined signs of such halves, and returns them in the order of the 64-bit numbers.
inline std::uint64_t unshuffle(std::uint64_t bits) { return bits; }

}  // namespace mvcckit::internal

// On Windows, GCC does not align the stack for AVX.
#elif (defined(__x86_64__) || defined(__i386__)) && !defined(_WIN32)
#define MVCCKIT_INTERNAL_VECTORS [[gnu::target("avx2")]]

// These are as above. They use builtins, since <immintrin.h> is slow to compile.
namespace mvcckit::internal {

using Lanes [[gnu::vector_size(32)]] = std::uint32_t;
using FloatLanes [[gnu::vector_size(32)]] = float;

inline bool has_vectors() { return __builtin_cpu_supports("avx2"); }

MVCCKIT_INTERNAL_VECTORS inline std::uint64_t signs(Lanes lanes) {
  return static_cast<unsigned>(__builtin_ia32_movmskps256(FloatLanes(lanes)));
}

// One instruction shuffles each 128 bits on their own, so the middle lanes are out of order.
MVCCKIT_INTERNAL_VECTORS inline Lanes low_halves(Lanes a, Lanes b) {
  return Lanes(__builtin_ia32_shufps256(FloatLanes(a), FloatLanes(b), 0x88));
}

MVCCKIT_INTERNAL_VECTORS inline Lanes high_halves(Lanes a, Lanes b) {
  return Lanes(__builtin_ia32_shufps256(FloatLanes(a), FloatLanes(b), 0xdd));
}

// In each byte, bits 2 and 3 change places with bits 4 and 5.
inline std::uint64_t unshuffle(std::uint64_t bits) {
  return bits ^ ((bits ^ bits >> 2) & 0x0c0c0c0c0c0c0c0c) * 5;
}

}  // namespace mvcckit::internal

#endif

#endif  // MVCCKIT_INTERNAL_SNAPSHOT_SIMD_H_

// Linear search for an xid, in the widest vectors that the build enables.
//
// `scan` reads nothing outside the array: its last vector overlaps the one before. It does not stop
// at a match, since on short arrays a mispredicted exit costs more than the remaining compares.

#ifndef MVCCKIT_INTERNAL_SNAPSHOT_XID_SCAN_H_
#define MVCCKIT_INTERNAL_SNAPSHOT_XID_SCAN_H_

#include <cstddef>
#include <cstdint>
#include <span>

#if defined(__AVX2__)
#include <immintrin.h>
#define MVCCKIT_INTERNAL_ISA "avx2"
#elif defined(__SSE2__)
#include <emmintrin.h>
#define MVCCKIT_INTERNAL_ISA "sse2"
#elif defined(__aarch64__) && defined(__ARM_NEON)
#include <arm_neon.h>
#define MVCCKIT_INTERNAL_ISA "neon"
#else
#define MVCCKIT_INTERNAL_ISA "portable"
#endif

// Puts the instruction set into a symbol's name. It marks the kernel and every function that can
// inline it, so that the linker never gives one file's AVX2 copy to a file built for less.
#define MVCCKIT_INTERNAL_PER_ISA [[gnu::abi_tag(MVCCKIT_INTERNAL_ISA)]]

namespace mvcckit::internal {

// Compares a register's worth of xids at a time with one xid, and remembers any match.
template <class Xid>
class MVCCKIT_INTERNAL_PER_ISA Matcher {
  static constexpr bool kWide = sizeof(Xid) == 8;

#if defined(__AVX2__)
 public:
  static constexpr std::size_t kLanes = 32 / sizeof(Xid);
  explicit Matcher(Xid xid)
      : key_(kWide ? _mm256_set1_epi64x(static_cast<std::int64_t>(xid))
                   : _mm256_set1_epi32(static_cast<std::int32_t>(xid))) {}
  void compare(const Xid* xids) {
    const __m256i lanes = _mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(xids));
    seen_ |= kWide ? _mm256_cmpeq_epi64(lanes, key_) : _mm256_cmpeq_epi32(lanes, key_);
  }
  bool matched() const { return _mm256_movemask_epi8(seen_) != 0; }

 private:
  __m256i key_;
  __m256i seen_{};
#elif defined(__SSE2__)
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

template <class Xid>
MVCCKIT_INTERNAL_PER_ISA inline bool scan(std::span<const Xid> xids, Xid xid) {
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

#endif  // MVCCKIT_INTERNAL_SNAPSHOT_XID_SCAN_H_

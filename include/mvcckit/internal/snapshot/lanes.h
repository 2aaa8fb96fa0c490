// The few vector operations that the compilers' vector extensions lack, for AVX2 and for NEON.
//
// MVCCKIT_INTERNAL_VECTORS is defined where either exists, and marks each function that uses them.
// The AVX2 code is compiled whatever the build's flags are, so it may run only if `has_vectors()`.

#ifndef MVCCKIT_INTERNAL_SNAPSHOT_LANES_H_
#define MVCCKIT_INTERNAL_SNAPSHOT_LANES_H_

#include <cstdint>

#if defined(__AARCH64EL__) && defined(__ARM_NEON)
#include <arm_neon.h>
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

#endif  // MVCCKIT_INTERNAL_SNAPSHOT_LANES_H_

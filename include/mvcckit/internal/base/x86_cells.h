// The cells behind Cmpxchg8bPolicy and X87Policy: the library's only atomic assembly.
//
// On x86 a plain load acquires, a plain store releases and a locked instruction is a full barrier,
// so the requested order matters only to a seq_cst x87 store, and to ThreadSanitizer.

#ifndef MVCCKIT_INTERNAL_BASE_X86_CELLS_H_
#define MVCCKIT_INTERNAL_BASE_X86_CELLS_H_

#include <atomic>
#include <cstdint>
#include <type_traits>

#include "mvcckit/misuse.h"

#if defined(__SANITIZE_THREAD__)
#define MVCCKIT_INTERNAL_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define MVCCKIT_INTERNAL_TSAN
#endif
#endif

#ifdef MVCCKIT_INTERNAL_TSAN
#include <sanitizer/tsan_interface.h>
#endif

namespace mvcckit::internal {

#if defined(__x86_64__) || defined(__i386__)

// ThreadSanitizer cannot see into assembly. It is told of the order that the caller asked for and
// not of the stronger one that x86 gives, so it still reports a handover that is too weak.
#ifdef MVCCKIT_INTERNAL_TSAN
inline void note_release(void* cell, std::memory_order order) noexcept {
  using enum std::memory_order;
  if (order == release || order == acq_rel || order == seq_cst) __tsan_release(cell);
}
inline void note_acquire(void* cell, std::memory_order order) noexcept {
  using enum std::memory_order;
  if (order != relaxed && order != release) __tsan_acquire(cell);
}
#else
inline void note_release(void* /*cell*/, std::memory_order /*order*/) noexcept {}
inline void note_acquire(void* /*cell*/, std::memory_order /*order*/) noexcept {}
#endif

class Cmpxchg8bCell {
 public:
  constexpr explicit Cmpxchg8bCell(std::uint64_t value) noexcept : value_(value) {}

  std::uint64_t load(std::memory_order order) const noexcept {
    std::uint64_t seen = 0;
    cmpxchg8b(seen, 0);
    note_acquire(&value_, order);
    return seen;
  }

  void store(std::uint64_t value, std::memory_order order) noexcept {
    replace(order, [value](std::uint64_t) { return value; });
  }

  std::uint64_t exchange(std::uint64_t value, std::memory_order order) noexcept {
    const std::uint64_t old = replace(order, [value](std::uint64_t) { return value; });
    note_acquire(&value_, order);
    return old;
  }

  std::uint64_t fetch_add(std::uint64_t delta, std::memory_order order) noexcept {
    const std::uint64_t old = replace(order, [delta](std::uint64_t seen) { return seen + delta; });
    note_acquire(&value_, order);
    return old;
  }

  bool compare_exchange_strong(std::uint64_t& expected, std::uint64_t desired,
                               std::memory_order success, std::memory_order failure) noexcept {
    note_release(&value_, success);
    const bool swapped = cmpxchg8b(expected, desired);
    note_acquire(&value_, swapped ? success : failure);
    return swapped;
  }

 protected:
  // Mutable keeps a const cell out of read-only memory, where cmpxchg8b faults.
  alignas(8) mutable std::uint64_t value_;

 private:
  bool cmpxchg8b(std::uint64_t& expected, std::uint64_t desired) const noexcept {
    auto low = static_cast<std::uint32_t>(expected);
    auto high = static_cast<std::uint32_t>(expected >> 32);
    bool swapped = false;
    // The address goes in a named register: at -O0 on i686 few are left to choose from.
    asm volatile("lock cmpxchg8b (%[cell])"
                 : "=@ccz"(swapped), "+a"(low), "+d"(high)
                 : [cell] "S"(&value_), "b"(static_cast<std::uint32_t>(desired)),
                   "c"(static_cast<std::uint32_t>(desired >> 32))
                 : "memory");
    expected = std::uint64_t{high} << 32 | low;
    return swapped;
  }

  template <class Next>
  std::uint64_t replace(std::memory_order order, Next next) noexcept {
    note_release(&value_, order);
    // Only a first guess, which may be torn, but it usually saves a locked instruction.
    std::uint32_t low = 0;
    std::uint32_t high = 0;
    asm volatile("movl (%2), %0\n\tmovl 4(%2), %1" : "=&r"(low), "=r"(high) : "r"(&value_));
    std::uint64_t old = std::uint64_t{high} << 32 | low;
    while (!cmpxchg8b(old, next(old))) {
    }
    return old;
  }
};

// Loads and stores through the x87 unit; read-modify-writes stay with cmpxchg8b.
class X87Cell : public Cmpxchg8bCell {
 public:
  constexpr explicit X87Cell(std::uint64_t value) : Cmpxchg8bCell(value) {
    if (!std::is_constant_evaluated()) check_host();
  }

  // Valgrind keeps only 53 bits in an x87 register.
  static void check_host() {
    constexpr std::uint64_t kBits = 0x5555555555555555;
    std::uint64_t moved = 0;
    move(kBits, moved);
    if (moved != kBits) misuse("X87Policy: this host's x87 unit loses bits; use another policy");
  }

  std::uint64_t load(std::memory_order order) const noexcept {
    std::uint64_t seen = 0;
    move(value_, seen);
    note_acquire(&value_, order);
    return seen;
  }

  void store(std::uint64_t value, std::memory_order order) noexcept {
    note_release(&value_, order);
    move(value, value_);
    if (order == std::memory_order::seq_cst) {
      // Any locked instruction drains the store buffer.
      std::uint32_t scratch = 0;
      asm volatile("lock orl $0, %0" : "+m"(scratch) : : "memory", "cc");
    }
  }

 private:
  // An x87 register has a 64-bit significand, and FILD and FISTP ignore the precision mode, so
  // every bit survives and nothing is rounded or raised. The clobbers guarantee a free register.
  static void move(const std::uint64_t& from, std::uint64_t& to) noexcept {
    asm volatile("fildll %1\n\tfistpll %0"
                 : "=m"(to)
                 : "m"(from)
                 : "memory", "st", "st(1)", "st(2)", "st(3)", "st(4)", "st(5)", "st(6)", "st(7)");
  }
};

#else

// A template, so that naming an x86 policy is fine and only using one is an error.
template <bool kTargetIsX86>
struct X86OnlyCell : std::atomic<std::uint64_t> {
  static_assert(kTargetIsX86,
                "Cmpxchg8bPolicy and X87Policy need an x86 target; use DefaultPolicy instead");
  using atomic::atomic;
};
using Cmpxchg8bCell = X86OnlyCell<false>;
using X87Cell = X86OnlyCell<false>;

#endif

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_X86_CELLS_H_

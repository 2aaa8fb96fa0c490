// The x86 policies move every bit, in any x87 mode, and leave the floating-point state alone.

#include <cfenv>
#include <cstdint>
#include <cstdio>

#include "mvcckit/atomic_u64.h"

using mvcckit::AtomicU64;

// `run` disassembles these.
extern "C" {
using Cmpxchg8b = AtomicU64<mvcckit::Cmpxchg8bPolicy>;
using X87 = AtomicU64<mvcckit::X87Policy>;
std::uint64_t cmpxchg8b_load(const Cmpxchg8b& cell) { return cell.load(); }
void cmpxchg8b_store(Cmpxchg8b& cell, std::uint64_t value) { cell.store(value); }
std::uint64_t x87_load(const X87& cell) { return cell.load(); }
void x87_store(X87& cell, std::uint64_t value) { cell.store(value); }
std::uint64_t x87_add(X87& cell) { return cell.fetch_add(1); }
}

namespace {

volatile long double input = 1.5L;

template <class Atomic>
bool moves_exactly(std::uint64_t value) {
  // Values that the compiler would like to keep in x87 registers across the assembly.
  const long double a = input, b = input, c = input, d = input, e = input, f = input, g = input;
  Atomic cell;
  cell.store(value);
  std::uint64_t expected = value + 1;
  const bool exact = cell.load() == value && cell.exchange(~value) == value &&
                     cell.fetch_add(2 * value + 2) == ~value &&
                     cell.compare_exchange_strong(expected, value) && cell.load() == value;
  return exact && a + b + c + d + e + f + g == 10.5L;
}

bool moves_exactly_in_mode(std::uint16_t control) {
  asm volatile("fldcw %0" : : "m"(control));
  std::feclearexcept(FE_ALL_EXCEPT);
  bool exact = true;
  for (int shift = 0; shift < 64; ++shift) {
    const std::uint64_t bit = std::uint64_t{1} << shift;
    for (const std::uint64_t value : {bit, ~bit, bit - 1, bit + 1, 0x7ff0000000000001 | bit}) {
      exact = exact && moves_exactly<X87>(value) && moves_exactly<Cmpxchg8b>(value);
    }
  }
  std::fenv_t state;
  std::fegetenv(&state);
  constexpr std::uint16_t kStackIsEmpty = 0xffff;
  return exact && state.__control_word == control && state.__tags == kStackIsEmpty &&
         std::fetestexcept(FE_ALL_EXCEPT) == 0;
}

}  // namespace

int main() {
  for (const int precision : {0, 2, 3}) {
    for (const int rounding : {0, 1, 2, 3}) {
      if (moves_exactly_in_mode(
              static_cast<std::uint16_t>(0x7f | precision << 8 | rounding << 10))) {
        continue;
      }
      std::printf("wrong with precision %d and rounding %d\n", precision, rounding);
      return 1;
    }
  }
}

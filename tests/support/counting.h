// A policy and a lock for one thread, which count how often shared memory is touched.

#ifndef MVCCKIT_TESTS_SUPPORT_COUNTING_H_
#define MVCCKIT_TESTS_SUPPORT_COUNTING_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "mvcckit/atomic_u64.h"

namespace mvcckit {

inline std::size_t shared_accesses = 0;

struct CountingPolicy : NativePolicy {
  struct Cell {
    std::uint64_t load(std::memory_order /*order*/) const { return ++shared_accesses, value; }
    void store(std::uint64_t desired, std::memory_order order) { exchange(desired, order); }
    std::uint64_t exchange(std::uint64_t desired, std::memory_order /*order*/) {
      return ++shared_accesses, std::exchange(value, desired);
    }
    std::uint64_t fetch_add(std::uint64_t delta, std::memory_order order) {
      return exchange(value + delta, order);
    }
    bool compare_exchange_strong(std::uint64_t& expected, std::uint64_t desired,
                                 std::memory_order order, std::memory_order /*failure*/) {
      const bool equal = value == expected;
      expected = exchange(equal ? desired : value, order);
      return equal;
    }

    explicit Cell(std::uint64_t initial) : value(initial) {}
    std::uint64_t value;
  };
};

struct CountingLock {
  static void lock() { ++shared_accesses; }
  static void unlock() {}
};

std::size_t shared_accesses_of(auto action) {
  shared_accesses = 0;
  action();
  return shared_accesses;
}

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_SUPPORT_COUNTING_H_

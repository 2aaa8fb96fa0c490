// The cell behind MutexPolicy: a value and its own lock.
//
// Every operation is a critical section, so operations on such cells are sequentially consistent
// whatever order the caller asks for.

#ifndef MVCCKIT_INTERNAL_BASE_LOCKED_CELL_H_
#define MVCCKIT_INTERNAL_BASE_LOCKED_CELL_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <utility>

#include "mvcckit/lock.h"

namespace mvcckit::internal {

class LockedCell {
 public:
  constexpr explicit LockedCell(std::uint64_t value) noexcept : value_(value) {}

  std::uint64_t load(std::memory_order /*order*/) const noexcept {
    const std::lock_guard guard(lock_);
    return value_;
  }

  void store(std::uint64_t value, std::memory_order order) noexcept { exchange(value, order); }

  std::uint64_t exchange(std::uint64_t value, std::memory_order /*order*/) noexcept {
    const std::lock_guard guard(lock_);
    return std::exchange(value_, value);
  }

  std::uint64_t fetch_add(std::uint64_t delta, std::memory_order /*order*/) noexcept {
    const std::lock_guard guard(lock_);
    return std::exchange(value_, value_ + delta);
  }

  bool compare_exchange_strong(std::uint64_t& expected, std::uint64_t desired,
                               std::memory_order /*success*/,
                               std::memory_order /*failure*/) noexcept {
    const std::lock_guard guard(lock_);
    if (value_ != expected) {
      expected = value_;
      return false;
    }
    value_ = desired;
    return true;
  }

 private:
  std::uint64_t value_;
  mutable DefaultLock lock_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_LOCKED_CELL_H_

// A 64-bit atomic whose instructions are chosen by a policy.
//
//   AtomicU64<X87Policy> position{0};
//   position.fetch_add(1);
//
// Members are named, defaulted and ordered as in std::atomic. Under every policy the cell is
// aligned to 8 bytes, holds no pointer, and can be loaded through a const object. Each component
// with shared state takes a policy, and touches that state only through AtomicU64 or under a lock,
// apart from the 32-bit words that threads sleep on or that say "ready".

#ifndef MVCCKIT_ATOMIC_U64_H_
#define MVCCKIT_ATOMIC_U64_H_

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "mvcckit/internal/base/explained.h"
#include "mvcckit/internal/base/locked_cell.h"
#include "mvcckit/internal/base/x86_cells.h"

namespace mvcckit {

// A policy names a `Cell` with five of std::atomic's operations, and states two facts:
//   kIsLockFree   no operation waits for a descheduled thread
//   kLoadsWrite   a load writes memory, so readers contend and need a writable mapping
// The progress guarantees in this library hold under a policy that is lock-free.
template <class Policy>
concept AtomicU64Policy =
    std::constructible_from<typename Policy::Cell, std::uint64_t> &&
    requires(typename Policy::Cell& cell, std::uint64_t value, std::memory_order order) {
      typename std::bool_constant<Policy::kIsLockFree>;
      typename std::bool_constant<Policy::kLoadsWrite>;
      { cell.load(order) } -> std::same_as<std::uint64_t>;
      cell.store(value, order);
      { cell.exchange(value, order) } -> std::same_as<std::uint64_t>;
      { cell.fetch_add(value, order) } -> std::same_as<std::uint64_t>;
      { cell.compare_exchange_strong(value, value, order, order) } -> std::same_as<bool>;
    };
MVCCKIT_INTERNAL_EXPLAINED(PolicyArgument, AtomicU64Policy,
                           "Policy must be an AtomicU64Policy, such as DefaultPolicy")

// Whatever the compiler does for std::atomic.
struct NativePolicy {
  using Cell = std::atomic<std::uint64_t>;
  static constexpr bool kIsLockFree = Cell::is_always_lock_free;
#if defined(__i386__) && defined(_SOFT_FLOAT)
  static constexpr bool kLoadsWrite = true;  // Without an FPU the compiler may use cmpxchg8b.
#else
  static constexpr bool kLoadsWrite = !kIsLockFree;
#endif
};

// `lock cmpxchg8b` for everything, loads included. x86 only; needs no floating-point unit.
struct Cmpxchg8bPolicy {
  using Cell = internal::Cmpxchg8bCell;
  static constexpr bool kIsLockFree = true;
  static constexpr bool kLoadsWrite = true;
};

// FILD and FISTP for loads and stores, `lock cmpxchg8b` for the rest. x86 only.
struct X87Policy {
  using Cell = internal::X87Cell;
  static constexpr bool kIsLockFree = true;
  static constexpr bool kLoadsWrite = false;
};

// A lock in each cell, for targets without 64-bit atomics.
struct MutexPolicy {
  using Cell = internal::LockedCell;
  static constexpr bool kIsLockFree = false;
  static constexpr bool kLoadsWrite = true;
};

using DefaultPolicy = std::conditional_t<NativePolicy::kIsLockFree, NativePolicy, MutexPolicy>;

template <internal::PolicyArgument Policy = DefaultPolicy>
class AtomicU64 {
  using enum std::memory_order;

 public:
  constexpr AtomicU64() noexcept : cell_(std::uint64_t{0}) {}
  constexpr AtomicU64(std::uint64_t value) noexcept : cell_(value) {}
  AtomicU64(const AtomicU64&) = delete;
  AtomicU64& operator=(const AtomicU64&) = delete;

  std::uint64_t load(std::memory_order order = seq_cst) const noexcept { return cell_.load(order); }

  void store(std::uint64_t value, std::memory_order order = seq_cst) noexcept {
    cell_.store(value, order);
  }

  std::uint64_t exchange(std::uint64_t value, std::memory_order order = seq_cst) noexcept {
    return cell_.exchange(value, order);
  }

  std::uint64_t fetch_add(std::uint64_t delta, std::memory_order order = seq_cst) noexcept {
    return cell_.fetch_add(delta, order);
  }

  std::uint64_t fetch_sub(std::uint64_t delta, std::memory_order order = seq_cst) noexcept {
    return cell_.fetch_add(0 - delta, order);
  }

  bool compare_exchange_strong(std::uint64_t& expected, std::uint64_t desired,
                               std::memory_order success, std::memory_order failure) noexcept {
    return cell_.compare_exchange_strong(expected, desired, success, failure);
  }

  bool compare_exchange_strong(std::uint64_t& expected, std::uint64_t desired,
                               std::memory_order order = seq_cst) noexcept {
    return compare_exchange_strong(expected, desired, order, without_release(order));
  }

  // The weak forms never fail spuriously here.
  bool compare_exchange_weak(std::uint64_t& expected, std::uint64_t desired,
                             std::memory_order success, std::memory_order failure) noexcept {
    return compare_exchange_strong(expected, desired, success, failure);
  }

  bool compare_exchange_weak(std::uint64_t& expected, std::uint64_t desired,
                             std::memory_order order = seq_cst) noexcept {
    return compare_exchange_strong(expected, desired, order);
  }

 private:
  static constexpr std::memory_order without_release(std::memory_order order) noexcept {
    if (order == acq_rel) return acquire;
    return order == release ? relaxed : order;
  }

  // Mutable, because under some policies a load writes.
  alignas(8) alignas(typename Policy::Cell) mutable typename Policy::Cell cell_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_ATOMIC_U64_H_

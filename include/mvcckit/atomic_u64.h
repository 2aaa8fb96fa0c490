// A 64-bit atomic whose instructions are chosen by a policy.
//
//   AtomicU64<X87Policy> position{0};
//   position.fetch_add(1);
//
// Its members have the names, defaults and memory orders of std::atomic's. Each part with shared
// state takes a policy, and touches that state only through AtomicU64 or under a lock, apart from
// the 32-bit words that threads sleep on or that say "ready".

#ifndef MVCCKIT_ATOMIC_U64_H_
#define MVCCKIT_ATOMIC_U64_H_

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/locked_cell.h"
#include "mvcckit/internal/base/x86_cells.h"

namespace mvcckit {

// A struct that chooses how 64-bit atomics are implemented. It has three members:
//
//   Cell          a type with the five operations of std::atomic<std::uint64_t> shown above
//   kIsLockFree   true if no operation waits for a descheduled thread
//   kLoadsWrite   true if a load writes memory, so readers contend and need a writable mapping
//
// The progress guarantees in this library hold only under a policy that is lock-free.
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

// The policy that uses std::atomic, with whatever instructions the compiler chooses.
struct NativePolicy {
  // The atomic word.
  using Cell = std::atomic<std::uint64_t>;
  // True if the target's 64-bit std::atomic is always lock-free.
  static constexpr bool kIsLockFree = Cell::is_always_lock_free;
#if defined(__i386__) && defined(_SOFT_FLOAT)
  static constexpr bool kLoadsWrite = true;  // Without an FPU the compiler may use cmpxchg8b.
#else
  // True if a load may write memory: where std::atomic takes a lock, and on 32-bit x86 without a
  // floating-point unit.
  static constexpr bool kLoadsWrite = !kIsLockFree;
#endif
};

// The policy that uses `lock cmpxchg8b` for every operation, loads included. It needs no
// floating-point unit. Using it on a target other than x86 is a compile error.
struct Cmpxchg8bPolicy {
  // The atomic word.
  using Cell = internal::Cmpxchg8bCell;
  // No operation waits for another thread.
  static constexpr bool kIsLockFree = true;
  // A load writes memory, so readers contend and need a writable mapping.
  static constexpr bool kLoadsWrite = true;
};

// The policy that uses FILD and FISTP for loads and stores, and `lock cmpxchg8b` for the rest. It
// is exact in every precision and rounding mode. Like any x87 code, it must not run between an MMX
// instruction and its `emms`. Using it on a target other than x86 is a compile error. It is a
// misuse to make or attach to a part with it on a host whose x87 unit loses bits, as Valgrind's
// does.
struct X87Policy {
  // The atomic word.
  using Cell = internal::X87Cell;
  // No operation waits for another thread.
  static constexpr bool kIsLockFree = true;
  // A load does not write the cell.
  static constexpr bool kLoadsWrite = false;
};

// The policy for targets without 64-bit atomics. It works across processes, but a process that dies
// may leave a cell locked.
struct MutexPolicy {
  // A word with a DefaultLock of its own.
  using Cell = internal::LockedCell;
  // Every operation takes the cell's lock, and so may wait for another thread.
  static constexpr bool kIsLockFree = false;
  // A load writes the lock, so readers contend and need a writable mapping.
  static constexpr bool kLoadsWrite = true;
};

// NativePolicy wherever that is lock-free, and otherwise MutexPolicy.
using DefaultPolicy = std::conditional_t<NativePolicy::kIsLockFree, NativePolicy, MutexPolicy>;

namespace internal {

// It is a misuse if the policy would give wrong answers on this host.
template <class Policy>
constexpr void check_host() {
  if constexpr (requires { Policy::Cell::check_host(); }) Policy::Cell::check_host();
}

}  // namespace internal

// An atomic std::uint64_t whose instructions `Policy` chooses. Under every policy it is aligned to
// 8 bytes, holds no pointer, and can be loaded through a const object. It cannot be copied or
// moved. Every member is safe from many threads at once, and is lock-free if `Policy::kIsLockFree`
// and otherwise blocking. The default order, `seq_cst`, is `std::memory_order_seq_cst`.
template <internal::PolicyArgument Policy = DefaultPolicy>
class AtomicU64 {
  using enum std::memory_order;
  static constexpr bool kNeverThrows =
      std::is_nothrow_constructible_v<typename Policy::Cell, std::uint64_t>;

 public:
  // Starts at zero, or at `value`.
  constexpr AtomicU64() noexcept(kNeverThrows) : cell_(std::uint64_t{0}) {}
  constexpr AtomicU64(std::uint64_t value) noexcept(kNeverThrows) : cell_(value) {}
  AtomicU64(const AtomicU64&) = delete;
  AtomicU64& operator=(const AtomicU64&) = delete;

  // Returns the value.
  std::uint64_t load(std::memory_order order = seq_cst) const noexcept { return cell_.load(order); }

  // Replaces the value.
  void store(std::uint64_t value, std::memory_order order = seq_cst) noexcept {
    cell_.store(value, order);
  }

  // Replaces the value, and returns the previous value.
  std::uint64_t exchange(std::uint64_t value, std::memory_order order = seq_cst) noexcept {
    return cell_.exchange(value, order);
  }

  // Adds `delta` modulo 2^64, and returns the previous value.
  std::uint64_t fetch_add(std::uint64_t delta, std::memory_order order = seq_cst) noexcept {
    return cell_.fetch_add(delta, order);
  }

  // Subtracts `delta` modulo 2^64, and returns the previous value.
  std::uint64_t fetch_sub(std::uint64_t delta, std::memory_order order = seq_cst) noexcept {
    return cell_.fetch_add(0 - delta, order);
  }

  // Stores `desired` and returns true if the value equals `expected`. Otherwise loads the value
  // into `expected` and returns false. `success` and `failure` are the memory orders of the two
  // cases.
  bool compare_exchange_strong(std::uint64_t& expected, std::uint64_t desired,
                               std::memory_order success, std::memory_order failure) noexcept {
    return cell_.compare_exchange_strong(expected, desired, success, failure);
  }

  // Does the same with one order. A failure uses `order` without its release half.
  bool compare_exchange_strong(std::uint64_t& expected, std::uint64_t desired,
                               std::memory_order order = seq_cst) noexcept {
    return compare_exchange_strong(expected, desired, order, without_release(order));
  }

  // Does the same as `compare_exchange_strong`, and so never fails spuriously.
  bool compare_exchange_weak(std::uint64_t& expected, std::uint64_t desired,
                             std::memory_order success, std::memory_order failure) noexcept {
    return compare_exchange_strong(expected, desired, success, failure);
  }

  // Does the same with one order. A failure uses `order` without its release half.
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

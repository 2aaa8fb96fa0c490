// The lock that writers take unless the engine brings its own.
//
// DefaultLock is four bytes, holds no pointer, spins briefly and then sleeps. It is neither
// recursive nor fair. An uncontended `lock` and `unlock` make no system call. It works across
// processes, but may hang them if one dies holding it or waiting for it; RobustLock does not.

#ifndef MVCCKIT_LOCK_H_
#define MVCCKIT_LOCK_H_

#include <atomic>
#include <concepts>
#include <cstdint>

#include "mvcckit/internal/base/explained.h"
#include "mvcckit/internal/base/futex.h"

namespace mvcckit {

// What a component asks of its `Lock` parameter. std::mutex qualifies.
template <class Lock>
concept Lockable = std::default_initializable<Lock> && requires(Lock& lock) {
  lock.lock();
  lock.unlock();
};
MVCCKIT_INTERNAL_EXPLAINED(LockArgument, Lockable,
                           "Lock must have a default constructor, lock() and unlock()")

// A lock that passes to the next in line when its holder dies, as RobustLock does, and says so.
template <class Lock>
concept RobustLockable = Lockable<Lock> && requires { requires Lock::kIsRobust; };

namespace internal {

// A process could die inside a cell that has a lock of its own.
template <class Policy, class Lock>
inline constexpr bool kCanShareDeaths = !RobustLockable<Lock> || Policy::kIsLockFree;

// `Word` has the interface of Futex.
template <class Word>
class SpinThenSleepLock {
 public:
  // Blocking.
  void lock() noexcept {
    if (!try_lock()) [[unlikely]] {
      lock_contended();
    }
  }

  // Wait-free.
  [[nodiscard]] bool try_lock() noexcept {
    std::uint32_t expected = kFree;
    // Pairs with the release in `unlock`.
    return word_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire,
                                         std::memory_order_relaxed);
  }

  // Never waits for another thread.
  void unlock() noexcept {
    // Pairs with the acquires in `try_lock` and `lock_contended`.
    if (word_.exchange(kFree, std::memory_order_release) == kHeldWithSleepers) [[unlikely]] {
      word_.wake_one();
    }
  }

 private:
  static constexpr std::uint32_t kFree = 0;
  static constexpr std::uint32_t kHeld = 1;
  static constexpr std::uint32_t kHeldWithSleepers = 2;

  [[gnu::noinline]] void lock_contended() noexcept {
    for (int spin = 0; spin < Word::kSpins; ++spin) {
      Word::pause();
      if (word_.load(std::memory_order_relaxed) == kFree && try_lock()) return;
    }
    // A thread that wakes cannot tell whether others still sleep, so it assumes that they do.
    // Pairs with the release in `unlock`.
    while (word_.exchange(kHeldWithSleepers, std::memory_order_acquire) != kFree) {
      word_.sleep_while(kHeldWithSleepers);
    }
  }

  Word word_{kFree};
};

}  // namespace internal

using DefaultLock = internal::SpinThenSleepLock<internal::Futex>;

}  // namespace mvcckit

#endif  // MVCCKIT_LOCK_H_

// The algorithm of DefaultLock: one word that says free, held, or held with sleepers. A thread that
// finds it held spins for a while, and then sleeps on the word. lock.h has the contract.

#ifndef MVCCKIT_INTERNAL_BASE_SPIN_LOCK_H_
#define MVCCKIT_INTERNAL_BASE_SPIN_LOCK_H_

#include <atomic>
#include <cstdint>

namespace mvcckit::internal {

// `Word` has the interface of Futex.
template <class Word>
class SpinThenSleepLock {
 public:
  // Takes the lock, which the calling thread must not have already. Blocking.
  void lock() noexcept {
    if (!try_lock()) [[unlikely]] {
      lock_contended();
    }
  }

  // Takes the lock if it is free, and returns whether it did. Wait-free.
  [[nodiscard]] bool try_lock() noexcept {
    std::uint32_t expected = kFree;
    // Pairs with the release in `unlock`.
    return word_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire,
                                         std::memory_order_relaxed);
  }

  // Releases the lock, which the caller must have, and wakes a sleeping thread if any. Wait-free.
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

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_SPIN_LOCK_H_

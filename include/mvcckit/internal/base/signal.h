// Lets threads of any process sleep until a condition holds that others make true.
//
// One word counts the wakes, and its lowest bit says that someone may be asleep. A waiter sets the
// bit and then tests the condition; a notifier makes the condition true and then tests the bit. So
// one sees the other. A waiter leaves nothing to undo: if it gives up or dies, the bit costs the
// next notifier one needless system call. A notifier may die before it wakes anyone, so waiters
// also test the condition once a second.

#ifndef MVCCKIT_INTERNAL_BASE_SIGNAL_H_
#define MVCCKIT_INTERNAL_BASE_SIGNAL_H_

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "mvcckit/internal/base/futex.h"

namespace mvcckit::internal {

// `Word` has the interface of Futex.
template <class Word>
class Signal {
 public:
  // Returns the last result of `is_ready`, which is false only after the timeout.
  bool wait(Seconds timeout, const auto& is_ready) {
    if (is_ready()) return true;
    const auto start = std::chrono::steady_clock::now();
    for (Seconds left = timeout; left > Seconds::zero();
         left = timeout - (std::chrono::steady_clock::now() - start)) {
      // Pairs with `notify`, and precedes `is_ready` in the seq_cst order.
      const auto before = word_.fetch_or(kSleepers, std::memory_order_seq_cst);
      if (is_ready()) return true;
      word_.sleep_while(before | kSleepers, std::min(left, Seconds(1)));
      if (is_ready()) return true;
    }
    return is_ready();
  }

  // After a change of any kind. Wait-free.
  void notify() {
    // Pairs with the one in `wait`. A load could be answered before the change is visible.
    wake(word_.fetch_add(0, std::memory_order_release));
  }

  // Only reads while nobody waits. The change and `is_ready` are seq_cst, or share a lock.
  void notify_after_seq_cst() {
    // Pairs with the one in `wait`, and follows the change in the seq_cst order.
    wake(word_.load(std::memory_order_seq_cst));
  }

 private:
  static constexpr std::uint32_t kSleepers = 1;

  void wake(std::uint32_t seen) {
    if ((seen & kSleepers) == 0) [[likely]] {
      return;
    }
    // If this fails, another notifier wakes all who slept on `seen`.
    if (word_.compare_exchange_strong(seen, seen + 1, std::memory_order_relaxed,
                                      std::memory_order_relaxed)) {
      word_.wake_all();
    }
  }

  Word word_{0};
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_SIGNAL_H_

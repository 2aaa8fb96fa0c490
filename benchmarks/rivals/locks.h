// PostgreSQL's two locks, and the semaphore on which its processes sleep.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_LOCKS_H_
#define MVCCKIT_BENCHMARKS_RIVALS_LOCKS_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "benchmarks/rivals/host.h"

namespace rivals {

template <class Host = RealHost>
class SpinLock {
 public:
  void lock() {
    for (int spins = 1; held_.exchange(true, std::memory_order_acquire);) {
      do {
        Host::Futex::pause();
        if (++spins % 1000 == 0) std::this_thread::yield();
      } while (held_.load(std::memory_order_relaxed));
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  typename Host::template Atomic<bool> held_{false};
};

// One thread waits until another opens it. Unlike a semaphore it spins first, and is faster for it.
template <class Host>
class Gate {
 public:
  void wait() {
    for (int spins = 0; spins < Host::Futex::kSpins; ++spins) {
      if (word_.load(std::memory_order_acquire) == kOpen) return;
      Host::Futex::pause();
    }
    while (word_.exchange(kAsleep, std::memory_order_acquire) != kOpen) word_.sleep_while(kAsleep);
  }

  // The waiter may be gone before the wake, which uses only the word's address.
  void open() {
    if (word_.exchange(kOpen, std::memory_order_release) == kAsleep) word_.wake_one();
  }

 private:
  static constexpr std::uint32_t kOpen = 1;
  static constexpr std::uint32_t kAsleep = 2;

  typename Host::Futex word_{0};
};

// An LWLock: one locked instruction to take it and one to drop it. A release wakes one exclusive
// waiter or all shared ones, and nobody while those have not yet run. It spins before it queues,
// which an LWLock does not, and is faster for it.
template <class Host = RealHost>
class alignas(128) SharedLock {
 public:
  bool try_lock() { return try_acquire(kExclusive); }
  void lock() { acquire(kExclusive); }
  void unlock() { release(kExclusive); }
  void lock_shared() { acquire(kShared); }
  void unlock_shared() { release(kShared); }

 private:
  static constexpr std::uint32_t kShared = 1;
  static constexpr std::uint32_t kExclusive = 1U << 24;
  static constexpr std::uint32_t kHasWaiters = 1U << 25;
  static constexpr std::uint32_t kIsWaking = 1U << 26;

  struct alignas(128) Waiter {
    std::uint32_t share;
    Waiter* next_woken = nullptr;
    Gate<Host> gate = {};
  };

  bool try_acquire(std::uint32_t share) {
    const std::uint32_t conflicts = share == kShared ? kExclusive : 2 * kExclusive - 1;
    for (std::uint32_t state = state_.load(); (state & conflicts) == 0;) {
      if (state_.compare_exchange_weak(state, state + share)) return true;
    }
    return false;
  }

  void acquire(std::uint32_t share) {
    if (!try_acquire(share)) [[unlikely]] {
      wait_for(share);
    }
  }

  [[gnu::noinline]] void wait_for(std::uint32_t share) {
    for (;;) {
      for (int spins = 0; spins < Host::Futex::kSpins; ++spins) {
        Host::Futex::pause();
        if (try_acquire(share)) return;
        // Where many wait, spinning on this word only slows the holder down.
        if (spins >= 3 && (state_.load() & (kHasWaiters | kIsWaking)) != 0) break;
      }
      Waiter waiter{share};
      {
        const std::lock_guard guard(queue_lock_);
        state_.fetch_or(kHasWaiters);
        if (try_acquire(share)) return;
        queue_.push_back(&waiter);
      }
      waiter.gate.wait();
      state_.fetch_and(~kIsWaking);
      if (try_acquire(share)) return;
    }
  }

  void release(std::uint32_t share) {
    if (state_.fetch_sub(share) - share == kHasWaiters) [[unlikely]] {
      wake();
    }
  }

  [[gnu::noinline]] void wake() {
    Waiter* woken = nullptr;
    {
      const std::lock_guard guard(queue_lock_);
      for (auto at = queue_.begin(); at != queue_.end();) {
        Waiter* const waiter = *at;
        if (woken != nullptr && waiter->share == kExclusive) {
          ++at;
          continue;
        }
        at = queue_.erase(at);
        waiter->next_woken = std::exchange(woken, waiter);
        if (waiter->share == kExclusive) break;
      }
      if (woken != nullptr) state_.fetch_or(kIsWaking);
      if (queue_.empty()) state_.fetch_and(~kHasWaiters);
    }
    while (woken != nullptr) std::exchange(woken, woken->next_woken)->gate.open();
  }

  typename Host::template Atomic<std::uint32_t> state_{0};
  SpinLock<Host> queue_lock_;
  std::deque<Waiter*> queue_;
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_LOCKS_H_

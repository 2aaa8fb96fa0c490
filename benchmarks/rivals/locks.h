// PostgreSQL's two locks.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_LOCKS_H_
#define MVCCKIT_BENCHMARKS_RIVALS_LOCKS_H_

#include <atomic>
#include <cstdint>
#include <thread>

#include "benchmarks/rivals/untraced.h"
#include "mvcckit/internal/base/futex.h"

namespace rivals {

template <class Trace = Untraced>
class SpinLock {
 public:
  void lock() {
    Trace::write(held_);
    for (int spins = 1; held_.exchange(true, std::memory_order_acquire);) {
      do {
        mvcckit::internal::Futex::pause();
        if (++spins % 1000 == 0) std::this_thread::yield();
      } while (held_.load(std::memory_order_relaxed));
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

// A shared lock in one word, like an LWLock: one locked instruction to take it and one to drop it.
// It spins before it sleeps, which an LWLock does not, and is faster for it.
template <class Trace = Untraced>
class alignas(128) SharedLock {
 public:
  void lock() { acquire(kExclusive, ~kSleepers); }
  void unlock() { release(kExclusive); }
  void lock_shared() { acquire(1, kExclusive); }
  void unlock_shared() { release(1); }

 private:
  static constexpr std::uint32_t kExclusive = 1U << 24;
  static constexpr std::uint32_t kSleepers = 1U << 25;

  void acquire(std::uint32_t share, std::uint32_t conflicts) {
    Trace::read(state_);
    Trace::write(state_);
    std::uint32_t state = state_.load(std::memory_order_relaxed);
    for (int spins = 0;;) {
      if ((state & conflicts) == 0) {
        if (state_.compare_exchange_weak(state, state + share, std::memory_order_acquire)) return;
        continue;
      }
      if (++spins < 100) {
        mvcckit::internal::Futex::pause();
      } else if (state_.compare_exchange_weak(state, state | kSleepers)) {
        state_.wait(state | kSleepers);
      }
      state = state_.load(std::memory_order_relaxed);
    }
  }

  void release(std::uint32_t share) {
    if (state_.fetch_sub(share, std::memory_order_release) - share == kSleepers) [[unlikely]] {
      state_.fetch_and(~kSleepers);
      state_.notify_all();
    }
  }

  std::atomic<std::uint32_t> state_ = 0;
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_LOCKS_H_

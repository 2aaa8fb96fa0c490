// A lock that passes to the next caller when its holder dies: a POSIX robust mutex.
//
// The thread that locks it must unlock it. It spins briefly and then sleeps, and is neither
// recursive nor fair. Uncontended, it makes no system call. It is for shared memory, and is never
// destroyed.
//
// The mutex names its holder by a thread id, and lies as its C library has it. So the processes
// that use one must have the same PID namespace and the same kind of C library.

#ifndef MVCCKIT_INTERNAL_BASE_ROBUST_MUTEX_H_
#define MVCCKIT_INTERNAL_BASE_ROBUST_MUTEX_H_

#include <pthread.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <system_error>

#include "mvcckit/internal/base/futex.h"
#include "mvcckit/misuse.h"

namespace mvcckit::internal {

class RobustMutex {
 public:
  // The number of this process's PID namespace, or zero if it cannot be told.
  static std::uint64_t pid_namespace() {
    struct stat link{};
    return ::stat("/proc/self/ns/pid", &link) == 0 ? link.st_ino : 0;
  }

#ifdef __GLIBC__
  static constexpr std::uint64_t kLibrary = 1;
#else
  static constexpr std::uint64_t kLibrary = 2;
#endif

  RobustMutex() {
    pthread_mutexattr_t attributes;
    check(pthread_mutexattr_init(&attributes));
    check(pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED));
    check(pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST));
    check(pthread_mutex_init(&mutex_, &attributes));
    pthread_mutexattr_destroy(&attributes);
  }

  RobustMutex(const RobustMutex&) = delete;
  RobustMutex& operator=(const RobustMutex&) = delete;

  // Blocking. Not pthread_mutex_lock: a waiter that is woken and then killed can take the wake-up
  // with it, and leave the others asleep beside a free lock. Here a lost wake-up, or a dead holder,
  // costs at most one timeout, which grows so that many waiters leave the holder its core.
  [[gnu::noinline]] void lock() {
    for (int spins = Futex::kSpins; spins > 0; --spins, Futex::pause()) {
      if (try_lock()) return;
    }
    for (Seconds timeout = std::chrono::milliseconds(2);;
         timeout = std::min(2 * timeout, Seconds(0.1))) {
      // It stays set once this caller has the lock, since others may still sleep.
      has_sleepers_.exchange(1, std::memory_order_relaxed);
      if (try_lock()) return;
      has_sleepers_.sleep_while(1, timeout);
    }
  }

  [[nodiscard, gnu::noinline]] bool try_lock() {
    int status = pthread_mutex_trylock(&mutex_);
    if (status == EBUSY) return false;
    if (status == EOWNERDEAD) status = pthread_mutex_consistent(&mutex_);
    check(status);
    return true;
  }

  [[gnu::noinline]] void unlock() {
    check(pthread_mutex_unlock(&mutex_));
    if (has_sleepers_.load(std::memory_order_relaxed) == 0) return;
    has_sleepers_.store(0, std::memory_order_relaxed);
    has_sleepers_.wake_one();
  }

 private:
  static void check(int status) {
    if (status == 0) return;
    misuse("a lock in shared memory: %s", std::generic_category().message(status).c_str());
  }

  pthread_mutex_t mutex_;
  Futex has_sleepers_{0};
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_ROBUST_MUTEX_H_

// A lock that passes to the next caller when its holder dies: a POSIX robust mutex.
//
// The thread that locks it must unlock it. It spins briefly and then naps, and is neither recursive
// nor fair. Uncontended, it makes no system call. It is for shared memory, and is never destroyed.

#ifndef MVCCKIT_INTERNAL_BASE_ROBUST_MUTEX_H_
#define MVCCKIT_INTERNAL_BASE_ROBUST_MUTEX_H_

#include <pthread.h>

#include <cerrno>
#include <system_error>

#include "mvcckit/internal/base/futex.h"
#include "mvcckit/misuse.h"

namespace mvcckit::internal {

class RobustMutex {
 public:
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

  // Blocking.
  [[gnu::noinline]] void lock() {
    // Not pthread_mutex_lock: a waiter that is woken and then killed can take the wake-up with it,
    // and leave the others asleep beside a free lock.
    for (int spins = Futex::kSpins; !try_lock();) Futex::back_off(spins);
  }

  [[nodiscard, gnu::noinline]] bool try_lock() {
    int status = pthread_mutex_trylock(&mutex_);
    if (status == EBUSY) return false;
    if (status == EOWNERDEAD) status = pthread_mutex_consistent(&mutex_);
    check(status);
    return true;
  }

  [[gnu::noinline]] void unlock() { check(pthread_mutex_unlock(&mutex_)); }

 private:
  static void check(int status) {
    if (status == 0) return;
    misuse("a lock in shared memory: %s", std::generic_category().message(status).c_str());
  }

  pthread_mutex_t mutex_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_ROBUST_MUTEX_H_

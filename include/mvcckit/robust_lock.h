// A lock that survives the death of its holder, for tables and rings that processes share.
//
//   using Table = TransactionTable<DefaultPolicy, RobustLock>;
//   if (auto finished = table->finish(xid); !finished) restart(finished.error().message);
//
// With it, `finish` and `publish` return a Result, which is kRebuild once a process has died
// halfway through one of them. It is a POSIX robust mutex, so the thread that locks it must unlock
// it. It spins briefly and then naps, and is neither recursive nor fair. Uncontended, it makes no
// system call. QEMU's user mode reports no death, so there a dead holder keeps the lock.

#ifndef MVCCKIT_ROBUST_LOCK_H_
#define MVCCKIT_ROBUST_LOCK_H_

#include <pthread.h>

#include <cerrno>
#include <system_error>
#include <thread>

#include "mvcckit/internal/base/futex.h"
#include "mvcckit/lock.h"
#include "mvcckit/misuse.h"

namespace mvcckit {

class RobustLock {
 public:
  static constexpr bool kIsRobust = true;

  RobustLock() {
    pthread_mutexattr_t attributes;
    check(pthread_mutexattr_init(&attributes));
    check(pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED));
    check(pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST));
    check(pthread_mutex_init(&mutex_, &attributes));
    pthread_mutexattr_destroy(&attributes);
  }

  RobustLock(const RobustLock&) = delete;
  RobustLock& operator=(const RobustLock&) = delete;
  ~RobustLock() { pthread_mutex_destroy(&mutex_); }

  // Blocking.
  void lock() {
    // Not pthread_mutex_lock: a waiter that is woken and then killed can take the wake-up with it,
    // and leave the others asleep beside a free lock.
    for (int spins = internal::Futex::kSpins; !try_lock();) {
      if (spins == 0) {
        std::this_thread::sleep_for(internal::Futex::kNap);
      } else {
        --spins;
        internal::Futex::pause();
      }
    }
  }

  [[nodiscard]] bool try_lock() {
    int status = pthread_mutex_trylock(&mutex_);
    if (status == EBUSY) return false;
    if (status == EOWNERDEAD) status = pthread_mutex_consistent(&mutex_);
    check(status);
    return true;
  }

  void unlock() { check(pthread_mutex_unlock(&mutex_)); }

 private:
  static void check(int status) {
    if (status == 0) return;
    internal::misuse("RobustLock: %s", std::generic_category().message(status).c_str());
  }

  pthread_mutex_t mutex_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_ROBUST_LOCK_H_

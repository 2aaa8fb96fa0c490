// The lock that writers take unless the engine brings its own.
//
// A table, horizon, commit log or ring in shared memory uses a POSIX robust mutex in place of
// DefaultLock, where the system has such a mutex. The system frees that mutex if a process dies
// while it has the lock. Processes can share such a part only within one PID namespace.

#ifndef MVCCKIT_LOCK_H_
#define MVCCKIT_LOCK_H_

#include <concepts>

#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/futex.h"
#include "mvcckit/internal/base/spin_lock.h"

namespace mvcckit {

// What a part requires of its `Lock` parameter. std::mutex qualifies, except in shared memory. Give
// your lock a `try_lock` too, so that a table need not wait for a thread that was descheduled while
// it had the lock.
template <class Lock>
concept Lockable = std::default_initializable<Lock> && requires(Lock& lock) {
  lock.lock();
  lock.unlock();
};
MVCCKIT_INTERNAL_EXPLAINED(LockArgument, Lockable,
                           "Lock must have a default constructor, lock() and unlock()")

// A mutex that spins for a few microseconds and then sleeps. It is four bytes, holds no pointer,
// and works across threads and processes. It is neither recursive nor fair, and cannot be copied or
// moved. An uncontended `lock` and `unlock` make no system call.
using DefaultLock = internal::SpinThenSleepLock<internal::Futex>;

}  // namespace mvcckit

#endif  // MVCCKIT_LOCK_H_

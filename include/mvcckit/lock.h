// The lock that writers take unless the engine brings its own.
//
// DefaultLock is four bytes, holds no pointer, spins briefly and then sleeps. It is neither
// recursive nor fair. An uncontended `lock` and `unlock` make no system call. A table, horizon
// or ring in shared memory uses a robust mutex in its place, which survives its holder's death.

#ifndef MVCCKIT_LOCK_H_
#define MVCCKIT_LOCK_H_

#include <concepts>

#include "mvcckit/internal/base/explained.h"
#include "mvcckit/internal/base/futex.h"
#include "mvcckit/internal/base/spin_lock.h"

namespace mvcckit {

// What a component asks of its `Lock` parameter. std::mutex qualifies. Give it a `try_lock`
// too, so that a table need not wait for a descheduled holder.
template <class Lock>
concept Lockable = std::default_initializable<Lock> && requires(Lock& lock) {
  lock.lock();
  lock.unlock();
};
MVCCKIT_INTERNAL_EXPLAINED(LockArgument, Lockable,
                           "Lock must have a default constructor, lock() and unlock()")

using DefaultLock = internal::SpinThenSleepLock<internal::Futex>;

}  // namespace mvcckit

#endif  // MVCCKIT_LOCK_H_

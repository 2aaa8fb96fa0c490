// The lock that writers take unless the engine brings its own.
//
// DefaultLock is four bytes, holds no pointer, spins briefly and then sleeps. It is neither
// recursive nor fair. An uncontended `lock` and `unlock` make no system call. It works across
// processes, but may hang them if one dies holding it or waiting for it; RobustLock does not.

#ifndef MVCCKIT_LOCK_H_
#define MVCCKIT_LOCK_H_

#include <concepts>

#include "mvcckit/internal/base/explained.h"
#include "mvcckit/internal/base/futex.h"
#include "mvcckit/internal/base/spin_lock.h"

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

using DefaultLock = internal::SpinThenSleepLock<internal::Futex>;

namespace internal {

// A process could die inside a cell that has a lock of its own.
template <class Policy, class Lock>
inline constexpr bool kCanShareDeaths = !RobustLockable<Lock> || Policy::kIsLockFree;

}  // namespace internal

}  // namespace mvcckit

#endif  // MVCCKIT_LOCK_H_

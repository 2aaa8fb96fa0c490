// The lock inside a part that processes can share.
//
// It is the part's `Lock`, except that a DefaultLock in shared memory becomes a POSIX robust mutex,
// which passes to the next caller when its holder dies. Every critical section under a PartLock
// must therefore leave its state usable at each instruction. macOS, Android and Windows have no
// such mutex, and QEMU's user mode reports no death, so there a dead holder keeps the lock.

#ifndef MVCCKIT_INTERNAL_BASE_PART_LOCK_H_
#define MVCCKIT_INTERNAL_BASE_PART_LOCK_H_

#include <cstdint>
#include <optional>

#include "mvcckit/lock.h"

#if (defined(__linux__) && !defined(__ANDROID__)) || defined(__FreeBSD__)
#include "mvcckit/internal/base/robust_mutex.h"
#endif

namespace mvcckit::internal {

// What the processes that take one lock must have in common. Zero fits anything.
struct LockRealm {
  std::uint64_t pid_namespace = 0;
  std::uint64_t library = 0;
};

template <class Lock>
class PartLock {
 public:
  static LockRealm realm() { return {}; }

  // Says that the lock lies in shared memory. It comes before any other call.
  static void share() {}

  void lock() { lock_.lock(); }
  void unlock() { lock_.unlock(); }

  // Blocks if `Lock` has no `try_lock`.
  [[nodiscard]] bool try_lock() {
    if constexpr (requires { lock_.try_lock(); }) {
      return lock_.try_lock();
    } else {
      lock_.lock();
      return true;
    }
  }

 private:
  Lock lock_;
};

#ifdef MVCCKIT_INTERNAL_BASE_ROBUST_MUTEX_H_

template <>
class PartLock<DefaultLock> {
 public:
  static LockRealm realm() { return {RobustMutex::pid_namespace(), RobustMutex::kLibrary}; }
  void share() { robust_.emplace(); }

  void lock() { robust_ ? robust_->lock() : plain_.lock(); }
  void unlock() { robust_ ? robust_->unlock() : plain_.unlock(); }
  [[nodiscard]] bool try_lock() { return robust_ ? robust_->try_lock() : plain_.try_lock(); }

 private:
  DefaultLock plain_;
  std::optional<RobustMutex> robust_;
};

#endif

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_PART_LOCK_H_

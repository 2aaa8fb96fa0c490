// A guard for several locks at once. With up to eight it needs no memory.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_MULTI_GUARD_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_MULTI_GUARD_H_

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace mvcckit::internal {

// Holds any number of locks. It takes them in the order of their addresses, so two of these never
// deadlock.
template <class Lock>
class MultiGuard {
 public:
  using Locks = absl::InlinedVector<Lock*, 8>;

  // A lock may be listed twice.
  explicit MultiGuard(Locks locks) : locks_(std::move(locks)) {
    std::ranges::sort(locks_);
    locks_.erase(std::unique(locks_.begin(), locks_.end()), locks_.end());
    for (Lock* lock : locks_) lock->lock();
  }
  MultiGuard(Lock& one, Lock& other)
      : locks_{std::min(&one, &other, std::less()), std::max(&one, &other, std::less())} {
    for (Lock* lock : locks_) lock->lock();
  }
  MultiGuard(const MultiGuard&) = delete;
  MultiGuard& operator=(const MultiGuard&) = delete;
  ~MultiGuard() {
    for (Lock* lock : locks_) lock->unlock();
  }

  bool holds(Lock& lock) const { return std::ranges::binary_search(locks_, &lock); }

 private:
  Locks locks_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_MULTI_GUARD_H_

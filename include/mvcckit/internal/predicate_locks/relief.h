// Takes memory back when the budget is short, in the order of least harm: remnants that nobody
// needs, then older remnants, and then the locks of the largest holders.
//
// One thread does that at a time, and others that want memory wait for it. Its lock comes before
// every other, so a caller must hold none.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_RELIEF_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_RELIEF_H_

#include <cstddef>
#include <mutex>
#include <vector>

#include "mvcckit/internal/predicate_locks/budget.h"
#include "mvcckit/internal/predicate_locks/partitions.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

template <class Policy, class Lock>
class Relief {
 public:
  explicit Relief(Budget<Policy>& budget) : budget_(budget) {}

  // Before the first lock is taken.
  void add(auto& partitions) {
    for (auto& partition : partitions) partitions_.push_back(&partition);
  }

  // `coarsen_largest()` returns false if no holder has anything to give.
  [[gnu::noinline]] void run(auto coarsen_largest) {
    const std::lock_guard guard(lock_);
    if (!budget_.change(0, 0)) return;
    for (const bool may_summarise : {false, true}) {
      for (std::size_t in_vain = 0; in_vain < partitions_.size() && !budget_.is_relieved();) {
        hand_ = (hand_ + 1) % partitions_.size();
        in_vain = partitions_[hand_]->give_back(may_summarise) ? 0 : in_vain + 1;
      }
    }
    while (!budget_.is_relieved() && coarsen_largest()) {
    }
  }

  // Returns how many entries are left.
  std::size_t sweep() {
    std::size_t left = 0;
    for (auto* partition : partitions_) left += partition->sweep();
    return left;
  }

  void add_to(LockCounters& counters) const {
    for (auto* partition : partitions_) partition->add_to(counters);
  }

 private:
  Budget<Policy>& budget_;
  std::vector<Partition<Policy, Lock>*> partitions_;
  Lock lock_;
  std::size_t hand_ = 0;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_RELIEF_H_

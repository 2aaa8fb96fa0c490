// What other threads know of each holder: its size, its counters, and the locks that page splits
// have copied to it.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_HOLDER_SLOTS_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_HOLDER_SLOTS_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/budget.h"
#include "mvcckit/internal/predicate_locks/lock_index.h"
#include "mvcckit/internal/predicate_locks/lock_partition.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

// `Records` is what a holder keeps of its locks.
template <class Records, class Policy, class Lock>
class HolderSlots {
  using Points = LockPartition<PointIndex, Policy, Lock>;

 public:
  struct Copy {
    Points* partition;
    Point point;
    std::uint32_t tag;
  };

  struct alignas(kPadding) Slot {
    // Guards `large` and the records that it points to. It comes before a partition's lock.
    Lock records_lock;
    Records* large = nullptr;  // Set while the holder has more than its share of the budget.
    AtomicU64<Policy> weight;  // How much coarsening `large` could free.

    // Only whoever may change the records writes these.
    AtomicU64<Policy> bytes;
    AtomicU64<Policy> promotions;
    AtomicU64<Policy> budget_promotions;

    Lock copies_lock;  // It comes after a partition's lock.
    AtomicU64<Policy> has_copies;
    std::vector<Copy> copies;
  };

  HolderSlots(std::size_t count, Budget<Policy>& budget)
      : budget_(budget), slots_(count), free_(count) {
    std::iota(free_.rbegin(), free_.rend(), 0);
  }

  ~HolderSlots() {
    if (const std::size_t open = slots_.size() - free_.size(); open != 0) {
      misuse("predicate locks were destroyed before %zu of their holders or sessions", open);
    }
  }

  Slot& operator[](std::uint32_t index) { return slots_[index]; }

  // A new `Holder(owner, slot)`, which closes that slot in the end. Null if there is no slot.
  template <class Holder>
  std::unique_ptr<Holder> open(auto& owner) {
    const std::lock_guard guard(free_lock_);
    if (free_.empty()) return nullptr;
    auto holder = std::make_unique<Holder>(owner, free_.back());
    free_.pop_back();
    most_open_ = std::max(most_open_, slots_.size() - free_.size());
    return holder;
  }

  void close(std::uint32_t slot) {
    const std::lock_guard guard(free_lock_);
    free_.push_back(slot);
  }

  // Takes one step. False if every holder is within its share. Linear in the slots.
  bool coarsen_largest() {
    const auto weight_of = [](Slot& slot) { return slot.weight.load(std::memory_order_relaxed); };
    const std::span<Slot> slots = used();
    const auto largest = std::ranges::max_element(slots, {}, weight_of);
    if (largest == slots.end() || weight_of(*largest) <= budget_.share()) return false;
    const std::lock_guard guard(largest->records_lock);
    if (weight_of(*largest) > budget_.share()) {
      largest->large->coarsen();
      largest->weight.store(largest->large->weight(), std::memory_order_relaxed);
    }
    return true;
  }

  // Gives a holder the lock `wanted`, or `instead` if it has had its share of copies. The caller
  // holds both partitions, and one in which the holder has a lock.
  void give(const Copy& wanted, const Copy& instead) {
    Slot& slot = slots_[slot_of(wanted.tag)];
    const std::lock_guard guard(slot.copies_lock);
    const std::size_t bytes = slot.copies.size() * (kCopyBytes + PointIndex::Map::kEntryBytes);
    const Copy& copy = budget_.allows_more_than(bytes) ? wanted : instead;
    make_room(slot.copies, slot.copies.size() + 1);
    if (!copy.partition->add_locked(copy.point, copy.tag)) return;
    slot.copies.push_back(copy);
    slot.has_copies.store(1, std::memory_order_relaxed);
    budget_.change(0, kCopyBytes);
  }

  // The holder's own locks have gone, but a copy can be copied.
  void remove_copies(Slot& slot, const Remnant& remnant) {
    // The lock of the partition that a copy came from orders the flag.
    while (slot.has_copies.load(std::memory_order_relaxed) != 0)
      remove_listed_copies(slot, remnant);
  }

  void add_to(LockCounters& counters) {
    for (Slot& slot : used()) {
      const std::lock_guard guard(slot.copies_lock);
      counters.bytes_in_use += slot.bytes.load(std::memory_order_relaxed);
      counters.bytes_in_use += slot.copies.size() * kCopyBytes;
      counters.promotions += slot.promotions.load(std::memory_order_relaxed);
      counters.budget_promotions += slot.budget_promotions.load(std::memory_order_relaxed);
    }
  }

 private:
  static constexpr std::size_t kCopyBytes = 2 * sizeof(Copy);  // A vector may be half empty.

  [[gnu::noinline]] void remove_listed_copies(Slot& slot, const Remnant& remnant) {
    std::unique_lock guard(slot.copies_lock);
    slot.has_copies.store(0, std::memory_order_relaxed);
    const auto copies = std::exchange(slot.copies, {});
    guard.unlock();
    for (const Copy& copy : copies) copy.partition->remove(copy.point, copy.tag, remnant);
    budget_.change(copies.size() * kCopyBytes, 0);
  }

  // The slots that have ever been open, which are the first ones.
  std::span<Slot> used() {
    const std::lock_guard guard(free_lock_);
    return std::span(slots_).first(most_open_);
  }

  Budget<Policy>& budget_;
  std::vector<Slot> slots_;
  alignas(kPadding) Lock free_lock_;
  std::vector<std::uint32_t> free_;
  std::size_t most_open_ = 0;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_HOLDER_SLOTS_H_

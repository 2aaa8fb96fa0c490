// One part of the table of predicate locks: an index, its lock, and its share of the budget.
//
// Held locks may fill a quarter of the entries, and stamps take the rest. What does not fit goes to
// `overflow`, whose readers count as having read every target here. So nothing is ever lost.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_PARTITION_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_PARTITION_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <mutex>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/padding.h"
#include "mvcckit/internal/predicate_locks/lock_index.h"
#include "mvcckit/internal/predicate_locks/partitions.h"

namespace mvcckit::internal {

enum class Added { kNew, kAgain, kNoRoom };

template <class Index, class Policy, class Lock>
class alignas(kPadding) LockPartition {
  using Target = typename Index::Target;

 public:
  explicit LockPartition(const Sweeper<Policy>& sweeper) : sweeper_(sweeper) {}

  Added try_add(const Target& target, std::uint32_t holder) {
    const std::lock_guard guard(lock_);
    if (!make_room(target)) return Added::kNoRoom;
    announce();
    return index_.add(target, holder, sweeper_.forgotten()) ? Added::kNew : Added::kAgain;
  }

  void add(const Target& target, std::uint32_t holder) {
    const std::lock_guard guard(lock_);
    add_or_overflow(target, holder);
  }

  // Undoes `try_add`.
  void remove(const Target& target, std::uint32_t holder, const Stamp& stamp) {
    const std::lock_guard guard(lock_);
    index_.remove(target, holder, stamp);
    publish(stamp);
  }

  // Undoes `add` or `copy`, when all of the holder's locks go.
  void remove_for_good(const Target& target, std::uint32_t holder, const Stamp& stamp) {
    const std::lock_guard guard(lock_);
    index_.remove(target, holder, stamp);
    overflow_.remove(holder, stamp);
    publish(stamp);
  }

  // False if nothing here is held or stamped after `since`. Wait-free.
  bool may_have_readers(std::uint64_t since) const {
    // Pairs with the stores in `announce` and `publish`.
    return newest_.load(std::memory_order_seq_cst) > since;
  }

  // Calls visit(readers, is_overflow), with the lock held, for whatever may cover `what`.
  void probe(const auto& what, auto visit) {
    const std::lock_guard guard(lock_);
    for_each(what, visit);
  }

  // Gives `target` the readers that `what` has in `source`, by calling adopt(holder, add) for each.
  // `add()` returns whether the holder is new there.
  // The source stays locked, so that none of them can have finished releasing its locks.
  template <class SourceIndex>
  void copy(LockPartition<SourceIndex, Policy, Lock>& source, const auto& what,
            const Target& target, auto adopt) {
    const MultiGuard<Lock> guard({&lock_, &source.lock_});
    Readers all;
    source.for_each(what, [&](const Readers& readers, bool /*is_overflow*/) {
      for (const std::uint32_t holder : readers.holders) all.add(holder);
      all.stamp.raise_to(readers.stamp);
    });
    for (const std::uint32_t holder : all.holders) {
      adopt(holder, [&] { return add_or_overflow(target, holder); });
    }
    if (all.stamp.value == 0) return;
    make_room(target) ? index_.add(target, all.stamp) : overflow_.stamp.raise_to(all.stamp);
    announce();
    publish(all.stamp);
  }

  // Returns how many entries are left.
  std::size_t sweep() {
    const std::lock_guard guard(lock_);
    sweep_locked();
    return index_.size() + !overflow_.empty();
  }

 private:
  template <class, class, class>
  friend class LockPartition;

  static constexpr std::uint64_t kHeld = std::numeric_limits<std::uint64_t>::max();

  void for_each(const auto& what, auto visit) {
    index_.for_each(what, [&](const Readers& readers) { visit(readers, false); });
    if (!overflow_.empty()) visit(overflow_, true);
  }

  bool make_room(const Target& target) {
    const std::size_t most = sweeper_.limit() / 4 * kEntryWeight;
    if (index_.held() >= most) return false;
    if (sweeper_.is_due()) sweep_locked();
    return index_.fits(target, most - index_.held());
  }

  // False if nothing changed.
  bool add_or_overflow(const Target& target, std::uint32_t holder) {
    announce();
    return make_room(target) ? index_.add(target, holder, sweeper_.forgotten())
                             : overflow_.add(holder);
  }

  void announce() {
    if (newest_.load(std::memory_order_relaxed) == kHeld) return;
    // Pairs with the load in `may_have_readers`, for an engine without latches: in the seq_cst
    // order, that load follows this store, or the write that it was for precedes the holder's read.
    newest_.store(kHeld, std::memory_order_seq_cst);
  }

  void publish(const Stamp& stamp) {
    newest_stamp_ = std::max(newest_stamp_, stamp.value);
    if (index_.held() != 0 || !overflow_.holders.empty()) return;
    // Pairs with the load in `may_have_readers`: who sees a fine lock gone sees the coarse one in
    // its place.
    // Blind spot "seq_cst order": the checker lets that load stand in for this release.
    newest_.store(newest_stamp_, std::memory_order_release);
  }

  [[gnu::noinline]] void sweep_locked() {
    sweeper_.sweep(newest_stamp_, [this](std::uint64_t cutoff, bool summarise) {
      if (!summarise && overflow_.stamp.value <= cutoff) overflow_.stamp = {};
      index_.sweep([&](Stamp& stamp) {
        if (stamp.value > cutoff) return;
        if (summarise) overflow_.stamp.raise_to(stamp);
        stamp = {};
      });
      return index_.size();
    });
  }

  Lock lock_;
  AtomicU64<Policy> newest_;  // kHeld, or while nothing is held `newest_stamp_`.
  std::uint64_t newest_stamp_ = 0;
  Index index_;
  Sweeper<Policy> sweeper_;
  Readers overflow_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_PARTITION_H_

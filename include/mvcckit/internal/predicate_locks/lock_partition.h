// One part of the table of predicate locks: an index and its lock.
//
// A remnant that has been summarised counts as a read of every target here. So nothing is ever
// lost.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_PARTITION_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_PARTITION_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/budget.h"
#include "mvcckit/internal/predicate_locks/lock_index.h"
#include "mvcckit/internal/predicate_locks/partitions.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

template <class Index, class Policy, class Lock>
class alignas(kPadding) LockPartition final : public Partition<Policy, Lock> {
  using Target = typename Index::Target;

 public:
  explicit LockPartition(Budget<Policy>& budget)
      : Partition<Policy, Lock>(budget), index_(budget.bytes_per_key()) {}

  // Returns what the index's `add` does. The caller holds the lock.
  auto add_locked(const Target& target, std::uint32_t holder) {
    this->note_insertion();
    announce();
    const auto result = index_.add(target, holder, this->budget().forgotten());
    this->charge(index_.bytes());
    return result;
  }

  auto add(const Target& target, std::uint32_t holder) {
    const std::lock_guard guard(lock());
    return add_locked(target, holder);
  }

  [[gnu::always_inline]] void remove(const Target& target, std::uint32_t holder,
                                     const Remnant& remnant) {
    const std::lock_guard guard(lock());
    index_.remove(target, holder, remnant);
    publish(remnant);
  }

  // With the lock held, calls `visit` for each lock that covers `what`, and each remnant after
  // `since`. Wait-free if the partition has neither.
  [[gnu::always_inline]] void probe(const auto& what, Granularity granularity, std::uint64_t since,
                                    auto& visit) {
    // Pairs with the stores in `announce` and `publish`.
    if (newest_.load(std::memory_order_seq_cst) > since) look(what, granularity, since, visit);
  }

  // The members from here on are for a caller that holds the lock.
  using Partition<Policy, Lock>::lock;

  Readers readers_of(const auto& what) {
    Readers all;
    all.remnant = summary_;
    index_.for_each(what, 0, [&](const Readers& readers) {
      for (const std::uint32_t holder : readers.holders) all.add(holder);
      all.remnant.raise_to(readers.remnant);
    });
    return all;
  }

  void add_locked(const Target& target, const Remnant& remnant) {
    this->note_insertion();
    index_.add(target, remnant);
    announce();
    publish(remnant);
  }

 private:
  [[gnu::noinline]] void look(const auto& what, Granularity granularity, std::uint64_t since,
                              auto& visit) {
    const auto report = [&](const FoundLock& found) { visit(found); };
    const auto report_remnant = [&](const Remnant& remnant, Granularity kind) {
      if (remnant.value > since) {
        report({kind, std::nullopt, remnant.value, remnant.name, remnant.is_promoted});
      }
    };
    const std::lock_guard guard(lock());
    index_.for_each(what, since, [&](const Readers& readers) {
      for (const std::uint32_t tag : readers.holders) {
        report({granularity, slot_of(tag), 0, 0, is_promoted(tag)});
      }
      report_remnant(readers.remnant, granularity);
    });
    report_remnant(summary_, Granularity::kPartition);
  }

  void announce() {
    if (newest_.load(std::memory_order_relaxed) == kNever) return;
    // Pairs with the load in `probe`, for an engine without latches: in the seq_cst order, that
    // load follows this store, or the write that it was for precedes the holder's read.
    newest_.store(kNever, std::memory_order_seq_cst);
  }

  void publish(const Remnant& remnant) {
    if (remnant.value != 0) this->note_remnant(remnant.value);
    this->charge(index_.bytes());
    if (index_.has_holders()) return;
    // Pairs with the load in `probe`: who sees a fine lock gone sees the coarse one in its place.
    // Blind spot "seq_cst order": the checker lets that load stand in for this release.
    newest_.store(this->newest_remnant(), std::memory_order_release);
  }

  PartitionLoad load() const override {
    return {index_.size() + (summary_.value != 0), index_.remnants(), index_.bytes()};
  }

  void drop(Sweep& sweep) override {
    if (summary_.value <= sweep.forgotten) summary_ = {};
    index_.sweep([&](Remnant& remnant) {
      const auto summarise = [&] { summary_.raise_to({remnant.value, remnant.name, true}); };
      if (sweep.drops(remnant.value, summarise)) remnant = {};
    });
  }

  AtomicU64<Policy> newest_;  // kNever while a lock is held, and otherwise the newest remnant.
  Index index_;
  Remnant summary_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_PARTITION_H_

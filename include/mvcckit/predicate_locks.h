// Read locks that block nobody. They only let a writer find out who has read what it changes.
// ssi.h is built on them; use this header alone to write a certifier of your own.
//
//   PredicateLocks<Key> locks;
//   auto holder = locks.open_holder();        // one for each connection
//   holder->lock_tuple(relation, key, page);  // before the read
//   locks.probe(relation, key, page, /*since=*/0, [](const FoundLock& lock) { ... });  // a write
//   holder->retire(commit_number, name);      // or `release`
//
// A probe finds every lock that covers its tuple and was taken before it, and perhaps others: locks
// get coarser at the options' thresholds and at the memory budget, and locking never fails. The
// coarse lock is in place before the fine ones go, and a probe looks from fine to coarse.
//
// A read that the holder's own locks cover touches no shared memory. Any other takes the short lock
// of a partition. PredicateLocks is safe from many threads at once; a holder belongs to one thread
// at a time. docs/ssi.md has the order of calls and latches.

#ifndef MVCCKIT_PREDICATE_LOCKS_H_
#define MVCCKIT_PREDICATE_LOCKS_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/held_locks.h"
#include "mvcckit/internal/lock_table.h"
#include "mvcckit/lock.h"
#include "mvcckit/lock_targets.h"
#include "mvcckit/misuse.h"

namespace mvcckit {

namespace internal {
template <class Key, class Policy, class Lock>
struct SsiShared;
}  // namespace internal

struct PredicateLockOptions {
  std::size_t max_holders = 128;  // From 1 to 2^20.
  std::size_t partitions = 64;    // From 1 to 2^16.

  // A holder with more tuple locks on a page locks the page instead. With more tuple, page and
  // range locks on a relation, it locks the relation.
  std::size_t max_tuples_per_page = 4;
  std::size_t max_locks_per_relation = 256;

  std::size_t memory_budget = std::size_t{64} << 20;  // In bytes. Even zero works.
  std::size_t heap_bytes_per_key = 0;  // What a Key may own, to count in the budget. At most 2^24.
};

// What a probe meets: a lock that is held, or the stamp of the newest retired one on a target.
struct FoundLock {
  Granularity granularity;
  std::optional<std::size_t> holder;  // Its `index`, if the lock is held.
  std::uint64_t stamp = 0;            // Else what was passed to `retire`.
  std::uint64_t name = 0;
};

// Locks the tuples of one scan. Once a page or the relation is locked, that takes one comparison.
// It is good until its holder or session moves, or ends the transaction.
template <class Owner, class Key>
class ScanCursor {
 public:
  void lock_tuple(const Key& key, PageId page = kNoPage) {
    const auto number = static_cast<std::uint64_t>(page);
    if ((number & mask_) == covered_) [[likely]] {
      return;
    }
    const Granularity cover = owner_->lock_tuple(relation_, key, page);
    if (cover != Granularity::kPage && cover != Granularity::kRelation) return;
    mask_ = cover == Granularity::kPage ? ~std::uint64_t{0} : 0;
    covered_ = number & mask_;
  }

 private:
  friend Owner;
  ScanCursor(Owner& owner, RelationId relation) : owner_(&owner), relation_(relation) {}

  Owner* owner_;
  RelationId relation_;
  std::uint64_t mask_ = 0;
  std::uint64_t covered_ = 1;  // At first no page matches.
};

template <LockKey Key, AtomicU64Policy Policy = DefaultPolicy, Lockable Lock = DefaultLock>
class PredicateLocks {
  using Held = internal::HeldLocks<Key, Policy, Lock>;

 public:
  // The locks of one transaction after another. It is movable, releases its locks when it is
  // destroyed, and must not outlive the table.
  class Holder {
   public:
    // Below `max_holders`, and unique among the open holders.
    [[nodiscard]] std::size_t index() const { return held().slot(); }

    // Whether or not the tuple exists. Returns the kind of lock that now covers it.
    Granularity lock_tuple(RelationId relation, const Key& key, PageId page = kNoPage) {
      return held().lock_tuple(relation, key, page);
    }

    void lock_page(RelationId relation, PageId page) {
      check_page(page);
      held().lock_page(relation, page);
    }

    // An empty or inverted range locks nothing.
    void lock_range(RelationId relation, const KeyRange<Key>& range) {
      held().lock_range(relation, range);
    }

    void lock_relation(RelationId relation) { held().lock_relation(relation); }

    [[nodiscard]] ScanCursor<Holder, Key> cursor(RelationId relation) { return {*this, relation}; }

    // Drops every lock.
    void release() { held().release({}); }

    // Turns every lock into a stamp, which probes with an earlier `since` still find. The stamp is
    // any point in the engine's time from 1 to 2^63, and the name is only passed on.
    void retire(std::uint64_t stamp, std::uint64_t name) {
      internal::check_range("retire", "stamp", stamp, 1, kMaxStamp);
      held().release({stamp, name});
    }

    // How many locks this holder has ever put in the table. A covered read adds none.
    [[nodiscard]] std::uint64_t acquisitions() const { return held().acquisitions(); }

   private:
    friend class PredicateLocks;
    explicit Holder(std::unique_ptr<Held> held) : held_(std::move(held)) {}

    Held& held() const {
      if (held_ == nullptr) internal::misuse("a holder was used after it had been moved from");
      return *held_;
    }

    std::unique_ptr<Held> held_;
  };

  explicit PredicateLocks(const PredicateLockOptions& options = {})
      : options_(checked(options)),
        table_(options.max_holders, options.partitions, options.memory_budget,
               options.heap_bytes_per_key) {}

  // A holder, or none while `max_holders` are open.
  [[nodiscard]] std::optional<Holder> open_holder() {
    const std::optional<std::uint32_t> slot = table_.open_slot();
    if (!slot) return std::nullopt;
    return Holder(std::make_unique<Held>(table_, *slot, options_.max_tuples_per_page,
                                         options_.max_locks_per_relation));
  }

  // Calls `visit` for each held lock that covers the tuple, the caller's own too, and each stamp
  // after `since`, which is at most 2^63. A holder may come up more than once. It cannot get
  // through `release` or `retire` while `visit` runs, and `visit` must not call into this table.
  void probe(RelationId relation, const Key& key, PageId page, std::uint64_t since,
             std::invocable<const FoundLock&> auto visit) {
    using enum Granularity;
    internal::check_range("probe", "since", since, 0, kMaxStamp);
    const internal::Point tuple{relation, internal::hash_of(key)};
    probe_in(table_.tuples(tuple), kTuple, tuple, since, visit);
    if (const internal::Point point = internal::point_of(relation, page); page != kNoPage) {
      probe_in(table_.pages(point), kPage, point, since, visit);
    }
    const internal::Cut<const Key*> cut{relation, std::addressof(key), false};
    probe_in(table_.ranges(relation), kRange, cut, since, visit);
    probe_in(table_.relations(relation), kRelation, internal::point_of(relation), since, visit);
  }

  // The same for a write to all of a relation, which truncates or drops it. Linear in the table.
  void probe(RelationId relation, std::uint64_t since,
             std::invocable<const FoundLock&> auto visit) {
    internal::check_range("probe", "since", since, 0, kMaxStamp);
    table_.for_each_partition(relation, [&](auto& partition, Granularity granularity) {
      probe_in(partition, granularity, relation, since, visit);
    });
  }

  // Some keys move from one page to another. Call it with both latched against readers and writers,
  // at every isolation level. The readers of `from` then have both pages locked.
  void split_page(RelationId relation, PageId from, PageId to) {
    check_page(from);
    check_page(to);
    const internal::Point source = internal::point_of(relation, from);
    const internal::Point target = internal::point_of(relation, to);
    table_.count_page_move();
    table_.copy(table_.pages(source), source, table_.pages(target), target);
  }

  // All keys move. The old page's locks stay until their holders end, so its id can be reused at
  // once: a holder that remembers having locked that id is still right.
  void merge_page(RelationId relation, PageId from, PageId into) {
    split_page(relation, from, into);
  }

  // `relation` goes, but its rows live on in `heir`: an index is dropped, or a table is rewritten
  // with new keys or pages, as its own heir. Whoever has read any of it gets all of `heir` locked.
  // Keep readers and writers out of both meanwhile. Linear in the table.
  void drop_relation(RelationId relation, RelationId heir) {
    table_.for_each_partition(relation, [&](auto& partition, Granularity /*granularity*/) {
      table_.copy(partition, relation, table_.relations(heir), internal::point_of(heir));
    });
  }

  // Promises that no probe will again have a `since` before `stamp`. Stamps up to there are dropped
  // as their partitions fill. Wait-free.
  void forget_up_to(std::uint64_t stamp) { table_.forget_up_to(stamp); }

  // Drops them now, and returns how many entries the table has left. Linear in the table.
  std::size_t sweep() { return table_.sweep(); }

 private:
  friend struct internal::SsiShared<Key, Policy, Lock>;

  static constexpr std::uint64_t kMaxStamp = std::uint64_t{1} << 63;

  static const PredicateLockOptions& checked(const PredicateLockOptions& options) {
    const char* const where = "PredicateLockOptions";
    internal::check_range(where, "max_holders", options.max_holders, 1, 1 << 20);
    internal::check_range(where, "partitions", options.partitions, 1, 1 << 16);
    internal::check_range(where, "heap_bytes_per_key", options.heap_bytes_per_key, 0, 1 << 24);
    return options;
  }

  static void check_page(PageId page) {
    if (page == kNoPage) internal::misuse("kNoPage cannot be locked, split or merged");
  }

  static void probe_in(auto& partition, Granularity granularity, const auto& what,
                       std::uint64_t since, auto& visit) {
    partition.probe(what, since, [&](const internal::Readers& readers, bool is_overflow) {
      const Granularity kind = is_overflow ? Granularity::kPartition : granularity;
      for (const std::uint32_t holder : readers.holders) visit(FoundLock{kind, holder});
      if (readers.stamp.value > since) {
        visit(FoundLock{kind, std::nullopt, readers.stamp.value, readers.stamp.name});
      }
    });
  }

  PredicateLockOptions options_;
  internal::LockTable<Key, Policy, Lock> table_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_PREDICATE_LOCKS_H_

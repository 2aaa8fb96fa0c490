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
// get coarser at the options' thresholds and at the memory budget, and no lock is refused. The
// coarse lock is in place before the fine ones go, and a probe looks from fine to coarse.
//
// A read that the holder's own locks cover touches no memory that other holders use. Any other
// takes the short lock of a partition. At the budget, a call that takes a lock also makes the
// largest holder's locks coarser, whichever thread that holder belongs to. PredicateLocks is safe
// from many threads at once; a holder belongs to one thread at a time. docs/guide/serializable.md
// has the order of calls and latches.
//
// A call that runs out of memory throws, keeps every earlier lock, and can be repeated. `probe`,
// `release`, `retire`, `sweep` and the destructors need no memory.

#ifndef MVCCKIT_PREDICATE_LOCKS_H_
#define MVCCKIT_PREDICATE_LOCKS_H_

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/lifetime.h"
#include "mvcckit/internal/predicate_locks/held_locks.h"
#include "mvcckit/internal/predicate_locks/lock_table.h"
#include "mvcckit/internal/predicate_locks/scan_cursor.h"
#include "mvcckit/lock.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit {

template <internal::KeyArgument Key, internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class PredicateLocks {
  using Held = internal::HeldLocks<Key, Policy, Lock>;

 public:
  // The locks of one transaction after another. It is movable, releases its locks when it is
  // destroyed, and must not outlive the table.
  class Holder {
   public:
    using Cursor = internal::ScanCursor<Held, Key>;

    // Below `max_holders`, and unique among the open holders.
    [[nodiscard]] std::size_t index() const { return held().slot(); }

    // Whether or not the tuple exists. Returns the kind of lock that now covers it.
    Granularity lock_tuple(RelationId relation, const KeyView<Key>& key, PageId page = kNoPage) {
      return held().lock_tuple(relation, key, page);
    }

    void lock_page(RelationId relation, PageId page) { held().lock_page(relation, page); }

    // An empty or inverted range locks nothing.
    void lock_range(RelationId relation, const KeyRange<Key>& range) {
      held().lock_range(relation, range);
    }

    void lock_relation(RelationId relation) { held().lock_relation(relation); }

    // Locks the tuples of one scan, by `lock_tuple(key, page)`. Once a page or the relation is
    // locked, that takes one comparison. It must not outlive the holder, and starts afresh with the
    // holder's next transaction.
    [[nodiscard]] Cursor cursor(RelationId relation) MVCCKIT_INTERNAL_LIFETIME_BOUND {
      return {held(), relation};
    }

    // Drops every lock.
    void release() { held().release({}); }

    // Turns every lock into a remnant, which probes with an earlier `since` still find. The time is
    // any point in the engine's time from 1 to 2^63, and the name is only passed on.
    void retire(std::uint64_t time, std::uint64_t name) {
      internal::check_range("retire", "time", time, 1, kMaxTime);
      held().release({time, name});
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

  explicit PredicateLocks(const PredicateLockOptions& options = {}) : table_(options) {}
  // A part cannot be copied or moved. `volatile` keeps `PredicateLocks part({})` from being
  // ambiguous.
  PredicateLocks(const volatile PredicateLocks&) = delete;

  // A holder, or none while `max_holders` are open.
  [[nodiscard]] std::optional<Holder> open_holder() {
    std::unique_ptr<Held> held = table_.slots().template open<Held>(table_);
    if (held == nullptr) return std::nullopt;
    return Holder(std::move(held));
  }

  // Calls `visit` for each held lock that covers the tuple, the caller's own too, and each remnant
  // after `since`, which is at most 2^63. A holder may come up more than once. It cannot get
  // through `release` or `retire` while `visit` runs, and `visit` must not call into this table.
  // With kNoPage, the tuple counts as lying on every locked page of the relation.
  void probe(RelationId relation, const KeyView<Key>& key, PageId page, std::uint64_t since,
             std::invocable<const FoundLock&> auto visit) {
    internal::check_range("probe", "since", since, 0, kMaxTime);
    table_.probe(relation, key, page, since, visit);
  }

  // The same for a write to all of a relation, which truncates or drops it. Linear in the table.
  void probe(RelationId relation, std::uint64_t since,
             std::invocable<const FoundLock&> auto visit) {
    internal::check_range("probe", "since", since, 0, kMaxTime);
    table_.probe(relation, since, visit);
  }

  // Some keys move from one page to another. Call it with both latched against readers and writers,
  // at every isolation level. The readers of `from` then have both pages locked.
  void split_page(RelationId relation, PageId from, PageId to) {
    table_.copy_page(relation, from, to);
  }

  // All keys move. The old page's locks stay until their holders end, so its id can be reused at
  // once: a holder that remembers having locked that id is still right.
  void merge_page(RelationId relation, PageId from, PageId into) {
    table_.copy_page(relation, from, into);
  }

  // `relation` goes, but its rows live on in `heir`: an index is dropped, or a table is rewritten
  // with new keys or pages, as its own heir. Whoever has read any of it gets all of `heir` locked.
  // Keep readers and writers out of both meanwhile. Linear in the table.
  void drop_relation(RelationId relation, RelationId heir) { table_.copy_relation(relation, heir); }

  // Promises that no probe will again have a `since` before `time`. Remnants up to there are
  // dropped as their partitions fill. Wait-free.
  void forget_up_to(std::uint64_t time) { table_.budget().forget_up_to(std::min(time, kMaxTime)); }

  // Drops them now, and returns how many entries the table has left. Linear in the table.
  std::size_t sweep() { return table_.relief().sweep(); }

  // Linear in the partitions and the holders. It takes the lock of each in turn.
  [[nodiscard]] LockCounters counters() {
    LockCounters counters;
    table_.add_to(counters);
    return counters;
  }

 private:
  static constexpr std::uint64_t kMaxTime = std::uint64_t{1} << 63;

  internal::LockTable<Key, Policy, Lock> table_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_PREDICATE_LOCKS_H_

// Read locks that block nobody. They only let a writer find out who has read what it changes.
// ssi.h is built on them; use this header alone to write a certifier of your own.
//
//   PredicateLocks<Key> locks;
//   auto holder = locks.open_holder();        // one for each connection
//   holder->lock_tuple(relation, key, page);  // before the read
//   locks.probe(relation, key, page, /*since=*/0, [](const FoundLock& lock) { ... });  // a write
//   holder->retire(commit_number, name);      // or `release`
//
// A probe finds every lock that covers its tuple and was taken before the probe. It may find other
// locks too, because locks are promoted at the options' thresholds and at the memory budget. No
// lock is ever refused. A probe cannot miss a lock during its promotion: the coarse lock is in
// place before the fine locks go, and the probe looks from fine to coarse.
//
// A read that the holder's own locks cover touches no memory that other holders use. Any other read
// briefly locks one partition of the lock table. At the budget, a call that takes a lock also
// promotes the largest holder's locks, whichever thread that holder belongs to.
// docs/guide/serializable.md has the order of calls and latches.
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
#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/internal/predicate_locks/held_locks.h"
#include "mvcckit/internal/predicate_locks/lock_table.h"
#include "mvcckit/internal/predicate_locks/scan_cursor.h"
#include "mvcckit/lock.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit {

// A lock table, which has the predicate locks of all holders and the remnants of retired locks.
//
// `Key` names a tuple in its relation, and must satisfy LockKey. `Policy` chooses the 64-bit
// atomics (see atomic_u64.h), and `Lock` is the type of the internal locks (see lock.h).
//
// The lock table is safe from many threads at once, and cannot be copied or moved. It is a misuse
// to destroy it before its holders. Its members and those of its holders are blocking unless their
// comments say otherwise.
template <internal::KeyArgument Key, internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class PredicateLocks {
  using Held = internal::HeldLocks<Key, Policy, Lock>;

 public:
  // One connection's locks, for one transaction after another. Take each lock before looking at the
  // data. A holder is movable, belongs to one thread at a time, and must not outlive the lock
  // table. Destroying it releases its locks.
  class Holder {
   public:
    // An object that locks the tuples of one scan of a relation. It must not outlive the holder,
    // and starts afresh after `release` or `retire`. `Held` is an internal type.
    using Cursor = internal::ScanCursor<Held, Key>;

    // Returns the number by which a FoundLock names this holder. It is below `max_holders`, and
    // unique among the open holders. Wait-free.
    [[nodiscard]] std::size_t index() const { return held().slot(); }

    // Locks `key`, whether or not its row exists. If the engine has pages, `page` is the key's
    // page, and must stay latched during the call. Returns the kind of lock that now covers the
    // key.
    Granularity lock_tuple(RelationId relation, const KeyView<Key>& key, PageId page = kNoPage) {
      return held().lock_tuple(relation, key, page);
    }

    // Locks every key that is or will be on `page`, which must stay latched during the call.
    // kNoPage is a misuse.
    void lock_page(RelationId relation, PageId page) { held().lock_page(relation, page); }

    // Locks every key in `range`. An empty or inverted range locks nothing.
    void lock_range(RelationId relation, const KeyRange<Key>& range) {
      held().lock_range(relation, range);
    }

    // Locks all of `relation`.
    void lock_relation(RelationId relation) { held().lock_relation(relation); }

    // Returns a cursor for a scan of `relation`. Wait-free.
    [[nodiscard]] Cursor cursor(RelationId relation) MVCCKIT_INTERNAL_LIFETIME_BOUND {
      return {held(), relation};
    }

    // Drops all of the holder's locks, and leaves no remnants.
    void release() { held().release({}); }

    // Turns each of the holder's locks into a remnant, which a probe finds if its `since` is before
    // `time`. `time` is on a clock of the engine's, such as a count of commits, and it is a misuse
    // unless it is from 1 to 2^63. `name` is any number, and is only passed on in a FoundLock.
    void retire(std::uint64_t time, std::uint64_t name) {
      internal::check_range("retire", "time", time, 1, kMaxTime);
      held().release({time, name});
    }

    // Returns how many locks this holder has ever put in the lock table. A read that its locks
    // already cover adds none. Wait-free.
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

  // Makes an empty lock table. It is a misuse if an option is out of range.
  explicit PredicateLocks(const PredicateLockOptions& options = {}) : table_(options) {}
  // A part cannot be copied or moved. `volatile` keeps `PredicateLocks part({})` from being
  // ambiguous.
  PredicateLocks(const volatile PredicateLocks&) = delete;

  // Returns a new holder, or nothing while `max_holders` are open.
  [[nodiscard]] std::optional<Holder> open_holder() {
    std::unique_ptr<Held> held = table_.slots().template open<Held>(table_);
    if (held == nullptr) return std::nullopt;
    return Holder(std::move(held));
  }

  // Finds the readers of a key that the caller writes. It calls `visit` for each held lock that
  // covers the key, including the caller's own locks, and for each such remnant whose time is after
  // `since`. `page` is the key's page. With kNoPage, the key counts as lying on every locked page
  // of the relation.
  //
  // A holder may be visited more than once, and its `release` or `retire` cannot return while
  // `visit` runs on its lock. `visit` must not call into this lock table. It is a misuse if `since`
  // is above 2^63.
  void probe(RelationId relation, const KeyView<Key>& key, PageId page, std::uint64_t since,
             std::invocable<const FoundLock&> auto visit) {
    internal::check_range("probe", "since", since, 0, kMaxTime);
    table_.probe(relation, key, page, since, visit);
  }

  // Probes for a write to all of `relation`, such as truncating or dropping it. It has the rules of
  // the overload above, and takes time linear in the lock table.
  void probe(RelationId relation, std::uint64_t since,
             std::invocable<const FoundLock&> auto visit) {
    internal::check_range("probe", "since", since, 0, kMaxTime);
    table_.probe(relation, since, visit);
  }

  // Reports that some keys move from the page `from` to the page `to`. Every reader of `from` then
  // has both pages locked. Call it at every isolation level, with both pages latched against
  // readers and writers. kNoPage is a misuse.
  void split_page(RelationId relation, PageId from, PageId to) {
    table_.copy_page(relation, from, to);
  }

  // Reports that all keys move from the page `from` to the page `into`. It has the effect and the
  // requirements of `split_page`. The locks on `from` stay until their holders drop them, and its
  // id can be reused at once.
  void merge_page(RelationId relation, PageId from, PageId into) {
    table_.copy_page(relation, from, into);
  }

  // Reports that `relation` goes away while its rows live on in `heir`. For a dropped index, the
  // heir is the indexed relation. A relation that is rewritten with new keys or pages is its own
  // heir. Every reader of any part of `relation` then has all of `heir` locked. Call it at every
  // isolation level, with readers and writers kept out of both relations. It takes time linear in
  // the lock table.
  void drop_relation(RelationId relation, RelationId heir) { table_.copy_relation(relation, heir); }

  // Promises that no later probe will have a `since` before `time`. The remnants up to `time` are
  // then dropped as their partitions fill. Wait-free.
  void forget_up_to(std::uint64_t time) { table_.budget().forget_up_to(std::min(time, kMaxTime)); }

  // Drops the remnants that `forget_up_to` has given up, and returns how many entries are left. It
  // takes time linear in the lock table.
  std::size_t sweep() { return table_.relief().sweep(); }

  // Returns the current counters. It takes the lock of each partition and each holder in turn.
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

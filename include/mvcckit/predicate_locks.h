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
// locks too, because locks are promoted at the options' thresholds and at the memory budget, and
// because about one probe in 100,000 takes another target's hash for its own. No lock is ever
// refused.
//
// No call waits for another thread. A read that the holder knows to be covered touches no memory
// that other holders use. docs/guide/serializable.md has the order of calls and latches.
//
// A call that takes a lock and runs out of memory throws, keeps every earlier lock, and can be
// repeated. No other call but `open_holder` needs memory.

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
#include "mvcckit/internal/shared_memory/placer.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit {

// A lock table, which has the predicate locks of all holders and the remnants of retired locks.
//
// `Key` names a tuple in its relation, and must satisfy LockKey. `Policy` chooses the 64-bit
// atomics (see atomic_u64.h).
//
// The lock table is safe from many threads at once, and cannot be copied or moved. It is a misuse
// to destroy it before its holders. Its members and those of its holders are lock-free, apart from
// allocation.
template <internal::KeyArgument Key, internal::PolicyArgument Policy = DefaultPolicy>
class PredicateLocks {
  using Held = internal::HeldLocks<Key, Policy>;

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
    [[nodiscard]] std::size_t index() const { return held().seat(); }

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
    void release() { held().release(0, 0); }

    // Turns each of the holder's locks into a remnant, which a probe finds if its `since` is before
    // `time`. `time` is on a clock of the engine's, such as a count of commits, and it is a misuse
    // unless it is from 1 to 2^63. `name` is any number, and is only passed on in a FoundLock.
    void retire(std::uint64_t time, std::uint64_t name) {
      internal::check_range("retire", "time", time, 1, kMaxTime);
      held().release(time, name);
    }

    // Returns how many locks this holder has ever put in the lock table. A read that its locks
    // already cover adds none, unless the holder has many thousands of locks. Wait-free.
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
  explicit PredicateLocks(const PredicateLockOptions& options = {})
      : PredicateLocks(internal::Placer<PredicateLocks>::on_heap(options), options) {}
  // A part cannot be copied or moved. `volatile` keeps `PredicateLocks part({})` from being
  // ambiguous.
  PredicateLocks(const volatile PredicateLocks&) = delete;

  // Returns a new holder, or nothing while `max_holders` are open.
  [[nodiscard]] std::optional<Holder> open_holder() {
    auto claim = table_.seats().owners().claim(kNoOwner);
    if (!claim) return std::nullopt;
    return Holder(std::make_unique<Held>(table_, std::move(claim)));
  }

  // Finds the readers of a key that the caller writes. It calls `visit` for each held lock that
  // covers the key, including the caller's own locks, and for each such remnant whose time is after
  // `since`. `page` is the key's page. With kNoPage, the key counts as lying on every locked page
  // of the relation.
  //
  // A holder may be visited more than once. It may also release or retire its locks while `visit`
  // runs, and `visit` is then called again with the remnant, if there is one. It is a misuse if
  // `since` is above 2^63.
  void probe(RelationId relation, const KeyView<Key>& key, PageId page, std::uint64_t since,
             std::invocable<const FoundLock&> auto visit) {
    internal::check_range("probe", "since", since, 0, kMaxTime);
    table_.targets_of(relation, key, page, [&](const auto& target) { find(target, since, visit); });
  }

  // Probes for a write to all of `relation`, such as truncating or dropping it. It has the rules of
  // the overload above, and takes time linear in the holders. It also finds the readers of one in
  // 64 of the other relations, as a probe with kNoPage does.
  void probe(RelationId relation, std::uint64_t since,
             std::invocable<const FoundLock&> auto visit) {
    internal::check_range("probe", "since", since, 0, kMaxTime);
    table_.targets_of(relation, [&](const auto& target) { find(target, since, visit); });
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
  // isolation level, with readers and writers kept out of both relations. It finds the readers as a
  // probe of the whole relation does.
  void drop_relation(RelationId relation, RelationId heir) { table_.copy_relation(relation, heir); }

  // Promises that no later probe will have a `since` before `time`. New locks then take the
  // places of the remnants up to `time`.
  void forget_up_to(std::uint64_t time) {
    table_.buckets().forgotten().raise(std::min(time, kMaxTime));
  }

  // Returns how many entries are left besides the remnants that `forget_up_to` has given up. It
  // takes time linear in the part of the lock table that is in use.
  std::size_t sweep() { return table_.tree().sweep(); }

  // Returns the current counters. It takes as long as `sweep`.
  [[nodiscard]] LockCounters counters() { return table_.counters(); }

 private:
  friend struct internal::Placer<PredicateLocks>;
  using Options = PredicateLockOptions;

  static constexpr std::uint64_t kMaxTime = std::uint64_t{1} << 63;

  static void check(const Options& options) { internal::check_options(options); }

  PredicateLocks(internal::Region region, const Options& options)
      : region_(std::move(region)), table_(region_, options) {}

  void find(const internal::Target& target, std::uint64_t since, auto& visit) {
    table_.find(target, since, [&](const internal::Trace& trace, const auto& /*target*/) {
      FoundLock lock{trace.is_summary ? Granularity::kPartition : target.granularity(),
                     std::nullopt, trace.time, trace.detail, trace.is_promoted};
      if (trace.holder) lock.holder = trace.holder->seat;
      visit(std::as_const(lock));
    });
  }

  internal::Region region_;
  internal::LockTable<Key, Policy> table_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_PREDICATE_LOCKS_H_

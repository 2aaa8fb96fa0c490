// The keys, options and results of predicate_locks.h and ssi.h. All of these types are plain
// values.

#ifndef MVCCKIT_PREDICATE_LOCK_TYPES_H_
#define MVCCKIT_PREDICATE_LOCK_TYPES_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/hash/hash.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/borrows.h"
#include "mvcckit/internal/base/ssi_seam.h"

namespace mvcckit {

// The engine's number for a relation, which is a table of rows or an index.
enum class RelationId : std::uint64_t {};

// The engine's number for a page, which is a group of a relation's keys, such as a leaf of a
// B-tree.
enum class PageId : std::uint64_t {};

// The page that an engine without pages passes. It cannot be locked, split or merged.
inline constexpr PageId kNoPage{~std::uint64_t{0}};

// The requirements on a key, which names a tuple in its relation.
//
// A key is copyable, and its `<` gives the engine's order and does not throw. For a collation or a
// descending index, wrap the key in a type with that order. Keys that `<` ranks equal must have the
// same absl::Hash or std::hash. Tuples are locked by that hash alone, so a long key takes no more
// memory there, and two keys with one hash conflict without need.
//
// A key must own its bytes, because a Conflict keeps a copy. A pointer, view or span does not
// compile, even inside a pair, tuple or container. The library cannot detect such a member in a
// struct of yours.
//
// A range is locked by the first 120 bytes of its bounds. That works by itself if the key is an
// integer, an enumeration, a std::string, a std::array or std::vector of unsigned bytes, or a pair,
// tuple or array of such types. Give any other key a member `sort_prefix() const` that returns one
// of these types or a std::string_view. Without that member, a range locks its whole relation. A
// range covers all keys with the prefix of a key in it, and `a <= b` must imply `a.sort_prefix() <=
// b.sort_prefix()`. It is a misuse to lock a range whose bounds break that rule. In shared memory a
// key needs a prefix, and keys with one `sort_prefix` count as one tuple.
template <class Key>
concept LockKey = internal::OwnsItsBytes<Key> && std::copyable<Key> && requires(const Key& key) {
  { key < key } -> std::convertible_to<bool>;
  absl::Hash<Key>()(key);
};
MVCCKIT_INTERNAL_EXPLAINED(OwningArgument, OwnsItsBytes,
                           "Key must own its bytes: use std::string, not a view, span or pointer")
MVCCKIT_INTERNAL_EXPLAINED(OrderedArgument, LockKey,
                           "Key must be copyable, and have < and an absl::Hash")
namespace internal {
template <class Key>
concept KeyArgument = OwningArgument<Key> && OrderedArgument<Key>;
}  // namespace internal

// The type in which calls take a key. It is std::string_view for a std::string, which saves a copy,
// and otherwise `Key` itself.
template <class Key>
using KeyView = std::conditional_t<std::same_as<Key, std::string>, std::string_view, Key>;

// The keys between two bounds. By default the range has each key with `low <= key < high`.
template <class Key>
struct KeyRange {
  // The lower bound. If it is empty, the range has no lower bound.
  std::optional<Key> low = std::nullopt;

  // The upper bound. If it is empty, the range has no upper bound.
  std::optional<Key> high = std::nullopt;

  // Whether `low` itself is in the range.
  bool includes_low = true;

  // Whether `high` itself is in the range.
  bool includes_high = false;
};

// The kind of a predicate lock, which says what the lock covers.
enum class Granularity {
  // One key.
  kTuple,
  // Every key on one page.
  kPage,
  // Every key in one range.
  kRange,
  // Every key of one relation.
  kRelation,
  // Many targets that have nothing to do with each other, or all. Only the library makes such a
  // lock, when memory is short.
  kPartition,
};

// The limits of a PredicateLocks or an Ssi. A value out of range is a misuse.
struct PredicateLockOptions {
  // How many holders, or sessions and workers, can be open at once. From 1 to 2^20.
  std::size_t max_holders = 128;

  // How many tuple locks a holder may have on one page. One more promotes them to a page lock.
  std::size_t max_tuples_per_page = 4;

  // How many tuple, page and range locks a holder may have on one relation. One more promotes them
  // to a relation lock. Ranges that touch count as one range.
  std::size_t max_locks_per_relation = 256;

  // The size of the lock table in bytes, which has all locks and remnants, and SSI's xids. It takes
  // memory only as the load needs it. Any value works, even zero, because a full table summarises
  // remnants and promotes locks instead of refusing a lock. A holder that has fewer than
  // `memory_budget / 300 / max_holders` locks is promoted last. The default holds about 2 million
  // tuple locks. Outside the budget, a holder takes about 3 KiB, up to 200 KiB once it has had many
  // locks, and while it runs 8 bytes for each lock and the prefixes of up to 257 ranges in each
  // relation.
  std::size_t memory_budget = std::size_t{64} << 20;

  // The address of the TransactionTable or CsnTable whose snapshots an Ssi's transactions use, if
  // they use one. The Ssi then takes its time from that table, instead of from a clock that every
  // commit must change. The table must outlive the Ssi. Each process passes its own view of the
  // table, and keeps that view. A PredicateLocks ignores it.
  internal::TableRef table = {};
};

// What a probe finds: a lock that is held, or a remnant. Of the retired locks on one target, only
// the lock with the latest time is sure to leave a remnant.
struct FoundLock {
  // The kind of the lock. A probe of a whole relation reports every lock as kRelation.
  Granularity granularity;

  // The `index()` of the lock's holder. It is empty for a remnant.
  std::optional<std::size_t> holder;

  // For a remnant, the `time` that was passed to `retire`, or a later time. It is later if the
  // remnant is summarised, if its lock was copied, or if another time has been more than 2^39
  // later.
  std::uint64_t retired_at = 0;

  // For a remnant, the `name` that was passed to `retire`, or zero if that has not been kept. It is
  // never kept for a range, a copy or a summary.
  std::uint64_t name = 0;

  // Whether the library has made the lock cover more than its holder asked for.
  bool is_promoted = false;
};

// Counters for monitoring. All but `bytes_in_use` count up from the construction of the
// PredicateLocks or the Ssi.
struct LockCounters {
  // How many bytes of `memory_budget` hold locks, remnants and xids that are still needed.
  std::uint64_t bytes_in_use = 0;

  // How often locks were promoted at `max_tuples_per_page` or `max_locks_per_relation`.
  std::uint64_t promotions = 0;

  // How often locks were promoted because memory was short.
  std::uint64_t budget_promotions = 0;

  // How many remnants, and committed xids of an Ssi, were summarised because memory was short.
  std::uint64_t summaries = 0;
};

}  // namespace mvcckit

#endif  // MVCCKIT_PREDICATE_LOCK_TYPES_H_

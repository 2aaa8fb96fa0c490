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
// A key must own its bytes, because copies of it outlive the call. A pointer, view or span does not
// compile, even inside a pair, tuple or container. The library cannot detect such a member in a
// struct of yours.
//
// A range lock goes to a partition of the lock table that is chosen by the first bytes, up to 56,
// that its two bounds have in common. So threads that lock distant ranges seldom contend. That
// works by itself if the key is an integer, a std::string, or a pair or tuple of such types. Give
// any other key a member `sort_prefix() const` that returns one of these types or a
// std::string_view. Without that member, all ranges of a relation share one partition. Several keys
// may have the same prefix, but `a <= b` must imply `a.sort_prefix() <= b.sort_prefix()`. It is a
// misuse to lock a range whose bounds break that rule.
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
  // Everything that hashes to one partition of the lock table, or to any partition. Only the
  // library makes such a lock, when memory is short.
  kPartition,
};

// The limits of a PredicateLocks or an Ssi. A value out of range is a misuse.
struct PredicateLockOptions {
  // How many holders, or sessions and workers, can be open at once. From 1 to 2^20.
  std::size_t max_holders = 128;

  // How many partitions the lock table has for each kind of lock. Each partition has its own
  // internal lock, so more partitions mean less contention. From 1 to 2^16. If `memory_budget` has
  // less than 64 KiB for each partition, the lock table uses fewer.
  std::size_t partitions = 256;

  // How many tuple locks a holder may have on one page. One more promotes them to a page lock.
  std::size_t max_tuples_per_page = 4;

  // How many tuple, page and range locks a holder may have on one relation. One more promotes them
  // to a relation lock. Ranges that touch count as one range.
  std::size_t max_locks_per_relation = 256;

  // How many bytes all locks and remnants, and SSI's records of conflicts and committed xids, may
  // take together. Any value works, even zero, because at the budget the library summarises
  // remnants and promotes locks instead of refusing a lock. A holder that has less than
  // `memory_budget / 8 / max_holders` bytes keeps its locks as they are. The default holds about
  // 450,000 tuple locks. About 2 KiB for each holder is outside the budget.
  std::size_t memory_budget = std::size_t{64} << 20;

  // The most heap memory that one key owns, in bytes. The budget is charged this much for each
  // stored key. From 0 to 2^24. It is ignored if the key is a std::string, which is measured
  // instead.
  std::size_t heap_bytes_per_key = 0;
};

// What a probe finds: a lock that is held, or a remnant. Of the retired locks on one tuple, page,
// range or relation, only the lock with the latest time leaves a remnant.
struct FoundLock {
  // The kind of the lock.
  Granularity granularity;

  // The `index()` of the lock's holder. It is empty for a remnant.
  std::optional<std::size_t> holder;

  // For a remnant, the `time` that was passed to `retire`.
  std::uint64_t retired_at = 0;

  // For a remnant, the `name` that was passed to `retire`. It has no meaning for kPartition.
  std::uint64_t name = 0;

  // Whether the library has made the lock cover more than its holder asked for.
  bool is_promoted = false;
};

// Counters for monitoring. All but `bytes_in_use` count up from the construction of the
// PredicateLocks or the Ssi.
struct LockCounters {
  // How many bytes count against `memory_budget` now.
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

// What predicate_locks.h and ssi.h take and return. All of these are plain values.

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
#include "mvcckit/internal/base/borrows.h"
#include "mvcckit/internal/base/explained.h"

namespace mvcckit {

// A table or an index.
enum class RelationId : std::uint64_t {};

// A group of a relation's keys, such as a leaf of a B-tree. An engine without pages passes kNoPage.
enum class PageId : std::uint64_t {};
inline constexpr PageId kNoPage{~std::uint64_t{0}};

// What names a tuple in its relation. `<` is the engine's order, and keys that it ranks equal must
// have the same absl::Hash (or std::hash). Tuples are locked by that hash, so a weak one causes
// needless conflicts. Copies of keys are kept, so a key must own its bytes. `<` must not throw.
//
// Range locks on distant keys share no lock if Key is an integer, a std::string, or a pair or tuple
// of those. Another type gets the same from a member `sort_prefix() const` that returns one of
// those, or a std::string_view. Unless b < a, the prefix of `a` must be at most that of `b`.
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

// How a call is given a key to look up. A std::string is given as a view, and so needs no copy.
template <class Key>
using KeyView = std::conditional_t<std::same_as<Key, std::string>, std::string_view, Key>;

// By default low <= key < high. A missing bound is infinite.
template <class Key>
struct KeyRange {
  std::optional<Key> low = std::nullopt;
  std::optional<Key> high = std::nullopt;
  bool includes_low = true;
  bool includes_high = false;
};

enum class Granularity {
  kTuple,
  kPage,
  kRange,
  kRelation,
  kPartition,  // Whatever hashes to one part of the lock table, or to any. Only at the budget.
};

struct PredicateLockOptions {
  std::size_t max_holders = 128;  // From 1 to 2^20.
  std::size_t partitions = 256;   // From 1 to 2^16. A small budget makes do with fewer.

  // A holder with more tuple locks on a page locks the page instead. With more tuple, page and
  // range locks on a relation, it locks the relation.
  std::size_t max_tuples_per_page = 4;
  std::size_t max_locks_per_relation = 256;

  std::size_t memory_budget = std::size_t{64} << 20;  // In bytes. Even zero works.

  // What a Key may own, to count in the budget. At most 2^24. A std::string is measured instead.
  std::size_t heap_bytes_per_key = 0;
};

// What a probe meets: a lock that is held, or the remnant of the newest retired one on a target.
struct FoundLock {
  Granularity granularity;
  std::optional<std::size_t> holder;  // Its `index`, if the lock is held.
  std::uint64_t retired_at = 0;       // Else what was passed to `retire`.
  std::uint64_t name = 0;
  bool is_promoted = false;  // Whether the library has made it cover more than the holder locked.
};

// What an operator can watch. All but the first count up from the table's construction.
struct LockCounters {
  std::uint64_t bytes_in_use = 0;       // What counts against `memory_budget` now.
  std::uint64_t promotions = 0;         // Locks made coarser at one of the options' thresholds.
  std::uint64_t budget_promotions = 0;  // Locks made coarser because memory was short.
  std::uint64_t summaries = 0;          // Entries of finished transactions that were summarised.
};

}  // namespace mvcckit

#endif  // MVCCKIT_PREDICATE_LOCK_TYPES_H_

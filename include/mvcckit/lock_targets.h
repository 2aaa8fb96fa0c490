// What a predicate lock can cover. All of these are plain values, and their meaning is the
// engine's.

#ifndef MVCCKIT_LOCK_TARGETS_H_
#define MVCCKIT_LOCK_TARGETS_H_

#include <concepts>
#include <cstdint>
#include <optional>

#include "absl/hash/hash.h"

namespace mvcckit {

// A table or an index.
enum class RelationId : std::uint64_t {};

// A group of a relation's keys, such as a leaf of a B-tree. An engine without pages passes kNoPage.
enum class PageId : std::uint64_t {};
inline constexpr PageId kNoPage{~std::uint64_t{0}};

// What names a tuple in its relation. `<` is the engine's order, and keys that it ranks equal must
// have the same absl::Hash (or std::hash). Tuples are locked by that hash, so a weak one causes
// needless conflicts.
template <class Key>
concept LockKey = std::copyable<Key> && requires(const Key& key) {
  { key < key } -> std::convertible_to<bool>;
  absl::Hash<Key>()(key);
};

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
  kPartition,  // Whatever hashes to one part of the lock table. Only at the memory budget.
};

}  // namespace mvcckit

#endif  // MVCCKIT_LOCK_TARGETS_H_

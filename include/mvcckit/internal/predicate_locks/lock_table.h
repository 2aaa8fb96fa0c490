// The shared half of the predicate locks: which partition has which lock, and how a write finds
// them all.
//
// A lock only ever gives way to a coarser one, which is in place first: a tuple to a page or a
// range, a range to one of less depth, any of those to a relation, and relations to everything. A
// probe looks in that order. A partition's lock comes before any that a probe's callback takes.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_TABLE_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_TABLE_H_

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/hash/hash.h"
#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/budget.h"
#include "mvcckit/internal/predicate_locks/holder_slots.h"
#include "mvcckit/internal/predicate_locks/key_prefix.h"
#include "mvcckit/internal/predicate_locks/lock_index.h"
#include "mvcckit/internal/predicate_locks/lock_partition.h"
#include "mvcckit/internal/predicate_locks/multi_guard.h"
#include "mvcckit/internal/predicate_locks/partitions.h"
#include "mvcckit/internal/predicate_locks/range_index.h"
#include "mvcckit/internal/predicate_locks/relief.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

template <class Key, class Policy, class Lock>
class LockRecords;

inline Point point_of(RelationId relation, PageId page = {}) {
  return {relation, static_cast<std::uint64_t>(page)};
}

inline void check_page(PageId page) {
  if (page == kNoPage) misuse("kNoPage cannot be locked, split or merged");
}

// A holder that locks pages of a relation also locks a marker, which a write without a page meets.
// Each relation has several, so that its readers do not all take one partition's lock.
inline constexpr std::uint32_t kMarkers = 8;
inline Point marker_of(RelationId relation, std::uint32_t slot) {
  return {relation, static_cast<std::uint64_t>(kNoPage) - slot % kMarkers};
}

template <class Key, class Policy, class Lock>
class LockTable {
  using enum Granularity;
  using Prefix = KeyPrefix<Key>;

 public:
  using Points = LockPartition<PointIndex, Policy, Lock>;
  using Ranges = LockPartition<RangeIndex<Key>, Policy, Lock>;
  using Slots = HolderSlots<LockRecords<Key, Policy, Lock>, Policy, Lock>;

  static constexpr bool kHashIsUnique = WordKey<Key>;

  explicit LockTable(const PredicateLockOptions& options)
      : budget_(checked(options)),
        options_(options),
        groups_(std::bit_floor(std::min({kGroups, budget_.partitions(), Prefix::kMaxDepth + 1}))),
        group_size_((budget_.partitions() + 3) / 4),
        in_use_(budget_.partitions()),
        tuples_(budget_.partitions(), budget_),
        pages_(budget_.partitions(), budget_),
        ranges_(make_each<Ranges>(groups_ * group_size_, budget_)),
        relations_(budget_.partitions(), budget_),
        everything_(1, budget_),
        slots_(options.max_holders, budget_),
        relief_(budget_) {
    for (auto* kind : {&tuples_, &pages_, &relations_, &everything_}) relief_.add(*kind);
    relief_.add(ranges_);
  }

  const PredicateLockOptions& options() const { return options_; }
  Budget<Policy>& budget() { return budget_; }
  Slots& slots() { return slots_; }
  Relief<Policy, Lock>& relief() { return relief_; }

  // After a call that may have taken memory, with no lock held.
  void relieve() {
    if (budget_.is_short()) relief_.run([this] { return slots_.coarsen_largest(); });
  }

  // The same, but it leaves held locks alone, and so needs no memory.
  void relieve_of_remnants() {
    if (budget_.is_short()) relief_.run([] { return false; });
  }

  // Always by the hash of the binary that made this table, since each copy of abseil has its seed.
  std::uint64_t hash_of(const KeyView<Key>& key) const {
    if constexpr (kHashIsUnique) {
      return scramble(static_cast<std::uint64_t>(key) ^ seed_);
    } else {
      return hash_(key);
    }
  }

  Points& tuples(const Point& point) { return tuples_.of(mix(point)); }
  Points& pages(const Point& point) { return pages_.of(mix(point)); }
  Points& relations(RelationId relation) { return relations_.of(number_of(relation)); }
  Points& everything() { return *everything_.begin(); }

  void add_marker(RelationId relation, std::uint32_t slot) {
    note_use(relation, kMarkerBit);
    const Point marker = marker_of(relation, slot);
    pages(marker).add(marker, tag_of(slot, true));
  }

  // The partition for a new range. From now on, probes look at its depth.
  Ranges& ranges_for(const Span<Key>& span) {
    const RelationId relation = span.low.relation;
    if (!span.low.key || !span.high.key) {
      note_use(relation, 1);
      return ranges(0, number_of(relation));
    }
    const Prefix low(*span.low.key);
    const std::size_t depth = low.depth_with(Prefix(*span.high.key));
    note_use(relation, std::uint64_t{1} << depth);
    return ranges(depth, low.cell(number_of(relation), depth));
  }

  void probe(RelationId relation, const KeyView<Key>& key, PageId page, std::uint64_t since,
             auto& visit) {
    const Point tuple{relation, hash_of(key)};
    tuples(tuple).probe(tuple, kTuple, since, visit);
    if (const Point point = point_of(relation, page); page != kNoPage) {
      pages(point).probe(point, kPage, since, visit);
    }
    if (const std::uint64_t bits = in_use(relation); bits != 0) {
      if (page == kNoPage && (bits & kMarkerBit) != 0) probe_markers(relation, since, visit);
      const Prefix prefix(key);
      const Cut<const KeyView<Key>*> cut{relation, std::addressof(key), false};
      for_each_depth(relation, bits, [&](std::size_t depth) {
        ranges(depth, prefix.cell(number_of(relation), depth)).probe(cut, kRange, since, visit);
      });
    }
    relations(relation).probe(point_of(relation), kRelation, since, visit);
    everything().probe(Point(), kPartition, since, visit);
  }

  void probe(RelationId relation, std::uint64_t since, auto& visit) {
    for_each_partition(relation, [&](auto& partition, Granularity granularity) {
      partition.probe(relation, granularity, since, visit);
    });
    everything().probe(Point(), kPartition, since, visit);
  }

  void copy_page(RelationId relation, PageId from, PageId to) {
    check_page(from);
    check_page(to);
    page_moves_.fetch_add(1, std::memory_order_relaxed);
    const Point source = point_of(relation, from);
    const Point target = point_of(relation, to);
    copy(pages(source), source, pages(target), target, /*promotes=*/false);
    relieve();
  }

  void copy_relation(RelationId relation, RelationId heir) {
    for_each_partition(relation, [&](auto& partition, Granularity /*granularity*/) {
      copy(partition, relation, relations(heir), point_of(heir), /*promotes=*/true);
    });
    relieve();
  }

  // Changes when keys move between pages. The engine's latch on the page orders it.
  std::uint64_t page_moves() const { return page_moves_.load(std::memory_order_relaxed); }

  void add_to(LockCounters& counters) {
    relief_.add_to(counters);
    slots_.add_to(counters);
  }

 private:
  // Depths that are near each other have different partitions. Every write to a relation looks in
  // its shallow cells, and so should find their partitions empty of the many short ranges.
  static constexpr std::size_t kGroups = 8;
  static constexpr std::uint64_t kMarkerBit = std::uint64_t{1} << 63;

  static std::uint64_t number_of(RelationId relation) {
    return static_cast<std::uint64_t>(relation);
  }

  static std::uint64_t mix(const Point& point) {
    return number_of(point.first) * 0x100000001b3U + point.second;
  }

  static PredicateLockOptions checked(const PredicateLockOptions& options) {
    const char* const where = "PredicateLockOptions";
    check_range(where, "max_holders", options.max_holders, 1, 1 << 20);
    check_range(where, "partitions", options.partitions, 1, 1 << 16);
    check_range(where, "heap_bytes_per_key", options.heap_bytes_per_key, 0, 1 << 24);
    return options;
  }

  Ranges& ranges(std::size_t depth, std::uint64_t cell) {
    return ranges_[(depth & (groups_ - 1)) * group_size_ + spread(cell, group_size_)];
  }

  AtomicU64<Policy>& word_of(RelationId relation) {
    return in_use_[spread(number_of(relation), in_use_.size())];
  }

  // A bit for each depth at which the relation may ever have had a range, and kMarkerBit.
  std::uint64_t in_use(RelationId relation) {
    // Pairs with the update in `note_use`, as a partition's `probe` does with its `announce`.
    return word_of(relation).load(std::memory_order_seq_cst);
  }

  void note_use(RelationId relation, std::uint64_t bit) {
    std::uint64_t bits = in_use(relation);
    // Pairs with the load in `in_use`.
    while ((bits & bit) == 0 &&
           !word_of(relation).compare_exchange_weak(bits, bits | bit, std::memory_order_seq_cst)) {
    }
  }

  // The deepest first. A range may move to a depth that was not in use, so it reads the bits anew.
  void for_each_depth(RelationId relation, std::uint64_t bits, auto action) {
    for (std::uint64_t wanted = kMarkerBit - 1; (bits & wanted) != 0; bits = in_use(relation)) {
      const auto depth = static_cast<std::size_t>(63 - std::countl_zero(bits & wanted));
      action(depth);
      wanted = (std::uint64_t{1} << depth) - 1;
    }
  }

  [[gnu::noinline]] void probe_markers(RelationId relation, std::uint64_t since, auto& visit) {
    for (std::uint32_t slot = 0; slot < kMarkers; ++slot) {
      const Point marker = marker_of(relation, slot);
      pages(marker).probe(marker, kPage, since, visit);
    }
  }

  // Calls action(partition, granularity), fine to coarse, on each that may have locks on
  // `relation`.
  void for_each_partition(RelationId relation, auto action) {
    for (Points& partition : tuples_) action(partition, kTuple);
    for (Points& partition : pages_) action(partition, kPage);
    for_each_depth(relation, in_use(relation), [&](std::size_t depth) {
      Ranges* const group = &ranges(depth, 0);
      for (std::size_t i = 0; i < group_size_; ++i) action(group[i], kRange);
    });
    action(relations(relation), kRelation);
  }

  // Gives `target` in `to` the readers of `what` in `from`. The source stays locked, so that none
  // of them can have finished releasing its locks.
  void copy(auto& from, const auto& what, Points& to, const Point& target, bool promotes) {
    Points& whole = relations(target.first);
    const MultiGuard<Lock> guard({&from.lock(), &to.lock(), &whole.lock()});
    Readers readers = from.readers_of(what);
    for (const std::uint32_t tag : readers.holders) {
      const std::uint32_t promoted = tag_of(slot_of(tag), true);
      slots_.give({&to, target, promotes ? promoted : tag},
                  {&whole, point_of(target.first), promoted});
    }
    readers.remnant.is_promoted |= promotes;
    if (readers.remnant.value != 0) to.add_locked(target, readers.remnant);
  }

  Budget<Policy> budget_;
  alignas(kPadding) AtomicU64<Policy> page_moves_;
  alignas(kPadding) PredicateLockOptions options_;
  std::uint64_t seed_ = absl::Hash<int>()(0);
  std::uint64_t (*hash_)(const KeyView<Key>&) = [](const KeyView<Key>& key) -> std::uint64_t {
    return absl::Hash<KeyView<Key>>()(key);
  };
  std::size_t groups_;
  std::size_t group_size_;
  std::vector<AtomicU64<Policy>> in_use_;  // Several relations share each word.
  Partitions<Points> tuples_;
  Partitions<Points> pages_;
  std::vector<Ranges> ranges_;
  Partitions<Points> relations_;
  Partitions<Points> everything_;
  Slots slots_;
  Relief<Policy, Lock> relief_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_TABLE_H_

// All locks of one holder, what they weigh, and when they get coarser. Not thread-safe.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_RECORDS_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_RECORDS_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <unordered_map>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/predicate_locks/budget.h"
#include "mvcckit/internal/predicate_locks/lock_index.h"
#include "mvcckit/internal/predicate_locks/lock_table.h"
#include "mvcckit/internal/predicate_locks/relation_locks.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

// The direct-mapped caches of a holder's relations have this many lines.
inline constexpr std::size_t kRecentRelations = 16;
inline std::size_t line_of(RelationId id) {
  return static_cast<std::size_t>(id) % kRecentRelations;
}
inline RelationId never_in(std::size_t line) { return RelationId{line + 1}; }

template <class Key, class Policy, class Lock>
class LockRecords {
  using enum Granularity;
  using Table = LockTable<Key, Policy, Lock>;
  using Locks = RelationLocks<Key, Policy, Lock>;

 public:
  LockRecords(Table& table, std::uint32_t slot)
      : table_(table), shared_(table.slots()[slot]), slot_(slot), account_(table.budget()) {
    forget_recent();
  }
  LockRecords(const LockRecords&) = delete;
  LockRecords& operator=(const LockRecords&) = delete;

  // `coarsen` leaves this alone, so the holder can read it at any time.
  std::uint64_t acquisitions() const { return acquisitions_; }

  // About how much memory the locks take, here and in the table. Zero once none can be freed.
  std::size_t weight() const { return bytes_ + shared_bytes_; }

  // The lock that covers a tuple, if that is quick to find.
  std::optional<Granularity> quick_cover(RelationId id, const KeyView<Key>& key, PageId page) {
    const Recent& recent = recent_[line_of(id)];
    if (recent.id != id) return std::nullopt;
    if (recent.relation->was_last_found_locked(page)) return kPage;
    if (recent.relation->has_tuple(key, table_.hash_of(key), page)) return kTuple;
    return std::nullopt;
  }

  // Each returns the kind of lock that now covers its target.

  Granularity lock_tuple(RelationId id, const KeyView<Key>& key, PageId page) {
    Relation* const relation = find_unless_locked(id);
    if (relation == nullptr) return kRelation;
    if (relation->has_page(page)) return kPage;
    const std::uint64_t hash = table_.hash_of(key);
    if (relation->has_tuple(key, hash, page)) return kTuple;
    if (relation->has_in_a_range(key)) return kRange;
    if (!relation->add_tuple(key, hash, page)) {
      relation->add_page(page, true);
      count(shared_.promotions);
      return acquired(*relation, kPage);
    }
    if (!std::is_trivially_copyable_v<Key> || page != kNoPage || !relation->tuples_are_in_place()) {
      return acquired(*relation, kTuple);
    }
    // The commonest case, in which only the table has grown.
    relation->counted_shared += PointIndex::Map::kEntryBytes;
    shared_bytes_ += PointIndex::Map::kEntryBytes;
    return promote_if_due(*relation, kTuple);
  }

  Granularity lock_page(RelationId id, PageId page) {
    Relation* const relation = find_unless_locked(id);
    if (relation == nullptr) return kRelation;
    if (relation->has_page(page)) return kPage;
    relation->add_page(page, false);
    return acquired(*relation, kPage);
  }

  Granularity lock_range(RelationId id, const KeyRange<Key>& range) {
    Relation* const relation = find_unless_locked(id);
    if (relation == nullptr) return kRelation;
    const typename Locks::Bound low{id, range.low, range.low && !range.includes_low};
    const typename Locks::Bound high{id, range.high, !range.high || range.includes_high};
    if (!CutOrder()(low, high) || !relation->add_range(low, high, false)) return kRange;
    return acquired(*relation, kRange);
  }

  Granularity lock_relation(RelationId id) {
    Relation* const relation = find_unless_locked(id);
    if (relation == nullptr) return kRelation;
    relation->add_whole(false);
    return acquired(*relation, kRelation);
  }

  // Coarsens the relations with the most locks, until an eighth of the weight has gone.
  void coarsen() {
    std::size_t most = 0;
    for (const Relation* each = used_; each != nullptr; each = each->next_used) {
      most = std::max(most, each->fine_locks());
    }
    if (most == 0) return lock_everything();
    const std::size_t enough = weight() - weight() / 8;
    for (Relation* each = used_; each != nullptr && weight() >= enough; each = each->next_used) {
      if (each->fine_locks() <= most / 2) continue;
      each->coarsen();
      count(shared_.budget_promotions);
      weigh(*each);
    }
  }

  void release(const Remnant& remnant) {
    remove_relations(remnant);
    table_.slots().remove_copies(shared_, remnant);
    if (std::exchange(has_everything_, false)) [[unlikely]] {
      table_.everything().remove(Point(), tag_of(slot_, true), remnant);
    }
    if (relations_.size() > kRecentRelations || bytes_ > table_.budget().share()) drop_records();
  }

  void drop_records() {
    decltype(relations_)().swap(relations_);
    forget_recent();
    set_bytes(0);
  }

 private:
  struct Relation : Locks {
    using Locks::Locks;

    bool is_used = false;
    Relation* next_used = nullptr;
    std::size_t counted = 0;         // Its part of `bytes_`.
    std::size_t counted_shared = 0;  // Its part of `shared_bytes_`.
  };

  // With its place in `relations_`.
  static constexpr std::size_t kRelationBytes = heap_bytes(sizeof(Relation) + 16) + 16;

  struct Recent {
    RelationId id;
    Relation* relation;
  };

  static void count(AtomicU64<Policy>& counter) { counter.fetch_add(1, std::memory_order_relaxed); }

  void forget_recent() {
    for (std::size_t line = 0; line < kRecentRelations; ++line) {
      recent_[line] = {never_in(line), nullptr};
    }
  }

  Relation* find_unless_locked(RelationId id) {
    if (has_everything_) return nullptr;
    const Recent& recent = recent_[line_of(id)];
    Relation& relation = recent.id == id ? *recent.relation : find_slowly(id);
    if (!std::exchange(relation.is_used, true)) {
      relation.next_used = std::exchange(used_, &relation);
    }
    return relation.is_locked() ? nullptr : &relation;
  }

  [[gnu::noinline]] Relation& find_slowly(RelationId id) {
    const auto [entry, is_new] = relations_.try_emplace(id, table_, id, slot_);
    if (is_new) weigh(entry->second);
    recent_[line_of(id)] = {id, &entry->second};
    return entry->second;
  }

  [[gnu::noinline]] Granularity acquired(Relation& relation, Granularity kind) {
    weigh(relation);
    return promote_if_due(relation, kind);
  }

  Granularity promote_if_due(Relation& relation, Granularity kind) {
    ++acquisitions_;
    if (relation.fine_locks() <= table_.options().max_locks_per_relation) [[likely]] {
      return kind;
    }
    relation.add_whole(true);
    count(shared_.promotions);
    ++acquisitions_;
    weigh(relation);
    return kRelation;
  }

  void weigh(Relation& relation) {
    const std::size_t shared = relation.shared_bytes();
    shared_bytes_ += shared - std::exchange(relation.counted_shared, shared);
    const std::size_t own = kRelationBytes + relation.bytes();
    if (own != relation.counted) set_bytes(bytes_ + own - std::exchange(relation.counted, own));
  }

  void set_bytes(std::size_t bytes) {
    bytes_ = bytes;
    account_.set(bytes);
    shared_.bytes.store(bytes, std::memory_order_relaxed);
  }

  void remove_relations(const Remnant& remnant) {
    for (; used_ != nullptr; used_ = used_->next_used) {
      used_->remove_all(remnant);
      used_->is_used = false;
      weigh(*used_);
    }
  }

  // The last step, for a holder whose relations alone are too many.
  void lock_everything() {
    if (std::ranges::any_of(relations_, [](auto& entry) { return entry.second.is_locked(); })) {
      table_.everything().add(Point(), tag_of(slot_, true));
      has_everything_ = true;
      count(shared_.budget_promotions);
    }
    remove_relations({});
    drop_records();
  }

  std::array<Recent, kRecentRelations> recent_{};  // A cache of `relations_`.
  Table& table_;
  typename Table::Slots::Slot& shared_;
  std::uint32_t slot_;
  bool has_everything_ = false;
  std::uint64_t acquisitions_ = 0;
  std::size_t bytes_ = 0;
  std::size_t shared_bytes_ = 0;
  Account<Policy> account_;
  Relation* used_ = nullptr;                            // A list of those that may have a lock.
  std::unordered_map<RelationId, Relation> relations_;  // A few stay between transactions.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_RECORDS_H_

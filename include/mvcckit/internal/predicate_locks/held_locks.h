// The private half of the predicate locks: what one holder has, and when that gets coarser.
//
// Whatever is recorded here is in the shared table too, because only this class takes a holder's
// locks out of it. So a read that is covered here need not look there. Not thread-safe.
//
// Room for a record is made before its lock enters the table. So after an exception the converse
// still holds too, and `release` finds every lock.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_HELD_LOCKS_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_HELD_LOCKS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/padding.h"
#include "mvcckit/internal/base/stable_hash.h"
#include "mvcckit/internal/predicate_locks/lock_index.h"
#include "mvcckit/internal/predicate_locks/lock_table.h"
#include "mvcckit/internal/predicate_locks/safe_table.h"
#include "mvcckit/internal/predicate_locks/small_first.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

template <class Key, class Policy, class Lock>
class alignas(kPadding) HeldLocks {
  using enum Granularity;
  using Table = LockTable<Key, Policy, Lock>;

 public:
  HeldLocks(Table& table, std::uint32_t slot) : table_(table), slot_(slot) { forget_recent(); }
  HeldLocks(const HeldLocks&) = delete;
  HeldLocks& operator=(const HeldLocks&) = delete;

  ~HeldLocks() {
    release({});
    table_.close_slot(slot_);
  }

  std::uint32_t slot() const { return slot_; }
  std::uint64_t acquisitions() const { return acquisitions_; }

  // Changes at each `release`, by a number that is unlike any difference of two pages.
  std::uint64_t epoch() const { return epoch_; }

  // False if it is not sure.
  bool is_quickly_known_locked(RelationId id) const { return recent_[line_of(id)].locked == id; }

  [[gnu::flatten]] Granularity lock_tuple(RelationId id, const KeyView<Key>& key, PageId page) {
    if (is_quickly_known_locked(id)) return kRelation;
    Relation& relation = find(id);
    if (relation.last_locked_page == page) return kPage;
    const std::uint64_t hash = table_.hash_of(key);
    if (relation.tuples.contains({hash, page})) return kTuple;
    return lock_new_tuple(relation, key, hash, page);
  }

  void lock_page(RelationId id, PageId page) {
    check_page(page);
    Relation& relation = find(id);
    if (!relation.locked && !relation.has(page)) add_page(relation, page);
  }

  void lock_range(RelationId id, const KeyRange<Key>& range) {
    Relation& relation = find(id);
    if (relation.locked) return;
    const Bound low{id, range.low, range.low && !range.includes_low};
    const Bound high{id, range.high, !range.high || range.includes_high};
    if (!CutOrder()(low, high)) return;
    auto first = relation.ranges.upper_bound(low);
    if (first != relation.ranges.begin() && !CutOrder()(std::prev(first)->second, low)) --first;
    const auto last = relation.ranges.upper_bound(high);

    // The ranges from `first` to `last` touch the new one, and become one with it.
    const bool has_low = first != last && !CutOrder()(low, first->first);
    const bool has_high = first != last && !CutOrder()(std::prev(last)->second, high);
    if (has_low && has_high && std::next(first) == last) return;
    Ranges merged;
    merged.emplace(has_low ? first->first : low, has_high ? std::prev(last)->second : high);
    if (table_.ranges(id).try_add({low, high}, slot_) == Added::kNoRoom) {
      return add_relation(relation);
    }
    relation.ranges.insert(relation.ranges.erase(first, last), merged.extract(merged.begin()));
    count(relation);
  }

  void lock_relation(RelationId id) {
    if (Relation& relation = find(id); !relation.locked) add_relation(relation);
  }

  void release(const Stamp& stamp) {
    for (; used_ != nullptr; used_ = used_->next_used) {
      Relation& relation = *used_;
      remove_fine_locks(relation, stamp);
      if (relation.locked) {
        table_.relations(relation.id).remove_for_good(point_of(relation.id), slot_, stamp);
        recent_[line_of(relation.id)].locked = never_in(line_of(relation.id));
      }
      relation.locked = relation.used = false;
    }
    table_.remove_copies(slot_, stamp);
    if (batches_ != 0) table_.return_batches(std::exchange(batches_, 0));
    epoch_ += 0x9e3779b97f4a7c15U;
    if (relations_.size() > kRelationsKept) {
      decltype(relations_)().swap(relations_);
      forget_recent();
    }
  }

 private:
  using Bound = Cut<std::optional<Key>>;
  using Ranges = std::map<Bound, Bound, CutOrder>;  // From low to high. No two touch.
  using Tuple = std::pair<std::uint64_t, PageId>;   // A key's hash, and where it was read.

  static constexpr std::size_t kRecent = 16;
  static constexpr std::size_t kRelationsKept = 16;  // Between transactions, to spare allocations.

  // The key has been hashed once, which is enough.
  struct TupleHash {
    std::size_t operator()(const Tuple& tuple) const {
      return static_cast<std::size_t>(tuple.first + static_cast<std::uint64_t>(tuple.second) * 129);
    }
  };

  struct Page {
    bool locked = false;
    std::uint64_t moves = 0;  // The table's `page_moves` when the first of `tuples` was read.
    absl::InlinedVector<std::uint64_t, 4> tuples;
  };

  struct Relation {
    bool has(PageId page) const {
      const auto found = pages.find(page);
      return found != pages.end() && found->second.locked;
    }

    Page& record_of(PageId page) {
      const auto found = pages.find(page);
      return (found != pages.end() ? found : pages.add(page, Page()))->second;
    }

    bool has_in_a_range(const KeyView<Key>& key) const {
      const Cut<const KeyView<Key>*> cut{id, std::addressof(key), false};
      const auto next = ranges.upper_bound(cut);
      return next != ranges.begin() && CutOrder()(cut, std::prev(next)->second);
    }

    std::size_t records() const { return tuples.size() + locked_pages + ranges.size(); }

    std::optional<PageId> last_locked_page;
    SmallFirstSet<Tuple, TupleHash> tuples;
    RelationId id{};
    bool locked = false;  // As a whole, and then it has no other locks.
    bool hash_on_two_pages = false;
    bool used = false;
    Relation* next_used = nullptr;
    std::size_t locked_pages = 0;
    std::size_t counted = 0;  // Its share of `records_`.
    SafeTable<absl::flat_hash_map<PageId, Page, StableHash>> pages;
    Ranges ranges;
  };

  // A direct-mapped cache of `relations_`.
  struct Recent {
    RelationId locked;  // `id` if that is locked as a whole, and else one that is never here.
    RelationId id;
    Relation* relation;
  };

  static std::size_t line_of(RelationId id) { return static_cast<std::size_t>(id) % kRecent; }
  static RelationId never_in(std::size_t line) { return RelationId{line + 1}; }

  void forget_recent() {
    for (std::size_t line = 0; line < kRecent; ++line) {
      recent_[line] = {never_in(line), never_in(line), nullptr};
    }
  }

  Relation& find(RelationId id) {
    const Recent& recent = recent_[line_of(id)];
    return recent.id == id ? *recent.relation : find_slowly(id);
  }

  [[gnu::noinline]] Relation& find_slowly(RelationId id) {
    Relation& relation = relations_[id];
    relation.id = id;
    recent_[line_of(id)] = {relation.locked ? id : never_in(line_of(id)), id, &relation};
    return relation;
  }

  [[gnu::noinline]] Granularity lock_new_tuple(Relation& relation, const KeyView<Key>& key,
                                               std::uint64_t hash, PageId page) {
    if (relation.locked) return kRelation;
    if (relation.locked_pages != 0 && relation.has(page)) {
      relation.last_locked_page = page;
      return kPage;
    }
    if (!relation.ranges.empty() && relation.has_in_a_range(key)) return kRange;

    const Point point{relation.id, hash};
    Page* const record = page != kNoPage ? &relation.record_of(page) : nullptr;
    Added added = Added::kNoRoom;
    if (record == nullptr || record->tuples.size() < table_.options().max_tuples_per_page) {
      relation.tuples.make_room();
      if (record != nullptr) make_room(record->tuples, record->tuples.size() + 1);
      added = table_.tuples(point).try_add(point, slot_);
    }
    if (added == Added::kNoRoom) {
      record != nullptr ? add_page(relation, page) : add_relation(relation);
      return relation.locked ? kRelation : kPage;
    }
    relation.hash_on_two_pages |= added == Added::kAgain;
    relation.tuples.insert({hash, page});
    if (record != nullptr) {
      if (record->tuples.empty()) record->moves = table_.page_moves();
      record->tuples.push_back(hash);
    }
    count(relation);
    return relation.locked ? kRelation : kTuple;
  }

  [[gnu::noinline]] void add_page(Relation& relation, PageId page) {
    const Point point = point_of(relation.id, page);
    Page& record = relation.record_of(page);
    if (table_.pages(point).try_add(point, slot_) == Added::kNoRoom) return add_relation(relation);
    // The tuple locks must stay if they may stand for keys on other pages too.
    if (record.moves == table_.page_moves() && !relation.hash_on_two_pages) {
      for (const std::uint64_t hash : record.tuples) {
        table_.tuples({relation.id, hash}).remove({relation.id, hash}, slot_, {});
        relation.tuples.erase({hash, page});
      }
    }
    record.tuples.clear();
    record.locked = true;
    ++relation.locked_pages;
    count(relation);
  }

  [[gnu::noinline]] void add_relation(Relation& relation) {
    table_.relations(relation.id).add(point_of(relation.id), slot_);
    remove_fine_locks(relation, {});
    relation.locked = true;
    recent_[line_of(relation.id)] = {relation.id, relation.id, &relation};
    count(relation);
  }

  // After each new lock.
  void count(Relation& relation) {
    ++acquisitions_;
    if (!std::exchange(relation.used, true)) relation.next_used = std::exchange(used_, &relation);
    records_ += relation.records() - relation.counted;
    relation.counted = relation.records();
    if (relation.counted > table_.options().max_locks_per_relation ||
        (records_ > (1 + batches_) * Table::kBatch && !try_take_batch())) [[unlikely]] {
      add_relation(relation);
    }
  }

  [[gnu::noinline]] bool try_take_batch() {
    if (!table_.try_take_batch()) return false;
    ++batches_;
    return true;
  }

  void remove_fine_locks(Relation& relation, const Stamp& stamp) {
    const RelationId id = relation.id;
    records_ -= std::exchange(relation.counted, 0);
    relation.hash_on_two_pages = false;
    relation.tuples.drain([&](const Tuple& tuple) {
      const Point point{id, tuple.first};
      table_.tuples(point).remove(point, slot_, stamp);
    });
    if (!relation.pages.empty() || !relation.ranges.empty()) {
      remove_pages_and_ranges(relation, stamp);
    }
  }

  [[gnu::noinline]] void remove_pages_and_ranges(Relation& relation, const Stamp& stamp) {
    for (const auto& [page, record] : relation.pages) {
      const Point point = point_of(relation.id, page);
      if (record.locked) table_.pages(point).remove(point, slot_, stamp);
    }
    relation.pages.clear();
    relation.locked_pages = 0;
    relation.last_locked_page.reset();
    for (const auto& [low, high] : relation.ranges) {
      table_.ranges(relation.id).remove({low, high}, slot_, stamp);
    }
    relation.ranges.clear();
  }

  std::array<Recent, kRecent> recent_{};
  Table& table_;
  std::uint32_t slot_;
  std::uint64_t acquisitions_ = 0;
  std::uint64_t epoch_ = 0;
  std::size_t records_ = 0;
  std::size_t batches_ = 0;   // Taken from the table, for `records_`.
  Relation* used_ = nullptr;  // A list of those with a lock.
  std::unordered_map<RelationId, Relation> relations_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_HELD_LOCKS_H_

// The private half of the predicate locks: what one holder has, and when that gets coarser.
//
// Whatever is recorded here is in the shared table too, because only this class takes a holder's
// locks out of it. So a read that is covered here need not look there. Not thread-safe.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_HELD_LOCKS_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_HELD_LOCKS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "mvcckit/internal/base/padding.h"
#include "mvcckit/internal/predicate_locks/lock_index.h"
#include "mvcckit/internal/predicate_locks/lock_table.h"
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

  Granularity lock_tuple(RelationId id, const Key& key, PageId page) {
    if (is_quickly_known_locked(id)) return kRelation;
    Relation& relation = find(id);
    if (relation.last_locked_page == page) return kPage;
    const std::uint64_t hash = hash_of(key);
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
    Span<Key> span{{id, range.low, range.low && !range.includes_low},
                   {id, range.high, !range.high || range.includes_high}};
    if (relation.locked || !CutOrder()(span.low, span.high)) return;
    if (const auto* end = relation.end_of_range_at(span.low); end && !CutOrder()(*end, span.high)) {
      return;
    }
    if (table_.ranges(id).try_add(span, slot_) == Added::kNoRoom) return add_relation(relation);
    relation.merge(std::move(span));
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
      relations_.clear();
      forget_recent();
    }
  }

 private:
  using Bound = Cut<std::optional<Key>>;

  static constexpr std::size_t kRecent = 16;
  static constexpr std::size_t kRelationsKept = 16;  // Between transactions, to spare allocations.

  struct Tuple {
    bool operator==(const Tuple&) const = default;
    std::uint64_t hash;
    PageId page;
  };

  struct TupleHash {
    std::size_t operator()(const Tuple& tuple) const {
      return static_cast<std::size_t>(tuple.hash + static_cast<std::uint64_t>(tuple.page) * 129);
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

    // The end of the range that holds what comes just after `cut`, or null.
    const Bound* end_of_range_at(const auto& cut) const {
      const auto next = ranges.upper_bound(cut);
      if (next == ranges.begin()) return nullptr;
      const Bound& end = std::prev(next)->second;
      return CutOrder()(cut, end) ? &end : nullptr;
    }

    void merge(Span<Key> span) {
      auto range = ranges.upper_bound(span.low);
      if (range != ranges.begin() && !CutOrder()(std::prev(range)->second, span.low)) {
        span.low = (--range)->first;
      }
      for (; range != ranges.end() && !CutOrder()(span.high, range->first);
           range = ranges.erase(range)) {
        if (CutOrder()(span.high, range->second)) span.high = range->second;
      }
      ranges.emplace_hint(range, std::move(span.low), std::move(span.high));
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
    absl::flat_hash_map<PageId, Page> pages;
    absl::btree_map<Bound, Bound, CutOrder> ranges;  // From low to high. No two touch.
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

  [[gnu::noinline]] Granularity lock_new_tuple(Relation& relation, const Key& key,
                                               std::uint64_t hash, PageId page) {
    if (relation.locked) return kRelation;
    if (relation.locked_pages != 0 && relation.has(page)) {
      relation.last_locked_page = page;
      return kPage;
    }
    if (!relation.ranges.empty() &&
        relation.end_of_range_at(Cut<const Key*>{relation.id, &key, false})) {
      return kRange;
    }

    const Point point{relation.id, hash};
    const bool has_page = page != kNoPage;
    const bool page_is_full =
        has_page && tuples_on(relation, page) >= table_.options().max_tuples_per_page;
    const Added added = page_is_full ? Added::kNoRoom : table_.tuples(point).try_add(point, slot_);
    if (added == Added::kNoRoom) {
      has_page ? add_page(relation, page) : add_relation(relation);
      return relation.locked ? kRelation : kPage;
    }
    relation.hash_on_two_pages |= added == Added::kAgain;
    relation.tuples.insert({hash, page});
    if (has_page) {
      Page& record = relation.pages[page];
      if (record.tuples.empty()) record.moves = table_.page_moves();
      record.tuples.push_back(hash);
    }
    count(relation);
    return relation.locked ? kRelation : kTuple;
  }

  static std::size_t tuples_on(const Relation& relation, PageId page) {
    const auto found = relation.pages.find(page);
    return found == relation.pages.end() ? 0 : found->second.tuples.size();
  }

  [[gnu::noinline]] void add_page(Relation& relation, PageId page) {
    const Point point = point_of(relation.id, page);
    if (table_.pages(point).try_add(point, slot_) == Added::kNoRoom) return add_relation(relation);
    Page& record = relation.pages[page];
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
      table_.tuples({id, tuple.hash}).remove({id, tuple.hash}, slot_, stamp);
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
    if (relation.pages.capacity() > 7) relation.pages.rehash(0);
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
  absl::node_hash_map<RelationId, Relation> relations_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_HELD_LOCKS_H_

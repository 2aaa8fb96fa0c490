// One holder of predicate locks, as its own thread sees it: what it has locked, and when its next
// locks get coarser.
//
// A promotion leaves the finer locks in place until the transaction ends, so no search can miss a
// lock that moves. Room for a record is made before its lock is taken, and the record is written
// after. So after an exception the holder can retire every lock, and believes in none that it
// lacks.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_HELD_LOCKS_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_HELD_LOCKS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/buckets.h"
#include "mvcckit/internal/predicate_locks/key_prefix.h"
#include "mvcckit/internal/predicate_locks/known_locks.h"
#include "mvcckit/internal/predicate_locks/known_ranges.h"
#include "mvcckit/internal/predicate_locks/lock_table.h"
#include "mvcckit/internal/predicate_locks/seats.h"
#include "mvcckit/internal/predicate_locks/target.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

// Empties a vector, and gives back its memory if a large transaction has grown it.
template <class T>
[[gnu::always_inline]] inline void reuse(std::vector<T>& vector) {
  vector.capacity() * sizeof(T) > 4096 ? void(vector = std::vector<T>()) : vector.clear();
}

template <class Key, class Policy>
class alignas(kPadding) HeldLocks {
  using enum Granularity;
  using Table = LockTable<Key, Policy>;
  using Prefix = KeyPrefix<Key>;
  using Counter = typename Seats<Policy>::Counter;

 public:
  using Claim = typename Seats<Policy>::Owners::Claim;

  HeldLocks(Table& table, Claim claim) : table_(table), claim_(std::move(claim)) {
    hand_.share = table.share();
    forget_relations(/*frees_records=*/false);
    become(table.seats().holder(table.seats().seat_of(claim_)));
  }
  HeldLocks(const HeldLocks&) = delete;
  HeldLocks& operator=(const HeldLocks&) = delete;

  ~HeldLocks() {
    if (claim_.is_mine()) release(0, 0);
  }

  // False in a child of `fork` if the table is shared, and after a reclaim.
  bool is_mine() const { return claim_.is_mine(); }
  [[gnu::always_inline]] void check_mine() const {
    if (!claim_.is_plainly_mine()) [[unlikely]] {
      claim_.data("a session");
    }
  }

  const Hand& hand() const { return hand_; }
  std::uint32_t seat() const { return hand_.holder.seat; }
  std::uint64_t acquisitions() const { return acquisitions_; }
  std::size_t entries() const { return hand_.entries.size(); }

  // Changes at each `release`, by a number that is unlike any difference of two pages.
  std::uint64_t epoch() const { return epoch_; }

  // False if it is not sure.
  bool is_quickly_known_locked(RelationId id) const { return locked_[line_of(id)] == id; }

  // Each returns the kind of lock that now covers its target.

  [[gnu::always_inline]] Granularity lock_tuple(RelationId id, const KeyView<Key>& key,
                                                PageId page) {
    return is_quickly_known_locked(id) ? kRelation : lock_tuple_in(id, key, page);
  }

  Granularity lock_page(RelationId id, PageId page) {
    check_page(page);
    Relation& relation = record_of(id);
    if (relation.is_locked) return covered_whole(id);
    return has_page(relation, id, page) ? kPage
                                        : add_page(relation, id, page, /*is_promoted=*/false);
  }

  // Inlined into a caller that leaves a bound empty, it draws a false warning from GCC.
  [[gnu::noinline]] Granularity lock_range(RelationId id, const KeyRange<Key>& range) {
    if (range.low && range.high &&
        (range.includes_low && range.includes_high ? *range.high < *range.low
                                                   : !(*range.low < *range.high)))
      return kRange;
    Relation& relation = record_of(id);
    if (relation.is_locked) return covered_whole(id);
    Span span{range.low ? Prefix(*range.low) : Prefix(),
              range.high ? Prefix(*range.high) : Prefix::greatest()};
    if (span.high < span.low)
      misuse("lock_range: sort_prefix() does not have the order of the keys");
    if constexpr (Prefix::kDepths != 0) {
      if (range.low && !range.includes_low && !span.low.exclude_as_low()) return kRange;
      if (range.high && !range.includes_high && !span.high.exclude_as_high()) return kRange;
    }
    return span.high < span.low ? kRange : add_range(relation, id, span);
  }

  Granularity lock_relation(RelationId id) {
    Relation& relation = record_of(id);
    return relation.is_locked ? covered_whole(id) : add_whole(relation, id, std::nullopt);
  }

  // False only if it is sure that no lock of this holder covers the key.
  [[gnu::noinline]] bool may_cover(RelationId id, const KeyView<Key>& key) {
    const Relation& relation = record_of(id);
    return relation.is_locked || relation.has_pages || relation.shortages != 0 ||
           (!relation.ranges.is_empty() && relation.ranges.has(Prefix(key))) ||
           relation.ranges.has_forgotten() || hand_.may_have ||
           known_.get(table_.tuple(id, key)) != 0;
  }

  void disown() { claim_.disown(); }

  // SSI's two kinds of entry. The caller retires an xid's own, unless that is kNoRoom.

  void lock_miss(std::uint64_t xid) {
    const Target target = Target::of(Target::kMiss, 0, xid);
    if (!has_everything_ && known_.get(target) == 0 && add_known({target}) == kNoRoom)
      lock_everything();
  }

  [[gnu::always_inline]] Place hold_xid(std::uint64_t xid) {
    const Place place = table_.tree().hold(hand_, {Target::of(Target::kXid, 0, xid), xid});
    if (place == kNoRoom)
      table_.seats().mark(hand_.holder, Target::of(Target::kAllXids, RelationId{}));
    return place;
  }

  // Retires every lock at `time`, or frees it if that is zero. A `name` of zero is not kept. Its
  // orphans count as retired at `orphans_at`, if that is later.
  void release(std::uint64_t time, std::uint64_t name, std::uint64_t orphans_at = 0) {
    table_.buckets().allow(std::max(time, orphans_at));
    auto& buckets = table_.buckets();
    for (const Place place : hand_.entries)
      buckets.retire(place, time, name != 0 ? std::optional(name) : std::nullopt);
    table_.seats().take_copies(seat(),
                               [&](Place place) { buckets.retire_copy(place, hand_.stamp, time); });
    become(table_.seats().end(hand_.holder, std::max(time, orphans_at)));
    const bool was_large = hand_.entries.size() > 256 || relations_.size() > kMostKept;
    reuse(hand_.entries);
    known_.clear();
    pages_.clear();
    hand_.may_have = false;
    epoch_ += 0x9e3779b97f4a7c15U;
    if (std::exchange(any_locked_, false) || was_large) [[unlikely]] {
      forget_relations(was_large);
    }
  }

 private:
  static constexpr std::size_t kLines = 16;     // Of the two direct-mapped caches of relations.
  static constexpr std::size_t kMostKept = 64;  // Records of relations, between transactions.

  using Span = typename KnownRanges<Prefix>::Span;

  struct Relation {
    // The rest is from an earlier transaction unless this is the holder's.
    std::uint64_t epoch = 0;
    std::size_t locks = 0;  // As `max_locks_per_relation` counts them.
    bool is_locked = false;
    bool has_pages = false;
    // How often the table has had no room. From then on, one range takes in every further key. Each
    // further time it moves to wider cells, which lie elsewhere in the table.
    std::uint8_t shortages = 0;
    KnownRanges<Prefix> ranges = {};
  };

  struct Recent {
    RelationId id;
    Relation* relation;
  };

  static std::size_t line_of(RelationId id) { return static_cast<std::size_t>(id) % kLines; }

  void become(const Holder& holder) {
    hand_.holder = holder;
    hand_.stamp = table_.seats().stamp(holder);
  }

  [[gnu::noinline]] void forget_relations(bool frees_records) {
    if (frees_records) decltype(relations_)().swap(relations_);
    has_everything_ = false;
    for (std::size_t line = 0; line < kLines; ++line) {
      recent_[line].id = locked_[line] = RelationId{line + 1};  // Which belongs to another line.
    }
  }

  [[gnu::always_inline]] Relation& record_of(RelationId id) {
    const Recent& recent = recent_[line_of(id)];
    if (recent.id == id && recent.relation->epoch == epoch_) [[likely]] {
      return *recent.relation;
    }
    return start_on(id);
  }

  [[gnu::noinline]] Relation& start_on(RelationId id) {
    Recent& recent = recent_[line_of(id)];
    if (recent.id != id) recent = {id, &relations_[id]};
    Relation& relation = *recent.relation;
    if (relation.epoch == epoch_) return relation;
    table_.seats().mark(hand_.holder, Target::of(Target::kAnyPart, id));
    relation.epoch = epoch_;
    relation.locks = 0;
    relation.is_locked = has_everything_;
    relation.has_pages = false;
    relation.shortages = 0;
    relation.ranges.clear();
    return relation;
  }

  Granularity covered_whole(RelationId id) {
    locked_[line_of(id)] = id;
    any_locked_ = true;
    return kRelation;
  }

  bool has_page(const Relation& relation, RelationId id, PageId page) const {
    return relation.has_pages && pages_.get(page_target(id, page)) == kKnownLocked;
  }

  [[gnu::noinline]] Granularity lock_tuple_in(RelationId id, const KeyView<Key>& key, PageId page) {
    Relation& relation = record_of(id);
    if (relation.is_locked) return covered_whole(id);
    if (has_page(relation, id, page)) return kPage;
    const Target target = table_.tuple(id, key);
    return known_.get(target) != 0 ? kTuple : add_tuple(relation, id, key, page, target.hash);
  }

  [[gnu::noinline, gnu::flatten]] Granularity add_tuple(Relation& relation, RelationId id,
                                                        const KeyView<Key>& key, PageId page,
                                                        std::uint64_t hash) {
    if (!relation.ranges.is_empty()) {
      const Prefix prefix(key);
      if (relation.shortages != 0) return add_range(relation, id, {prefix, prefix});
      if (relation.ranges.has(prefix)) return kRange;
    }
    std::uint64_t on_page = 0;
    if (page != kNoPage) {
      hand_.may_have |= !pages_.make_room();
      on_page = pages_.get(page_target(id, page));
      if (on_page >= table_.options().max_tuples_per_page)
        return add_page(relation, id, page, /*is_promoted=*/true);
    }
    const Place place = add_known({.target = {hash, 0, Target::kTuple}, .may_yield = true});
    if (place == kNoRoom)
      return coarsen(relation), add_range(relation, id, {Prefix(key), Prefix(key)});
    if (place == kHadAlready) return kTuple;
    if (page != kNoPage) pages_.set(page_target(id, page), std::min(on_page + 1, kKnownLocked - 1));
    return acquired(relation, id, kTuple);
  }

  [[gnu::noinline]] Granularity add_page(Relation& relation, RelationId id, PageId page,
                                         bool is_promoted) {
    const Target target = page_target(id, page);
    hand_.may_have |= !pages_.make_room();
    check_mine();
    table_.note_use(id, Table::kPages);
    table_.seats().mark(hand_.holder, Target::of(Target::kAnyPage, id));
    const Place place = add({.target = target, .is_promoted = is_promoted, .may_yield = true});
    if (place == kNoRoom) return add_whole(relation, id, Counter::kBudgetPromotions);
    relation.has_pages = true;
    relation.locks -= std::min(static_cast<std::size_t>(pages_.get(target)), relation.locks);
    pages_.set(target, kKnownLocked);
    if (place == kHadAlready) return kPage;
    if (is_promoted) table_.seats().count(seat(), Counter::kPromotions);
    return acquired(relation, id, kPage);
  }

  // It becomes one with the ranges that it touches.
  [[gnu::noinline]] Granularity add_range(Relation& relation, RelationId id, Span span) {
    if constexpr (Prefix::kDepths == 0) return add_whole(relation, id, Counter::kPromotions);
    const bool is_coarse = relation.shortages != 0;
    const std::span<const Span> joined = relation.ranges.touching(span, /*all=*/is_coarse);
    if (!joined.empty()) {
      if (joined.front().has(span)) return kRange;
      span = {std::min(span.low, joined.front().low), std::max(span.high, joined.back().high)};
    }
    bool fits = true;
    const auto lock = [&](std::size_t depth, const Target& cell, Offsets offsets) {
      table_.note_use(id, Table::kFirstDepth + depth);
      fits = fits && add({cell, offsets.word(), is_coarse, !joined.empty(), !is_coarse}) != kNoRoom;
    };
    span.low.cover(id, span.high, relation.shortages - std::size_t{is_coarse}, lock);
    if (!fits && relation.shortages == 4)
      return add_whole(relation, id, Counter::kBudgetPromotions);
    if (!fits) return coarsen(relation), add_range(relation, id, span);
    relation.locks -= std::min(joined.size(), relation.locks);
    relation.ranges.replace(joined, span);
    return acquired(relation, id, kRange);
  }

  void coarsen(Relation& relation) {
    relation.ranges.clear();
    if (relation.shortages++ == 0) table_.seats().count(seat(), Counter::kBudgetPromotions);
  }

  Granularity acquired(Relation& relation, RelationId id, Granularity kind) {
    ++acquisitions_;
    return ++relation.locks <= table_.options().max_locks_per_relation
               ? kind
               : add_whole(relation, id, Counter::kPromotions);
  }

  [[gnu::noinline]] Granularity add_whole(Relation& relation, RelationId id,
                                          std::optional<Counter> promotion) {
    table_.note_use(id, Table::kWhole);
    // A holder of very many relations must not take all the room with them.
    const bool may_yield = relations_.size() > kMostKept;
    if (add({.target = Target::of(Target::kRelation, id),
             .is_promoted = promotion.has_value(),
             .may_yield = may_yield}) == kNoRoom)
      lock_everything();
    if (promotion) table_.seats().count(seat(), *promotion);
    ++acquisitions_;
    relation.is_locked = true;
    return covered_whole(id);
  }

  [[gnu::noinline]] void lock_everything() {
    table_.seats().mark(hand_.holder, Target::of(Target::kAllLocks, RelationId{}));
    table_.seats().count(seat(), Counter::kBudgetPromotions);
    has_everything_ = any_locked_ = true;
    for (auto& entry : relations_) entry.second.is_locked = true;
  }

  [[gnu::always_inline]] Place add(const Request& request) {
    check_mine();
    make_room(hand_.entries);
    const Place place = table_.tree().hold(hand_, request);
    if (place != kNoRoom && place != kHadAlready) hand_.entries.push_back(place);
    return place;
  }

  [[gnu::always_inline]] Place add_known(const Request& request) {
    if (!known_.make_room()) hand_.may_have = true;
    const Place place = add(request);
    if (place != kNoRoom) known_.set(request.target, kKnownLocked);
    return place;
  }

  std::array<RelationId, kLines> locked_{};  // Some of those that are locked whole.
  std::uint64_t epoch_ = 1;
  KnownLocks<1 << 10> known_;  // Tuples and xids.
  KnownLocks<1 << 14> pages_;
  Table& table_;
  Hand hand_;
  std::uint64_t acquisitions_ = 0;
  bool any_locked_ = false;
  bool has_everything_ = false;
  Claim claim_;
  std::array<Recent, kLines> recent_{};  // Some of `relations_`.
  std::unordered_map<RelationId, Relation> relations_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_HELD_LOCKS_H_

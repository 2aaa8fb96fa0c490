// The two containers of predicate locks: by hash for tuples, pages and relations, and in key order
// for ranges. They have one interface, which LockPartition guards. Neither is thread-safe.
//
// An `add` that throws gives nobody a lock. Nothing else can run out of memory.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_INDEX_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_INDEX_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/predicate_locks/small_first.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

// What a retired lock leaves behind. A value of zero is none.
struct Stamp {
  void raise_to(const Stamp& other) {
    if (other.value > value) *this = other;
  }
  bool operator==(const Stamp&) const = default;

  std::uint64_t value = 0;
  std::uint64_t name = 0;
};

// What holding an entry costs, where each further holder of it costs one.
inline constexpr std::size_t kEntryWeight = 16;

// Who has read one target: its holders, and the newest of those that have retired.
struct Readers {
  // False if `holder` was here already.
  bool add(std::uint32_t holder) {
    if (!holders.empty()) return add_among_others(holder);
    holders.push_back(holder);
    return true;
  }

  [[gnu::noinline]] bool add_among_others(std::uint32_t holder) {
    const auto place = std::ranges::lower_bound(holders, holder);
    if (place != holders.end() && *place == holder) return false;
    holders.insert(place, holder);
    return true;
  }

  // False if `holder` was not here.
  bool remove(std::uint32_t holder, const Stamp& left_behind) {
    if (holders.size() == 1 && holders[0] == holder) [[likely]] {
      holders.pop_back();
    } else if (!remove_among_others(holder)) {
      return false;
    }
    stamp.raise_to(left_behind);
    return true;
  }

  [[gnu::noinline]] bool remove_among_others(std::uint32_t holder) {
    const auto place = std::ranges::lower_bound(holders, holder);
    if (place == holders.end() || *place != holder) return false;
    holders.erase(place);
    // A stamp can stay for long, and should not keep the memory of a crowd.
    if (holders.capacity() > 4 * holders.size()) if_memory_allows([&] { holders.shrink_to_fit(); });
    return true;
  }

  void clear() {
    holders.clear();
    stamp = {};
  }

  std::size_t weight() const { return holders.empty() ? 0 : kEntryWeight - 1 + holders.size(); }
  bool empty() const { return holders.empty() && stamp.value == 0; }
  bool operator==(const Readers&) const = default;

  absl::InlinedVector<std::uint32_t, 4> holders;  // Ascending.
  Stamp stamp;
};

// A relation, and a key's hash, a page, or zero for the whole relation.
using Point = std::pair<RelationId, std::uint64_t>;

class PointIndex {
 public:
  using Target = Point;
  using Map = NewestFirstMap<Point, Readers>;

  std::size_t size() const { return map_.size(); }

  // The weight of all entries.
  std::size_t held() const { return held_; }

  // Whether `add` would raise `held` by at most `room`.
  static bool fits(const Point& /*point*/, std::size_t room) { return room >= kEntryWeight; }

  // False if nothing changed. Nobody needs a stamp up to `forgotten`.
  bool add(const Point& point, std::uint32_t holder, std::uint64_t forgotten) {
    Readers& readers = find_or_add(point, forgotten);
    const std::size_t cost = readers.holders.empty() ? kEntryWeight : 1;
    if (!readers.add(holder)) return false;
    held_ += cost;
    return true;
  }

  void add(const Point& point, const Stamp& stamp) { find_or_add(point, 0).stamp.raise_to(stamp); }

  void remove(const Point& point, std::uint32_t holder, const Stamp& stamp) {
    Readers* const readers = map_.find(point);
    if (readers == nullptr) return;
    if (readers->remove(holder, stamp)) held_ -= readers->holders.empty() ? kEntryWeight : 1;
    if (readers->empty()) map_.erase(point);
  }

  void for_each(const Point& point, auto visit) {
    if (const Readers* const readers = map_.find(point)) visit(*readers);
  }

  void for_each(RelationId relation, auto visit) const {
    map_.for_each([&](const Point& point, const Readers& readers) {
      if (point.first == relation) visit(readers);
    });
  }

  // Calls `change` on each entry's stamp, and drops the entries that it leaves empty.
  void sweep(auto change) {
    map_.sweep([&](const Point& /*point*/, Readers& readers) { change(readers.stamp); });
  }

 private:
  Readers& find_or_add(const Point& point, std::uint64_t forgotten) {
    return map_.find_or_add(point, [=](const Readers& readers) {
      return readers.holders.empty() && readers.stamp.value <= forgotten;
    });
  }

  Map map_;
  std::size_t held_ = 0;
};

// The place just before or just after a key; without one, before or after all of a relation's keys.
// `MaybeKey` is an optional, or for a lookup a pointer.
template <class MaybeKey>
struct Cut {
  RelationId relation;
  MaybeKey key;
  bool after;
};

struct CutOrder {
  using is_transparent = void;

  template <class A, class B>
  bool operator()(const Cut<A>& a, const Cut<B>& b) const {
    if (a.relation != b.relation) return a.relation < b.relation;
    if (a.key && b.key) return a.after < b.after ? !(*b.key < *a.key) : *a.key < *b.key;
    const auto rank = [](const auto& cut) { return cut.key ? 1 : cut.after ? 2 : 0; };
    return rank(a) < rank(b);
  }
};

// The keys between two cuts of one relation.
template <class Key>
struct Span {
  const Cut<std::optional<Key>>& low;
  const Cut<std::optional<Key>>& high;
};

// Each entry has the readers of the keys from its cut to the next, so a probe is one lookup however
// the ranges overlap. No entry equals the one before it, except from an `add` that has thrown until
// the next sweep. The map is not abseil's B-tree, which is left broken by an exception.
template <class Key>
class RangeIndex {
 public:
  using Target = Span<Key>;
  using Map = std::map<Cut<std::optional<Key>>, Readers, CutOrder>;

  std::size_t size() const { return map_.size(); }
  std::size_t held() const { return held_; }

  bool fits(const Span<Key>& span, std::size_t room) const {
    auto entry = map_.upper_bound(span.low);
    std::size_t cost = kEntryWeight + before(entry).weight();
    for (; cost <= room && entry != map_.end() && CutOrder()(entry->first, span.high); ++entry) {
      cost += entry->second.holders.empty() ? kEntryWeight : 1;
    }
    return cost + before(entry).weight() <= room;
  }

  // `holder` does not hold all of `span` yet.
  bool add(const Span<Key>& span, std::uint32_t holder, std::uint64_t /*forgotten*/) {
    const auto high = split_at(span.high);
    const auto low = split_at(span.low);
    for (auto entry = low; entry != high; ++entry) {
      make_room(entry->second.holders, entry->second.holders.size() + 1);
    }
    change_from(low, span.high, [&](Readers& readers) { readers.add(holder); });
    return true;
  }

  // `holder` holds all of `span`, and nothing that touches it.
  void remove(const Span<Key>& span, std::uint32_t holder, const Stamp& stamp) {
    change_from(map_.find(span.low), span.high,
                [&](Readers& readers) { readers.remove(holder, stamp); });
  }

  void for_each(const Cut<const KeyView<Key>*>& key, auto visit) const {
    visit(before(map_.upper_bound(key)));
  }

  void for_each(RelationId relation, auto visit) const {
    auto entry = map_.lower_bound(Cut<const Key*>{relation, nullptr, false});
    for (; entry != map_.end() && entry->first.relation == relation; ++entry) visit(entry->second);
  }

  void sweep(auto change) {
    for (auto entry = map_.begin(); entry != map_.end(); entry = merge_back(entry)) {
      change(entry->second.stamp);
    }
  }

 private:
  using Iterator = typename Map::iterator;

  const Readers& before(typename Map::const_iterator entry) const {
    return entry == map_.begin() ? nobody_ : std::prev(entry)->second;
  }

  Iterator split_at(const Cut<std::optional<Key>>& cut) {
    const auto next = map_.lower_bound(cut);
    if (next != map_.end() && !CutOrder()(cut, next->first)) return next;
    const auto entry = map_.emplace_hint(next, cut, before(next));
    held_ += entry->second.weight();
    return entry;
  }

  // Drops `entry` if it equals the one before it. Returns the one after it.
  Iterator merge_back(Iterator entry) {
    if (entry->second != before(entry)) return std::next(entry);
    held_ -= entry->second.weight();
    return map_.erase(entry);
  }

  // There is an entry at `high`.
  void change_from(Iterator entry, const Cut<std::optional<Key>>& high, auto change) {
    for (; CutOrder()(entry->first, high); entry = merge_back(entry)) {
      held_ -= entry->second.weight();
      change(entry->second);
      held_ += entry->second.weight();
    }
    merge_back(entry);
  }

  Map map_;
  std::size_t held_ = 0;
  Readers nobody_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_INDEX_H_

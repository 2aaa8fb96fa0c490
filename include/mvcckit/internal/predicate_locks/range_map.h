// Any number of range locks, in key order. It has the members and the contracts of lock_index.h.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_RANGE_MAP_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_RANGE_MAP_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <optional>

#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/predicate_locks/budget.h"
#include "mvcckit/internal/predicate_locks/lock_index.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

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
class RangeMap {
 public:
  using Map = std::map<Cut<std::optional<Key>>, Readers, CutOrder>;

  explicit RangeMap(std::size_t bytes_per_key) : bytes_per_key_(bytes_per_key) {}

  std::size_t size() const { return map_.size(); }
  std::size_t remnants() const { return remnants_; }
  std::size_t bytes() const { return bytes_; }
  bool has_holders() const { return held_ != 0; }

  // Returns about how much memory that has taken in the lists of holders.
  [[gnu::noinline]] std::size_t add(const Span<Key>& span, std::uint32_t holder) {
    const auto high = split_at(span.high);
    const auto low = split_at(span.low);
    std::size_t listed = low->second.holders.size() + high->second.holders.size();
    for (auto entry = low; entry != high; ++entry, ++listed) {
      auto& holders = entry->second.holders;
      if (holders.size() < holders.capacity()) continue;
      const std::size_t before = entry->second.bytes();
      make_room(holders, holders.size() + 1);
      bytes_ += entry->second.bytes() - before;
    }
    change_from(low, span.high, [&](Readers& readers) { readers.add(holder); });
    return 2 * sizeof(holder) * listed;
  }

  // `holder` holds nothing that goes on beyond an end of `span`.
  [[gnu::noinline]] void remove(const Span<Key>& span, std::uint32_t holder,
                                const Remnant& remnant) {
    change_from(map_.lower_bound(span.low), span.high,
                [&](Readers& readers) { readers.remove(holder, remnant); });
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
      remnants_ -= entry->second.remnant.value != 0;
      change(entry->second.remnant);
      remnants_ += entry->second.remnant.value != 0;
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
    count_in(entry->second);
    bytes_ += bytes_of(entry->first);
    return entry;
  }

  // Drops `entry` if it equals the one before it. Returns the one after it.
  Iterator merge_back(Iterator entry) {
    if (entry->second != before(entry)) return std::next(entry);
    count_out(entry->second);
    bytes_ -= bytes_of(entry->first);
    return map_.erase(entry);
  }

  void change_from(Iterator entry, const Cut<std::optional<Key>>& high, auto change) {
    for (; entry != map_.end() && CutOrder()(entry->first, high); entry = merge_back(entry)) {
      count_out(entry->second);
      change(entry->second);
      count_in(entry->second);
    }
    if (entry != map_.end()) merge_back(entry);
  }

  std::size_t bytes_of(const Cut<std::optional<Key>>& cut) const {
    return kNodeBytes<Map> + bytes_owned(cut.key, bytes_per_key_);
  }

  void count_in(const Readers& readers) {
    held_ += !readers.holders.empty();
    remnants_ += readers.remnant.value != 0;
    bytes_ += readers.bytes();
  }

  void count_out(const Readers& readers) {
    held_ -= !readers.holders.empty();
    remnants_ -= readers.remnant.value != 0;
    bytes_ -= readers.bytes();
  }

  Map map_;
  std::size_t held_ = 0;  // Entries that have holders.
  std::size_t remnants_ = 0;
  std::size_t bytes_ = 0;
  std::size_t bytes_per_key_;
  Readers nobody_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_RANGE_MAP_H_

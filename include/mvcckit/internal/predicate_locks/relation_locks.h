// One holder's locks on one relation: its record of them, and their entries in the shared table.
//
// Whatever is recorded here is in the table too, because only this class takes a holder's locks out
// of it. Room for a record is made before its lock enters the table. So after an exception the
// converse still holds too, and `remove_all` finds every lock. Not thread-safe.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_RELATION_LOCKS_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_RELATION_LOCKS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/budget.h"
#include "mvcckit/internal/predicate_locks/lock_index.h"
#include "mvcckit/internal/predicate_locks/lock_table.h"
#include "mvcckit/internal/predicate_locks/range_index.h"
#include "mvcckit/internal/predicate_locks/safe_table.h"
#include "mvcckit/internal/predicate_locks/small_first.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

template <class Key, class Policy, class Lock>
class RelationLocks {
  using Table = LockTable<Key, Policy, Lock>;

 public:
  using Bound = Cut<std::optional<Key>>;

  RelationLocks(Table& table, RelationId id, std::uint32_t slot)
      : id_(id), table_(table), slot_(slot) {}

  RelationId id() const { return id_; }
  bool is_locked() const { return whole_.has_value(); }
  std::size_t fine_locks() const { return tuples_.size() + locked_pages_ + ranges_.size(); }

  // What the records have on the heap.
  std::size_t bytes() const {
    const std::size_t declared = table_.budget().bytes_per_key();
    const bool lists_spill = table_.options().max_tuples_per_page > 4;
    return tuples_.bytes() + pages_.bytes() + ranges_bytes_ + bytes_owned(least_, declared) +
           bytes_owned(greatest_, declared) + (lists_spill ? 16 * tuples_.size() : 0);
  }

  // About what the locks take in the table.
  std::size_t shared_bytes() const {
    return (tuples_.size() + locked_pages_) * PointIndex::Map::kEntryBytes + 2 * ranges_bytes_ +
           crowd_bytes_;
  }

  bool was_last_found_locked(PageId page) const { return last_locked_page_ == page; }

  bool has_tuple(const KeyView<Key>& key, std::uint64_t hash, PageId page) {
    if (!tuples_.contains({hash, page})) return false;
    // The lock may be that of another key with this hash, and a coarser one must cover both.
    if constexpr (!Table::kHashIsUnique) widen_hull(key);
    return true;
  }

  bool has_page(PageId page) {
    if (locked_pages_ == 0) return false;
    const auto found = pages_.find(page);
    if (found == pages_.end() || !found->second.tag) return false;
    last_locked_page_ = page;
    return true;
  }

  bool has_in_a_range(const KeyView<Key>& key) const {
    if (ranges_.empty()) return false;
    const Cut<const KeyView<Key>*> cut{id_, std::addressof(key), false};
    const auto next = ranges_.upper_bound(cut);
    return next != ranges_.begin() && CutOrder()(cut, std::prev(next)->second.high);
  }

  // Whether the records of tuples have needed no memory.
  bool tuples_are_in_place() const { return tuples_.is_in_place(); }

  // False if the page has had its share of tuples, and then nothing is locked.
  bool add_tuple(const KeyView<Key>& key, std::uint64_t hash, PageId page) {
    Page* const record = page != kNoPage ? &record_of(page) : nullptr;
    if (record != nullptr) {
      if (record->tuples.size() >= table_.options().max_tuples_per_page) return false;
      make_room(record->tuples, record->tuples.size() + 1);
    }
    tuples_.make_room();
    widen_hull(key);
    const Point point{id_, hash};
    hash_on_two_pages_ |= !table_.tuples(point).add(point, tag_of(slot_, false));
    tuples_.insert({hash, page});
    if (record == nullptr) return true;
    if (record->tuples.empty()) record->moves = table_.page_moves();
    record->tuples.push_back(hash);
    return true;
  }

  [[gnu::noinline]] void add_page(PageId page, bool is_promoted) {
    const Point point = point_of(id_, page);
    Page& record = record_of(page);
    if (!has_marker_) table_.add_marker(id_, slot_);
    has_marker_ = true;
    table_.pages(point).add(point, tag_of(slot_, is_promoted));
    // The tuple locks must stay if they may stand for keys on other pages too.
    if (record.moves == table_.page_moves() && !hash_on_two_pages_) {
      for (const std::uint64_t hash : record.tuples) {
        remove_tuple(hash, {});
        tuples_.erase({hash, page});
      }
    }
    record.tuples.clear();
    record.tag = tag_of(slot_, is_promoted);
    ++locked_pages_;
  }

  // False if one range covers it already. Otherwise it becomes one with the ranges that it touches.
  bool add_range(const Bound& low, const Bound& high, bool promotes) {
    auto first = ranges_.upper_bound(low);
    if (first != ranges_.begin() && !CutOrder()(std::prev(first)->second.high, low)) --first;
    const auto last = ranges_.upper_bound(high);
    const bool has_low = first != last && !CutOrder()(low, first->first);
    const bool has_high = first != last && !CutOrder()(std::prev(last)->second.high, high);
    if (has_low && has_high && std::next(first) == last) return false;

    auto node =
        make_node(has_low ? first->first : low, has_high ? std::prev(last)->second.high : high);
    Range& merged = node.mapped();
    const Span<Key> span{node.key(), merged.high};
    for (auto part = first; part != last; ++part) promotes |= is_promoted(part->second.tag);
    merged.tag = tag_of(slot_, promotes);
    merged.partition = &table_.ranges_for(span);
    const auto stays = [&](const auto& part) {
      return part.second.partition == merged.partition && part.second.tag == merged.tag;
    };
    crowd_bytes_ += merged.partition->add(
        std::all_of(first, last, stays) ? Span<Key>{low, high} : span, merged.tag);
    for (; first != last; first = ranges_.erase(first)) {
      if (!stays(*first)) remove_range(*first, {});
      ranges_bytes_ -= bytes_of(first->first, first->second.high);
    }
    ranges_bytes_ += bytes_of(span.low, span.high);
    ranges_.insert(last, std::move(node));
    return true;
  }

  [[gnu::noinline]] void add_whole(bool is_promoted) {
    table_.relations(id_).add(point_of(id_), tag_of(slot_, is_promoted));
    whole_ = tag_of(slot_, is_promoted);
    remove_fine_locks({});
  }

  // Locks one range in place of all tuples and ranges, if they are most of the locks. Otherwise it
  // locks the relation.
  void coarsen() {
    const std::size_t keyed = tuples_.size() + ranges_.size();
    if (keyed < 2 || keyed <= locked_pages_ || hull_ == kLost) return add_whole(true);
    Bound low = ranges_.empty() ? Bound{id_, least_, false} : ranges_.begin()->first;
    Bound high = ranges_.empty() ? Bound{id_, greatest_, true} : ranges_.rbegin()->second.high;
    if (hull_ == kKnown) {
      low = std::min(low, Bound{id_, least_, false}, CutOrder());
      high = std::max(high, Bound{id_, greatest_, true}, CutOrder());
    }
    add_range(low, high, true);
    remove_tuples({});
    for (auto page = pages_.begin(); page != pages_.end();) {
      page->second.tag ? void(++page) : pages_.erase(page++);
    }
    pages_.shrink();
  }

  void remove_all(const Remnant& remnant) {
    remove_fine_locks(remnant);
    if (whole_) table_.relations(id_).remove(point_of(id_), *whole_, remnant);
    whole_.reset();
  }

 private:
  using Tuple = std::pair<std::uint64_t, PageId>;  // A key's hash, and where it was read.

  // The key has been hashed once, which is enough.
  struct TupleHash {
    std::size_t operator()(const Tuple& tuple) const {
      return static_cast<std::size_t>(tuple.first + static_cast<std::uint64_t>(tuple.second) * 129);
    }
  };

  struct Page {
    std::optional<std::uint32_t> tag;  // If it is locked.
    std::uint64_t moves = 0;           // The table's `page_moves` when its first tuple was read.
    absl::InlinedVector<std::uint64_t, 4> tuples;
  };

  struct Range {
    Bound high;
    std::uint32_t tag = 0;
    typename Table::Ranges* partition = nullptr;
  };
  using Ranges = std::map<Bound, Range, CutOrder>;  // By the low bound. No two touch.

  // The hull is from `least_` to `greatest_`, and has every locked tuple's key.
  enum Hull : std::uint8_t { kEmpty, kKnown, kLost };

  void widen_hull(const KeyView<Key>& key) {
    if (hull_ == kLost) return;
    const bool is_first = std::exchange(hull_, kLost) == kEmpty;  // A copy may throw halfway.
    if (is_first || key < *least_) least_ = key;
    if (is_first || *greatest_ < key) greatest_ = key;
    hull_ = kKnown;
  }

  [[gnu::noinline]] Page& record_of(PageId page) {
    const auto found = pages_.find(page);
    return (found != pages_.end() ? found : pages_.add(page, Page()))->second;
  }

  typename Ranges::node_type make_node(const Bound& low, const Bound& high) {
    if (spare_.empty()) {
      Ranges one;
      return one.extract(one.emplace(low, Range{high}).first);
    }
    spare_.key() = low;
    spare_.mapped().high = high;
    return std::move(spare_);
  }

  std::size_t bytes_of(const Bound& low, const Bound& high) const {
    const std::size_t declared = table_.budget().bytes_per_key();
    return kNodeBytes<Ranges> + bytes_owned(low.key, declared) + bytes_owned(high.key, declared);
  }

  void remove_tuple(std::uint64_t hash, const Remnant& remnant) {
    const Point point{id_, hash};
    table_.tuples(point).remove(point, tag_of(slot_, false), remnant);
  }

  void remove_tuples(const Remnant& remnant) {
    tuples_.drain([&](const Tuple& tuple) { remove_tuple(tuple.first, remnant); });
    hash_on_two_pages_ = false;
    hull_ = kEmpty;
  }

  static void remove_range(const typename Ranges::value_type& entry, const Remnant& remnant) {
    const auto& [low, range] = entry;
    range.partition->remove({low, range.high}, range.tag, remnant);
  }

  void remove_fine_locks(const Remnant& remnant) {
    remove_tuples(remnant);
    if (has_marker_ || !pages_.empty()) remove_pages(remnant);
    if (ranges_.empty()) return;
    for (const auto& entry : ranges_) remove_range(entry, remnant);
    if (ranges_bytes_ == kNodeBytes<Ranges>) spare_ = ranges_.extract(ranges_.begin());
    ranges_.clear();
    ranges_bytes_ = crowd_bytes_ = 0;
  }

  [[gnu::noinline]] void remove_pages(const Remnant& remnant) {
    for (const auto& [page, record] : pages_) {
      const Point point = point_of(id_, page);
      if (record.tag) table_.pages(point).remove(point, *record.tag, remnant);
    }
    if (const Point marker = marker_of(id_, slot_); std::exchange(has_marker_, false)) {
      table_.pages(marker).remove(marker, tag_of(slot_, true), remnant);
    }
    pages_.clear();
    locked_pages_ = 0;
    last_locked_page_.reset();
  }

  std::optional<PageId> last_locked_page_;
  SmallFirstSet<Tuple, TupleHash> tuples_;
  RelationId id_;
  Table& table_;
  std::uint32_t slot_;
  std::optional<std::uint32_t> whole_;  // Its tag, if it is locked. It then has no other locks.
  bool hash_on_two_pages_ = false;
  bool has_marker_ = false;
  Hull hull_ = kEmpty;
  std::size_t locked_pages_ = 0;
  std::size_t ranges_bytes_ = 0;
  std::size_t crowd_bytes_ =
      0;  // What the ranges take in the table by overlapping those of others.
  std::optional<Key> least_;
  std::optional<Key> greatest_;
  SafeTable<absl::flat_hash_map<PageId, Page, StableHash>> pages_;
  Ranges ranges_;
  typename Ranges::node_type spare_;  // So that a transaction with one range allocates nothing.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_RELATION_LOCKS_H_

// Who has read a target, and the container of predicate locks on tuples, pages and relations.
// range_index.h has the same interface, which LockPartition guards. Nothing here is thread-safe.
//
// An `add` that throws gives nobody a lock. Nothing else can run out of memory.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_INDEX_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_INDEX_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/predicate_locks/budget.h"
#include "mvcckit/internal/predicate_locks/small_first.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

// What a retired lock leaves behind. A value of zero is none.
struct Remnant {
  void raise_to(const Remnant& other) {
    if (other.value > value) *this = other;
  }
  bool operator==(const Remnant&) const = default;

  std::uint64_t value = 0;
  std::uint64_t name = 0;
  bool is_promoted = false;
};

// How a holder is listed: its slot, and whether the library chose this lock in place of finer ones.
constexpr std::uint32_t tag_of(std::uint32_t slot, bool is_promoted) {
  return 2 * slot + is_promoted;
}
constexpr std::uint32_t slot_of(std::uint32_t tag) { return tag / 2; }
constexpr bool is_promoted(std::uint32_t tag) { return tag % 2 != 0; }

// Who has read one target: its holders' tags, and the newest of those that have retired.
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
  [[gnu::always_inline]] bool remove(std::uint32_t holder, const Remnant& left_behind) {
    if (holders.size() == 1 && holders[0] == holder) [[likely]] {
      holders.pop_back();
    } else if (!remove_among_others(holder)) {
      return false;
    }
    remnant.raise_to({left_behind.value, left_behind.name, is_promoted(holder)});
    return true;
  }

  [[gnu::noinline]] bool remove_among_others(std::uint32_t holder) {
    const auto place = std::ranges::lower_bound(holders, holder);
    if (place == holders.end() || *place != holder) return false;
    holders.erase(place);
    // A remnant can stay for long, and should not keep the memory of a crowd.
    if (holders.capacity() > 4 * holders.size()) if_memory_allows([&] { holders.shrink_to_fit(); });
    return true;
  }

  void clear() {
    holders.clear();
    remnant = {};
  }

  // What the list of holders has on the heap.
  std::size_t bytes() const {
    return holders.capacity() > kInPlace ? heap_bytes(4 * holders.capacity()) : 0;
  }

  bool empty() const { return holders.empty() && remnant.value == 0; }
  bool operator==(const Readers&) const = default;

  static constexpr std::size_t kInPlace = 4;
  absl::InlinedVector<std::uint32_t, kInPlace> holders;  // Ascending.
  Remnant remnant;
};

// A relation, and a key's hash, a page, or zero for the whole relation.
using Point = std::pair<RelationId, std::uint64_t>;

class PointIndex {
 public:
  using Target = Point;
  using Map = NewestFirstMap<Point, Readers>;

  explicit PointIndex(std::size_t /*bytes_per_key*/) {}

  std::size_t size() const { return map_.size(); }
  std::size_t remnants() const { return size() - held_; }
  std::size_t bytes() const { return map_.bytes() + crowds_bytes_; }
  bool has_holders() const { return held_ != 0; }

  // False if nothing changed. Nobody needs a remnant up to `forgotten`.
  bool add(const Point& point, std::uint32_t holder, std::uint64_t forgotten) {
    Readers& readers = find_or_add(point, forgotten);
    if (!readers.holders.empty()) return change_crowd(readers, [&] { return readers.add(holder); });
    ++held_;
    return readers.add(holder);
  }

  void add(const Point& point, const Remnant& remnant) {
    find_or_add(point, 0).remnant.raise_to(remnant);
  }

  void remove(const Point& point, std::uint32_t holder, const Remnant& remnant) {
    Readers* const readers = map_.find(point);
    if (readers == nullptr) return;
    if (readers->holders.size() > 1) {
      change_crowd(*readers, [&] { return readers->remove(holder, remnant); });
    } else if (readers->remove(holder, remnant)) {
      --held_;
      if (readers->empty()) map_.erase(point);
    }
  }

  // It may leave out those that have only a remnant up to `since`.
  void for_each(const Point& point, std::uint64_t /*since*/, auto visit) {
    if (const Readers* const readers = map_.find(point)) visit(*readers);
  }

  void for_each(RelationId relation, std::uint64_t /*since*/, auto visit) const {
    map_.for_each([&](const Point& point, const Readers& readers) {
      if (point.first == relation) visit(readers);
    });
  }

  // Calls `change` on each entry's remnant, and drops the entries that it leaves empty.
  void sweep(auto change) {
    map_.sweep([&](const Point& /*point*/, Readers& readers) { change(readers.remnant); });
  }

 private:
  Readers& find_or_add(const Point& point, std::uint64_t forgotten) {
    return map_.find_or_add(point, [=](const Readers& readers) {
      return readers.holders.empty() && readers.remnant.value <= forgotten;
    });
  }

  [[gnu::noinline]] bool change_crowd(const Readers& readers, auto change) {
    const std::size_t before = readers.bytes();
    const bool has_changed = change();
    crowds_bytes_ += readers.bytes() - before;
    return has_changed;
  }

  std::size_t held_ = 0;  // Entries that have holders.
  std::size_t crowds_bytes_ = 0;
  Map map_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_INDEX_H_

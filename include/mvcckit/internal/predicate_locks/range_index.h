// The range locks of one partition. It has the members and the contracts of lock_index.h.
//
// Most partitions have only a few ranges, and those lie in a short list whose places are reused
// without an allocation. Any more go to a RangeMap.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_RANGE_INDEX_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_RANGE_INDEX_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "mvcckit/internal/predicate_locks/budget.h"
#include "mvcckit/internal/predicate_locks/key_prefix.h"
#include "mvcckit/internal/predicate_locks/lock_index.h"
#include "mvcckit/internal/predicate_locks/partitions.h"
#include "mvcckit/internal/predicate_locks/range_map.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

template <class Key>
class RangeIndex {
 public:
  using Target = Span<Key>;

  explicit RangeIndex(std::size_t bytes_per_key)
      : bytes_per_key_(bytes_per_key), rest_(bytes_per_key) {}

  std::size_t size() const { return used_places() + rest_.size(); }
  std::size_t remnants() const { return used_places() - held_ + rest_.remnants(); }
  std::size_t bytes() const { return few_.capacity() * sizeof(Place) + key_bytes_ + rest_.bytes(); }
  bool has_holders() const { return held_ != 0 || rest_.has_holders(); }

  // Returns what RangeMap::add does, if the range goes there.
  std::size_t add(const Span<Key>& span, std::uint32_t holder, std::uint64_t forgotten) {
    auto place = few_.begin();
    while (place != few_.end() && place->remnant.value > forgotten) ++place;
    if (place == few_.end()) [[unlikely]] {
      if (few_.size() == kFew) return rest_.add(span, holder);
      place = few_.emplace(place);
    }
    place->remnant.value = 0;  // A copy may throw.
    place->low = span.low;
    place->high = span.high;
    count_keys(*place);
    place->remnant.value = kNever;
    place->holder = holder;
    ++held_;
    return 0;
  }

  // `span` is all of one range that `holder` has, which it may have added in several parts.
  void remove(const Span<Key>& span, std::uint32_t holder, const Remnant& remnant) {
    for (Place& place : few_) {
      if (place.holder == holder && !CutOrder()(place.low, span.low) &&
          !CutOrder()(span.high, place.high)) {
        place.remnant = {remnant.value, remnant.name, is_promoted(holder)};
        place.holder = kNobody;
        --held_;
      }
    }
    if (rest_.has_holders()) rest_.remove(span, holder, remnant);
  }

  void for_each(const Cut<const KeyView<Key>*>& key, std::uint64_t since, auto visit) const {
    for (const Place& place : few_) {
      if (!is_plainly_outside(*key.key, place) && place.remnant.value > since &&
          !CutOrder()(key, place.low) && CutOrder()(key, place.high)) {
        visit(place.readers());
      }
    }
    if (rest_.size() != 0) rest_.for_each(key, visit);
  }

  void for_each(RelationId relation, std::uint64_t /*since*/, auto visit) const {
    for (const Place& place : few_) {
      if (place.low.relation == relation) visit(place.readers());
    }
    rest_.for_each(relation, visit);
  }

  void sweep(auto change) {
    for (Place& place : few_) {
      if (place.holder == kNobody) change(place.remnant);
      if (place.remnant.value != 0) continue;
      place.low.key.reset();
      place.high.key.reset();
      count_keys(place);
    }
    while (!few_.empty() && few_.back().remnant.value == 0) few_.pop_back();
    rest_.sweep(change);
  }

 private:
  static constexpr std::size_t kFew = 16;
  static constexpr std::uint32_t kNobody = ~std::uint32_t{0};

  struct Place {
    Readers readers() const {
      return holder != kNobody ? Readers{{holder}, {}} : Readers{{}, remnant};
    }

    Remnant remnant;  // Its value is kNever while there is a holder.
    std::uint32_t holder = kNobody;
    Cut<std::optional<Key>> low{};
    Cut<std::optional<Key>> high{};
    std::size_t key_bytes = 0;
  };

  // One branch, which is easy to predict, where the exact test has several that are not.
  static bool is_plainly_outside(const KeyView<Key>& key, const Place& place) {
    if constexpr (WordKey<Key>) {
      if (!place.low.key || !place.high.key) return false;
      const auto low = static_cast<std::uint64_t>(*place.low.key);
      return static_cast<std::uint64_t>(key) - low >
             static_cast<std::uint64_t>(*place.high.key) - low;
    } else {
      return false;
    }
  }

  std::size_t used_places() const {
    return static_cast<std::size_t>(
        std::ranges::count_if(few_, [](const Place& place) { return place.remnant.value != 0; }));
  }

  void count_keys(Place& place) {
    key_bytes_ -= place.key_bytes;
    place.key_bytes =
        bytes_owned(place.low.key, bytes_per_key_) + bytes_owned(place.high.key, bytes_per_key_);
    key_bytes_ += place.key_bytes;
  }

  std::vector<Place> few_;
  std::size_t held_ = 0;  // Places that have a holder.
  std::size_t key_bytes_ = 0;
  std::size_t bytes_per_key_;
  RangeMap<Key> rest_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_RANGE_INDEX_H_

// The shared entries of all locks, in a hash table whose full buckets spill into eight children. So
// a light load stays in the roots, and in the cache. Every member is lock-free. docs/design/ssi.md
// has the argument.
//
// The header of a bucket with children is a gate. It has a bit for each child that has entries by
// their hash, and another for each child that has *strays*, which came there in another way.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_TREE_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_TREE_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/predicate_locks/buckets.h"
#include "mvcckit/internal/predicate_locks/seats.h"
#include "mvcckit/internal/predicate_locks/target.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

template <class Policy>
class LockTree {
 public:
  // How many roots and levels fit in a budget. All entries of one target lie under one root, so
  // that has room for several of each holder if it can.
  struct Shape {
    Shape(std::size_t bytes, std::size_t holders) {
      const std::size_t most = std::min<std::size_t>(bytes / Buckets<Policy>::kBytes, 1U << 28);
      std::size_t each = 9;  // A root and all its descendants.
      while (most / (8 * each + 1) >= (2 * each < holders ? 1 : shrunk<Policy>(128)))
        each = 8 * each + 1;
      roots = std::max<std::size_t>(most / each, 1);
      buckets = roots * each;
    }

    std::size_t entries() const { return buckets * Buckets<Policy>::kWays; }

    std::size_t roots;
    std::size_t buckets;
  };

  LockTree(Region& region, const Shape& shape, Seats<Policy>& seats)
      : buckets_(region, shape.buckets, seats),
        roots_(shape.roots),
        first_leaf_((shape.buckets - shape.roots) / 8) {}

  Buckets<Policy>& buckets() { return buckets_; }

  // A `find` that starts after this call, or after a store that the caller does not see, finds the
  // entry.
  [[gnu::always_inline]] Place hold(Hand& hand, const Request& request) {
    const Place place = buckets_.try_put(root_of(request.target), hand, request);
    return place != kNoRoom ? place : put(hand, request, buckets_.entry_for(hand, request));
  }

  // Gives `target` the reader that `trace` shows. Only a held lock may find no room.
  Place copy(const Trace& trace, const Target& target, bool is_promoted) {
    Hand hand{trace.holder.value_or(Holder{})};
    hand.way = static_cast<std::uint32_t>((target.hash >> 12) % Buckets<Policy>::kWays);
    const Request request{.target = target, .is_promoted = is_promoted, .may_have = true};
    return put(hand, request, buckets_.entry_for(trace, request));
  }

  // Calls visit(Trace, target) for each holder of `target`, and for each of its remnants after
  // `since`. It may find more than there is. If a holder ends during its visit, the remnant that it
  // leaves is visited too. Given the caller's Hand, it may leave out the caller's own entries.
  [[gnu::always_inline]] void find(const Target& target, std::uint64_t since, const auto& visit,
                                   const auto&... mine) {
    const std::size_t root = root_of(target);
    if (buckets_.may_have(root, target, mine...) || (buckets_.header(root).get() & kGateBits) != 0)
        [[unlikely]] {
      find_from(root, target, since, visit);
    }
  }

  // Returns how many entries and floors are still needed, and frees the orphans that are not.
  std::size_t sweep() {
    std::size_t count = 0;
    for (std::size_t root = 0; root < roots_; ++root) count += sweep_below(root);
    return count;
  }

 private:
  static constexpr std::size_t kMostLevels = 10;
  static constexpr std::uint64_t kByHash = 1;  // A gate's bits for its first child.
  static constexpr std::uint64_t kStrays = 0x100;

  std::size_t root_of(const Target& target) const {
    return static_cast<std::size_t>((target.hash >> 32) * roots_ >> 32);
  }
  std::size_t child_of(std::size_t parent, std::size_t child) const {
    return roots_ + 8 * parent + child;
  }
  bool is_leaf(std::size_t index) const { return index >= first_leaf_; }

  // If the root has spilled, a walk may miss the cache at every level. This lets those misses
  // overlap.
  void prefetch_path(const Target& target) const {
    std::size_t index = root_of(target);
    if ((buckets_.header(index).get() & kGateBits) == 0) return;
    for (std::uint64_t digits = target.hash >> 32; !is_leaf(index); digits /= 8) {
      buckets_.prefetch(index = child_of(index, static_cast<std::size_t>(digits % 8)));
    }
  }

  // Walks down by the hash. Where a target has a crowd it goes by the seat instead, and from a full
  // leaf it goes on to that leaf's siblings. It takes a copy, so that `hold` keeps the request in
  // registers.
  [[gnu::noinline]] Place put(Hand& hand, const Request request, std::uint64_t entry) {
    prefetch_path(request.target);
    hand.forgotten = buckets_.forgotten().get();
    hand.way = (hand.way + 1) % Buckets<Policy>::kWays;
    std::array<std::pair<std::size_t, std::uint64_t>, kMostLevels>
        gates;  // Each parent, and its bit.
    std::size_t depth = 0;
    std::size_t index = root_of(request.target);
    std::uint32_t crowd = 0;
    Place place = kNoRoom;
    for (int leaves = 8;
         (place = buckets_.put(index, is_leaf(index), hand, request, entry, crowd)) == kNoRoom;) {
      if (is_leaf(index)) {
        if (--leaves == 0) return kNoRoom;
        const std::size_t sibling = (index - roots_ + 1) % 8;
        gates[depth - 1].second = kStrays << sibling;
        index = child_of(gates[depth - 1].first, sibling);
        continue;
      }
      const bool strays = crowd >= 4;
      const std::uint64_t digits =
          strays ? Target::mix(1, hand.holder.seat) : request.target.hash >> 32;
      const auto child = static_cast<std::size_t>(digits >> 3 * depth & 7);
      gates[depth++] = {index, (strays ? kStrays : kByHash) << child};
      index = child_of(index, child);
    }
    // From below, since a bucket with an open gate is not empty.
    for (; depth > 0; --depth)
      open_gate(buckets_.header(gates[depth - 1].first), gates[depth - 1].second);
    return place;
  }

  [[gnu::noinline]] void find_from(std::size_t root, const Target target, std::uint64_t since,
                                   const auto& visit) {
    prefetch_path(target);
    find_below(root, target.hash >> 32, target, since,
               [&](const Trace& trace) { visit(trace, target); });
  }

  // The low bits of `digits` choose the next child. Returns whether the bucket had a held entry.
  bool find_below(std::size_t index, std::uint64_t digits, const Target& target,
                  std::uint64_t since, const auto& visit) {
    const bool has_held = buckets_.visit(index, target, since, visit);
    const std::uint64_t header =
        buckets_.header(index).get();  // Last, since an entry may go to the floor.
    if (is_leaf(index)) {
      if (header > since) visit(Trace{.time = header, .is_summary = true});
      return has_held;
    }
    for (std::uint64_t left = (header & kByHash << digits % 8) | (header & kGateBits) / kStrays;
         left != 0; left &= left - 1) {
      const auto child = static_cast<std::size_t>(std::countr_zero(left));
      if (!find_below(child_of(index, child), digits / 8, target, since, visit))
        close_if_empty(index, child);
    }
    return has_held;
  }

  // Whether it has an open gate, or a floor that is needed.
  bool has_more(std::size_t index) const {
    const std::uint64_t header = buckets_.header(index).get();
    return is_leaf(index) ? header > buckets_.forgotten().get() : (header & kGateBits) != 0;
  }

  void close_if_empty(std::size_t parent, std::size_t child) {
    const std::size_t index = child_of(parent, child);
    close_gate(buckets_.header(parent), (kByHash | kStrays) << child,
               [&] { return buckets_.is_empty(index) && !has_more(index); });
  }

  std::size_t sweep_below(std::size_t index) {
    std::size_t count = buckets_.needed(index);
    if (is_leaf(index)) return count + has_more(index);
    for (std::size_t child = 0; child < 8; ++child) {
      if ((buckets_.header(index).get() & (kByHash | kStrays) << child) == 0) continue;
      count += sweep_below(child_of(index, child));
      close_if_empty(index, child);
    }
    return count;
  }

  Buckets<Policy> buckets_;
  std::size_t roots_;
  std::size_t first_leaf_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_TREE_H_

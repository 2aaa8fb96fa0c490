// A set of xids in fixed memory, of which it touches only as much as its contents have needed.
//
// It has a few levels, each a MarkTable sixteen times the size of the one before. Marks go to the
// newest level in use. The caller that finds that half full opens the next, and copies the marks
// there. Lookups ask the earlier levels too until some caller has done so, and so nobody waits for
// the copy. Every member but `sweep` is lock-free.

#ifndef MVCCKIT_INTERNAL_PARTS_MARK_SET_H_
#define MVCCKIT_INTERNAL_PARTS_MARK_SET_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/parts/mark_table.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"

namespace mvcckit::internal {

template <class Policy>
class MarkSet {
 public:
  MarkSet(Region& region, std::size_t max_groups)
      : in_use_(region.place<AtomicU64<Policy>>().data()), max_groups_(max_groups) {
    const std::size_t largest = max_groups + max_groups / 32 + 2;
    while (largest >> 4 * (top_ + 1) >= 2) ++top_;
    for (std::size_t level = 0; level <= top_; ++level) {
      levels_[level] = MarkTable<Policy>(
          region, prime_from(static_cast<std::uint32_t>(largest >> 4 * (top_ - level))));
    }
  }

  // About how many groups of 64 xids have a mark.
  std::size_t groups() const {
    std::size_t most = 0;
    for_each_level([&](const auto& level) { most = std::max(most, level.count()); });
    return most;
  }

  bool contains(std::uint64_t xid) const {
    const Levels levels = in_use();
    if (levels.oldest == levels.newest && !levels_[levels.newest].may_have(xid)) [[likely]] {
      return false;
    }
    return (bits_of(xid / 64) & bit_of(xid)) != 0;
  }

  [[gnu::noinline]] std::uint64_t bits_of(std::uint64_t group) const {
    std::uint64_t bits = 0;
    for_each_level([&](const auto& level) { bits |= level.bits_of(group); });
    return bits;
  }

  // Calls visit(group, bits) in no order, and perhaps more than once for a group. A mark that is
  // added or removed during the call may be visited or not.
  void for_each(auto visit) const {
    for_each_level([&](const auto& level) { level.for_each(visit); });
  }

  // False if that would take more than `max_groups`.
  bool add(std::uint64_t xid) {
    bool has_opened = false;
    const bool fits = put(xid / 64, bit_of(xid), has_opened);
    if (has_opened) gather();
    return fits;
  }

  // As in MarkTable. A level that opens meanwhile may get back some marks that this removes.
  void sweep(std::uint32_t today, auto sift) {
    gather();  // The caller that opened the newest level may have died.
    for_each_level([&](const auto& level) { level.sweep(today, sift); });
  }

 private:
  // Both only rise.
  struct Levels {
    std::uint64_t word() const { return 16 * newest + oldest; }

    std::size_t oldest;
    std::size_t newest;
  };

  static std::uint32_t prime_from(std::uint32_t number) {
    for (std::uint32_t factor = 2; factor * factor <= number;) {
      if (number % factor++ == 0) ++number, factor = 2;
    }
    return number;
  }

  Levels in_use() const {
    // Pairs with `change`: who sees a level given up sees its marks copied. In the seq_cst order it
    // follows the caller's mark, so that the caller sees a new level or the copy finds the mark.
    const auto word = static_cast<std::size_t>(in_use_->load(std::memory_order_seq_cst));
    return {word % 16, word / 16};
  }

  bool change(Levels from, Levels to) {
    std::uint64_t seen = from.word();
    // Pairs with `in_use`, and precedes the copy's loads in the seq_cst order.
    return in_use_->compare_exchange_strong(seen, to.word(), std::memory_order_seq_cst);
  }

  void for_each_level(auto visit) const {
    const Levels levels = in_use();
    for (std::size_t level = levels.oldest; level <= levels.newest; ++level) visit(levels_[level]);
  }

  // Sets `has_opened` if it opens a level.
  bool put(std::uint64_t group, std::uint64_t bits, bool& has_opened) {
    for (;;) {
      const Levels levels = in_use();
      const MarkTable<Policy>& level = levels_[levels.newest];
      if (level.add(group, bits, levels.newest == top_ ? max_groups_ : level.size() / 2)) {
        if (in_use().newest == levels.newest) return true;
      } else if (levels.newest == top_) {
        return false;
      } else {
        has_opened |= change(levels, {levels.oldest, levels.newest + 1});
      }
    }
  }

  // Copies the older levels to the newest, and gives them up.
  void gather() {
    for (Levels levels = in_use(); levels.oldest != levels.newest; levels = in_use()) {
      bool fits = true;
      bool has_opened = false;
      levels_[levels.oldest].for_each([&](std::uint64_t group, std::uint64_t bits) {
        // Once the level is given up, its marks may have been swept, and would only take room.
        if (in_use().oldest == levels.oldest) fits &= put(group, bits, has_opened);
      });
      if (!fits) return;
      change(levels, {levels.oldest + 1, levels.newest});
    }
  }

  AtomicU64<Policy>* in_use_;
  std::size_t max_groups_;
  std::size_t top_ = 0;
  std::array<MarkTable<Policy>, 7> levels_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PARTS_MARK_SET_H_

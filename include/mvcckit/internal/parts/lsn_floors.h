// For each stretch of a commit queue's entries, an LSN that no waiting entry there is below. So a
// flush that works off a backlog reads only the stretches in which something is due.
//
// A scan leaves its token in a floor, reads the entries, and replaces the token with what it found.
// An enqueuer fills an entry, and then takes away whatever the floor holds. Every member is
// lock-free.

#ifndef MVCCKIT_INTERNAL_PARTS_LSN_FLOORS_H_
#define MVCCKIT_INTERNAL_PARTS_LSN_FLOORS_H_

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

template <class Policy>
class LsnFloors {
  using Word = AtomicU64<Policy>;

 public:
  static constexpr std::uint64_t kNoneWaits = (std::uint64_t{1} << 63) - 1;

  // Entries, as a power of two.
  static std::size_t stretch() { return std::bit_floor(shrunk<Policy>(256)); }

  LsnFloors(Region& region, std::size_t entries)
      : tokens_(region.place<Word>().data()),
        floors_(region.place<Word>(entries / stretch() + 1).data()) {}

  // Each call takes the index of an entry.

  // Zero if it is not known.
  std::uint64_t at(std::size_t index) const {
    const std::uint64_t floor = load(index);
    return floor <= kNoneWaits ? floor : 0;
  }

  // Follows a change of that entry.
  void forget(std::size_t index) const {
    while (const std::uint64_t seen = load(index)) {
      if (replace(index, seen, 0)) return;
    }
  }

  // `scan()` reads the stretch, and returns the least LSN that waits there.
  void find(std::size_t index, auto scan) const {
    const std::uint64_t token = ~tokens_->fetch_add(1, std::memory_order_relaxed);
    replace(index, load(index), token);
    replace(index, token, scan());
  }

 private:
  std::uint64_t load(std::size_t index) const {
    // Pairs with `replace`, and follows the caller's change of an entry in the seq_cst order.
    return floors_[index / stretch()].load(std::memory_order_seq_cst);
  }

  bool replace(std::size_t index, std::uint64_t seen, std::uint64_t value) const {
    // Pairs with `load`, and precedes the scan's loads of the entries in the seq_cst order.
    return floors_[index / stretch()].compare_exchange_strong(seen, value,
                                                              std::memory_order_seq_cst);
  }

  Word* tokens_;
  Word* floors_;  // Zero, a token, or a floor.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PARTS_LSN_FLOORS_H_

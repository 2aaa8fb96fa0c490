// Numbers a commit log's sweeps, and remembers the table's rank at each of the latest.
//
// It lies in the commit log's memory, so each sweep may run in another process. Only the holder of
// the sweeps' lock comes here, and that caller may die anywhere.

#ifndef MVCCKIT_INTERNAL_PARTS_SWEEP_DATES_H_
#define MVCCKIT_INTERNAL_PARTS_SWEEP_DATES_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

class SweepDates {
 public:
  // It remembers `wanted` sweeps, or 65,536 if that is less.
  SweepDates(Region& region, std::uint64_t wanted)
      : sweeps_(region.place<std::uint64_t>().data()),
        ranks_(region.place<std::uint64_t>(
            std::bit_ceil(static_cast<std::size_t>(std::min<std::uint64_t>(wanted, 1U << 16))))) {}

  // Returns the date of a new sweep, which has 31 bits.
  std::uint32_t start(std::uint64_t rank) {
    const std::uint64_t today = *sweeps_ + 1;
    slot_of(today) = std::max(rank, std::uint64_t{slot_of(today - 1)});
    *sweeps_ = today;
    return static_cast<std::uint32_t>(today % kDates);
  }

  // At least the rank of the sweep with that date. One that is forgotten counts as a later one.
  std::uint64_t rank_at(std::uint32_t date) const {
    return slot_of(*sweeps_ -
                   std::min<std::uint64_t>((*sweeps_ - date) % kDates, ranks_.size() - 1));
  }

 private:
  static constexpr std::uint64_t kDates = 1U << 31;

  volatile std::uint64_t& slot_of(std::uint64_t sweep) const {
    return ranks_[static_cast<std::size_t>(sweep) & (ranks_.size() - 1)];
  }

  volatile std::uint64_t* sweeps_;  // Volatile keeps the stores in order.
  std::span<std::uint64_t> ranks_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PARTS_SWEEP_DATES_H_

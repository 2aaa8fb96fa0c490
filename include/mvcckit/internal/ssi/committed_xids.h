// Which xids have committed through SSI lately, long after their entries have gone. Whoever misses
// such an xid has a stale snapshot. Every member is lock-free.
//
// An xid is a *row* and a column, which chooses a word. The word has the low half of its latest
// row, a bit that says that it has dropped a row, and a bit for each of its last 31 rows.

#ifndef MVCCKIT_INTERNAL_SSI_COMMITTED_XIDS_H_
#define MVCCKIT_INTERNAL_SSI_COMMITTED_XIDS_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

template <class Policy>
class CommittedXids {
 public:
  enum Answer : std::uint8_t { kNo, kYes, kForgotten };

  // `columns` is a power of two.
  CommittedXids(Region& region, std::size_t columns)
      : words_(region.place<OrderedWord<Policy>>(columns).data()),
        mask_(columns - 1),
        shift_(std::countr_zero(columns)) {}

  void add(std::uint64_t xid) {
    OrderedWord<Policy>& word = word_of(xid);
    for (std::uint64_t seen = word.get(); !word.change(seen, with(seen, row_of(xid)));) {
    }
  }

  Answer has(std::uint64_t xid) const {
    const std::uint64_t word = word_of(xid).get();
    const std::uint32_t age = static_cast<std::uint32_t>(word >> 32) - row_of(xid);
    if (age < kRows) return (word >> age & 1) != 0 ? kYes : kNo;
    return (word & kHasDropped) != 0 && age < kAhead ? kForgotten : kNo;
  }

 private:
  static constexpr std::uint32_t kRows = 31;
  static constexpr std::uint64_t kHasDropped = std::uint64_t{1} << kRows;
  static constexpr std::uint32_t kAhead = 1U << 31;  // An age from this on is a later row.

  static std::uint64_t with(std::uint64_t word, std::uint32_t row) {
    const std::uint32_t age = static_cast<std::uint32_t>(word >> 32) - row;
    if (age < kRows) return word | std::uint64_t{1} << age;
    if (word != 0 && age < kAhead) return word | kHasDropped;
    const std::uint64_t rows = (word & (kHasDropped - 1)) << std::min(0U - age, kRows);
    return std::uint64_t{row} << 32 | (word & kHasDropped) |
           (rows >= kHasDropped ? kHasDropped : 0) | (rows & (kHasDropped - 1)) | 1;
  }

  std::uint32_t row_of(std::uint64_t xid) const {
    return static_cast<std::uint32_t>(xid >> shift_);
  }

  // Neighbouring xids commit at about the same time, so they lie on different cache lines. Each row
  // starts at another column, so that xids with a large stride use them all.
  OrderedWord<Policy>& word_of(std::uint64_t xid) const {
    return words_[static_cast<std::size_t>(17 * xid + scramble(row_of(xid))) & mask_];
  }

  OrderedWord<Policy>* words_;
  std::size_t mask_;
  int shift_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_COMMITTED_XIDS_H_

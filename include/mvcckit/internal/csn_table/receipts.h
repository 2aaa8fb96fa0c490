// Where a `finish` that has filled an entry beyond the frontier finds its rank, if it sleeps until
// the finish log has been reused.
//
// The caller claims the box of its position by writing the position there. Every fold that comes to
// the entry tries to replace that with the rank. A caller that dies keeps its box for good, which
// only makes later callers at those positions wait for the frontier. Every member is wait-free.

#ifndef MVCCKIT_INTERNAL_CSN_TABLE_RECEIPTS_H_
#define MVCCKIT_INTERNAL_CSN_TABLE_RECEIPTS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/commit_path/table_sizes.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

template <class Policy>
class Receipts {
  // Zero if it is free. Else a rank, or the complement of a position, which is above every rank.
  using Box = AtomicU64<Policy>;

 public:
  class Receipt {
   public:
    explicit Receipt(Box& box) : box_(&box) {}

    // The caller has acquired a baseline that is past its entry.
    std::uint64_t rank() const { return box_->load(std::memory_order_relaxed); }

   private:
    struct Free {
      void operator()(Box* box) const { box->store(0, std::memory_order_relaxed); }
    };

    std::unique_ptr<Box, Free> box_;
  };

  Receipts(Region& region, const TableSizes& sizes) : boxes_(region.place<Box>(sizes.log)) {}

  // None while an earlier caller has that box. Filling the entry releases what this writes.
  std::optional<Receipt> try_take(std::uint64_t position) const {
    return replace(position, 0, ~position) ? std::optional<Receipt>(box_of(position))
                                           : std::nullopt;
  }

  void deliver(std::uint64_t position, std::uint64_t rank) const {
    // Most callers have gone by now. One that has not wrote this before the entry that led here.
    if (box_of(position).load(std::memory_order_relaxed) == ~position)
      replace(position, ~position, rank);
  }

 private:
  // Neighbouring positions get different cache lines, but those of one fold share four.
  Box& box_of(std::uint64_t position) const {
    return boxes_[static_cast<std::size_t>(position / 32 * 32 + position * 9 % 32) &
                  (boxes_.size() - 1)];
  }

  bool replace(std::uint64_t position, std::uint64_t from, std::uint64_t to) const {
    return box_of(position).compare_exchange_strong(from, to, std::memory_order_relaxed);
  }

  std::span<Box> boxes_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_CSN_TABLE_RECEIPTS_H_

// Where a `finish` that has filled an entry beyond the frontier finds its rank, if it sleeps until
// the finish log has been reused.
//
// The caller locks the receipt of its position and writes the position there. Every fold that comes
// to the entry tries to replace that with the rank. The lock only keeps later callers away, and a
// dead caller's is freed by the system.

#ifndef MVCCKIT_INTERNAL_CSN_TABLE_RECEIPTS_H_
#define MVCCKIT_INTERNAL_CSN_TABLE_RECEIPTS_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/part_lock.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/commit_path/table_sizes.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

template <class Policy, class Lock>
class Receipts {
  struct alignas(kPadding) Box {
    void share() { lock.share(); }

    PartLock<Lock> lock;
    AtomicU64<Policy> word;  // A rank, or the complement of a position, which is above every rank.
  };

 public:
  class Receipt {
   public:
    explicit Receipt(Box& box) : word_(&box.word), lock_(box.lock, std::adopt_lock) {}

    // The caller has acquired a baseline that is past its entry.
    std::uint64_t rank() const { return word_->load(std::memory_order_relaxed); }

   private:
    const AtomicU64<Policy>* word_;
    std::unique_lock<PartLock<Lock>> lock_;
  };

  Receipts(Region& region, const TableSizes& sizes) : boxes_(region.place<Box>(count_for(sizes))) {}

  // None while an earlier caller has that receipt. Filling the entry releases what this writes.
  std::optional<Receipt> try_take(std::uint64_t position) const {
    Box& box = box_of(position);
    if (!box.lock.try_lock()) return std::nullopt;
    box.word.store(~position, std::memory_order_relaxed);
    return Receipt(box);
  }

  // Wait-free.
  void deliver(std::uint64_t position, std::uint64_t rank) const {
    std::uint64_t awaited = ~position;
    box_of(position).word.compare_exchange_strong(awaited, rank, std::memory_order_relaxed);
  }

 private:
  static std::size_t count_for(const TableSizes& sizes) {
    return std::min<std::size_t>(sizes.log, 512);
  }

  Box& box_of(std::uint64_t position) const {
    return boxes_[static_cast<std::size_t>(position) & (boxes_.size() - 1)];
  }

  std::span<Box> boxes_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_CSN_TABLE_RECEIPTS_H_

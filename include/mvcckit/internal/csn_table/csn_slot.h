// Where a CSN snapshot is known to the writer, which freezes it before the log forgets what it
// needs.
//
// To freeze a snapshot is to list the xids that it counts as running, at most `max_running`, in
// room that the slot owns. Nobody writes that list while the snapshot that it is for can read it,
// so it is plain memory, and untouched until it is needed.

#ifndef MVCCKIT_INTERNAL_CSN_TABLE_CSN_SLOT_H_
#define MVCCKIT_INTERNAL_CSN_TABLE_CSN_SLOT_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/csn_table/csn_log.h"

namespace mvcckit::internal {

// A view. Members are wait-free.
template <class Policy>
class CsnSlot {
  static constexpr std::uint64_t kNone = kStillRunning;

 public:
  struct Shared {
    AtomicU64<Policy> csn{kNone};
    AtomicU64<Policy> base;
    AtomicU64<Policy> xmax;
    AtomicU64<Policy> frozen_csn{kNone};
    AtomicU64<Policy> frozen_count;
  };

  CsnSlot(Shared& shared, std::uint64_t* list) : shared_(&shared), list_(list) {}

  // For the reader that owns it.

  bool is_vacant() const { return shared_->csn.load(std::memory_order_relaxed) == kNone; }
  void vacate() const { shared_->csn.store(kNone, std::memory_order_relaxed); }

  void occupy(const CsnState& state) const {
    shared_->base.store(state.base, std::memory_order_relaxed);
    shared_->xmax.store(state.xmax, std::memory_order_relaxed);
    // Pairs with the load in `csn_to_freeze`: in the seq_cst order, that load follows this store or
    // precedes the caller's next load.
    shared_->csn.store(state.csn, std::memory_order_seq_cst);
  }

  // If there is none, then what the caller has read from the log so far is right.
  std::optional<std::span<const std::uint64_t>> frozen(std::uint64_t csn) const {
    // Pairs with the release in `freeze`.
    if (shared_->frozen_csn.load(std::memory_order_acquire) != csn) return std::nullopt;
    const std::uint64_t count = shared_->frozen_count.load(std::memory_order_relaxed);
    return std::span(list_, static_cast<std::size_t>(count));
  }

  // For the writer.

  // The CSN of the snapshot here, if it is before `limit` and not yet frozen.
  std::optional<std::uint64_t> csn_to_freeze(std::uint64_t limit) const {
    // Pairs with the store in `occupy`.
    const std::uint64_t csn = shared_->csn.load(std::memory_order_seq_cst);
    if (csn >= limit || csn == shared_->frozen_csn.load(std::memory_order_relaxed)) return {};
    return csn;
  }

  // If the reader has moved on, the bounds are another snapshot's and nobody will read the list.
  void freeze(std::uint64_t csn, const CsnLog<Policy>& log) const {
    const CsnState state{.csn = csn,
                         .base = shared_->base.load(std::memory_order_relaxed),
                         .xmax = shared_->xmax.load(std::memory_order_relaxed)};
    if (state.xmax - csn > log.sizes().max_running || state.xmax - state.base > log.sizes().ring)
      return;
    std::size_t count = 0;
    log.for_each_running(state, [&](std::uint64_t xid) { list_[count++] = xid; });
    shared_->frozen_count.store(count, std::memory_order_relaxed);
    // Pairs with the acquire in `frozen`.
    shared_->frozen_csn.store(csn, std::memory_order_release);
  }

 private:
  Shared* shared_;
  std::uint64_t* list_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_CSN_TABLE_CSN_SLOT_H_

// A CsnTable's snapshot: a commit sequence number, and bounds that spare most lookups.
//
//   const bool finished = row.has_csn ? snapshot->includes(row.csn) :
//   snapshot->had_finished(row.xid);
//
// It answers as a Snapshot does, but asks the table, so it exists only behind a handle and cannot
// be copied. Members are safe from many threads at once, and all but `running` are wait-free.

#ifndef MVCCKIT_CSN_SNAPSHOT_H_
#define MVCCKIT_CSN_SNAPSHOT_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/csn_log.h"
#include "mvcckit/internal/csn_slot.h"
#include "mvcckit/internal/held_snapshots.h"
#include "mvcckit/xid_set.h"

namespace mvcckit {

namespace internal {
template <class Policy>
class CsnSource;
}  // namespace internal

template <AtomicU64Policy Policy = DefaultPolicy>
class CsnSnapshot {
 public:
  CsnSnapshot() = default;
  CsnSnapshot(const CsnSnapshot&) = delete;
  CsnSnapshot& operator=(const CsnSnapshot&) = delete;
  ~CsnSnapshot() { vacate(); }

  // That of the last `finish` that it includes; at first `first_xid`.
  [[nodiscard]] std::uint64_t csn() const { return state_.csn; }

  // The same as `had_finished` of the xid that `finish` or `csn_of` returned `csn` for.
  [[nodiscard]] bool includes(std::uint64_t csn) const { return csn <= state_.csn; }

  // The rest is as in Snapshot.

  [[nodiscard]] std::uint64_t xmin() const { return state_.xmin; }
  [[nodiscard]] std::uint64_t xmax() const { return state_.xmax; }

  MVCCKIT_INTERNAL_PER_ISA [[nodiscard]] bool had_finished(std::uint64_t xid) const {
    return look_up(xid, state_, ring_);
  }

  MVCCKIT_INTERNAL_PER_ISA void had_finished(std::span<const std::uint64_t> xids,
                                             std::span<std::uint64_t> mask) const {
    // Copies stay in registers across the ring's atomic loads.
    internal::fill_mask(xids, mask, [this, state = state_, ring = ring_](std::uint64_t xid) {
      return std::uint64_t{look_up(xid, state, ring)};
    });
  }

  // Linear in the xids from the oldest recent one to `xmax`.
  [[nodiscard]] std::vector<std::uint64_t> running() const {
    if (!slot_) return listed_ ? listed_->xids : std::vector<std::uint64_t>();
    std::vector<std::uint64_t> xids;
    log_->for_each_running(state_, [&](std::uint64_t xid) { xids.push_back(xid); });
    if (const auto frozen = slot_->frozen(state_.csn)) xids.assign(frozen->begin(), frozen->end());
    return xids;
  }

 private:
  friend class internal::CsnSource<Policy>;

  // What a snapshot without a slot has instead.
  struct Listed {
    std::vector<std::uint64_t> xids;
    XidSet<> set;
  };

  friend void retire(internal::NoMoreHandles /*tag*/, CsnSnapshot& snapshot) { snapshot.vacate(); }

  void vacate() {
    if (slot_) slot_->vacate();
    slot_.reset();
  }

  MVCCKIT_INTERNAL_PER_ISA bool look_up(std::uint64_t xid, const internal::CsnState& state,
                                        const internal::CsnRing<Policy>& ring) const {
    if (xid < state.base) {
      return xid - state.xmin >= state.old_end - state.xmin || look_up_slowly(xid);
    }
    if (xid >= state.xmax) return false;
    const std::uint64_t entry = ring.entry_of(xid);
    if (ring.is_later_lap(xid, entry)) return look_up_slowly(xid);
    // Whether xid < entry <= entry_for(csn), without a branch that no CPU could predict.
    return entry - xid - 1 < ring.entry_for(state.csn) - xid;
  }

  MVCCKIT_INTERNAL_PER_ISA [[gnu::noinline, gnu::cold]] bool look_up_slowly(
      std::uint64_t xid) const {
    if (!slot_) return !listed_->set.contains(xid);
    const bool finished = includes(log_->csn_of(xid, state_));
    const auto frozen = slot_->frozen(state_.csn);
    return frozen ? !std::ranges::binary_search(*frozen, xid) : finished;
  }

  internal::CsnState state_;
  const internal::CsnLog<Policy>* log_ = nullptr;
  std::optional<internal::CsnSlot<Policy>> slot_;
  internal::CsnRing<Policy> ring_;
  std::unique_ptr<Listed> listed_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_CSN_SNAPSHOT_H_

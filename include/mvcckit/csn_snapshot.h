// A CsnTable's snapshot: a commit sequence number, and bounds that spare most lookups.
//
//   const bool finished =
//       row.csn != kNoCsn ? snapshot->includes(row.csn) : snapshot->had_finished(row.xid);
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
#include "mvcckit/internal/csn_table/csn_log.h"
#include "mvcckit/internal/csn_table/csn_slot.h"
#include "mvcckit/internal/horizon/held_snapshots.h"
#include "mvcckit/xid_set.h"

namespace mvcckit {

namespace internal {
template <class Policy>
class CsnSource;
}  // namespace internal

// A commit sequence number. It is a type of its own, because it looks much like an xid.
enum class Csn : std::uint64_t {};
inline constexpr Csn kNoCsn{0};       // For a row without a stamp. No snapshot includes it.
inline constexpr Csn kAncientCsn{1};  // For an xid that every snapshot has.

template <internal::PolicyArgument Policy = DefaultPolicy>
class CsnSnapshot {
 public:
  CsnSnapshot() = default;
  CsnSnapshot(const CsnSnapshot&) = delete;
  CsnSnapshot& operator=(const CsnSnapshot&) = delete;
  ~CsnSnapshot() { vacate(); }

  // That of the last `finish` that it includes, and at least `last_csn`.
  [[nodiscard]] Csn csn() const { return Csn{state_.csn}; }

  // The same as `had_finished` of the xid that `finish` or `csn_of` returned `csn` for.
  [[nodiscard]] bool includes(Csn csn) const {
    return static_cast<std::uint64_t>(csn) - 1 < state_.csn;
  }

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

  // Takes as long as freezing the snapshot.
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
      const std::uint64_t may_be_old =
          state.old_filter >> xid % 64 & std::uint64_t{xid > state.xmin};
      return may_be_old != 0 ? look_up_slowly(xid) : xid != state.xmin;
    }
    if (xid >= state.xmax) return false;
    const std::uint64_t entry = ring.entry_of(xid);
    if (ring.is_later_lap(xid, entry)) return look_up_slowly(xid);
    // Whether xid < entry <= entry_for(csn), without a branch that no CPU could predict.
    return entry - xid - 1 < ring.entry_for(state.csn) - xid;
  }

  // For an xid that may be old, or whose entry has been reused, and then the snapshot is frozen.
  MVCCKIT_INTERNAL_PER_ISA [[gnu::noinline]] bool look_up_slowly(std::uint64_t xid) const {
    if (!slot_) return !listed_->set.contains(xid);
    const bool finished = log_->old_csn_of(xid) <= state_.csn;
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

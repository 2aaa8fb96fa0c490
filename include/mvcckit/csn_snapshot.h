// A CsnTable's snapshot: a commit sequence number, and bounds that spare most lookups.
//
//   const bool finished =
//       row.csn != kNoCsn ? snapshot->includes(row.csn) : snapshot->had_finished(row.xid);
//
// It answers as a Snapshot does, but may ask the table, so it exists only behind a handle and
// cannot be copied. Members are safe from many threads at once, and all but `running` are
// wait-free.

#ifndef MVCCKIT_CSN_SNAPSHOT_H_
#define MVCCKIT_CSN_SNAPSHOT_H_

#include <atomic>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/wide_xid.h"
#include "mvcckit/internal/csn_table/csn_pages.h"
#include "mvcckit/internal/horizon/held_snapshots.h"
#include "mvcckit/internal/table/snapshot_builder.h"
#include "mvcckit/misuse.h"
#include "mvcckit/snapshot.h"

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

  // That of the last `finish` that it includes, and at least `last_csn`.
  [[nodiscard]] Csn csn() const { return Csn{csn_}; }

  // The same as `had_finished` of the xid that `finish` or `csn_of` returned `csn` for. It is a
  // misuse if the table started with a `first_xid` above 1 and no `last_csn`.
  [[nodiscard]] bool includes(Csn csn) const {
    if (!knows_stamps_) [[unlikely]] {
      internal::misuse(
          "includes: the table has a first_xid but no last_csn; give it the highest stamp on disk, "
          "or kNoCsn");
    }
    return static_cast<std::uint64_t>(csn) - 1 < csn_;
  }

  // The rest is as in Snapshot.

  [[nodiscard]] std::uint64_t xmin() const { return early_.xmin(); }
  [[nodiscard]] std::uint64_t xmax() const { return xmax_; }

  MVCCKIT_INTERNAL_PER_ISA [[nodiscard]] bool had_finished(internal::WideXid xid) const {
    if (xid < old_.end) {
      const std::uint64_t may_run = old_.filter >> xid % 64 & std::uint64_t{xid > xmin()};
      if (may_run == 0) return xid != xmin();
    }
    if (xid < split_) return early_.had_finished(xid);
    return xid < xmax_ && pages_.had_finished(xid, csn_);
  }

  MVCCKIT_INTERNAL_PER_ISA void had_finished(internal::WideXids xids,
                                             std::span<std::uint64_t> mask) const {
    if (split_ == kNoSplit && old_.filter == 0) return early_.had_finished(xids, mask);
    internal::fill_mask<std::uint64_t>(
        xids, mask, [this](std::uint64_t xid) { return std::uint64_t{had_finished(xid)}; });
  }

  // Linear in the recent xids.
  [[nodiscard]] std::vector<std::uint64_t> running() const {
    std::vector<std::uint64_t> xids = early_.running();
    for (std::uint64_t xid = split_; xid < xmax_; ++xid) {
      if (!pages_.had_finished(xid, csn_)) xids.push_back(xid);
    }
    return xids;
  }

 private:
  friend class internal::CsnSource<Policy>;
  static constexpr std::uint64_t kNoSplit = std::numeric_limits<std::uint64_t>::max();

  friend void retire(internal::NoMoreHandles /*tag*/, CsnSnapshot& snapshot) { snapshot.vacate(); }

  void vacate() {
    if (slot_ == nullptr) return;
    split_ = kNoSplit;
    // Pairs with the load in PageOpener::free_page: the lookups come before the pages are reused.
    // Blind spot "load buffering": no load in the checker returns a later store.
    std::exchange(slot_, nullptr)->store(0, std::memory_order_release);
  }

  std::uint64_t csn_ = 0;
  std::uint64_t xmax_ = 0;
  std::uint64_t split_ = kNoSplit;  // `early_` answers for the xids before it, and `pages_` after.
  internal::OldXids old_;
  bool knows_stamps_ = true;
  AtomicU64<Policy>* slot_ = nullptr;  // Keeps the pages.
  internal::PageMap<Policy> pages_;
  Snapshot<> early_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_CSN_SNAPSHOT_H_

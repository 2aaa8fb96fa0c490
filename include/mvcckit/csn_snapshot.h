// A CsnTable's snapshot: a commit sequence number, and bounds that spare most lookups.
//
//   const bool finished =
//       row.csn != kNoCsn ? snapshot->includes(row.csn) : snapshot->had_finished(row.xid);
//
// It answers as a Snapshot does, but may read the table's memory, so it exists only behind a
// handle. A batch lookup may allocate a private copy of what the snapshot shares with the table. If
// that allocation fails, lookups go on without the copy.

#ifndef MVCCKIT_CSN_SNAPSHOT_H_
#define MVCCKIT_CSN_SNAPSHOT_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/csn_table/rank_sheets.h"
#include "mvcckit/internal/snapshot/lazy.h"
#include "mvcckit/internal/snapshot/snapshot_builder.h"
#include "mvcckit/internal/snapshot/window.h"
#include "mvcckit/misuse.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/verdict.h"

namespace mvcckit {

namespace internal {
template <class Policy>
class CsnSource;
}  // namespace internal

// A commit sequence number, which gives a commit's place in the commit order. An abort has a CSN
// too. It is a type of its own, so that it cannot be mistaken for an xid.
enum class Csn : std::uint64_t {};

// The value for a row that has no stamp. No snapshot includes it.
inline constexpr Csn kNoCsn{0};

// The stamp for an xid that has finished in every live or future snapshot.
inline constexpr Csn kAncientCsn{1};

// The set of xids that had finished in a CsnTable at one instant. It is valid only while its handle
// lives, and cannot be copied or moved. `Policy` is the table's. Members are safe from many threads
// at once, and are wait-free apart from allocation.
template <internal::PolicyArgument Policy = DefaultPolicy>
class CsnSnapshot {
 public:
  CsnSnapshot() = default;
  CsnSnapshot(const CsnSnapshot&) = delete;
  CsnSnapshot& operator=(const CsnSnapshot&) = delete;

  // Returns the CSN of the newest transaction that this snapshot includes. It is never less than
  // `TableOptions::last_csn`.
  [[nodiscard]] Csn csn() const { return Csn{csn_}; }

  // Returns whether the transaction with this CSN had finished, in one comparison. `csn` comes from
  // `finish`, `csn_of` or `csn_at`. It is a misuse if the table started with a `first_xid` above 1
  // and neither `last_csn` nor `last_lsn`, or if the table follows a log and this snapshot is from
  // `restore_snapshot`.
  [[nodiscard]] bool includes(Csn csn) const {
    if (!knows_stamps_) [[unlikely]] {
      internal::misuse(
          csn_ == 0 ? "includes: the table follows a log, and a restored snapshot has no LSN"
                    : "includes: the table has a first_xid but no last_csn; give it the highest "
                      "stamp on disk, or kNoCsn");
    }
    return static_cast<std::uint64_t>(csn) - 1 < csn_;
  }

  // Returns the oldest running xid, or `xmax()` if no earlier xid was running.
  [[nodiscard]] std::uint64_t xmin() const { return early_.xmin(); }

  // Returns one more than the highest finished xid.
  [[nodiscard]] std::uint64_t xmax() const { return xmax_; }

  // Returns whether `xid` had committed or aborted when the snapshot was taken.
  [[nodiscard, gnu::always_inline]] bool had_finished(internal::WideXid xid) const {
    if (xid < xmin()) return true;
    if (is_shared(xid)) return sheets_.had_finished(xid, rank_);
    if (xid < old_.end && (old_.filter >> xid % 64 & 1) == 0) return xid != xmin();
    return early_.had_finished(xid);
  }

  // Sets bit i % 64 of `mask[i / 64]` to `had_finished(xids[i])`, and the last word's spare bits to
  // zero. `mask` needs (xids.size() + 63) / 64 words, and further words are left alone. After many
  // such lookups in the table's memory, one call allocates a private copy for later calls.
  void had_finished(internal::WideXids xids, std::span<std::uint64_t> mask) const {
    if (shared_ == 0 && old_.filter == 0) return early_.had_finished(xids, mask);
    if (const Snapshot<>* const copy = this->copy()) return copy->had_finished(xids, mask);
    std::size_t lookups = 0;
    window().had_finished(xids, mask, [&](std::uint64_t xid) {
      lookups += is_shared(xid);
      return had_finished(xid);
    });
    if (lookups != 0) count_lookups(lookups);
  }

  // Returns kAll if every xid from `least` to `greatest`, both included, had finished, kNone if
  // none had, and kAskEach if the answers may differ. It searches nothing, so a range of recent
  // xids may give kAskEach even if all answers are the same. It is a misuse if `greatest` is below
  // `least`.
  [[nodiscard]] Verdict had_finished_between(internal::WideXid least,
                                             internal::WideXid greatest) const {
    if (const Snapshot<>* const copy = this->copy())
      return copy->had_finished_between(least, greatest);
    return window().had_finished_between(least, greatest,
                                         [this](std::uint64_t xid) { return had_finished(xid); });
  }

  // Returns the running xids before `xmax()`, oldest first. Linear in the recent xids.
  [[nodiscard]] std::vector<std::uint64_t> running() const {
    std::vector<std::uint64_t> xids = early_.running();
    for (std::uint64_t xid = split_; is_shared(xid); ++xid) {
      if (!sheets_.had_finished(xid, rank_)) xids.push_back(xid);
    }
    return xids;
  }

 private:
  friend class internal::CsnSource<Policy>;

  bool is_shared(std::uint64_t xid) const { return xid - split_ < shared_; }

  const Snapshot<>* copy() const { return shared_ != 0 ? copy_.get() : nullptr; }

  internal::Window<std::uint64_t> window() const {
    return shared_ == 0 ? internal::SnapshotBuilder::window_of(early_)
                        : internal::Window(xmin(), xmax_);
  }

  // Once batches have spent as long on the shared sheets as a private copy takes, it makes that
  // copy.
  void count_lookups(std::size_t count) const {
    const std::size_t total = count + batch_lookups_.fetch_add(count, std::memory_order_relaxed);
    if (total < shared_) return;
    internal::if_memory_allows([this] {
      copy_.try_build(
          [this](Snapshot<>& copy) { internal::SnapshotBuilder::restore(copy, xmax_, running()); });
    });
  }

  void share(std::uint64_t split, std::uint64_t xmax) {
    split_ = split;
    shared_ = xmax - split;
    batch_lookups_.store(0, std::memory_order_relaxed);
    copy_.invalidate();
  }

  void vacate() {
    if (slot_ == nullptr) return;
    shared_ = 0;
    // Pairs with the load in SheetOpener::free_sheet: the lookups come before the sheets are
    // reused. Blind spot "load buffering": no load in the checker returns a later store.
    std::exchange(slot_, nullptr)->store(0, std::memory_order_release);
  }

  std::uint64_t rank_ = 0;  // How many xids had finished, which is what the sheets hold.
  std::uint64_t csn_ = 0;   // The rank, or the log CSN if the table follows a log.
  std::uint64_t xmax_ = 0;
  // `sheets_` answers for `shared_` xids from `split_` on, and `early_` for all the others.
  std::uint64_t split_ = 0;
  std::uint64_t shared_ = 0;
  internal::SnapshotBuilder::OldXids old_;
  bool knows_stamps_ = true;
  AtomicU64<Policy>* slot_ = nullptr;  // Keeps the sheets.
  internal::SheetMap<Policy> sheets_;
  Snapshot<> early_;
  mutable std::atomic<std::size_t> batch_lookups_ = 0;
  internal::Lazy<Snapshot<>> copy_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_CSN_SNAPSHOT_H_

// The commit sequence number of each recent xid, for one writer at a time and any number of
// readers.
//
// A CSN is the number of xids that have finished, from zero on, this one's batch included. So it
// is never far below its xid, and one word in a ring tells by its value alone whether it is this
// xid's, an earlier lap's or a later one's. An xid that runs for too long moves to an OldList and
// gets its CSN there.
//
// The writer stores the CSNs, fills a spare State, and publishes both in one word. Until then the
// CSNs are above every reader's, so nobody has to wait for them.
//
// The ring and the list reuse their memory. What they say about a State is right until the log is
// more than `patience` past it. docs/correctness.md has the arithmetic.

#ifndef MVCCKIT_INTERNAL_CSN_TABLE_CSN_LOG_H_
#define MVCCKIT_INTERNAL_CSN_TABLE_CSN_LOG_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/table/old_list.h"
#include "mvcckit/internal/table/table_start.h"

namespace mvcckit::internal {

struct CsnSizes {
  CsnSizes(std::size_t readers, std::size_t running)
      : max_running(running),
        ring(std::bit_ceil(32 * std::max(readers, running))),
        max_lag(ring / 4),
        freeze_age(ring / 2),
        patience(freeze_age + ring / 8),
        old(8 * running) {}

  std::size_t max_running;
  std::size_t ring;        // Entries.
  std::size_t max_lag;     // From a running xid to the CSN, before the xid must be old.
  std::size_t freeze_age;  // From a snapshot to the CSN, before the snapshot may be frozen.
  std::size_t patience;    // The same, before it must be.
  std::size_t old;         // Entries.
};

// The table after one `finish`.
struct CsnState {
  std::uint64_t csn = 0;
  std::uint64_t xmin = 0;
  std::uint64_t old_filter = 0;  // Has bit xid % 64 for each running old xid but xmin.
  std::uint64_t base = 0;        // Each earlier xid has finished or is old.
  std::uint64_t xmax = 0;        // Of the xids below it, xmax - csn are running.
};

// Above every CSN.
inline constexpr std::uint64_t kStillRunning = std::numeric_limits<std::uint64_t>::max();

template <class Policy>
class CsnRing {
 public:
  CsnRing() = default;
  CsnRing(std::span<AtomicU64<Policy>> entries, std::uint64_t max_running)
      : entries_(entries.data()), mask_(entries.size() - 1), bias_(max_running) {}

  // Above the xid that it is for, and at most the ring's size above.
  std::uint64_t entry_for(std::uint64_t csn) const { return csn + bias_; }
  std::uint64_t csn_in(std::uint64_t entry) const { return entry - bias_; }
  bool is_own(std::uint64_t xid, std::uint64_t entry) const { return entry - xid - 1 <= mask_; }
  bool is_later_lap(std::uint64_t xid, std::uint64_t entry) const {
    return entry > xid + mask_ + 1;
  }

  std::uint64_t entry_of(std::uint64_t xid) const {
    // Pairs with the release in `set`: who sees a later lap sees the finishes before it.
    return entries_[xid & mask_].load(std::memory_order_acquire);
  }

  void set(std::uint64_t xid, std::uint64_t csn) {
    // Pairs with the acquire in `entry_of`.
    entries_[xid & mask_].store(entry_for(csn), std::memory_order_release);
  }

 private:
  AtomicU64<Policy>* entries_ = nullptr;
  std::uint64_t mask_ = 0;
  std::uint64_t bias_ = 0;
};

template <class Policy>
class CsnLog {
  using Word = AtomicU64<Policy>;

 public:
  static std::size_t bytes_for(const CsnSizes& sizes) {
    return Region::bytes_for<Head>() + Region::bytes_for<Writer>() +
           Region::bytes_for<Word>(sizes.ring) + OldList<Policy>::bytes_for(sizes.old);
  }

  CsnLog(Region& region, const CsnSizes& sizes, const TableStart& start)
      : sizes_(sizes),
        head_(region.place<Head>().data()),
        writer_(region.place<Writer>().data()),
        ring_(region.place<Word>(sizes.ring), sizes.max_running),
        old_(region, sizes.old) {
    if (region.is_new()) initialise(start);
    first_csn_ = writer_->first_csn;
  }

  const CsnSizes& sizes() const { return sizes_; }
  const CsnRing<Policy>& ring() const { return ring_; }

  // Changes with each `add`.
  const Word& published() const { return head_->published; }
  std::uint64_t csn_in(std::uint64_t published) const { return first_csn_ + published / kCopies; }
  std::uint64_t csn() const { return csn_in(head_->published.load(std::memory_order_relaxed)); }

  // Lock-free.
  CsnState current() const {
    for (;;) {
      // Pairs with the store in `add`.
      const std::uint64_t published = head_->published.load(std::memory_order_acquire);
      const CsnState state = head_->copies[published % kCopies].read();
      if (state.csn == csn_in(published)) return state;
    }
  }

  // Whether what has been read so far about `state` is right. Wait-free.
  bool was_readable(const CsnState& state) const { return csn() - state.csn <= sizes_.patience; }

  // At most `state.csn` exactly if `xid` had finished then. That is its CSN, or zero if that is
  // gone. `xid` is below `state.xmax`. Wait-free.
  std::uint64_t csn_of(std::uint64_t xid, const CsnState& state) const {
    const std::uint64_t entry = ring_.entry_of(xid);
    if (ring_.is_own(xid, entry)) return ring_.csn_in(entry);
    return xid >= state.base ? kStillRunning : old_.value_of(xid);
  }

  // The same for an xid below a state's `base`, but zero for all that were never old.
  std::uint64_t old_csn_of(std::uint64_t xid) const { return old_.value_of(xid); }

  // Visits the xids below `state.xmax` that were running, oldest first, and never more than
  // `state.xmax - state.csn`. Wait-free.
  void for_each_running(const CsnState& state, auto visit) const {
    std::uint64_t left = state.xmax - state.csn;
    const auto consider = [&](std::uint64_t xid, std::uint64_t csn) {
      if (csn > state.csn && left != 0) {
        --left;
        visit(xid);
      }
      return left != 0;
    };
    old_.for_each_below(state.base, consider);
    for (std::uint64_t xid = state.base; xid < state.xmax && left != 0; ++xid) {
      consider(xid, csn_of(xid, state));
    }
  }

  // Lists them for the current state, and returns that. Lock-free.
  CsnState list_running(std::vector<std::uint64_t>& xids) const {
    for (;;) {
      const CsnState state = current();
      xids.clear();
      for_each_running(state, [&xids](std::uint64_t xid) { xids.push_back(xid); });
      if (was_readable(state)) return state;
    }
  }

  // The rest is for the writer.

  bool writer_contains(std::uint64_t xid) const {
    return csn_of(xid, {.base = writers_copy().base()}) != kStillRunning;
  }

  // Finishes `xids` in one instant, and returns their CSN. They are running, ascending, and at
  // least one.
  template <std::size_t Extent>
  std::uint64_t add(std::span<const std::uint64_t, Extent> xids) {
    CsnState state = writers_copy().read();
    if (state.csn - writer_->compacted_at > sizes_.patience) [[unlikely]] {
      old_.compact(state.csn - sizes_.patience);
      writer_->compacted_at = state.csn;
    }
    state.csn += xids.size();
    state.xmax = std::max(state.xmax, xids.back() + 1);
    for (const std::uint64_t xid : xids) {
      if (xid >= state.base) [[likely]] {
        ring_.set(xid, state.csn);
      } else {
        state = finish_old(xid, state);
      }
    }
    if (xids.front() <= state.base || may_be_old(state)) state = slide(state);

    const auto copy =
        static_cast<std::size_t>(head_->published.load(std::memory_order_relaxed) + 1) % kCopies;
    head_->copies[copy].write(state);
    // Pairs with the loads in `current` and SnapshotCache::snapshot. In the seq_cst order it
    // precedes the loads of pins and slots that count on it.
    head_->published.store((state.csn - first_csn_) * kCopies + copy, std::memory_order_seq_cst);
    return state.csn;
  }

 private:
  static constexpr std::size_t kCopies = 4;

  // A State that is written `csn` first and read `csn` last, so that a torn one has the wrong CSN.
  class Copy {
   public:
    void write(const CsnState& state) {
      csn_.store(state.csn, std::memory_order_relaxed);
      store(xmin_, state.xmin);
      store(old_filter_, state.old_filter);
      store(base_, state.base);
      store(xmax_, state.xmax);
    }

    std::uint64_t base() const { return load(base_); }

    CsnState read() const {
      CsnState state{0, load(xmin_), load(old_filter_), load(base_), load(xmax_)};
      state.csn = csn_.load(std::memory_order_relaxed);
      return state;
    }

   private:
    // Pairs with the acquire in `load`.
    static void store(Word& word, std::uint64_t to) { word.store(to, std::memory_order_release); }
    // Pairs with the release in `store`.
    static std::uint64_t load(const Word& word) { return word.load(std::memory_order_acquire); }

    Word csn_, xmin_, old_filter_, base_, xmax_;
  };

  struct Head {
    Word published;  // The CSN, less the first, times kCopies, plus which copy is current.
    std::array<Copy, kCopies> copies;
  };

  struct Writer {
    std::uint64_t first_csn = 0;               // Never changes, so each view has a copy.
    std::uint64_t compacted_at = 0;            // A CSN.
    std::array<std::uint32_t, 64> filtered{};  // How many xids each bit of `old_filter` is for.
  };

  void initialise(const TableStart& start) {
    CsnState state{start.csn(), start.xmin(), 0, start.next_xid, start.next_xid};
    for (const std::uint64_t xid : start.running) make_old(xid, state);
    writer_->first_csn = writer_->compacted_at = state.csn;
    head_->copies[0].write(state);
  }

  const Copy& writers_copy() const {
    return head_->copies[head_->published.load(std::memory_order_relaxed) % kCopies];
  }

  // With few xids running, a long stretch of the ring would be a long search for each freeze.
  bool may_be_old(const CsnState& state) const {
    const std::uint64_t lag = 1024 + 16 * (state.xmax - state.csn);
    return state.base + std::min<std::uint64_t>(lag, sizes_.max_lag) < state.csn;
  }

  // Moves `base` past the xids that have finished or have grown old.
  [[gnu::always_inline]] CsnState slide(CsnState state) {
    bool any_old = state.xmin < state.base;
    for (const CsnRing<Policy> ring = ring_;; ++state.base) {
      if (ring.is_own(state.base, ring.entry_of(state.base))) continue;
      if (!any_old) state.xmin = state.base;
      if (!may_be_old(state)) return state;
      // Those that grow old before they must have room for `max_running` entries.
      if (state.base + sizes_.max_lag >= state.csn && old_.size() >= sizes_.max_running)
        return state;
      make_old(state.base, state);
      any_old = true;
    }
  }

  [[gnu::always_inline]] void make_old(std::uint64_t xid, CsnState& state) {
    old_.append(xid, kStillRunning);
    if (xid == state.xmin) return;
    ++writer_->filtered[xid % 64];
    state.old_filter |= std::uint64_t{1} << xid % 64;
  }

  [[gnu::noinline]] CsnState finish_old(std::uint64_t xid, CsnState state) {
    old_.set(xid, state.csn);
    if (xid == state.xmin) {
      xid = state.xmin = old_.next_with(kStillRunning, xid).value_or(state.base);
      if (xid == state.base) return state;
    }
    if (--writer_->filtered[xid % 64] == 0) state.old_filter &= ~(std::uint64_t{1} << xid % 64);
    return state;
  }

  CsnSizes sizes_;
  std::uint64_t first_csn_ = 0;
  Head* head_;
  Writer* writer_;
  CsnRing<Policy> ring_;
  OldList<Policy> old_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_CSN_TABLE_CSN_LOG_H_

// Which xids have finished: the transaction table's shared state, for one writer at a time and any
// number of lock-free readers.
//
// Each xid has a bit, set until it finishes. Recent words of bits lie in a ring, the window. A word
// leaves the window when it is zero, or for OldList when it lags too far, so one old transaction
// does not stretch it.
//
// The number of xids that have finished, from zero on, is the table's commit sequence number, or
// CSN. The writer appends the xids to a log, publishes the log's end as `csn`, changes the bits,
// and publishes the same position as `applied`. A reader loads `applied`, copies bits, loads `csn`
// and replays the log between the two. Bits are only ever cleared, so however blurred the copy is,
// the result is exactly the state at that CSN, and a concurrent commit forces no retry.
//
// The log, the window and the old list all reuse their memory. Each is sized so that it overwrites
// what a reader needs only after `csn` is more than `patience` past that reader's `applied`.
// So one comparison validates a read. docs/correctness.md has the arithmetic.

#ifndef MVCCKIT_INTERNAL_BITMAP_TABLE_FINISHED_XIDS_H_
#define MVCCKIT_INTERNAL_BITMAP_TABLE_FINISHED_XIDS_H_

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/bitmap_table/snapshot_builder.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"
#include "mvcckit/internal/table/old_list.h"
#include "mvcckit/internal/table/table_start.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/table_options.h"

namespace mvcckit::internal {

struct TableSizes {
  explicit TableSizes(std::size_t running)
      : max_running(running),
        log(std::bit_ceil(2 * running)),
        patience(log - running),
        max_lag(8 * running),
        window(std::bit_ceil((log + max_lag) / 64 + 2)),
        old(running + 2 * window) {}

  std::size_t max_running;
  std::size_t log;       // Entries.
  std::size_t patience;  // Finishes that a reader may miss.
  std::size_t max_lag;   // Xids from the end of the window's first word to xmax.
  std::size_t window;    // Words.
  std::size_t old;       // Words.
};

template <class Policy>
class FinishedXids {
  using Word = AtomicU64<Policy>;

 public:
  using Snapshot = mvcckit::Snapshot<>;
  using Stamp = std::monostate;

  static std::size_t bytes_for(const TableOptions& options) {
    const TableSizes sizes(options.max_running);
    return Region::bytes_for<Head>() + Region::bytes_for<Word>(sizes.log) +
           Region::bytes_for<Word>(sizes.window) + OldList<Policy>::bytes_for(sizes.old);
  }

  FinishedXids(Region& region, const TableOptions& options, const TableStart& start,
               const auto& /*pins*/)
      : sizes_(options.max_running),
        head_(region.place<Head>().data()),
        log_(region.place<Word>(sizes_.log).data()),
        window_(region.place<Word>(sizes_.window).data()),
        old_(region, sizes_.old) {
    if (region.is_new()) initialise(start);
  }

  // For SnapshotCache.
  const Word& completions() const { return head_->csn; }

  // Xids that have been handed out must be less than `max_running` past it.
  std::uint64_t csn() const { return head_->csn.load(std::memory_order_relaxed); }

  // Lock-free. Returns xmin.
  std::uint64_t fill(Snapshot& snapshot) const {
    return SnapshotBuilder::build(snapshot, [this](SnapshotBuilder& builder) {
      while (!try_fill(builder)) {
      }
    });
  }

  // Lock-free. Lists the running xids below xmax, and returns xmax.
  std::uint64_t list_running(std::vector<std::uint64_t>& xids) const {
    Snapshot snapshot;
    fill(snapshot);
    xids = snapshot.running();
    return snapshot.xmax();
  }

  // Makes `snapshot` one that `fill` gave before. `running` is ascending.
  static void restore(Snapshot& snapshot, std::uint64_t xmax,
                      std::span<const std::uint64_t> running) {
    const std::uint64_t span = running.empty() ? 0 : xmax - running.front();
    const std::uint64_t base = (xmax - std::min(span, lag_for(running.size()))) / 64;
    SnapshotBuilder::build(snapshot, [&](SnapshotBuilder& builder) {
      std::uint64_t* const words = builder.start(base, xmax);
      std::fill(words, words + (xmax / 64 - base), 0);
      words[xmax / 64 - base] = bit_of(xmax);
      for_each_word(running, [&](std::uint64_t word, std::uint64_t bits) {
        word < base ? builder.add_old(word, bits) : void(words[word - base] |= bits);
      });
    });
  }

  // Wait-free. False if the writer lapped this attempt.
  bool try_fill(SnapshotBuilder& builder) const {
    const Start start = start_read();
    // Pairs with the release in `add`.
    const std::uint64_t xmax = head_->xmax.load(std::memory_order_acquire);
    if (xmax / 64 - start.base >= sizes_.window) return false;
    copy_words(start.base, xmax / 64 + 1, builder.start(start.base, xmax));
    old_.for_each_below(start.base, [&](std::uint64_t word, std::uint64_t bits) {
      builder.add_old(word, bits);
      return true;
    });
    return end_read(start, [&](std::uint64_t xid) { builder.remove(xid); });
  }

  // Lock-free. `xid` must have been handed out.
  bool contains(std::uint64_t xid) const {
    // Pairs with the store in `add`, for an engine that raises a flag and then asks, while the
    // finisher finishes and then looks at the flag. Later loads see this CSN at least.
    head_->csn.load(std::memory_order_seq_cst);
    for (;;) {
      const Start start = start_read();
      // A later xid had not begun at `applied`, and its word may not be open yet.
      bool finished = xid < start.applied + sizes_.max_running && is_clear(xid, start.base);
      if (end_read(start, [&](std::uint64_t logged) { finished |= logged == xid; })) {
        return finished;
      }
    }
  }

  // Lock-free. Every xid below the result has finished. It is exact unless `add` is under way.
  std::uint64_t oldest_unfinished() const {
    for (;;) {
      const Start start = start_read();
      std::uint64_t oldest = start.base * 64 + lowest_bit(load_word(start.base));
      old_.for_each_below(start.base, [&](std::uint64_t word, std::uint64_t bits) {
        if (bits != 0) oldest = word * 64 + lowest_bit(bits);
        return bits == 0;
      });
      if (end_read(start, [](std::uint64_t) {})) return oldest;
    }
  }

  // The rest is for the writer.

  bool writer_contains(std::uint64_t xid) const {
    return is_clear(xid, head_->base.load(std::memory_order_relaxed));
  }

  // Finishes `xids` in one instant. They are running, ascending, and at least one.
  template <std::size_t Extent>
  Stamp add(std::span<const std::uint64_t, Extent> xids) {
    Head& head = *head_;
    const std::uint64_t previous = head.csn.load(std::memory_order_relaxed);
    std::uint64_t csn = previous;
    for (const std::uint64_t xid : xids) {
      // Pairs with the acquire in `end_read`: who sees an entry overwritten sees `previous`.
      log_[csn++ & (sizes_.log - 1)].store(xid, std::memory_order_release);
    }
    // Pairs with the loads in `end_read`, `contains` and SnapshotCache::snapshot. In the seq_cst
    // order it precedes the pin loads of any Horizon::advance that counts on it.
    head.csn.store(csn, std::memory_order_seq_cst);

    const std::uint64_t base = head.base.load(std::memory_order_relaxed);
    for (const std::uint64_t xid : xids) {
      if (xid / 64 >= base) [[likely]] {
        store_word(xid / 64, load_word(xid / 64) & ~bit_of(xid));
      } else {
        old_.set(xid / 64, old_.value_of(xid / 64) & ~bit_of(xid));
      }
    }
    open_words(previous + sizes_.max_running, csn + sizes_.max_running);
    const std::uint64_t xmax = std::max(head.xmax.load(std::memory_order_relaxed), xids.back() + 1);
    // Pairs with the acquire in `try_fill`: who sees this xmax sees the CSN that has it.
    head.xmax.store(xmax, std::memory_order_release);
    slide_window(base, xmax, xmax - csn);
    if (csn - head.compacted_at >= sizes_.patience) [[unlikely]] {
      old_.compact(0);
      head.compacted_at = csn;
    }
    // Pairs with the acquire in `start_read`: the bits now show everything up to here.
    head.applied.store(csn, std::memory_order_release);
    return {};
  }

 private:
  struct Head {
    Word csn;
    Word applied;
    Word xmax;
    Word base;                       // The number of the window's first word.
    std::uint64_t compacted_at = 0;  // A CSN. Only the writer touches it.
  };

  struct Start {
    std::uint64_t applied;
    std::uint64_t base;
  };

  // With few xids running, a long window would be mostly zeros for every reader to copy.
  static std::uint64_t lag_for(std::uint64_t running) { return 4096 + 16 * running; }

  // Calls visit(word, bits) for each word that has some of `xids`, which are ascending.
  static void for_each_word(std::span<const std::uint64_t> xids, auto visit) {
    for (auto xid = xids.begin(); xid != xids.end();) {
      const std::uint64_t word = *xid / 64;
      std::uint64_t bits = 0;
      for (; xid != xids.end() && *xid / 64 == word; ++xid) bits |= bit_of(*xid);
      visit(word, bits);
    }
  }

  void initialise(const TableStart& start) {
    const std::uint64_t base = start.next_xid / 64;
    head_->csn.store(start.csn(), std::memory_order_relaxed);
    head_->applied.store(start.csn(), std::memory_order_relaxed);
    head_->xmax.store(start.next_xid, std::memory_order_relaxed);
    head_->base.store(base, std::memory_order_relaxed);
    store_word(base, ~(bit_of(start.next_xid) - 1));
    open_words(start.next_xid, start.csn() + sizes_.max_running);
    for_each_word(start.running, [&](std::uint64_t word, std::uint64_t bits) {
      word < base ? old_.append(word, bits) : store_word(word, load_word(word) | bits);
    });
  }

  Start start_read() const {
    // Pairs with the release in `add`.
    const std::uint64_t applied = head_->applied.load(std::memory_order_acquire);
    // Pairs with the release in `slide_window`.
    return {applied, head_->base.load(std::memory_order_acquire)};
  }

  // Replays the xids that the bits may have missed. False if the read was lapped.
  template <class Replay>
  bool end_read(Start start, Replay replay) const {
    // Pairs with the store in `add`.
    const std::uint64_t csn = head_->csn.load(std::memory_order_acquire);
    if (csn == start.applied) [[likely]] {
      return true;
    }
    if (csn - start.applied > sizes_.patience) return false;
    for (std::uint64_t at = start.applied; at != csn; ++at) {
      // Pairs with the release in `add`.
      const std::uint64_t xid = log_[at & (sizes_.log - 1)].load(std::memory_order_acquire);
      if (xid >= csn + sizes_.max_running) return false;  // From a later lap.
      replay(xid);
    }
    return head_->csn.load(std::memory_order_relaxed) - start.applied <= sizes_.patience;
  }

  Word& cell(std::uint64_t word) const { return window_[word & (sizes_.window - 1)]; }

  // Pairs with the release in `store_word`: who sees a change sees the CSN that made it.
  static std::uint64_t load(const Word& cell) { return cell.load(std::memory_order_acquire); }

  std::uint64_t load_word(std::uint64_t word) const { return load(cell(word)); }

  void store_word(std::uint64_t word, std::uint64_t bits) {
    // Pairs with the acquire in `load`.
    cell(word).store(bits, std::memory_order_release);
  }

  void copy_words(std::uint64_t word, std::uint64_t end, std::uint64_t* out) const {
    const Word* from = &cell(word);
    auto left = static_cast<std::size_t>(end - word);
    // The reader's copy is often cold, and asking for all its lines at once overlaps the misses.
    for (std::size_t i = 8; i < left; i += 8) __builtin_prefetch(out + i, 1);
    // Up to the ring's end, and then from its start.
    for (; left > 0; from = window_) {
      const auto run = std::min(left, static_cast<std::size_t>(window_ + sizes_.window - from));
#pragma GCC unroll 8
      for (std::size_t i = 0; i < run; ++i) out[i] = load(from[i]);
      out += run;
      left -= run;
    }
  }

  bool is_clear(std::uint64_t xid, std::uint64_t base) const {
    return ((xid / 64 >= base ? load_word(xid / 64) : old_.value_of(xid / 64)) & bit_of(xid)) == 0;
  }

  // Readies the words after that of xid `from`, up to that of `to`, before any xid there can
  // finish.
  void open_words(std::uint64_t from, std::uint64_t to) {
    for (std::uint64_t word = from / 64 + 1; word <= to / 64; ++word) {
      store_word(word, ~std::uint64_t{0});
    }
  }

  // Ends at the latest on the word of `xmax`, whose own bit is set.
  void slide_window(std::uint64_t base, std::uint64_t xmax, std::uint64_t running) {
    const std::uint64_t lag = std::min<std::uint64_t>(sizes_.max_lag, lag_for(running));
    for (;; ++base) {
      const std::uint64_t bits = load_word(base);
      if (bits == 0) continue;
      if ((base + 1) * 64 + lag > xmax) break;
      old_.append(base, bits);
    }
    // Pairs with the acquire in `start_read`: what runs below this base is in the old list.
    head_->base.store(base, std::memory_order_release);
  }

  TableSizes sizes_;
  Head* head_;
  Word* log_;
  Word* window_;
  OldList<Policy> old_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BITMAP_TABLE_FINISHED_XIDS_H_

// The CSN of each recent xid, for snapshots that share these words instead of copying a long
// bitmap.
//
// Xids are divided into runs of one page's size. A directory has a page for each of the latest
// runs, or says that the run has none. If it has one, then every xid of the run that a baseline
// counts as finished has its CSN there. An entry is written once, by a compare-exchange from a
// blank that names the run, so a late writer spoils nothing. A snapshot keeps its pages from being
// reused by listing them in one of its reader's slots. page_opener.h assigns pages, and
// docs/design/commit_path.md has the design. Every member is wait-free.

#ifndef MVCCKIT_INTERNAL_CSN_TABLE_CSN_PAGES_H_
#define MVCCKIT_INTERNAL_CSN_TABLE_CSN_PAGES_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/misuse.h"
#include "mvcckit/table_options.h"

namespace mvcckit::internal {

inline constexpr std::size_t kCsnRuns = 16;   // In the directory.
inline constexpr std::size_t kCsnPages = 64;  // One for each bit of a slot.

// The pages of consecutive runs. It is a value that a snapshot keeps.
template <class Policy>
struct PageMap {
  // Whether `xid` had finished at `csn`.
  bool had_finished(std::uint64_t xid, std::uint64_t csn) const {
    const std::uint64_t found = entry(xid).load(std::memory_order_relaxed) - (xid >> shift << 32);
    // The page has gone to another run, so nothing held it.
    if (found >> 32 != 0) [[unlikely]] {
      misuse("a snapshot was used after its handle had gone or its owner had been reclaimed");
    }
    return found <= age(xid, csn);
  }

  void set(std::uint64_t xid, std::uint64_t csn) const { set(entry(xid), xid >> shift, xid, csn); }

  // An entry has its run in the high half, and in the low half an age, or all ones until then.
  static std::uint64_t blank(std::uint64_t run) { return run << 32 | 0xffffffff; }
  static std::uint64_t age(std::uint64_t xid, std::uint64_t csn) { return csn + (1U << 31) - xid; }

  static void set(AtomicU64<Policy>& entry, std::uint64_t run, std::uint64_t xid,
                  std::uint64_t csn) {
    std::uint64_t seen = entry.load(std::memory_order_relaxed);
    if (seen != blank(run)) return;
    entry.compare_exchange_strong(seen, run << 32 | age(xid, csn), std::memory_order_relaxed);
  }

  AtomicU64<Policy>& entry(std::uint64_t xid) const {
    return pool[(xid & ((1U << shift) - 1)) +
                (std::size_t{pages[(xid >> shift) % kCsnRuns]} << shift)];
  }

  AtomicU64<Policy>* pool = nullptr;
  int shift = 0;                               // From an xid to its run.
  std::array<std::uint8_t, kCsnRuns> pages{};  // By run.
};

template <class Policy>
class CsnPages {
  using Word = AtomicU64<Policy>;

 public:
  static constexpr std::size_t kNoPage = kCsnPages;

  // The xids that a PageMap covers.
  struct Range {
    std::uint64_t first;
    std::uint64_t end;
  };

  static std::size_t bytes_for(const TableOptions& options) {
    return Region::bytes_for<Word>(kCsnRuns) +
           Region::bytes_for<Word>(options.max_readers * stride_for(options.csn_slots)) +
           Region::bytes_for<Word>(kCsnPages * page_size_for(options));
  }

  CsnPages(Region& region, const TableOptions& options, std::uint64_t first_xid)
      : directory_(region.place<Word>(kCsnRuns).data()),
        slots_(region.place<Word>(options.max_readers * stride_for(options.csn_slots)).data()),
        slots_each_(options.csn_slots),
        pool_(region.reserve<Word>(kCsnPages * page_size_for(options))),
        shift_(std::countr_zero(page_size_for(options))) {
    for (std::uint64_t back = 1; region.is_new() && back <= kCsnRuns; ++back) {
      const std::uint64_t run = run_of(first_xid) - back;
      directory_[run % kCsnRuns].store(listing(run, kNoPage), std::memory_order_relaxed);
    }
  }

  std::uint64_t run_of(std::uint64_t xid) const { return xid >> shift_; }
  std::span<Word> page(std::size_t index) const {
    return {pool_ + (index << shift_), 1U << shift_};
  }

  // Each is zero, or has a bit for each page that one snapshot of the reader needs. A reader's seat
  // is from Pins::seat_of, so one that is reclaimed by mistake does not write the next one's slots.
  std::span<Word> slots(std::size_t seat) const {
    return {slots_ + seat / 2 * stride_for(slots_each_) + seat % 2 * slots_each_, slots_each_};
  }

  // A listing is a word of the directory: the low bits of a run, and then its page.
  static std::uint64_t listing(std::uint64_t run, std::size_t page) { return run << 7 | page; }
  static std::size_t page_in(std::uint64_t listing) { return listing % 128; }
  static bool precedes(std::uint64_t listing, std::uint64_t run) {
    return static_cast<std::int64_t>(listing - (run << 7)) < 0;
  }

  // That of `run`, or of a run a multiple of kCsnRuns away.
  std::uint64_t listing_at(std::uint64_t run) const {
    // Pairs with the compare-exchange in `list`. In the seq_cst order it follows a reader's slot
    // and pin, and precedes an opener's loads of those.
    return directory_[run % kCsnRuns].load(std::memory_order_seq_cst);
  }

  // Gives `run` that page, or none, unless the directory has that run or a later one already.
  void list(std::uint64_t run, std::size_t page) const {
    std::uint64_t seen = listing_at(run);
    // Pairs with the load in `listing_at`.
    while (precedes(seen, run) && !directory_[run % kCsnRuns].compare_exchange_weak(
                                      seen, listing(run, page), std::memory_order_seq_cst)) {
    }
  }

  std::optional<std::size_t> page_of(std::uint64_t run) const {
    const std::uint64_t page = listing_at(run) - listing(run, 0);
    return page < kNoPage ? std::optional(static_cast<std::size_t>(page)) : std::nullopt;
  }

  // For a fold, which holds no slot.
  void set(std::uint64_t xid, std::uint64_t csn) const {
    if (const std::optional<std::size_t> index = page_of(run_of(xid))) {
      PageMap<Policy>::set(page(*index)[static_cast<std::size_t>(xid) & ((1U << shift_) - 1)],
                           run_of(xid), xid, csn);
    }
  }

  // Maps the unbroken stretch of runs around that of `xmax`, back to `first` at most, and keeps
  // their pages through `slot`. The reader's pin is set. None if the run of `xmax` has no page, or
  // if the directory has moved on.
  std::optional<Range> hold(std::uint64_t first, std::uint64_t xmax, Word& slot,
                            PageMap<Policy>& map) const {
    map.pool = pool_;
    map.shift = shift_;
    std::uint64_t needed = 0;
    const auto add = [&](std::uint64_t run) {
      const std::optional<std::size_t> index = page_of(run);
      if (index) map.pages[run % kCsnRuns] = static_cast<std::uint8_t>(*index);
      if (index) needed |= std::uint64_t{1} << *index;
      return index.has_value();
    };
    const std::uint64_t middle = run_of(xmax);
    if (!add(middle)) return std::nullopt;
    const std::uint64_t end = middle + 1 + add(middle + 1);
    // No fold up to the snapshot's own position drops these, so it stays good while it is cached.
    std::uint64_t low = middle;
    while (low > run_of(first) && middle - low < kCsnRuns - 4 && add(low - 1)) --low;

    if (needed != slot.load(std::memory_order_relaxed)) {
      // Pairs with the load in `PageOpener::free_page`: in the seq_cst order, that load follows
      // this store or precedes the loads below.
      slot.store(needed, std::memory_order_seq_cst);
      for (std::uint64_t run = low; run < end; ++run) {
        if (!page_of(run)) return std::nullopt;
      }
    }
    return Range{low << shift_, end << shift_};
  }

 private:
  // Words for the slots of two seats, on cache lines of their own.
  static std::size_t stride_for(std::size_t slots_each) {
    return Region::bytes_for<std::uint64_t>(2 * slots_each) / sizeof(std::uint64_t);
  }

  // A dozen pages cover the dense words beside 10,000 running xids. An opener reads every reader's
  // slots, so many readers get larger pages.
  static std::size_t page_size_for(const TableOptions& options) {
    return std::bit_ceil(std::max(std::min<std::size_t>(options.max_running, 1U << 14),
                                  std::min<std::size_t>(options.max_readers, 1U << 16)));
  }

  Word* directory_;
  Word* slots_;
  std::size_t slots_each_;
  Word* pool_;
  int shift_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_CSN_TABLE_CSN_PAGES_H_

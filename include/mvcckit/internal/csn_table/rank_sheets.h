// The rank of each recent xid, for snapshots that share these words instead of copying a long
// bitmap.
//
// Xids are divided into runs of one sheet's size. A directory has a sheet for each of the latest
// runs, or says that the run has none. If it has one, then every xid of the run that a baseline
// counts as finished has its rank there. An entry is written once, by a compare-exchange from a
// blank that names the run, so a late writer spoils nothing. A snapshot keeps its sheets from being
// reused by listing them in one of its reader's slots. sheet_opener.h assigns sheets, and
// docs/design/commit_path.md has the design. Every member is wait-free.

#ifndef MVCCKIT_INTERNAL_CSN_TABLE_RANK_SHEETS_H_
#define MVCCKIT_INTERNAL_CSN_TABLE_RANK_SHEETS_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/misuse.h"
#include "mvcckit/table_options.h"

namespace mvcckit::internal {

inline constexpr std::size_t kRuns = 16;    // In the directory.
inline constexpr std::size_t kSheets = 64;  // One for each bit of a slot.

// The sheets of consecutive runs. It is a value that a snapshot keeps.
template <class Policy>
struct SheetMap {
  using Entry = LapWord<32>;  // Its lap is the run. Its payload is an age, or all ones until then.

  // Whether `xid` had finished at `rank`.
  bool had_finished(std::uint64_t xid, std::uint64_t rank) const {
    const std::uint64_t found =
        Entry::payload_in(entry(xid).load(std::memory_order_relaxed), xid >> shift);
    // The sheet has gone to another run, so nothing held it.
    if (Entry::lap(found) != 0) [[unlikely]] {
      misuse("a snapshot was used after its handle had gone or its owner had been reclaimed");
    }
    return found <= age(xid, rank);
  }

  void set(std::uint64_t xid, std::uint64_t rank) const {
    set(entry(xid), xid >> shift, xid, rank);
  }

  static std::uint64_t blank(std::uint64_t run) { return Entry::pack(run, Entry::kPayload); }
  static std::uint64_t age(std::uint64_t xid, std::uint64_t rank) {
    return rank + (1U << 31) - xid;
  }

  static void set(AtomicU64<Policy>& entry, std::uint64_t run, std::uint64_t xid,
                  std::uint64_t rank) {
    std::uint64_t seen = entry.load(std::memory_order_relaxed);
    if (seen != blank(run)) return;
    entry.compare_exchange_strong(seen, Entry::pack(run, age(xid, rank)),
                                  std::memory_order_relaxed);
  }

  AtomicU64<Policy>& entry(std::uint64_t xid) const {
    return pool[(xid & ((1U << shift) - 1)) +
                (std::size_t{sheets[(xid >> shift) % kRuns]} << shift)];
  }

  AtomicU64<Policy>* pool = nullptr;
  int shift = 0;                             // From an xid to its run.
  std::array<std::uint8_t, kRuns> sheets{};  // By run.
};

template <class Policy>
class RankSheets {
  using Assignment = LapWord<7>;
  using Word = AtomicU64<Policy>;

 public:
  static constexpr std::size_t kNoSheet = kSheets;

  // The xids that a SheetMap covers.
  struct Range {
    std::uint64_t first;
    std::uint64_t end;
  };

  RankSheets(Region& region, const TableOptions& options, std::uint64_t first_xid)
      : directory_(region.place<Word>(kRuns + 1).data()),
        slots_(region.place<Word>(options.max_readers * stride_for(options.csn_slots)).data()),
        slots_each_(options.csn_slots),
        pool_(region.reserve<Word>(kSheets * sheet_size_for(options))),
        shift_(std::countr_zero(sheet_size_for(options))) {
    for (std::uint64_t back = 1; region.is_new() && back <= kRuns; ++back) {
      const std::uint64_t run = run_of(first_xid) - back;
      directory_[run % kRuns].store(assignment(run, kNoSheet), std::memory_order_relaxed);
    }
  }

  std::uint64_t run_of(std::uint64_t xid) const { return xid >> shift_; }
  std::span<Word> sheet(std::size_t index) const {
    return {pool_ + (index << shift_), 1U << shift_};
  }

  // Each is zero, or has a bit for each sheet that one snapshot of the reader needs. A reader's
  // number is from Pins::word_number, so one that is reclaimed by mistake does not write the next
  // one's slots.
  std::span<Word> slots(std::size_t number) const {
    return {slots_ + number / 2 * stride_for(slots_each_) + number % 2 * slots_each_, slots_each_};
  }

  // An assignment is a word of the directory. Its lap is a run, and its payload is that run's
  // sheet.
  static std::uint64_t assignment(std::uint64_t run, std::size_t sheet) {
    return Assignment::pack(run, sheet);
  }
  static std::size_t sheet_in(std::uint64_t assignment) {
    return static_cast<std::size_t>(Assignment::payload(assignment));
  }
  static bool precedes(std::uint64_t assignment, std::uint64_t run) {
    return Assignment::laps_after(assignment, run) < 0;
  }

  // That of `run`, or of a run a multiple of kRuns away.
  std::uint64_t assignment_at(std::uint64_t run) const {
    // Pairs with the compare-exchange in `assign`. In the seq_cst order it follows a reader's slot
    // and pin, and precedes an opener's loads of those.
    return directory_[run % kRuns].load(std::memory_order_seq_cst);
  }

  // Gives `run` that sheet, or none, unless the directory has that run or a later one already.
  void assign(std::uint64_t run, std::size_t sheet) const {
    if (sheet != kNoSheet) directory_[kRuns].store(1, std::memory_order_relaxed);
    std::uint64_t seen = assignment_at(run);
    // Pairs with the load in `assignment_at`.
    while (precedes(seen, run) && !directory_[run % kRuns].compare_exchange_weak(
                                      seen, assignment(run, sheet), std::memory_order_seq_cst)) {
    }
  }

  std::optional<std::size_t> sheet_of(std::uint64_t run) const {
    const std::uint64_t sheet = Assignment::payload_in(assignment_at(run), run);
    return sheet < kNoSheet ? std::optional(static_cast<std::size_t>(sheet)) : std::nullopt;
  }

  // False only if no run whose assignment the caller has seen ever had a sheet.
  bool may_have_any() const { return directory_[kRuns].load(std::memory_order_relaxed) != 0; }

  // For a fold, which holds no slot.
  void set(std::uint64_t xid, std::uint64_t rank) const {
    if (const std::optional<std::size_t> index = sheet_of(run_of(xid))) {
      SheetMap<Policy>::set(sheet(*index)[static_cast<std::size_t>(xid) & ((1U << shift_) - 1)],
                            run_of(xid), xid, rank);
    }
  }

  // Maps the unbroken stretch of runs around that of `xmax`, back to `first` at most, and keeps
  // their sheets through `slot`. The reader's pin is set. None if the run of `xmax` has no sheet,
  // or if the directory has moved on.
  std::optional<Range> hold(std::uint64_t first, std::uint64_t xmax, Word& slot,
                            SheetMap<Policy>& map) const {
    map.pool = pool_;
    map.shift = shift_;
    std::uint64_t needed = 0;
    const auto add = [&](std::uint64_t run) {
      const std::optional<std::size_t> index = sheet_of(run);
      if (index) map.sheets[run % kRuns] = static_cast<std::uint8_t>(*index);
      if (index) needed |= std::uint64_t{1} << *index;
      return index.has_value();
    };
    const std::uint64_t middle = run_of(xmax);
    if (!add(middle)) return std::nullopt;
    const std::uint64_t end = middle + 1 + add(middle + 1);
    // No fold up to the snapshot's own position drops these, so it stays good while it is cached.
    std::uint64_t low = middle;
    while (low > run_of(first) && middle - low < kRuns - 4 && add(low - 1)) --low;

    if (needed != slot.load(std::memory_order_relaxed)) {
      // Pairs with the load in `SheetOpener::free_sheet`: in the seq_cst order, that load follows
      // this store or precedes the loads below.
      slot.store(needed, std::memory_order_seq_cst);
      for (std::uint64_t run = low; run < end; ++run) {
        if (!sheet_of(run)) return std::nullopt;
      }
    }
    return Range{low << shift_, end << shift_};
  }

 private:
  // Words for the slots of two pin words, on cache lines of their own.
  static std::size_t stride_for(std::size_t slots_each) {
    return static_cast<std::size_t>(Region::padded<std::uint64_t>(2 * slots_each)) /
           sizeof(std::uint64_t);
  }

  // A dozen sheets cover the dense words beside 10,000 running xids. An opener reads every reader's
  // slots, so many readers get larger sheets.
  static std::size_t sheet_size_for(const TableOptions& options) {
    return std::bit_ceil(std::max(std::min<std::size_t>(options.max_running, 1U << 14),
                                  std::min<std::size_t>(options.max_readers, 1U << 16)));
  }

  Word* directory_;  // And after it a flag for `may_have_any`.
  Word* slots_;
  std::size_t slots_each_;
  Word* pool_;
  int shift_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_CSN_TABLE_RANK_SHEETS_H_

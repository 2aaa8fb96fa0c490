// Gives each new run of xids a sheet of RankSheets, or none.
//
// A run gets a sheet only while many xids are running, so a table under a light load touches none.
// One fold at a time may take a sheet, under a lock that no other fold waits for. The sheets in use
// are worked out anew each time, so a fold may die anywhere.

#ifndef MVCCKIT_INTERNAL_CSN_TABLE_SHEET_OPENER_H_
#define MVCCKIT_INTERNAL_CSN_TABLE_SHEET_OPENER_H_

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "mvcckit/internal/base/part_lock.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/commit_path/finish_log.h"
#include "mvcckit/internal/csn_table/rank_sheets.h"
#include "mvcckit/internal/horizon/pin_word.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/table_options.h"

namespace mvcckit::internal {

template <class Policy, class Lock>
class SheetOpener {
  using Sheets = RankSheets<Policy>;

 public:
  SheetOpener(Region& region, const TableOptions& options, const Sheets& sheets,
              const PinSlots<Policy>& pins)
      : shared_(region.place<Shared>().data()),
        sheets_(sheets),
        pins_(pins),
        many_(options.csn_slots == 0 ? options.max_running + 1
                                     : std::min<std::size_t>(options.max_running / 8, 1024)),
        is_on_heap_(region.is_on_heap()) {}
  SheetOpener(const SheetOpener&) = delete;
  SheetOpener& operator=(const SheetOpener&) = delete;

  ~SheetOpener() {
    for (std::size_t i = 0; is_on_heap_ && i < shared_->constructed; ++i) {
      std::ranges::destroy(sheets_.sheet(i));
    }
  }

  // Assigns every run that a fold from `from` to `to` may come to.
  void assign_runs(const Moment& from, const Moment& to) const {
    const bool wants_sheets = to.running() >= many_;
    const std::uint64_t last = sheets_.run_of(to.xmax);
    const std::uint64_t count =
        std::min<std::uint64_t>(last - sheets_.run_of(from.xmax), kRuns - 2);
    for (std::uint64_t run = last - count; run <= last; ++run) {
      if (!is_assigned(run) && !(wants_sheets && try_open(run)))
        sheets_.assign(run, Sheets::kNoSheet);
    }
    // Ahead of need, since a snapshot's tail may reach that run first.
    if (wants_sheets && !is_assigned(last + 1)) try_open(last + 1);
  }

 private:
  struct Shared {
    void share() { lock.share(); }

    PartLock<Lock> lock;
    std::size_t constructed = 0;  // Sheets.
  };

  bool is_assigned(std::uint64_t run) const {
    return !Sheets::precedes(sheets_.assignment_at(run), run);
  }

  // False if another fold is here.
  [[gnu::noinline]] bool try_open(std::uint64_t run) const {
    const std::unique_lock guard(shared_->lock, std::try_to_lock);
    if (!guard) return false;
    const std::size_t index = free_sheet();
    if (index != Sheets::kNoSheet) {
      for (; shared_->constructed <= index; ++shared_->constructed) {
        std::ranges::uninitialized_value_construct(sheets_.sheet(shared_->constructed));
      }
      for (AtomicU64<Policy>& entry : sheets_.sheet(index)) {
        entry.store(SheetMap<Policy>::blank(run), std::memory_order_relaxed);
      }
    }
    sheets_.assign(run, index);
    return true;
  }

  std::size_t free_sheet() const {
    std::uint64_t used = 0;
    for (std::uint64_t run = 0; run < kRuns; ++run) {
      const std::size_t index = Sheets::sheet_in(sheets_.assignment_at(run));
      if (index != Sheets::kNoSheet) used |= std::uint64_t{1} << index;
    }
    const auto pins = pins_.in_reach();
    for (std::size_t number = 0; number < 2 * pins.size(); ++number) {
      // Without a pin a snapshot is only cached, and is too old to be used again.
      if (pins[number / 2].copies()[number % 2].held() == kUnpinned) continue;
      for (const AtomicU64<Policy>& slot : sheets_.slots(number)) {
        // Pairs with the stores in RankSheets::hold and CsnSnapshot::vacate.
        used |= slot.load(std::memory_order_seq_cst);
      }
    }
    return static_cast<std::size_t>(std::countr_one(used));
  }

  Shared* shared_;
  Sheets sheets_;
  const PinSlots<Policy>& pins_;
  std::size_t many_;
  bool is_on_heap_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_CSN_TABLE_SHEET_OPENER_H_

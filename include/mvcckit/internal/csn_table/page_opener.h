// Gives each new run of xids a page of CsnPages, or none.
//
// A run gets a page only while many xids are running, so a table under a light load touches none.
// One fold at a time may take a page, under a lock that no other fold waits for. The pages in use
// are worked out anew each time, so a fold may die anywhere.

#ifndef MVCCKIT_INTERNAL_CSN_TABLE_PAGE_OPENER_H_
#define MVCCKIT_INTERNAL_CSN_TABLE_PAGE_OPENER_H_

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

#include "mvcckit/internal/base/part_lock.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/csn_table/csn_pages.h"
#include "mvcckit/internal/horizon/pin_word.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/table/finish_log.h"
#include "mvcckit/table_options.h"

namespace mvcckit::internal {

template <class Policy, class Lock>
class PageOpener {
  using Pages = CsnPages<Policy>;

 public:
  using PinSpan = std::span<const typename PinSlots<Policy>::Slot>;

  static std::size_t bytes_for() { return Region::bytes_for<Shared>(); }

  PageOpener(Region& region, const TableOptions& options, const Pages& pages, PinSpan pins)
      : shared_(region.place<Shared>().data()),
        pages_(pages),
        pins_(pins),
        many_(options.csn_slots == 0 ? options.max_running + 1
                                     : std::min<std::size_t>(options.max_running / 8, 1024)),
        is_on_heap_(region.is_on_heap()) {}
  PageOpener(const PageOpener&) = delete;
  PageOpener& operator=(const PageOpener&) = delete;

  ~PageOpener() {
    for (std::size_t i = 0; is_on_heap_ && i < shared_->constructed; ++i) {
      std::ranges::destroy(pages_.page(i));
    }
  }

  // Lists every run that a fold from `from` to `to` may come to.
  void list_runs(const Cursor& from, const Cursor& to) const {
    const bool wants_pages = to.running() >= many_;
    const std::uint64_t last = pages_.run_of(to.xmax);
    const std::uint64_t count =
        std::min<std::uint64_t>(last - pages_.run_of(from.xmax), kCsnRuns - 2);
    for (std::uint64_t run = last - count; run <= last; ++run) {
      if (!is_listed(run) && !(wants_pages && try_open(run))) pages_.list(run, Pages::kNoPage);
    }
    // Ahead of need, since a snapshot's tail may reach that run first.
    if (wants_pages && !is_listed(last + 1)) try_open(last + 1);
  }

 private:
  struct Shared {
    void share() { lock.share(); }

    PartLock<Lock> lock;
    std::size_t constructed = 0;  // Pages.
  };

  bool is_listed(std::uint64_t run) const { return !Pages::precedes(pages_.listing_at(run), run); }

  // False if another fold is here.
  [[gnu::noinline]] bool try_open(std::uint64_t run) const {
    const std::unique_lock guard(shared_->lock, std::try_to_lock);
    if (!guard) return false;
    const std::size_t index = free_page();
    if (index != Pages::kNoPage) {
      for (; shared_->constructed <= index; ++shared_->constructed) {
        std::ranges::uninitialized_value_construct(pages_.page(shared_->constructed));
      }
      for (AtomicU64<Policy>& entry : pages_.page(index)) {
        entry.store(PageMap<Policy>::blank(run), std::memory_order_relaxed);
      }
    }
    pages_.list(run, index);
    return true;
  }

  std::size_t free_page() const {
    std::uint64_t used = 0;
    for (std::uint64_t run = 0; run < kCsnRuns; ++run) {
      const std::size_t index = Pages::page_in(pages_.listing_at(run));
      if (index != Pages::kNoPage) used |= std::uint64_t{1} << index;
    }
    for (std::size_t seat = 0; seat < 2 * pins_.size(); ++seat) {
      // Without a pin a snapshot is only cached, and is too old to be used again.
      if (pins_[seat / 2].copies()[seat % 2].held() == kUnpinned) continue;
      for (const AtomicU64<Policy>& slot : pages_.slots(seat)) {
        // Pairs with the stores in CsnPages::hold and CsnSnapshot::vacate.
        used |= slot.load(std::memory_order_seq_cst);
      }
    }
    return static_cast<std::size_t>(std::countr_one(used));
  }

  Shared* shared_;
  Pages pages_;
  PinSpan pins_;  // One for each reader.
  std::size_t many_;
  bool is_on_heap_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_CSN_TABLE_PAGE_OPENER_H_

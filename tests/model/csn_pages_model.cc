// A snapshot takes hold of a page as the directory drops it and an opener looks for a free one.

#include "mvcckit/internal/csn_table/csn_pages.h"
#include "mvcckit/internal/csn_table/page_opener.h"
#include "mvcckit/internal/horizon/pins.h"
#include "tests/model/checker.h"

namespace model {
namespace {

namespace internal = mvcckit::internal;

// Each page has one entry, so an xid is its own run.
struct HoldingAsAPageIsReused : Execution {
  static constexpr unsigned kThreads = 2;
  static constexpr std::uint64_t kXid = 100;
  using Pages = internal::CsnPages<Policy>;
  using Opener = internal::PageOpener<Policy, Lock>;
  using Pins = internal::Pins<Policy, Lock>;

  HoldingAsAPageIsReused() {
    pin.set(kXid);
    for (std::uint64_t xid = kXid; xid + 1 < kXid + internal::kCsnRuns; ++xid) fold_to(xid);
    pages.set(kXid, kXid);
  }

  void thread(unsigned index) override {
    if (index == 0) {
      fold_to(kXid + internal::kCsnRuns - 1);  // Drops the page.
      fold_to(kXid + internal::kCsnRuns);      // Reuses it.
    } else {
      is_held = pages.hold(kXid, kXid, pages.slots(0)[0], map).has_value();
    }
  }

  void after() override { MODEL_CHECK(!is_held || map.had_finished(kXid, kXid)); }

  void fold_to(std::uint64_t xmax) const { opener.list_runs({.xmax = xmax}, {.xmax = xmax}); }

  mvcckit::TableOptions options{.max_readers = 1, .max_running = 1, .csn_slots = 1};
  internal::Region region{Pins::bytes_for(1) + Pages::bytes_for(options) + Opener::bytes_for()};
  Pins pins{region, 1, 0};
  Pages pages{region, options, kXid};
  Opener opener{region, options, pages, pins.slots()};
  mvcckit::Pin<Policy> pin = *pins.open(mvcckit::kNoOwner);
  internal::PageMap<Policy> map;
  bool is_held = false;
};

const bool added =
    add<HoldingAsAPageIsReused>("pages: holding one as it is reused", {bounded(2), random(20000)});

}  // namespace
}  // namespace model

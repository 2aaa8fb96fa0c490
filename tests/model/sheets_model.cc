// A snapshot takes hold of a sheet as the directory drops it and an opener looks for a free one.

#include "mvcckit/internal/csn_table/rank_sheets.h"
#include "mvcckit/internal/csn_table/sheet_opener.h"
#include "mvcckit/internal/horizon/pins.h"
#include "tests/model/checker.h"

namespace model::sheets_model {
namespace {

namespace internal = mvcckit::internal;

// Each sheet has one entry, so an xid is its own run.
struct HoldingAsASheetIsReused : Execution {
  static constexpr unsigned kThreads = 2;
  static constexpr std::uint64_t kXid = 100;
  using Sheets = internal::RankSheets<Policy>;
  using Opener = internal::SheetOpener<Policy, Lock>;
  using Pins = internal::Pins<Policy, Lock>;

  HoldingAsASheetIsReused() {
    pin.set(kXid);
    for (std::uint64_t xid = kXid; xid + 1 < kXid + internal::kRuns; ++xid) fold_to(xid);
    sheets.set(kXid, kXid);
  }

  void thread(unsigned index) override {
    if (index == 0) {
      fold_to(kXid + internal::kRuns - 1);  // Drops the sheet.
      fold_to(kXid + internal::kRuns);      // Reuses it.
    } else {
      is_held = sheets.hold(kXid, kXid, sheets.slots(0)[0], map).has_value();
    }
  }

  void after() override { MODEL_CHECK(!is_held || map.had_finished(kXid, kXid)); }

  void fold_to(std::uint64_t xmax) const { opener.assign_runs({.xmax = xmax}, {.xmax = xmax}); }

  mvcckit::TableOptions options{.max_readers = 1, .max_running = 1, .csn_slots = 1};
  internal::Region region{4096};
  Pins pins{region, 1, 0};
  Sheets sheets{region, options, kXid};
  Opener opener{region, options, sheets, pins.slots()};
  mvcckit::Pin<Policy> pin = *pins.open(mvcckit::kNoOwner);
  internal::SheetMap<Policy> map;
  bool is_held = false;
};

const bool added = add<HoldingAsASheetIsReused>("sheets: holding one as it is reused",
                                                {bounded(2), random(20000)});

}  // namespace
}  // namespace model::sheets_model

// What a CsnTable's folds write besides the baseline. NoCsns has the interface.

#ifndef MVCCKIT_INTERNAL_CSN_TABLE_KEPT_CSNS_H_
#define MVCCKIT_INTERNAL_CSN_TABLE_KEPT_CSNS_H_

#include <cstddef>
#include <cstdint>

#include "mvcckit/csn_snapshot.h"
#include "mvcckit/internal/commit_path/finish_log.h"
#include "mvcckit/internal/commit_path/table_sizes.h"
#include "mvcckit/internal/csn_table/csn_history.h"
#include "mvcckit/internal/csn_table/rank_sheets.h"
#include "mvcckit/internal/csn_table/receipts.h"
#include "mvcckit/internal/csn_table/sheet_opener.h"
#include "mvcckit/internal/horizon/pin_word.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/misuse.h"
#include "mvcckit/table_options.h"

namespace mvcckit::internal {

template <class Policy, class Lock>
class KeptCsns {
 public:
  using Stamp = Csn;
  static constexpr bool kKeepsRanks = true;

  static void check(const TableOptions& options) {
    check_range("TableOptions", "csn_slots", options.csn_slots, 0, 16);
    check_range("TableOptions", "csn_history", options.csn_history, 4, 1U << 27);
  }

  KeptCsns(Region& region, const TableOptions& options, std::uint64_t first_xid,
           const PinSlots<Policy>& pins)
      : history_(region, options),
        sheets_(region, options, first_xid),
        opener_(region, options, sheets_, pins),
        receipts_(region, TableSizes(options.max_running)) {}

  const CsnHistory<Policy>& history() const { return history_; }
  const RankSheets<Policy>& sheets() const { return sheets_; }

  auto try_receipt(std::uint64_t position) const { return receipts_.try_take(position); }

  void note(const Finished& one) const {
    history_.add(one.xid, one.rank);
    if (one.has_receipt) receipts_.deliver(one.position, one.rank);
  }

  void conclude(const FinishLog<Policy>& log, const Moment& from, const Moment& to) const {
    opener_.assign_runs(from, to);
    if (sheets_.may_have_any()) fill_sheets(log, from, to.position);
  }

 private:
  // If the log has been reused, another fold has done this.
  [[gnu::noinline]] void fill_sheets(const FinishLog<Policy>& log, Moment at,
                                     std::uint64_t end) const {
    log.replay(at, end, [this](const Finished& one) { sheets_.set(one.xid, one.rank); });
  }

  CsnHistory<Policy> history_;
  RankSheets<Policy> sheets_;
  SheetOpener<Policy, Lock> opener_;
  Receipts<Policy> receipts_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_CSN_TABLE_KEPT_CSNS_H_

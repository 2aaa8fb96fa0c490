// A transaction table that gives each commit a commit sequence number, and whose snapshots stay
// cheap beside many thousands of writers.
//
//   CsnTable<> table({.max_readers = 128});
//   const Csn csn = table.finish(*table.begin());  // may be stamped on the rows
//   auto snapshot = reader->snapshot();            // snapshot->includes(csn)
//
// It has every member and contract in table.h, as TransactionTable does, and `finish` returns the
// CSN. Its memory is fixed. No old transaction or snapshot, even one whose thread sleeps, changes
// an answer or slows a writer.

#ifndef MVCCKIT_CSN_TABLE_H_
#define MVCCKIT_CSN_TABLE_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/csn_snapshot.h"
#include "mvcckit/expirable_reader.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/csn_table/csn_source.h"
#include "mvcckit/internal/csn_table/kept_csns.h"
#include "mvcckit/internal/shared_memory/placer.h"
#include "mvcckit/lock.h"
#include "mvcckit/table.h"
#include "mvcckit/table_reader.h"

namespace mvcckit {

// The type of `CsnTable::Reader`, which is the name that programs use. `Policy` is the table's.
template <class Policy>
using CsnTableReader = TableReader<internal::CsnSource<Policy>>;

// A table that numbers its commits and aborts with CSNs. Every member is safe from many threads at
// once, and processes can share a table. It cannot be copied or moved. It is a misuse to destroy a
// table on the heap before its readers and pins. `Policy` chooses the 64-bit atomics, and `Lock` is
// the type of the locks that a few rare steps take.
template <internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class CsnTable : public TableBase<internal::KeptCsns<Policy, Lock>, internal::CsnSource<Policy>,
                                  Policy, Lock> {
 public:
  // One connection's source of snapshots, from `open_reader`. Beside more than about a thousand
  // running xids, its `snapshot()` copies only the oldest of them, and shares the table's memory
  // for the rest. It copies them all if the reader already has handles on `csn_slots` different
  // snapshots that share, or if old snapshots hold all of that memory.
  using Reader = CsnTableReader<Policy>;

  // The handle that a reader's `snapshot()` returns.
  using PinnedSnapshot = typename Reader::PinnedSnapshot;

  // The snapshot to which a handle points. It cannot be copied.
  using Snapshot = CsnSnapshot<Policy>;

  // A reader whose snapshots `expire` can take away. Those snapshots always copy the running xids,
  // so that an expired snapshot keeps none of the table's memory.
  using ExpirableReader = mvcckit::ExpirableReader<Reader>;

  // The handle that an expirable reader's `snapshot()` returns.
  using ExpirableSnapshot = mvcckit::ExpirableSnapshot<Reader>;

  // Makes a table on the heap. To make one in shared memory, use `create_in`.
  explicit CsnTable(const TableOptions& options = {})
      : CsnTable(internal::Placer<CsnTable>::on_heap(options), options) {}
  // A part cannot be copied or moved. `volatile` keeps `CsnTable part({})` from being ambiguous.
  CsnTable(const volatile CsnTable&) = delete;

  // Returns a stamp for the rows of `xid`, or kNoCsn if it has none to give. Every live or future
  // snapshot `includes` the stamp exactly if `xid` had finished in that snapshot.
  //
  // The stamp is the xid's CSN while the table remembers it, which is usually until `csn_history`
  // later xids have begun. After that the result is kAncientCsn if the xid is below the horizon, as
  // `advance_horizon` last left it. Otherwise, and until the xid has finished, the result is
  // kNoCsn: leave the xid on the row, and ask `had_finished`. A table that follows a log remembers
  // no CSNs, since `csn_at` gives them. Lock-free.
  [[nodiscard]] Csn csn_of(internal::WideXid xid) const {
    const std::optional<std::uint64_t> csn = this->core().csn_of(xid);
    if (!csn) return kNoCsn;
    return *csn == 0 && xid < this->core().horizon() ? kAncientCsn : Csn{*csn};
  }

 private:
  friend struct internal::Placer<CsnTable>;

  static internal::Layout layout(const TableOptions& options) {
    internal::Layout layout = CsnTable::layout_as("CsnTable", options);
    layout.parameters.push_back({"csn_slots", options.csn_slots});
    layout.parameters.push_back({"csn_history", options.csn_history});
    return layout;
  }

  CsnTable(internal::Region&& region, const TableOptions& options)
      : CsnTable::TableBase(std::move(region), options) {}
};

}  // namespace mvcckit

#endif  // MVCCKIT_CSN_TABLE_H_

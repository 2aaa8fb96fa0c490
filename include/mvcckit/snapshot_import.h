// Adopts a snapshot that another reader took, in this process or another, as a parallel worker
// does.
//
//   send(export_snapshot(table, snapshot));               // the leader exports
//   auto adopted = import_snapshot(table, reader, text);  // the worker imports
//
// If the exporter keeps its handle until the import has returned, the import succeeds, and at no
// moment is the snapshot unpinned. There are two exceptions: after a census, if the exporter itself
// imported the snapshot while it held 14 others, and on a follower, once `readers_harmed_by` has
// listed the exporter. Once the exporter has let go, the import fails with kHorizonPassed if the
// horizon has passed the snapshot's xmin, or a census may have dropped a version that the snapshot
// sees. An import takes the horizon's lock, and time linear in the number of running xids.

#ifndef MVCCKIT_SNAPSHOT_IMPORT_H_
#define MVCCKIT_SNAPSHOT_IMPORT_H_

#include <cinttypes>
#include <cstdint>
#include <string>
#include <string_view>

#include "mvcckit/horizon.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/parts/exports.h"
#include "mvcckit/result.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/snapshot_cache.h"
#include "mvcckit/snapshot_text.h"
#include "mvcckit/table.h"

namespace mvcckit {

// Returns the snapshot as text for `import_snapshot`. The text ends in a seal, which is a hash that
// only this table accepts, in any process and until a restart. The seal guards against accidents,
// and not against forgery. The copy that `fork` makes of a table on the heap accepts it too. It is
// a misuse unless `snapshot` is a handle from a reader of `table`. Wait-free, apart from
// allocation.
template <AnyTable Table>
[[nodiscard]] std::string export_snapshot(const Table& table,
                                          const typename Table::PinnedSnapshot& snapshot) {
  return internal::write_export(table.core(), snapshot);
}

// Returns a new handle of `reader` on the snapshot that `export_snapshot` wrote as `text`. The
// handle answers as the original does, for stamps too. White space around the text is ignored. It
// fails with kBadSnapshot if the text is damaged or from another table, and with kHorizonPassed if
// clean-up may have removed a version that the snapshot sees. It is a misuse unless `reader` is a
// reader of `table`. Blocking.
template <AnyTable Table>
Result<typename Table::PinnedSnapshot> import_snapshot(Table& table, typename Table::Reader& reader,
                                                       std::string_view text) {
  return internal::adopt_export<typename Table::PinnedSnapshot>(table.core(), reader, text);
}

// Returns an expirable reader's snapshot as text, and otherwise acts as the first overload does.
template <AnyTable Table>
[[nodiscard]] std::string export_snapshot(const Table& table,
                                          const typename Table::ExpirableSnapshot& snapshot) {
  return internal::write_export(table.core(), snapshot);
}

// Imports a snapshot into an expirable reader, and otherwise acts as the first overload does.
template <AnyTable Table>
Result<typename Table::ExpirableSnapshot> import_snapshot(Table& table,
                                                          typename Table::ExpirableReader& reader,
                                                          std::string_view text) {
  return internal::adopt_export<typename Table::ExpirableSnapshot>(table.core(), reader, text);
}

// Returns a new handle of `reader` on a snapshot from before a restart. To carry a snapshot across,
// store its text, and hold a `pin_at` its xmin until the shutdown. If that pin fails, as it may
// beside a census or the main horizon, the snapshot cannot be carried.
//
// The table cannot prove that it ever gave that snapshot, so the engine must keep it in storage
// that detects damage. It fails with kBadSnapshot only if the snapshot's xmax is past `first_xid`,
// if it counts an xid as finished that still runs, or if its xmin is neither its oldest running xid
// nor xmax. It fails with kHorizonPassed as an import does, so start the table with a
// `first_horizon`. Unless the snapshot shows the state in which the table started, it counts as a
// standing pin at its xmin, and is refused where `pin_at` would be. It is a misuse unless `reader`
// is a reader of `table`. Blocking.
template <AnyTable Table>
Result<typename Table::PinnedSnapshot> restore_snapshot(Table& table,
                                                        typename Table::Reader& reader,
                                                        const Snapshot<>& stored) {
  auto& core = table.core();
  // The table would hand those xids out again, and the snapshot would see their new writes.
  if (stored.xmax() > core.first_xid()) {
    return internal::make_error(
        Error::kBadSnapshot,
        "the snapshot is not from this table: its xmax is past first_xid %" PRIu64,
        core.first_xid());
  }
  return core.adopt(reader, {.xids = stored, .csn = 0, .is_foreign = !core.started_at(stored)});
}

// Returns a new handle of `cache` on `snapshot`, for an engine that has its own table and sends
// snapshots in its own way. `xmin` is what the source's `fill` returned for that snapshot. It fails
// with kHorizonPassed if the horizon has passed `xmin`, and with kBadSnapshot if `xmin` is later
// than a new snapshot's. It is a misuse unless the cache's pin is from `horizon`. Blocking.
template <class Source, class Policy, class Lock>
Result<PinnedSnapshot<typename Source::Snapshot, Policy>> import_snapshot(
    Horizon<Policy, Lock>& horizon, SnapshotCache<Source, Policy>& cache,
    typename Source::Snapshot snapshot, internal::WideXid xmin) {
  return cache.adopt(horizon.pins(), snapshot, xmin);
}

}  // namespace mvcckit

#endif  // MVCCKIT_SNAPSHOT_IMPORT_H_

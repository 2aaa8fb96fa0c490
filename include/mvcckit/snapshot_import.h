// Adopts a snapshot that another reader took, in this process or another, as a parallel worker
// does.
//
//   send(export_snapshot(table, snapshot));               // the leader exports
//   auto adopted = import_snapshot(table, reader, text);  // the worker imports
//
// If the exporter keeps its handle until the import has returned, the import succeeds, and at no
// moment is the snapshot unpinned. After that it fails with kHorizonPassed once the horizon has
// passed its xmin, or a census may have dropped a version that it sees. The result is one more
// handle of `reader`. Importing takes the horizon's lock, and time linear in the number of running
// xids.

#ifndef MVCCKIT_SNAPSHOT_IMPORT_H_
#define MVCCKIT_SNAPSHOT_IMPORT_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "mvcckit/horizon.h"
#include "mvcckit/internal/base/wide_xid.h"
#include "mvcckit/internal/table/importer.h"
#include "mvcckit/result.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/snapshot_cache.h"
#include "mvcckit/snapshot_text.h"
#include "mvcckit/table.h"

namespace mvcckit {

// Returns the snapshot's text with a seal, which only this table accepts, in any process and until
// a restart. It is a misuse if `snapshot` is not a handle of one of the table's readers.
template <AnyTable Table>
[[nodiscard]] std::string export_snapshot(const Table& table,
                                          const typename Table::PinnedSnapshot& snapshot) {
  return internal::Importer::to_text(table, snapshot);
}

// `text` is from `export_snapshot`, with any white space around it. Text that is damaged, or from
// another table, fails with kBadSnapshot.
template <AnyTable Table>
Result<typename Table::PinnedSnapshot> import_snapshot(Table& table, typename Table::Reader& reader,
                                                       std::string_view text) {
  return internal::Importer::from_text(table, reader, text);
}

// The same two calls for an expirable reader.
template <AnyTable Table>
[[nodiscard]] std::string export_snapshot(const Table& table,
                                          const typename Table::ExpirableSnapshot& snapshot) {
  return internal::Importer::to_text(table, snapshot);
}
template <AnyTable Table>
Result<typename Table::ExpirableSnapshot> import_snapshot(Table& table,
                                                          typename Table::ExpirableReader& reader,
                                                          std::string_view text) {
  return internal::Importer::from_text(table, reader, text);
}

// The same for a snapshot from before a restart, which the engine has kept in storage that detects
// damage. The table has no record of its earlier lives, so the engine vouches for the snapshot. It
// fails with kBadSnapshot only if its xmax is past `first_xid`, or it has an xid that still runs.
template <AnyTable Table>
Result<typename Table::PinnedSnapshot> restore_snapshot(Table& table,
                                                        typename Table::Reader& reader,
                                                        const Snapshot<>& stored) {
  return internal::Importer::from_storage(table, reader, stored);
}

// For an engine's own table, whose snapshots travel in the engine's own way. `xmin` is what `fill`
// returned for this one.
template <class Source, class Policy, class Lock>
Result<PinnedSnapshot<typename Source::Snapshot, Policy>> import_snapshot(
    Horizon<Policy, Lock>& horizon, SnapshotCache<Source, Policy>& cache,
    typename Source::Snapshot snapshot, internal::WideXid xmin) {
  return internal::Importer::from_value(horizon, cache, snapshot, xmin);
}

}  // namespace mvcckit

#endif  // MVCCKIT_SNAPSHOT_IMPORT_H_

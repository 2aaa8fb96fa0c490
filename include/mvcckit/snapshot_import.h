// Adopts a snapshot that another reader took, in this process or another, as a parallel worker
// does.
//
//   send(to_string(*snapshot));                              // the leader exports
//   auto adopted = import_snapshot(table, reader, text);     // the worker imports
//
// If the exporter keeps its handle until the import has returned, the import succeeds, and at no
// moment is the snapshot unpinned. After that it succeeds only until the horizon passes its xmin,
// and then fails with kHorizonPassed. The result is one more handle of `reader`. Importing takes
// the horizon's lock, and time linear in the number of running xids.

#ifndef MVCCKIT_SNAPSHOT_IMPORT_H_
#define MVCCKIT_SNAPSHOT_IMPORT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "mvcckit/horizon.h"
#include "mvcckit/misuse.h"
#include "mvcckit/result.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/snapshot_cache.h"
#include "mvcckit/snapshot_text.h"
#include "mvcckit/table.h"

namespace mvcckit {

namespace internal {

struct Importer {
  template <class Table>
  static Result<typename Table::PinnedSnapshot> from_text(Table& table,
                                                          typename Table::Reader& reader,
                                                          std::string_view text) {
    const auto parsed = parse_snapshot(text);
    if (!parsed) return parsed.error();
    const Snapshot<>& theirs = *parsed;
    const std::vector<std::uint64_t> running = theirs.running();
    if (theirs.xmin() != (running.empty() ? theirs.xmax() : running.front())) {
      return foreign("its xmin is neither a running xid nor xmax");
    }

    const auto now = current(table.pins(), reader);
    if (theirs.xmax() > now->xmax()) return not_finished(theirs.xmax() - 1);
    for (const std::uint64_t xid : now->running()) {
      if (theirs.had_finished(xid)) return not_finished(xid);
    }
    return adopt(table.pins(), reader, theirs.xmin(), [&](auto& snapshot) {
      reader.state().source->restore(snapshot, theirs.xmax(), running);
    });
  }

  template <class Cache>
  static Result<typename Cache::PinnedSnapshot> from_value(auto& horizon, Cache& cache,
                                                           auto& theirs, std::uint64_t xmin) {
    const auto now = current(horizon.pins_, cache);
    if (xmin > now.entry_->xmin) return not_finished(now.entry_->xmin);
    return adopt(horizon.pins_, cache, xmin, [&](auto& snapshot) { snapshot = std::move(theirs); });
  }

 private:
  static Error foreign(const std::string& why) {
    return {Error::kBadSnapshot, "the snapshot is not from this table: " + why};
  }

  static Error not_finished(std::uint64_t xid) {
    return foreign("xid " + std::to_string(xid) + " has not finished here");
  }

  template <class Cache>
  static typename Cache::PinnedSnapshot current(const auto& pins, Cache& cache) {
    if (!pins.owns(cache.state().held.pin())) {
      misuse("import_snapshot: the reader belongs to another table or horizon");
    }
    return cache.snapshot();
  }

  // The caller has a handle on the cache's newest snapshot, whose xmin is at least `xmin`.
  template <class Cache>
  static Result<typename Cache::PinnedSnapshot> adopt(auto& pins, Cache& cache, std::uint64_t xmin,
                                                      auto fill) {
    auto& held = cache.state().held;
    if (std::optional<Error> error = pins.lower(held.pin(), xmin)) return *std::move(error);
    typename Cache::PinnedSnapshot handle(held.insert_older(xmin));
    fill(handle.entry_->snapshot);
    return handle;
  }
};

}  // namespace internal

// For either of our tables. `text` is from `to_string`; any other gives kBadSnapshot, if the table
// can tell that it never gave such a snapshot.
template <internal::AnyTable Table>
Result<typename Table::PinnedSnapshot> import_snapshot(Table& table, typename Table::Reader& reader,
                                                       std::string_view text) {
  return internal::Importer::from_text(table, reader, text);
}

// For an engine's own table, whose snapshots travel in the engine's own way. `xmin` is what `fill`
// returned for this one.
template <class Source, class Policy, class Lock>
Result<PinnedSnapshot<typename Source::Snapshot, Policy>> import_snapshot(
    Horizon<Policy, Lock>& horizon, SnapshotCache<Source, Policy>& cache,
    typename Source::Snapshot snapshot, std::uint64_t xmin) {
  return internal::Importer::from_value(horizon, cache, snapshot, xmin);
}

}  // namespace mvcckit

#endif  // MVCCKIT_SNAPSHOT_IMPORT_H_

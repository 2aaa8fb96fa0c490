// Checks that a snapshot can have come from a table or horizon, and has a cache adopt it.
// snapshot_import.h has the contracts.

#ifndef MVCCKIT_INTERNAL_TABLE_IMPORTER_H_
#define MVCCKIT_INTERNAL_TABLE_IMPORTER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "mvcckit/result.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/snapshot_cache.h"
#include "mvcckit/snapshot_text.h"

namespace mvcckit::internal {

struct Importer {
  template <class Source, class Policy>
  static Result<PinnedSnapshot<typename Source::Snapshot, Policy>> from_text(
      auto& table, SnapshotCache<Source, Policy>& reader, std::string_view text) {
    const auto parsed = parse_snapshot(text);
    if (!parsed) return parsed.error();
    const Snapshot<>& theirs = *parsed;
    const std::vector<std::uint64_t> running = theirs.running();
    if (theirs.xmin() != (running.empty() ? theirs.xmax() : running.front())) {
      return foreign("its xmin is neither a running xid nor xmax");
    }

    const auto refusal = [&](const auto& now, std::uint64_t /*its_xmin*/) -> std::optional<Error> {
      if (theirs.xmax() > now.xmax()) return not_finished(theirs.xmax() - 1);
      for (const std::uint64_t xid : now.running()) {
        if (theirs.had_finished(xid)) return not_finished(xid);
      }
      return std::nullopt;
    };
    return reader.adopt(table.pins_, theirs.xmin(), refusal,
                        [&](auto& snapshot) { Source::restore(snapshot, theirs.xmax(), running); });
  }

  static auto from_value(auto& horizon, auto& cache, auto& theirs, std::uint64_t xmin) {
    const auto refusal = [=](const auto& /*now*/, std::uint64_t its_xmin) -> std::optional<Error> {
      if (xmin > its_xmin) return not_finished(its_xmin);
      return std::nullopt;
    };
    return cache.adopt(horizon.pins_, xmin, refusal,
                       [&](auto& snapshot) { snapshot = std::move(theirs); });
  }

 private:
  static Error foreign(const std::string& why) {
    return {Error::kBadSnapshot, "the snapshot is not from this table: " + why};
  }

  static Error not_finished(std::uint64_t xid) {
    return foreign("xid " + std::to_string(xid) + " has not finished here");
  }
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TABLE_IMPORTER_H_

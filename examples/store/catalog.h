// Table metadata, and each connection's cache of it, which the invalidation ring keeps fresh.
//
// This is the recipe without locks from docs/guide/caches.md.

#ifndef MVCCKIT_EXAMPLES_STORE_CATALOG_H_
#define MVCCKIT_EXAMPLES_STORE_CATALOG_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "examples/store/rows.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/predicate_lock_types.h"

namespace store {

using Key = std::int64_t;
using Value = std::int64_t;

struct Table {
  Rows<Key, Value>* rows;
  Value minimum;  // A constraint on the values that may be written.
  mvcckit::RelationId id{};
};

// "Transaction `xid` changes a table whose name has this hash."
struct Change {
  bool operator==(const Change&) const = default;

  Xid xid;
  std::size_t name_hash;
};

inline std::size_t hash_of(const std::string& name) { return std::hash<std::string>()(name); }

// The benchmarks specialise this, to swap the ring for a rival.
template <class Transactions>
struct RingFor {
  using Ring = mvcckit::MultiProducerRing<Change, 256>;
};

template <class Transactions>
struct Catalog {
  Rows<std::string, Table> tables;
  typename RingFor<Transactions>::Ring changes;
};

template <class Transactions>
class CatalogCache {
  using Snapshot = typename Transactions::Snapshot;

 public:
  explicit CatalogCache(const Catalog<Transactions>& catalog)
      : catalog_(&catalog), subscriber_(catalog.changes.subscribe()) {}

  // The table as `snapshot` sees it. The snapshot must be at least as new as the last call's.
  std::optional<Table> find(const std::string& name, const Snapshot& snapshot) {
    // A change is published before it commits, so this finds every one that the snapshot sees.
    subscriber_.drain([this](const Change& change) { pending_.push_back(change); },
                      [this] { tables_.clear(); });
    std::erase_if(pending_, [&](const Change& change) {
      if (!snapshot.had_finished(change.xid)) return false;
      std::erase_if(tables_, [&](auto& e) { return hash_of(e.first) == change.name_hash; });
      return true;
    });

    if (const auto cached = tables_.find(name); cached != tables_.end()) return cached->second;
    ++misses_;
    // The message of a change that the snapshot lacks may be lost, but its version is here.
    const std::optional<Table> table = catalog_->tables.get(name, [&](Xid writer, const auto&) {
      if (snapshot.had_finished(writer)) return true;
      const Change change{writer, hash_of(name)};
      if (std::ranges::find(pending_, change) == pending_.end()) pending_.push_back(change);
      return false;
    });
    if (table) tables_.emplace(name, *table);
    return table;
  }

  std::uint64_t misses() const { return misses_; }

 private:
  const Catalog<Transactions>* catalog_;
  typename RingFor<Transactions>::Ring::Subscriber subscriber_;
  std::vector<Change> pending_;
  std::map<std::string, Table> tables_;
  std::uint64_t misses_ = 0;
};

}  // namespace store

#endif  // MVCCKIT_EXAMPLES_STORE_CATALOG_H_

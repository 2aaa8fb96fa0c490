// Step 1 of docs/guide/tutorial.md: a transaction table, and a chain of versions for each key.
//
// The store has no latch, so it is for one thread. examples/store is for many.

#ifndef MVCCKIT_EXAMPLES_TUTORIAL_STORE_H_
#define MVCCKIT_EXAMPLES_TUTORIAL_STORE_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "mvcckit/transaction_table.h"

namespace tutorial {

using Key = std::string;
using Value = int;
using Xid = std::uint64_t;
using Reader = mvcckit::TransactionTable<>::Reader;
using Snapshot = mvcckit::TransactionTable<>::Snapshot;
using PinnedSnapshot = mvcckit::TransactionTable<>::PinnedSnapshot;

struct Version {
  Xid xid;
  Value value;
};

struct Store {
  mvcckit::TransactionTable<> table;
  std::map<Key, std::deque<Version>> chains;  // Newest first.
};

// The newest version whose writer `sees` accepts.
std::optional<Value> newest(const Store& store, const Key& key, auto sees) {
  const auto row = store.chains.find(key);
  if (row == store.chains.end()) return std::nullopt;
  for (const Version& version : row->second) {
    if (sees(version.xid)) return version.value;
  }
  return std::nullopt;
}

inline std::optional<Value> get(const Store& store, const Key& key, const Snapshot& snapshot) {
  return newest(store, key, [&](Xid writer) { return snapshot.had_finished(writer); });
}

}  // namespace tutorial

#endif  // MVCCKIT_EXAMPLES_TUTORIAL_STORE_H_

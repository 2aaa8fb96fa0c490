// The store of docs/guide/tutorial.md: a chain of versions for each key, and its transactions.
//
// The store has no latch, so it is for one thread. examples/store is for many.

#ifndef MVCCKIT_EXAMPLES_TUTORIAL_STORE_H_
#define MVCCKIT_EXAMPLES_TUTORIAL_STORE_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "examples/tutorial/check.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/ssi.h"
#include "mvcckit/transaction_table.h"

namespace tutorial {

using Key = std::string;
using Value = int;
using Xid = std::uint64_t;
using Manager = mvcckit::TransactionManager<mvcckit::TransactionTable<>, mvcckit::Ssi<Key>>;
using mvcckit::Isolation;

constexpr mvcckit::RelationId kRows{1};

struct Version {
  Xid xid;
  Value value;
};

struct Store {
  Manager manager;
  std::map<Key, std::deque<Version>> chains;  // Newest first.
};

// The newest version whose writer `sees` accepts.
std::optional<Value> newest(Store& store, const Key& key, auto sees) {
  for (const Version& version : store.chains[key]) {
    if (sees(version.xid)) return version.value;
  }
  return std::nullopt;
}

// A real engine keeps a list of each transaction's writes, and does not search for them.
inline void undo(Store& store, Xid xid) {
  for (auto& [key, chain] : store.chains) {
    std::erase_if(chain, [=](const Version& version) { return version.xid == xid; });
  }
}

// One transaction, on a connection of its own.
struct Client {
  std::optional<Value> get(const Key& key) {
    transaction.lock_tuple(kRows, key);  // Before the read.
    return newest(store, key, [&](Xid writer) { return transaction.sees(writer, kRows, key); });
  }

  bool install(Xid xid, const Key& key, Value value) {
    auto& chain = store.chains[key];
    if (!chain.empty() && !transaction.may_overwrite(chain.front().xid)) return false;
    chain.push_front({xid, value});
    return true;
  }

  [[nodiscard]] bool put(const Key& key, Value value) {
    const auto add = [&](Xid xid) { return install(xid, key, value); };
    return transaction.write(kRows, key, mvcckit::kNoPage, add) == mvcckit::WriteStatus::kOk;
  }

  Store& store;
  Isolation isolation = Isolation::kRepeatableRead;
  Manager::Connection connection = store.manager.connect().value();
  Manager::Transaction transaction{connection, isolation,
                                   [&all = store](Xid xid) { undo(all, xid); }};
};

// Commits one write, which must not conflict.
inline void set(Store& store, const Key& key, Value value) {
  Client client{store};
  CHECK(client.put(key, value) && client.transaction.commit());
}

}  // namespace tutorial

#endif  // MVCCKIT_EXAMPLES_TUTORIAL_STORE_H_

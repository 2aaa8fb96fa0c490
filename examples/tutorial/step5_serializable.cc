// Step 5 of docs/guide/tutorial.md: snapshot isolation allows a write skew, and SSI refuses it.

#include <optional>

#include "examples/tutorial/check.h"
#include "examples/tutorial/store.h"
#include "examples/tutorial/transaction.h"
#include "mvcckit/predicate_lock_types.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/ssi.h"

namespace tutorial {

using Ssi = mvcckit::Ssi<Key>;
constexpr mvcckit::RelationId kRows{1};

// As Transaction, but the library keeps the snapshot and the xid, and tells SSI.
class Serializable {
 public:
  Serializable(Store& store, Reader& reader, Ssi::Session& session)
      : store_(store), transaction_(store.table, reader, session, [this](Xid xid) { undo(xid); }) {}

  std::optional<Value> get(const Key& key) {
    transaction_.lock_tuple(kRows, key);  // Before the read.
    return newest(store_, key, [&](Xid writer) { return transaction_.sees(writer, kRows, key); });
  }

  [[nodiscard]] bool put(const Key& key, Value value) {
    const auto install = [&](Xid xid) {
      auto& chain = store_.chains[key];
      if (!chain.empty() && !transaction_.sees(chain.front().xid, kRows, key)) return false;
      chain.push_front({xid, value});
      return true;
    };
    return transaction_.write(kRows, key, mvcckit::kNoPage, install) == mvcckit::WriteStatus::kOk;
  }

  [[nodiscard]] bool commit() { return transaction_.commit(); }

 private:
  // A real engine keeps a list of its writes, as Transaction does.
  void undo(Xid xid) {
    for (auto& [key, chain] : store_.chains) {
      while (!chain.empty() && chain.front().xid == xid) chain.pop_front();
    }
  }

  Store& store_;
  mvcckit::ScopedTransaction<mvcckit::TransactionTable<>, Key> transaction_;
};

int on_call(auto& transaction) {
  return transaction.get("alice").value() + transaction.get("bob").value();
}

// Two doctors, of whom at least one must be on call.
struct Hospital {
  Hospital() {
    set(store, reader, "alice", 1);
    set(store, reader, "bob", 1);
  }

  Store store;
  Reader reader = store.table.open_reader().value();
};

void snapshot_isolation_allows_write_skew() {
  auto [store, reader] = Hospital();
  Transaction alice(store, reader.snapshot());
  Transaction bob(store, reader.snapshot());

  CHECK(on_call(alice) == 2 && on_call(bob) == 2);
  CHECK(alice.put("alice", 0) && bob.put("bob", 0));
  alice.commit();
  bob.commit();

  Transaction audit(store, reader.snapshot());
  CHECK(on_call(audit) == 0);
}

void ssi_refuses_write_skew() {
  auto [store, reader] = Hospital();
  Ssi ssi({.table = &store.table});
  Ssi::Session first = ssi.open_session().value();
  Ssi::Session second = ssi.open_session().value();
  Serializable alice(store, reader, first);
  Serializable bob(store, reader, second);

  CHECK(on_call(alice) == 2 && on_call(bob) == 2);
  CHECK(alice.put("alice", 0) && bob.put("bob", 0));
  CHECK(alice.commit());
  CHECK(!bob.commit());

  Serializable retry(store, reader, second);
  CHECK(on_call(retry) == 1);  // So Bob stays.
  CHECK(retry.commit());
}

// Bob reads only after Alice has committed, so her write meets no lock and `missed` must tell.
void ssi_refuses_write_skew_with_a_late_read() {
  auto [store, reader] = Hospital();
  Ssi ssi({.table = &store.table});
  Ssi::Session first = ssi.open_session().value();
  Ssi::Session second = ssi.open_session().value();
  Serializable alice(store, reader, first);
  Serializable bob(store, reader, second);

  CHECK(on_call(alice) == 2 && alice.put("alice", 0) && alice.commit());
  CHECK(on_call(bob) == 2);
  CHECK(!(bob.put("bob", 0) && bob.commit()));
}

}  // namespace tutorial

int main() {
  tutorial::snapshot_isolation_allows_write_skew();
  tutorial::ssi_refuses_write_skew();
  tutorial::ssi_refuses_write_skew_with_a_late_read();
}

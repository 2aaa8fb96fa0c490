// Step 5 of docs/tutorial.md: snapshot isolation allows a write skew, and SSI refuses it.

#include <optional>

#include "examples/tutorial/check.h"
#include "examples/tutorial/store.h"
#include "examples/tutorial/transaction.h"
#include "mvcckit/predicate_lock_types.h"
#include "mvcckit/ssi.h"

namespace tutorial {

using Ssi = mvcckit::Ssi<Key>;
constexpr mvcckit::RelationId kRows{1};

// A Transaction that tells SSI what it reads and writes.
class Serializable {
 public:
  Serializable(Store& store, Reader& reader, Ssi::Session& session)
      : store_(store),
        session_(session),
        transaction_(store, session.begin({}, [&] { return reader.snapshot(); })) {}

  std::optional<Value> get(const Key& key) {
    session_.lock_tuple(kRows, key);  // Before the read.
    return newest(store_, key, [&](Xid writer) {
      if (transaction_.sees(writer)) return true;
      static_cast<void>(session_.missed(writer, kRows, key));  // `validate` repeats a refusal.
      return false;
    });
  }

  [[nodiscard]] bool put(const Key& key, Value value) {
    if (!transaction_.has_xid()) session_.add_xid(transaction_.xid());
    return transaction_.put(key, value) && session_.wrote(kRows, key, mvcckit::kNoPage);
  }

  [[nodiscard]] bool commit() {
    if (!session_.validate()) return false;
    transaction_.commit();
    session_.commit();
    return true;
  }

  // The caller must, after `put` or `commit` has returned false.
  void abort() {
    transaction_.abort();
    session_.abort();
  }

 private:
  Store& store_;
  Ssi::Session& session_;
  Transaction transaction_;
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
  Ssi ssi;
  Ssi::Session first = ssi.open_session().value();
  Ssi::Session second = ssi.open_session().value();
  Serializable alice(store, reader, first);
  Serializable bob(store, reader, second);

  CHECK(on_call(alice) == 2 && on_call(bob) == 2);
  CHECK(alice.put("alice", 0) && bob.put("bob", 0));
  CHECK(alice.commit());
  CHECK(!bob.commit());
  bob.abort();

  Serializable retry(store, reader, second);
  CHECK(on_call(retry) == 1);  // So Bob stays.
  CHECK(retry.commit());
}

// Bob reads only after Alice has committed, so her write meets no lock and `missed` must tell.
void ssi_refuses_write_skew_with_a_late_read() {
  auto [store, reader] = Hospital();
  Ssi ssi;
  Ssi::Session first = ssi.open_session().value();
  Ssi::Session second = ssi.open_session().value();
  Serializable alice(store, reader, first);
  Serializable bob(store, reader, second);

  CHECK(on_call(alice) == 2 && alice.put("alice", 0) && alice.commit());
  CHECK(on_call(bob) == 2);
  CHECK(!(bob.put("bob", 0) && bob.commit()));
  bob.abort();
}

}  // namespace tutorial

int main() {
  tutorial::snapshot_isolation_allows_write_skew();
  tutorial::ssi_refuses_write_skew();
  tutorial::ssi_refuses_write_skew_with_a_late_read();
}

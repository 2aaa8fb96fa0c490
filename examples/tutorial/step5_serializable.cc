// Step 5 of docs/guide/tutorial.md: snapshot isolation allows a write skew, and SSI refuses it.

#include "examples/tutorial/check.h"
#include "examples/tutorial/store.h"

namespace tutorial {

int on_call(Client& client) { return client.get("alice").value() + client.get("bob").value(); }

// Each of two doctors signs off, since the other is on call. Returns how many are left.
int sign_off(Isolation isolation) {
  Store store;
  set(store, "alice", 1);
  set(store, "bob", 1);

  Client alice{store, isolation};
  Client bob{store, isolation};
  CHECK(on_call(alice) == 2 && on_call(bob) == 2);
  CHECK(alice.put("alice", 0) && bob.put("bob", 0));
  CHECK(alice.transaction.commit());
  CHECK(bob.transaction.commit() || bob.connection.conflict());

  Client audit{store};
  return on_call(audit);
}

}  // namespace tutorial

int main() {
  using namespace tutorial;
  CHECK(sign_off(Isolation::kRepeatableRead) == 0);
  CHECK(sign_off(Isolation::kSerializable) == 1);
}

// Step 1 of docs/guide/tutorial.md: a snapshot sees what had finished when it was taken, and no
// more.

#include "examples/tutorial/check.h"
#include "examples/tutorial/store.h"

int main() {
  using namespace tutorial;

  Store store;
  Reader reader = store.table.open_reader().value();

  const Xid xid = store.table.begin().value();
  store.chains["apples"].push_front({xid, 3});
  const PinnedSnapshot before = reader.snapshot();
  store.table.finish(xid);
  const PinnedSnapshot after = reader.snapshot();

  CHECK(!get(store, "apples", *before));
  CHECK(get(store, "apples", *after) == 3);

  // A newer version hides the older one only from the snapshots that include its writer.
  const Xid next = store.table.begin().value();
  store.chains["apples"].push_front({next, 4});
  CHECK(get(store, "apples", *reader.snapshot()) == 3);
  store.table.finish(next);
  CHECK(get(store, "apples", *reader.snapshot()) == 4);
  CHECK(get(store, "apples", *after) == 3);
}

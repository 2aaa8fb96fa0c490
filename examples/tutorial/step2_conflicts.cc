// Step 2 of docs/guide/tutorial.md: no update is lost, and an abort leaves nothing behind.

#include "examples/tutorial/check.h"
#include "examples/tutorial/store.h"
#include "examples/tutorial/transaction.h"

int main() {
  using namespace tutorial;

  Store store;
  Reader reader = store.table.open_reader().value();
  set(store, reader, "apples", 3);

  Transaction first(store, reader.snapshot());
  Transaction second(store, reader.snapshot());
  CHECK(second.put("pears", 1));
  CHECK(second.get("pears") == 1 && !first.get("pears"));

  CHECK(first.put("apples", 4));
  CHECK(!second.put("apples", 5));  // The other writer is running.
  first.commit();
  CHECK(!second.put("apples", 5));  // It has committed, but this snapshot lacks it.
  second.abort();

  Transaction retry(store, reader.snapshot());
  CHECK(!retry.get("pears"));
  CHECK(retry.get("apples") == 4);
  CHECK(retry.put("apples", 5));
  retry.commit();
  CHECK(get(store, "apples", *reader.snapshot()) == 5);
}

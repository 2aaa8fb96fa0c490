// Step 2 of docs/guide/tutorial.md: no update is lost, and an abort leaves nothing behind.

#include "examples/tutorial/check.h"
#include "examples/tutorial/store.h"

int main() {
  using namespace tutorial;
  Store store;
  Client first{store};
  Client second{store};
  CHECK(second.put("pears", 1));

  CHECK(first.put("apples", 4));
  CHECK(!second.put("apples", 5));
  CHECK(first.transaction.commit());
  CHECK(!second.transaction.commit());

  Client retry{store};
  CHECK(!retry.get("pears") && retry.get("apples") == 4);
  CHECK(retry.put("apples", 5) && retry.transaction.commit());
}

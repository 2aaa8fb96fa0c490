// Step 1 of docs/guide/tutorial.md: a transaction sees what had committed when it began, and no
// more.

#include "examples/tutorial/check.h"
#include "examples/tutorial/store.h"

int main() {
  using namespace tutorial;
  Store store;
  set(store, "apples", 3);

  Client writer{store};
  CHECK(writer.put("apples", 4));
  Client before{store};
  CHECK(writer.get("apples") == 4 && before.get("apples") == 3);

  CHECK(writer.transaction.commit());
  Client after{store};
  CHECK(before.get("apples") == 3 && after.get("apples") == 4);
}

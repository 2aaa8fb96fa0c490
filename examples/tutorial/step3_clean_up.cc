// Step 3 of docs/guide/tutorial.md: clean-up removes old versions, but none that a snapshot can
// read.

#include <algorithm>

#include "examples/tutorial/check.h"
#include "examples/tutorial/store.h"
#include "examples/tutorial/transaction.h"

namespace tutorial {

void clean_up(Store& store) {
  const Xid horizon = store.table.advance_horizon();
  for (auto& [key, chain] : store.chains) {
    const auto seen_by_all = std::ranges::find_if(chain, [=](auto v) { return v.xid < horizon; });
    if (seen_by_all != chain.end()) chain.erase(seen_by_all + 1, chain.end());
  }
}

}  // namespace tutorial

int main() {
  using namespace tutorial;

  Store store;
  Reader reader = store.table.open_reader().value();

  set(store, reader, "apples", 1);
  set(store, reader, "apples", 2);
  PinnedSnapshot report = reader.snapshot();
  set(store, reader, "apples", 3);

  clean_up(store);
  CHECK(store.chains["apples"].size() == 2);  // The report still needs the 2.
  CHECK(get(store, "apples", *report) == 2);
  report.reset();
  clean_up(store);
  CHECK(store.chains["apples"].size() == 1);

  CHECK(get(store, "apples", *reader.snapshot()) == 3);
  CHECK(store.table.advance_horizon() == store.table.next_xid());
}

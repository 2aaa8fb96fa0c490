// Step 3 of docs/guide/tutorial.md: clean-up removes old versions, but none that a snapshot can
// read.

#include <algorithm>

#include "examples/tutorial/check.h"
#include "examples/tutorial/store.h"

namespace tutorial {

void clean_up(Store& store) {
  const Xid horizon = store.manager.table().advance_horizon();
  for (auto& [key, chain] : store.chains) {
    const auto seen_by_all = std::ranges::find_if(chain, [=](auto v) { return v.xid < horizon; });
    if (seen_by_all != chain.end()) chain.erase(seen_by_all + 1, chain.end());
  }
}

}  // namespace tutorial

int main() {
  using namespace tutorial;
  Store store;
  set(store, "apples", 1);
  set(store, "apples", 2);
  Client report{store};
  set(store, "apples", 3);

  clean_up(store);
  CHECK(store.chains["apples"].size() == 2);  // The report still needs the 2.
  CHECK(report.get("apples") == 2 && report.transaction.commit());
  clean_up(store);
  CHECK(store.chains["apples"].size() == 1);
}

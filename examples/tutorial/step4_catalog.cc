// Step 4 of docs/guide/tutorial.md: a private cache of catalog rows that never gives a stale
// answer.

#include "examples/tutorial/check.h"
#include "examples/tutorial/store.h"
#include "mvcckit/catalog_cache.h"

int main() {
  using namespace tutorial;
  using Cache = mvcckit::CatalogCache<Key, Value>;
  Store store;
  set(store, "limit", 10);

  mvcckit::CatalogRing<> ring;
  Cache mine(ring);
  Cache theirs(ring);
  const auto limit = [&](Client&& client) {
    return mine.find(client.transaction, "limit",
                     [&](auto sees) { return newest(store, "limit", sees); });
  };
  CHECK(limit({store}) == 10 && limit({store}) == 10 && mine.misses() == 1);

  Client raise{store};
  const auto install = [&](Xid xid) { return raise.install(xid, "limit", 20); };
  CHECK(theirs.write(raise.transaction, "limit", install) == mvcckit::WriteStatus::kOk);
  CHECK(limit({store}) == 10);
  CHECK(raise.transaction.commit());
  CHECK(limit({store}) == 20);
}

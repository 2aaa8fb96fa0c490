// Tells a connection which entries of its cache to drop.

#include "mvcckit/invalidation_ring.h"

#include <map>
#include <string>

#include "examples/tutorial/check.h"

int main() {
  std::map<int, std::string> cache = {{1, "orders"}, {2, "customers"}};

  mvcckit::InvalidationRing<int, 4096> ring;
  auto subscriber = ring.subscribe();  // One for each connection.
  ring.publish(1);
  subscriber.drain([&](int key) { cache.erase(key); }, [&] { cache.clear(); });
  CHECK(!cache.contains(1) && cache.contains(2));

  for (int i = 0; i <= 4096; ++i) ring.publish(1);  // One more than the ring keeps.
  subscriber.drain([&](int key) { cache.erase(key); }, [&] { cache.clear(); });
  CHECK(cache.empty() && subscriber.resets() == 1);
}

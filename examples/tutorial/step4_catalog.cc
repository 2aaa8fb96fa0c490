// Step 4 of docs/guide/tutorial.md: a private cache of catalog rows that never gives a stale
// answer.
//
// This is the recipe without locks from docs/guide/caches.md.

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "examples/tutorial/check.h"
#include "examples/tutorial/store.h"
#include "examples/tutorial/transaction.h"
#include "mvcckit/invalidation_ring.h"

namespace tutorial {

constexpr std::size_t kCapacity = 8;

struct Change {
  Xid xid;
  std::size_t key_hash;
};
using Ring = mvcckit::MultiProducerRing<Change, kCapacity>;

std::size_t hash(const Key& key) { return std::hash<Key>()(key); }

[[nodiscard]] bool alter(Transaction& transaction, Ring& ring, const Key& key, Value value) {
  if (!transaction.put(key, value)) return false;
  ring.publish({transaction.xid(), hash(key)});  // After the write, and before the commit.
  return true;
}

// One for each connection.
class CatalogCache {
 public:
  CatalogCache(const Store& store, const Ring& ring)
      : store_(store), subscriber_(ring.subscribe()) {}

  // The snapshot must be at least as new as the last call's.
  std::optional<Value> find(const Key& key, const Snapshot& snapshot) {
    subscriber_.drain([this](const Change& change) { pending_.push_back(change); },
                      [this] { entries_.clear(); });
    std::erase_if(pending_, [&](const Change& change) {
      if (!snapshot.had_finished(change.xid)) return false;  // Too early: keep the message.
      std::erase_if(entries_, [&](auto& entry) { return hash(entry.first) == change.key_hash; });
      return true;
    });
    if (const auto hit = entries_.find(key); hit != entries_.end()) return hit->second;
    const std::optional<Value> value = newest(store_, key, [&](Xid writer) {
      if (snapshot.had_finished(writer)) return true;
      pending_.push_back({writer, hash(key)});  // Its message may have been lost.
      return false;
    });
    if (value) entries_.emplace(key, *value);
    return value;
  }

  bool holds(const Key& key) const { return entries_.contains(key); }

 private:
  const Store& store_;
  Ring::Subscriber subscriber_;
  std::vector<Change> pending_;
  std::map<Key, Value> entries_;
};

}  // namespace tutorial

int main() {
  using namespace tutorial;

  Store store;
  Ring ring;
  Reader reader = store.table.open_reader().value();
  set(store, reader, "limit", 10);

  CatalogCache cache(store, ring);
  CHECK(cache.find("limit", *reader.snapshot()) == 10);
  CHECK(cache.holds("limit"));

  // The message arrives before the commit, and takes effect after it.
  Transaction raise(store, reader.snapshot());
  CHECK(alter(raise, ring, "limit", 20));
  CHECK(cache.find("limit", *reader.snapshot()) == 10);
  raise.commit();
  CHECK(cache.find("limit", *reader.snapshot()) == 20);

  // The message is lost: one cache is lapped, and the other subscribes too late.
  Transaction flood(store, reader.snapshot());
  CHECK(alter(flood, ring, "limit", 30));
  for (std::size_t i = 0; i < kCapacity; ++i) CHECK(alter(flood, ring, "other", 0));
  CatalogCache late(store, ring);
  for (CatalogCache* each : {&cache, &late}) {
    CHECK(each->find("limit", *reader.snapshot()) == 20);
    CHECK(each->holds("limit"));
  }
  flood.commit();
  for (CatalogCache* each : {&cache, &late}) {
    CHECK(each->find("limit", *reader.snapshot()) == 30);
    CHECK(each->holds("limit"));
  }
}

// One connection's cache of catalog rows, which a ring keeps fresh.
//
//   CatalogRing<> ring;                              // one for the catalog
//   CatalogCache<std::string, Schema> cache(ring);   // one for each connection
//   cache.find(transaction, name, [&](auto sees) { return newest_version(name, sees); });
//   cache.write(transaction, name, install);
//
// A lookup answers as the transaction's own read would, at any isolation level, under any snapshot
// and beside its own changes. An entry is always the row's newest version, whose writer has
// committed. Any later write drops the entry, even before that write commits.

#ifndef MVCCKIT_CATALOG_CACHE_H_
#define MVCCKIT_CATALOG_CACHE_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/lock.h"
#include "mvcckit/predicate_lock_types.h"
#include "mvcckit/transaction_types.h"

namespace mvcckit {

// The ring that a catalog's caches share. Its messages are the hashes of keys.
template <internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
using CatalogRing = MultiProducerRing<std::uint64_t, 256, Policy, Lock>;

// The relation under which SSI locks a catalog, unless its caches name another.
inline constexpr RelationId kCatalogRelation{~std::uint64_t{0} - 1};

// The cache, which belongs to one thread at a time and can be moved. `Key` needs `==` and a `Hash`
// on which all processes agree. `Value` is copyable. `Ring` is a MultiProducerRing of 64-bit
// integers, which must outlive the cache. The cache keeps an entry for each key that it has been
// asked about.
template <class Key, class Value, class Ring = CatalogRing<>, class Hash = std::hash<Key>>
class CatalogCache {
 public:
  // Makes an empty cache. A serializable transaction reads and writes the catalog as one whole
  // `relation`, so each change of the catalog conflicts with each such reader.
  explicit CatalogCache(Ring& ring, RelationId relation = kCatalogRelation)
      : ring_(&ring), subscriber_(ring.subscribe()), relation_(relation) {}

  // Returns the row `key` as `transaction` sees it. On a miss it returns `load(sees)`. That
  // function asks `sees(writer)`, and nothing else, about the xids of the row's versions from the
  // newest on, and returns the first that is accepted, or nothing if there is none or that is a
  // delete.
  template <class Transaction, class Load>
  [[nodiscard]] std::optional<Value> find(Transaction& transaction, const Key& key, Load load) {
    constexpr bool kHasSsi = requires { transaction.lock_relation(relation_); };
    const auto sees = [&](Writer writer) {
      if constexpr (kHasSsi) {
        return transaction.sees(writer, relation_);
      } else {
        return transaction.sees(writer);
      }
    };
    // A writer publishes and then probes. So it meets this lock, or the drain finds its message.
    if constexpr (kHasSsi) transaction.lock_relation(relation_);
    subscriber_.drain([this](std::uint64_t hash) { entries_.erase(hash); },
                      [this] { entries_.clear(); });
    const std::uint64_t hash = Hash()(key);
    if (const auto found = entries_.find(hash);
        found != entries_.end() && found->second.key == key) {
      const Entry& entry = found->second;
      if (!entry.writer || sees(*entry.writer)) return entry.value;
    }

    ++misses_;
    const std::uint64_t position = subscriber_.position();
    std::optional<std::uint64_t> seen;
    bool is_newest = true;
    std::optional<Value> value = load([&](Writer writer) {
      const bool is_seen = sees(writer);
      if (is_seen) seen = writer;
      is_newest &= is_seen ? !transaction.owns(writer) : transaction.is_aborted(writer);
      return is_seen;
    });
    // A lookup inside `load` may have taken this key's message, and a value needs a writer.
    if (is_newest && position == subscriber_.position() && (seen || !value))
      entries_.insert_or_assign(hash, Entry{key, value, seen});
    return value;
  }

  // Changes the row `key` through the transaction's `write`, and tells every cache. It waits for
  // other writers of the ring.
  template <class Transaction>
  [[nodiscard]] WriteStatus write(Transaction& transaction, const Key& key,
                                  std::predicate<std::uint64_t> auto install) {
    const auto install_and_tell = [&](std::uint64_t xid) {
      return install(xid) && (changed(key), true);
    };
    if constexpr (requires { transaction.lock_relation(relation_); }) {
      return transaction.write(relation_, install_and_tell);
    } else {
      return transaction.write(install_and_tell);
    }
  }

  // Tells every cache of a version of `key` that no transaction here has written. A replica calls
  // it after it has stored the version, and before it replays the commit.
  void changed(const Key& key) { ring_->announce(Hash()(key)); }

  // Returns how many lookups have called `load`. Wait-free.
  [[nodiscard]] std::uint64_t misses() const { return misses_; }

 private:
  struct Entry {
    Key key;
    std::optional<Value> value;
    std::optional<std::uint64_t> writer;  // Empty if the row has no version.
  };

  Ring* ring_;
  typename Ring::Subscriber subscriber_;
  RelationId relation_;
  std::unordered_map<std::uint64_t, Entry> entries_;
  std::uint64_t misses_ = 0;
};

}  // namespace mvcckit

#endif  // MVCCKIT_CATALOG_CACHE_H_

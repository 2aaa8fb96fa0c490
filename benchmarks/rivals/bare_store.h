// The example store's rows and catalog at repeatable read, on a bare table and ring, so that either
// can be a rival's. A conflict ends the program.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_BARE_STORE_H_
#define MVCCKIT_BENCHMARKS_RIVALS_BARE_STORE_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "benchmarks/harness/harness.h"
#include "examples/store/store.h"
#include "mvcckit/catalog_cache.h"

namespace rivals {

template <class Table>
struct RingOf {
  using Ring = mvcckit::CatalogRing<>;
};

template <class Table>
  requires requires { typename Table::Ring; }
struct RingOf<Table> {
  using Ring = typename Table::Ring;
};

template <class Table>
struct BareStore {
  using Key = store::Key;
  using Value = store::Value;
  using Xid = store::Xid;
  using Rows = store::Rows<Key, Value>;
  using Ring = typename RingOf<Table>::Ring;

  struct Connection {
    explicit Connection(BareStore& its_store) : store(its_store) {}

    BareStore& store;
    typename Table::Reader reader = store.table.open_reader().value();
    mvcckit::CatalogCache<std::string, Rows*, Ring> cache{store.ring};
  };

  class Transaction {
   public:
    explicit Transaction(Connection& connection)
        : connection_(connection), snapshot_(connection.reader.snapshot()) {}

    bool sees(Xid writer) const { return snapshot_->had_finished(writer) || owns(writer); }
    bool owns(Xid writer) const { return writer == xid_; }
    static bool is_aborted(Xid /*writer*/) { return false; }

    Rows& create(const std::string& name) {
      Rows& rows = connection_.store.tables.emplace_back();
      connection_.store.catalog.write(xid(), name, &rows, [](Xid) { return true; });
      connection_.cache.changed(name);
      return rows;
    }

    Rows& table(const std::string& name) {
      const auto load = [&](auto accepts) {
        return connection_.store.catalog.get(
            name, [&](Xid writer, const auto&) { return accepts(writer); });
      };
      return *connection_.cache.find(*this, name, load).value();
    }

    std::optional<Value> get(const Rows& rows, Key key) const {
      return rows.get(key, [this](Xid writer, Key) { return sees(writer); });
    }

    std::vector<std::pair<Key, Value>> scan(const Rows& rows, Key low, Key high) const {
      std::vector<std::pair<Key, Value>> found;
      rows.scan(
          low, high, [this](Xid writer, Key) { return sees(writer); },
          [&](Key key, Value value) { found.emplace_back(key, value); });
      return found;
    }

    void put(Rows& rows, Key key, Value value) {
      bench::require(rows.write(xid(), key, value, [this](Xid writer) { return sees(writer); }),
                     "conflict");
    }

    void commit() {
      snapshot_.reset();
      if (xid_) connection_.store.table.finish(*xid_);
    }

   private:
    Xid xid() { return xid_ ? *xid_ : xid_.emplace(connection_.store.table.begin().value()); }

    Connection& connection_;
    typename Table::PinnedSnapshot snapshot_;
    std::optional<Xid> xid_;
  };

  explicit BareStore(const mvcckit::TableOptions& options) : table(options) {}

  Table table;
  Ring ring;
  store::Rows<std::string, Rows*> catalog;
  std::deque<Rows> tables;
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_BARE_STORE_H_

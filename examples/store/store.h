// An ordered in-memory key-value store, made only of mvcckit's public headers.
//
//   Store<> store;  // or Store<mvcckit::CsnTable<>>
//   Connection connection = *store.connect();
//   connection.define_table("accounts", /*minimum=*/0);
//   Transaction transaction(connection, Level::kRepeatableRead);
//   transaction.put(*connection.table(transaction, "accounts"), 1, 100);
//   transaction.commit();
//
// Nobody waits for a row: the first updater wins and the second gets kConflict.

#ifndef MVCCKIT_EXAMPLES_STORE_STORE_H_
#define MVCCKIT_EXAMPLES_STORE_STORE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "examples/store/rows.h"
#include "mvcckit/catalog_cache.h"
#include "mvcckit/census.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/ssi.h"
#include "mvcckit/transaction_table.h"

namespace store {

using Key = std::int64_t;
using Value = std::int64_t;
using Level = mvcckit::Isolation;
using Ssi = mvcckit::Ssi<Key>;

enum class Status {
  kOk,
  kConflict,      // The transaction has been rolled back.
  kBusy,          // A limit has been reached, and the transaction has been rolled back.
  kBelowMinimum,  // Nothing was written.
  kReadOnly,      // The transaction began as read-only. Nothing was written.
  kEnded,         // The transaction had already committed or rolled back.
};

struct Table {
  Rows<Key, Value>* rows;
  Value minimum;  // A constraint on the values that may be written.
  mvcckit::RelationId id{};
};

struct Written {
  Xid xid;
  Rows<Key, Value>* rows;
  Key key;
  std::optional<Value> value;  // None for a delete.
};

template <class Transactions = mvcckit::TransactionTable<>, class... Parts>
class Connection;

// Safe from many threads at once. It must outlive its connections. `Parts` are the manager's
// further parts.
template <class Transactions = mvcckit::TransactionTable<>, class... Parts>
class Store {
 public:
  using Manager = mvcckit::TransactionManager<Transactions, Ssi, Parts...>;

  explicit Store(const mvcckit::TableOptions& options = {},
                 const mvcckit::PredicateLockOptions& locks = {});

  // None while `max_readers` are connected.
  std::optional<Connection<Transactions, Parts...>> connect(
      mvcckit::Owner owner = mvcckit::kNoOwner);

  // Removes the versions that no snapshot can see, and returns how many.
  std::size_t clean_up();

  // For comparison: removes only the versions that are older than every snapshot.
  std::size_t clean_up_below_horizon();

  // The rows under that name, whether or not the catalog has a definition. For recovery.
  Table storage(const std::string& name);

  Manager manager;

 private:
  friend class Connection<Transactions, Parts...>;

  std::size_t remove_versions(const mvcckit::Census& census);

  Rows<std::string, Table> catalog_;
  mvcckit::CatalogRing<> catalog_changes_;
  std::mutex storage_mutex_;  // Guards these two.
  mvcckit::Census census_;
  std::map<std::string, Rows<Key, Value>> storage_;
};

// Belongs to one thread at a time, and has one transaction at a time. It must outlive that.
template <class Transactions, class... Parts>
class Connection : public Store<Transactions, Parts...>::Manager::Connection {
 public:
  using Manager = typename Store<Transactions, Parts...>::Manager;

  // Creates a table or changes its minimum, in a transaction of its own.
  Status define_table(const std::string& name, Value minimum);

  // The definition that `transaction` sees, or else the latest, in a transaction of its own.
  std::optional<Table> table(typename Manager::Transaction& transaction, const std::string& name);
  std::optional<Table> table(const std::string& name);

  // Starts the list of a new transaction's writes, and returns the function that undoes them.
  mvcckit::Undo new_undo();

  // The transaction's writes that have not been rolled back, oldest first.
  std::vector<Written>& written() { return *written_; }

 private:
  friend class Store<Transactions, Parts...>;

  Connection(Store<Transactions, Parts...>& store, typename Manager::Connection connection)
      : Manager::Connection(std::move(connection)),
        store_(&store),
        cache_(store.catalog_changes_) {}

  Store<Transactions, Parts...>* store_;
  mvcckit::CatalogCache<std::string, Table> cache_;
  std::unique_ptr<std::vector<Written>> written_ = std::make_unique<std::vector<Written>>();
};

// Each read or write is a statement. Reads never fail, so at the serializable level their results
// count only once `commit` has succeeded.
template <class Transactions = mvcckit::TransactionTable<>, class... Parts>
class Transaction : public Store<Transactions, Parts...>::Manager::Transaction {
 public:
  using Scoped = typename Store<Transactions, Parts...>::Manager::Transaction;

  Transaction(Connection<Transactions, Parts...>& connection, Level level,
              const mvcckit::TransactionOptions& options = {});

  // Wraps a transaction that was imported or recovered with the connection's `new_undo`.
  Transaction(Connection<Transactions, Parts...>& connection, Scoped begun, bool read_only = false);

  std::optional<Value> get(const Table& table, Key key);

  // The rows with low <= key < high, in order.
  std::vector<std::pair<Key, Value>> scan(const Table& table, Key low, Key high);

  Status put(const Table& table, Key key, Value value);
  Status erase(const Table& table, Key key) { return change(table, key, std::nullopt); }
  Status commit();

  const std::vector<Written>& written() const { return *written_; }

 private:
  Status change(const Table& table, Key key, std::optional<Value> value);

  std::vector<Written>* written_;
  bool is_read_only_;
};

}  // namespace store

#endif  // MVCCKIT_EXAMPLES_STORE_STORE_H_

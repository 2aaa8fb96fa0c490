// An ordered in-memory key-value store, made only of mvcckit's public headers.
//
//   Store store;
//   Connection connection = *store.connect();
//   connection.define_table("accounts", /*minimum=*/0);
//   Transaction transaction(connection, Level::kRepeatableRead);
//   transaction.put(*connection.table("accounts"), 1, 100);
//   transaction.commit();
//
// Nobody waits for a row: the first updater wins and the second gets kConflict.

#ifndef MVCCKIT_EXAMPLES_STORE_STORE_H_
#define MVCCKIT_EXAMPLES_STORE_STORE_H_

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "examples/store/catalog.h"
#include "examples/store/rows.h"
#include "mvcckit/transaction_table.h"

namespace store {

enum class Level { kReadCommitted, kRepeatableRead };

enum class Status {
  kOk,
  kConflict,      // The transaction has been rolled back.
  kBelowMinimum,  // Nothing was written.
  kBusy,          // Too many transactions are writing. Nothing was written.
  kEnded,         // The transaction had already committed or rolled back.
};

class Connection;

// Safe from many threads at once. It must outlive its connections.
class Store {
 public:
  explicit Store(const mvcckit::TableOptions& options = {}) : transactions_(options) {}

  // None while `max_readers` are connected.
  std::optional<Connection> connect();

  // Removes the versions that no snapshot can see, and returns how many.
  std::size_t clean_up();

 private:
  friend class Connection;
  friend class Transaction;

  Transactions transactions_;
  Catalog catalog_;
  std::mutex storage_mutex_;
  std::map<std::string, Rows<Key, Value>> storage_;
};

// Belongs to one thread at a time, and must not move while it has a transaction.
class Connection {
 public:
  // Creates a table or changes its minimum, in a transaction of its own.
  Status define_table(const std::string& name, Value minimum);

  // The latest committed definition, whatever transaction is open.
  std::optional<Table> table(const std::string& name);

  const Transactions::Reader& reader() const { return reader_; }
  const CatalogCache& catalog_cache() const { return cache_; }

 private:
  friend class Store;
  friend class Transaction;

  Connection(Store& store, Transactions::Reader reader)
      : store_(&store), reader_(std::move(reader)), cache_(store.catalog_, store.transactions_) {}

  Store* store_;
  Transactions::Reader reader_;
  CatalogCache cache_;
};

// Rolls back unless it is committed. It must not read once it has ended.
class Transaction {
 public:
  Transaction(Connection& connection, Level level);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction() { abort(); }

  std::optional<Value> get(const Table& table, Key key);
  // The rows with low <= key < high, in order.
  std::vector<std::pair<Key, Value>> scan(const Table& table, Key low, Key high);
  Status put(const Table& table, Key key, Value value);
  Status erase(const Table& table, Key key);

  Status commit();
  void abort();

 private:
  View begin_statement();
  Status write(const Table& table, Key key, std::optional<Value> value);
  void end();

  Transactions& transactions_;
  Transactions::Reader& reader_;
  Level level_;
  Transactions::PinnedSnapshot snapshot_;  // Empty once the transaction has ended.
  std::optional<Xid> xid_;                 // Taken at the first write.
  std::vector<std::pair<Rows<Key, Value>*, Key>> written_;
};

}  // namespace store

#endif  // MVCCKIT_EXAMPLES_STORE_STORE_H_

// An ordered in-memory key-value store, made only of mvcckit's public headers.
//
//   Store<> store;  // or Store<mvcckit::CsnTable<>>
//   Connection connection = *store.connect();
//   connection.define_table("accounts", /*minimum=*/0);
//   Transaction transaction(connection, Level::kRepeatableRead);
//   transaction.put(*connection.table("accounts"), 1, 100);
//   transaction.commit();
//
// Nobody waits for a row: the first updater wins and the second gets kConflict.

#ifndef MVCCKIT_EXAMPLES_STORE_STORE_H_
#define MVCCKIT_EXAMPLES_STORE_STORE_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "examples/store/catalog.h"
#include "examples/store/rows.h"
#include "mvcckit/census.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/ssi.h"
#include "mvcckit/transaction_table.h"

namespace store {

enum class Level { kReadCommitted, kRepeatableRead, kSerializable };

enum class Status {
  kOk,
  kConflict,      // The transaction has been rolled back.
  kBelowMinimum,  // Nothing was written.
  kReadOnly,      // The transaction began as read-only. Nothing was written.
  kBusy,          // Too many transactions are writing. Nothing was written.
  kEnded,         // The transaction had already committed or rolled back, or never began.
};

struct Written {
  Xid xid;
  Rows<Key, Value>* rows;
  Key key;
  std::optional<Value> value;  // None for a delete.
};

using Ssi = mvcckit::Ssi<Key>;

template <class Transactions = mvcckit::TransactionTable<>>
class Connection;
template <class Transactions = mvcckit::TransactionTable<>>
class Transaction;

// Safe from many threads at once. It must outlive its connections.
template <class Transactions = mvcckit::TransactionTable<>>
class Store {
 public:
  // There is a lock holder for each reader, whatever `locks` says.
  explicit Store(const mvcckit::TableOptions& options = {},
                 mvcckit::PredicateLockOptions locks = {});

  // None while `max_readers` are connected.
  std::optional<Connection<Transactions>> connect(mvcckit::Owner owner = mvcckit::kNoOwner);

  // Removes the versions that no snapshot can see, and returns how many.
  std::size_t clean_up();

  // For comparison: removes only the versions that are older than every snapshot.
  std::size_t clean_up_below_horizon();

  // The rows under that name, whether or not the catalog has a definition. For recovery.
  Table storage(const std::string& name);

  Transactions& transactions() { return transactions_; }

 private:
  friend class Connection<Transactions>;
  friend class Transaction<Transactions>;

  std::size_t remove_versions(const mvcckit::Census& census);

  Transactions transactions_;
  Ssi ssi_;
  Catalog<Transactions> catalog_;
  std::mutex storage_mutex_;  // Guards these two.
  mvcckit::Census census_;
  std::map<std::string, Rows<Key, Value>> storage_;
};

// Belongs to one thread at a time, and must not move while it has a transaction. Only one of its
// transactions at a time can be serializable.
template <class Transactions>
class Connection {
 public:
  // Creates a table or changes its minimum, in a transaction of its own.
  Status define_table(const std::string& name, Value minimum);

  // The latest committed definition, whatever transaction is open.
  std::optional<Table> table(const std::string& name);

  // Once the last serializable transaction has ended: why it failed, unless that was on another's
  // write to the same row.
  const std::optional<mvcckit::Conflict<Key>>& conflict() const { return session_.conflict(); }

  const typename Transactions::Reader& reader() const { return reader_; }
  const CatalogCache<Transactions>& catalog_cache() const { return cache_; }

 private:
  friend class Store<Transactions>;
  friend class Transaction<Transactions>;

  Connection(Store<Transactions>& store, Ssi::Session session, typename Transactions::Reader reader)
      : store_(&store),
        reader_(std::move(reader)),
        session_(std::move(session)),
        cache_(store.catalog_) {}

  Store<Transactions>* store_;
  typename Transactions::Reader reader_;
  Ssi::Session session_;
  CatalogCache<Transactions> cache_;
};

// Rolls back unless it is committed, also after an exception. It must not read once it has ended,
// or read or write once it has prepared. Reads never fail, so at the serializable level their
// results count only once `commit` has succeeded.
template <class Transactions>
class Transaction {
 public:
  using Scoped = mvcckit::ScopedTransaction<Transactions, Key>;

  Transaction(Connection<Transactions>& connection, Level level,
              const mvcckit::TransactionOptions& options = {});

  // These may fail to begin, and then `is_open` is false. The first is deferrable, the second
  // imports a snapshot, and the third recovers a prepared transaction, whose writes `redo`
  // restores.
  Transaction(Connection<Transactions>& connection, std::chrono::milliseconds timeout);
  Transaction(Connection<Transactions>& connection, const typename Scoped::Export& from,
              const mvcckit::TransactionOptions& options = {});
  Transaction(Connection<Transactions>& connection, std::string_view prepared_record);
  void redo(const Table& table, Key key, std::optional<Value> value);

  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  bool is_open() const { return scoped_ && scoped_->is_open(); }

  // For savepoints, exports and `prepare`.
  Scoped& scoped() { return scoped_.value(); }

  std::optional<Value> get(const Table& table, Key key);
  // The rows with low <= key < high, in order.
  std::vector<std::pair<Key, Value>> scan(const Table& table, Key low, Key high);
  Status put(const Table& table, Key key, Value value);
  Status erase(const Table& table, Key key) { return write(table, key, std::nullopt); }

  Status commit();
  void abort();

  // Its writes that have not been rolled back, oldest first. For the log.
  const std::vector<Written>& written() const { return written_; }

 private:
  typename Scoped::Undo undo();
  auto begin_statement(const Table& table);
  Status write(const Table& table, Key key, std::optional<Value> value);

  Connection<Transactions>& connection_;
  Level level_ = Level::kSerializable;
  bool read_only_ = false;
  std::vector<Written> written_;
  std::optional<Scoped> scoped_;  // Last, since its destructor may undo `written_`.
};

}  // namespace store

#endif  // MVCCKIT_EXAMPLES_STORE_STORE_H_

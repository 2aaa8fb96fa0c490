// The members of store.h. store.cc compiles them for both of mvcckit's tables; include this file to
// run the store on another.

#ifndef MVCCKIT_EXAMPLES_STORE_STORE_IMPL_H_
#define MVCCKIT_EXAMPLES_STORE_STORE_IMPL_H_

#include <limits>

#include "examples/store/store.h"

namespace store {

template <class Table>
mvcckit::PredicateLockOptions locks_for(const Table& table, std::size_t connections,
                                        mvcckit::PredicateLockOptions locks) {
  locks.max_holders = connections;
  if constexpr (mvcckit::AnyTable<Table>) locks.table = &table;
  return locks;
}

template <class Transactions>
Store<Transactions>::Store(const mvcckit::TableOptions& options,
                           mvcckit::PredicateLockOptions locks)
    : transactions_(options), ssi_(locks_for(transactions_, options.max_readers, locks)) {}

template <class Transactions>
std::optional<Connection<Transactions>> Store<Transactions>::connect(mvcckit::Owner owner) {
  auto reader = transactions_.open_reader(owner);
  if (!reader) return std::nullopt;
  std::optional<Ssi::Session> session = ssi_.open_session();
  if (!session) return std::nullopt;
  return Connection<Transactions>(*this, std::move(*session), std::move(*reader));
}

template <class Transactions>
std::size_t Store<Transactions>::clean_up() {
  const std::lock_guard guard(storage_mutex_);
  census_.take(transactions_, ssi_);
  return remove_versions(census_);
}

template <class Transactions>
std::size_t Store<Transactions>::clean_up_below_horizon() {
  const std::lock_guard guard(storage_mutex_);
  return remove_versions(mvcckit::Census(transactions_.advance_horizon()));
}

template <class Transactions>
std::size_t Store<Transactions>::remove_versions(const mvcckit::Census& census) {
  std::size_t removed = catalog_.tables.clean_up(census);
  for (auto& [name, rows] : storage_) removed += rows.clean_up(census);
  return removed;
}

template <class Transactions>
Table Store<Transactions>::storage(const std::string& name) {
  const std::lock_guard guard(storage_mutex_);
  return {&storage_[name], std::numeric_limits<Value>::min(), mvcckit::RelationId{hash_of(name)}};
}

template <class Transactions>
Status Connection<Transactions>::define_table(const std::string& name, Value minimum) {
  Table table = store_->storage(name);
  table.minimum = minimum;

  Transactions& transactions = store_->transactions_;
  const std::optional<Xid> xid = transactions.begin();
  if (!xid) return Status::kBusy;
  bool written = false;
  try {
    written = store_->catalog_.tables.write(
        *xid, name, table, [&](Xid writer) { return !transactions.is_running(writer); });
  } catch (...) {
    transactions.finish(*xid);  // Or it would hold the horizon back for ever.
    throw;
  }
  if (written) store_->catalog_.changes.publish({*xid, hash_of(name)});
  transactions.finish(*xid);
  return written ? Status::kOk : Status::kConflict;
}

template <class Transactions>
std::optional<Table> Connection<Transactions>::table(const std::string& name) {
  // A second handle, beside the older one that an open transaction may hold.
  return cache_.find(name, *reader_.snapshot());
}

template <class Transactions>
Transaction<Transactions>::Transaction(Connection<Transactions>& connection, Level level,
                                       const mvcckit::TransactionOptions& options)
    : connection_(connection), level_(level), read_only_(options.read_only) {
  Transactions& table = connection.store_->transactions_;
  level == Level::kSerializable
      ? scoped_.emplace(table, connection.reader_, connection.session_, undo(), options)
      : scoped_.emplace(table, connection.reader_.snapshot(), undo(), options);
}

template <class Transactions>
Transaction<Transactions>::Transaction(Connection<Transactions>& connection,
                                       std::chrono::milliseconds timeout)
    : connection_(connection),
      read_only_(true),
      scoped_(Scoped::begin_deferrable(connection.store_->transactions_, connection.reader_,
                                       connection.session_, timeout)) {}

template <class Transactions>
Transaction<Transactions>::Transaction(Connection<Transactions>& connection,
                                       const typename Scoped::Export& from,
                                       const mvcckit::TransactionOptions& options)
    : connection_(connection), read_only_(options.read_only) {
  auto begun = Scoped::begin_at(connection.store_->transactions_, connection.reader_,
                                connection.session_, from, undo(), options);
  if (begun) scoped_.emplace(*std::move(begun));
}

template <class Transactions>
Transaction<Transactions>::Transaction(Connection<Transactions>& connection,
                                       std::string_view prepared_record)
    : connection_(connection) {
  auto found = Scoped::recover(connection.store_->transactions_, connection.session_,
                               prepared_record, undo());
  if (found) scoped_.emplace(*std::move(found));
}

template <class Transactions>
void Transaction<Transactions>::redo(const Table& table, Key key, std::optional<Value> value) {
  const Xid xid = scoped().xids().front();
  written_.push_back({xid, table.rows, key, value});
  table.rows->write(xid, key, value, [](Xid) { return true; });
}

template <class Transactions>
auto Transaction<Transactions>::undo() -> typename Scoped::Undo {
  return [this](Xid xid) {
    for (; !written_.empty() && written_.back().xid == xid; written_.pop_back()) {
      written_.back().rows->undo(xid, written_.back().key);
    }
  };
}

// Returns the statement's test of a version.
template <class Transactions>
auto Transaction<Transactions>::begin_statement(const Table& table) {
  if (level_ == Level::kReadCommitted) scoped().set_snapshot(connection_.reader_.snapshot());
  return [&scoped = scoped(), &table](Xid writer, Key key) {
    return scoped.sees(writer, table.id, key);
  };
}

template <class Transactions>
std::optional<Value> Transaction<Transactions>::get(const Table& table, Key key) {
  scoped().lock_tuple(table.id, key);
  return table.rows->get(key, begin_statement(table));
}

template <class Transactions>
std::vector<std::pair<Key, Value>> Transaction<Transactions>::scan(const Table& table, Key low,
                                                                   Key high) {
  scoped().lock_range(table.id, {low, high});
  std::vector<std::pair<Key, Value>> rows;
  table.rows->scan(low, high, begin_statement(table),
                   [&](Key key, Value value) { rows.emplace_back(key, value); });
  return rows;
}

template <class Transactions>
Status Transaction<Transactions>::put(const Table& table, Key key, Value value) {
  return value < table.minimum ? Status::kBelowMinimum : write(table, key, value);
}

template <class Transactions>
Status Transaction<Transactions>::commit() {
  if (!is_open()) return Status::kEnded;
  return scoped_->commit() ? Status::kOk : Status::kConflict;
}

template <class Transactions>
void Transaction<Transactions>::abort() {
  if (scoped_) scoped_->abort();
}

template <class Transactions>
Status Transaction<Transactions>::write(const Table& table, Key key, std::optional<Value> value) {
  if (!is_open()) return Status::kEnded;
  if (read_only_) return Status::kReadOnly;
  const auto may_overwrite = [this](Xid writer) {
    return (level_ == Level::kReadCommitted ? !connection_.store_->transactions_.is_running(writer)
                                            : scoped_->snapshot().had_finished(writer)) ||
           scoped_->owns(writer);
  };
  const mvcckit::WriteStatus status = scoped_->write(table.id, key, mvcckit::kNoPage, [&](Xid xid) {
    written_.push_back(
        {xid, table.rows, key, value});  // First, so that no version escapes a rollback.
    return table.rows->write(xid, key, value, may_overwrite);
  });
  if (status == mvcckit::WriteStatus::kFull) return Status::kBusy;
  if (status == mvcckit::WriteStatus::kOk) return Status::kOk;
  abort();
  return Status::kConflict;
}

}  // namespace store

#endif  // MVCCKIT_EXAMPLES_STORE_STORE_IMPL_H_

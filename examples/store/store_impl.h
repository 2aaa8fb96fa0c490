// The members of store.h. store.cc compiles them for both of mvcckit's tables; include this file to
// run the store on another.

#ifndef MVCCKIT_EXAMPLES_STORE_STORE_IMPL_H_
#define MVCCKIT_EXAMPLES_STORE_STORE_IMPL_H_

#include "examples/store/store.h"

namespace store {

inline mvcckit::PredicateLockOptions with_holders(mvcckit::PredicateLockOptions locks,
                                                  std::size_t count) {
  locks.max_holders = count;
  return locks;
}

template <class Transactions>
Store<Transactions>::Store(const mvcckit::TableOptions& options,
                           mvcckit::PredicateLockOptions locks)
    : transactions_(options), ssi_(with_holders(locks, options.max_readers)) {}

template <class Transactions>
std::optional<Connection<Transactions>> Store<Transactions>::connect() {
  auto reader = transactions_.open_reader();
  if (!reader) return std::nullopt;
  std::optional<Ssi::Session> session = ssi_.open_session();
  if (!session) return std::nullopt;
  return Connection<Transactions>(*this, std::move(*session), std::move(*reader));
}

template <class Transactions>
std::size_t Store<Transactions>::clean_up() {
  const Xid horizon = transactions_.advance_horizon();
  std::size_t removed = catalog_.tables.clean_up(horizon);
  const std::lock_guard guard(storage_mutex_);
  for (auto& [name, rows] : storage_) removed += rows.clean_up(horizon);
  return removed;
}

template <class Transactions>
Status Connection<Transactions>::define_table(const std::string& name, Value minimum) {
  std::unique_lock guard(store_->storage_mutex_);
  const Table table{&store_->storage_[name], minimum, mvcckit::RelationId{hash_of(name)}};
  guard.unlock();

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
                                       const mvcckit::BeginOptions& options)
    : transactions_(connection.store_->transactions_),
      reader_(connection.reader_),
      session_(level == Level::kSerializable ? &connection.session_ : nullptr),
      level_(level),
      read_only_(options.read_only),
      snapshot_(session_ ? session_->begin(options, [this] { return reader_.snapshot(); })
                         : reader_.snapshot()) {}

template <class Transactions>
auto Transaction<Transactions>::report_missed(const Table& table) {
  return [this, &table](Key key, Xid writer) {
    // The session remembers a failure, and repeats it at the next write or the commit.
    if (session_) static_cast<void>(session_->missed(writer, table.id, key));
  };
}

template <class Transactions>
std::optional<Value> Transaction<Transactions>::get(const Table& table, Key key) {
  const auto view = begin_statement();
  if (session_) session_->lock_tuple(table.id, key);
  return table.rows->get(view, key, report_missed(table));
}

template <class Transactions>
std::vector<std::pair<Key, Value>> Transaction<Transactions>::scan(const Table& table, Key low,
                                                                   Key high) {
  const auto view = begin_statement();
  if (session_) session_->lock_range(table.id, {low, high});
  std::vector<std::pair<Key, Value>> rows;
  table.rows->scan(
      view, low, high, [&](Key key, Value value) { rows.emplace_back(key, value); },
      report_missed(table));
  return rows;
}

template <class Transactions>
Status Transaction<Transactions>::put(const Table& table, Key key, Value value) {
  return value < table.minimum ? Status::kBelowMinimum : write(table, key, value);
}

template <class Transactions>
Status Transaction<Transactions>::erase(const Table& table, Key key) {
  return write(table, key, std::nullopt);
}

template <class Transactions>
Status Transaction<Transactions>::commit() {
  if (!snapshot_) return Status::kEnded;
  if (session_ && !session_->validate()) return fail();
  // An engine with a log flushes it here.
  end();
  if (session_) session_->commit();
  return Status::kOk;
}

template <class Transactions>
void Transaction<Transactions>::abort() {
  if (!snapshot_) return;
  if (session_) session_->abort();
  // The versions go first: once the xid has finished, readers would take them for committed.
  for (const auto& [rows, key] : written_) rows->undo(*xid_, key);
  end();
}

template <class Transactions>
View<typename Transactions::Snapshot> Transaction<Transactions>::begin_statement() {
  if (snapshot_ && level_ == Level::kReadCommitted) snapshot_ = reader_.snapshot();
  return {*snapshot_, xid_};
}

template <class Transactions>
Status Transaction<Transactions>::write(const Table& table, Key key, std::optional<Value> value) {
  if (!snapshot_) return Status::kEnded;
  if (read_only_) return Status::kReadOnly;
  if (!xid_) {
    xid_ = transactions_.begin();
    if (!xid_) return Status::kBusy;
    if (session_) session_->add_xid(*xid_);
  }
  const auto may_overwrite = [this](Xid writer) {
    return level_ == Level::kReadCommitted ? !transactions_.is_running(writer)
                                           : snapshot_->had_finished(writer);
  };
  written_.emplace_back(table.rows, key);  // First, so that no version can escape a rollback.
  if (!table.rows->write(*xid_, key, value, may_overwrite)) return fail();
  // Only now: a reader that locks after this probe finds the version.
  return !session_ || session_->wrote(table.id, key, mvcckit::kNoPage) ? Status::kOk : fail();
}

template <class Transactions>
Status Transaction<Transactions>::fail() {
  abort();
  return Status::kConflict;
}

template <class Transactions>
void Transaction<Transactions>::end() {
  if (xid_) transactions_.finish(*xid_);
  xid_.reset();
  written_.clear();
  snapshot_.reset();
}

}  // namespace store

#endif  // MVCCKIT_EXAMPLES_STORE_STORE_IMPL_H_

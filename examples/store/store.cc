#include "examples/store/store.h"

namespace store {

std::optional<Connection> Store::connect() {
  std::optional<Transactions::Reader> reader = transactions_.open_reader();
  if (!reader) return std::nullopt;
  return Connection(*this, std::move(*reader));
}

std::size_t Store::clean_up() {
  const Xid horizon = transactions_.horizon();
  std::size_t removed = catalog_.tables.clean_up(horizon);
  const std::lock_guard guard(storage_mutex_);
  for (auto& [name, rows] : storage_) removed += rows.clean_up(horizon);
  return removed;
}

Status Connection::define_table(const std::string& name, Value minimum) {
  Transactions& transactions = store_->transactions_;
  const std::optional<Xid> xid = transactions.begin();
  if (!xid) return Status::kBusy;
  std::unique_lock guard(store_->storage_mutex_);
  const Table table{&store_->storage_[name], minimum};
  guard.unlock();

  const bool written = store_->catalog_.tables.write(
      *xid, name, table, [&](Xid writer) { return !transactions.is_running(writer); });
  if (written) store_->catalog_.changes.publish({*xid, Catalog::hash(name)});
  transactions.finish(*xid);
  return written ? Status::kOk : Status::kConflict;
}

std::optional<Table> Connection::table(const std::string& name) {
  // A second handle, beside the older one that an open transaction may hold.
  return cache_.find(name, *reader_.snapshot());
}

Transaction::Transaction(Connection& connection, Level level)
    : transactions_(connection.store_->transactions_),
      reader_(connection.reader_),
      level_(level),
      snapshot_(reader_.snapshot()) {}

std::optional<Value> Transaction::get(const Table& table, Key key) {
  return table.rows->get(begin_statement(), key);
}

std::vector<std::pair<Key, Value>> Transaction::scan(const Table& table, Key low, Key high) {
  return table.rows->scan(begin_statement(), low, high);
}

Status Transaction::put(const Table& table, Key key, Value value) {
  return value < table.minimum ? Status::kBelowMinimum : write(table, key, value);
}

Status Transaction::erase(const Table& table, Key key) { return write(table, key, std::nullopt); }

Status Transaction::commit() {
  if (!snapshot_) return Status::kEnded;
  end();
  return Status::kOk;
}

void Transaction::abort() {
  // The versions go first: once the xid has finished, readers would take them for committed.
  for (const auto& [rows, key] : written_) rows->undo(*xid_, key);
  end();
}

View Transaction::begin_statement() {
  if (snapshot_ && level_ == Level::kReadCommitted) snapshot_ = reader_.snapshot();
  return {*snapshot_, xid_};
}

Status Transaction::write(const Table& table, Key key, std::optional<Value> value) {
  if (!snapshot_) return Status::kEnded;
  if (!xid_) xid_ = transactions_.begin();
  if (!xid_) return Status::kBusy;
  const auto may_overwrite = [this](Xid writer) {
    return level_ == Level::kReadCommitted ? !transactions_.is_running(writer)
                                           : snapshot_->had_finished(writer);
  };
  if (!table.rows->write(*xid_, key, value, may_overwrite)) {
    abort();
    return Status::kConflict;
  }
  written_.emplace_back(table.rows, key);
  return Status::kOk;
}

void Transaction::end() {
  if (xid_) transactions_.finish(*xid_);
  xid_.reset();
  written_.clear();
  snapshot_.reset();
}

}  // namespace store

// The members of store.h. store.cc compiles them for both of mvcckit's tables; include this file to
// give the store further parts.

#ifndef MVCCKIT_EXAMPLES_STORE_STORE_IMPL_H_
#define MVCCKIT_EXAMPLES_STORE_STORE_IMPL_H_

#include <functional>
#include <limits>

#include "examples/store/store.h"

namespace store {

template <class Transactions, class... Parts>
Store<Transactions, Parts...>::Store(const mvcckit::TableOptions& options,
                                     const mvcckit::PredicateLockOptions& locks)
    : manager({.table = options, .locks = locks}) {}

template <class Transactions, class... Parts>
std::optional<Connection<Transactions, Parts...>> Store<Transactions, Parts...>::connect(
    mvcckit::Owner owner) {
  auto connection = manager.connect(owner);
  if (!connection) return std::nullopt;
  return Connection<Transactions, Parts...>(*this, *std::move(connection));
}

template <class Transactions, class... Parts>
std::size_t Store<Transactions, Parts...>::clean_up() {
  const std::lock_guard guard(storage_mutex_);
  census_.take(manager);
  return remove_versions(census_);
}

template <class Transactions, class... Parts>
std::size_t Store<Transactions, Parts...>::clean_up_below_horizon() {
  const std::lock_guard guard(storage_mutex_);
  return remove_versions(mvcckit::Census(manager.table().advance_horizon()));
}

template <class Transactions, class... Parts>
std::size_t Store<Transactions, Parts...>::remove_versions(const mvcckit::Census& census) {
  std::size_t removed = catalog_.clean_up(census);
  for (auto& [name, rows] : storage_) removed += rows.clean_up(census);
  return removed;
}

template <class Transactions, class... Parts>
Table Store<Transactions, Parts...>::storage(const std::string& name) {
  const std::lock_guard guard(storage_mutex_);
  return {&storage_[name], std::numeric_limits<Value>::min(),
          mvcckit::RelationId{std::hash<std::string>()(name)}};
}

template <class Transactions, class... Parts>
Status Connection<Transactions, Parts...>::define_table(const std::string& name, Value minimum) {
  Table table = store_->storage(name);
  table.minimum = minimum;
  auto& catalog = store_->catalog_;
  typename Manager::Transaction change(*this, Level::kReadCommitted,
                                       [&](Xid xid) { catalog.undo(xid, name); });
  const auto install = [&](Xid xid) {
    return catalog.write(xid, name, table,
                         [&](Xid writer) { return change.may_overwrite(writer); });
  };
  return cache_.write(change, name, install) == mvcckit::WriteStatus::kOk && change.commit()
             ? Status::kOk
             : Status::kConflict;
}

template <class Transactions, class... Parts>
std::optional<Table> Connection<Transactions, Parts...>::table(
    typename Manager::Transaction& transaction, const std::string& name) {
  return cache_.find(transaction, name, [&](auto sees) {
    return store_->catalog_.get(name,
                                [&](Xid writer, const auto& /*key*/) { return sees(writer); });
  });
}

template <class Transactions, class... Parts>
std::optional<Table> Connection<Transactions, Parts...>::table(const std::string& name) {
  typename Manager::Transaction lookup(*this, Level::kReadCommitted, nullptr, {.read_only = true});
  return table(lookup, name);
}

template <class Transactions, class... Parts>
mvcckit::Undo Connection<Transactions, Parts...>::new_undo() {
  written_->clear();
  return [&written = *written_](Xid xid) {
    for (; !written.empty() && written.back().xid == xid; written.pop_back()) {
      written.back().rows->undo(xid, written.back().key);
    }
  };
}

template <class Transactions, class... Parts>
Transaction<Transactions, Parts...>::Transaction(Connection<Transactions, Parts...>& connection,
                                                 Level level,
                                                 const mvcckit::TransactionOptions& options)
    : Scoped(connection, level, connection.new_undo(), options),
      written_(&connection.written()),
      is_read_only_(options.read_only || level == Level::kDeferrable) {}

template <class Transactions, class... Parts>
Transaction<Transactions, Parts...>::Transaction(Connection<Transactions, Parts...>& connection,
                                                 Scoped begun, bool read_only)
    : Scoped(std::move(begun)), written_(&connection.written()), is_read_only_(read_only) {}

template <class Transactions, class... Parts>
std::optional<Value> Transaction<Transactions, Parts...>::get(const Table& table, Key key) {
  if (!this->begin_statement()) return std::nullopt;
  this->lock_tuple(table.id, key);
  return table.rows->get(key, [&](Xid writer, Key) { return this->sees(writer, table.id, key); });
}

template <class Transactions, class... Parts>
std::vector<std::pair<Key, Value>> Transaction<Transactions, Parts...>::scan(const Table& table,
                                                                             Key low, Key high) {
  std::vector<std::pair<Key, Value>> rows;
  if (!this->begin_statement() || high <= low) return rows;
  this->lock_range(table.id, {low, high});
  table.rows->scan(
      low, high, [&](Xid writer, Key key) { return this->sees(writer, table.id, key); },
      [&](Key key, Value value) { rows.emplace_back(key, value); });
  return rows;
}

template <class Transactions, class... Parts>
Status Transaction<Transactions, Parts...>::put(const Table& table, Key key, Value value) {
  return value < table.minimum ? Status::kBelowMinimum : change(table, key, value);
}

template <class Transactions, class... Parts>
Status Transaction<Transactions, Parts...>::commit() {
  if (!this->is_open()) return Status::kEnded;
  return Scoped::commit() ? Status::kOk : Status::kConflict;
}

template <class Transactions, class... Parts>
Status Transaction<Transactions, Parts...>::change(const Table& table, Key key,
                                                   std::optional<Value> value) {
  using enum mvcckit::WriteStatus;
  if (!this->is_open() || !this->begin_statement()) return Status::kEnded;
  if (is_read_only_) return Status::kReadOnly;
  const auto status = this->write(table.id, key, mvcckit::kNoPage, [&](Xid xid) {
    written_->push_back({xid, table.rows, key, value});  // First, so that no version escapes.
    return table.rows->write(xid, key, value,
                             [&](Xid writer) { return this->may_overwrite(writer); });
  });
  if (status == kOk) return Status::kOk;
  this->abort();
  return status == kDeclined || status == kRefused ? Status::kConflict : Status::kBusy;
}

}  // namespace store

#endif  // MVCCKIT_EXAMPLES_STORE_STORE_IMPL_H_

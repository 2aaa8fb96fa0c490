// One transaction on one of our tables. It owns the snapshot, the xids and the SSI session, makes
// their calls in the right order, and aborts if it is destroyed before it commits.
//
//   ScopedTransaction<TransactionTable<>, Key> transaction(table, reader, session, undo);
//   transaction.lock_tuple(relation, key);  // transaction_reads.h has the calls for reads
//   transaction.write(relation, key, kNoPage, [&](std::uint64_t xid) { return put(xid, key); });
//   if (!transaction.commit()) retry();
//
// The engine stores the versions, and lets at most one of two concurrent writers of a tuple commit.
// A transaction is movable. It belongs to its reader's thread until it has prepared, and then to
// one thread at a time. The table and the reader must outlive it. The session's variable is empty
// until the transaction ends, and must outlive it too unless `keep_session` has been called.

#ifndef MVCCKIT_SCOPED_TRANSACTION_H_
#define MVCCKIT_SCOPED_TRANSACTION_H_

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/commit_queue.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/ssi/prepared_record.h"
#include "mvcckit/lock.h"
#include "mvcckit/lsn.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/predicate_lock_types.h"
#include "mvcckit/result.h"
#include "mvcckit/snapshot_import.h"
#include "mvcckit/ssi.h"
#include "mvcckit/table_options.h"
#include "mvcckit/transaction_reads.h"

namespace mvcckit {

struct TransactionOptions {
  std::uint64_t name = 0;  // Only to tell transactions apart in a Conflict.
  bool read_only = false;  // A write is then a misuse.
  Owner owner = kNoOwner;  // Of its xids, as for the table's `begin`.
};

enum class WriteStatus {
  kOk,
  kConflict,  // The engine declined the write, or SSI has refused the transaction.
  kFull,      // The table has no xid to give, or is a follower. Nothing was written.
};

// A moment in a transaction, to which it can roll back.
enum class Savepoint : std::uint64_t {};

// `Policy` and `Lock` are those of the Ssi.
template <class Table, class Key, class Policy = DefaultPolicy, class Lock = DefaultLock>
class ScopedTransaction : public TransactionReads<typename Table::Snapshot, Key,
                                                  typename Ssi<Key, Policy, Lock>::Session> {
  using Certifier = Ssi<Key, Policy, Lock>;
  using Session = typename Certifier::Session;
  using Reader = typename Table::Reader;
  using Handle = typename Table::PinnedSnapshot;
  using Reads = TransactionReads<typename Table::Snapshot, Key, Session>;
  using Reads::check_running, Reads::is_prepared_, Reads::snapshot_, Reads::ssi_, Reads::xids_;

 public:
  // Removes the versions that an xid wrote, or marks the xid as aborted. It is called for each xid
  // that rolls back, newest first, before the xid finishes and would look committed. It must not
  // throw. A read-only transaction may have none.
  using Undo = std::function<void(std::uint64_t xid)>;

  // Reads for the transaction on another thread. It sees the writes that were made before it was
  // added, and must be destroyed before the transaction prepares or ends.
  using Worker = TransactionReads<typename Table::Snapshot, Key, typename Certifier::Worker>;

  // What another transaction needs to begin on this one's snapshot.
  struct Export {
    std::string snapshot;  // For `import_snapshot`.
    std::optional<typename Certifier::Start> start;
  };

  // Begins a serializable transaction.
  ScopedTransaction(Table& table, Reader& reader, Session& session, Undo undo,
                    const TransactionOptions& options = {})
      : ScopedTransaction(table, std::move(undo), options) {
    hold(session.begin({options.name, options.read_only}, [&] { return reader.snapshot(); }));
    borrow(session);
  }

  // Begins a transaction with snapshot isolation, on any snapshot of the table.
  ScopedTransaction(Table& table, Handle snapshot, Undo undo,
                    const TransactionOptions& options = {})
      : ScopedTransaction(table, std::move(undo), options) {
    hold(std::move(snapshot));
  }

  // Begins a read-only serializable transaction that cannot fail, or none after `timeout`.
  [[nodiscard]] static std::optional<ScopedTransaction> begin_deferrable(
      Table& table, Reader& reader, Session& session, std::chrono::milliseconds timeout) {
    auto snapshot = session.begin_deferrable(timeout, [&] { return reader.snapshot(); });
    if (!snapshot) return std::nullopt;
    ScopedTransaction transaction(table, *std::move(snapshot), nullptr, {.read_only = true});
    transaction.borrow(session);
    return transaction;
  }

  // Begins a serializable transaction on the snapshot of a serializable one that still runs. It
  // fails as `import_snapshot` and `Session::begin_at` do.
  static Result<ScopedTransaction> begin_at(Table& table, Reader& reader, Session& session,
                                            const Export& from, Undo undo,
                                            const TransactionOptions& options = {}) {
    if (!from.start) return Error{Error::kBadSnapshot, "the exporter is not serializable"};
    auto snapshot = import_snapshot(table, reader, from.snapshot);
    if (!snapshot) return snapshot.error();
    ScopedTransaction transaction(table, *std::move(snapshot), std::move(undo), options);
    const Result<> begun = session.begin_at(*from.start, {options.name, options.read_only});
    if (!begun) return begun.error();
    transaction.borrow(session);
    return transaction;
  }

  // After a restart, and before any serializable transaction begins: returns the prepared
  // transaction that gave `record`. It fails as `Session::recover` does, and with kBadRecord unless
  // the table has the transaction's xids in doubt.
  static Result<ScopedTransaction> recover(Table& table, Session& session, std::string_view record,
                                           Undo undo) {
    const auto parsed = internal::PreparedRecord::from_bytes(record);
    if (!parsed) return parsed.error();
    for (const std::uint64_t xid : parsed->xids) {
      if (table.is_running(xid)) continue;
      return Error{Error::kBadRecord,
                   "the record's xid " + std::to_string(xid) + " is not in doubt"};
    }
    ScopedTransaction transaction(table, std::move(undo), {.name = parsed->name});
    transaction.xids_.reserve(parsed->xids.size());
    session.recover(record).value();
    // Only now, so that a failure above aborts nothing.
    transaction.xids_.assign(parsed->xids.begin(), parsed->xids.end());
    std::ranges::sort(transaction.xids_);
    transaction.borrow(session);
    transaction.is_prepared_ = true;
    return transaction;
  }

  ScopedTransaction(ScopedTransaction&&) noexcept = default;
  ScopedTransaction& operator=(ScopedTransaction&&) = delete;

  ~ScopedTransaction() { abort(); }

  // Returns whether the transaction has yet to commit or abort.
  [[nodiscard]] bool is_open() const { return snapshot_ != nullptr || is_prepared_; }

  // Writes one key of a table or an index. `install(xid)` stores the new version under that xid,
  // where readers can find it, or stores nothing and returns false. `page` is as for
  // `Session::wrote`, and must stay latched during the call. Without a key, the write is to all of
  // `relation`. If anything throws, the transaction can no longer commit.
  [[nodiscard]] WriteStatus write(RelationId relation, const KeyView<Key>& key, PageId page,
                                  std::predicate<std::uint64_t> auto install) {
    return write_with(install, relation, key, page);
  }
  [[nodiscard]] WriteStatus write(RelationId relation, std::predicate<std::uint64_t> auto install) {
    return write_with(install, relation);
  }

  // Gives later reads another snapshot, as read committed does for each statement. It is a misuse
  // in a serializable transaction.
  void set_snapshot(Handle snapshot) {
    if (this->is_tracked()) internal::misuse("set_snapshot: the transaction is serializable");
    hold(std::move(snapshot));
  }

  // The next write takes a new xid.
  [[nodiscard]] Savepoint savepoint() {
    check_running();
    needs_xid_ = true;
    return Savepoint{xids_.empty() ? 0 : xids_.back() + 1};
  }

  // Undoes every write since the savepoint, which can be used again. Reads still count.
  void roll_back_to(Savepoint savepoint) {
    check_running();
    const auto end = static_cast<std::uint64_t>(savepoint);
    if (end != 0 && !this->owns(end - 1)) {
      internal::misuse("roll_back_to: the savepoint is another transaction's, or was rolled back");
    }
    needs_xid_ = true;
    const auto first = std::ranges::lower_bound(xids_, end);
    if (first == xids_.end()) return;
    if (ssi_) ssi_->roll_back_to(*first);
    undo_from(static_cast<std::size_t>(first - xids_.begin()));
  }

  [[nodiscard]] Export export_start() {
    if (!this->is_tracked()) return {export_snapshot(*table_, handle_), std::nullopt};
    return {export_snapshot(*table_, handle_), ssi_->export_start()};
  }

  // Returns a worker, or none while `max_holders` are open. It is a misuse unless the transaction
  // is serializable; any thread can use another's `snapshot()`.
  [[nodiscard]] std::optional<Worker> add_worker() {
    if (!this->is_tracked()) internal::misuse("add_worker: the transaction is not serializable");
    Worker worker;
    worker.snapshot_ = snapshot_;
    worker.xids_ = xids_;
    worker.ssi_ = ssi_->add_worker();
    if (!worker.ssi_) return std::nullopt;
    return worker;
  }

  // Decides whether the transaction can commit, and gives up its snapshot. If so, `commit` will
  // succeed, and an engine with a log goes on to `enqueue`. Otherwise the transaction has aborted,
  // and the session's `conflict` says why.
  [[nodiscard]] bool prepare() {
    if (is_prepared_) return true;
    check_running();
    is_prepared_ = !is_spoiled_ && (!ssi_ || ssi_->validate());
    is_prepared_ ? drop_snapshot() : abort();
    return is_prepared_;
  }

  // Returns the bytes to log after `prepare`, if the transaction must survive a restart.
  [[nodiscard]] std::string prepared_record() const {
    check_prepared("prepared_record");
    if (ssi_) return ssi_->prepared_record();
    return internal::PreparedRecord{options_.name, false, {xids_.begin(), xids_.end()}}.to_bytes();
  }

  // Lets a prepared transaction outlive its connection. It closes the session when it ends, and the
  // connection must open another.
  void keep_session() {
    check_prepared("keep_session");
    home_ = nullptr;
  }

  // For a shutdown, once no other transaction will read: ends a prepared transaction without
  // undoing or finishing its xids, so that it can be recovered. It is a misuse if the transaction
  // has been enqueued.
  void leave_in_doubt() {
    check_prepared("leave_in_doubt");
    if (is_queued()) internal::misuse("leave_in_doubt: the transaction is queued");
    xids_.clear();
    end_aborted();
  }

  // Commits a prepared transaction of a table that follows a log. It takes the place `lsn` in
  // `queue`, and then calls `write_record`. If the queue refuses, or `write_record` throws, the
  // transaction is still prepared, and the log must have no commit record there. Otherwise it can
  // no longer abort: `abort` and the destructor wait as `await_commit` does. The queue must outlive
  // it.
  Result<> enqueue(auto& queue, Lsn lsn, std::invocable auto write_record) {
    check_prepared("enqueue");
    if (awaited_) internal::misuse("enqueue: the transaction is queued already");
    Result<> queued = queue.enqueue(this->xids(), lsn);
    if (!queued) return queued;
    internal::undo_on_throw(write_record, [&] { queue.withdraw(lsn); });
    lsn_ = lsn;
    queue_ = &queue;
    awaited_ = [](ScopedTransaction& self, std::chrono::duration<double> timeout) {
      auto* const its_queue = static_cast<std::remove_reference_t<decltype(queue)>*>(self.queue_);
      return its_queue->wait(*self.table_, self.lsn_, timeout);
    };
    return queued;
  }

  // Waits for the flush of a queued transaction. The transaction has ended unless the result is
  // kWaiting. After kInDoubt its xids stay running, and its writes stay in place.
  [[nodiscard]] CommitStatus await_commit(std::chrono::duration<double> timeout) {
    if (!is_queued()) internal::misuse("await_commit: the transaction is not queued");
    const CommitStatus status = awaited_(*this, timeout);
    if (status == CommitStatus::kInDoubt) {
      xids_.clear();
      end_aborted();
    }
    if (status != CommitStatus::kCommitted) return status;
    if (!xids_.empty()) csn_ = csn_at(lsn_);
    end_committed();
    return status;
  }

  // Prepares if need be, and then makes every write visible in one instant. Returns false if the
  // transaction has aborted instead. If the table follows a log, it is a misuse unless the
  // transaction has written nothing.
  [[nodiscard]] bool commit() {
    if (is_queued() || (table_->follows_log() && !xids_.empty())) {
      internal::misuse("commit: the table follows a log; use enqueue and await_commit");
    }
    if (!prepare()) return false;
    if constexpr (std::is_void_v<decltype(table_->finish(this->xids()))>) {
      table_->finish(this->xids());
    } else {
      csn_ = table_->finish(this->xids());
    }
    end_committed();
    return true;
  }

  // Returns the stamp for the commit's rows in a CsnTable, or kNoCsn if it has none.
  [[nodiscard]] Csn csn() const { return csn_; }

  // Undoes every write. Once the transaction has ended, it does nothing.
  void abort() {
    while (is_queued() && await_commit(std::chrono::hours(1)) == CommitStatus::kWaiting) {
    }
    end_aborted();
  }

 private:
  ScopedTransaction(Table& table, Undo undo, const TransactionOptions& options)
      : table_(&table), undo_(std::move(undo)), options_(options) {
    if (!undo_ && !options.read_only)
      internal::misuse("a transaction that may write needs an undo");
  }

  void check_prepared(const char* call) const {
    if (!is_prepared_) internal::misuse("%s: the transaction has not prepared", call);
  }

  bool is_queued() const { return is_prepared_ && awaited_ != nullptr; }

  void end_aborted() {
    if (ssi_) ssi_->abort();
    if (!xids_.empty()) undo_from(0);
    end();
  }

  void end_committed() {
    xids_.clear();
    if (ssi_) ssi_->commit();
    end();
  }

  void hold(Handle snapshot) {
    snapshot_ = &*snapshot;
    handle_ = std::move(snapshot);
  }

  void drop_snapshot() {
    snapshot_ = nullptr;
    handle_.reset();
  }

  void borrow(Session& session) {
    home_ = &session;
    ssi_.emplace(std::move(session));
  }

  WriteStatus write_with(auto& install, RelationId relation, const auto&... where) {
    check_running();
    if (options_.read_only) internal::misuse("write: the transaction is read-only");
    if (is_spoiled_ || this->is_refused()) return WriteStatus::kConflict;
    const auto write = [&] {
      if (needs_xid_ && !take_xid()) return WriteStatus::kFull;
      // In this order, a reader that locks after the probe finds the version.
      const bool is_written =
          install(std::uint64_t{xids_.back()}) && (!ssi_ || ssi_->wrote(relation, where...));
      return is_written ? WriteStatus::kOk : WriteStatus::kConflict;
    };
    return internal::undo_on_throw(write, [this] { is_spoiled_ = true; });
  }

  bool take_xid() {
    internal::make_room(xids_, xids_.size() + 1);
    const auto xid = table_->begin(options_.owner);
    if (!xid) return false;
    xids_.push_back(*xid);
    needs_xid_ = false;
    if (ssi_) ssi_->add_xid(*xid);
    return true;
  }

  void undo_from(std::size_t first) {
    for (std::size_t i = xids_.size(); i > first; --i) undo_(xids_[i - 1]);
    table_->finish(this->xids().subspan(first));
    xids_.resize(first);
  }

  void end() {
    drop_snapshot();
    if (ssi_ && home_ != nullptr) *home_ = *std::move(ssi_);
    this->forget();
  }

  Table* table_;
  Session* home_ = nullptr;  // Where the session returns to.
  Handle handle_;
  Undo undo_;
  TransactionOptions options_;
  Csn csn_{};

  // These are set once the transaction is queued.
  void* queue_ = nullptr;
  Lsn lsn_{};
  CommitStatus (*awaited_)(ScopedTransaction&, std::chrono::duration<double>) = nullptr;

  bool needs_xid_ = true;
  bool is_spoiled_ = false;
};

}  // namespace mvcckit

#endif  // MVCCKIT_SCOPED_TRANSACTION_H_

// One transaction on a TransactionTable or a CsnTable. It owns the snapshot, the xids and the SSI
// session, makes their calls in the right order, and aborts if it is destroyed before it commits.
//
//   ScopedTransaction<TransactionTable<>, Key> transaction(table, reader, session, undo);
//   transaction.lock_tuple(relation, key);  // transaction_reads.h has the calls for reads
//   const auto install = [&](std::uint64_t xid) { return put(xid, key); };
//   if (transaction.write(relation, key, kNoPage, install) != WriteStatus::kOk) return retry();
//   if (!transaction.commit()) return retry();
//
// The engine stores the versions, and lets at most one of two concurrent writers of a tuple commit.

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
#include "mvcckit/internal/shared_memory/process.h"
#include "mvcckit/internal/ssi/prepared_record.h"
#include "mvcckit/internal/table/table_core.h"
#include "mvcckit/lsn.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/predicate_lock_types.h"
#include "mvcckit/result.h"
#include "mvcckit/snapshot_import.h"
#include "mvcckit/ssi.h"
#include "mvcckit/table.h"
#include "mvcckit/table_options.h"
#include "mvcckit/transaction_reads.h"

namespace mvcckit {

// The options with which a ScopedTransaction begins.
struct TransactionOptions {
  // Any number. It only identifies the transaction in a Conflict.
  std::uint64_t name = 0;

  // Promises that the transaction will not write. A write is then a misuse.
  bool read_only = false;

  // The owner of the transaction's xids, by which the table reclaims them if their process dies.
  Owner owner = kNoOwner;
};

// The result of `ScopedTransaction::write`.
enum class WriteStatus {
  // The version was stored.
  kOk,
  // `install` returned false, SSI has refused the transaction, or an earlier write has thrown.
  // In the first case the transaction could still commit without this write, so the engine must
  // abort it or repeat the write.
  kConflict,
  // The table has no xid to give, or is a follower. Nothing was written.
  kFull,
};

// A point in a transaction, to which it can roll back.
enum class Savepoint : std::uint64_t {};

// One transaction, which is serializable or has snapshot isolation.
//
// `Table` is a TransactionTable or a CsnTable. `Key` and `Policy` are the template
// arguments of the Ssi. Without an Ssi, `Key` is only the type of the keys that calls take. The
// signatures below use these short names:
//
//   Reader     Table::Reader, a connection's source of snapshots
//   Handle     Table::PinnedSnapshot, which `reader.snapshot()` returns
//   Certifier  Ssi<Key, Policy>
//   Session    Certifier::Session, which `Ssi::open_session` returns
//
// A transaction can be moved, but not copied or assigned. It belongs to its reader's thread until
// it has prepared, and then to one thread at a time. The table and the reader must outlive it. A
// serializable transaction moves the session out of the caller's variable, and moves it back at the
// end. That variable must stay in place until then, unless `keep_session` has been called, and
// using it meanwhile is a misuse.
//
// Once the transaction has prepared or ended, it is a misuse to read, write, use savepoints, set or
// export the snapshot, or add a worker. Members are blocking unless their comments say otherwise.
template <class Table, class Key, class Policy = DefaultPolicy>
class ScopedTransaction
    : public TransactionReads<typename Table::Snapshot, Key, typename Ssi<Key, Policy>::Session> {
  using Certifier = Ssi<Key, Policy>;
  using Session = typename Certifier::Session;
  using Reader = typename Table::Reader;
  using Handle = typename Table::PinnedSnapshot;
  using Reads = TransactionReads<typename Table::Snapshot, Key, Session>;
  using Reads::check_running, Reads::is_prepared_, Reads::snapshot_, Reads::ssi_, Reads::xids_;

 public:
  // The engine's function that removes the versions that an xid wrote, or marks the xid as aborted.
  // The transaction calls it for each xid that rolls back, newest first, before the xid finishes
  // and would look committed. It must not throw. An empty function is a misuse unless the
  // transaction is `read_only`.
  using Undo = std::function<void(std::uint64_t xid)>;

  // An object by which another thread reads for the transaction. It has the members of
  // TransactionReads, and sees the writes that the transaction made before `add_worker`. It is
  // movable, and must be destroyed before the transaction prepares or ends.
  using Worker = TransactionReads<typename Table::Snapshot, Key, typename Certifier::Worker>;

  // What `begin_at` needs to begin another transaction on this transaction's snapshot.
  struct Export {
    // The snapshot as text, which `import_snapshot` also accepts.
    std::string snapshot;

    // SSI's record of when the snapshot was taken. It is empty unless the exporter is serializable.
    std::optional<typename Certifier::Start> start;
  };

  // Begins a serializable transaction on a new snapshot from `reader`, which must be a reader of
  // `table`. It is a misuse if `session` already has a transaction.
  ScopedTransaction(Table& table, Reader& reader, Session& session, Undo undo,
                    const TransactionOptions& options = {})
      : ScopedTransaction(table, std::move(undo), options) {
    hold(session.begin({options.name, options.read_only, /*is_in_order=*/true},
                       [&] { return own(reader.snapshot()); }));
    borrow(session);
  }

  // Begins a transaction with snapshot isolation on `snapshot`, which may be any snapshot of
  // `table`.
  ScopedTransaction(Table& table, Handle snapshot, Undo undo,
                    const TransactionOptions& options = {})
      : ScopedTransaction(table, std::move(undo), options) {
    hold(own(std::move(snapshot)));
  }

  // Waits for a safe snapshot, and begins a read-only serializable transaction on it. SSI never
  // refuses that transaction. Returns nothing if `timeout` passes first, or if the Ssi has stopped.
  [[nodiscard]] static std::optional<ScopedTransaction> begin_deferrable(
      Table& table, Reader& reader, Session& session, std::chrono::duration<double> timeout) {
    auto snapshot = session.begin_deferrable(timeout, [&] { return reader.snapshot(); });
    if (!snapshot) return std::nullopt;
    ScopedTransaction transaction(table, *std::move(snapshot), nullptr, {.read_only = true});
    transaction.borrow(session);
    return transaction;
  }

  // Begins a serializable transaction on the snapshot of another transaction, whose `export_start`
  // returned `from`. Fails with kHorizonPassed if the exporter has ended. Fails with kBadSnapshot
  // if the exporter is not serializable, if it is read-only and the new transaction is not, or if
  // `from.snapshot` is damaged or from another table.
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

  // Restores a prepared transaction after a restart, from the bytes that its `prepared_record`
  // returned. The caller then commits or aborts it. It is a misuse if a transaction has already
  // begun on the session's Ssi, other than on a follower. Fails with kBadRecord if the record is
  // damaged, if it repeats an xid of its own or of a recovered transaction, or if the table does
  // not have its xids in doubt. Fails with kWrongVersion if the record has another format. A
  // failure changes nothing.
  //
  // While the table is a follower, the primary decides the transaction. So `abort` and the
  // destructor then leave its xids and writes alone, and a later promotion must recover it again.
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
    if (const Result<> recovered = session.recover(record); !recovered) return recovered.error();
    // Only now, so that a failure above aborts nothing.
    transaction.xids_.assign(parsed->xids.begin(), parsed->xids.end());
    std::ranges::sort(transaction.xids_);
    transaction.borrow(session);
    transaction.is_prepared_ = true;
    return transaction;
  }

  ScopedTransaction(ScopedTransaction&&) noexcept = default;
  ScopedTransaction& operator=(ScopedTransaction&&) = delete;

  // Calls `abort`, so a transaction that has not committed rolls back, even if it has prepared.
  // An enqueued transaction waits for its flush instead. If the table is in shared memory, a child
  // of `fork` leaves the xids to its parent, and it is a misuse to write or end them there.
  ~ScopedTransaction() {
    if (process_.is_ancestor()) {
      xids_.clear();
      end_aborted();
    }
    abort();
  }

  // Returns whether the transaction has yet to commit or abort. Wait-free.
  [[nodiscard]] bool is_open() const { return snapshot_ != nullptr || is_prepared_; }

  // Writes one key of a relation. It takes an xid if it needs one, calls `install(xid)`, and then
  // reports the write to SSI. `install` must store the new version under that xid where readers can
  // find it and return true, or store nothing and return false.
  //
  // `page` is the page on which readers look for the key, and must stay latched during the call.
  // With kNoPage, the write meets every page lock on the relation. The overload without a key
  // writes all of `relation`, as truncating or dropping it does.
  //
  // It is a misuse in a `read_only` transaction. If the call throws, the transaction can no longer
  // commit.
  [[nodiscard]] WriteStatus write(RelationId relation, const KeyView<Key>& key, PageId page,
                                  std::predicate<std::uint64_t> auto install) {
    return write_with(install, relation, key, page);
  }
  [[nodiscard]] WriteStatus write(RelationId relation, std::predicate<std::uint64_t> auto install) {
    return write_with(install, relation);
  }

  // Replaces the snapshot for later reads, as read committed does before each statement. It is a
  // misuse in a serializable transaction.
  void set_snapshot(Handle snapshot) {
    if (this->is_tracked()) internal::misuse("set_snapshot: the transaction is serializable");
    hold(own(std::move(snapshot)));
  }

  // Returns a savepoint for `roll_back_to`. The next write takes a new xid. Wait-free.
  [[nodiscard]] Savepoint savepoint() {
    check_running();
    needs_xid_ = true;
    return Savepoint{xids_.empty() ? 0 : xids_.back() + 1};
  }

  // Undoes every write since `savepoint`, and finishes the xids of those writes. The reads since
  // then still count, and the savepoint can be used again. It is a misuse if the savepoint is
  // another transaction's, or if a write from before it has been rolled back.
  void roll_back_to(Savepoint savepoint) {
    check_process();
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

  // Returns what another transaction needs to begin on this transaction's snapshot.
  [[nodiscard]] Export export_start() {
    if (!this->is_tracked()) return {export_snapshot(*table_, handle_), std::nullopt};
    return {export_snapshot(*table_, handle_), ssi_->export_start()};
  }

  // Returns a worker, or nothing while the Ssi has `max_holders` sessions and workers open. It is a
  // misuse unless the transaction is serializable. Other transactions need no workers, because any
  // thread may use their `snapshot()`.
  [[nodiscard]] std::optional<Worker> add_worker() {
    if (!this->is_tracked()) internal::misuse("add_worker: the transaction is not serializable");
    Worker worker;
    worker.snapshot_ = snapshot_;
    worker.xids_ = xids_;
    worker.ssi_ = ssi_->add_worker();
    if (!worker.ssi_) return std::nullopt;
    return worker;
  }

  // Decides whether the transaction can commit, and releases its snapshot. If it returns true, the
  // transaction can no longer be refused: go on to `commit`, or to `enqueue` if the table follows a
  // log. If it returns false, the transaction has aborted, and the session's `conflict` says why
  // unless `install` has thrown. It is a misuse if the transaction has ended or a worker is alive.
  [[nodiscard]] bool prepare() {
    check_process();
    if (is_prepared_) return true;
    check_running();
    is_prepared_ = !is_spoiled_ && (!ssi_ || ssi_->validate());
    is_prepared_ ? drop_snapshot() : abort();
    return is_prepared_;
  }

  // Returns the bytes that `recover` needs. Log them if the prepared transaction must survive a
  // restart. It is a misuse unless the transaction is prepared.
  [[nodiscard]] std::string prepared_record() const {
    check_prepared("prepared_record");
    if (ssi_) return ssi_->prepared_record();
    return internal::PreparedRecord{options_.name, false, {xids_.begin(), xids_.end()}}.to_bytes();
  }

  // Lets the transaction outlive its connection. The transaction then closes the session when it
  // ends, instead of moving it back, so the connection must open another session. It is a misuse
  // unless the transaction is prepared. Wait-free.
  void keep_session() {
    check_prepared("keep_session");
    home_ = nullptr;
  }

  // Ends the transaction without undoing or finishing its xids, so that `recover` can restore it
  // after a restart. Call it only at a shutdown: if the transaction is serializable, the Ssi stops,
  // as `Session::leave_in_doubt` describes. It is a misuse unless the transaction is prepared and
  // not enqueued.
  void leave_in_doubt() {
    check_process();
    check_prepared("leave_in_doubt");
    if (is_queued()) internal::misuse("leave_in_doubt: the transaction is queued");
    end_in_doubt();
  }

  // Starts the commit on a table that follows a log. It enqueues the xids at `lsn` in `queue`,
  // which is a CommitQueue that must outlive the transaction. It then calls `write_record()`, which
  // must write the commit record at `lsn` and return true, or write nothing and return false. Once
  // the record is written the transaction can no longer abort; call `await_commit` next.
  //
  // Fails with kFull if the queue is full, and with kLogFailed if a flush has failed or
  // `write_record` returns false. After a failure, or if `write_record` throws, the transaction is
  // still prepared, and the log must have no commit record at `lsn`. It is a misuse if the
  // transaction is not prepared, if it is already enqueued, or if the log has been flushed up to
  // `lsn`. Lock-free, apart from `write_record`.
  Result<> enqueue(auto& queue, Lsn lsn, std::invocable auto write_record) {
    static_assert(std::same_as<decltype(write_record()), bool>,
                  "write_record must return a bool, which says whether it wrote the record");
    check_process();
    check_prepared("enqueue");
    if (awaited_) internal::misuse("enqueue: the transaction is queued already");
    Result<> queued = queue.enqueue(this->xids(), lsn);
    if (!queued) return queued;
    const auto withdraw = [&] { queue.withdraw(lsn); };
    if (!internal::undo_on_throw(write_record, withdraw)) {
      withdraw();
      return Error{Error::kLogFailed, "the commit record was not written"};
    }
    lsn_ = lsn;
    queue_ = &queue;
    awaited_ = [](ScopedTransaction& self, std::chrono::duration<double> timeout) {
      auto* const its_queue = static_cast<std::remove_reference_t<decltype(queue)>*>(self.queue_);
      return its_queue->wait(*self.table_, self.lsn_, timeout);
    };
    return queued;
  }

  // Waits until the commit record is durable and the writes are visible, and returns kCommitted.
  // Returns kWaiting if `timeout` passes first, and can then be called again. Returns kInDoubt if
  // the log has failed: the transaction has then ended as by `leave_in_doubt`. It is a misuse
  // unless the transaction is enqueued, and if the queue's `withdraw` has taken its commit back.
  [[nodiscard]] CommitStatus await_commit(std::chrono::duration<double> timeout) {
    check_process();
    if (!is_queued()) internal::misuse("await_commit: the transaction is not queued");
    const CommitStatus status = awaited_(*this, timeout);
    if (status == CommitStatus::kInDoubt) end_in_doubt();
    if (status != CommitStatus::kCommitted) return status;
    if (!xids_.empty() && table_->is_running(xids_.front())) {
      awaited_ = nullptr;
      internal::misuse("await_commit: the commit was withdrawn from the queue");
    }
    if (!xids_.empty()) csn_ = csn_at(lsn_);
    end_committed();
    return status;
  }

  // Calls `prepare` if need be, and then makes every write visible in one instant. Returns false if
  // the transaction has aborted instead. It is a misuse if the transaction has ended or is
  // enqueued. It is also a misuse if the table follows a log and the transaction has an xid; use
  // `enqueue` there.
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

  // Returns the CSN of the commit, which the engine may store on its rows as a stamp. Returns
  // kNoCsn before the commit, if the transaction had no xid, or if the table gives no CSNs.
  // Wait-free.
  [[nodiscard]] Csn csn() const { return csn_; }

  // Undoes every write, finishes the xids and ends the transaction. It does nothing if the
  // transaction has ended. An enqueued transaction cannot abort, so the call then waits as
  // `await_commit` does, without a timeout. It is a misuse if a worker is alive.
  void abort() {
    if (is_open()) check_process();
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

  static internal::Process process_for([[maybe_unused]] const Table& table) {
    if constexpr (AnyTable<Table>) {
      if (!table.core().is_on_heap()) return internal::Process::current();
    }
    return {};
  }

  void check_process() const {
    if (!process_.is_ancestor()) return;
    internal::misuse("a transaction was used in a child of the process that began it");
  }

  void check_prepared(const char* call) const {
    if (!is_prepared_) internal::misuse("%s: the transaction has not prepared", call);
  }

  bool is_queued() const { return is_prepared_ && awaited_ != nullptr; }

  void end_aborted() {
    if (ssi_) ssi_->abort();
    // On a follower, only the primary's log can end an xid.
    if (!xids_.empty() && !table_->is_follower()) undo_from(0);
    end();
  }

  void end_in_doubt() {
    if (ssi_) ssi_->leave_in_doubt();
    end();
  }

  void end_committed() {
    xids_.clear();
    if (ssi_) ssi_->commit();
    end();
  }

  Handle own(Handle snapshot) const {
    // An engine's own kind of handle cannot be checked.
    if constexpr (requires { table_->core().snapshot_in("", snapshot); }) {
      if (snapshot) table_->core().snapshot_in("ScopedTransaction", snapshot);
    }
    return snapshot;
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
    check_process();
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
    internal::make_room(xids_);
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
  internal::Process process_ = process_for(*table_);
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

// One transaction on a connection of a TransactionManager. It owns its snapshot and its xids, makes
// the calls on each part in the right order, and aborts if it is destroyed before it commits.
//
//   Manager::Transaction transaction(connection, Isolation::kSerializable, undo);
//   transaction.lock_tuple(relation, key);  // transaction_reads.h has the calls for reads
//   if (transaction.write(relation, key, kNoPage, install) != WriteStatus::kOk) return retry();
//   if (!transaction.commit()) return retry();
//
// The engine stores the versions. transaction_writes.h has the calls for writes and savepoints.

#ifndef MVCCKIT_SCOPED_TRANSACTION_H_
#define MVCCKIT_SCOPED_TRANSACTION_H_

#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <concepts>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "mvcckit/commit_queue.h"
#include "mvcckit/connection.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/prepared_record.h"
#include "mvcckit/internal/transaction/connection_core.h"
#include "mvcckit/internal/transaction/connection_slots.h"
#include "mvcckit/internal/transaction/transaction_life.h"
#include "mvcckit/log_checkpoint.h"
#include "mvcckit/lsn.h"
#include "mvcckit/misuse.h"
#include "mvcckit/result.h"
#include "mvcckit/snapshot_import.h"
#include "mvcckit/transaction_manager.h"
#include "mvcckit/transaction_reads.h"
#include "mvcckit/transaction_types.h"
#include "mvcckit/transaction_writes.h"

namespace mvcckit {

// A transaction at any level of isolation. Programs name it as `Manager::Transaction`. It also has
// the members of TransactionReads and TransactionWrites. `Link` is the manager's Connection.
//
// The destructor aborts an open transaction, and never waits. But if its `prepared_record` has been
// taken, the transaction stays prepared, for `recover`. If it is enqueued, it commits with the
// log's flush.
//
// A transaction can be moved, but not copied or assigned. It belongs to its connection's thread. In
// a child of `fork`, a transaction on a shared manager does nothing when it is destroyed, and it is
// a misuse to write or end it. Members are lock-free, apart from allocation and the engine's
// functions, unless their comments say otherwise.
template <class Manager>
class ScopedTransaction : public internal::TransactionLife<typename Manager::Core> {
  using Core = typename Manager::Core;
  using Link = Connection<Manager>;
  using Life = internal::TransactionLife<Core>;
  using Stage = internal::Stage;
  using State = internal::ConnectionCore<Core>;
  using Life::begin_serializable, Life::drop_snapshot, Life::end_aborted, Life::end_committed,
      Life::hold, Life::holder, Life::is_queued, Life::is_taken, Life::join, Life::leave,
      Life::may_join, Life::take_up, Life::validate, Life::wake;
  using Life::connection_, Life::end_, Life::failure_, Life::handle_, Life::isolation_,
      Life::manager_, Life::snapshot_, Life::ssi_, Life::statement_, Life::xids_;

 public:
  // An object by which another thread reads for a serializable transaction. It has the members of
  // TransactionReads, and sees what the transaction saw at `add_worker`. It is movable, and must be
  // destroyed before the transaction prepares or ends.
  class Worker : public TransactionReads<Core, std::optional<typename Core::Ssi::Worker>> {
    friend class ScopedTransaction;

    explicit Worker(const ScopedTransaction& leader)
        : copied_(leader.xids_.begin(), leader.xids_.end()) {
      this->manager_ = leader.manager_;
      this->snapshot_ = leader.snapshot_;
      this->xids_ = copied_;
      this->statement_ = leader.statement_;
      this->ssi_ = leader.ssi_->add_worker();
    }

    std::vector<std::uint64_t> copied_;
  };

  // What `begin_at` needs to begin another transaction on this transaction's snapshot.
  struct Export {
    // The snapshot as text, which `import_snapshot` also accepts.
    std::string snapshot;
    // SSI's record of when the snapshot was taken. It is empty unless the exporter is serializable.
    std::optional<typename Core::Ssi::Start> start;
  };

  // Begins a transaction and its first statement, on a new snapshot. If it cannot, it is not open,
  // and `failure` says why. It is a misuse if the connection has another transaction open, if the
  // isolation needs an Ssi that the manager lacks, or if `undo` is empty although the transaction
  // may write and the manager has no CommitLog.
  [[gnu::always_inline]] ScopedTransaction(Link& connection, Isolation isolation, Undo undo,
                                           const TransactionOptions& options = {})
      : ScopedTransaction(isolation, std::move(undo), options) {
    State& state = connection.state();
    if (!may_join(state)) return;
    if (isolation < Isolation::kSerializable) {
      hold(state.reader->snapshot());
    } else {
      begin_serializable(state);
      if (isolation == Isolation::kSerializable) snapshot_ = &*handle_;
    }
    join(state);
  }

  // Begins a transaction on the snapshot of another, whose `export_start` returned `from`. Fails
  // with kHorizonPassed if the exporter has ended, and with kExpired if the connection is closed.
  // Fails with kBadSnapshot if `from.snapshot` is damaged or from another table. A serializable
  // transaction also fails with kBadSnapshot if the exporter is not serializable, or is read-only
  // while the new transaction is not. kDeferrable is a misuse. Blocking.
  static Result<ScopedTransaction> begin_at(Link& connection, Isolation isolation,
                                            const Export& from, Undo undo,
                                            const TransactionOptions& options = {}) {
    if (isolation == Isolation::kDeferrable)
      internal::misuse("begin_at: a deferrable transaction takes its own snapshot");
    ScopedTransaction begun(isolation, std::move(undo), options);
    State& state = connection.state();
    if (!begun.may_join(state)) {
      return begun.failure_ == WriteStatus::kSsiFull
                 ? Error{Error::kFull, "the Ssi has no room for a session"}
                 : internal::connection_closed();
    }
    auto snapshot = import_snapshot(state.manager.table, *state.reader, from.snapshot);
    if (!snapshot) return snapshot.error();
    begun.hold(*std::move(snapshot));
    begun.join(state);
    if constexpr (Core::kHasSsi) {
      if (isolation != Isolation::kSerializable) return begun;
      if (!from.start) return Error{Error::kBadSnapshot, "the exporter is not serializable"};
      const Result<> joined =
          state.session->begin_at(*from.start, {options.name, options.read_only});
      if (!joined) return joined.error();
      begun.ssi_ = &*state.session;
    }
    return begun;
  }

  // What `begin_checkpoint` returns.
  struct Checkpoint;

  // Begins a read-only transaction, under which the engine copies its rows for a restart or a new
  // replica. `last_replay_from` is from the engine's last checkpoint, or `Lsn{0}` if it has none.
  // Fails with kExpired if the connection is closed. It is a misuse if the table follows no log.
  static Result<Checkpoint> begin_checkpoint(Link& connection, Lsn last_replay_from) {
    ScopedTransaction begun(Isolation::kRepeatableRead, nullptr, {.read_only = true});
    State& state = connection.state();
    if (!begun.may_join(state)) return internal::connection_closed();
    const Lsn replay_from = std::max(
        last_replay_from, begun.manager_->marks->advance_cut(begun.manager_->table.core()));
    auto [snapshot, checkpoint] = take_checkpoint(begun.manager_->table, *state.reader);
    begun.hold(std::move(snapshot));
    begun.join(state);
    return Checkpoint{std::move(begun), std::move(checkpoint), replay_from};
  }

  // Takes up a prepared transaction, from the bytes that its `prepared_record` returned, so that
  // the caller can commit it or call `abort_prepared`. It may be from before a restart or a
  // promotion, or its object may have been destroyed, or its process may have died.
  //
  // Fails with kBadRecord if the record is damaged, if its xids do not run, or if another
  // transaction has taken it up. Fails with kWrongVersion if the record has another format, with
  // kFull if it would exceed `max_prepared`, with kFollower on a follower, and with kExpired if the
  // connection is closed. Blocking.
  //
  // SSI refuses whoever misses a write of a transaction from before a restart, until that ends, or
  // is recovered and had read nothing. If an xid is in doubt only to be undone in the background,
  // skip its versions without calling `sees`.
  static Result<ScopedTransaction> recover(Link& connection, std::string_view record, Undo undo) {
    const auto parsed = internal::PreparedRecord::sorted_from(record);
    if (!parsed) return parsed.error();
    ScopedTransaction found(Isolation::kRepeatableRead, std::move(undo), {.name = parsed->name});
    State& state = connection.state();
    if (!found.may_join(state)) return internal::connection_closed();
    state.check_process();
    found.join(state);
    if (const Result<> taken = found.take_up(*parsed); !taken) return taken.error();
    return found;
  }

  ScopedTransaction(ScopedTransaction&&) noexcept = default;

  // Returns whether the transaction has yet to commit or abort. Wait-free.
  [[nodiscard]] bool is_open() const { return connection_ != nullptr && !is_taken(); }

  // Returns kOk if the transaction has committed or still can, and otherwise the reason why not. A
  // read-only transaction may send rows to its client before it commits, if its workers have been
  // destroyed and this call returns kOk. Wait-free.
  [[nodiscard]] WriteStatus failure() const {
    if (connection_ != nullptr && (is_taken() || connection_->slot.is_asked()))
      return WriteStatus::kTerminated;
    return this->is_refused() ? this->refusal() : failure_;
  }

  // Ends the statement, and leaves the transaction *idle*, as while it waits for its client. Only
  // an idle transaction can be ended from outside, and one with a live worker is never idle. At
  // read committed it gives up its snapshot. It does nothing if the transaction is idle, has
  // prepared or has ended.
  void end_statement() {
    if (connection_ == nullptr || end_.is_idle || end_.is_prepared) return;
    connection_->check_process();
    this->stop_waiting();
    snapshot_ = nullptr;
    if (isolation_ == Isolation::kReadCommitted) handle_.reset();
    if constexpr (Core::kHasSsi) {
      if (ssi_ && ssi_->core().has_workers()) return;
    }
    static_cast<void>(this->is_refused());  // The first call after a worker has gone may write.
    end_.is_idle = connection_->slot.move(Stage::kBusy, Stage::kIdle);
    if (!end_.is_idle) end_aborted();
  }

  // Ends the statement if there is one, and begins the next, which sees the writes of all earlier
  // ones. At read committed it takes a new snapshot. Returns false if the transaction has been
  // terminated, or never began. It is a misuse if the transaction has otherwise ended, has
  // prepared, or has yet to become safe.
  [[nodiscard]] bool begin_statement() {
    if (!wake()) return false;
    if (end_.is_prepared || isolation_ == Isolation::kDeferrable)
      internal::misuse("begin_statement: the transaction has prepared, or awaits a safe snapshot");
    this->next_statement();
    if (isolation_ == Isolation::kReadCommitted) {
      drop_snapshot();
      handle_ = connection_->reader->snapshot();
    }
    snapshot_ = &*handle_;
    return true;
  }

  // Waits until a deferrable transaction has a safe snapshot, begins its first statement, and
  // returns true. Returns false if `timeout` passes first, and can then be called again, so polling
  // with a timeout of zero makes progress. It also returns false, and is no longer open, if it has
  // ended, if the table is a follower, or if the log has failed. In any other open transaction it
  // is a misuse. Blocking.
  [[nodiscard]] bool await_safe(std::chrono::duration<double> timeout)
    requires(Core::kHasSsi)
  {
    if (connection_ == nullptr || !wake()) return false;
    if (isolation_ != Isolation::kDeferrable)
      internal::misuse("await_safe: the transaction awaits no safe snapshot");
    if (manager_->table.is_follower()) return end_aborted(), false;
    const auto begin_again = [this] {
      internal::undo_on_throw([this] { begin_serializable(*connection_); },
                              [this] { end_aborted(); });
    };
    constexpr std::chrono::duration<double> kSlice(0.02);
    for (const auto start = std::chrono::steady_clock::now();;) {
      const std::chrono::duration<double> left =
          timeout - (std::chrono::steady_clock::now() - start);
      manager_->settle(std::try_to_lock);  // In case a flusher has found the lock taken.
      if (ssi_->await_safe(std::min(left, kSlice), begin_again)) break;
      if (manager_->has_failed()) return failure_ = WriteStatus::kLogFailed, end_aborted(), false;
      if (!wake() || !(left > kSlice)) return false;
    }
    isolation_ = Isolation::kSerializable;
    return begin_statement();
  }

  // Returns what another transaction needs to begin on this statement's snapshot.
  [[nodiscard]] Export export_start() {
    if (!this->can_read()) return {};
    Export exported{export_snapshot(manager_->table, handle_), std::nullopt};
    if constexpr (Core::kHasSsi) {
      if (ssi_) exported.start = ssi_->export_start();
    }
    return exported;
  }

  // Returns a worker, or nothing while the Ssi has `max_holders` sessions and workers open. It is a
  // misuse unless the transaction is serializable and in a statement. Other transactions need no
  // workers, because any thread may use their `snapshot()`.
  [[nodiscard]] std::optional<Worker> add_worker()
    requires(Core::kHasSsi)
  {
    if (!this->can_read()) return std::nullopt;
    if (!ssi_) internal::misuse("add_worker: the transaction is not serializable");
    Worker worker(*this);
    if (!worker.ssi_) return std::nullopt;
    return worker;
  }

  // Decides whether the transaction can commit, and releases its snapshot. If it returns true, the
  // transaction can no longer be refused or terminated: go on to `commit`, or to `enqueue` if the
  // table follows a log. If it returns false, the transaction has aborted, and `failure` says why.
  // It is a misuse if the transaction has ended, unless it was terminated, or if a worker is alive.
  [[nodiscard, gnu::always_inline]] bool prepare() {
    if (snapshot_ == nullptr) [[unlikely]] {
      if (!wake()) return false;
      if (end_.is_prepared) return true;
    }
    connection_->check_process();
    if (failure_ != WriteStatus::kOk || !validate() ||
        !connection_->slot.move(Stage::kBusy, Stage::kPrepared)) [[unlikely]] {
      return end_aborted(), false;
    }
    drop_snapshot();
    return end_.is_prepared = true;
  }

  // Returns the bytes that `recover` and a follower's `prepare` need, for the first phase of a
  // two-phase commit. From then on only a commit or `abort_prepared` ends the transaction. Fails
  // with kFull, and changes nothing, if more than `max_prepared` xids would be prepared, and with
  // kCheckpointDue as `enqueue` does. It is a misuse unless the transaction is prepared and not
  // enqueued. Blocking.
  //
  // Version 1 of the record is a list of 64-bit little-endian words: the text `mvccPREP`, the
  // version, the transaction's name, 1 if it has read anything, the number of xids, each xid, and a
  // checksum.
  Result<std::string> prepared_record() {
    check_prepared("prepared_record");
    internal::PreparedRecord record{this->name_, end_.has_read, {xids_.begin(), xids_.end()}};
    if constexpr (Core::kHasSsi) {
      if (ssi_) record = ssi_->core().record();
    }
    std::string bytes = record.to_bytes();
    if (end_.is_recorded || xids_.empty()) return bytes;
    if (is_checkpoint_due()) return checkpoint_due();
    this->stop_waiting();
    const auto entered = manager_->table.core().enter_prepared(record, holder());
    if (!entered) return entered.error();
    end_.head = entered->first;
    end_.is_recorded = true;
    return bytes;
  }

  // Starts the commit on a table that follows a log. The commit record has `size` bytes, or units
  // of any kind, from `start` on, and the commit's LSN is where it ends. The call enqueues the xids
  // and calls `write_record()`, which writes the record and returns true, or writes nothing and
  // returns false. Once the record is written the transaction can no longer abort; call
  // `await_commit` next.
  //
  // Fails with kCheckpointDue if the log needs a record from the manager's `log_checkpoint_if_due`
  // first, with kFull if the queue is full, and with kLogFailed if a flush has failed or
  // `write_record` returns false. After a failure, or if `write_record` throws, the transaction is
  // still prepared. It is a misuse if the transaction is not prepared or is enqueued already, if
  // `size` is zero, if its xids have been finished behind its back, or if the LSN is another
  // commit's or has been flushed.
  Result<> enqueue(Lsn start, std::uint64_t size, std::invocable auto write_record)
    requires(Core::kHasQueue)
  {
    static_assert(std::same_as<decltype(write_record()), bool>,
                  "write_record must return a bool, which says whether it wrote the record");
    check_prepared("enqueue");
    internal::check_range(
        "enqueue", "size", size, 1,
        internal::kMaxLsn - std::min(internal::kMaxLsn, static_cast<std::uint64_t>(start)));
    if (!manager_->table.follows_log())
      internal::misuse("enqueue: the table was made without last_lsn");
    for (const std::uint64_t xid : xids_) {
      if (!manager_->table.is_running(xid))
        internal::misuse("enqueue: xid %" PRIu64 " has finished", xid);
    }
    if (is_checkpoint_due()) return checkpoint_due();
    this->stop_waiting();
    const Lsn lsn{static_cast<std::uint64_t>(start) + size};
    Result<> queued = manager_->queue.enqueue(this->xids(), lsn);
    if (!queued) return queued;
    const auto withdraw = [&] { manager_->queue.withdraw(lsn); };
    if (!internal::undo_on_throw(write_record, withdraw)) {
      withdraw();
      return Error{Error::kLogFailed, "the commit record was not written"};
    }
    end_.csn = csn_at(lsn);
    end_.is_queued = true;
    return queued;
  }

  // Waits until the commit record is durable and the writes are visible, and returns kCommitted.
  // Returns kWaiting if `timeout` passes first, and can then be called again. Returns kInDoubt if
  // the log has failed: the transaction is then no longer open, and recovery decides its fate. It
  // is a misuse unless the transaction is enqueued. Blocking. With a timeout of zero it waits only
  // where the table's `finish` does.
  [[nodiscard]] CommitStatus await_commit(std::chrono::duration<double> timeout)
    requires(Core::kHasQueue)
  {
    if (connection_ == nullptr || !is_queued())
      internal::misuse("await_commit: the transaction is not enqueued");
    connection_->check_process();
    const Lsn lsn = internal::lsn_of(end_.csn);
    const CommitStatus status =
        manager_->queue.wait(manager_->table, lsn, timeout, manager_->notifier());
    if (status == CommitStatus::kInDoubt) failure_ = WriteStatus::kLogFailed, leave();
    if (status != CommitStatus::kCommitted) return status;
    end_.is_queued = false;
    if (xids_.empty()) end_.csn = {};
    if (!xids_.empty() && manager_->table.is_running(xids_.front())) {
      end_.csn = {};
      internal::misuse("await_commit: the commit was withdrawn from the queue");
    }
    manager_->waiters->notify(xids_);  // In case the flusher has stopped.
    end_committed();
    return status;
  }

  // Calls `prepare` if need be, makes every write visible in one instant, and wakes the waiters.
  // Returns false if the transaction has aborted instead. It is a misuse where `prepare` is, and if
  // the table follows a log and the transaction has an xid. It waits only where the table's
  // `finish` does.
  [[nodiscard, gnu::always_inline]] bool commit() {
    if (manager_->table.follows_log() && (is_queued() || !xids_.empty())) [[unlikely]] {
      internal::misuse("commit: the table follows a log; use enqueue and await_commit");
    }
    if (!prepare()) return false;
    const std::uint64_t rank =
        xids_.size() == 1 ? manager_->commit(xids_[0]) : manager_->commit(xids_);
    if constexpr (requires { manager_->table.csn_of(rank); }) end_.csn = Csn{rank};
    if (Core::kHasSsi && end_.is_recovered) manager_->settle();
    end_committed();
    return true;
  }

  // Returns the CSN of the commit, which the engine may store on its rows as a stamp. Returns
  // kNoCsn before the commit, if the transaction had no xid, or if the table gives no CSNs.
  // Wait-free.
  [[nodiscard]] Csn csn() const { return is_queued() ? Csn() : end_.csn; }

  // Undoes every write, finishes the xids, wakes the waiters and ends the transaction. It does
  // nothing if the transaction has ended. It is a misuse if the transaction is enqueued, if its
  // `prepared_record` has been taken, or if a worker is alive.
  void abort() {
    if (connection_ == nullptr || !wake()) return;
    if (is_queued() || end_.is_recorded)
      internal::misuse("abort: the transaction is enqueued, or needs abort_prepared");
    end_aborted();
  }

  // Aborts a prepared transaction, if `store_decision()` returns true. That function makes the
  // abort durable, so that the transaction does not come back after a restart. Otherwise the
  // transaction stays prepared, and the call returns false. It is a misuse unless the transaction
  // is prepared and not enqueued. Blocking.
  [[nodiscard]] bool abort_prepared(std::predicate auto store_decision) {
    check_prepared("abort_prepared");
    return store_decision() && (end_aborted(), true);
  }

 private:
  ScopedTransaction(Isolation isolation, Undo&& undo, const TransactionOptions& options)
      : Life(isolation, std::move(undo), options) {}

  bool is_checkpoint_due() const {
    return manager_->table.follows_log() && !xids_.empty() &&
           manager_->marks->is_due_before(xids_.back());
  }

  static Error checkpoint_due() {
    return {Error::kCheckpointDue,
            "the log needs a checkpoint record first; call log_checkpoint_if_due"};
  }

  void check_prepared(const char* call) const {
    if (connection_ == nullptr || !end_.is_prepared || is_queued()) {
      internal::misuse("%s: the transaction has not prepared, or is enqueued", call);
    }
    connection_->check_process();
  }
};

// A checkpoint of a table that follows a log, with the transaction that sees its rows.
template <class Manager>
struct ScopedTransaction<Manager>::Checkpoint {
  // A read-only transaction, which sees exactly the commits up to the checkpoint.
  ScopedTransaction transaction;
  // What `following` needs. Make it durable in the log before anybody starts from it.
  LogCheckpoint checkpoint;
  // Where replay starts: the end of a commit record, or zero. Once this checkpoint and its rows are
  // durable, a restart needs no earlier record. On a follower it stays at `last_replay_from`.
  Lsn replay_from;
};

}  // namespace mvcckit

#endif  // MVCCKIT_SCOPED_TRANSACTION_H_

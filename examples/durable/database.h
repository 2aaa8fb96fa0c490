// The example store with a write-ahead log, group commit, checkpoints, recovery and replicas.
//
//   Database<> database(directory);  // a replica, at the last checkpoint
//   while (database.replay_one()) {}
//   for (auto& found : database.promote()) decide(found.transaction);  // it is now the primary
//
// Recovery and failover are the same steps. A directory has three files: the `log`, the last
// `checkpoint`, and `flushed`, a word that stands in for the network. It tells replicas in other
// processes how far the log is durable. The database has one table, and never shortens its log.
//
// Once a write or a sync of the log has failed, every later writer throws, and the directory must
// be opened again. Durable records share a page with later ones, so the disk must not damage the
// bytes that a failed or torn write leaves unchanged.
//
// One thread replays and promotes, and one takes checkpoints. The rest is safe from many threads.

#ifndef MVCCKIT_EXAMPLES_DURABLE_DATABASE_H_
#define MVCCKIT_EXAMPLES_DURABLE_DATABASE_H_

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "examples/durable/files.h"
#include "examples/store/store.h"
#include "mvcckit/commit_queue.h"
#include "mvcckit/follower.h"
#include "mvcckit/log_checkpoint.h"
#include "mvcckit/result.h"
#include "mvcckit/table_options.h"

namespace durable {

using mvcckit::Lsn;
using Transactions = mvcckit::CsnTable<>;
using Transaction = store::Transaction<Transactions>;

// The crash test swaps the queue for one that ignores the log's order.
template <class Queue = mvcckit::CommitQueue<>>
class Database {
  using enum Record::Kind;

 public:
  // A prepared transaction that a promotion has found. It needs `commit` or `abort_prepared`. If it
  // is destroyed first, it stays prepared, and serializable writers are refused until a restart.
  struct InDoubt {
    InDoubt(Database& database, const Record& record)
        : connection(database.connect()), transaction(connection, record.prepared_record) {
      if (!transaction.is_open()) throw std::runtime_error("a prepare record is damaged");
      for (const auto& [key, value] : record.rows) transaction.redo(database.table(), key, value);
    }
    ~InDoubt() {
      if (transaction.is_open()) transaction.scoped().leave_in_doubt();
    }

    store::Connection<Transactions> connection;
    Transaction transaction;
  };

  // Each recovered transaction takes a connection, so there is room for `max_prepared` connections
  // on top of the clients' 128. Give a replica or a restart at least the primary's value.
  explicit Database(const std::filesystem::path& directory, std::size_t max_prepared = 1024)
      : Database(directory, max_prepared, read_image(directory / "checkpoint")) {}

  store::Connection<Transactions> connect() {
    auto connection = store_.connect();
    if (!connection) throw std::runtime_error("too many connections and prepared transactions");
    return *std::move(connection);
  }

  const store::Table& table() const { return table_; }
  void clean_up() { store_.clean_up(); }

  // For a replica: applies the next durable record, if there is one.
  bool replay_one() { return replay_one_before(flushed_.load()); }

  // Takes over the log of a primary that has stopped. Open snapshots go on. If it throws,
  // nothing is lost, and the directory must be opened again.
  [[nodiscard]] std::list<InDoubt> promote() {
    check_is_replica();
    // Whole records count even if their flush had not ended, so they must be durable first. A sync
    // alone would skip the pages of a flush that failed, which Linux keeps in its cache as clean.
    log_.rewrite_from(std::max(end_, flushed_.load()));
    log_.sync();
    sync_directory(directory_);
    while (replay_one_before(log_.size())) {
    }
    if (end_ < flushed_.load()) throw std::runtime_error("the log is damaged where it was durable");
    log_.cut_at(end_);
    log_.sync();  // Otherwise a power cut could bring back old records behind the new ones.
    flushed_.store(end_);

    role_ = Role::kPromoting;  // Replay could not undo the rows that are redone from here on.
    std::vector<store::Xid> xids;
    std::list<InDoubt> in_doubt;
    for (const auto& [xid, prepared] : prepared_) {
      xids.insert(xids.end(), prepared.record.xids.begin(), prepared.record.xids.end());
      in_doubt.emplace_back(*this, prepared.record);
    }
    mvcckit::Follower(transactions()).promote(xids, nothing_to_undo);
    role_ = Role::kPrimary;
    return in_doubt;
  }

  // Returns false if the transaction has aborted. Otherwise it is durable and visible.
  [[nodiscard]] bool commit(Transaction& transaction) {
    if (!transaction.is_open() || !transaction.scoped().prepare()) return false;
    auto& scoped = transaction.scoped();
    if (scoped.xids().empty()) return scoped.commit();
    const Lsn lsn = append(record_of(kCommit, transaction), [&](Lsn place, const auto& write) {
      or_throw(scoped.enqueue(queue_, place, [&] { return write(), true; }));
    });
    try {
      flush(lsn);
      if (scoped.await_commit(std::chrono::minutes(1)) != mvcckit::CommitStatus::kCommitted) {
        throw std::runtime_error("the commit is in doubt");
      }
    } catch (...) {
      transaction.abort();  // It is enqueued, so this only ends it, and recovery decides its fate.
      throw;
    }
    return true;
  }

  // Returns false if the transaction has aborted. Otherwise it survives a crash, and can commit.
  // Throws while `max_prepared` transactions are prepared.
  [[nodiscard]] bool prepare(Transaction& transaction) {
    if (!transaction.is_open() || !transaction.scoped().prepare()) return false;
    if (transaction.scoped().xids().empty()) return true;
    Record record = record_of(kPrepare, transaction);
    record.prepared_record = transaction.scoped().prepared_record();
    flush(append(record, [&](Lsn /*place*/, const auto& write) {
      if (prepared_.size() >= max_prepared_) throw std::runtime_error("too many are prepared");
      prepared_[record.xids.front()] = {record, end_};
      write();
    }));
    return true;
  }

  // For a transaction that has prepared. Any other aborts without a word to the log.
  void abort_prepared(Transaction& transaction) {
    write_and_flush(record_of(kAbort, transaction));
    transaction.abort();
  }

  // For the primary: saves every row while transactions go on, so that a restart replays only the
  // later records.
  void save_checkpoint() {
    if (role_ != Role::kPrimary) throw std::runtime_error("a replica cannot save a checkpoint");
    Record image{.kind = kImage, .replay_from = std::numeric_limits<std::uint64_t>::max()};
    std::unique_lock guard(latch_);
    for (const auto& [xid, prepared] : prepared_) {
      image.replay_from = std::min(image.replay_from, prepared.offset);
    }
    auto reader = transactions().open_reader().value();
    const auto [snapshot, checkpoint] = take_checkpoint(transactions(), reader);
    guard.unlock();

    write_and_flush({.kind = kRunning, .checkpoint = checkpoint});
    image.checkpoint = checkpoint;
    image.replay_from = std::min(image.replay_from, offset_of(checkpoint.last_lsn));
    table_.rows->for_each(
        [&view = *snapshot](store::Xid xid, store::Key) { return view.had_finished(xid); },
        [&](store::Key key, store::Value value) { image.rows.emplace_back(key, value); });
    const File draft(directory_ / "draft");
    draft.cut_at(0);  // An attempt that failed may have left a longer one.
    draft.write(0, image.to_bytes());
    draft.sync();
    std::filesystem::rename(directory_ / "draft", directory_ / "checkpoint");
    sync_directory(directory_);
  }

 private:
  enum class Role { kReplica, kPromoting, kPrimary };

  struct Prepared {
    Record record;
    std::uint64_t offset;  // Where its record starts.
  };

  Database(const std::filesystem::path& directory, std::size_t max_prepared, const Record& image)
      : directory_(directory),
        max_prepared_(max_prepared),
        store_(or_throw(checked(following(image.checkpoint, {.max_readers = 128 + max_prepared})))),
        image_lsn_(image.checkpoint.last_lsn),
        end_(image.replay_from) {
    install(0, image);
  }

  template <class T>
  static T or_throw(mvcckit::Result<T> result) {
    if (!result) throw std::runtime_error(result.error().message);
    return *std::move(result);
  }

  static Record read_image(const std::filesystem::path& path) {
    if (!std::filesystem::exists(path)) return {kImage};
    const File file(path);
    std::uint64_t offset = 0;
    std::optional<Record> image = file.read(offset, file.size());
    if (!image) throw std::runtime_error("the checkpoint is damaged");
    return *std::move(image);
  }

  static Record record_of(Record::Kind kind, Transaction& transaction) {
    const auto xids = transaction.scoped().xids();
    Record record{kind, {xids.begin(), xids.end()}};
    for (const store::Written& row : transaction.written())
      record.rows.emplace_back(row.key, row.value);
    return record;
  }

  static std::uint64_t offset_of(Lsn lsn) { return static_cast<std::uint64_t>(lsn); }

  // A replica gets a transaction's rows only with its commit.
  static void nothing_to_undo(store::Xid /*xid*/) {}

  Transactions& transactions() { return store_.transactions(); }

  void check_is_replica() const {
    if (role_ != Role::kReplica) throw std::runtime_error("the database is no longer a replica");
  }

  void install(store::Xid xid, const Record& record) {
    for (const auto& [key, value] : record.rows) {
      table_.rows->write(xid, key, value, [](store::Xid) { return true; });
    }
  }

  bool replay_one_before(std::uint64_t limit) {
    check_is_replica();
    std::uint64_t end = end_;
    const std::optional<Record> record = log_.read(end, limit);
    if (!record) return false;
    const Lsn lsn{end};
    mvcckit::Follower follower(transactions());
    if (record->kind == kRunning) {
      or_throw(follower.catch_up(record->checkpoint, nothing_to_undo));
    } else if (record->kind == kPrepare) {
      for (const store::Xid xid : record->xids) {
        // An earlier xid runs already, or the checkpoint knows that it has ended since.
        if (xid >= transactions().next_xid()) or_throw(follower.appear(xid));
      }
      prepared_[record->xids.front()] = {*record, end_};
    } else if (record->kind == kAbort) {
      or_throw(follower.abort(record->xids));
    } else if (lsn > image_lsn_) {
      install(record->xids.front(), *record);
      or_throw(follower.commit(record->xids, lsn));
    }
    end_ = end;  // Only now, so that a record that throws is not skipped.
    forget_prepared_that_ended();
    return true;
  }

  // Calls place(lsn, write) under the latch, where write() adds the record to the log's buffer.
  Lsn append(const Record& record, auto place) {
    const std::string bytes = record.to_bytes();
    const std::lock_guard guard(latch_);
    // Xids that abort leave no record, and would run on the replicas for ever.
    if (forget_prepared_that_ended()) next_report_ = 0;
    if (transactions().next_xid() >= next_report_) {
      add(Record{.kind = kRunning, .checkpoint = take_checkpoint(transactions())}.to_bytes());
      next_report_ = transactions().next_xid() + 100;
    }
    const Lsn lsn{end_ + bytes.size()};
    place(lsn, [&] { add(bytes); });
    return lsn;
  }

  void add(const std::string& bytes) {
    buffer_ += bytes;
    end_ += bytes.size();
  }

  // Group commit: one caller flushes the records of all who have appended so far.
  void flush(Lsn lsn) {
    const std::lock_guard one_flusher(flush_latch_);
    if (has_failed_) throw std::runtime_error("the log has failed");
    if (flushed_.load() >= offset_of(lsn)) return;
    std::unique_lock guard(latch_);
    const std::string bytes = std::exchange(buffer_, {});
    const std::uint64_t end = end_;
    guard.unlock();
    try {
      log_.write(end - bytes.size(), bytes);
      log_.sync();
    } catch (...) {
      has_failed_ = true;
      queue_.fail();
      throw;
    }
    flushed_.store(end);
    queue_.flushed(transactions(), Lsn{end});
  }

  void write_and_flush(const Record& record) {
    flush(append(record, [](Lsn /*place*/, const auto& write) { write(); }));
  }

  // Returns whether there were any.
  bool forget_prepared_that_ended() {
    const auto has_ended = [this](auto& each) { return !transactions().is_running(each.first); };
    return std::erase_if(prepared_, has_ended) != 0;
  }

  std::filesystem::path directory_;
  std::size_t max_prepared_;
  File log_{directory_ / "log"};
  File flushed_file_{directory_ / "flushed"};
  std::atomic_ref<std::uint64_t> flushed_ = flushed_file_.first_word();
  store::Store<Transactions> store_;
  store::Table table_ = store_.storage("rows");
  Queue queue_;
  Lsn image_lsn_;
  std::atomic<Role> role_ = Role::kReplica;

  std::mutex flush_latch_;
  bool has_failed_ = false;

  std::mutex latch_;   // On the primary it guards the rest.
  std::uint64_t end_;  // Of the last record that has been replayed or appended.
  std::string buffer_;
  std::map<store::Xid, Prepared> prepared_;  // By their first xids.
  store::Xid next_report_ = 0;
};

}  // namespace durable

#endif  // MVCCKIT_EXAMPLES_DURABLE_DATABASE_H_

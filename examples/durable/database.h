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
// One thread replays and promotes, and one takes checkpoints. The rest is safe from many threads.

#ifndef MVCCKIT_EXAMPLES_DURABLE_DATABASE_H_
#define MVCCKIT_EXAMPLES_DURABLE_DATABASE_H_

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <list>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>

#include "examples/durable/files.h"
#include "examples/store/store.h"
#include "mvcckit/commit_queue.h"
#include "mvcckit/follower.h"
#include "mvcckit/log_checkpoint.h"

namespace durable {

using mvcckit::Lsn;
using Transactions = mvcckit::CsnTable<>;
using Transaction = store::Transaction<Transactions>;

// The crash test swaps the queue for one that ignores the log's order.
template <class Queue = mvcckit::CommitQueue<>>
class Database {
  using enum Record::Kind;

 public:
  // A prepared transaction that a promotion has found. It needs `commit` or `abort`.
  struct InDoubt {
    InDoubt(Database& database, const Record& record)
        : connection(database.connect()), transaction(connection, record.prepared_record) {
      for (const auto& [key, value] : record.rows) transaction.redo(database.table(), key, value);
    }

    store::Connection<Transactions> connection;
    Transaction transaction;
  };

  explicit Database(const std::filesystem::path& directory)
      : Database(directory, read_image(directory / "checkpoint")) {}

  store::Connection<Transactions> connect() { return store_.connect().value(); }
  const store::Table& table() const { return table_; }
  void clean_up() { store_.clean_up(); }

  // For a replica: applies the next durable record, if there is one.
  bool replay_one() { return replay_one_before(flushed_.load()); }

  // Takes over the log of a primary that has stopped. Open snapshots go on. The caller must commit
  // or abort each transaction in the result, which would otherwise abort when it is destroyed.
  [[nodiscard]] std::list<InDoubt> promote() {
    // Whole records count even if their flush had not ended, so they must be durable first.
    log_.sync();
    sync_directory(directory_);
    while (replay_one_before(log_.size())) {
    }
    if (end_ < flushed_.load()) throw std::runtime_error("the log is damaged where it was durable");
    log_.cut_at(end_);
    flushed_.store(end_);

    std::vector<store::Xid> xids;
    std::list<InDoubt> in_doubt;
    for (const auto& [xid, prepared] : prepared_) {
      xids.insert(xids.end(), prepared.record.xids.begin(), prepared.record.xids.end());
      in_doubt.emplace_back(*this, prepared.record);
    }
    is_primary_ = true;
    mvcckit::Follower(transactions()).promote(xids, nothing_to_undo);
    return in_doubt;
  }

  // Returns false if the transaction has aborted. Otherwise it is durable and visible.
  [[nodiscard]] bool commit(Transaction& transaction) {
    if (!transaction.is_open() || !transaction.scoped().prepare()) return false;
    auto& scoped = transaction.scoped();
    if (scoped.xids().empty()) return scoped.commit();
    const Lsn lsn = append(record_of(kCommit, transaction), [&](Lsn place, const auto& write) {
      scoped.enqueue(queue_, place, [&] { return write(), true; }).value();
    });
    flush(lsn);
    if (scoped.await_commit(std::chrono::minutes(1)) != mvcckit::CommitStatus::kCommitted) {
      throw std::runtime_error("the commit is in doubt");
    }
    return true;
  }

  // Returns false if the transaction has aborted. Otherwise it survives a crash, and can commit.
  [[nodiscard]] bool prepare(Transaction& transaction) {
    if (!transaction.is_open() || !transaction.scoped().prepare()) return false;
    if (transaction.scoped().xids().empty()) return true;
    Record record = record_of(kPrepare, transaction);
    record.prepared_record = transaction.scoped().prepared_record();
    flush(append(record, [&](Lsn /*place*/, const auto& write) {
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
    if (!is_primary_) throw std::runtime_error("a replica cannot save a checkpoint");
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
    draft.write(0, image.to_bytes());
    draft.sync();
    std::filesystem::rename(directory_ / "draft", directory_ / "checkpoint");
    sync_directory(directory_);
  }

 private:
  struct Prepared {
    Record record;
    std::uint64_t offset;  // Where its record starts.
  };

  Database(const std::filesystem::path& directory, const Record& image)
      : directory_(directory),
        store_(following(image.checkpoint)),
        image_lsn_(image.checkpoint.last_lsn),
        end_(image.replay_from) {
    install(0, image);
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

  void install(store::Xid xid, const Record& record) {
    for (const auto& [key, value] : record.rows) {
      table_.rows->write(xid, key, value, [](store::Xid) { return true; });
    }
  }

  bool replay_one_before(std::uint64_t limit) {
    const std::uint64_t start = end_;
    const std::optional<Record> record = log_.read(end_, limit);
    if (!record) return false;
    const Lsn lsn{end_};
    mvcckit::Follower follower(transactions());
    if (record->kind == kRunning) {
      follower.catch_up(record->checkpoint, nothing_to_undo).value();
    } else if (record->kind == kPrepare) {
      for (const store::Xid xid : record->xids) {
        // An earlier xid runs already, or the checkpoint knows that it has ended since.
        if (xid >= transactions().next_xid()) follower.appear(xid).value();
      }
      prepared_[record->xids.front()] = {*record, start};
    } else if (record->kind == kAbort) {
      follower.abort(record->xids).value();
    } else if (lsn > image_lsn_) {
      install(record->xids.front(), *record);
      follower.commit(record->xids, lsn).value();
    }
    forget_prepared_that_ended();
    return true;
  }

  // Calls place(lsn, write) under the latch, where write() adds the record to the log's buffer.
  Lsn append(const Record& record, auto place) {
    const std::string bytes = record.to_bytes();
    const std::lock_guard guard(latch_);
    // Xids that abort leave no record, and would run on the replicas for ever.
    if (forget_prepared_that_ended() || transactions().next_xid() >= next_report_) {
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
  File log_{directory_ / "log"};
  File flushed_file_{directory_ / "flushed"};
  std::atomic_ref<std::uint64_t> flushed_ = flushed_file_.first_word();
  store::Store<Transactions> store_;
  store::Table table_ = store_.storage("rows");
  Queue queue_;
  Lsn image_lsn_;
  std::atomic<bool> is_primary_ = false;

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

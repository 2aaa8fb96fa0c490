// The example store with a write-ahead log, group commit, checkpoints, recovery and replicas.
//
//   Database<> database(directory);  // a replica, at the last checkpoint
//   while (database.replay_one()) {}
//   for (const Record& found : database.promote()) decide(database.recover(connection, found));
//
// Recovery and failover are the same steps. A directory has three files: the `log`, the last
// `checkpoint`, and `flushed`, a word that stands in for the network. It tells replicas in other
// processes how far the log is durable. The database has one table.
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
#include <map>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "examples/durable/files.h"
#include "examples/store/store_impl.h"
#include "mvcckit/commit_queue.h"
#include "mvcckit/log_checkpoint.h"
#include "mvcckit/result.h"
#include "mvcckit/table_options.h"

namespace durable {

using mvcckit::Lsn;

// A replica has come to a part of the log that is damaged or has been cut off. If it was cut off, a
// new replica starts at a later checkpoint.
struct LostRecords : std::runtime_error {
  LostRecords() : runtime_error("the log lacks a record that was durable") {}
};

// The crash test swaps the queue for one that ignores the log's order.
template <class Queue = mvcckit::CommitQueue<>>
class Database {
  using enum Record::Kind;

 public:
  using Connection = store::Connection<mvcckit::CsnTable<>, Queue>;
  using Transaction = store::Transaction<mvcckit::CsnTable<>, Queue>;

  // Give a replica or a restart at least the primary's `max_prepared`.
  explicit Database(const std::filesystem::path& directory, std::size_t max_prepared = 1024)
      : Database(directory, max_prepared, read_image(directory / "checkpoint")) {}

  Connection connect() { return store_.connect().value(); }
  const store::Table& table() const { return table_; }
  void clean_up() { store_.clean_up(); }

  // For a replica: applies the next durable record, if there is one.
  bool replay_one() {
    const std::uint64_t durable = flushed_.load();
    return replay_one_before(durable, durable);
  }

  // Takes over the log of a primary that has stopped, and returns the prepare records that await a
  // decision. Open snapshots go on. If it throws, nothing is lost.
  [[nodiscard]] std::vector<Record> promote() {
    static_cast<void>(store_.manager.follower());  // A primary must not get further.
    // Whole records count even if their flush had not ended, so they must be durable first. A sync
    // alone would skip the pages of a flush that failed, which Linux keeps in its cache as clean.
    log_.rewrite_from(std::max(end_, flushed_.load()));
    log_.sync();
    sync_directory(directory_);
    while (replay_one_before(log_.size(), flushed_.load())) {
    }
    log_.cut_at(end_);
    log_.sync();  // Otherwise a power cut could bring back old records behind the new ones.
    flushed_.store(end_);

    store_.manager.promote([this](store::Xid xid) { undo(xid); });
    std::vector<Record> in_doubt;
    for (auto& [xid, record] : std::exchange(prepared_, {})) in_doubt.push_back(std::move(record));
    return in_doubt;
  }

  // Takes up a prepared transaction, for `commit` or `abort_prepared`.
  Transaction recover(Connection& connection, const Record& record) {
    Transaction found(connection, or_throw(Transaction::recover(connection, record.prepared_record,
                                                                connection.new_undo())));
    for (const auto& [key, value] : record.rows)
      connection.written().push_back({record.xids.front(), table_.rows, key, value});
    return found;
  }

  // Returns false if the transaction has aborted. Otherwise it is durable and visible.
  [[nodiscard]] bool commit(Transaction& transaction) {
    if (!transaction.is_open() || !transaction.prepare()) return false;
    if (transaction.xids().empty()) return transaction.commit() == store::Status::kOk;
    const std::string bytes = record_of(kCommit, transaction).to_bytes();
    append_and_flush([&] {
      or_throw(transaction.enqueue(Lsn{end_}, bytes.size(), [&] { return add(bytes); }));
    });
    if (transaction.await_commit(std::chrono::minutes(1)) == mvcckit::CommitStatus::kCommitted)
      return true;
    throw std::runtime_error("the commit is in doubt");
  }

  // Returns false if the transaction has aborted. Otherwise it survives a crash, and can commit.
  [[nodiscard]] bool prepare(Transaction& transaction) {
    if (!transaction.is_open() || !transaction.prepare()) return false;
    if (transaction.xids().empty()) return true;
    Record record = record_of(kPrepare, transaction);
    append_and_flush([&] {
      record.prepared_record = or_throw(transaction.prepared_record());
      add(record.to_bytes());
    });
    return true;
  }

  // For a transaction that has prepared. Any other aborts without a word to the log.
  bool abort_prepared(Transaction& transaction) {
    return transaction.abort_prepared(
        [&] { return transaction.xids().empty() || log(record_of(kAbort, transaction)); });
  }

  // For the primary: saves every row while transactions go on, and frees the log that a restart no
  // longer needs. The last `kept` bytes stay in any case, for the replicas.
  void save_checkpoint(std::uint64_t kept = 1 << 20) {
    if (store_.manager.table().is_follower())
      throw std::runtime_error("a replica cannot save a checkpoint");
    Connection connection = connect();
    const auto copy = or_throw(Transaction::begin_checkpoint(connection, Lsn{replay_from_}));
    log({.kind = kRunning, .checkpoint = copy.checkpoint});
    Record image{.kind = kImage,
                 .checkpoint = copy.checkpoint,
                 .replay_from = static_cast<std::uint64_t>(copy.replay_from)};
    table_.rows->for_each(
        [&view = copy.transaction.snapshot()](store::Xid xid, store::Key) {
          return view.had_finished(xid);
        },
        [&](store::Key key, store::Value value) { image.rows.emplace_back(key, value); });

    const File draft(directory_ / "draft");
    draft.cut_at(0);  // An attempt that failed may have left a longer one.
    draft.write(0, image.to_bytes());
    draft.sync();
    std::filesystem::rename(directory_ / "draft", directory_ / "checkpoint");
    sync_directory(directory_);
    replay_from_ = image.replay_from;
    log_.free_before(std::min(replay_from_, std::max(flushed_.load(), kept) - kept));
  }

 private:
  Database(std::filesystem::path directory, std::size_t max_prepared, const Record& image)
      : directory_(std::move(directory)),
        store_(or_throw(checked(following(image.checkpoint, {.max_prepared = max_prepared})))),
        start_(image.checkpoint),
        replay_from_(image.replay_from) {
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

  static Record record_of(Record::Kind kind, const Transaction& transaction) {
    Record record{kind, {transaction.xids().begin(), transaction.xids().end()}};
    for (const store::Written& row : transaction.written())
      record.rows.emplace_back(row.key, row.value);
    return record;
  }

  void install(store::Xid xid, const Record& record) {
    for (const auto& [key, value] : record.rows) {
      table_.rows->write(xid, key, value, [](store::Xid) { return true; });
    }
  }

  // A replica has a transaction's rows before its commit only if that has prepared.
  void undo(store::Xid xid) {
    const auto found = prepared_.extract(xid);
    if (!found) return;
    for (const auto& row : found.mapped().rows) table_.rows->undo(xid, row.first);
  }

  bool replay_one_before(std::uint64_t limit, std::uint64_t durable) {
    std::uint64_t end = end_;
    const std::optional<Record> record = log_.read(end, limit);
    if (!record && end_ < durable) throw LostRecords();
    if (!record) return false;
    auto follower = store_.manager.follower();
    if (record->kind == kRunning) {
      or_throw(follower.catch_up(record->checkpoint, [this](store::Xid xid) { undo(xid); }));
    } else if (const store::Xid xid = record->xids.at(0); start_.had_finished(xid)) {
      // The checkpoint's rows have its outcome.
    } else if (record->kind == kPrepare) {
      or_throw(follower.prepare(record->prepared_record));
      install(xid, prepared_[xid] = *record);
    } else if (record->kind == kAbort) {
      undo(xid);
      or_throw(follower.abort(record->xids));
    } else {
      install(xid, *record);
      or_throw(follower.commit(record->xids, Lsn{end}));
      prepared_.erase(xid);
    }
    end_ = end;  // Only now, so that a record that throws is not skipped.
    return true;
  }

  bool add(const std::string& bytes) {
    buffer_ += bytes;
    end_ += bytes.size();
    return true;
  }

  bool log(const Record& record) {
    append_and_flush([&] { add(record.to_bytes()); });
    return true;
  }

  // Calls `append` under the latch. Then one caller flushes the records of all who have appended.
  void append_and_flush(auto append) {
    std::unique_lock guard(latch_);
    store_.manager.log_checkpoint_if_due([&](const mvcckit::LogCheckpoint& checkpoint) {
      return add(Record{.kind = kRunning, .checkpoint = checkpoint}.to_bytes());
    });
    append();
    const std::uint64_t needed = end_;
    guard.unlock();

    const std::lock_guard one_flusher(flush_latch_);
    if (has_failed_) throw std::runtime_error("the log has failed");
    if (flushed_.load() >= needed) return;
    guard.lock();
    const std::string bytes = std::exchange(buffer_, {});
    const std::uint64_t end = end_;
    guard.unlock();
    try {
      log_.write(end - bytes.size(), bytes);
      log_.sync();
    } catch (...) {
      has_failed_ = true;
      store_.manager.fail();
      throw;
    }
    flushed_.store(end);
    store_.manager.flushed(Lsn{end});
  }

  std::filesystem::path directory_;
  File log_{directory_ / "log"};
  File flushed_file_{directory_ / "flushed"};
  std::atomic_ref<std::uint64_t> flushed_ = flushed_file_.first_word();
  store::Store<mvcckit::CsnTable<>, Queue> store_;
  store::Table table_ = store_.storage("rows");
  mvcckit::LogCheckpoint start_;
  std::uint64_t replay_from_;              // For the last checkpoint.
  std::map<store::Xid, Record> prepared_;  // A replica's prepare records, by their first xids.

  std::mutex flush_latch_;
  bool has_failed_ = false;

  std::mutex latch_;                  // On the primary it guards the rest.
  std::uint64_t end_ = replay_from_;  // Of the last record that has been replayed or appended.
  std::string buffer_;
};

}  // namespace durable

#endif  // MVCCKIT_EXAMPLES_DURABLE_DATABASE_H_

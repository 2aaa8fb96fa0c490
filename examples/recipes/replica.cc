// A primary commits through a log in memory, and a replica replays that log and takes over. There
// is one thread and no rows are stored; examples/durable has both.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "examples/tutorial/check.h"
#include "mvcckit/commit_queue.h"
#include "mvcckit/log_checkpoint.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/transaction_table.h"

using mvcckit::Lsn;
using Manager = mvcckit::TransactionManager<mvcckit::TransactionTable<>, mvcckit::CommitQueue<>>;
using Transaction = Manager::Transaction;
using Xid = std::uint64_t;

struct Record {
  enum { kRow, kCommit, kPrepare, kAbort, kCheckpoint } kind;
  std::vector<Xid> xids = {};
  std::string prepared_record = {};
  mvcckit::LogCheckpoint checkpoint = {};
};

using Log = std::vector<Record>;  // Each record has the size 1.

// Comes before each record that names an xid, under the log's latch.
void start_record(Manager& manager, Log& log) {
  manager.log_checkpoint_if_due([&](const mvcckit::LogCheckpoint& checkpoint) {
    return log.push_back({.kind = Record::kCheckpoint, .checkpoint = checkpoint}), true;
  });
}

bool commit(Transaction& transaction, Manager& manager, Log& log) {
  if (!transaction.prepare()) return false;  // SSI would decide here.
  const std::vector<Xid> xids(transaction.xids().begin(), transaction.xids().end());
  if (xids.empty()) return transaction.commit();  // It has only read.

  start_record(manager, log);  // Hold the latch until `enqueue` returns.
  const auto write_record = [&] { return log.push_back({Record::kCommit, xids}), true; };
  if (!transaction.enqueue(Lsn{log.size()}, 1, write_record)) return false;  // Still prepared.

  const Lsn end{log.size()};  // Read this before the log is synced,
  manager.flushed(end);       // and report it afterwards.
  // No other status means an abort, so the client must not be told of one.
  CHECK(transaction.await_commit(std::chrono::minutes(1)) == mvcckit::CommitStatus::kCommitted);
  return true;
}

void undo(Xid /*xid*/) {}

// `manager` was made with the options `following(start)`.
void replay(Manager& manager, const mvcckit::LogCheckpoint& start, Lsn from, const Log& log) {
  auto follower = manager.follower();
  for (auto at = static_cast<std::size_t>(from); at < log.size(); ++at) {
    const Record& record = log[at];
    if (record.kind == Record::kCheckpoint) {
      follower.catch_up(record.checkpoint, undo).value();  // An old one changes nothing.
    } else if (start.had_finished(record.xids.front())) {
      continue;  // The copied rows have its outcome.
    } else if (record.kind == Record::kRow) {
      follower.appear(record.xids.front()).value();  // Before its version is stored.
    } else if (record.kind == Record::kPrepare) {
      follower.prepare(record.prepared_record).value();
    } else if (record.kind == Record::kCommit) {
      follower.commit(record.xids, Lsn{at + 1}).value();  // Once its versions are stored.
    } else {
      follower.abort(record.xids).value();  // Once its versions are removed.
    }
  }
}

int main() {
  Manager primary({.table = {.last_lsn = Lsn{0}}});
  Log log;
  auto one = primary.connect().value(), two = primary.connect().value();
  const auto log_row = [&](Xid xid) {
    return start_record(primary, log), log.push_back({Record::kRow, {xid}}), true;
  };
  const auto update = [&](Manager::Connection& connection) {
    Transaction transaction(connection, mvcckit::Isolation::kRepeatableRead, undo);
    CHECK(transaction.write(log_row) == mvcckit::WriteStatus::kOk);
    return transaction;
  };
  Transaction first = update(one);
  CHECK(commit(first, primary, log));

  auto copy = Transaction::begin_checkpoint(two, Lsn{0}).value();
  log.push_back({.kind = Record::kCheckpoint, .checkpoint = copy.checkpoint});
  Transaction second = update(one);
  CHECK(second.prepare());
  start_record(primary, log);
  log.push_back({Record::kPrepare, {second.xids()[0]}, second.prepared_record().value()});

  const auto options = checked(following(copy.checkpoint));
  CHECK(options.has_value());  // A damaged checkpoint gives an error here.
  Manager replica({.table = *options});
  replay(replica, copy.checkpoint, copy.replay_from, log);
  const std::vector<std::string> in_doubt = replica.promote(undo);
  auto connection = replica.connect().value();
  Transaction decided = Transaction::recover(connection, in_doubt.at(0), undo).value();
  CHECK(commit(decided, replica, log) && running_count(replica.table()) == 0);
}

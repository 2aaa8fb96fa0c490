// A primary commits through a log in memory, and a replica replays that log and takes over. There
// is one thread and there are no rows; examples/durable has both.

#include <chrono>
#include <cstdint>
#include <set>
#include <vector>

#include "examples/tutorial/check.h"
#include "mvcckit/commit_queue.h"
#include "mvcckit/follower.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/transaction_table.h"

using mvcckit::Lsn;
using Table = mvcckit::TransactionTable<>;
using Transaction = mvcckit::ScopedTransaction<Table, int>;
using Xid = std::uint64_t;

struct Record {
  enum { kCommit, kPrepare, kAbort, kCheckpoint } kind;
  std::vector<Xid> xids = {};
  mvcckit::LogCheckpoint checkpoint = {};
};
using Log = std::vector<Record>;  // A record's LSN is its number, from 1 on.

bool commit(Transaction& transaction, Table& table, mvcckit::CommitQueue<>& queue, Log& log) {
  if (!transaction.prepare()) return false;
  const std::vector<Xid> xids(transaction.xids().begin(), transaction.xids().end());
  if (xids.empty()) return transaction.commit();  // It has only read.

  const Lsn lsn{log.size() + 1};  // Under the log's latch, until the record is written.
  const auto write_record = [&] {
    log.push_back({Record::kCommit, xids});
    return true;
  };
  if (!transaction.enqueue(queue, lsn, write_record)) return false;

  queue.flushed(table, lsn);  // Whoever has synced the log calls this.
  // No other status means an abort, so the client must not be told of one.
  CHECK(transaction.await_commit(std::chrono::minutes(1)) == mvcckit::CommitStatus::kCommitted);
  return true;
}

void undo(Xid /*xid*/) {}

// `table` was made with the options `following(start)`.
void replay_and_promote(Table& table, const mvcckit::LogCheckpoint& start, const Log& log) {
  mvcckit::Follower follower(table);
  std::set<Xid> prepared;
  std::uint64_t lsn = 0;
  for (const Record& record : log) {
    ++lsn;
    if (record.kind == Record::kCheckpoint) {
      follower.catch_up(record.checkpoint, undo).value();  // An old one changes nothing.
    } else if (start.had_finished(record.xids.front())) {
      continue;  // The copied rows have its outcome.
    } else if (record.kind == Record::kPrepare) {
      for (const Xid xid : record.xids) follower.appear(xid).value();
      prepared.insert(record.xids.begin(), record.xids.end());
    } else if (record.kind == Record::kCommit) {
      follower.commit(record.xids, Lsn{lsn}).value();  // Once its versions are stored.
    } else {
      follower.abort(record.xids).value();  // Once its versions are removed.
    }
  }
  std::erase_if(prepared, [&](Xid xid) { return !table.is_running(xid); });
  follower.promote(std::vector(prepared.begin(), prepared.end()), undo);
}

int main() {
  Table primary({.last_lsn = Lsn{0}});
  mvcckit::CommitQueue<> queue;
  Log log;
  auto reader = primary.open_reader().value();
  const auto update = [&] {
    Transaction transaction(primary, reader.snapshot(), undo);
    const auto status = transaction.write(mvcckit::RelationId{1}, [](Xid) { return true; });
    CHECK(status == mvcckit::WriteStatus::kOk && commit(transaction, primary, queue, log));
  };
  update();
  const mvcckit::LogCheckpoint start = take_checkpoint(primary);
  log.push_back({Record::kCheckpoint, {}, start});
  const Xid in_doubt = primary.begin().value();
  log.push_back({Record::kPrepare, {in_doubt}});
  CHECK(primary.begin().has_value());  // The crash cuts this one off.
  update();

  const auto options = checked(following(start));
  CHECK(options.has_value());  // A damaged checkpoint gives an error here.
  Table replica(*options);
  replay_and_promote(replica, start, log);
  CHECK(running_xids(replica) == std::vector{in_doubt});
  CHECK(replica.begin() == primary.next_xid());
}

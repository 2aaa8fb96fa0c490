// Prepared transactions, and transactions on a table that follows a log.

#include <chrono>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "tests/support/support.h"
#include "tests/transaction/engine.h"

namespace mvcckit::transaction_tests {

namespace {

class Prepared : public testing::Test, public Engine<> {
 protected:
  // It reads row 9 if `reads`, writes `key`, prepares, and is destroyed.
  std::string leave(int key, bool reads = false) {
    Transaction transaction = begin(0);
    if (reads) read(transaction, 9);
    EXPECT_TRUE(write(transaction, key) && transaction.prepare());
    return transaction.prepared_record().value();
  }
};

TEST_F(Prepared, TransactionEndsOnlyByADecision) {
  const std::string record = leave(1);
  EXPECT_EQ(manager.prepared(), std::vector{record});
  connections.clear();
  for (int i = 0; i < 2; ++i) {
    auto found = Transaction::recover(connection(0), record, undo()).value();
    EXPECT_EQ(error_of(Transaction::recover(connection(1), record, undo())).second,
              "another transaction has xid 1");
    EXPECT_EQ(misuse_of([&] { found.abort(); }),
              "abort: the transaction is enqueued, or needs abort_prepared");
    EXPECT_FALSE(found.abort_prepared([] { return false; }));
  }
  EXPECT_EQ(undone, Xids{});
  EXPECT_TRUE(Transaction::recover(connection(0), record, undo())->commit());
  EXPECT_EQ(error_of(Transaction::recover(connection(0), record, undo())).second,
            "the record's xid 1 is not in doubt");
  EXPECT_TRUE(is_at_rest() && manager.prepared().empty());
}

TEST_F(Prepared, TransactionThatIsLeftStillStopsAWriteSkew) {
  Transaction other = begin(1);
  read(other, 1);
  leave(1, /*reads=*/true);
  EXPECT_FALSE(write(other, 9) && other.commit());
}

TEST_F(Prepared, TransactionRefusesWhoeverMissesItAfterARestartOnlyIfItHasRead) {
  const std::string blind = leave(1), reader = leave(2, /*reads=*/true);
  Engine<> after({.table = {.first_xid = 3, .in_doubt = {1, 2}}});
  after.rows = rows;
  const auto can_miss = [&](int key) {
    Transaction beside = after.begin(2);
    return after.read(beside, key) == 0 && beside.commit();
  };
  EXPECT_FALSE(can_miss(1));
  auto first = Transaction::recover(after.connection(0), blind, after.undo());
  auto second = Transaction::recover(after.connection(1), reader, after.undo());
  EXPECT_TRUE(can_miss(1));
  EXPECT_FALSE(can_miss(2));
  EXPECT_EQ(after.connection(2).conflict()->cause, FailureCause::kInDoubt);
  EXPECT_TRUE(first->commit() && second->abort_prepared([] { return true; }));
  EXPECT_TRUE(can_miss(2) && after.is_at_rest());
}

TEST(PreparedXids, HaveALimitThatLosesNothing) {
  Engine<> engine({.table = {.max_prepared = 1}});
  auto first = engine.begin(0), second = engine.begin(1);
  ASSERT_TRUE(engine.write(first, 1) && first.prepare() && first.prepared_record());
  ASSERT_TRUE(engine.write(second, 2) && second.prepare());
  EXPECT_EQ(error_of(second.prepared_record()).second,
            "max_prepared is 1, and more xids would be prepared");
  EXPECT_TRUE(first.commit() && second.prepared_record());
}

class Logged : public testing::Test, public Engine<Whole> {
 protected:
  Logged() : Engine({.table = {.last_lsn = Lsn{0}}}) {}

  Transaction prepared(std::size_t index, int key) {
    Transaction transaction = begin(index);
    EXPECT_TRUE(write(transaction, key) && transaction.prepare());
    return transaction;
  }

  void commit_at(std::uint64_t lsn) {
    Transaction transaction = prepared(3, 0);
    enqueue(transaction, lsn).value();
    manager.flushed(Lsn{lsn});
  }
};

TEST_F(Logged, CommitIsVisibleOnlyOnceItsWholeRecordIsDurable) {
  Transaction first = begin(0), second = begin(1);
  read(first, 1), read(second, 2);
  ASSERT_TRUE(write(first, 2) && write(second, 1) && first.prepare());
  EXPECT_EQ(misuse_of([&] { return first.commit(); }),
            "commit: the table follows a log; use enqueue and await_commit");
  EXPECT_EQ(misuse_of([&] { return table.finish(first.xids()); }),
            "finish: the table follows a log; use a CommitQueue, or finish_aborted");
  log_checkpoint();
  first.enqueue(Lsn{8}, 4, [] { return true; }).value();
  EXPECT_FALSE(second.prepare());
  manager.flushed(Lsn{11});
  EXPECT_EQ(first.await_commit(kNoWait), CommitStatus::kWaiting);
  EXPECT_EQ(first.csn(), kNoCsn);
  manager.flushed(Lsn{12});
  EXPECT_EQ(first.await_commit(kNoWait), CommitStatus::kCommitted);
  EXPECT_EQ(first.csn(), csn_at(Lsn{12}));
}

TEST_F(Logged, CommitIsRefusedBeforeItsRecordIsWritten) {
  Transaction first = prepared(0, 1), second = prepared(1, 2);
  bool is_written = false;
  const auto try_at = [&](std::uint64_t start, std::uint64_t size) {
    return second.enqueue(Lsn{start}, size, [&] { return is_written = true; });
  };
  EXPECT_EQ(try_at(0, 1).error().code, Error::kCheckpointDue);
  enqueue(first, 5).value();
  EXPECT_EQ(misuse_of([&] { return try_at(4, 1); }), "enqueue: another commit has the LSN 5");
  EXPECT_NE(misuse_of([&] { return try_at(6, 0); }), "no misuse");
  EXPECT_FALSE(is_written);
  EXPECT_THROW(
      static_cast<void>(second.enqueue(Lsn{5}, 1, []() -> bool { throw std::bad_alloc(); })),
      std::bad_alloc);
  EXPECT_EQ(second.enqueue(Lsn{5}, 1, [] { return false; }).error().code, Error::kLogFailed);
  second.abort();
  manager.flushed(Lsn{6});
  EXPECT_EQ(undone, Xids{2});
}

TEST_F(Logged, CommitOfAFinishedXidIsReported) {
  auto kept = std::make_unique<Transaction>(prepared(0, 1));
  EXPECT_EQ(kept->prepared_record().error().code, Error::kCheckpointDue);
  log_checkpoint();
  kept->prepared_record().value();
  table.finish_aborted(kept->xids());
  EXPECT_EQ(misuse_of([&] { return enqueue(*kept, 1); }), "enqueue: xid 1 has finished");
}

TEST_F(Logged, CommitOutlivesItsObjectAndItsConnection) {
  for (std::uint64_t lsn = 1; lsn <= 3000; ++lsn) {
    {
      Transaction cancelled = prepared(0, static_cast<int>(lsn));
      ASSERT_TRUE(enqueue(cancelled, lsn));
      ASSERT_EQ(cancelled.await_commit(kNoWait), CommitStatus::kWaiting);
    }
    if (lsn % 2 == 0) connections.clear();
    if (lsn % 3 == 0) manager.flushed(Lsn{lsn});
  }
  EXPECT_TRUE(undone.empty() && is_at_rest() && manager.ssi().owners().empty());
}

TEST_F(Logged, CommitsThatFillTheSsiFailOnlyTheTransactionsBeforeTheFlush) {
  std::uint64_t lsn = 0;
  for (;;) {
    Transaction transaction = begin(0);
    if (put(transaction, static_cast<int>(lsn)) == WriteStatus::kSsiFull) break;
    ASSERT_TRUE(transaction.prepare() && enqueue(transaction, ++lsn));
  }
  EXPECT_EQ(lsn, 128U + 1024U);
  manager.flushed(Lsn{lsn});
  EXPECT_TRUE(begin(0).commit());
}

TEST(Replica, MarksEachAbortAndStopsWhileItsCommitLogNeedsASweep) {
  Whole replica({.table = following({}, {.max_running = 8}), .commit_log = {.capacity = 64}});
  auto follower = replica.follower();
  ASSERT_TRUE(follower.appear(3) && follower.abort({1}) &&
              follower.catch_up({.next_xid = 3}, [](Xid) {}));
  EXPECT_EQ(replica.commit_log().aborted_xids(), (Xids{1, 2}));
  EXPECT_EQ(error_of(follower.catch_up({.next_xid = 100, .running = {3}}, [](Xid) {})).second,
            "the commit log needs a sweep");
  replica.promote([](Xid) {});
  EXPECT_TRUE(replica.commit_log().aborted(3));
}

TEST_F(Logged, CommitThatIsFlushedBesideATerminatorHoldsUpNoSafeSnapshot) {
  {
    Transaction left = prepared(0, 1);
    ASSERT_TRUE(enqueue(left, 1));
  }
  Transaction idle = begin(1, kRepeatableRead);
  ASSERT_TRUE(write(idle, 2));
  idle.end_statement();
  manager.terminate(connection(1).id(),
                    [this](Xid) { std::jthread([this] { manager.flushed(Lsn{1}); }).join(); });
  EXPECT_TRUE(begin(2, kDeferrable).await_safe(kNoWait));
}

TEST_F(Logged, CommitThatWasWithdrawnBehindItsBackIsReported) {
  Transaction transaction = prepared(0, 1);
  enqueue(transaction, 1).value();
  manager.withdraw(Lsn{1});
  manager.flushed(Lsn{2});
  EXPECT_EQ(misuse_of([&] { return transaction.await_commit(kNoWait); }),
            "await_commit: the commit was withdrawn from the queue");
  transaction.abort();
  EXPECT_EQ(undone, Xids{1});
}

// Recovery may commit the pivot, so nobody may see `far` and miss the pivot.
TEST_F(Logged, CommitInDoubtAllowsNoReadOnlyAnomaly) {
  Transaction pivot = begin(0);
  read(pivot, 0);
  commit_at(1);
  ASSERT_TRUE(write(pivot, 2) && pivot.prepare() && enqueue(pivot, 2));
  manager.fail();
  ASSERT_EQ(pivot.await_commit(kNoWait), CommitStatus::kInDoubt);
  EXPECT_EQ(running_xids(table), Xids{2});
  for (const bool read_only : {true, false}) {
    Transaction later = begin(0, kSerializable, {.read_only = read_only});
    EXPECT_TRUE(read(later, 0) == 1 && read(later, 2) == 0 && !later.commit());
  }
  Transaction report = begin(0, kDeferrable);
  EXPECT_FALSE(report.await_safe(std::chrono::hours(1)) || report.await_safe(kNoWait));
  EXPECT_TRUE(report.failure() == WriteStatus::kLogFailed &&
              pivot.failure() == WriteStatus::kLogFailed);
}

TEST_F(Logged, CheckpointsComeOftenEnoughForAReplica) {
  Whole replica({.table = following({})});
  auto follower = replica.follower();
  int checkpoints = 0;
  for (std::uint64_t lsn = 1; table.next_xid() < 300'000; ++lsn) {
    for (int i = 0; i < 99; ++i) table.finish_aborted(table.begin().value());
    Transaction transaction = prepared(0, static_cast<int>(lsn));
    manager.log_checkpoint_if_due([&](const LogCheckpoint& checkpoint) {
      return ++checkpoints, follower.catch_up(checkpoint, [](Xid) {}).has_value();
    });
    ASSERT_TRUE(transaction.enqueue(Lsn{lsn - 1}, 1, [&] {
      return follower.commit(transaction.xids(), Lsn{lsn}).has_value();
    }));
    manager.flushed(Lsn{lsn});
  }
  EXPECT_EQ(checkpoints, 273);
}

TEST_F(Logged, ReplayStartsBeforeTheOldestUnfinishedTransaction) {
  const auto replay_from = [&] {
    return Transaction::begin_checkpoint(connection(2), Lsn{3})->replay_from;
  };
  EXPECT_EQ(replay_from(), Lsn{3});
  commit_at(10);
  EXPECT_EQ(replay_from(), Lsn{10});
  Transaction old = prepared(0, 1);
  for (const std::uint64_t lsn : {20U, 30U}) {
    commit_at(lsn);
    EXPECT_EQ(replay_from(), Lsn{10});
  }
  old.abort();
  EXPECT_EQ(replay_from(), Lsn{30});
}

TEST(Replica, TellsASerializableTransactionNotToRetryOrWait) {
  Engine<Whole> replica({.table = following({})});
  auto writer = replica.begin(0), reader = replica.begin(1, kSerializable, {.read_only = true});
  EXPECT_EQ(replica.put(writer, 1), WriteStatus::kFollower);
  EXPECT_EQ(reader.failure(), WriteStatus::kFollower);
  EXPECT_FALSE(reader.commit());
  EXPECT_EQ(reader.failure(), WriteStatus::kFollower);
  auto report = replica.begin(2, kDeferrable);
  EXPECT_FALSE(report.await_safe(kNoWait) || report.is_open() || report.await_safe(kNoWait));
  EXPECT_EQ(report.failure(), WriteStatus::kFollower);

  auto early = replica.begin(1), patient = replica.begin(2, kDeferrable);
  replica.manager.promote(replica.undo());
  EXPECT_EQ(early.failure(), WriteStatus::kRefused);
  early.abort();
  writer.abort();
  EXPECT_TRUE(patient.await_safe(kNoWait));
}

TEST_F(Logged, PromotionKeepsEachPreparedTransactionAndRefusesEarlierReaders) {
  Transaction first = prepared(0, 1), second = prepared(1, 2);
  log_checkpoint();
  const std::string record = first.prepared_record().value();
  Engine<Whole> replica({.table = following({})});
  replica.rows = rows;
  ASSERT_TRUE(replica.manager.follower().prepare(record) && replica.manager.follower().appear(2));
  Transaction early = replica.begin(0), plain = replica.begin(1, kReadCommitted);
  EXPECT_EQ(replica.put(plain, 3), WriteStatus::kFollower);
  EXPECT_EQ(Transaction::recover(replica.connection(2), record, nullptr).error().code,
            Error::kFollower);

  EXPECT_EQ(replica.manager.promote(replica.undo()), std::vector{record});
  EXPECT_EQ(replica.undone, Xids{2});
  EXPECT_FALSE(early.commit());
  EXPECT_EQ(replica.connection(0).conflict()->cause, FailureCause::kFollower);
  Transaction later = replica.begin(0);
  EXPECT_TRUE(replica.read(later, 1) == 0 && later.commit());
}

}  // namespace

}  // namespace mvcckit::transaction_tests

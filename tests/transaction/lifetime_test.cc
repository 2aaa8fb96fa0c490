// How a transaction begins, moves and ends.

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "mvcckit/census.h"
#include "tests/support/support.h"
#include "tests/transaction/engine.h"

namespace mvcckit::transaction_tests {

namespace {

class Life : public testing::Test, public Engine<> {};

TEST_F(Life, AbortsWhenItIsDestroyedEvenIfItHasMovedOrValidated) {
  for (const bool prepares : {false, true}) {
    {
      Transaction first = begin(0);
      ASSERT_TRUE(write(first, 1) && (!prepares || first.prepare()));
      const Transaction second = std::move(first);
      EXPECT_TRUE(second.is_open() && second.xids().size() == 1);
    }
    EXPECT_EQ(std::exchange(undone, {}).size(), 1U);
    EXPECT_TRUE(is_at_rest());
  }
}

TEST_F(Life, GoesOnWhileItsConnectionIsMovedOrDestroyed) {
  std::optional connection = manager.connect();
  Transaction transaction(*connection, kSerializable, undo());
  ASSERT_TRUE(write(transaction, 1));
  std::optional moved = std::move(connection);
  connection.reset();
  ASSERT_TRUE(write(transaction, 2));
  moved.reset();
  EXPECT_EQ(state_of(table).readers.size(), 1U);
  std::jthread([&] { EXPECT_TRUE(write(transaction, 3) && transaction.commit()); }).join();
  EXPECT_EQ(state_of(table).readers.size(), 0U);
}

// The sanitizer is the judge of the hand-over.
TEST_F(Life, ThatEndsOnAnotherThreadFreesItsConnectionOrIsReported) {
  for (int round = 0; round < 200; ++round) {
    std::optional<Transaction> mine;
    std::string misuse = "not yet";
    while (misuse != "no misuse")
      misuse = misuse_of([&] { return mine.emplace(begin(0)).is_open(); });
    std::jthread([task = *std::move(mine)]() mutable { EXPECT_TRUE(task.commit()); }).join();
  }
  const Transaction open = begin(0);
  EXPECT_EQ(misuse_of([&] { return begin(0, kReadCommitted); }),
            "a connection has one transaction at a time");
}

TEST_F(Life, ThatIsRefusedHasAbortedAndItsConnectionSaysWhy) {
  Transaction a = begin(0, kSerializable, {.name = 1}), b = begin(1, kSerializable, {.name = 2});
  EXPECT_EQ(read(a, 2) + read(b, 1), 0U);
  ASSERT_TRUE(write(a, 1) && write(b, 2) && a.commit());
  EXPECT_FALSE(b.commit() || b.is_open());
  EXPECT_EQ(b.failure(), WriteStatus::kRefused);
  EXPECT_EQ(connection(1).conflict().value().in.reader, 1U);
  EXPECT_TRUE(rows[2].empty());
}

TEST_F(Life, HasWorkersThatSeeItsWritesAndReadForIt) {
  Transaction leader = begin(0), other = begin(1);
  EXPECT_EQ(read(other, 1), 0U);
  ASSERT_TRUE(write(leader, 1) && write(other, 2) && other.commit());
  std::jthread([this, worker = leader.add_worker().value()]() mutable {
    EXPECT_TRUE(read(worker, 1) != 0 && read(worker, 2) == 0);
  }).join();
  EXPECT_TRUE(leader.is_refused());
  EXPECT_FALSE(leader.commit());
}

TEST_F(Life, BeginsOnAnExportAtALevelThatTheExporterAllows) {
  Transaction exporter = begin(0, kRepeatableRead);
  const Transaction::Export from = exporter.export_start();
  Transaction writer = begin(1);
  ASSERT_TRUE(write(writer, 1) && writer.commit());
  EXPECT_EQ(error_of(Transaction::begin_at(connection(1), kSerializable, from, undo())).second,
            "the exporter is not serializable");
  auto importer = Transaction::begin_at(connection(1), kRepeatableRead, from, undo());
  EXPECT_EQ(read(*importer, 1), 0U);
}

// A session that is only given the imported snapshot does not know when that was taken, and a
// census may have dropped the version of an earlier writer.
TEST_F(Life, OfASessionOnAnImportedSnapshotEndsAtAnyMissedWriter) {
  auto reader = table.open_reader().value();
  auto session = manager.ssi().open_session().value();
  const auto exported = reader.snapshot();
  const auto commit = [&](int key) {
    Transaction writer = begin(0);
    EXPECT_TRUE(write(writer, key) && writer.commit());
  };
  for (int key = 0; key < 10'000; ++key) commit(key);
  manager.ssi().sweep();
  for (const int key : {0, -1}) {
    const auto imported = session.begin(
        {}, [&] { return import_snapshot(table, reader, export_snapshot(table, exported)); });
    if (key == -1) commit(key);
    EXPECT_FALSE(session.missed(rows[key][0].xid, kRows, key));
    EXPECT_EQ(session.conflict().value().cause, FailureCause::kStaleSnapshot);
    session.abort();
  }
}

TEST_F(Life, OfADeferrableTransactionBeginsByPollingBesideEndlessWriters) {
  std::optional<Transaction> writer(begin(1));
  table.finish(table.begin().value());
  Transaction report = begin(0, kDeferrable);
  EXPECT_FALSE(report.await_safe(kNoWait));
  EXPECT_NE(misuse_of([&] { return read(report, 1); }), "no misuse");
  Transaction overlapping = begin(2);
  ASSERT_TRUE(write(*writer, 1) && writer->commit());
  EXPECT_TRUE(report.await_safe(kNoWait));
  EXPECT_TRUE(read(report, 1) == 0 && report.commit());
}

TEST_F(Life, OfADeferrableTransactionBeginsAgainOnAnUnsafeSnapshot) {
  Transaction pivot = begin(1), far = begin(2);
  read(pivot, 1);
  ASSERT_TRUE(write(far, 1) && far.commit() && write(pivot, 2));
  Transaction report = begin(0, kDeferrable);
  ASSERT_TRUE(pivot.commit() && report.await_safe(kNoWait));
  EXPECT_NE(read(report, 2), 0U);
}

TEST_F(Life, ThatHasAbortedSaysSo) {
  Transaction transaction = begin(0);
  transaction.abort();
  EXPECT_EQ(transaction.failure(), WriteStatus::kAborted);
}

TEST_F(Life, ReportsMisuse) {
  Transaction transaction = begin(0, kSerializable, {.read_only = true});
  EXPECT_EQ(misuse_of([&] { return write(transaction, 1); }),
            "write: the transaction is read-only");
  EXPECT_EQ(misuse_of([&] { return transaction.prepared_record(); }),
            "prepared_record: the transaction has not prepared, or is enqueued");
  EXPECT_EQ(misuse_of([&] { return Transaction(connection(1), kReadCommitted, nullptr); }),
            "a transaction that may write needs an undo");
  transaction.abort();

  EXPECT_EQ(misuse_of([&] { return read(transaction, 1); }),
            "a transaction was used outside a statement, or after it had prepared or ended");
  EXPECT_EQ(misuse_of([&] { return transaction.commit(); }),
            "a transaction was used after it had ended");
  EXPECT_EQ(misuse_of([&] { Census().take(table, kNoSsi); }),
            "Census: the table has serializable transactions; pass its manager or SSI");
}

}  // namespace

}  // namespace mvcckit::transaction_tests

#include "mvcckit/scoped_transaction.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>

#include "mvcckit/commit_queue.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/follower.h"
#include "mvcckit/transaction_table.h"
#include "tests/support/support.h"

namespace mvcckit::scoped_transaction_test {
namespace {

using Xids = std::vector<std::uint64_t>;

constexpr RelationId kRows{1};

// Its rows have no values, so a read gives the xid of the version that it sees.
template <class Table = TransactionTable<>>
struct Engine {
  using Transaction = ScopedTransaction<Table, int>;

  explicit Engine(const TableOptions& options = {}) : table(options) {
    while (sessions.size() < 3) sessions.push_back(ssi.open_session().value());
  }

  auto undo() {
    return [this](std::uint64_t xid) {
      EXPECT_TRUE(table.is_running(xid));
      undone.push_back(xid);
      for (auto& [key, versions] : rows) std::erase(versions, xid);
    };
  }

  Transaction begin(std::size_t session, const TransactionOptions& options = {}) {
    return {table, reader, sessions[session], undo(), options};
  }

  std::uint64_t read(auto& transaction, int key) {
    transaction.lock_tuple(kRows, key);
    const Xids& versions = rows[key];
    const auto seen = std::find_if(versions.rbegin(), versions.rend(),
                                   [&](auto xid) { return transaction.sees(xid, kRows, key); });
    return seen == versions.rend() ? 0 : *seen;
  }

  WriteStatus put(Transaction& transaction, int key) {
    return transaction.write(kRows, key, kNoPage,
                             [&](std::uint64_t xid) { return rows[key].push_back(xid), true; });
  }
  bool write(Transaction& transaction, int key) {
    return put(transaction, key) == WriteStatus::kOk;
  }

  Table table;
  typename Table::Reader reader = table.open_reader().value();
  Ssi<int> ssi;
  std::vector<Ssi<int>::Session> sessions;
  std::map<int, Xids> rows;
  Xids undone;
};

class Scoped : public testing::Test, public Engine<> {};

TEST_F(Scoped, AbortsWhenItIsDestroyedEvenIfItHasMovedOrPrepared) {
  for (const bool prepares : {false, true}) {
    {
      Transaction first = begin(0);
      ASSERT_TRUE(write(first, 1) && (!prepares || first.prepare()));
      const Transaction second = std::move(first);
      EXPECT_TRUE(second.is_open() && second.xids().size() == 1);
    }
    EXPECT_EQ(std::exchange(undone, {}).size(), 1U);
    EXPECT_EQ(table.advance_horizon(), table.next_xid());
    EXPECT_EQ(ssi.sweep(), 0U);
  }
}

TEST_F(Scoped, ThatIsRefusedHasAbortedAndItsSessionSaysWhy) {
  Transaction a = begin(0, {.name = 1}), b = begin(1, {.name = 2});
  EXPECT_EQ(read(a, 2) + read(b, 1), 0U);
  ASSERT_TRUE(write(a, 1) && write(b, 2) && a.commit());
  EXPECT_FALSE(b.commit() || b.is_open());
  EXPECT_EQ(sessions[1].conflict().value().in.reader, 1U);
  EXPECT_EQ(rows[2], Xids{});
}

TEST_F(Scoped, RollsBackToASavepointAgainAndAgain) {
  Transaction transaction = begin(0);
  ASSERT_TRUE(write(transaction, 1));
  const std::uint64_t kept = read(transaction, 1);
  const Savepoint outer = transaction.savepoint();
  for (int round = 0; round < 2; ++round) {
    ASSERT_TRUE(write(transaction, 1));
    const std::uint64_t first = read(transaction, 1);
    static_cast<void>(transaction.savepoint());
    ASSERT_TRUE(write(transaction, 2));
    const std::uint64_t second = read(transaction, 2);
    transaction.roll_back_to(outer);
    EXPECT_EQ(std::exchange(undone, {}), (Xids{second, first}));
    EXPECT_EQ(read(transaction, 1), kept);
  }
  ASSERT_TRUE(write(transaction, 3) && transaction.commit());
  Transaction later = begin(0);
  EXPECT_TRUE(read(later, 1) == kept && read(later, 2) == 0 && read(later, 3) > kept);
}

TEST_F(Scoped, CannotCommitOnceAWriteHasThrown) {
  Transaction transaction(table, reader.snapshot(), undo());
  const auto fail = [](std::uint64_t) -> bool { throw std::bad_alloc(); };
  EXPECT_THROW(static_cast<void>(transaction.write(kRows, fail)), std::bad_alloc);
  EXPECT_FALSE(write(transaction, 1) || transaction.commit());
  EXPECT_EQ(undone.size(), 1U);
}

TEST_F(Scoped, GoesOnOnceAFullTableHasRoom) {
  Engine<> small({.max_running = 1});
  Transaction a = small.begin(0), b = small.begin(1);
  ASSERT_TRUE(small.write(a, 1));
  EXPECT_EQ(small.put(b, 2), WriteStatus::kFull);
  EXPECT_TRUE(a.commit() && small.write(b, 2) && b.commit());
}

TEST_F(Scoped, OnACsnTableHasOneCsnForAllOfItsXids) {
  Engine<CsnTable<>> engine;
  auto transaction = engine.begin(0);
  ASSERT_TRUE(engine.write(transaction, 1));
  static_cast<void>(transaction.savepoint());
  ASSERT_TRUE(engine.write(transaction, 2) && transaction.commit());
  EXPECT_NE(transaction.csn(), kNoCsn);
  EXPECT_EQ(transaction.csn(), engine.reader.snapshot()->csn());
}

TEST_F(Scoped, HasWorkersThatSeeItsWritesAndReadForIt) {
  Transaction leader = begin(0), other = begin(1);
  EXPECT_EQ(read(other, 1), 0U);
  ASSERT_TRUE(write(leader, 1) && write(other, 2) && other.commit());
  std::jthread([this, worker = leader.add_worker().value()]() mutable {
    EXPECT_TRUE(read(worker, 1) != 0 && read(worker, 2) == 0);
  }).join();
  EXPECT_TRUE(leader.is_refused());
  EXPECT_FALSE(leader.commit());
}

// A session that is only given the imported snapshot does not know when that was taken.
TEST_F(Scoped, OnAnImportedSnapshotHasTheExportersStartOrIsRefused) {
  Transaction exporter(table, reader.snapshot(), undo());
  const Transaction::Export from = exporter.export_start();
  EXPECT_EQ(error_of(Transaction::begin_at(table, reader, sessions[0], from, undo())).second,
            "the exporter is not serializable");
  for (int key = 0; key < 10'000; ++key) {
    Transaction writer = begin(0);
    ASSERT_TRUE(write(writer, key) && writer.commit());
  }
  ssi.sweep();
  const auto imported =
      sessions[1].begin({}, [&] { return import_snapshot(table, reader, from.snapshot); });
  EXPECT_FALSE(imported.value()->had_finished(rows[0][0]));
  EXPECT_FALSE(sessions[1].missed(rows[0][0], kRows, 0));
  EXPECT_EQ(sessions[1].conflict().value().cause, FailureCause::kStaleSnapshot);
}

// A census may have dropped the version of a writer from before `begin`, below the one missed.
TEST_F(Scoped, OnAnImportedSnapshotIsRefusedEvenForAWriterThatBeganLater) {
  const auto exported = reader.snapshot();
  const auto imported = sessions[1].begin(
      {}, [&] { return import_snapshot(table, reader, export_snapshot(table, exported)); });
  Transaction writer = begin(0);
  ASSERT_TRUE(imported && write(writer, 1) && writer.commit());
  EXPECT_FALSE(sessions[1].missed(rows[1][0], kRows, 1));
  EXPECT_EQ(sessions[1].conflict().value().cause, FailureCause::kStaleSnapshot);
}

template <class Table>
void expect_the_worst_of_an_xid_in_doubt() {
  Engine<Table> engine({.first_xid = 10, .in_doubt = {7}});
  engine.rows[1] = {7};
  for (const bool read_only : {false, true}) {
    auto transaction = engine.begin(0, {.read_only = read_only});
    EXPECT_TRUE(engine.read(transaction, 2) == 0 && !transaction.is_refused());
    EXPECT_TRUE(engine.read(transaction, 1) == 0 && !transaction.commit());
  }
  EXPECT_EQ(engine.ssi.counters().failures(FailureCause::kInDoubt), 2U);
  engine.table.finish(7);
  auto transaction = engine.begin(0, {.read_only = true});
  EXPECT_TRUE(engine.read(transaction, 1) == 7 && transaction.commit());
}

TEST_F(Scoped, ExpectsTheWorstOfAnXidInDoubtThatWasNotRecovered) {
  expect_the_worst_of_an_xid_in_doubt<TransactionTable<>>();
  expect_the_worst_of_an_xid_in_doubt<CsnTable<>>();
}

TEST_F(Scoped, IsRecoveredOnlyWhereItsXidsAreInDoubt) {
  Transaction prepared = begin(0);
  ASSERT_TRUE(write(prepared, 1) && prepared.prepare());
  const std::string record = prepared.prepared_record();
  const std::uint64_t xid = prepared.xids()[0];

  Engine<> wrong({.first_xid = xid + 1});
  EXPECT_EQ(error_of(Transaction::recover(wrong.table, wrong.sessions[0], record, undo())).second,
            "the record's xid " + std::to_string(xid) + " is not in doubt");
  Engine<> after({.first_xid = xid + 1, .in_doubt = {xid}});
  after.rows = rows;
  auto recovered = Transaction::recover(after.table, after.sessions[0], record, after.undo());
  Transaction beside = after.begin(1);
  EXPECT_TRUE(after.read(beside, 1) == 0 && beside.commit());
  ASSERT_TRUE(recovered.value().commit());
  Transaction later = after.begin(0);
  EXPECT_EQ(after.read(later, 1), xid);
}

TEST_F(Scoped, ThatHasPreparedCanOutliveItsConnectionOrBeLeftInDoubt) {
  for (const bool commits : {true, false}) {
    auto session = std::make_unique<Ssi<int>::Session>(ssi.open_session().value());
    Transaction prepared(table, reader, *session, undo());
    ASSERT_TRUE(write(prepared, 1) && prepared.prepare());
    prepared.keep_session();
    session.reset();
    if (!commits) prepared.leave_in_doubt();
    EXPECT_TRUE(!commits || prepared.commit());
    EXPECT_EQ(table.is_running(rows[1].back()), !commits);
  }
  EXPECT_EQ(undone, Xids{});
}

class ScopedWithALog : public testing::Test, public Engine<CsnTable<>> {
 protected:
  static constexpr std::chrono::seconds kNoWait{0};

  ScopedWithALog() : Engine({.last_lsn = Lsn{0}}) {}

  static bool wrote() { return true; }

  CommitQueue<> queue{{.capacity = 8}};
};

TEST_F(ScopedWithALog, CommitsOnlyThroughTheQueueAndStillRefusesWriteSkew) {
  Transaction first = begin(0), second = begin(1);
  read(first, 1), read(second, 2);
  ASSERT_TRUE(write(first, 2) && write(second, 1) && first.prepare());
  EXPECT_EQ(misuse_of([&] { return first.commit(); }),
            "commit: the table follows a log; use enqueue and await_commit");
  first.enqueue(queue, Lsn{8}, wrote).value();
  EXPECT_EQ(first.await_commit(kNoWait), CommitStatus::kWaiting);
  EXPECT_FALSE(second.prepare());
  queue.flushed(table, Lsn{9});
  EXPECT_EQ(first.await_commit(kNoWait), CommitStatus::kCommitted);
  EXPECT_EQ(first.csn(), csn_at(Lsn{8}));
  Transaction later = begin(0);
  EXPECT_EQ(read(later, 2), 1U);
  EXPECT_TRUE(later.commit());
}

TEST_F(ScopedWithALog, CanAbortOnlyUntilItsRecordIsWritten) {
  Transaction unwritten = begin(0), written = begin(1), in_doubt = begin(2);
  ASSERT_TRUE(write(unwritten, 1) && write(written, 2) && write(in_doubt, 3));
  ASSERT_TRUE(unwritten.prepare() && written.prepare() && in_doubt.prepare());
  EXPECT_THROW(
      static_cast<void>(unwritten.enqueue(queue, Lsn{1}, []() -> bool { throw std::bad_alloc(); })),
      std::bad_alloc);
  EXPECT_EQ(unwritten.enqueue(queue, Lsn{1}, [] { return false; }).error().code, Error::kLogFailed);
  unwritten.abort();
  written.enqueue(queue, Lsn{1}, wrote).value();
  in_doubt.enqueue(queue, Lsn{2}, wrote).value();
  queue.flushed(table, Lsn{1});
  queue.fail();
  written.abort();
  in_doubt.abort();
  EXPECT_EQ(undone, Xids{1});
  EXPECT_EQ(running_xids(table), Xids{3});
}

TEST_F(ScopedWithALog, ReportsACommitThatWasWithdrawnBehindItsBack) {
  Transaction transaction = begin(0);
  ASSERT_TRUE(write(transaction, 1) && transaction.prepare());
  transaction.enqueue(queue, Lsn{1}, wrote).value();
  queue.withdraw(Lsn{1});
  queue.flushed(table, Lsn{2});
  EXPECT_EQ(misuse_of([&] { return transaction.await_commit(kNoWait); }),
            "await_commit: the commit was withdrawn from the queue");
  transaction.abort();
  EXPECT_EQ(undone, Xids{1});
}

// Recovery may commit the pivot, so nobody may see `far` and miss the pivot.
TEST_F(ScopedWithALog, RefusesTheReadOnlyAnomalyThroughACommitInDoubt) {
  Transaction pivot = begin(0), far = begin(1);
  read(pivot, 1);
  ASSERT_TRUE(write(far, 1) && far.prepare() && far.enqueue(queue, Lsn{1}, wrote));
  queue.flushed(table, Lsn{1});
  ASSERT_EQ(far.await_commit(kNoWait), CommitStatus::kCommitted);
  ASSERT_TRUE(write(pivot, 2) && pivot.prepare() && pivot.enqueue(queue, Lsn{2}, wrote));
  Transaction earlier = begin(1, {.read_only = true});
  queue.fail();
  ASSERT_EQ(pivot.await_commit(kNoWait), CommitStatus::kInDoubt);
  EXPECT_TRUE(read(earlier, 1) == 1 && read(earlier, 2) == 0 && !earlier.commit());
  for (const bool read_only : {true, false}) {
    Transaction later = begin(0, {.read_only = read_only});
    EXPECT_TRUE(read(later, 1) == 1 && read(later, 2) == 0 && !later.commit());
    EXPECT_EQ(sessions[0].conflict()->cause, FailureCause::kLeftInDoubt);
  }
  Transaction elsewhere = begin(0, {.read_only = true}), writer = begin(1);
  EXPECT_TRUE(read(elsewhere, 1) == 1 && elsewhere.commit());
  EXPECT_TRUE(write(writer, 3) && !writer.prepare());
  EXPECT_FALSE(Transaction::begin_deferrable(table, reader, sessions[0], std::chrono::hours(1)));
}

TEST_F(Scoped, CanBeRecoveredOnAFollowerThatHasRefusedTransactions) {
  Transaction prepared = begin(0);
  read(prepared, 2);
  ASSERT_TRUE(write(prepared, 1) && prepared.prepare());

  Engine<> replica(following({}));
  Follower follower(replica.table);
  follower.appear(1).value();
  replica.rows = rows;
  for (int i = 0; i < 100; ++i) EXPECT_FALSE(replica.begin(0, {.read_only = i % 2 == 0}).commit());
  const Transaction open = replica.begin(1);
  const auto recovered = Transaction::recover(replica.table, replica.sessions[2],
                                              prepared.prepared_record(), replica.undo());
  follower.promote(recovered.value().xids(), replica.undo());
  Transaction later = replica.begin(0);
  EXPECT_TRUE(replica.read(later, 1) == 0 && !later.commit());
}

TEST_F(Scoped, ThatIsRecoveredForAPromotionThatIsCalledOffIsLeftToThePrimary) {
  Transaction prepared = begin(0);
  ASSERT_TRUE(write(prepared, 1) && prepared.prepare());

  Engine<> replica(following({}));
  Follower follower(replica.table);
  follower.appear(1).value();
  replica.rows = rows;
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_TRUE(Transaction::recover(replica.table, replica.sessions[0], prepared.prepared_record(),
                                     replica.undo()));
  }
  ASSERT_TRUE(follower.commit({1}, Lsn{5}));
  follower.promote({}, replica.undo());
  Transaction later = replica.begin(0);
  EXPECT_TRUE(replica.read(later, 1) == 1 && replica.write(later, 1) && later.prepare());
}

TEST(ScopedAfterPromotion, RefusesWhoeverMayHaveMissedTheOldPrimarysWriters) {
  Engine<CsnTable<>> engine(following({}));
  Follower follower(engine.table);
  auto early = engine.begin(1);
  engine.read(early, 1);
  follower.appear(7).value();
  engine.rows[1] = {7};
  follower.promote(Xids{7}, [](std::uint64_t /*xid*/) {});
  EXPECT_FALSE(engine.write(early, 2) || early.commit());
  EXPECT_EQ(engine.sessions[1].conflict()->cause, FailureCause::kFollower);
  auto transaction = engine.begin(0);
  engine.read(transaction, 1);
  EXPECT_FALSE(transaction.commit());
  EXPECT_EQ(engine.sessions[0].conflict()->cause, FailureCause::kInDoubt);
}

TEST_F(Scoped, ReportsMisuse) {
  Transaction other = begin(1);
  ASSERT_TRUE(write(other, 1));
  EXPECT_EQ(misuse_of([&] { begin(0).roll_back_to(other.savepoint()); }),
            "roll_back_to: the savepoint is another transaction's, or was rolled back");
  EXPECT_EQ(misuse_of([&] { other.leave_in_doubt(); }),
            "leave_in_doubt: the transaction has not prepared");
  Transaction transaction = begin(0, {.read_only = true});
  EXPECT_EQ(misuse_of([&] { return write(transaction, 1); }),
            "write: the transaction is read-only");
  EXPECT_EQ(misuse_of([&] { transaction.set_snapshot(reader.snapshot()); }),
            "set_snapshot: the transaction is serializable");
  EXPECT_EQ(misuse_of([&] { return begin(0); }),
            "a session was used after it had been moved from, or lent to a transaction");
  EXPECT_EQ(misuse_of([&] { return Transaction(table, reader.snapshot(), nullptr); }),
            "a transaction that may write needs an undo");
  TransactionTable<> foreign;
  EXPECT_EQ(misuse_of([&] { return Transaction(foreign, reader, sessions[2], undo()); }),
            "ScopedTransaction: the snapshot belongs to another table");
  ASSERT_TRUE(transaction.commit());
  EXPECT_EQ(misuse_of([&] { return read(transaction, 1); }),
            "a transaction was used after it had prepared or ended");
}

}  // namespace
}  // namespace mvcckit::scoped_transaction_test

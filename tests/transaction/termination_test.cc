// Transactions that others end: stuck ones, and those of a dead process.

#include <chrono>
#include <csignal>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "tests/support/processes.h"
#include "tests/support/support.h"
#include "tests/transaction/engine.h"

namespace mvcckit::transaction_tests {

namespace {

class Stuck : public testing::Test, public Engine<> {
 protected:
  Termination terminate(std::size_t index) {
    return manager.terminate(connection(index).id(), undo());
  }
};

TEST_F(Stuck, AndIdleTransactionHoldsNothingAndCannotCommit) {
  for (const Isolation isolation : {kReadCommitted, kRepeatableRead, kSerializable}) {
    Transaction idle = begin(0, isolation);
    read(idle, 3);
    ASSERT_TRUE(write(idle, 1));
    static_cast<void>(idle.savepoint());
    ASSERT_TRUE(write(idle, 2));
    const Xids xids(idle.xids().rbegin(), idle.xids().rend());
    idle.end_statement();
    EXPECT_EQ(manager.holder_of(xids[0]), connection(0).id());
    EXPECT_EQ(terminate(0), Termination::kEnded);
    EXPECT_EQ(terminate(0), Termination::kNoTransaction);
    EXPECT_TRUE(is_at_rest() && state_of(table).readers.empty());
    EXPECT_FALSE(idle.is_open() || connection(0).is_open());

    Transaction heir = begin(1);
    ASSERT_TRUE(write(heir, 1));
    EXPECT_FALSE(idle.begin_statement() || read(idle, 1) != 0 || write(idle, 4) || idle.commit());
    EXPECT_EQ(std::exchange(undone, {}), xids);
    EXPECT_EQ(begin(0).failure(), WriteStatus::kTerminated);
    EXPECT_FALSE(begin(0).snapshot().had_finished(1) || begin(0).add_worker() ||
                 begin(0).export_start().start);
    EXPECT_TRUE(heir.commit());
    connections.clear();
  }
}

TEST_F(Stuck, TransactionInAStatementReadsOnAndThenEndsItself) {
  for (const bool commits : {false, true}) {
    Transaction busy = begin(0);
    ASSERT_TRUE(write(busy, 1));
    EXPECT_EQ(terminate(0), Termination::kAsked);
    EXPECT_NE(read(busy, 1), 0U);
    EXPECT_EQ(busy.failure(), WriteStatus::kTerminated);
    commits ? void(busy.commit()) : busy.end_statement();
    EXPECT_TRUE(rows[1].empty() && is_at_rest() && !connection(0).is_open());
    EXPECT_EQ(put(busy, 2), WriteStatus::kTerminated);
    connections.clear();
  }
}

TEST_F(Stuck, TransactionIsSparedWhileItHasAWorkerOrOnceItHasPrepared) {
  EXPECT_EQ(terminate(0), Termination::kNoTransaction);
  Transaction leader = begin(0), prepared = begin(1);
  ASSERT_TRUE(write(prepared, 1) && prepared.prepare());
  EXPECT_EQ(terminate(1), Termination::kPrepared);
  EXPECT_TRUE(prepared.commit());
  std::optional worker = leader.add_worker();
  leader.end_statement();
  EXPECT_EQ(terminate(0), Termination::kAsked);
  EXPECT_EQ(read(*worker, 1), 0U);
  worker.reset();
  EXPECT_FALSE(leader.begin_statement());
}

TEST_F(Stuck, TransactionThatHasHadAWorkerLeavesTheNextSessionAlone) {
  Transaction victim = begin(0), far = begin(1), near = begin(2);
  read(near, 1);
  ASSERT_TRUE(write(victim, 1) && write(far, 2) && far.commit() && write(near, 3) && near.commit());
  {
    auto worker = victim.add_worker().value();
    read(worker, 2);
  }
  victim.end_statement();
  ASSERT_EQ(terminate(0), Termination::kEnded);
  const std::uint64_t failures = manager.ssi().counters().failures();
  EXPECT_TRUE(victim.is_refused());
  EXPECT_EQ(manager.ssi().counters().failures(), failures);
}

TEST_F(Stuck, DeferrableTransactionStopsWaiting) {
  const Transaction writer = begin(1);
  table.finish(table.begin().value());
  Transaction report = begin(0, kDeferrable);
  const std::jthread monitor([this, id = connection(0).id()] {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    manager.terminate(id, undo());
  });
  EXPECT_FALSE(report.await_safe(std::chrono::hours(1)) || report.is_open());
}

TEST_F(Stuck, ConnectionDoesNotTakeAnEarlierPreparedTransactionAlong) {
  {
    Transaction left = begin(0);
    ASSERT_TRUE(write(left, 1));
    static_cast<void>(left.savepoint());
    ASSERT_TRUE(write(left, 2) && left.prepare() && left.prepared_record());
  }
  Transaction idle = begin(0);
  ASSERT_TRUE(write(idle, 3));
  idle.end_statement();
  EXPECT_EQ(manager.holder_of(2), std::nullopt);
  EXPECT_EQ(terminate(0), Termination::kEnded);
  EXPECT_EQ(running_xids(table), (Xids{1, 2}));
}

TEST_F(Stuck, OwnerThatIsReclaimedAliveLeavesTheSlotsNextConnectionAlone) {
  for (const bool commits : {false, true}) {
    auto zombie = manager.connect(Owner{5}).value();
    std::optional<Transaction> late(std::in_place, zombie, kRepeatableRead, undo());
    ASSERT_TRUE(write(*late, 1) && manager.reclaim(Owner{5}, undo()));
    Transaction heir = begin(0);
    ASSERT_TRUE(write(heir, 1));
    heir.end_statement();
    EXPECT_FALSE(commits && late->commit());
    late.reset();
    EXPECT_TRUE(heir.commit());
    connections.clear();
  }
}

class Dead : public testing::Test {
 protected:
  static constexpr Owner kChild{7};

  // Another process writes row 1, calls `last_step` and dies.
  void die_after(auto last_step) {
    Child child([&] {
      const auto view = shared.attach();
      auto connection = view->connect(kChild).value();
      Whole::Transaction transaction(connection, kSerializable, nullptr);
      view->log_checkpoint_if_due([](const LogCheckpoint& /*checkpoint*/) { return true; });
      if (transaction.write(kRows, 1, kNoPage, [](Xid) { return true; }) != WriteStatus::kOk)
        return 1;
      last_step(transaction);
      return raise(SIGKILL);
    });
    ASSERT_EQ(child.wait(), Child::kKilled);
    ASSERT_EQ(shared->owners(), std::vector{kChild});
  }

  bool is_at_rest() {
    return shared->owners().empty() && shared->ssi().owners().empty() &&
           shared->table().advance_horizon() == shared->table().next_xid();
  }

  static constexpr auto kEnqueue = [](Whole::Transaction& transaction) {
    if (transaction.prepare()) transaction.enqueue(Lsn{0}, 8, [] { return true; }).value();
  };

  SharedPart<Whole> shared{{.table = {.max_running = 64, .last_lsn = Lsn{0}},
                            .locks = {.memory_budget = 1 << 20},
                            .commit_log = {.capacity = 640}}};
};

TEST_F(Dead, ProcessHoldsNothingAfterOneCall) {
  die_after([](auto& /*transaction*/) {});
  EXPECT_TRUE(shared->reclaim(kChild));
  EXPECT_TRUE(is_at_rest() && shared->commit_log().aborted(1));
}

TEST_F(Dead, ProcessLeavesItsPreparedTransactionForAnotherToDecide) {
  die_after(
      [](auto& transaction) { return transaction.prepare() && transaction.prepared_record(); });
  EXPECT_TRUE(shared->reclaim(kChild));
  {
    auto connection = shared->connect().value();
    auto found = Whole::Transaction::recover(connection, shared->prepared().at(0), nullptr).value();
    EXPECT_TRUE(found.abort_prepared([] { return true; }));
  }
  EXPECT_TRUE(is_at_rest() && shared->prepared().empty());
}

TEST_F(Dead, ProcessCommitsWithTheFlushUnlessItsCommitIsWithdrawn) {
  for (const bool is_written : {false, true}) {
    die_after(kEnqueue);
    EXPECT_FALSE(shared->reclaim(kChild));
    is_written ? shared->flushed(Lsn{8}) : shared->withdraw(Lsn{8});
    EXPECT_TRUE(shared->reclaim(kChild) && is_at_rest());
  }
  EXPECT_EQ(shared->commit_log().aborted_xids(), Xids{1});
}

TEST_F(Dead, OrStoppedProcessIsTerminatedWhileItIsIdle) {
  die_after([](auto& transaction) { transaction.end_statement(); });
  EXPECT_EQ(shared->terminate(shared->holder_of(1).value()), Termination::kEnded);
  EXPECT_TRUE(is_at_rest());
}

TEST_F(Dead, ManagerIsAttachedOnlyWithAllOfItsParts) {
  using Less = TransactionManager<CsnTable<>, CommitLog<>, CommitQueue<>>;
  const auto attached = attach_to<Less>(
      shared.file().map(), {.table = {.max_running = 64}, .commit_log = {.capacity = 640}});
  EXPECT_EQ(error_of(attached).second,
            "the code for the kinds of the parts is 15 in the memory, but 13 here");
  EXPECT_EQ(create_in<Less>(shared.file().map(), {.table = {.in_doubt = {5}}}).error().code,
            Error::kBadRecord);
}

}  // namespace

}  // namespace mvcckit::transaction_tests

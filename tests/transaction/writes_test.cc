// Failed writes, savepoints, and waits for a row.

#include <chrono>
#include <future>
#include <new>
#include <optional>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

#include "tests/support/support.h"
#include "tests/transaction/engine.h"

namespace mvcckit::transaction_tests {

namespace {

using namespace std::chrono_literals;

class Writes : public testing::Test, public Engine<> {};

TEST_F(Writes, ThatFailStopTheCommitUnlessTheyAreRepeatedOrRolledBack) {
  const auto decline = [](Xid) { return false; };
  for (const int remedy : {0, 1, 2, 3}) {
    Transaction transaction = begin(0);
    ASSERT_TRUE(write(transaction, 1));
    const Savepoint before = transaction.savepoint();
    EXPECT_EQ(transaction.write(kRows, decline), WriteStatus::kDeclined);
    EXPECT_EQ(put(transaction, 2), WriteStatus::kFailedBefore);
    transaction.roll_back_to(transaction.savepoint());  // It is too late to help.
    if (remedy == 1) transaction.roll_back_to(before);
    if (remedy >= 2) transaction.repeat_write();
    if (remedy == 2) {
      EXPECT_TRUE(write(transaction, 2));
    }
    EXPECT_EQ(transaction.commit(), remedy == 1 || remedy == 2) << remedy;
  }
}

TEST_F(Writes, ThatThrowStopTheCommit) {
  Transaction transaction = begin(0, kRepeatableRead);
  const auto fail = [](Xid) -> bool { throw std::bad_alloc(); };
  EXPECT_THROW(static_cast<void>(transaction.write(kRows, fail)), std::bad_alloc);
  EXPECT_FALSE(write(transaction, 1) || transaction.commit());
  EXPECT_EQ(undone.size(), 1U);
}

TEST(Limits, OfTheTableStopACommitUntilTheWriteIsRepeated) {
  Engine<> small({.table = {.max_running = 1}});
  auto a = small.begin(0), b = small.begin(1), c = small.begin(2);
  ASSERT_TRUE(small.write(a, 1));
  EXPECT_EQ(small.put(b, 2), WriteStatus::kTableFull);
  EXPECT_EQ(small.put(c, 2), WriteStatus::kTableFull);
  EXPECT_TRUE(a.commit() && !c.commit());
  b.repeat_write();
  EXPECT_TRUE(small.write(b, 2) && b.commit());
}

TEST(Limits, OfTheCommitLogRefuseWritesUntilASweep) {
  Engine<Whole> engine({.table = {.max_running = 4}, .commit_log = {.capacity = 64}});
  WriteStatus status{};
  for (int i = 0; i < 5000; ++i) {
    Whole::Transaction transaction(engine.connection(0), kRepeatableRead, nullptr);
    status = engine.put(transaction, i);
  }
  EXPECT_EQ(status, WriteStatus::kCommitLogFull);
  engine.manager.sweep([&] { engine.rows.clear(); });
  auto transaction = engine.begin(0);
  EXPECT_TRUE(engine.write(transaction, 1));
}

TEST_F(Writes, RollBackToASavepointAgainAndAgain) {
  Transaction transaction = begin(0);
  ASSERT_TRUE(write(transaction, 1));
  const Xid kept = read(transaction, 1);
  const Savepoint outer = transaction.savepoint();
  for (int round = 0; round < 2; ++round) {
    ASSERT_TRUE(write(transaction, 1));
    const Xid first = read(transaction, 1);
    transaction.release(transaction.savepoint());
    ASSERT_TRUE(write(transaction, 2));
    EXPECT_EQ(read(transaction, 2), first);
    static_cast<void>(transaction.savepoint());
    ASSERT_TRUE(write(transaction, 2));
    const Xid second = read(transaction, 2);
    transaction.roll_back_to(outer);
    EXPECT_EQ(std::exchange(undone, {}), (Xids{second, first}));
    EXPECT_EQ(read(transaction, 1), kept);
  }
  ASSERT_TRUE(write(transaction, 3) && transaction.commit());
  Transaction later = begin(0);
  EXPECT_TRUE(read(later, 1) == kept && read(later, 2) == 0 && read(later, 3) > kept);
}

TEST_F(Writes, ReportASavepointThatIsNotTheirs) {
  Transaction earlier = begin(0), beside = begin(1);
  std::vector foreign = {earlier.savepoint(), beside.savepoint()};
  ASSERT_TRUE(earlier.commit());
  Transaction transaction = begin(0);
  const Savepoint outer = transaction.savepoint();
  transaction.release(foreign.emplace_back(transaction.savepoint()));
  foreign.push_back(transaction.savepoint());
  transaction.roll_back_to(outer);
  for (const Savepoint each : foreign) {
    EXPECT_EQ(misuse_of([&] { transaction.roll_back_to(each); }),
              "roll_back_to: the savepoint is another transaction's, or was released");
  }
}

TEST_F(Writes, HaveASavepointForEachOfAMillionStatementsOnFewXids) {
  std::vector<Version> versions;
  Transaction load(connection(0), kSerializable, [&](Xid xid, std::uint32_t step) {
    while (!versions.empty() && versions.back().xid == xid && versions.back().step >= step)
      versions.pop_back();
  });
  const auto insert = [&](Xid xid) { return versions.push_back({xid, load.step()}), true; };
  for (int i = 0; i < 1'000'000; ++i) {
    ASSERT_TRUE(load.begin_statement());
    const Savepoint before = load.savepoint();
    ASSERT_EQ(load.write(kRows, i, kNoPage, insert), WriteStatus::kOk);
    if (i % 4 == 0) load.roll_back_to(before);
    load.release(before);
  }
  EXPECT_EQ(running_count(table), 64U);
  EXPECT_TRUE(load.commit());
  EXPECT_EQ(versions.size(), 750'000U);
}

TEST(Limits, OfSavepointsWithXidsLeaveRoomForOtherTransactions) {
  Engine<> engine({.table = {.max_running = 64}});
  auto first = engine.begin(0), second = engine.begin(1), other = engine.begin(2);
  int key = 0;
  for (auto* const load : {&first, &second}) {
    while (engine.write(*load, ++key)) static_cast<void>(load->savepoint());
    EXPECT_EQ(load->failure(), WriteStatus::kTooLarge);
  }
  EXPECT_EQ(first.xids().size(), 56U);
  EXPECT_TRUE(engine.write(other, 0) && other.commit());
}

class Waits : public testing::Test, public Engine<Whole> {
 protected:
  explicit Waits(const Whole::Options& options = {}) : Engine(options) {}

  // Returns what a sleeping waiter for row 1 learns from `end()`. A waiter that nobody wakes looks
  // again only after a second, so it would miss the deadline.
  WaitStatus status_after(auto end) {
    Transaction waiter = begin(1, kRepeatableRead);
    EXPECT_EQ(put(waiter, 1), WriteStatus::kDeclined);
    auto status = std::async(std::launch::async, [&] { return waiter.wait_for_writer(1h); });
    std::this_thread::sleep_for(20ms);
    end();
    EXPECT_EQ(status.wait_for(700ms), std::future_status::ready);
    return status.get();
  }

  Transaction writer() {
    Transaction begun = begin(0);
    EXPECT_TRUE(write(begun, 1));
    return begun;
  }
};

TEST_F(Waits, EndWithEachWayInWhichTheWriterDoes) {
  using enum WaitStatus;
  {
    Transaction first = writer();
    EXPECT_EQ(status_after([&] { first.abort(); }), kAborted);
    Transaction second = begin(0);
    const Savepoint start = second.savepoint();
    ASSERT_TRUE(write(second, 1));
    EXPECT_EQ(status_after([&] { second.roll_back_to(start); }), kAborted);
    ASSERT_TRUE(write(second, 1));
    EXPECT_EQ(status_after([&] { manager.terminate(connection(1).id()); }), kTerminated);
    connections.pop_back();
    EXPECT_EQ(status_after([&] { EXPECT_TRUE(second.commit()); }), kCommitted);
  }
  Transaction idle = writer();
  idle.end_statement();
  EXPECT_EQ(status_after([&] { manager.terminate(connection(0).id()); }), kAborted);
}

class WaitsWithALog : public Waits {
 protected:
  WaitsWithALog() : Waits({.table = {.last_lsn = Lsn{0}}}) {}
};

TEST_F(WaitsWithALog, EndWithTheFlushOrItsFailureWhereverTheWriterIs) {
  for (const std::uint64_t lsn : {1U, 2U}) {
    {
      Transaction gone = writer();
      ASSERT_TRUE(gone.prepare() && enqueue(gone, lsn));
    }
    EXPECT_EQ(status_after([&] { lsn == 1 ? manager.flushed(Lsn{1}) : manager.fail(); }),
              lsn == 1 ? WaitStatus::kCommitted : WaitStatus::kInDoubt);
  }
}

TEST_F(Writes, LearnTheWritersFateHoweverLateTheyWait) {
  for (const bool commits : {false, true}) {
    Transaction writer = begin(0), waiter = begin(1, kReadCommitted);
    EXPECT_EQ(waiter.wait_for_writer(1h), WaitStatus::kNoWriter);
    ASSERT_TRUE(write(writer, 1) && !write(waiter, 1));
    EXPECT_EQ(waiter.wait_for_writer(kNoWait), WaitStatus::kWaiting);
    commits ? void(writer.commit()) : writer.abort();
    for (int i = 0; i < 5000; ++i) {
      Transaction other = begin(0);
      ASSERT_TRUE(write(other, 2));
    }
    EXPECT_EQ(waiter.wait_for_writer(kNoWait),
              commits ? WaitStatus::kCommitted : WaitStatus::kAborted);
    EXPECT_TRUE(write(waiter, 1) && waiter.commit());
  }
}

TEST_F(Writes, AreNotRepeatedByAnotherAfterTheFirstUpdaterHasWonOrInALaterStatement) {
  for (const bool commits : {true, false}) {
    Transaction writer = begin(0), waiter = begin(1, kRepeatableRead);
    ASSERT_TRUE(write(writer, 1) && !write(waiter, 1));
    commits ? void(writer.commit()) : writer.abort();
    ASSERT_NE(waiter.wait_for_writer(kNoWait), WaitStatus::kWaiting);
    ASSERT_TRUE(commits || waiter.begin_statement());
    EXPECT_EQ(put(waiter, 2), WriteStatus::kFailedBefore);
  }
}

TEST_F(Writes, ThatRollBackWithinAnXidFreeTheirWaiters) {
  Transaction holder(connection(0), kRepeatableRead,
                     [this](Xid xid, std::uint32_t step) { remove(xid, step); });
  Transaction waiter = begin(1, kRepeatableRead);
  ASSERT_TRUE(write(waiter, 2));
  Savepoint last{};
  for (int key = 70; key > 2; --key) {
    last = holder.savepoint();
    ASSERT_TRUE(write(holder, key));
  }
  ASSERT_TRUE(!write(waiter, 3) && waiter.wait_for_writer(kNoWait) == WaitStatus::kWaiting);
  holder.roll_back_to(last);
  EXPECT_TRUE(!write(holder, 2) && holder.wait_for_writer(kNoWait) == WaitStatus::kWaiting);
  EXPECT_TRUE(waiter.wait_for_writer(kNoWait) == WaitStatus::kAborted && write(waiter, 3));
}

TEST_F(Writes, AtReadCommittedAreToldOfEachCommitThatTheyWouldOverwrite) {
  Transaction late = begin(1, kReadCommitted);
  for (int i = 0; i < 2; ++i) {
    Transaction writer = begin(0);
    ASSERT_TRUE(write(writer, 1) && write(writer, 2) && writer.commit());
  }
  for (const int key : {1, 2}) {
    int commits = 0;
    for (; commits < 9 && !write(late, key); ++commits)
      ASSERT_EQ(late.wait_for_writer(kNoWait), WaitStatus::kCommitted);
    EXPECT_EQ(commits, 2);
  }
}

TEST_F(Writes, FindADeadlockThroughSubxidsWithoutBlocking) {
  std::vector<Transaction> ring;
  for (int i = 0; i < 3; ++i) {
    Transaction& each = ring.emplace_back(begin(static_cast<std::size_t>(i), kRepeatableRead));
    ASSERT_TRUE(write(each, 10 + i));
    static_cast<void>(each.savepoint());
    ASSERT_TRUE(write(each, i));
  }
  for (int key = 1; Transaction& each : ring) {
    ASSERT_FALSE(write(each, key % 3));
    EXPECT_EQ(each.wait_for_writer(kNoWait),
              key++ == 3 ? WaitStatus::kDeadlock : WaitStatus::kWaiting);
  }
  ring[2].abort();
  EXPECT_EQ(ring[1].wait_for_writer(kNoWait), WaitStatus::kAborted);
  EXPECT_EQ(ring[0].wait_for_writer(kNoWait), WaitStatus::kWaiting);
}

TEST(Crowd, OfWaitersOnAFewRowsAllGetThroughBesideAMonitor) {
  // A 32-bit address space cannot hold 500 stacks of 8 MiB.
  constexpr std::size_t kThreads = sizeof(void*) < 8 ? 200 : 500;
  Engine<> engine({.table = {.max_readers = kThreads}});
  std::jthread monitor([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(1ms)) {
      const auto oldest = oldest_running(engine.table);
      if (const auto id = oldest ? engine.manager.holder_of(*oldest) : std::nullopt)
        engine.manager.terminate(*id, engine.undo());
    }
  });
  const auto transfer = [&](std::size_t thread) {
    auto connection = engine.manager.connect();
    if (!connection) return false;
    Plain::Transaction transaction(*connection, kReadCommitted, engine.undo());
    for (const std::size_t key : {thread % 7, thread / 7 % 7}) {
      if (!transaction.begin_statement()) return false;
      while (engine.put(transaction, static_cast<int>(key)) == WriteStatus::kDeclined) {
        if (transaction.wait_for_writer(1h) > WaitStatus::kAborted) return false;
      }
      transaction.end_statement();
      std::this_thread::yield();
    }
    return transaction.commit();
  };
  run_threads(kThreads, [&](std::size_t thread) {
    while (!transfer(thread)) std::this_thread::sleep_for(1ms);
  });
  monitor = {};
  std::size_t versions = 0;
  for (const auto& [key, chain] : engine.rows) versions += chain.size();
  EXPECT_EQ(versions, 2 * kThreads);
}

}  // namespace

}  // namespace mvcckit::transaction_tests

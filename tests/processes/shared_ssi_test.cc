// An Ssi that processes share. A real process is killed, or stops, before each of its atomic
// operations in turn.

#include <sys/mman.h>

#include <array>
#include <cstring>
#include <string>

#include "mvcckit/census.h"
#include "mvcckit/ssi.h"
#include "mvcckit/transaction_table.h"
#include "tests/support/interruptions.h"
#include "tests/support/processes.h"
#include "tests/support/support.h"

namespace mvcckit::shared_ssi_test {
namespace {

using Xid = std::uint64_t;

constexpr RelationId kRows{1};
constexpr Owner kVictim{7};

// Transaction n reads the other row, and writes row n.
class Engine {
  using Table = TransactionTable<InterruptedPolicy>;
  using Certifier = Ssi<std::string, InterruptedPolicy>;

  struct Row {
    std::atomic<Xid> writer;
    std::atomic<bool> has_missed;  // Whether its writer has not seen the other's commit.
  };

 public:
  explicit Engine(bool has_own_clock)
      : ssi({.max_holders = 4, .memory_budget = 0, .table = has_own_clock ? nullptr : &*table}) {}

  class Transaction {
   public:
    Transaction(Engine& engine, std::size_t row, Owner owner)
        : engine_(engine),
          row_(row),
          owner_(owner),
          reader_(engine.table->open_reader(owner).value()),
          session_(engine.ssi->open_session(owner).value()),
          snapshot_(session_.begin({}, [this] { return reader_.snapshot(); })) {}

    // It reads through a worker.
    void read() {
      auto worker = session_.add_worker().value();
      worker.lock_tuple(kRows, key(1 - row_));
      const Xid writer = engine_.rows[1 - row_].writer;
      if (writer != 0 && snapshot_->had_finished(writer)) return;
      engine_.rows[row_].has_missed = true;
      if (writer != 0) static_cast<void>(worker.missed(writer, kRows, key(1 - row_)));
    }

    // Returns whether it has committed.
    bool write_and_commit() {
      const Xid xid = engine_.table->begin(owner_).value();
      session_.add_xid(xid);
      engine_.rows[row_].writer = xid;
      const bool commits = session_.wrote(kRows, key(row_), kNoPage) && session_.validate();
      if (!commits) engine_.rows[row_].writer = 0;
      engine_.table->finish(xid);
      commits ? session_.commit() : session_.abort();
      return commits;
    }

   private:
    static std::string key(std::size_t row) { return "row " + std::to_string(row); }

    Engine& engine_;
    std::size_t row_;
    Owner owner_;
    Table::Reader reader_;
    Certifier::Session session_;
    Table::PinnedSnapshot snapshot_;
  };

  void clean_up_after_victim() {
    table->reclaim(kVictim);
    const std::vector<Xid> left = table->xids_left_by(kVictim);
    if (std::ranges::count(left, rows[0].writer.load()) != 0) rows[0].writer = 0;
    table->finish(left);
    ssi->reclaim(kVictim, [this](Xid xid) { return table->is_running(xid); });
    EXPECT_TRUE(ssi->owners().empty());
  }

  // No write skew has committed, nothing is held, and a new transaction commits.
  void check_end() {
    EXPECT_FALSE(
        std::ranges::all_of(rows, [](Row& row) { return row.writer != 0 && row.has_missed; }));
    EXPECT_EQ(ssi->sweep(), 0U);
    Transaction next(*this, 1, kNoOwner);
    next.read();
    EXPECT_TRUE(next.write_and_commit());
  }

  SharedPart<Table> table{{.max_readers = 4, .max_running = 16}};
  SharedPart<Certifier> ssi;
  SharedFile file{2 * sizeof(Row)};
  std::span<Row> rows{reinterpret_cast<Row*>(file.map().data()), 2};
};

void run_victim(Engine& engine) {
  Engine::Transaction victim(engine, 0, kVictim);
  victim.read();
  victim.write_and_commit();
}

using SharedSsi = testing::TestWithParam<bool>;
INSTANTIATE_TEST_SUITE_P(HasOwnClock, SharedSsi, testing::Bool());

TEST_P(SharedSsi, AKilledProcessCausesNoAnomalyAndOneCallCleansUp) {
  std::array<int, 2> outcomes{};
  int status = Child::kKilled;
  for (int step = 0; status != 0; ++step) {
    Engine engine(GetParam());
    {
      Engine::Transaction survivor(engine, 1, kNoOwner);
      if (step % 2 == 0) survivor.read();
      status = Child([&] {
                 return interrupt_at(
                            step / 2, [&] { run_victim(engine); }, [] { raise(SIGKILL); })
                            ? 1
                            : 0;
               }).wait();
      ASSERT_TRUE(status == 0 || status == Child::kKilled) << status;
      engine.clean_up_after_victim();
      if (step % 2 == 1) survivor.read();
      ++outcomes.at(survivor.write_and_commit());
    }
    engine.check_end();
    ASSERT_FALSE(HasFailure()) << "step " << step;
  }
  EXPECT_GT(std::ranges::min(outcomes), 20);
}

// The other transaction runs on the stopped one's own thread, so the test hangs if it waits.
TEST_P(SharedSsi, AStoppedProcessHoldsUpNobodyAndOneOfTheTwoCommits) {
  bool was_interrupted = true;
  for (int step = 0; was_interrupted; ++step) {
    Engine engine(GetParam());
    was_interrupted = interrupt_at(
        step, [&] { run_victim(engine); },
        [&] {
          Engine::Transaction other(engine, 1, kNoOwner);
          other.read();
          other.write_and_commit();
        });
    EXPECT_TRUE(engine.rows[0].writer != 0 || engine.rows[1].writer != 0);
    engine.check_end();
    ASSERT_FALSE(HasFailure()) << "step " << step;
  }
}

class Sharing : public testing::Test {
 protected:
  using Table = TransactionTable<>;

  // Another process leaves a transaction that has read key 1 and written key 2.
  Xid leave_transaction(bool validates) {
    const Xid xid = table->next_xid();
    const int status = Child([&] {
                         auto reader = table->open_reader(kVictim).value();
                         auto session = ssi.attach()->open_session(kVictim).value();
                         const auto snapshot = session.begin({}, [&] { return reader.snapshot(); });
                         session.add_worker().value().lock_tuple(kRows, 1);
                         session.add_xid(table->begin(kVictim).value());
                         if (session.wrote(kRows, 2, kNoPage) && (!validates || session.validate()))
                           raise(SIGKILL);
                         return 1;
                       }).wait();
    EXPECT_EQ(status, Child::kKilled);
    return xid;
  }

  std::size_t reclaim(Owner dead = kVictim) {
    return ssi->reclaim(dead, [this](Xid xid) { return table->is_running(xid); });
  }

  SharedPart<Table> table{{.max_running = 64}};
  SharedPart<Ssi<int>> ssi{{.table = &*table}};
};

TEST_F(Sharing, APreparedTransactionOutlivesItsProcessUntilItsXidFinishes) {
  const Xid prepared = leave_transaction(/*validates=*/true);
  EXPECT_EQ(reclaim(), 0U);
  EXPECT_EQ(ssi->owners(), std::vector{kLeftPrepared});

  auto session = ssi->open_session().value();
  session.begin({}, [] {});
  session.add_xid(table->begin().value());
  EXPECT_FALSE(session.missed(prepared, kRows, 2) && session.wrote(kRows, 1, kNoPage) &&
               session.validate());
  table->finish(prepared);
  EXPECT_EQ(reclaim(kLeftPrepared), 2U);
}

TEST_F(Sharing, AWorkersLocksOutliveAnXidThatFinishesDuringAReclaim) {
  auto session = ssi->open_session().value();
  session.begin({}, [] {});
  session.add_xid(table->begin().value());
  const Xid prepared = leave_transaction(/*validates=*/true);
  ASSERT_TRUE(session.missed(prepared, kRows, 2));
  ssi->reclaim(kVictim,
               [&](Xid xid) { return table->is_running(xid) && (table->finish(xid), true); });
  EXPECT_EQ(reclaim(kLeftPrepared), 2U);
  EXPECT_FALSE(session.wrote(kRows, 1, kNoPage));
}

TEST_F(Sharing, ACommitThatTheTableHasNotSeenIsAMisuse) {
  auto session = ssi->open_session().value();
  session.begin({}, [] {});
  session.add_xid(5);
  ASSERT_TRUE(session.validate());
  EXPECT_EQ(misuse_of([&] { session.commit(); }),
            "commit: the Ssi's table has not finished the transaction's xids");
  session.abort();
}

TEST_F(Sharing, ACensusSeesTheSerializableReadersOfOtherProcesses) {
  Census census;
  census.take(*table, *ssi);
  leave_transaction(/*validates=*/false);
  const std::array later = {table->begin().value(), table->begin().value()};
  for (const Xid xid : later) table->finish(xid);
  census.take(*table, *ssi);
  EXPECT_TRUE(census.needs(CreatedBy(later[0]), ReplacedBy(later[1])));
  EXPECT_EQ(reclaim(), 2U);
  census.take(*table, *ssi);
  EXPECT_FALSE(census.needs(CreatedBy(later[0]), ReplacedBy(later[1])));
}

TEST_F(Sharing, AStartServesAnotherProcess) {
  auto exporter = ssi->open_session().value();
  exporter.begin({}, [] {});
  const Ssi<int>::Start start = exporter.export_start();
  static_assert(std::is_trivially_copyable_v<Ssi<int>::Start>);
  const auto import = [&] { return ssi.attach()->open_session()->begin_at(start) ? 0 : 1; };
  EXPECT_EQ(Child(import).wait(), 0);
  exporter.abort();
  EXPECT_EQ(Child(import).wait(), 1);
}

TEST_F(Sharing, AChildLeavesItsParentsSessionAlone) {
  auto session = ssi->open_session();
  session->begin({}, [] {});
  session->lock_tuple(kRows, 1);
  const auto use_and_destroy = [&] {
    const std::string report = misuse_of([&] { session->lock_tuple(kRows, 2); });
    session.reset();
    return report == "a session was used in a child of the process that opened it" ? 0 : 1;
  };
  EXPECT_EQ(Child(use_and_destroy).wait(), 0);
  EXPECT_EQ(ssi->sweep(), 1U);
}

TEST_F(Sharing, RefusesAnotherTable) {
  Table other({.max_running = 64});
  for (const Table* wrong : {&other, static_cast<Table*>(nullptr)}) {
    const auto [code, message] = error_of(attach_to<Ssi<int>>(ssi.file().map(), {.table = wrong}));
    EXPECT_EQ(code, Error::kWrongParameter);
    EXPECT_TRUE(message.starts_with("the identity of the table is")) << message;
  }
  auto reader = other.open_reader().value();
  auto session = ssi->open_session().value();
  EXPECT_EQ(misuse_of([&] { return session.begin({}, [&] { return reader.snapshot(); }); }),
            "begin: the snapshot is not from the Ssi's table");
}

TEST_F(Sharing, ALightLoadTouchesLittleOfTheBudget) {
  // An emulator accepts any advice and ignores it, so `create_in` has had to write every page.
  if (madvise(ssi.file().map().data(), 1, -1) == 0) GTEST_SKIP() << "this system frees no pages";
  auto reader = table->open_reader().value();
  auto session = ssi->open_session().value();
  for (int key = 0; key < 20'000; ++key) {
    const auto snapshot = session.begin({}, [&] { return reader.snapshot(); });
    session.lock_tuple(kRows, key);
    const Xid xid = table->begin().value();
    session.add_xid(xid);
    ASSERT_TRUE(session.wrote(kRows, key, kNoPage) && session.validate());
    table->finish(xid);
    session.commit();
  }
  EXPECT_LT(ssi.file().bytes_in_use(), 1U << 20);
}

}  // namespace
}  // namespace mvcckit::shared_ssi_test

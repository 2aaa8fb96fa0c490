// The contracts that TransactionTable and CsnTable share.

#include <fstream>
#include <mutex>
#include <random>
#include <set>

#include "examples/demo/schedule.h"
#include "mvcckit/horizon.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::table_test {
namespace {

using Xid = std::uint64_t;
using Xids = std::vector<Xid>;

MVCCKIT_TYPED_SUITE(TableTest, Tables);

TYPED_TEST(TableTest, GivesPostgresAnswersOnTheRecordedSchedule) {
  std::ifstream schedule("tests/data/schedule.txt");
  const auto result = demo::ScheduleReplay<TypeParam>().run(schedule);
  EXPECT_EQ(result.error, "");
  EXPECT_EQ(result.rows.matched, 18567U);
  EXPECT_EQ(result.snapshots.matched, 222U);
  EXPECT_TRUE(result.ok());
}

// The table as anyone would write it first.
struct PlainTable {
  Xid xmin() const { return running.empty() ? xmax : std::min(xmax, *running.begin()); }
  Xids listed() const { return {running.begin(), running.lower_bound(xmax)}; }

  Xid next;
  Xid xmax;
  std::set<Xid> running;
};

template <class Table>
void compare_with_plain_table(const TableOptions& options, int steps) {
  Table table(options);
  PlainTable model{options.first_xid, options.first_xid, {}};
  auto reader = table.open_reader().value();
  struct Held {
    typename Table::PinnedSnapshot snapshot;
    Xids listed;
  } held[3];
  std::mt19937 random(1);

  for (int step = 0; step < steps; ++step) {
    if (random() % 3 != 0) {
      const std::optional<Xid> xid = table.begin();
      ASSERT_EQ(xid.has_value(), model.running.size() < options.max_running);
      if (xid) {
        ASSERT_EQ(*xid, model.next++);
        model.running.insert(*xid);
      }
    } else {
      // Mostly young xids, so that others grow old.
      Xids batch;
      for (auto count = random() % 4; count > 0 && !model.running.empty(); --count) {
        const std::size_t among = random() % 100 == 0 ? model.running.size() : 2;
        const auto back = 1 + random() % std::min(among, model.running.size());
        const auto chosen = std::prev(model.running.end(), static_cast<std::ptrdiff_t>(back));
        model.xmax = std::max(model.xmax, *chosen + 1);
        batch.push_back(model.running.extract(chosen).value());
      }
      batch.size() == 1 ? table.finish(batch[0]) : table.finish(batch);
      for (const Xid xid : batch) ASSERT_FALSE(table.is_running(xid));
    }

    Held& one = held[random() % 3];
    if (one.snapshot) {
      ASSERT_EQ(one.snapshot->running(), one.listed);
    }
    one = {reader.snapshot(), model.listed()};
    ASSERT_EQ(one.snapshot->xmin(), model.xmin());
    ASSERT_EQ(one.snapshot->xmax(), model.xmax);
    for (const Xid xid :
         {model.xmin(), model.xmin() + 1, model.next - random() % 200, model.next}) {
      ASSERT_EQ(table.is_running(xid), model.running.contains(xid));
      ASSERT_EQ(one.snapshot->had_finished(xid), xid < model.next && !model.running.contains(xid));
    }
    if (random() % 2 == 0) one.snapshot.reset();

    Xid horizon = model.xmin();
    for (const Held& any : held) {
      if (any.snapshot) horizon = std::min(horizon, any.snapshot->xmin());
    }
    ASSERT_EQ(table.advance_horizon(), horizon);
    ASSERT_EQ(table.next_xid(), model.next);
  }
}

TYPED_TEST(TableTest, AgreesWithAPlainTableOnRandomOperations) {
  for (const std::size_t max_running : {1U, 2U, 5U, 8U, 33U}) {
    for (const Xid first : {Xid{0}, (Xid{1} << 32) - 65, Xid{1} << 63}) {
      SCOPED_TRACE(testing::Message() << max_running << " running from " << first);
      ASSERT_NO_FATAL_FAILURE(
          compare_with_plain_table<TypeParam>({2, max_running, first, 2}, 5000));
    }
  }
}

TEST(Tables, CanBeNamedTogether) {
  static_assert(AnyTable<TransactionTable<>> && AnyTable<const CsnTable<MutexPolicy, std::mutex>>);
  static_assert(!AnyTable<Horizon<>> && !AnyTable<TransactionTable<>::Reader>);
  const auto commit_one = [](AnyTable auto&& table) {
    table.finish(table.begin().value());
    return table.advance_horizon();
  };
  EXPECT_EQ(commit_one(TransactionTable<>()), 2U);
  EXPECT_EQ(commit_one(CsnTable<>()), 2U);
}

static_assert(
    std::same_as<TransactionTable<>::Reader, TransactionTable<DefaultPolicy, std::mutex>::Reader> &&
        std::same_as<CsnTable<>::Reader, CsnTable<DefaultPolicy, std::mutex>::Reader>,
    "an engine can keep one type of reader, whichever lock its table has");

TEST(Tables, TakeTheEnginesOwnLock) {
  compare_with_plain_table<TransactionTable<DefaultPolicy, std::mutex>>({1, 8, 1}, 500);
  compare_with_plain_table<CsnTable<DefaultPolicy, std::mutex>>({1, 8, 1}, 500);
}

TYPED_TEST(TableTest, EveryRunningXidCanGrowOldInAWordOfItsOwn) {
  constexpr std::size_t kRunning = 64;
  TypeParam table({.max_readers = 1, .max_running = kRunning});
  auto reader = table.open_reader().value();
  Xids old;
  for (int round = 0; round < 300; ++round) {
    if (old.size() == kRunning - 1) {
      const auto victim = old.begin() + round % 63;
      table.finish(*victim);
      old.erase(victim);
    }
    old.push_back(table.begin().value());
    for (int i = 0; i < 64; ++i) table.finish(table.begin().value());
    ASSERT_EQ(reader.snapshot()->running(), old);
  }
  auto snapshot = reader.snapshot();
  for (const Xid xid : old) {
    EXPECT_TRUE(table.is_running(xid));
    EXPECT_FALSE(snapshot->had_finished(xid));
    const Xid around[] = {xid - 1, xid, xid + 1};
    std::uint64_t mask = 0;
    snapshot->had_finished(around, {&mask, 1});
    EXPECT_EQ(mask, 0b101U);
  }
  snapshot.reset();
  table.finish(old);
  EXPECT_EQ(reader.snapshot()->running(), Xids());
  EXPECT_EQ(table.advance_horizon(), table.next_xid());
}

TYPED_TEST(TableTest, ASnapshotSleepsThroughAnyNumberOfCommits) {
  TypeParam table({.max_readers = 1, .max_running = 4});
  static_assert(SnapshotView<typename TypeParam::Snapshot>);
  auto reader = table.open_reader().value();
  const Xid still_running = table.begin().value();
  const Xid finishes_later = table.begin().value();
  table.finish(table.begin().value());
  const auto snapshot = reader.snapshot();
  table.finish(finishes_later);
  for (int i = 0; i < 2000; ++i) {
    table.finish(table.begin().value());
    const Xid xids[] = {0, still_running, finishes_later, 3, 4};
    std::uint64_t mask = 0;
    snapshot->had_finished(xids, {&mask, 1});
    ASSERT_EQ(mask, 0b01001U) << i;
  }
}

TEST(BeginResult, IsEqualWhereAnOptionalIs) {
  using Optional = std::optional<Xid>;
  const auto outcomes = [](const auto& a, const auto& b) { return std::array{a == b, a != b}; };
  for (const Optional a : {Optional(), Optional(0), Optional(7)}) {
    for (const Optional b : {Optional(), Optional(0), Optional(7)}) {
      EXPECT_EQ(outcomes(BeginResult(a), b), outcomes(a, b));
      EXPECT_EQ(outcomes(a, BeginResult(b)), outcomes(a, b));
      EXPECT_EQ(outcomes(BeginResult(a), BeginResult(b)), outcomes(a, b));
    }
    EXPECT_EQ(outcomes(BeginResult(a), 7), outcomes(a, 7U));
    EXPECT_EQ(outcomes(std::nullopt, BeginResult(a)), outcomes(std::nullopt, a));
  }
}

TYPED_TEST(TableTest, RefusesAtItsLimitsAndRecovers) {
  TypeParam table({.max_readers = 1, .max_running = 2, .first_xid = 7});
  EXPECT_EQ(table.begin(), 7U);
  EXPECT_EQ(table.begin(), 8U);
  EXPECT_EQ(table.begin(), std::nullopt);
  EXPECT_EQ(table.begin().error().code, Error::kFull);
  EXPECT_EQ(table.begin().error().message,
            "max_running is 2, and that many xids have not finished");
  table.finish(8);
  EXPECT_EQ(table.begin(), 9U);

  auto reader = table.open_reader();
  EXPECT_FALSE(table.open_reader());
  reader.reset();
  EXPECT_TRUE(table.open_reader());
}

TYPED_TEST(TableTest, RunsAHundredThousandSavepointsByDefaultWhileOthersGoOn) {
  TypeParam table;
  auto reader = table.open_reader().value();
  Xids xids;
  while (xids.size() <= 100'000) {
    xids.push_back(table.begin().value());
    if (xids.size() % 100 == 0) commit_many(table, 1);
  }
  const auto before = reader.snapshot();
  std::ranges::reverse(xids);
  table.finish(xids);
  const auto after = reader.snapshot();
  for (const Xid xid : xids) ASSERT_TRUE(!before->had_finished(xid) && after->had_finished(xid));
}

// A slot of the log has only the low half of an xid.
TYPED_TEST(TableTest, FinishesAnXidThatIsBillionsOld) {
  constexpr Xid kFirst = Xid{5} << 32;
  const Xids old = {kFirst - (Xid{1} << 32), kFirst - (Xid{1} << 31), kFirst - (Xid{1} << 30) - 1};
  TypeParam table({.max_running = 8, .first_xid = kFirst, .in_doubt = old});
  auto reader = table.open_reader().value();
  ASSERT_EQ(table.begin(), kFirst);
  table.finish(old[0]);
  EXPECT_TRUE(table.is_running(kFirst) && !table.is_running(old[0]));
  table.finish({kFirst, old[1]});
  EXPECT_EQ(reader.snapshot()->running(), Xids{old[2]});
}

TYPED_TEST(TableTest, ReusesASnapshotWithoutPinningItInBetween) {
  TypeParam table;
  auto reader = table.open_reader().value();
  EXPECT_EQ(reader.snapshot()->xmax(), 1U);
  const Xid xid = table.begin().value();
  EXPECT_EQ(reader.snapshot()->xmax(), 1U);
  EXPECT_EQ(reader.hits(), 1U);
  table.finish(xid);
  EXPECT_EQ(table.advance_horizon(), 2U);
  EXPECT_EQ(reader.snapshot()->xmax(), 2U);
  EXPECT_EQ(reader.rebuilds(), 2U);
}

TYPED_TEST(TableTest, AWrongFinishChangesNothing) {
  TypeParam table({.max_readers = 1, .max_running = 3, .first_xid = 10});
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(table.begin());
  table.finish(11);
  const auto finishing = [&](const Xids& xids) { return misuse_of([&] { table.finish(xids); }); };
  EXPECT_EQ(misuse_of([&] { table.finish(11); }), "finish: xid 11 has already finished");
  EXPECT_EQ(finishing({10, 11}), "finish: xid 11 has already finished");
  EXPECT_EQ(finishing({10, 3}), "finish: xid 3 has already finished");
  EXPECT_EQ(finishing({10, 13}), "finish: xid 13 has not begun");
  EXPECT_EQ(finishing({UINT64_MAX}), "finish: xid 18446744073709551615 has not begun");
  EXPECT_EQ(finishing({12, 10, 12}), "finish: xid 12 is listed twice");
  EXPECT_EQ(finishing({1, 2, 3, 4}), "finish: 4 xids, but max_running is 3");
  EXPECT_TRUE(table.is_running(10));
  EXPECT_EQ(finishing({12, 10}), "no misuse");
  EXPECT_EQ(table.advance_horizon(), 13U);
}

TYPED_TEST(TableTest, AReaderAndItsHandleCanBeAssignedTogether) {
  struct Session {
    typename TypeParam::Reader reader;
    typename TypeParam::PinnedSnapshot snapshot = reader.snapshot();
  };
  TypeParam table({.max_readers = 3});
  std::vector<Session> sessions;
  for (int i = 0; i < 3; ++i) {
    sessions.push_back({table.open_reader().value()});
    table.finish({table.begin().value(), table.begin().value()});
  }
  sessions.erase(sessions.begin());
  EXPECT_EQ(sessions[0].snapshot->xmin(), 3U);
  EXPECT_EQ(table.advance_horizon(), 3U);
  EXPECT_TRUE(table.open_reader());
}

TYPED_TEST(TableTest, RefusesOptionsOutOfRange) {
  const auto making = [](const TableOptions& options) {
    return misuse_of([&] { TypeParam table(options); });
  };
  EXPECT_EQ(making({.max_readers = 0}), "TableOptions: max_readers is 0, not from 1 to 1048576");
  EXPECT_EQ(making({.max_running = 0}), "TableOptions: max_running is 0, not from 1 to 4194304");
  EXPECT_EQ(making({.max_running = 4194305}),
            "TableOptions: max_running is 4194305, not from 1 to 4194304");
  EXPECT_EQ(making({.first_xid = ~Xid{0}}),
            "TableOptions: first_xid is 18446744073709551615, not from 0 to 9223372036854775808; "
            "`checked` returns this as an error");
}

}  // namespace
}  // namespace mvcckit::table_test

// Tables that start from what an engine has recovered.

#include <algorithm>
#include <random>
#include <set>

#include "mvcckit/diagnosis.h"
#include "mvcckit/shared_memory.h"
#include "mvcckit/snapshot_import.h"
#include "tests/support/processes.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::restart_test {
namespace {

using Xid = std::uint64_t;
using Xids = std::vector<Xid>;

constexpr Xid kLate = Xid{1} << 50;

MVCCKIT_TYPED_SUITE(Restart, DefaultTables);

TYPED_TEST(Restart, KeepsPreparedXidsRunningHoweverOld) {
  TypeParam table({.max_running = 4, .first_xid = kLate + 5, .in_doubt = {kLate + 4, 3, 70}});
  auto reader = table.open_reader().value();
  const auto first = reader.snapshot();
  EXPECT_EQ(first->running(), (Xids{3, 70, kLate + 4}));
  EXPECT_EQ(first->xmax(), kLate + 5);
  EXPECT_TRUE(first->had_finished(2) && first->had_finished(4) && first->had_finished(kLate));
  EXPECT_EQ(table.advance_horizon(), 3U);
  EXPECT_EQ(table.begin(), kLate + 5);
  EXPECT_FALSE(table.begin());

  table.finish({3, kLate + 5});
  commit_many(table, 1000);
  EXPECT_EQ(reader.snapshot()->running(), (Xids{70, kLate + 4}));
  EXPECT_EQ(first->running(), (Xids{3, 70, kLate + 4}));
  EXPECT_EQ(misuse_of([&] { table.finish(4); }), "finish: xid 4 has already finished");
}

// Each life starts with what the last one left running, so those xids lie at every distance.
TYPED_TEST(Restart, AnswersAsAPlainSetDoesThroughManyLives) {
  std::mt19937_64 random(1);
  for (const std::size_t max_running : {1U, 3U, 64U, 200U}) {
    std::set<Xid> running;
    Xid next = 0;
    for (int life = 0; life < 40 && !this->HasFailure(); ++life) {
      TypeParam table({2, max_running, next, 1, Xids(running.rbegin(), running.rend())});
      auto reader = table.open_reader().value();
      const auto first = reader.snapshot();
      const std::set<Xid> in_doubt = running;
      for (auto steps = random() % (100 * max_running); steps > 0; --steps) {
        if (random() % 2 == 0) {
          const std::optional<Xid> xid = table.begin();
          ASSERT_EQ(xid.has_value(), running.size() < max_running);
          if (xid) running.insert(*xid);
        } else if (!running.empty()) {
          // Mostly the newest, so that others grow old.
          const auto back = random() % 16 == 0 ? random() % running.size() : 0;
          table.finish(running.extract(*std::next(running.rbegin(), long(back))).value());
        }
        if (steps % 64 != 1) continue;
        const auto snapshot = reader.snapshot();
        ASSERT_EQ(running_xids(table), Xids(running.begin(), running.end()));
        for (const Xid old : in_doubt) {
          for (const Xid xid : {old, old + 1, old + 64}) {
            if (xid >= next) continue;
            ASSERT_EQ(snapshot->had_finished(xid), !running.contains(xid));
            ASSERT_EQ(table.is_running(xid), running.contains(xid));
            ASSERT_EQ(first->had_finished(xid), !in_doubt.contains(xid));
          }
        }
      }
      next = table.next_xid() + (life % 3 == 0 ? random() >> (10 + random() % 54) : 0);
    }
  }
}

// The text is as the first release wrote it.
TYPED_TEST(Restart, RestoresAStoredSnapshotOnlyIfAPreparedXidHasHeldTheHorizon) {
  TypeParam table({.first_xid = 100, .in_doubt = {10}, .first_horizon = 10});
  auto reader = table.open_reader().value();
  const auto restore = [&](const char* text) {
    return restore_snapshot(table, reader, parse_snapshot(text).value());
  };
  EXPECT_EQ(to_string(*restore("10:20:10,15").value()), "10:20:10,15");
  EXPECT_EQ(error_of(restore("9:20:9,10")).first, Error::kHorizonPassed);
}

// An xid in doubt has held the horizon back, but not a census.
TYPED_TEST(Restart, WithoutAFirstHorizonKeepsOnlyThePresent) {
  TypeParam table({.first_xid = 100, .in_doubt = {10}});
  auto reader = table.open_reader().value();
  EXPECT_EQ(error_of(restore_snapshot(table, reader, parse_snapshot("10:20:10,15").value())).first,
            Error::kHorizonPassed);
  EXPECT_EQ(error_of(table.pin_at(10)).second, "clean-up is at 100, past 10");
  const auto pin = table.pin_now().value();
  table.finish(10);
  EXPECT_EQ(table.advance_horizon(), 10U);
}

TYPED_TEST(Restart, LetsAReplicaPinAgainWhatCleanUpHadNotReached) {
  TypeParam table({.first_xid = 1000, .first_horizon = 900});
  EXPECT_EQ(error_of(table.pin_at(899)).first, Error::kHorizonPassed);
  const auto pin = table.pin_at(950).value();
  EXPECT_EQ(table.advance_horizon(), 950U);
  EXPECT_EQ(TypeParam({.first_xid = 1000, .first_horizon = 2000}).advance_horizon(), 1000U);
}

TYPED_TEST(Restart, GivesAnErrorForAStartThatCannotBe) {
  const auto refuses = [](TableOptions options, Error::Code code, const std::string& message) {
    options.max_running = 3;
    EXPECT_EQ(error_of(checked(options)), Failure(code, message));
    EXPECT_EQ(misuse_of([&] { TypeParam{options}; }),
              "TableOptions: " + message + "; `checked` returns this as an error");
    SharedFile file(shared_bytes<TypeParam>(options));
    const auto memory = file.map(PROT_READ);
    EXPECT_EQ(error_of(create_in<TypeParam>(memory, options)), Failure(code, message));
    EXPECT_EQ(error_of(attach_to<TypeParam>(memory, options)), Failure(code, message));
  };
  constexpr Error::Code kBad = Error::kBadRecord;
  refuses({.first_xid = 9, .in_doubt = {5, 2, 5}}, kBad, "xid 5 is in doubt twice");
  refuses({.first_xid = 9, .in_doubt = {9, 2}}, kBad, "xid 9 is in doubt, but first_xid is 9");
  refuses({.first_xid = 9, .in_doubt = {1, 2, 3, 4}}, Error::kFull,
          "4 xids are in doubt, but max_running is 3");
  const std::string huge = " is 18446744073709551615, not from 0 to 922337203685477580";
  refuses({.first_xid = UINT64_MAX}, kBad, "first_xid" + huge + "8");
  refuses({.last_csn = Csn{UINT64_MAX}}, kBad, "last_csn" + huge + "8");
  refuses({.last_lsn = Lsn{UINT64_MAX}}, kBad, "last_lsn" + huge + "7");
  refuses({.last_lsn = Lsn{5}, .tally = CommitTally{Lsn{6}, 0}}, kBad,
          "tally.since is 6, not from 0 to 5");
  refuses({.last_lsn = Lsn{5}, .tally = CommitTally{Lsn{5}, 1}}, kBad,
          "tally.xids is 1, not from 0 to 0");
  refuses({.last_lsn = Lsn{5}, .tally = CommitTally{Lsn{4}, 2}}, kBad,
          "tally.xids is 2, not from 0 to 1");
  EXPECT_EQ(checked({.first_xid = 9, .in_doubt = {8, 2}})->in_doubt, (Xids{8, 2}));
}

TEST(CsnRestart, IncludesEveryStampOnDiskAndGivesOnlyLaterOnes) {
  CsnTable<> before;
  const Xid prepared = before.begin().value();
  const Xid writer = before.begin().value();
  commit_many(before, 50);  // These leave no trace on disk.
  const Csn stamp = before.finish(writer);

  CsnTable<> after({.first_xid = writer + 1, .in_doubt = {prepared}, .last_csn = stamp});
  auto reader = after.open_reader().value();
  const auto snapshot = reader.snapshot();
  EXPECT_TRUE(snapshot->includes(stamp));
  EXPECT_EQ(after.csn_of(prepared), kNoCsn);
  const Csn later = after.finish(prepared);
  EXPECT_FALSE(snapshot->includes(later));
  EXPECT_TRUE(reader.snapshot()->includes(later));
  EXPECT_EQ(after.csn_of(prepared), later);
}

TEST(CsnRestart, RefusesToJudgeAStampWithoutTheLastCsn) {
  const auto asking = [](const TableOptions& options) {
    CsnTable<> table(options);
    auto reader = table.open_reader().value();
    const auto snapshot = reader.snapshot();
    const auto copy = import_snapshot(table, reader, export_snapshot(table, snapshot)).value();
    EXPECT_TRUE(snapshot->had_finished(0));
    const std::string answer = misuse_of([&] { return snapshot->includes(Csn{102}); });
    EXPECT_EQ(misuse_of([&] { return copy->includes(Csn{102}); }), answer);
    return answer;
  };
  EXPECT_EQ(asking({.first_xid = 2}),
            "includes: the table has a first_xid but no last_csn; give it the highest stamp on "
            "disk, or kNoCsn");
  EXPECT_EQ(asking({.first_xid = 2, .last_csn = kNoCsn}), "no misuse");
  EXPECT_EQ(asking({}), "no misuse");
}

}  // namespace
}  // namespace mvcckit::restart_test

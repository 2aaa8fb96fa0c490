#include "mvcckit/commit_log.h"

#include <array>
#include <atomic>
#include <random>
#include <set>

#include "tests/support/processes.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::commit_log_test {
namespace {

using Xid = std::uint64_t;

MVCCKIT_TYPED_SUITE(CommitLogTest, Policies);
MVCCKIT_TYPED_SUITE(CommitLogAndTable, DefaultTables);

TYPED_TEST(CommitLogAndTable, ShowOnlyWhatHadCommitted) {
  TypeParam table;
  CommitLog<> log({.capacity = 100});
  auto reader = table.open_reader().value();
  const Xid committed = *table.begin(), aborted = *table.begin(), later = *table.begin();
  log.mark_aborted(aborted);
  table.finish({committed, aborted});
  const auto snapshot = reader.snapshot();
  table.finish(later);
  EXPECT_TRUE(log.visible(*snapshot, committed));
  EXPECT_FALSE(log.visible(*snapshot, aborted));
  EXPECT_FALSE(log.visible(*snapshot, later));
}

void abort_one(CommitLog<>& log, auto& table) {
  const Xid xid = table.begin().value();
  ASSERT_TRUE(log.has_room_for(xid));
  log.mark_aborted(xid);
  table.finish(xid);
}

TYPED_TEST(CommitLogAndTable, LetWritersGoOnBesideAnOldSnapshotAndAnOldXid) {
  TypeParam table;
  CommitLog<> log({.capacity = 640, .max_running = 2});
  auto reader = table.open_reader().value();
  abort_one(log, table);
  const auto old = reader.snapshot();
  ASSERT_TRUE(table.begin());
  for (int round = 0; round < 100; ++round) {
    commit_many(table, 1000);
    for (int i = 0; i < 100; ++i) abort_one(log, table);
    log.sweep(table, [] {});
    // Only the old snapshot can still ask about the first abort.
    ASSERT_EQ(log.aborted_xids(), std::vector<Xid>{1});
  }
}

TYPED_TEST(CommitLogAndTable, LetWritersGoOnBesideManySnapshotsOfAFullLog) {
  TypeParam table;
  CommitLog<> log({.capacity = 640, .max_running = 2});
  auto reader = table.open_reader().value();
  const auto fill = [&] {
    std::size_t aborts = 0;
    for (; log.has_room_for(table.next_xid()); ++aborts) abort_one(log, table);
    return aborts;
  };
  const std::size_t first = fill();
  std::vector<typename TypeParam::PinnedSnapshot> held;
  for (int i = 0; i < 20; ++i) {
    held.push_back(reader.snapshot());
    commit_many(table, 1);
  }
  for (int round = 0; round < 10; ++round) {
    log.sweep(table, [] {});
    EXPECT_GT(fill(), first - 128);
  }
  EXPECT_TRUE(log.aborted(1));
}

TYPED_TEST(CommitLogAndTable, LetWritersGoOnIfEachSweepIsInANewViewBesideAStatement) {
  TypeParam table;
  SharedPart<CommitLog<>> log({.capacity = 640, .max_running = 2});
  auto reader = table.open_reader().value();
  for (int round = 0; round < 20; ++round) {
    for (int i = 0; i < 100; ++i) abort_one(*log, table);
    const auto statement = reader.snapshot();
    log.attach()->sweep(table, [] {});
    // The marks of this round stay, and those that share a group with one.
    ASSERT_GE(log->aborted_xids().size(), 100U);
    ASSERT_LT(log->aborted_xids().size(), 164U);
  }
}

TYPED_TEST(CommitLogAndTable, KeepAMarkUntilItsVersionsAreGoneAndNobodyCanAsk) {
  TypeParam table;
  CommitLog<> log;
  auto reader = table.open_reader().value();
  const Xid early = *table.begin();
  commit_many(table, 64);  // The marks of one group wait for the latest among them.
  const Xid late = *table.begin();
  log.mark_aborted(early);
  table.finish(early);
  auto fetched = reader.snapshot();
  log.sweep(table, [&] {
    log.mark_aborted(late);  // The sweep may have passed its rows.
    table.finish(late);
  });
  EXPECT_FALSE(log.visible(*fetched, early));
  EXPECT_TRUE(log.aborted(late));

  commit_many(table, 1);
  fetched = reader.snapshot();
  log.sweep(table, [] {});
  EXPECT_EQ(log.aborted_xids(), std::vector<Xid>{late});
  fetched.reset();
  EXPECT_THROW(log.sweep(table, [] { throw std::runtime_error("no"); }), std::runtime_error);
  EXPECT_TRUE(log.aborted(late));
  log.sweep(table, [] {});
  EXPECT_EQ(log.aborted_xids(), std::vector<Xid>{});
}

TYPED_TEST(CommitLogAndTable, KeepTheMarksFromAStandingPinOn) {
  TypeParam table;
  CommitLog<> log;
  abort_one(log, table);
  auto pin = table.pin_now().value();
  abort_one(log, table);
  abort_one(log, table);
  log.sweep(table, [] {});
  EXPECT_EQ(log.aborted_xids(), (std::vector<Xid>{2, 3}));
  pin.move_to(3).value();
  log.sweep(table, [] {});
  EXPECT_EQ(log.aborted_xids(), std::vector<Xid>{3});
}

TYPED_TEST(CommitLogTest, AnswersAsAPlainSetDoes) {
  std::mt19937_64 random(1);
  for (const Xid step : {Xid{3}, Xid{200}, Xid{1} << 40}) {
    CommitLog<TypeParam> log({.capacity = 6400, .max_running = 1});
    std::set<Xid> aborted;
    Xid next = 0;
    for (int round = 0; round < 30; ++round) {
      for (Xid left = random() % 200; left > 0 && log.has_room_for(next); --left) {
        log.mark_aborted(*aborted.insert(std::exchange(next, next + 1 + random() % step)).first);
      }
      for (const Xid xid : aborted) {
        for (const Xid near : {xid - 1, xid, xid + 1, xid + 64, xid + 4096, xid + (Xid{1} << 37)}) {
          ASSERT_EQ(log.aborted(near), aborted.contains(near));
        }
      }
      const Xid below = next - random() % (std::min(next, 50 * step) + 1);
      log.sweep(below, [] {});
      aborted.erase(aborted.begin(), aborted.lower_bound(below));
      ASSERT_EQ(log.aborted_xids(), std::vector(aborted.begin(), aborted.end()));
    }
  }
}

TYPED_TEST(CommitLogTest, LosesNoMarkAndInventsNoneBesideSweeps) {
  CommitLog<TypeParam> log({.capacity = 1 << 16, .max_running = 2});
  std::array<std::atomic<Xid>, 2> reached = {0, 0};
  // Two threads share each word, and every third xid aborts.
  run_threads(2, [&](std::size_t me) {
    for (Xid xid = me; xid < 30000; xid += 2) {
      reached[me] = xid;
      if (me == 0 && xid % 1000 == 0) log.sweep(std::min<Xid>(xid, reached[1]), [] {});
      if (xid % 3 == 0) log.mark_aborted(xid);
      EXPECT_EQ(log.aborted(xid), xid % 3 == 0);
      const Xid earlier = xid - 256;
      EXPECT_TRUE(!log.aborted(earlier) || earlier % 3 == 0);
    }
  });
}

TYPED_TEST(CommitLogAndTable, LetWritersGoOnBesideOverlappingSnapshotsOfManySweeps) {
  TypeParam table;
  CommitLog<> log({.capacity = 6400, .max_running = 2});
  auto reader = table.open_reader().value();
  std::array<typename TypeParam::PinnedSnapshot, 2> reports;
  for (std::size_t round = 0; round < 2000; ++round) {
    if (round % 200 == 0) reports.at(round / 200 % 2) = reader.snapshot();
    abort_one(log, table);
    commit_many(table, 63);
    log.sweep(table, [] {});
    ASSERT_LE(log.aborted_xids().size(), 2U) << round;
  }
}

TEST(CommitLog, HoldsItsWholeCapacityOfGroupsThatCollide) {
  constexpr Xid kGroups = 3000;
  for (const Xid step : {Xid{64}, Xid{1} << 38, Xid{64} * 6197}) {
    CommitLog<> log({.capacity = 64 * kGroups, .max_running = 1});
    for (int round = 0; round < 3; ++round) {
      for (Xid i = 0; i < 2 * kGroups; ++i) log.mark_aborted(i * step);
      for (Xid i = 0; i < 2 * kGroups; ++i) ASSERT_TRUE(log.aborted(i * step)) << step << ", " << i;
      log.sweep(kGroups * step, [] {});
      for (Xid i = 0; i < 2 * kGroups; ++i)
        ASSERT_EQ(log.aborted(i * step), i >= kGroups) << step << ", " << i;
    }
  }
}

TEST(CommitLog, LetsEveryRunningXidAbortWhenItIsFull) {
  CommitLog<> log({.capacity = 1, .max_running = 2});
  EXPECT_TRUE(log.has_room_for(100) && log.has_room_for(200));
  log.mark_aborted(10);
  EXPECT_TRUE(log.has_room_for(11));
  EXPECT_FALSE(log.has_room_for(300));
  for (Xid xid = 100; xid <= 500; xid += 100) log.mark_aborted(xid);
  EXPECT_EQ(misuse_of([&] { log.mark_aborted(600); }),
            "CommitLog: xid 600 does not fit; ask has_room_for");
  EXPECT_TRUE(misuse_of([] {
                CommitLog<>({.capacity = 0});
              }).starts_with("CommitLogOptions: capacity is 0, not from 1 to "));
}

}  // namespace
}  // namespace mvcckit::commit_log_test

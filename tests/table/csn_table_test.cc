// What CsnTable has beyond the contracts in table_test.cc.

#include "mvcckit/csn_table.h"

#include <map>
#include <random>

#include "mvcckit/snapshot_text.h"
#include "tests/support/counting.h"
#include "tests/support/support.h"

namespace mvcckit {
namespace {

using Xid = std::uint64_t;
using Xids = std::vector<Xid>;

void commit(auto& table, int count) {
  for (; count > 0; --count) table.finish(table.begin().value());
}

TEST(CsnTable, AStampAnswersAsItsXidDoes) {
  CsnTable<> table({.first_xid = 10});
  auto reader = table.open_reader().value();
  for (int i = 0; i < 4; ++i) ASSERT_TRUE(table.begin());
  EXPECT_EQ(reader.snapshot()->csn(), Csn{10});
  EXPECT_EQ(table.finish(12), Csn{11});
  const auto between = reader.snapshot();
  EXPECT_EQ(table.finish({13, 10}), Csn{13});
  EXPECT_EQ(table.finish(Xids()), kNoCsn);
  EXPECT_TRUE(between->includes(Csn{11}) && between->includes(kAncientCsn));
  EXPECT_FALSE(between->includes(Csn{12}) || between->includes(kNoCsn));
  EXPECT_EQ(to_string(*between), "10:13:10,11");
  EXPECT_EQ(table.csn_of(9), kAncientCsn);
  EXPECT_EQ(table.csn_of(10), Csn{13});
  EXPECT_EQ(table.csn_of(11), kNoCsn);
  EXPECT_EQ(table.csn_of(12), Csn{11});
  EXPECT_EQ(table.csn_of(14), kNoCsn);
}

TEST(CsnTable, AnEntryThatIsGoneHasNoStampUntilTheHorizonPassesIt) {
  CsnTable<> table({.max_readers = 1, .max_running = 1});
  auto reader = table.open_reader().value();
  auto old = reader.snapshot();
  commit(table, 100);
  EXPECT_EQ(table.horizon(), 1U);
  EXPECT_EQ(table.csn_of(1), kNoCsn);
  old.reset();
  EXPECT_EQ(table.horizon(), 101U);
  EXPECT_EQ(table.csn_of(1), kAncientCsn);
  EXPECT_EQ(table.csn_of(100), Csn{101});
}

TEST(CsnTable, ASnapshotCostsTheSameBesideAnyNumberOfWriters) {
  const auto cost = [](int writers) {
    CsnTable<CountingPolicy, CountingLock> table({.csn_slots = 2});
    auto reader = table.open_reader().value();
    for (int i = 0; i < writers; ++i) EXPECT_TRUE(table.begin());
    // More handles than slots, so that the newest has none.
    std::array<decltype(table)::PinnedSnapshot, 5> handles;
    for (auto& handle : handles) commit(table, 1), handle = reader.snapshot();
    handles = {};
    return shared_accesses_of([&] {
      for (int i = 0; i < 4; ++i) commit(table, 1), handles[0] = reader.snapshot();
    });
  };
  EXPECT_EQ(cost(4000), cost(1));
}

TEST(CsnTable, OldRowsNeedNoSharedMemoryBesideAnOldTransactionAndSnapshot) {
  CsnTable<CountingPolicy, CountingLock> table({.max_readers = 1, .max_running = 4});
  auto reader = table.open_reader().value();
  ASSERT_EQ(table.begin(), 1U);
  const auto old = reader.snapshot();
  commit(table, 500);
  const Xid old_for_a_while = table.begin().value();
  commit(table, 50);
  table.finish(old_for_a_while);
  const auto fresh = reader.snapshot();
  EXPECT_EQ(shared_accesses_of([&] {
              for (Xid xid = 2; xid < 553; ++xid) ASSERT_TRUE(fresh->had_finished(xid));
            }),
            0U);
  EXPECT_FALSE(fresh->had_finished(1));
}

TEST(CsnTable, FewRowsBetweenTwoOldTransactionsNeedALookup) {
  CsnTable<CountingPolicy, CountingLock> table({.max_readers = 1, .max_running = 4});
  auto reader = table.open_reader().value();
  for (int old = 0; old < 2; ++old) {
    ASSERT_TRUE(table.begin());
    commit(table, 1000);
  }
  const auto fresh = reader.snapshot();
  int lookups = 0;
  for (Xid xid = 1; xid < 2003; ++xid) {
    lookups +=
        shared_accesses_of([&] { EXPECT_EQ(fresh->had_finished(xid), xid % 1001 != 1); }) > 0;
  }
  EXPECT_LE(lookups, 2003 / 64 + 1);
}

TEST(CsnTable, OldXidsThatShareAFilterBitFinishSeparately) {
  CsnTable<> table({.max_readers = 1, .max_running = 4});
  auto reader = table.open_reader().value();
  for (const Xid old : {1U, 65U, 129U}) {
    ASSERT_EQ(table.begin(), old);
    commit(table, 63);
  }
  table.finish(65);
  EXPECT_TRUE(reader.snapshot()->had_finished(65));
  EXPECT_FALSE(reader.snapshot()->had_finished(129));
}

TEST(CsnTable, FreezingAFewRunningXidsIsQuickInALargeTable) {
  CsnTable<CountingPolicy, CountingLock> table({.max_readers = 1, .max_running = 4096});
  auto reader = table.open_reader().value();
  for (int slow = 0; slow < 2; ++slow) {
    ASSERT_TRUE(table.begin());
    commit(table, slow == 0 ? 30'000 : 1);
  }
  const auto snapshot = reader.snapshot();
  for (int i = 0; i < 140'000; ++i) ASSERT_LT(shared_accesses_of([&] { commit(table, 1); }), 1200U);
  EXPECT_EQ(snapshot->running(), (Xids{1, 30'002}));
}

TEST(CsnTable, AReaderWithoutAHandleCostsTheWriterNoList) {
  const auto cost = [](bool holds) {
    CsnTable<CountingPolicy, CountingLock> table({.max_readers = 1, .max_running = 128});
    auto reader = table.open_reader().value();
    for (int i = 0; i < 100; ++i) EXPECT_TRUE(table.begin());
    commit(table, 1);
    auto snapshot = reader.snapshot();
    if (!holds) snapshot.reset();
    return shared_accesses_of([&] { commit(table, 3000); });
  };
  EXPECT_GT(cost(true), cost(false) + 100);
}

// Runs transactions that last about `lifetime` finishes, in batches of up to all of them, beside
// snapshots of every age. The sizes are powers of two, which leaves the arithmetic no slack.
void check_at_the_limits(std::size_t readers, std::size_t max_running, Xid lifetime) {
  CsnTable<> table({readers, max_running, /*first_xid=*/0, /*csn_slots=*/2});
  const Xid ring = internal::CsnSizes(readers, max_running).ring;
  std::minstd_rand random(1);
  std::vector<CsnTable<>::Reader> open;
  while (open.size() < readers) open.push_back(table.open_reader().value());
  struct Held {
    CsnTable<>::PinnedSnapshot snapshot;
    Xids running;
    Xid until = 0;
  };
  std::vector<Held> held(3 * readers);
  Xids running;
  for (Xid csn = 0; csn < 20 * ring;) {
    while (const auto xid = table.begin()) running.push_back(*xid);
    Xids batch = {running.back()};
    running.pop_back();
    const bool all_that_are_due = random() % 2 == 0;
    while (!running.empty() && running[0] + lifetime < csn &&
           (all_that_are_due || batch.size() < 2)) {
      batch.push_back(running[0]);
      running.erase(running.begin());
    }
    csn = static_cast<Xid>(table.finish(batch));
    for (const Xid xid : batch) ASSERT_EQ(table.csn_of(xid), Csn{csn});
    for (const Xid xid : running) ASSERT_TRUE(table.is_running(xid));

    for (std::size_t i = 0; i < held.size(); ++i) {
      Held& one = held[i];
      if (csn >= one.until) {
        one.snapshot.reset();
        one = {open[i % readers].snapshot(), running, csn + random() % (2 * ring)};
      }
      for (const Xid xid : one.running) {
        ASSERT_FALSE(one.snapshot->had_finished(xid)) << xid << " at " << csn;
        ASSERT_NE(one.snapshot->had_finished(xid + 1),
                  std::ranges::binary_search(one.running, xid + 1));
      }
    }
  }
}

TEST(CsnTable, KeepsEveryAnswerAtTheLimitsOfItsSizes) {
  for (const auto& [readers, max_running] : {std::pair(1U, 2U), {4U, 4U}, {1U, 16U}, {8U, 2U}}) {
    const Xid lag = internal::CsnSizes(readers, max_running).max_lag;
    for (const Xid lifetime : {Xid{0}, lag - 1, lag, lag + 1, 3 * lag}) {
      SCOPED_TRACE(testing::Message() << readers << ", " << max_running << ", " << lifetime);
      ASSERT_NO_FATAL_FAILURE(check_at_the_limits(readers, max_running, lifetime));
    }
  }
}

TEST(CsnTable, RefusesOptionsThatNeedTooMuch) {
  EXPECT_EQ(misuse_of([] { CsnTable<> table({.csn_slots = 17}); }),
            "TableOptions: csn_slots is 17, not from 0 to 16");
  EXPECT_TRUE(misuse_of([] {
                CsnTable<> table({1 << 20, 1 << 22});
              }).starts_with("TableOptions: max_running * (max_readers * csn_slots + 100) is "));
}

}  // namespace
}  // namespace mvcckit

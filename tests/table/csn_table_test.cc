// What CsnTable has beyond the contracts in table_test.cc.

#include "mvcckit/csn_table.h"

#include <random>

#include "mvcckit/snapshot_text.h"
#include "tests/support/counting.h"
#include "tests/support/support.h"

namespace mvcckit::csn_table_test {
namespace {

using Xid = std::uint64_t;
using Xids = std::vector<Xid>;

void commit(auto& table, int count) {
  for (; count > 0; --count) table.finish(table.begin().value());
}

TEST(CsnTable, AStampAnswersAsItsXidDoes) {
  CsnTable<> table({.first_xid = 10, .last_csn = kNoCsn});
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
  EXPECT_EQ(table.advance_horizon(), 1U);
  EXPECT_EQ(table.csn_of(1), kNoCsn);
  old.reset();
  EXPECT_EQ(table.advance_horizon(), 101U);
  EXPECT_EQ(table.csn_of(1), kAncientCsn);
  EXPECT_EQ(table.csn_of(100), Csn{101});
}

TEST(CsnTable, HasTheCsnsOfAsManyXidsAsItsHistory) {
  CsnTable<> table({.csn_history = 1024});
  const Xid slow = table.begin().value();
  commit(table, 5000);
  const Csn late = table.finish(slow);
  commit(table, 100);
  EXPECT_EQ(table.csn_of(slow), late);
  for (Xid xid = table.next_xid() - 1024; xid < 5002; ++xid) ASSERT_EQ(table.csn_of(xid), Csn{xid});
  EXPECT_EQ(table.csn_of(2), kNoCsn);
}

TEST(CsnTable, OldRowsNeedNoSharedMemoryBesideAnOldTransactionAndSnapshot) {
  CsnTable<CountingPolicy, CountingLock> table({.max_readers = 1, .max_running = 4});
  auto reader = table.open_reader().value();
  ASSERT_EQ(table.begin(), 1U);
  const auto old = reader.snapshot();
  commit(table, 500);
  const Xid old_for_a_while = table.begin().value();
  commit(table, 150);
  table.finish(old_for_a_while);
  const auto fresh = reader.snapshot();
  EXPECT_EQ(shared_accesses_of([&] {
              for (Xid xid = 2; xid < 653; ++xid) ASSERT_TRUE(fresh->had_finished(xid));
            }),
            0U);
  EXPECT_FALSE(fresh->had_finished(1));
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

TEST(CsnTable, SnapshotsKeepTheirAnswersWhenTheyHoldEverySheet) {
  CsnTable<CountingPolicy, CountingLock> table({.max_readers = 64, .max_running = 64});
  struct Held {
    decltype(table)::Reader reader;
    decltype(table)::PinnedSnapshot snapshot;
    Xids running;
  };
  std::vector<Held> held;
  Xids running;
  std::size_t sharing = 0;
  while (held.size() < 64) {
    while (running.size() > 10) table.finish(running[0]), running.erase(running.begin());
    for (int i = 0; i < 20; ++i) {
      running.push_back(table.begin().value());
      commit(table, 9);
    }
    Held& one = held.emplace_back(Held{table.open_reader().value(), {}, running});
    one.snapshot = one.reader.snapshot();
    sharing += shared_accesses_of([&] { return one.snapshot->had_finished(running.back()); });
  }
  EXPECT_TRUE(sharing > 10 && sharing < 40) << sharing;
  for (const Held& one : held) EXPECT_EQ(one.snapshot->running(), one.running);
}

// Runs transactions that last about `lifetime` finishes, in batches of up to all of them, beside
// snapshots of every age. The sizes are powers of two, which leaves the arithmetic no slack.
void check_at_the_limits(std::size_t readers, std::size_t max_running, Xid lifetime) {
  CsnTable<> table({readers, max_running, /*first_xid=*/0, /*csn_slots=*/2});
  const Xid ring = 32 * std::max(readers, max_running);  // Twice what the sheets' directory covers.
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
    const Xid lag = internal::TableSizes(max_running).lag(max_running);
    for (const Xid lifetime : {Xid{0}, lag - 1, lag, lag + 1, 3 * lag}) {
      SCOPED_TRACE(testing::Message() << readers << ", " << max_running << ", " << lifetime);
      ASSERT_NO_FATAL_FAILURE(check_at_the_limits(readers, max_running, lifetime));
    }
  }
}

TEST(CsnTable, RefusesItsOwnOptionsOutOfRange) {
  EXPECT_EQ(misuse_of([] { CsnTable<> table({.csn_slots = 17}); }),
            "TableOptions: csn_slots is 17, not from 0 to 16");
  EXPECT_EQ(misuse_of([] { CsnTable<> table({.csn_history = 3}); }),
            "TableOptions: csn_history is 3, not from 4 to 134217728");
}

}  // namespace
}  // namespace mvcckit::csn_table_test

#include "mvcckit/commit_log.h"

#include <array>
#include <atomic>
#include <random>
#include <set>

#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit {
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

TYPED_TEST(CommitLogTest, AnswersAsAPlainSetDoesForEveryLap) {
  std::mt19937_64 random(1);
  for (const Xid capacity : {1U, 64U, 65U, 193U}) {
    Xid oldest = (Xid{1} << 40) + random() % 64;
    CommitLog<TypeParam> log({capacity, oldest});
    std::set<Xid> aborted;
    for (int round = 0; round < 200; ++round) {
      ASSERT_TRUE(log.has_room_for(std::max(oldest, oldest / 64 * 64 + capacity - 1)));
      for (Xid xid = oldest; log.has_room_for(xid); xid += 1 + random() % 64) {
        log.mark_aborted(*aborted.insert(xid).first);
      }
      const Xid to = oldest - 20 + random() % (round % 16 == 0 ? Xid{1} << 40 : 100);
      log.truncate(to);
      oldest = std::max(oldest, to);
      ASSERT_EQ(log.oldest(), oldest);
      for (Xid xid = oldest - 300; xid < oldest + 600; ++xid) {
        ASSERT_EQ(log.aborted(xid), xid >= oldest && aborted.contains(xid));
      }
    }
  }
}

TYPED_TEST(CommitLogTest, LosesNoMarkAndInventsNoneBesideTruncation) {
  CommitLog<TypeParam> log({.capacity = 256, .oldest_xid = 0});
  std::array<std::atomic<Xid>, 2> reached = {0, 0};
  // Two threads share each word, and every third xid aborts, which differs from lap to lap.
  run_threads(2, [&](std::size_t me) {
    for (Xid xid = me; xid < 30000; xid += 2) {
      reached[me] = xid;
      while (!log.has_room_for(xid) || (me == 0 && xid > log.oldest() + 100)) {
        if (me == 0) log.truncate(std::min<Xid>(xid, reached[1]));
        std::this_thread::yield();
      }
      if (xid % 3 == 0) log.mark_aborted(xid);
      EXPECT_EQ(log.aborted(xid), xid % 3 == 0);
      const Xid earlier = xid - 256;
      EXPECT_TRUE(!log.aborted(earlier) || earlier % 3 == 0);
    }
    reached[me] = 30000;
    while (me == 0 && reached[1] < 30000) log.truncate(reached[1]);
  });
}

TEST(CommitLog, RefusesAMarkThatItWouldLose) {
  CommitLog<> log({.capacity = 1, .oldest_xid = 10});
  EXPECT_FALSE(log.has_room_for(9) || log.has_room_for(64));
  EXPECT_EQ(misuse_of([&] { log.mark_aborted(9); }), "CommitLog: xid 9 has been truncated");
  EXPECT_EQ(misuse_of([&] { log.mark_aborted(64); }),
            "CommitLog: xid 64 does not fit; ask has_room_for");
  EXPECT_EQ(misuse_of([] { CommitLog<>({.capacity = 0}); }),
            "CommitLogOptions: capacity is 0, not from 1 to 4294967296");
}

}  // namespace
}  // namespace mvcckit

// A table's work and memory follow its load, and not its capacity. Work is counted, and not timed.

#include <random>

#include "mvcckit/census.h"
#include "mvcckit/commit_queue.h"
#include "mvcckit/diagnosis.h"
#include "mvcckit/shared_memory.h"
#include "tests/support/counting.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::cost_test {
namespace {

using Xid = std::uint64_t;
using Xids = std::vector<Xid>;
using CountedCsnTable = CsnTable<CountingPolicy, CountingLock>;
using CountedTables =
    testing::Types<TransactionTable<CountingPolicy, CountingLock>, CountedCsnTable>;

MVCCKIT_TYPED_SUITE(Cost, CountedTables);

// Writers that each always have a transaction open.
template <class Table>
struct Writers {
  Writers(std::size_t count, const TableOptions& options) : table(options), xids(count) {
    for (Xid& xid : xids) xid = table.begin().value();
    for (std::size_t i = 0; i < 10 * count + 20'000; ++i) commit();
  }

  void commit() {
    Xid& xid = xids[random() % xids.size()];
    table.finish(xid);
    xid = table.begin().value();
  }

  // The mean for a snapshot after some commits. By default they are so many that it is a new copy.
  std::size_t snapshot_cost(int commits = 1000) {
    std::size_t sum = 0;
    for (int i = 0; i < 64; ++i) {
      for (int left = commits; left > 0; --left) commit();
      sum += shared_accesses_of([&] { static_cast<void>(reader.snapshot()); });
    }
    return sum / 64;
  }

  Table table;
  Xids xids;
  typename Table::Reader reader = table.open_reader().value();
  std::minstd_rand random{1};
};

TYPED_TEST(Cost, OfASnapshotIsTheSameInTheLargestTable) {
  const auto cost = [](std::size_t max_running) {
    Writers<TypeParam> writers(100, {.max_running = max_running});
    EXPECT_TRUE(writers.table.begin());  // Grows old.
    for (int i = 0; i < 100'000; ++i) writers.commit();
    return writers.snapshot_cost();
  };
  const std::size_t small = cost(4096);
  EXPECT_EQ(cost(1U << 22), small);
  EXPECT_LT(small, 100U);
}

TYPED_TEST(Cost, OfASnapshotSoonAfterTheLastIsThatOfTheCommitsBetween) {
  Writers<TypeParam> writers(500, {});
  static_cast<void>(writers.reader.snapshot());  // A reader's first snapshot copies everything.
  const std::size_t soon = writers.snapshot_cost(1);
  EXPECT_LT(3 * soon, writers.snapshot_cost());
}

TEST(CsnCost, OfASnapshotHardlyGrowsWithTheWriters) {
  const auto cost = [](std::size_t count, std::size_t csn_slots) {
    return Writers<CountedCsnTable>(count, {.csn_slots = csn_slots}).snapshot_cost();
  };
  const std::size_t shared = cost(10'000, 3);
  EXPECT_LT(shared, 150U);
  EXPECT_GT(cost(10'000, 0), 10 * shared);
}

TYPED_TEST(Cost, OfAHugeFinishDoesNotGrowWithTheOpenSnapshots) {
  const auto cost = [](std::size_t snapshots) {
    TypeParam table({.max_readers = 1000});
    Xids xids(100'000);
    for (Xid& xid : xids) xid = table.begin().value();
    std::vector<typename TypeParam::Reader> readers;
    std::vector<typename TypeParam::PinnedSnapshot> held;
    commit_many(table, 1000 - snapshots);
    while (held.size() < snapshots) {
      commit_many(table, 1);
      held.push_back(readers.emplace_back(table.open_reader().value()).snapshot());
    }
    const std::size_t accesses = shared_accesses_of([&] { table.finish(xids); });
    for (const auto& snapshot : held) EXPECT_FALSE(snapshot->had_finished(xids[77'777]));
    EXPECT_EQ(running_count(table), 0U);
    return accesses;
  };
  const std::size_t one = cost(1);
  EXPECT_LT(one, 40 * 100'000U);
  EXPECT_LT(cost(1000), one + one / 10);
}

TYPED_TEST(Cost, OfAnOwnersSavepointHardlyGrowsWithItsEarlierOnes) {
  TypeParam table;
  const auto cost_of = [&](int count) {
    return shared_accesses_of([&] {
      for (int i = 0; i < count; ++i) ASSERT_TRUE(table.begin(Owner{1}));
    });
  };
  const std::size_t first = cost_of(10'000);
  cost_of(80'000);
  EXPECT_LT(cost_of(10'000), 4 * first);
  EXPECT_EQ(table.xids_left_by(Owner{1}).size(), 100'000U);
}

TYPED_TEST(Cost, OfBeginHardlyGrowsWithTheOldXidsOfManyOwners) {
  const auto cost = [](std::uint64_t old) {
    TypeParam table;
    for (std::uint64_t i = 0; i < old; ++i) EXPECT_TRUE(table.begin(Owner{i % 100}));
    return shared_accesses_of([&] {
      for (int i = 0; i < 100'000; ++i) table.finish(table.begin(Owner{0}).value());
    });
  };
  EXPECT_LT(cost(100'000), 2 * cost(0));
}

TYPED_TEST(Cost, OfASnapshotFallsOnceTheOldXidsHaveFinished) {
  Writers<TypeParam> writers(10, {.csn_slots = 0});
  const std::size_t before = writers.snapshot_cost();
  Xids old;
  for (int i = 0; i < 2000; ++i) {
    old.push_back(writers.table.begin().value());
    for (int j = 0; j < 100; ++j) writers.commit();
  }
  EXPECT_GT(writers.snapshot_cost(), 10 * before);
  writers.table.finish(old);
  writers.reader.invalidate();
  EXPECT_LT(writers.snapshot_cost(), 2 * before);
}

TYPED_TEST(Cost, OfACommitDoesNotGrowWithTheTail) {
  TypeParam table;
  EXPECT_LT(shared_accesses_of([&] { commit_many(table, 1000); }), 16 * 1000U);
}

TYPED_TEST(Cost, OfALoggedCommitDoesNotGrowWithTheTail) {
  TypeParam table({.last_lsn = Lsn{0}});
  CommitQueue<CountingPolicy> queue;
  auto reader = table.open_reader().value();
  const std::size_t accesses = shared_accesses_of([&] {
    for (std::uint64_t lsn = 1; lsn <= 1000; ++lsn) {
      queue.enqueue({table.begin().value()}, Lsn{lsn}).value();
      queue.flushed(table, Lsn{lsn});
      static_cast<void>(reader.snapshot());
    }
  });
  EXPECT_LT(accesses, 100 * 1000U);
}

TYPED_TEST(Cost, OfCleanUpAndDiagnosisFollowsTheReadersAndNotTheirLimit) {
  const auto cost = [](std::size_t max_readers) {
    TypeParam table({.max_readers = max_readers});
    auto reader = table.open_reader(Owner{1}).value();
    const auto snapshot = reader.snapshot();
    for (int i = 0; i < 1000; ++i) EXPECT_TRUE(table.open_reader());  // They come and go.
    commit_many(table, 10);
    return shared_accesses_of([&] {
      EXPECT_EQ(table.advance_horizon(), 1U);
      Census().take(table, kNoSsi);
      EXPECT_EQ(state_of(table).readers.size(), 1U);
      EXPECT_EQ(possible_horizon(table), 1U);
      EXPECT_EQ(table.owners().size(), 1U);
      EXPECT_EQ(table.reclaim(Owner{2}), 0U);
    });
  };
  EXPECT_EQ(cost(33'000), cost(2));
}

TYPED_TEST(Cost, OfOpeningEveryReaderIsLinear) {
  constexpr std::size_t kReaders = 3000;
  TypeParam table({.max_readers = kReaders});
  std::vector<typename TypeParam::Reader> readers;
  const std::size_t accesses = shared_accesses_of([&] {
    while (auto reader = table.open_reader()) readers.push_back(*std::move(reader));
  });
  EXPECT_EQ(readers.size(), kReaders);
  EXPECT_LT(accesses, 40 * kReaders);
}

TYPED_TEST(Cost, OfARefusalIsSmall) {
  TypeParam table;
  while (table.begin()) {
  }
  EXPECT_LT(shared_accesses_of([&] { EXPECT_FALSE(table.begin()); }), 20U);
}

TEST(Memory, IsTheSumOfWhatReadersAndXidsNeed) {
  EXPECT_LT(shared_bytes<TransactionTable<>>({.max_readers = 1000, .max_running = 4096}), 2U << 20);
  EXPECT_LT(shared_bytes<CsnTable<>>({.max_readers = 10'000, .max_running = 100'000}), 40U << 20);
}

}  // namespace
}  // namespace mvcckit::cost_test

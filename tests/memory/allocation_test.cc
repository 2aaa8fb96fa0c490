// What allocates, and how much.

#include "mvcckit/invalidation_ring.h"
#include "mvcckit/shared_memory.h"
#include "mvcckit/ssi.h"
#include "mvcckit/transaction_table.h"
#include "mvcckit/xid_set.h"
#include "tests/support/heap.h"
#include "tests/support/interruptions.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::allocation_test {
namespace {

MVCCKIT_TYPED_SUITE(TableAllocation, DefaultTables);

// A larger table is mapped instead.
TYPED_TEST(TableAllocation, IsItsSharedBytesAndLittleElse) {
  const TableOptions options{.max_readers = 20, .max_running = 100, .csn_history = 1024};
  const std::size_t bytes = bytes_allocated_by([&] { TypeParam table(options); });
  const std::size_t without_header = shared_bytes<TypeParam>(options) - 2 * kSharedAlignment;
  EXPECT_GE(bytes, without_header);
  EXPECT_LE(bytes, without_header + 384);
}

TEST(Allocation, IsNoneForAReaderThatIsNeverBehindACheckpoint) {
  TransactionTable<InterruptedPolicy> table;
  auto reader = table.open_reader().value();
  before_each_step = [&](Step) { static_cast<void>(reader.snapshot()); };
  commit_many(table, 1000);
  EXPECT_EQ(bytes_allocated_by([&] { commit_many(table, 10'000); }), 0U);
  before_each_step = nullptr;
}

TYPED_TEST(TableAllocation, IsNoneInAMillionCommitsBesideAnOldTransactionAndAnOldSnapshot) {
  TypeParam table;
  InvalidationRing<std::uint64_t, 16> ring;
  auto reader = table.open_reader().value();
  auto subscriber = ring.subscribe();
  const std::uint64_t old = table.begin().value();
  const auto old_snapshot = reader.snapshot();
  typename TypeParam::PinnedSnapshot snapshot;
  const auto commit = [&](int times) {
    for (int i = 0; i < times; ++i) {
      const std::uint64_t first = table.begin().value();
      const std::uint64_t xids[] = {table.begin().value(), first};
      table.finish(xids);
      ring.publish(first);
      snapshot = reader.snapshot();
      subscriber.drain([&](std::uint64_t xid) { ASSERT_TRUE(snapshot->had_finished(xid)); }, [] {});
      ASSERT_FALSE(snapshot->had_finished(old));
    }
  };
  commit(10'000);
  EXPECT_EQ(bytes_allocated_by([&] { commit(1'000'000); }), 0U);
  EXPECT_EQ(table.advance_horizon(), old);
}

TEST(Allocation, TheHashIsBuiltByALookupIsNotCopiedAndKeepsItsMemory) {
  std::vector<std::uint64_t> xids(1000);
  std::uint64_t time = 0;
  XidSet<> set;
  const auto refill = [&] {
    for (std::uint64_t& xid : xids) xid = time += 1'000'000;
    set.assign(xids);
  };
  const auto look_up = [&] { EXPECT_TRUE(set.contains(time)); };
  refill();
  EXPECT_GE(bytes_allocated_by(look_up), 8000U);
  EXPECT_LT(bytes_allocated_by([&] { EXPECT_NE(XidSet<>(set).to_vector().size(), 0U); }), 17000U);
  for (int round = 0; round < 50; ++round) {
    EXPECT_EQ(bytes_allocated_by(refill) + bytes_allocated_by(look_up), 0U);
  }
}

TEST(Allocation, ADenseClusterBecomesABitmapDespiteOutliersOnBothSides) {
  std::vector<std::uint64_t> xids = {1, std::uint64_t{1} << 50};
  for (std::uint64_t i = 0; i < 8000; ++i) xids.push_back(1'000'000'000 + 2 * i);
  XidSet<> set;
  const auto fill_and_look_up = [&] {
    set.assign(xids);
    EXPECT_TRUE(set.contains(1) && set.contains(xids.back()));
  };
  EXPECT_LT(bytes_allocated_by(fill_and_look_up), 2100U);
}

class SsiBudget : public testing::Test {
 protected:
  static constexpr std::size_t kBudget = 1 << 20;
  static constexpr std::size_t kKeyBytes = 40;

  SsiBudget() { peak_bytes = live_bytes; }
  ~SsiBudget() override {
    // Outside the budget are a holder's caches, its list of locks, and the ranges of eight
    // relations.
    EXPECT_LE(peak_bytes - fixed_bytes, (200 << 10) + kBudget / 2 + std::size_t{8} * 257 * 272);
    EXPECT_GT(ssi.counters().bytes_in_use, kBudget / 4);
  }

  static std::string key(std::uint64_t number) {
    return std::to_string(number).append(kKeyBytes, ' ').substr(0, kKeyBytes - 1);
  }

  Ssi<std::string> ssi{{.max_tuples_per_page = SIZE_MAX,
                        .max_locks_per_relation = SIZE_MAX,
                        .memory_budget = kBudget}};
  Ssi<std::string>::Session old = ssi.open_session().value();
  Ssi<std::string>::Session busy = ssi.open_session().value();
  Ssi<std::string>::Session other = ssi.open_session().value();
  std::size_t fixed_bytes = live_bytes;
};

TEST_F(SsiBudget, HoldsWhileOneTransactionOutlivesManyOthers) {
  old.begin({}, [] {});
  for (std::uint64_t i = 0; i < 30'000; ++i) {
    // `busy` misses `other`, so it is rewound.
    for (auto* session : {&busy, &other}) session->begin({}, [] {});
    busy.lock_tuple(RelationId{0}, key(i));
    busy.lock_page(RelationId{0}, PageId{i});
    busy.lock_range(RelationId{1 + i % 64}, {key(i), key(i), true, true});
    busy.lock_relation(RelationId{100 + i});
    for (std::uint64_t xid = 2 * i; auto* session : {&other, &busy}) {
      session->add_xid(xid++);
      ASSERT_TRUE(session->wrote(RelationId{0}, key(i), kNoPage) && session->validate());
      session->commit();
    }
  }
}

TEST(Allocation, IsNoneToLookUpAStringByAView) {
  Ssi<std::string> ssi;
  auto session = ssi.open_session().value();
  const std::string_view key = "a key that is too long to lie inside a std::string";
  const auto run = [&](std::uint64_t xid) {
    session.begin({}, [] {});
    session.lock_tuple(RelationId{1}, key);
    session.cursor(RelationId{1}).lock_tuple(key);
    session.add_xid(xid);
    EXPECT_TRUE(session.missed(99, RelationId{1}, key));
    EXPECT_TRUE(session.wrote(RelationId{1}, key, kNoPage));
    session.abort();
  };
  run(1);
  EXPECT_EQ(bytes_allocated_by([&] { run(2); }), 0U);
}

TEST(Allocation, SsiKeepsLittleOfLargeTransactionsThatHaveEnded) {
  constexpr std::size_t kBudget = 1 << 20;
  Ssi<int> ssi({.memory_budget = kBudget});
  auto session = ssi.open_session().value();
  const std::size_t before = live_bytes;
  for (std::uint64_t relation = 0; relation < 32; ++relation) {
    session.begin({}, [] {});
    for (unsigned page = 0; page < 64; ++page)
      session.lock_tuple(RelationId{relation}, 1, PageId{page});
    session.abort();
  }
  EXPECT_LT(live_bytes - before, 16U << 10);
  session.begin({}, [] {});
  for (std::uint64_t xid = 0; xid < 50'000; ++xid) session.add_xid(xid);
  ASSERT_TRUE(session.validate());
  session.commit();
  EXPECT_LT(live_bytes - before, kBudget);
}

TEST_F(SsiBudget, HoldsWhileOneTransactionReadsWithoutEnd) {
  old.begin({}, [] {});
  for (std::uint64_t i = 0; i < 30'000; ++i) {
    old.lock_tuple(RelationId{0}, key(i), PageId{i});
    old.lock_range(RelationId{1 + i % 8}, {key(i), key(i), true, true});
  }
}

}  // namespace
}  // namespace mvcckit::allocation_test

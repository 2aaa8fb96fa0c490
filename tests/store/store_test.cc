#include "examples/store/store.h"

#include <gtest/gtest.h>

#include <deque>

#include "examples/demo/bank.h"
#include "examples/demo/long_readers.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace store::store_test {
namespace {

using enum Level;
using enum Status;
using Pairs = std::vector<std::pair<Key, Value>>;

template <class Transactions>
struct Scene {
  Scene() : store({.max_readers = 3, .max_running = 2}) {
    a.define_table("t", 0);
    table = a.table("t").value();
    write(1, 10);
  }

  // Commits one put, or with no value one delete.
  void write(Key key, std::optional<Value> value) {
    Transaction writer(b, kReadCommitted);
    ASSERT_EQ(value ? writer.put(table, key, *value) : writer.erase(table, key), kOk);
    ASSERT_EQ(writer.commit(), kOk);
  }

  Store<Transactions> store;
  Connection<Transactions> a = store.connect().value();
  Connection<Transactions> b = store.connect().value();
  Table table{};
};

MVCCKIT_TYPED_SUITE(StoreTest, mvcckit::DefaultTables);

TYPED_TEST(StoreTest, ATransactionSeesItsOwnWritesAndNobodyElseDoes) {
  Scene<TypeParam> scene;
  auto& [store, a, b, table] = scene;
  Transaction writer(a, kRepeatableRead);
  for (const Key key : {4, 2, 3, 2}) writer.put(table, key, 10 * key);
  writer.erase(table, 1);
  EXPECT_EQ(writer.scan(table, 1, 4), (Pairs{{2, 20}, {3, 30}}));
  Transaction reader(b, kReadCommitted);
  EXPECT_EQ(reader.scan(table, 0, 9), (Pairs{{1, 10}}));
  writer.abort();
  EXPECT_EQ(reader.scan(table, 0, 9), (Pairs{{1, 10}}));
}

TYPED_TEST(StoreTest, OnlyReadCommittedSeesLaterCommits) {
  Scene<TypeParam> scene;
  auto& [store, a, b, table] = scene;
  Connection c = store.connect().value();
  Transaction committed(c, kReadCommitted);
  Transaction repeatable(a, kRepeatableRead);
  scene.write(1, 11);
  EXPECT_EQ(committed.get(table, 1), 11);
  EXPECT_EQ(repeatable.get(table, 1), 10);
  EXPECT_EQ(repeatable.put(table, 1, 12), kConflict);
  EXPECT_EQ(committed.put(table, 1, 12), kOk);
}

TYPED_TEST(StoreTest, TheFirstUpdaterWinsAndTheSecondIsRolledBack) {
  Scene<TypeParam> scene;
  auto& [store, a, b, table] = scene;
  for (const Level level : {kReadCommitted, kRepeatableRead}) {
    Transaction first(a, level);
    Transaction second(b, level);
    EXPECT_EQ(second.put(table, 2, 20), kOk);
    EXPECT_EQ(first.put(table, 1, 11), kOk);
    EXPECT_EQ(second.erase(table, 1), kConflict);
    EXPECT_EQ(second.put(table, 3, 30), kEnded);
    EXPECT_EQ(second.commit(), kEnded);
    EXPECT_EQ(first.commit(), kOk);
    EXPECT_EQ(Transaction(b, level).scan(table, 0, 9), (Pairs{{1, 11}}));
  }
}

TYPED_TEST(StoreTest, AReadOnlyTransactionCannotWrite) {
  Scene<TypeParam> scene;
  auto& [store, a, b, table] = scene;
  Transaction reader(a, kSerializable, {.read_only = true});
  EXPECT_EQ(reader.put(table, 1, 11), kReadOnly);
  EXPECT_EQ(reader.get(table, 1), 10);
  EXPECT_EQ(reader.commit(), kOk);
}

TYPED_TEST(StoreTest, CleanUpSparesWhatASnapshotCanSee) {
  Scene<TypeParam> scene;
  auto& [store, a, b, table] = scene;
  scene.write(1, 11);
  Transaction reader(a, kRepeatableRead);
  scene.write(1, 12);
  scene.write(1, std::nullopt);
  EXPECT_EQ(store.clean_up_below_horizon(), 1U);
  EXPECT_EQ(store.clean_up(), 1U);
  EXPECT_EQ(reader.get(table, 1), 11);
  reader.commit();
  EXPECT_EQ(store.clean_up(), 2U);
}

TYPED_TEST(StoreTest, AnOldWriterStillMeetsARowThatHasComeAndGone) {
  Scene<TypeParam> scene;
  auto& [store, a, b, table] = scene;
  Transaction old(a, kRepeatableRead);
  scene.write(2, 20);
  scene.write(2, std::nullopt);
  EXPECT_EQ(store.clean_up(), 1U);
  EXPECT_EQ(old.put(table, 2, 21), kConflict);
}

// `old` must precede `middle`, whose version of row 1 no snapshot sees. `middle` has read row 2, so
// it must precede `old`. The later writer of row 1 shows nothing of that.
TYPED_TEST(StoreTest, CleanUpHidesNoCycleThroughAMiddleVersion) {
  for (const bool has_had_a_round : {false, true}) {
    Scene<TypeParam> scene;
    auto& [store, a, b, table] = scene;
    if (has_had_a_round) store.clean_up();
    Transaction old(a, kSerializable);
    Transaction middle(b, kSerializable);
    EXPECT_EQ(middle.get(table, 2), std::nullopt);
    EXPECT_EQ(middle.put(table, 1, 11), kOk);
    EXPECT_EQ(middle.commit(), kOk);
    scene.write(1, 12);
    for (int round = 0; round < 3; ++round) store.clean_up();
    EXPECT_EQ(old.get(table, 1), 10);
    old.put(table, 2, 20);
    EXPECT_NE(old.commit(), kOk);
  }
}

// The same cycle, beside a reader whose roster has overflowed, and is open from an older snapshot
// than any that the reader still holds.
TYPED_TEST(StoreTest, CleanUpHidesNoCycleBesideAReaderWithManySnapshots) {
  Scene<TypeParam> scene;
  auto& [store, a, b, table] = scene;
  auto many = store.manager.table().open_reader().value();
  std::deque<typename TypeParam::PinnedSnapshot> window;
  const auto hold = [&](int count) {
    for (; count > 0; --count) scene.write(3, count), window.push_back(many.snapshot());
  };
  hold(15);
  Transaction old(a, kSerializable);
  Transaction middle(b, kSerializable);
  EXPECT_EQ(middle.get(table, 2), std::nullopt);
  EXPECT_EQ(middle.put(table, 1, 11), kOk);
  EXPECT_EQ(middle.commit(), kOk);
  scene.write(1, 12);
  hold(17);
  for (int i = 0; i < 15; ++i) window.pop_front();
  store.clean_up();
  EXPECT_EQ(old.get(table, 1), 10);
  old.put(table, 2, 20);
  EXPECT_NE(old.commit(), kOk);
}

TYPED_TEST(StoreTest, ASafeSerializableReaderKeepsOnlyWhatItSees) {
  Scene<TypeParam> scene;
  auto& [store, a, b, table] = scene;
  Transaction report(a, kSerializable, {.read_only = true});
  for (Value value = 11; value < 20; ++value) scene.write(1, value);
  EXPECT_EQ(store.clean_up(), 8U);
  EXPECT_EQ(report.get(table, 1), 10);
  EXPECT_EQ(report.commit(), kOk);
}

// If the writer has missed a commit that the report sees, the report's snapshot is never safe.
TYPED_TEST(StoreTest, AnIdleSerializableReportKeepsMoreOnlyUntilItsSnapshotIsSafe) {
  for (const bool is_pivot : {false, true}) {
    Scene<TypeParam> scene;
    auto& [store, a, b, table] = scene;
    auto c = store.connect().value();
    Transaction writer(c, kSerializable);
    EXPECT_EQ(writer.get(table, is_pivot ? 3 : 4), std::nullopt);
    EXPECT_EQ(writer.put(table, 2, 20), kOk);
    Transaction far(a, kSerializable);
    EXPECT_TRUE(far.put(table, 3, 30) == kOk && far.commit() == kOk);
    Transaction report(a, kSerializable, {.read_only = true});
    for (Value value = 11; value < 20; ++value) scene.write(1, value);
    EXPECT_EQ(store.clean_up(), 0U);
    EXPECT_EQ(writer.commit(), kOk);
    EXPECT_EQ(store.clean_up(), is_pivot ? 0U : 8U);
    EXPECT_EQ(report.get(table, 1), 10);
  }
}

TYPED_TEST(StoreTest, ShortSerializableTransactionsDoNotMakeALongReaderKeepMore) {
  Scene<TypeParam> scene;
  auto& [store, a, b, table] = scene;
  Transaction report(a, kRepeatableRead);
  Connection c = store.connect().value();
  for (Value value = 11; value < 100; ++value) {
    const Transaction short_one(c, kSerializable);
    scene.write(1, value);
    store.clean_up();
  }
  EXPECT_EQ(table.rows->versions(), 3U);
}

TEST(LongReader, KeepsOneVersionOfEachRowForEachSnapshot) {
  demo::LongReaders run({.rows = 100, .updates = 20000, .snapshots = 10, .round = 3000});
  EXPECT_EQ(run.versions(), 1100U);
  EXPECT_TRUE(run.snapshots_are_intact());
}

TYPED_TEST(StoreTest, ReportsItsLimits) {
  Scene<TypeParam> scene;
  auto& [store, a, b, table] = scene;
  Connection c = store.connect().value();
  EXPECT_FALSE(store.connect());
  EXPECT_FALSE(a.table("other"));

  Transaction first(a, kReadCommitted), second(b, kReadCommitted), third(c, kReadCommitted);
  EXPECT_EQ(first.put(table, 1, -1), kBelowMinimum);
  EXPECT_EQ(first.put(table, 1, 1), kOk);
  EXPECT_EQ(second.put(table, 2, 1), kOk);
  EXPECT_EQ(third.put(table, 3, 1), kBusy);
  EXPECT_EQ(third.commit(), kEnded);
}

TYPED_TEST(StoreTest, ATransactionSeesTheDefinitionsOfItsSnapshot) {
  Scene<TypeParam> scene;
  auto& [store, a, b, table] = scene;
  Transaction old(a, kRepeatableRead);
  b.define_table("t", 5);
  EXPECT_EQ(a.table(old, "t")->minimum, 0);
  old.abort();
  EXPECT_EQ(a.table("t")->minimum, 5);
}

TYPED_TEST(StoreTest, ABankBalancesUnderConcurrentTransfersCleanUpAndSchemaChanges) {
  const demo::BankResult result = demo::run_bank<TypeParam>(std::chrono::milliseconds(500));
  EXPECT_GT(result.transfers, 0U);
  EXPECT_EQ(result.wrong_audits, 0U);
  EXPECT_EQ(result.stale_schemas, 0U);
}

}  // namespace
}  // namespace store::store_test

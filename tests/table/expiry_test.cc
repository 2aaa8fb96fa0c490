#include <atomic>

#include "mvcckit/census.h"
#include "mvcckit/diagnosis.h"
#include "mvcckit/expirable_reader.h"
#include "mvcckit/snapshot_import.h"
#include "tests/support/processes.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::expiry_test {
namespace {

using Xid = std::uint64_t;

MVCCKIT_TYPED_SUITE(Expiry, DefaultTables);

Result<Xid> xmax_of(const auto& snapshot) {
  return snapshot.read([](const auto& view) { return view.xmax(); });
}

TYPED_TEST(Expiry, GivesTheHorizonBackAndFailsTheReadsOfItsSnapshots) {
  TypeParam table;
  auto reader = table.open_expirable_reader().value();
  commit_many(table, 1);
  {
    const auto snapshot = reader.snapshot();
    commit_many(table, 9);
    EXPECT_EQ(xmax_of(snapshot).value(), 2U);
    EXPECT_EQ(table.advance_horizon(), 2U);
    EXPECT_TRUE(table.expire(reader.id()));
    EXPECT_TRUE(table.expire(reader.id()));
    EXPECT_FALSE(horizon_holder(table));
    Census census;
    census.take(table, kNoSsi);
    EXPECT_EQ(census.horizon(), 11U);
    EXPECT_FALSE(census.needs(CreatedBy(1), ReplacedBy(2)));
    EXPECT_EQ(error_of(snapshot.read([](const auto&) { ADD_FAILURE(); })),
              Failure(Error::kExpired, "snapshot too old: its reader was expired"));

    const auto again = reader.snapshot();
    commit_many(table, 1);
    EXPECT_EQ(xmax_of(again).value(), 11U);
    EXPECT_FALSE(xmax_of(snapshot));
    EXPECT_EQ(table.advance_horizon(), 11U);
  }
  EXPECT_EQ(table.advance_horizon(), 12U);
}

TYPED_TEST(Expiry, LetsARetryTakeANewSnapshotBesideAnyNumberOfExpiredOnes) {
  TypeParam table;
  auto reader = table.open_expirable_reader().value();
  std::vector<typename TypeParam::ExpirableSnapshot> old;
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < 20; ++i) {
      commit_many(table, 1);
      old.push_back(reader.snapshot());
    }
    table.expire(reader.id());
    old.back() = reader.snapshot();
    const Xid xmax = xmax_of(old.back()).value();
    old.erase(old.begin() + 5);
    commit_many(table, 1);
    Census census;
    census.take(table, kNoSsi);
    EXPECT_EQ(census.horizon(), xmax);
    EXPECT_TRUE(census.needs(CreatedBy(xmax - 1), ReplacedBy(xmax)));
    EXPECT_EQ(std::ranges::count_if(old, [](auto& each) { return xmax_of(each).has_value(); }), 1);
  }
}

TYPED_TEST(Expiry, WithholdsAnAnswerFromAReadThatItInterrupts) {
  TypeParam table;
  auto reader = table.open_expirable_reader().value();
  EXPECT_FALSE(reader.snapshot().read([&](const auto&) { return table.expire(reader.id()); }));
  const auto fail = [&](bool expires) {
    return reader.snapshot().read([&](const auto&) {
      if (expires) table.expire(reader.id());
      throw std::runtime_error("no such row");
    });
  };
  EXPECT_EQ(fail(true).error().code, Error::kExpired);
  EXPECT_THROW(static_cast<void>(fail(false)), std::runtime_error);
}

TYPED_TEST(Expiry, SparesOtherReadersAndNewcomers) {
  TypeParam table({.max_readers = 1});
  const ReaderId gone = table.open_expirable_reader()->id();
  EXPECT_FALSE(table.expire(gone));
  EXPECT_FALSE(table.expire(ReaderId{12345}));
  {
    auto newcomer = table.open_expirable_reader().value();
    EXPECT_FALSE(table.expire(gone));
    EXPECT_TRUE(table.expire(newcomer.id()));
  }
  auto plain = table.open_reader().value();
  const auto snapshot = plain.snapshot();
  commit_many(table, 5);
  EXPECT_FALSE(table.expire(state_of(table).readers.at(0).id));
  EXPECT_EQ(table.advance_horizon(), 1U);
}

TYPED_TEST(Expiry, IsRefusedForAReaderThatHasBeenReclaimed) {
  TypeParam table({.max_readers = 1});
  const auto dead = table.open_expirable_reader(Owner{7}).value();
  table.reclaim(Owner{7});
  EXPECT_FALSE(table.expire(dead.id()));
  const auto newcomer = table.open_reader().value();
  EXPECT_FALSE(table.expire(dead.id()));
}

TYPED_TEST(Expiry, LeavesAnImporterItsSnapshotAndRefusesLaterImports) {
  TypeParam table;
  auto plain = table.open_reader().value();
  const auto oldest = plain.snapshot();
  auto leader = table.open_expirable_reader().value();
  auto worker = table.open_expirable_reader().value();
  commit_many(table, 5);
  const auto snapshot = leader.snapshot();
  const std::string text = export_snapshot(table, snapshot);
  commit_many(table, 5);
  Census census;
  {
    const auto imported = import_snapshot(table, worker, text).value();
    table.expire(leader.id());
    census.take(table, kNoSsi);
    EXPECT_TRUE(census.needs(CreatedBy(5), ReplacedBy(6)));
    EXPECT_EQ(xmax_of(imported).value(), 6U);
  }
  census.take(table, kNoSsi);
  EXPECT_TRUE(import_snapshot(table, leader, export_snapshot(table, oldest)));
  EXPECT_FALSE(import_snapshot(table, plain, text));
}

TYPED_TEST(Expiry, ComesFromAnotherProcess) {
  SharedPart<TypeParam> table({.max_readers = 2, .max_running = 8});
  auto reader = table->open_expirable_reader(Owner{5}).value();
  const auto snapshot = reader.snapshot();
  commit_many(*table, 5);
  Child monitor([&] { return table->expire(state_of(*table).readers.at(0).id) ? 0 : 1; });
  EXPECT_EQ(monitor.wait(), 0);
  EXPECT_FALSE(xmax_of(snapshot));
  EXPECT_EQ(table->advance_horizon(), 6U);
}

TYPED_TEST(Expiry, NeverLetsASpoiledAnswerThrough) {
  TypeParam table;
  auto reader = table.open_expirable_reader().value();
  std::atomic<Xid> cleaned_below = 0;
  run_threads(2, [&, id = reader.id()](std::size_t thread) {
    for (int i = 0; thread == 0 && i < 10000; ++i) {
      commit_many(table, 1);
      table.expire(id);
      cleaned_below = table.advance_horizon();
    }
    while (thread == 1 && cleaned_below < 10000 && table.next_xid() <= 10000) {
      const auto is_intact = [&](const auto& view) { return cleaned_below <= view.xmin(); };
      ASSERT_TRUE(reader.snapshot().read(is_intact).value_or(true));
    }
  });
}

}  // namespace
}  // namespace mvcckit::expiry_test

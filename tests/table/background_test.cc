// Background xids and snapshots, the two horizons, and read pins.

#include "mvcckit/background.h"

#include <array>
#include <string>
#include <type_traits>

#include "mvcckit/census.h"
#include "mvcckit/diagnosis.h"
#include "mvcckit/read_pin.h"
#include "mvcckit/snapshot_import.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::background_test {
namespace {

using Xid = std::uint64_t;
using Three = std::array<Xid, 3>;

// The full horizon, the main horizon, and the oldest ordinary running xid.
Three advance(auto& table) {
  const Horizons horizons = table.advance_horizons();
  return {horizons.full, horizons.main, horizons.oldest_running};
}

MVCCKIT_TYPED_SUITE(Background, DefaultTables);

TYPED_TEST(Background, WithoutAnyBothHorizonsAreTheUsualOne) {
  TypeParam table;
  auto reader = table.open_reader().value();
  commit_many(table, 2);
  auto snapshot = reader.snapshot();
  commit_many(table, 2);
  const Xid running = table.begin().value();
  EXPECT_EQ(advance(table), (Three{3, 3, 5}));
  snapshot.reset();
  table.finish(running);
  EXPECT_EQ(table.advance_horizon(), 6U);
  EXPECT_EQ(advance(table), (Three{6, 6, 6}));
}

TYPED_TEST(Background, XidsHoldOnlyTheFullHorizonAndNoSnapshotSeesThem) {
  TypeParam table;
  const Xid first = table.begin_background().value();
  commit_many(table, 3);
  const Xid second = table.begin_background().value();
  const Xid ordinary = table.begin().value();
  commit_many(table, 3);
  EXPECT_EQ(advance(table), (Three{first, ordinary, ordinary}));
  table.finish(ordinary);
  EXPECT_EQ(advance(table), (Three{first, 10, 10}));
  EXPECT_EQ(table.advance_horizon(), first);
  EXPECT_EQ(table.open_reader()->snapshot()->running(), (std::vector{first, second}));
  table.finish(first);
  EXPECT_EQ(advance(table), (Three{second, 10, 10}));
  table.finish(second);
  EXPECT_EQ(advance(table), (Three{10, 10, 10}));
}

TYPED_TEST(Background, SnapshotsHoldOnlyTheFullHorizonAndACensusCountsThem) {
  static_assert(!std::is_convertible_v<typename TypeParam::BackgroundSnapshot,
                                       typename TypeParam::PinnedSnapshot>);
  TypeParam table;
  auto reader = table.open_background_reader().value();
  commit_many(table, 1);
  auto snapshot = reader.snapshot();
  commit_many(table, 5);
  EXPECT_EQ(advance(table), (Three{2, 7, 7}));
  EXPECT_TRUE(snapshot.for_own_data().had_finished(1));
  EXPECT_FALSE(snapshot.for_own_data().had_finished(2));
  EXPECT_EQ(state_of(table).readers.at(0).kind, ReaderKind::kBackground);
  Census census;
  census.take(table, kNoSsi);
  EXPECT_TRUE(census.needs(CreatedBy(1), ReplacedBy(2)));
  snapshot.reset();
  EXPECT_EQ(advance(table), (Three{7, 7, 7}));
}

// Each snapshot has the background xid as its xmin.
TYPED_TEST(Background, TheMainHorizonFollowsReadersThatNeverAllLetGo) {
  TypeParam table;
  const Xid xid = table.begin_background().value();
  auto reader = table.open_reader().value();
  std::array<typename TypeParam::PinnedSnapshot, 2> held;
  for (std::size_t round = 0; round < 40; ++round) {
    held[round % 2] = reader.snapshot();
    commit_many(table, 10);
    const Horizons horizons = table.advance_horizons();
    EXPECT_EQ(horizons.full, xid);
    if (round < 4) continue;
    EXPECT_LE(horizons.main, held[(round + 1) % 2]->xmax());
    EXPECT_GE(horizons.main + 30, table.next_xid());
  }
}

TYPED_TEST(Background, AnOrdinarySnapshotHoldsTheMainHorizonAfterTheXidHasFinished) {
  TypeParam table;
  const Xid xid = table.begin_background().value();
  commit_many(table, 3);
  const Xid unseen = table.begin().value();
  commit_many(table, 3);
  EXPECT_EQ(advance(table), (Three{xid, unseen, unseen}));
  auto reader = table.open_reader().value();
  const auto snapshot = reader.snapshot();
  table.finish({xid, unseen});
  for (int round = 0; round < 3; ++round) EXPECT_EQ(advance(table), (Three{xid, unseen, 9}));
}

TYPED_TEST(Background, TheMainHorizonRulesOutImportsAndPinsButNotOfWhatIsHeld) {
  TypeParam table;
  auto exporter = table.open_reader().value();
  auto importer = table.open_reader().value();
  ASSERT_TRUE(table.begin_background());
  commit_many(table, 3);
  EXPECT_EQ(advance(table), (Three{1, 5, 5}));
  auto snapshot = exporter.snapshot();
  const std::string text = export_snapshot(table, snapshot);
  for (int round = 0; round < 3; ++round) {
    commit_many(table, 1);
    EXPECT_EQ(table.advance_horizons().main, 5U);
    EXPECT_TRUE(import_snapshot(table, importer, text));
  }
  snapshot.reset();
  EXPECT_EQ(advance(table), (Three{1, 8, 8}));
  const auto passed = [](const char* what) { return Failure(Error::kHorizonPassed, what); };
  EXPECT_EQ(error_of(import_snapshot(table, importer, text)), passed("clean-up is at 8, past 1"));
  EXPECT_EQ(error_of(table.pin_at(7)), passed("clean-up is at 8, past 7"));
  const auto pin = table.pin_at(8).value();
  commit_many(table, 2);
  EXPECT_EQ(advance(table), (Three{1, 8, 10}));
}

TYPED_TEST(Background, XidsAreLimitedWhileTheyRunAndKeepTheirOwner) {
  TypeParam table({.max_readers = 2});
  const Xid first = table.begin_background(Owner{7}).value();
  ASSERT_TRUE(table.begin_background());
  EXPECT_EQ(error_of(table.begin_background()),
            Failure(Error::kFull, "max_readers is 2, and as many background xids are running"));
  EXPECT_EQ(running_count(table), 2U);
  EXPECT_EQ(table.xids_left_by(Owner{7}), std::vector{first});
  table.finish(first);
  const Xid third = table.begin_background().value();
  EXPECT_EQ(advance(table), (Three{2, third + 1, third + 1}));
}

MVCCKIT_TYPED_SUITE(ReadPins, DefaultTables);

TYPED_TEST(ReadPins, KeepWhatIsReplacedLaterFromTheHorizonAndFromACensus) {
  TypeParam table;
  auto pin = table.open_read_pin().value();
  commit_many(table, 3);
  EXPECT_EQ(table.advance_horizon(), 4U);
  pin.hold();
  commit_many(table, 3);
  EXPECT_EQ(advance(table), (Three{4, 4, 7}));
  pin.hold();
  Census census;
  census.take(table, kNoSsi);
  EXPECT_EQ(census.horizon(), 4U);
  EXPECT_TRUE(census.needs(CreatedBy(5), ReplacedBy(6)));
  EXPECT_EQ(state_of(table).readers.at(0).kind, ReaderKind::kReadPin);
  pin.release();
  EXPECT_EQ(advance(table), (Three{7, 7, 7}));
}

TYPED_TEST(ReadPins, ThatAreAlwaysHeldByOneOrAnotherLetBothHorizonsMove) {
  TypeParam table;
  const Xid xid = table.begin_background().value();
  auto pin = table.open_read_pin().value();
  for (Xid next = 12; next < 60; next += 10) {
    pin.release();
    pin.hold();
    commit_many(table, 10);
    const Horizons horizons = table.advance_horizons();
    if (next == 12) continue;
    EXPECT_EQ(horizons.full, xid);
    EXPECT_EQ(horizons.main, next - 10);
  }
  table.finish(xid);
  EXPECT_EQ(table.advance_horizon(), xid) << "the pin may have read what that xid replaced";
}

TYPED_TEST(ReadPins, ThatAreNewLetACensusWorkBesideAnOldXidAndLookYoung) {
  TypeParam table;
  auto pin = table.open_read_pin().value();
  Census census;
  ASSERT_TRUE(table.begin());
  commit_many(table, 100);
  census.take(table, kNoSsi);
  pin.hold();
  commit_many(table, 2);
  census.take(table, kNoSsi);
  EXPECT_FALSE(census.needs(CreatedBy(100), ReplacedBy(101)));
  EXPECT_TRUE(census.needs(CreatedBy(101), ReplacedBy(102)));
  EXPECT_TRUE(census.needs(CreatedBy(102), ReplacedBy(103)));
  EXPECT_EQ(state_of(table).readers.at(0).age, 2U);
}

TYPED_TEST(ReadPins, TakeASlotAndAreReclaimed) {
  TypeParam table({.max_readers = 1});
  auto pin = table.open_read_pin(Owner{3}).value();
  EXPECT_FALSE(table.open_read_pin());
  pin.hold();
  commit_many(table, 1);
  EXPECT_EQ(table.reclaim(Owner{3}), 1U);
  EXPECT_EQ(table.advance_horizon(), 2U);
  EXPECT_NE(misuse_of([&] { pin.hold(); }), "");
}

}  // namespace
}  // namespace mvcckit::background_test

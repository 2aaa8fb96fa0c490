#include "mvcckit/diagnosis.h"

#include <tuple>

#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::diagnosis_test {
namespace {

using Xids = std::vector<std::uint64_t>;

MVCCKIT_TYPED_SUITE(Diagnosis, DefaultTables);

TYPED_TEST(Diagnosis, CountsAndListsWhatRunsOnBothSidesOfXmax) {
  TypeParam table({.max_readers = 1, .max_running = 4});
  const auto no_slot_is_left = table.open_reader();
  EXPECT_EQ(running_count(table), 0U);
  EXPECT_EQ(oldest_running(table), std::nullopt);
  EXPECT_EQ(running_xids(table), Xids{});

  const auto old = table.begin();
  commit_many(table, 1000);
  const auto recent = table.begin();
  commit_many(table, 1);
  const auto newest = table.begin();
  EXPECT_EQ(running_count(table), 3U);
  EXPECT_EQ(oldest_running(table), old);
  EXPECT_EQ(running_xids(table), (Xids{*old, *recent, *newest}));
  table.finish({*old, *recent});
  EXPECT_EQ(oldest_running(table), newest);
}

TYPED_TEST(Diagnosis, NamesWhoHoldsTheHorizonBackAndByHowMuch) {
  TypeParam table;
  const auto expect = [&](std::uint64_t xid, std::uint64_t lag, std::optional<Owner> owner) {
    const HorizonHolder holder = horizon_holder(table).value();
    EXPECT_EQ(holder.is_running, table.is_running(xid));
    EXPECT_EQ(possible_horizon(table), xid);
    EXPECT_EQ(std::tie(holder.xid, holder.lag, holder.pin_owner), std::tie(xid, lag, owner));
    EXPECT_EQ(table.advance_horizon(), xid);
  };
  auto reader = table.open_reader(Owner{77}).value();
  EXPECT_FALSE(horizon_holder(table));

  const auto xid = table.begin().value();
  auto snapshot = reader.snapshot();
  commit_many(table, 9);
  auto backup = table.pin_at(5).value();
  expect(1, 10, std::nullopt);
  table.finish(xid);
  expect(1, 10, Owner{77});
  snapshot = reader.snapshot();
  expect(5, 6, std::nullopt);
  EXPECT_TRUE(backup.move_to(11));
  EXPECT_FALSE(horizon_holder(table));
}

TYPED_TEST(Diagnosis, GivesTheWholeStateInOneCall) {
  using enum ReaderKind;
  TypeParam table({.max_readers = 8, .max_running = 16});
  const auto idle = table.open_reader().value();
  auto report = table.open_expirable_reader(Owner{7}).value();
  const std::uint64_t old = table.begin().value();
  commit_many(table, 10);
  const auto first = report.snapshot();
  commit_many(table, 20);
  const auto second = report.snapshot();
  const auto pin = table.pin_at(29, Owner{8}).value();

  const TableState state = state_of(std::as_const(table));
  using Row = std::tuple<ReaderKind, std::optional<Owner>, std::optional<std::uint64_t>, int>;
  std::vector<Row> rows;
  rows.reserve(state.readers.size());
  for (const ReaderState& each : state.readers) {
    rows.emplace_back(each.kind, each.owner, each.xmin, each.age);
  }
  EXPECT_EQ(rows, (std::vector<Row>{{kExpirable, Owner{7}, old, 20},
                                    {kStandingPin, Owner{8}, 29, 3},
                                    {kReader, std::nullopt, std::nullopt, 0}}));
  EXPECT_EQ(state.readers[0].id, report.id());
  EXPECT_EQ(state.running, Xids{old});
  EXPECT_EQ(std::tuple(state.next_xid, state.horizon), std::tuple(32U, 1U));
  EXPECT_EQ(std::tuple(state.max_readers.used, state.max_readers.limit), std::tuple(3U, 8U));
  EXPECT_EQ(std::tuple(state.max_running.used, state.max_running.limit), std::tuple(1U, 16U));
  table.expire(report.id());
  EXPECT_EQ(state_of(table).readers[0].kind, kExpired);
}

TYPED_TEST(Diagnosis, LeavesThePastOpenToPins) {
  TypeParam table({});
  commit_many(table, 10);
  EXPECT_EQ(possible_horizon(std::as_const(table)), 11U);
  EXPECT_FALSE(horizon_holder(table));
  EXPECT_EQ(state_of(table).horizon, 1U);
  EXPECT_TRUE(table.pin_at(1));
  EXPECT_EQ(table.advance_horizon(), 11U);
  EXPECT_FALSE(table.pin_at(1));
}

TYPED_TEST(Diagnosis, NeverOmitsAnXidThatRunsThroughoutOrCountsTooMany) {
  TypeParam table({.max_running = 3});
  const auto old = table.begin().value();
  run_threads(3, [&](std::size_t thread) {
    if (thread > 0) return commit_many(table, 30000);
    while (table.next_xid() <= 60000) {
      const Xids xids = running_xids(table);
      ASSERT_TRUE(!xids.empty() && xids.front() == old && xids.size() <= 3);
      ASSERT_LE(running_count(table), 3U);
    }
  });
}

}  // namespace
}  // namespace mvcckit::diagnosis_test

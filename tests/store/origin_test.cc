// SSI learns where a snapshot came from, whatever the function that takes it returns.

#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "mvcckit/follower.h"
#include "mvcckit/snapshot_import.h"
#include "mvcckit/ssi.h"
#include "mvcckit/transaction_table.h"
#include "tests/support/support.h"

namespace mvcckit::origin_test {
namespace {

using Table = TransactionTable<>;
using Cause = std::optional<FailureCause>;
using Causes = std::vector<Cause>;

// Why a transaction is refused that begins with `take` and then misses `xid`.
Cause cause_with(std::uint64_t xid, auto take) {
  Ssi<int> ssi;
  auto session = ssi.open_session().value();
  static_cast<void>(session.begin({}, take));
  if (session.missed(xid, RelationId{1}, 0)) return std::nullopt;
  return session.conflict().value().cause;
}

// The same, for each form in which a function may hand on what `take` returns.
template <class Take>
Causes causes_with(std::uint64_t xid, Take take) {
  std::optional<decltype(take())> kept;
  return {cause_with(xid, take), cause_with(xid, [&] { return std::optional(take()); }),
          cause_with(xid, [&] { return std::pair(take(), 0); }),
          cause_with(xid, [&] { kept.emplace(take()); })};
}

void expect_of_new_snapshots(Table& table, std::uint64_t xid, Cause cause) {
  auto plain = table.open_reader().value();
  auto expirable = table.open_expirable_reader().value();
  EXPECT_EQ(causes_with(xid, [&] { return plain.snapshot(); }), Causes(4, cause));
  EXPECT_EQ(causes_with(xid, [&] { return expirable.snapshot(); }), Causes(4, cause));
  const auto rebuilt = [&] {
    plain.invalidate();
    static_cast<void>(plain.snapshot());
  };
  EXPECT_EQ(cause_with(xid, rebuilt), cause);
}

TEST(Origin, OfAFollowersSnapshotIsKnownUntilThePromotion) {
  Table table(following({}));
  Follower follower(table);
  expect_of_new_snapshots(table, 1, FailureCause::kFollower);

  auto reader = table.open_reader().value();
  const auto take = [&] { static_cast<void>(reader.snapshot()); };
  EXPECT_EQ(cause_with(1, take), FailureCause::kFollower);
  follower.promote([](std::uint64_t /*xid*/) {});
  EXPECT_EQ(cause_with(1, take), std::nullopt);
}

TEST(Origin, OfASnapshotWithAnXidInDoubtIsKnownUntilThatFinishes) {
  Table table({.first_xid = 10, .in_doubt = {7}});
  expect_of_new_snapshots(table, 7, FailureCause::kInDoubt);
  expect_of_new_snapshots(table, table.begin().value(), std::nullopt);
  table.finish(7);
  expect_of_new_snapshots(table, 7, std::nullopt);
}

TEST(Origin, OfAnImportedSnapshotIsKnown) {
  Table table;
  auto plain = table.open_reader().value();
  auto expirable = table.open_expirable_reader().value();
  const auto exported = plain.snapshot();
  const std::string text = export_snapshot(table, exported);
  const Causes stale(4, FailureCause::kStaleSnapshot);
  EXPECT_EQ(causes_with(1, [&] { return import_snapshot(table, plain, text); }), stale);
  EXPECT_EQ(causes_with(1, [&] { return import_snapshot(table, expirable, text); }), stale);

  auto earlier = import_snapshot(table, expirable, text).value();
  EXPECT_EQ(cause_with(1, [&] { return std::move(earlier); }), FailureCause::kStaleSnapshot);
  expect_of_new_snapshots(table, 1, std::nullopt);
}

TEST(Origin, IsTheGravestOfThoseThatAFunctionWithoutAHandleTook) {
  Table table({.first_xid = 10, .in_doubt = {7}});
  auto reader = table.open_reader().value();
  const std::string text = export_snapshot(table, reader.snapshot());
  const auto import_and_take = [&] {
    const auto imported = import_snapshot(table, reader, text).value();
    static_cast<void>(reader.snapshot());
  };
  EXPECT_EQ(cause_with(20, import_and_take), FailureCause::kStaleSnapshot);
}

TEST(Origin, IsThatOfTheReturnedHandleWhateverElseTheFunctionReads) {
  Table primary;
  Table replica(following({}));
  auto ours = primary.open_reader().value();
  auto theirs = replica.open_reader().value();
  const auto after_a_look_at_the_replica = [&] {
    static_cast<void>(theirs.snapshot());
    return ours.snapshot();
  };
  EXPECT_EQ(cause_with(1, after_a_look_at_the_replica), std::nullopt);

  const auto on_another_thread = [&] {
    Table::PinnedSnapshot snapshot;
    std::thread([&] { snapshot = theirs.snapshot(); }).join();
    return snapshot;
  };
  EXPECT_EQ(cause_with(1, on_another_thread), FailureCause::kFollower);
}

}  // namespace
}  // namespace mvcckit::origin_test

#include "mvcckit/snapshot.h"

#include <map>

#include "tests/support/support.h"

namespace mvcckit::snapshot_test {
namespace {

MVCCKIT_TYPED_SUITE(SnapshotTest, XidTypes);

TYPED_TEST(SnapshotTest, AnswersByBoundsAndListsAlsoAcrossAWrap) {
  using Xid = TypeParam;
  for (const Xid gap : {1U, 100003U}) {
    for (const Xid edge : {Xid{1} << 31, static_cast<Xid>(std::uint64_t{1} << 32)}) {
      const auto at = [&](Xid step) -> Xid { return edge - 5 * gap + step * gap; };
      Snapshot<Xid> snapshot;
      snapshot.assign(at(2), at(9), std::vector{at(7), at(2), at(10)}, std::vector{at(9), at(4)});
      EXPECT_EQ(snapshot.xmin(), at(2));
      EXPECT_EQ(snapshot.xmax(), at(9));
      EXPECT_EQ(snapshot.running(), (std::vector{at(2), at(4), at(7)}));

      constexpr std::uint64_t kFinished = 0b000101101011;
      std::vector<Xid> queries;
      for (Xid step = 0; step < 12; ++step) {
        queries.push_back(at(step));
        EXPECT_EQ(snapshot.had_finished(at(step)), (kFinished >> step & 1) != 0) << step;
      }
      std::uint64_t mask = 0;
      snapshot.had_finished(queries, {&mask, 1});
      EXPECT_EQ(mask, kFinished);
    }
  }
}

TYPED_TEST(SnapshotTest, RefusesXidsBeforeXminAndKeepsItsAnswers) {
  const std::vector<TypeParam> early = {12, 9};
  Snapshot<TypeParam> snapshot;
  snapshot.assign(1, 3, std::vector<TypeParam>{1});
  EXPECT_EQ(misuse_of([&] { snapshot.assign(10, 9, {}); }),
            "Snapshot::assign: xmax 9 precedes xmin 10");
  EXPECT_EQ(misuse_of([&] { snapshot.assign(10, 20, early); }),
            "Snapshot::assign: running xid 9 precedes xmin 10");
  EXPECT_EQ(misuse_of([&] { snapshot.assign(10, 20, {}, early); }),
            "Snapshot::assign: running subxid 9 precedes xmin 10");
  EXPECT_EQ(snapshot.xmax(), 3U);
  EXPECT_EQ(snapshot.running(), std::vector<TypeParam>{1});
}

TYPED_TEST(SnapshotTest, OverflowedOneAsksForParentsOnlyWithinItsBounds) {
  using Xid = TypeParam;
  const auto at = [](Xid step) { return static_cast<Xid>(std::uint64_t{0xfffffffb} + step); };
  // 2 runs, with child 4 and grandchild 6. 1 and 3 have finished, with children 5 and 7.
  const std::map<Xid, Xid> parents = {
      {at(4), at(2)}, {at(6), at(4)}, {at(5), at(1)}, {at(7), at(3)}};
  const auto parent_of = [&](Xid xid) -> std::optional<Xid> {
    EXPECT_LT(xid - at(2), 6U);
    return parents.contains(xid) ? std::optional(parents.at(xid)) : std::nullopt;
  };
  OverflowedSnapshot<Xid> snapshot;
  snapshot.assign(at(2), at(8), std::vector{at(2)});
  for (Xid step = 1; step < 10; ++step) {
    EXPECT_EQ(snapshot.had_finished(at(step), parent_of), step % 2 == 1 && step < 8) << step;
  }
}

TEST(Snapshot, AMoveLeavesOneThatSaysNothingHadFinished) {
  Snapshot<> original;
  original.assign(1, 9, {2, 3}, {4});
  const Snapshot<> moved = std::move(original);
  EXPECT_EQ(moved.running(), (std::vector<std::uint64_t>{2, 3, 4}));
  EXPECT_FALSE(original.had_finished(2));  // NOLINT(bugprone-use-after-move)
}

TEST(OverflowedSnapshot, ReportsAParentCycleInsteadOfLooping) {
  OverflowedSnapshot<> snapshot;
  snapshot.assign(1, 9, {});
  const auto itself = [](std::uint64_t xid) { return std::optional(xid); };
  EXPECT_EQ(misuse_of([&] { return snapshot.had_finished(5, itself); }),
            "OverflowedSnapshot: parent 5 does not precede xid 5");
}

TEST(Snapshot, FindsFarXidsOfAnyNumberHoweverOftenTheyRepeat) {
  constexpr std::uint64_t kApart = 1'000'000;
  Snapshot<> snapshot;
  for (const std::uint64_t count : {500U, 2U, 33U, 32U, 65U}) {
    for (const std::size_t repeats : {0U, 100U}) {
      std::vector<std::uint64_t> running(repeats, kApart);
      for (std::uint64_t i = count; i > 0; --i) running.push_back(i * kApart);
      snapshot.assign(1, 1000 * kApart, running);
      const Snapshot<> copy = snapshot;
      ASSERT_EQ(copy.running().size(), count);
      for (std::uint64_t i = 1; i < 1000; ++i) {
        ASSERT_EQ(copy.had_finished(i * kApart), i > count) << i << " of " << count;
      }
    }
  }
}

}  // namespace
}  // namespace mvcckit::snapshot_test

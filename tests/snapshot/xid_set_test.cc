#include "mvcckit/xid_set.h"

#include <random>
#include <set>

#include "tests/support/support.h"

namespace mvcckit::xid_set_test {
namespace {

template <class XidT, std::size_t kCutoff>
struct Kind {
  using Xid = XidT;
  using Set = XidSet<Xid, kCutoff>;
};
using Kinds = testing::Types<Kind<std::uint64_t, 32>, Kind<std::uint64_t, 0>,
                             Kind<std::uint32_t, 64>, Kind<std::uint32_t, 100000>>;
MVCCKIT_TYPED_SUITE(XidSetTest, Kinds);

template <class Xid>
std::vector<Xid> spaced(Xid first, std::size_t count, Xid gap) {
  std::vector<Xid> xids(count);
  for (Xid& xid : xids) xid = std::exchange(first, first + gap);
  return xids;
}

// Asks about each member, its neighbours and the edges of the type, singly and as a batch.
template <class Set, class Xid>
void expect_holds(const Set& set, const std::vector<Xid>& xids) {
  const std::set<Xid> model(xids.begin(), xids.end());
  std::vector<Xid> queries = {0, 1, ~Xid{0}, ~Xid{0} / 2, ~Xid{0} / 2 + 1};
  for (const Xid xid : xids) {
    queries.insert(queries.end(), {xid, xid - 1, xid + 1, xid + 64, xid - 64, xid + (1U << 31),
                                   static_cast<Xid>(xid + (std::uint64_t{1} << 32))});
  }
  std::vector<std::uint64_t> mask((queries.size() + 63) / 64);
  set.contains(queries, mask);
  for (std::size_t i = 0; i < queries.size(); ++i) {
    ASSERT_EQ(set.contains(queries[i]), model.contains(queries[i])) << queries[i];
    ASSERT_EQ((mask[i / 64] >> i % 64 & 1) != 0, model.contains(queries[i])) << queries[i];
  }
  std::vector<Xid> listed = set.to_vector();
  std::ranges::sort(listed);
  ASSERT_TRUE(std::ranges::equal(listed, model));
}

TYPED_TEST(XidSetTest, StartsEmpty) {
  expect_holds(typename TypeParam::Set(), std::vector<typename TypeParam::Xid>());
}

TYPED_TEST(XidSetTest, AgreesWithStdSetOnRandomMixesOfClustersAndOutliers) {
  using Xid = typename TypeParam::Xid;
  typename TypeParam::Set set;  // Reused, so that leftovers would show.
  std::mt19937_64 random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<Xid> xids;
    for (auto groups = random() % 4; groups > 0; --groups) {
      const Xid centres[] = {0, Xid{1} << 31, ~Xid{0} / 2, static_cast<Xid>(random())};
      const Xid centre = centres[random() % 4];
      const std::uint64_t spread = std::uint64_t{1} << random() % 40;
      for (auto count = random() % (round % 2 == 0 ? 6 : 150); count > 0; --count) {
        xids.push_back(static_cast<Xid>(centre + random() % spread - spread / 2));
      }
    }
    std::ranges::shuffle(xids, random);
    set.assign(xids);
    ASSERT_NO_FATAL_FAILURE(expect_holds(set, xids)) << "round " << round;
  }
}

TYPED_TEST(XidSetTest, CopiesAreIndependentAndAMoveLeavesAnEmptySet) {
  using Xid = typename TypeParam::Xid;
  using Set = typename TypeParam::Set;
  const std::vector<Xid> dense = spaced<Xid>(5, 200, 3);
  const std::vector<Xid> sparse = spaced<Xid>(5, 200, 1000003);
  const std::vector<Xid> other_sparse = spaced<Xid>(6, 200, 1000003);
  for (const std::vector<Xid>& xids : {dense, sparse}) {
    Set original;
    original.assign(xids);
    expect_holds(original, xids);
    Set copy;
    Set moved;
    for (Set* target : {&copy, &moved}) {
      target->assign(other_sparse);
      expect_holds(*target, other_sparse);  // Builds a hash that must not outlive the assignment.
    }
    copy = original;
    moved = std::move(original);
    expect_holds(original, std::vector<Xid>());  // NOLINT(bugprone-use-after-move)
    original.assign(other_sparse);
    expect_holds(copy, xids);
    expect_holds(moved, xids);
  }
}

TEST(XidSet, ListsOldestFirstAcrossAWrap) {
  for (const std::uint32_t edge : {0U, 1U << 31}) {
    for (const std::uint32_t gap : {1U, 1000003U}) {
      const std::vector<std::uint32_t> xids = spaced<std::uint32_t>(edge - 50 * gap, 100, gap);
      XidSet<std::uint32_t> set;
      set.assign(std::vector(xids.rbegin(), xids.rend()));
      EXPECT_EQ(set.to_vector(), xids);
    }
  }
}

TEST(XidSet, BatchZeroesSpareBitsAndLeavesLaterWordsAlone) {
  const std::vector<std::uint64_t> xids = spaced<std::uint64_t>(1, 65, 1);
  XidSet<> set;
  set.assign(xids);
  std::vector<std::uint64_t> mask(3, 0xff);
  set.contains(xids, mask);
  EXPECT_EQ(mask, (std::vector<std::uint64_t>{~std::uint64_t{0}, 1, 0xff}));
  EXPECT_EQ(misuse_of([&] { set.contains(xids, std::span(mask).first(1)); }),
            "a batch of 65 xids needs a mask of 2 words, not 1");
}

}  // namespace
}  // namespace mvcckit::xid_set_test

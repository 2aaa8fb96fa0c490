#include "mvcckit/xid.h"

#include <gtest/gtest.h>

#include <atomic>

namespace mvcckit::xid_test {
namespace {

TEST(XidPrecedes, FollowsTheCircleIn32Bits) {
  for (const std::uint32_t xid : {0U, 1U, 0x7fffffffU, 0x80000000U, 0xffffffffU}) {
    EXPECT_FALSE(xid_precedes(xid, xid));
    for (const std::uint32_t step : {1U, 0x7fffffffU}) {
      EXPECT_TRUE(xid_precedes(xid, xid + step));
      EXPECT_FALSE(xid_precedes(xid + step, xid));
    }
  }
}

TEST(XidPrecedes, NeverWrapsIn64Bits) {
  EXPECT_TRUE(xid_precedes<std::uint64_t>(1, ~std::uint64_t{0}));
  EXPECT_FALSE(xid_precedes<std::uint64_t>(~std::uint64_t{0}, 1));
}

constexpr std::uint64_t kEpoch = std::uint64_t{1} << 32;

TEST(WidenXid, GivesTheNearestOnEitherSideOfAnEpoch) {
  for (const std::uint64_t near : {kEpoch - 1, kEpoch, kEpoch + kEpoch / 2, 7 * kEpoch + 5}) {
    for (const std::uint64_t xid :
         {near - kEpoch / 2, near - 6, near, near + 1, near + kEpoch / 2 - 1}) {
      EXPECT_EQ(widen_xid(static_cast<std::uint32_t>(xid), near), xid);
    }
  }
}

TEST(WidenXid, NeverPutsAPastXidInTheFuture) {
  for (const std::uint64_t next : {std::uint64_t{0}, std::uint64_t{100}, kEpoch / 2 - 1}) {
    for (const std::uint64_t back : {next, next + 1, next + 1000, kEpoch / 2}) {
      if (back > kEpoch / 2) continue;
      EXPECT_EQ(widen_xid(static_cast<std::uint32_t>(next - back), next), 0U);
    }
  }
}

TEST(WideXid, TakesLiteralsAndWhateverHoldsAll64Bits) {
  struct Row {
    std::uint64_t xid : 48;
    std::atomic<std::uint64_t> shared;
    long long is_signed;
  } row{kEpoch + 1, kEpoch + 2, kEpoch + 3};
  const auto take = [](internal::WideXid xid) { return std::uint64_t{xid}; };
  EXPECT_EQ(take(7), 7U);
  EXPECT_EQ(take(5'000'000'000), 5'000'000'000U);
  EXPECT_EQ(take(row.xid), kEpoch + 1);
  EXPECT_EQ(take(row.shared), kEpoch + 2);
  EXPECT_EQ(take(row.is_signed), kEpoch + 3);
}

TEST(WidenPastXid, ReachesAWholeEpochBack) {
  for (const std::uint64_t next : {kEpoch, kEpoch + 1, 7 * kEpoch + 5}) {
    for (const std::uint64_t xid : {next - kEpoch, next - kEpoch / 2 - 1, next - 1}) {
      EXPECT_EQ(widen_past_xid(static_cast<std::uint32_t>(xid), next), xid);
    }
  }
}

TEST(WidenPastXid, RefusesAnXidThatWasNeverHandedOut) {
  EXPECT_EQ(widen_past_xid(4, 5), 4U);
  EXPECT_FALSE(widen_past_xid(5, 5));
  EXPECT_FALSE(widen_past_xid(0, 0));
}

}  // namespace
}  // namespace mvcckit::xid_test

#include "mvcckit/xid.h"

#include <gtest/gtest.h>

namespace mvcckit {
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

TEST(WidenXid, NeverGoesBelowZero) {
  EXPECT_EQ(widen_xid(0, 5), 0U);
  EXPECT_EQ(widen_xid(0xffffffff, 5), 0xffffffffU);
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
}  // namespace mvcckit

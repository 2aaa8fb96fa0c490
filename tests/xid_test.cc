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

}  // namespace
}  // namespace mvcckit

#include "mvcckit/misuse.h"

#include "tests/support/support.h"

namespace mvcckit::misuse_test {
namespace {

TEST(MisuseDeathTest, DefaultHandlerNamesTheBugAndAborts) {
  EXPECT_DEATH(internal::misuse("xid %d is wrong", 7), "mvcckit: xid 7 is wrong");
}

TEST(MisuseDeathTest, AbortsIfTheHandlerReturns) {
  const auto misuse_with_lenient_handler = [] {
    set_misuse_handler([](const char* message) { std::fprintf(stderr, "seen %s\n", message); });
    internal::misuse("a bug");
  };
  EXPECT_DEATH(misuse_with_lenient_handler(), "seen a bug");
}

TEST(Misuse, NullRestoresTheDefault) {
  const MisuseHandler custom = [](const char*) {};
  const MisuseHandler original = set_misuse_handler(custom);
  EXPECT_EQ(set_misuse_handler(nullptr), custom);
  EXPECT_EQ(set_misuse_handler(nullptr), original);
}

}  // namespace
}  // namespace mvcckit::misuse_test

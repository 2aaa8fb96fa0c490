#include "mvcckit/result.h"

#include <memory>

#include "tests/support/support.h"

namespace mvcckit::result_test {
namespace {

TEST(Result, GivesItsValueOrTheFallback) {
  const Result<int> five = 5;
  const Result<int> full = Error{Error::kFull, "full"};
  EXPECT_EQ(five.value_or(7), 5);
  EXPECT_EQ(full.value_or(7), 7);

  using Owned = Result<std::unique_ptr<int>>;
  EXPECT_EQ(*Owned(std::make_unique<int>(5)).value_or(nullptr), 5);
  EXPECT_EQ(*Owned(full.error()).value_or(std::make_unique<int>(7)), 7);
}

TEST(Result, NamesTheErrorWhenAskedForAValue) {
  EXPECT_EQ(misuse_of([] { return Result<int>(Error{Error::kFull, "it is full"}).value(); }),
            "a result has no value: it is full");
  EXPECT_EQ(misuse_of([] { return Result<int>(5).error(); }),
            "a result that has a value was asked for its error");
}

}  // namespace
}  // namespace mvcckit::result_test

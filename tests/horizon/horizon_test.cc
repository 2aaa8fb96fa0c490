#include "mvcckit/horizon.h"

#include "tests/support/support.h"

namespace mvcckit::horizon_test {
namespace {

MVCCKIT_TYPED_SUITE(HorizonTest, Policies);

TYPED_TEST(HorizonTest, StopsAtTheOldestPinOrRunningXid) {
  Horizon<TypeParam> horizon(3);
  auto first = horizon.open_pin();
  auto second = horizon.open_pin();
  EXPECT_EQ(horizon.advance(5), 5U);
  first->set(7);
  second->set(9);
  EXPECT_EQ(horizon.advance(6), 6U);
  EXPECT_EQ(horizon.advance(20), 7U);
  first->set(12);
  EXPECT_EQ(horizon.advance(20), 9U);
  second->clear();
  EXPECT_EQ(horizon.advance(20), 12U);
  first.reset();
  EXPECT_EQ(horizon.advance(20), 20U);
}

TYPED_TEST(HorizonTest, NeverGoesBackForAStalePinOrCaller) {
  Horizon<TypeParam> horizon(1);
  auto pin = horizon.open_pin();
  EXPECT_EQ(horizon.advance(10), 10U);
  EXPECT_EQ(horizon.advance(4), 10U);
  pin->set(3);
  EXPECT_EQ(horizon.advance(20), 10U);
}

TYPED_TEST(HorizonTest, RefusesOnePinTooManyUntilOneCloses) {
  Horizon<TypeParam> horizon(2);
  auto first = horizon.open_pin();
  auto second = horizon.open_pin();
  EXPECT_FALSE(horizon.open_pin());
  *first = std::move(*second);
  EXPECT_TRUE(horizon.open_pin());
  EXPECT_EQ(misuse_of([&] { second->set(1); }), "a pin was used after it had been moved from");
}

TYPED_TEST(HorizonTest, NeverRefusesOrSharesASlotWhileThereIsOneForEachThread) {
  Horizon<TypeParam> horizon(6);
  run_threads(6, [&](std::size_t) {
    for (int i = 0; i < 3000; ++i) {
      auto pin = horizon.open_pin();
      ASSERT_TRUE(pin);
      pin->set(0);
      ASSERT_EQ(horizon.advance(9), 0U);
    }
  });
}

TYPED_TEST(HorizonTest, PinsAnXidUnlessItHasPassedItOrIsFull) {
  Horizon<TypeParam> horizon(1);
  EXPECT_EQ(horizon.advance(10), 10U);
  EXPECT_EQ(error_of(horizon.pin_at(9)),
            Failure(Error::kHorizonPassed, "the horizon is at 10, past 9"));
  auto pin = horizon.pin_at(10).value();
  EXPECT_EQ(error_of(horizon.pin_at(10)), Failure(Error::kFull, "all 1 pins are open"));
  EXPECT_EQ(horizon.advance(20), 10U);
  EXPECT_TRUE(pin.move_to(17));
  EXPECT_TRUE(pin.move_to(15));
  EXPECT_EQ(horizon.advance(20), 15U);
  EXPECT_EQ(error_of(pin.move_to(14)).first, Error::kHorizonPassed);
  EXPECT_EQ(horizon.advance(20), 15U);
}

TYPED_TEST(HorizonTest, NamesItsOldestPin) {
  Horizon<TypeParam> horizon(4);
  auto idle = horizon.open_pin(Owner{1});
  EXPECT_FALSE(horizon.oldest_pin());
  const auto later = horizon.pin_at(9, Owner{2});
  const auto earlier = horizon.pin_at(7, Owner{0});
  EXPECT_EQ(horizon.oldest_pin()->xid, 7U);
  EXPECT_EQ(horizon.oldest_pin()->owner, Owner{0});
  const auto ownerless = horizon.pin_at(1).value();
  EXPECT_EQ(horizon.oldest_pin()->owner, std::nullopt);
}

TEST(Horizon, RefusesToReclaimPinsWithoutAnOwner) {
  Horizon<> horizon(1);
  EXPECT_EQ(misuse_of([&] { horizon.reclaim(kNoOwner); }),
            "reclaim: slots without an owner cannot be reclaimed");
  EXPECT_EQ(misuse_of([&] { return horizon.open_pin(Owner{UINT64_MAX}); }),
            "a slot: owner is 18446744073709551615, not from 0 to 18446744073709551614");
}

TEST(Horizon, RefusesCapacitiesOutOfRange) {
  EXPECT_EQ(misuse_of([] { Horizon<> horizon(0); }),
            "Horizon: max_pins is 0, not from 1 to 1048576");
  EXPECT_EQ(misuse_of([] { Horizon<> horizon(1048577); }),
            "Horizon: max_pins is 1048577, not from 1 to 1048576");
}

TEST(Horizon, RefusesTheLargestValueAsAnXid) {
  constexpr std::uint64_t kLargest = ~std::uint64_t{0};
  const std::string refusal = "Horizon: 18446744073709551615 is too large to be an xid";
  Horizon<> horizon(1);
  EXPECT_EQ(misuse_of([&] { horizon.open_pin()->set(kLargest); }), refusal);
  EXPECT_EQ(misuse_of([&] { horizon.advance(kLargest); }), refusal);
  EXPECT_EQ(horizon.advance(3), 3U);
}

TEST(HorizonDeathTest, MustOutliveItsPins) {
  std::optional<Horizon<>> horizon(1);
  const auto pin = horizon->open_pin();
  EXPECT_DEATH(horizon.reset(), "destroyed before 1 of its readers");
}

}  // namespace
}  // namespace mvcckit::horizon_test

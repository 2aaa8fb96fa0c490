#include "mvcckit/subscriber_registry.h"

#include <array>
#include <atomic>
#include <chrono>

#include "tests/support/counting.h"
#include "tests/support/processes.h"
#include "tests/support/support.h"

namespace mvcckit::subscriber_registry_test {
namespace {

using namespace std::chrono_literals;
using Ring = InvalidationRing<int, 16>;

void publish(Ring& ring, std::size_t count) { ring.publish(std::vector<int>(count)); }
void drain(auto& member) {
  member.drain([](int) {}, [] {});
}

MVCCKIT_TYPED_SUITE(Registry, Policies);

TYPED_TEST(Registry, WakesTheFurthestPastTheThresholdFirstAndEachOnce) {
  Ring ring;
  SubscriberRegistry<Ring, TypeParam> registry(3);
  auto near = registry.join(ring, Owner{1}).value();
  auto far = registry.join(ring, Owner{2}).value();
  auto current = registry.join(ring, Owner{3}).value();
  EXPECT_FALSE(registry.join(ring));
  publish(ring, 2);
  drain(near);
  publish(ring, 6);
  drain(current);

  EXPECT_EQ(registry.wake_laggard(ring, 8), std::nullopt);
  EXPECT_EQ(registry.wake_laggard(ring, 5), Owner{2});
  EXPECT_TRUE(far.wait_until_woken(0s));
  EXPECT_FALSE(near.wait_until_woken(0s));
  EXPECT_EQ(registry.wake_laggard(ring, 5), Owner{1});
  publish(ring, 1);
  EXPECT_EQ(registry.wake_laggard(ring, 5), std::nullopt);
}

TYPED_TEST(Registry, WakesAMemberAgainOnlyAfterItHasCaughtUp) {
  Ring ring;
  SubscriberRegistry<Ring, TypeParam> registry(1);
  auto member = registry.join(ring, Owner{1}).value();
  publish(ring, 4);
  EXPECT_EQ(registry.wake_laggard(ring, 0), Owner{1});
  publish(ring, 4);
  std::array<int, 2> two{};
  EXPECT_EQ(member.poll(two).count, 2U);
  EXPECT_EQ(registry.wake_laggard(ring, 0), std::nullopt);
  EXPECT_TRUE(member.wait_until_woken(0s));
  EXPECT_EQ(member.poll(two).count, 2U);
  EXPECT_FALSE(member.wait_until_woken(0s));
  EXPECT_EQ(registry.wake_laggard(ring, 0), Owner{1});
}

TYPED_TEST(Registry, WakesASleeperBeforeEachLap) {
  Ring ring;
  SubscriberRegistry<Ring, TypeParam> registry(1);
  auto member = registry.join(ring, Owner{1}).value();
  std::atomic<int> drains = 0;
  run_threads(2, [&](std::size_t thread) {
    for (int lap = 0; lap < 500; ++lap) {
      if (thread == 0) {
        EXPECT_TRUE(member.wait_until_woken(std::chrono::hours::max()));
        drain(member);
        ++drains;
      } else {
        while (!registry.wake_laggard(ring, 15)) publish(ring, 1);
        while (drains == lap) std::this_thread::yield();
      }
    }
  });
  EXPECT_EQ(member.resets(), 0U);
}

TEST(SubscriberRegistry, ForgetsMembersThatLeaveOrDie) {
  Ring ring;
  SharedPart<SubscriberRegistry<Ring>> registry(2);
  const auto join_and_die = [&] {
    const auto member = registry->join(ring, Owner{1});
    return raise(SIGKILL);
  };
  ASSERT_EQ(Child(join_and_die).wait(), Child::kKilled);
  EXPECT_TRUE(registry->join(ring, Owner{2}));
  publish(ring, 9);
  EXPECT_EQ(registry->reclaim(Owner{1}), 1U);
  EXPECT_EQ(registry->wake_laggard(ring, 0), std::nullopt);
  const std::array members = {registry->join(ring).value(), registry->join(ring).value()};
  EXPECT_EQ(registry->wake_laggard(ring, 0), std::nullopt);
}

TEST(CrowdedRegistry, WakesEveryLaggardOnceInOnePass) {
  constexpr std::size_t kMembers = 3000;
  constexpr std::size_t kThreshold = 10;
  Ring ring;
  SubscriberRegistry<Ring, CountingPolicy> registry(33'000);
  std::vector<decltype(registry)::Member> members;
  for (std::size_t i = 0; i < kMembers; ++i) {
    members.push_back(registry.join(ring, Owner{i}).value());
    publish(ring, 1);
  }
  std::vector<int> wakes(kMembers);
  const auto wake = [&] {
    registry.wake_laggards(ring, kThreshold,
                           [&](Owner owner) { ++wakes.at(static_cast<std::size_t>(owner)); });
  };
  EXPECT_LT(shared_accesses_of(wake), 10 * kMembers);
  wake();
  for (std::size_t i = 0; i < kMembers; ++i) {
    const bool lags = members[i].lag() > kThreshold;
    ASSERT_EQ(wakes[i], lags ? 1 : 0) << i;
    ASSERT_EQ(members[i].wait_until_woken(0s), lags) << i;
  }
}

TEST(CrowdedRegistry, WakesIdleMembersOneByOneInLinearTime) {
  constexpr std::size_t kMembers = 3000;
  Ring ring;
  SubscriberRegistry<Ring, CountingPolicy> registry(kMembers);
  std::vector<decltype(registry)::Member> members;
  while (members.size() < kMembers) {
    if (members.size() % 1000 == 0) publish(ring, 1);
    members.push_back(registry.join(ring, Owner{members.size()}).value());
  }
  publish(ring, 5);
  std::size_t woken = 0;
  const std::size_t accesses = shared_accesses_of([&] {
    for (; const auto owner = registry.wake_laggard(ring, 0); ++woken) {
      ASSERT_EQ(static_cast<std::size_t>(*owner) / 1000, woken / 1000);
    }
  });
  EXPECT_EQ(woken, kMembers);
  EXPECT_LT(accesses, 40 * kMembers);
}

}  // namespace
}  // namespace mvcckit::subscriber_registry_test

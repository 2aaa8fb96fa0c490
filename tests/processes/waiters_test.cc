#include "mvcckit/waiters.h"

#include <array>
#include <chrono>
#include <limits>

#include "mvcckit/csn_table.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/transaction_table.h"
#include "tests/support/support.h"

namespace mvcckit::waiters_test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Xid = std::uint64_t;

// Each lost wake-up would cost these tests a second, and so they would time out.
constexpr auto kForever = std::chrono::hours::max();

using Futexes = testing::Types<internal::Futex, internal::PortableFutex>;
MVCCKIT_TYPED_SUITE(Waiters, Futexes);

TYPED_TEST(Waiters, GiveUpNoSoonerThanTheTimeout) {
  TransactionTable<> table;
  internal::BasicXidWaiters<TypeParam, 4> waiters;
  const Xid xid = table.begin().value();
  const auto start = Clock::now();
  EXPECT_FALSE(waiters.wait(table, xid, 20ms));
  EXPECT_GE(Clock::now() - start, 20ms);
  EXPECT_FALSE(waiters.wait(table, xid, -1s));
  table.finish(xid);
  EXPECT_TRUE(waiters.wait(table, xid, 0s));
}

TYPED_TEST(Waiters, OnlyAskWithAnOddTimeoutAndWaitWithAnEndlessOne) {
  using internal::Seconds;
  using Limits = std::numeric_limits<double>;
  InvalidationRing<int, 4> ring;
  internal::BasicMessageWaiters<TypeParam> waiters;
  for (const Seconds odd : {Seconds(Limits::quiet_NaN()), Seconds(-Limits::infinity()),
                            Seconds::min(), Seconds(std::chrono::hours::min())}) {
    EXPECT_FALSE(waiters.wait(ring.subscribe(), odd));
    TypeParam(1).sleep_while(1, odd);
  }
  for (const Seconds endless : {Seconds(Limits::infinity()), Seconds::max()}) {
    const auto subscriber = ring.subscribe();
    const std::jthread producer([&] {
      std::this_thread::sleep_for(5ms);
      ring.publish(1);
      waiters.notify();
    });
    EXPECT_TRUE(waiters.wait(subscriber, endless));
  }
}

// Each xid waits for the one before it, as on a hot row.
TYPED_TEST(Waiters, HandARowLockFromXidToXid) {
  CsnTable<> table;
  internal::BasicXidWaiters<TypeParam, 4> waiters;
  Xid row = 0;
  run_threads(6, [&](std::size_t) {
    for (int i = 0; i < 500; ++i) {
      const std::array xids = {table.begin().value()};
      ASSERT_TRUE(waiters.wait(table, xids[0] - 1, kForever));
      EXPECT_EQ(std::exchange(row, xids[0]), xids[0] - 1);
      table.finish(xids);
      waiters.notify(xids);
    }
  });
}

TYPED_TEST(Waiters, WakeEverySubscriberForEachMessage) {
  InvalidationRing<int, 4> ring;
  internal::BasicMessageWaiters<TypeParam> waiters;
  std::vector subscribers(3, ring.subscribe());
  EXPECT_FALSE(waiters.wait(subscribers[0], 1ms));
  // They take turns to publish.
  run_threads(3, [&](std::size_t me) {
    for (int turn = 0; turn < 1000;) {
      if (turn % 3 == static_cast<int>(me)) {
        ring.publish(turn);
        waiters.notify();
      }
      ASSERT_TRUE(waiters.wait(subscribers[me], kForever));
      subscribers[me].drain([&](int got) { EXPECT_EQ(got, turn++); }, [] { ADD_FAILURE(); });
    }
  });
}

TEST(XidWaiters, LearnOfAFinishWhoseNotifierDied) {
  TransactionTable<> table;
  XidWaiters waiters;
  const Xid xid = table.begin().value();
  run_threads(2, [&](std::size_t thread) {
    if (thread == 0) {
      EXPECT_TRUE(waiters.wait(table, xid, kForever));
    } else {
      std::this_thread::sleep_for(50ms);
      table.finish(xid);
    }
  });
}

int system_calls = 0;

struct CountingFutex : internal::Futex {
  using Futex::Futex;
  static void sleep_while(std::uint32_t /*value*/, internal::Seconds /*at_most*/) {
    ++system_calls;
  }
  static void wake_all() { ++system_calls; }
};

TEST(XidWaiters, MakeNoSystemCallWithoutAWaiter) {
  system_calls = 0;
  TransactionTable<> table;
  internal::BasicXidWaiters<CountingFutex, 4> waiters;
  const Xid xid = table.begin().value();
  EXPECT_FALSE(waiters.wait(table, xid, 0s));
  EXPECT_TRUE(waiters.wait(table, xid - 1, 1s));
  waiters.notify(xid);
  EXPECT_EQ(system_calls, 0);

  EXPECT_FALSE(waiters.wait(table, xid, 1us));
  system_calls = 0;
  for (Xid any = 0; any < 100; ++any) waiters.notify(any);
  EXPECT_EQ(system_calls, 1);

  EXPECT_FALSE(waiters.wait(table, xid, 1us));
  system_calls = 0;
  waiters.notify({xid + 1, xid});
  EXPECT_EQ(system_calls, 1);
}

}  // namespace
}  // namespace mvcckit::waiters_test

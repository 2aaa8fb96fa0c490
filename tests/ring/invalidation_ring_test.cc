#include "mvcckit/invalidation_ring.h"

#include <atomic>
#include <numeric>

#include "tests/support/support.h"

namespace mvcckit::invalidation_ring_test {
namespace {

MVCCKIT_TYPED_SUITE(RingTest, Policies);

using Ints = std::vector<int>;
constexpr int kReset = -1;

Ints count_from(int first, std::size_t count) {
  Ints numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

Ints drained(auto& subscriber) {
  Ints got;
  subscriber.drain([&](int message) { got.push_back(message); }, [&] { got.push_back(kReset); });
  return got;
}

TYPED_TEST(RingTest, PublishReturnsThePositionThatASubscriberReaches) {
  MultiProducerRing<int, 4, TypeParam> ring;
  auto subscriber = ring.subscribe();
  EXPECT_EQ(ring.publish(0), 1U);
  EXPECT_EQ(ring.publish(count_from(1, 2)), 3U);
  EXPECT_EQ(drained(subscriber), count_from(0, 3));
  EXPECT_EQ(subscriber.position(), 3U);
  ring.reset_subscribers();
  const std::uint64_t position = ring.publish(count_from(0, 9));
  EXPECT_EQ(drained(subscriber), Ints{kReset});
  EXPECT_EQ(subscriber.position(), position);
}

TYPED_TEST(RingTest, EachSubscriberGetsWhatFollowsItsSubscription) {
  InvalidationRing<int, 1000, TypeParam> ring;
  auto early = ring.subscribe();
  ring.publish(0);
  auto late = ring.subscribe();
  ring.publish(count_from(1, 700));
  EXPECT_EQ(early.lag(), 701U);
  EXPECT_EQ(drained(early), count_from(0, 701));
  EXPECT_EQ(drained(late), count_from(1, 700));
  EXPECT_EQ(drained(late), Ints());
  EXPECT_EQ(late.lag(), 0U);
}

TYPED_TEST(RingTest, PollDeliversAsMuchAsFits) {
  MultiProducerRing<int, 4, TypeParam> ring;
  auto subscriber = ring.subscribe();
  ring.publish(count_from(1, 3));
  Ints out(2);
  EXPECT_EQ(subscriber.poll({}).count, 0U);
  EXPECT_EQ(subscriber.poll(out).count, 2U);
  EXPECT_EQ(out, count_from(1, 2));
  EXPECT_EQ(subscriber.poll(out).count, 1U);
  EXPECT_EQ(out[0], 3);
  const PollResult idle = subscriber.poll(out);
  EXPECT_TRUE(idle.count == 0 && !idle.reset);
}

TYPED_TEST(RingTest, CapacityBehindLosesNothingAndOneMoreResetsOnce) {
  InvalidationRing<int, 5, TypeParam> ring;
  auto subscriber = ring.subscribe();
  for (std::uint64_t lap = 0; lap < 6; ++lap) {
    for (const int message : count_from(0, 5)) ring.publish(message);
    EXPECT_EQ(drained(subscriber), count_from(0, 5));
    EXPECT_EQ(subscriber.resets(), lap);
    for (const int message : count_from(0, 6)) ring.publish(message);
    Ints out(8);
    const PollResult got = subscriber.poll(out);
    EXPECT_TRUE(got.reset && got.count == 0);
    EXPECT_EQ(drained(subscriber), Ints());
  }
}

TYPED_TEST(RingTest, ABatchLargerThanTheRingResetsEveryone) {
  InvalidationRing<int, 4, TypeParam> ring;
  auto subscriber = ring.subscribe();
  ring.publish(count_from(0, 5));
  EXPECT_EQ(drained(subscriber), Ints{kReset});
  EXPECT_EQ(drained(subscriber), Ints());
  ring.publish(count_from(7, 4));
  EXPECT_EQ(drained(subscriber), count_from(7, 4));
}

TYPED_TEST(RingTest, WhatIsPublishedDuringAReloadIsNotMissed) {
  InvalidationRing<int, 1, TypeParam> ring;
  auto subscriber = ring.subscribe();
  ring.publish(count_from(0, 2));
  subscriber.drain([](int) { FAIL(); }, [&] { ring.publish(9); });
  EXPECT_EQ(drained(subscriber), Ints{9});
}

TYPED_TEST(RingTest, ACallbackThatDrainsAgainSeesEachMessageOnceInOrder) {
  InvalidationRing<int, 8, TypeParam> ring;
  auto subscriber = ring.subscribe();
  for (const std::size_t published_inside : {1U, 9U}) {
    ring.publish(count_from(0, 4));
    Ints got;
    const auto on_message = [&](int message) {
      got.push_back(message);
      if (message != 1) return;
      ring.publish(count_from(4, published_inside));
      for (const int inner : drained(subscriber)) got.push_back(inner);
    };
    subscriber.drain(on_message, [] { FAIL(); });
    EXPECT_EQ(got, published_inside == 1 ? count_from(0, 5) : (Ints{0, 1, kReset}));
  }
}

TYPED_TEST(RingTest, DrainEndsThoughEveryCallbackPublishes) {
  InvalidationRing<int, 8, TypeParam> ring;
  auto subscriber = ring.subscribe();
  ring.publish(count_from(0, 3));
  subscriber.drain([&](int message) { ring.publish(message + 3); }, [] { FAIL(); });
  EXPECT_EQ(drained(subscriber), count_from(3, 3));
}

template <std::size_t kSize>
struct Bytes {
  explicit Bytes(unsigned char first) { std::iota(bytes.begin(), bytes.end(), first); }
  bool intact() const { return bytes == Bytes(bytes[0]).bytes; }

  std::array<unsigned char, kSize> bytes;
};

template <class Policy, std::size_t kSize>
void expect_intact_while_lapping() {
  InvalidationRing<Bytes<kSize>, 2, Policy> ring;
  auto subscriber = ring.subscribe();
  std::atomic<bool> done = false;
  std::jthread producer([&] {
    for (unsigned char first = 0; !done; ++first) {
      ring.publish(Bytes<kSize>(first));
      if (first % 8 == 0) std::this_thread::yield();
    }
  });
  int events = 0;
  while (events < 3000) {
    std::this_thread::yield();
    subscriber.drain(
        [&](const Bytes<kSize>& message) {
          EXPECT_TRUE(message.intact());
          ++events;
        },
        [&] { ++events; });
  }
  done = true;
  producer.join();

  subscriber = ring.subscribe();
  ring.publish(Bytes<kSize>(42));
  Bytes<kSize> out[2] = {Bytes<kSize>(0), Bytes<kSize>(7)};
  EXPECT_EQ(subscriber.poll(out).count, 1U);
  EXPECT_EQ(out[0].bytes, Bytes<kSize>(42).bytes);
  EXPECT_EQ(out[1].bytes, Bytes<kSize>(7).bytes);
}

TYPED_TEST(RingTest, ALappedSubscriberNeverGetsMixedBytesWhateverTheSize) {
  expect_intact_while_lapping<TypeParam, 1>();
  expect_intact_while_lapping<TypeParam, 13>();
  expect_intact_while_lapping<TypeParam, 600>();
}

}  // namespace
}  // namespace mvcckit::invalidation_ring_test

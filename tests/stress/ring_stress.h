// Many threads that all publish on one ring and all drain it.

#ifndef MVCCKIT_TESTS_STRESS_RING_STRESS_H_
#define MVCCKIT_TESTS_STRESS_RING_STRESS_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "mvcckit/invalidation_ring.h"
#include "tests/support/support.h"

namespace mvcckit {

// Checks that messages are intact, that each producer's come in order with no gap unless there was
// a reset, that a batch is not interleaved, and that a drain delivers the thread's own last one.
template <class Policy, std::size_t kCapacity>
void stress_ring(std::size_t threads, std::uint32_t seed, int steps) {
  struct Message {
    std::uint32_t producer;
    std::uint32_t left_in_batch;
    std::array<std::uint32_t, 7> serial;  // The same in each.
  };
  MultiProducerRing<Message, kCapacity, Policy> ring;
  run_threads(threads, [&](std::size_t me) {
    std::minstd_rand random(seed + static_cast<std::uint32_t>(me));
    auto subscriber = ring.subscribe();
    std::vector<std::optional<Message>> last(threads);
    std::optional<Message> previous;
    std::uint32_t serial = 0;
    for (int step = 0; step < steps && !testing::Test::HasFailure(); ++step) {
      std::vector<Message> batch;
      for (auto left = static_cast<std::uint32_t>(1 + random() % 3); left-- > 0;) {
        batch.push_back({static_cast<std::uint32_t>(me), left, {}});
        batch.back().serial.fill(++serial);
      }
      ring.publish(batch);
      if (random() % 16 == 0) std::this_thread::yield();

      const std::uint64_t resets = subscriber.resets();
      subscriber.drain(
          [&](const Message& m) {
            ASSERT_EQ(std::ranges::count(m.serial, m.serial[0]), 7);
            ASSERT_LT(m.producer, threads);
            EXPECT_TRUE(!last[m.producer] || last[m.producer]->serial[0] + 1 == m.serial[0]);
            EXPECT_TRUE(!previous || previous->left_in_batch == 0 ||
                        previous->producer == m.producer);
            previous = last[m.producer] = m;
          },
          [&] {
            std::ranges::fill(last, std::nullopt);
            previous.reset();
          });
      EXPECT_TRUE(subscriber.resets() > resets || (last[me] && last[me]->serial[0] == serial));
    }
  });
}

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_STRESS_RING_STRESS_H_

// The parts of the scaling benchmarks that a host with two cores cannot show to be right.

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "benchmarks/harness/hardware.h"
#include "benchmarks/scaling/histogram.h"

namespace bench {
namespace {

using Numbers = std::vector<std::size_t>;

// Two sockets, each with two caches of two cores. The second threads of the cores are 8 to 15.
Numbers order_on_two_sockets(Placement placement) {
  std::vector<Cpu> cpus;
  for (std::size_t i = 0; i < 16; ++i) {
    cpus.push_back({i, std::to_string(i % 8), std::to_string(i % 4), std::to_string(i % 2)});
  }
  Numbers numbers;
  for (const Cpu& cpu : placed(cpus, placement)) numbers.push_back(cpu.number);
  return numbers;
}

TEST(Placement, PackedFillsACacheAndThenASocket) {
  EXPECT_EQ(order_on_two_sockets(Placement::kPacked),
            (Numbers{0, 4, 2, 6, 1, 5, 3, 7, 8, 12, 10, 14, 9, 13, 11, 15}));
}

TEST(Placement, SpreadAlternatesSocketsAndCaches) {
  EXPECT_EQ(order_on_two_sockets(Placement::kSpread),
            (Numbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}));
}

TEST(Histogram, GivesAPercentileToWithinASixteenth) {
  for (std::uint64_t value = 1; value < std::uint64_t{1} << 50; value += value / 7 + 1) {
    Histogram fast;
    Histogram slow;
    for (int i = 0; i < 98; ++i) fast.add(0);
    slow.add(value);
    slow.add(10 * value);
    fast.add(slow);
    EXPECT_EQ(fast.percentile(98), 0U);
    EXPECT_GE(fast.percentile(99), value);
    EXPECT_LE(fast.percentile(99), value + value / 16);
    EXPECT_EQ(fast.greatest(), 10 * value);
  }
}

}  // namespace
}  // namespace bench

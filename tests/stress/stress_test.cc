// More threads than cores, on tiny capacities.

#include "tests/stress/cache_stress.h"
#include "tests/stress/ring_stress.h"
#include "tests/stress/table_stress.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::stress_test {
namespace {

MVCCKIT_TYPED_SUITE(StressTest, Policies);
MVCCKIT_TYPED_SUITE(TableStressTest, Tables);

TYPED_TEST(TableStressTest, KeepsItsContracts) {
  for (const std::size_t max_running : {3U, 8U, 64U}) {
    TableStress<TypeParam>(8, max_running, 1).run(1, 3000);
  }
}

// The batch that makes room for an xid may still be changing the bitmap.
TYPED_TEST(TableStressTest, AnXidRunsAsSoonAsItBeginsInAFullTable) {
  TypeParam table({.max_running = 1000});
  run_threads(2, [&](std::size_t) {
    std::vector<std::uint64_t> mine;
    for (int begun = 0; begun < 100000;) {
      while (const auto xid = table.begin()) {
        mine.push_back(*xid);
        EXPECT_TRUE(table.is_running(*xid));
        ++begun;
      }
      table.finish(std::exchange(mine, {}));
    }
  });
}

TYPED_TEST(StressTest, CacheKeepsItsContracts) { stress_cache<TypeParam>(6, 3000); }

TEST(Stress, LookupsRaceToBuildTheHash) { stress_lazy_hash(4, 50); }

TYPED_TEST(StressTest, RingKeepsItsContracts) {
  stress_ring<TypeParam, 4>(8, 1, 3000);
  stress_ring<TypeParam, 100>(8, 1, 3000);
}

}  // namespace
}  // namespace mvcckit::stress_test

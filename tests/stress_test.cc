// More threads than cores, on tiny capacities.

#include "tests/ring_stress.h"
#include "tests/support.h"
#include "tests/table_stress.h"

namespace mvcckit {
namespace {

MVCCKIT_TYPED_SUITE(StressTest, Policies);

TYPED_TEST(StressTest, TableKeepsItsContracts) {
  for (const std::size_t max_running : {3U, 8U, 64U}) {
    TableStress<TransactionTable<TypeParam>>(8, max_running, 1).run(1, 3000);
  }
}

TYPED_TEST(StressTest, RingKeepsItsContracts) {
  stress_ring<TypeParam, 4>(8, 1, 3000);
  stress_ring<TypeParam, 100>(8, 1, 3000);
}

}  // namespace
}  // namespace mvcckit

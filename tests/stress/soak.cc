// The stress tests again and again, on many more threads than cores and tiny capacities, with
// random pauses between any two atomic operations.
//
// usage: soak SECONDS SEED

#include <chrono>
#include <cstdio>
#include <random>

#include "examples/demo/bank.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/transaction_table.h"
#include "tests/stress/cache_stress.h"
#include "tests/stress/ring_stress.h"
#include "tests/stress/ssi_stress.h"
#include "tests/stress/table_stress.h"
#include "tests/support/seeded_run.h"
#include "tests/support/support.h"

namespace mvcckit {
namespace {

using std::chrono::steady_clock;

std::chrono::seconds duration;
std::uint32_t seed;

// Orders nothing, so that it hides nothing from ThreadSanitizer.
void maybe_pause() {
  static std::atomic<std::uint32_t> threads = 0;
  thread_local std::minstd_rand random(seed + threads.fetch_add(1, std::memory_order_relaxed));
  const auto roll = random() % 4096;
  if (roll == 0) std::this_thread::sleep_for(std::chrono::microseconds(random() % 2000));
  if (roll < 64) std::this_thread::yield();
}

template <class Policy>
struct Pausing : Policy {
  class Cell : Policy::Cell {
    using Base = typename Policy::Cell;

   public:
    explicit Cell(std::uint64_t value) : Base(value) {}
    std::uint64_t load(std::memory_order order) const { return maybe_pause(), Base::load(order); }
    void store(auto... arguments) { return maybe_pause(), Base::store(arguments...); }
    auto exchange(auto... arguments) { return maybe_pause(), Base::exchange(arguments...); }
    auto fetch_add(auto... arguments) { return maybe_pause(), Base::fetch_add(arguments...); }
    bool compare_exchange_strong(std::uint64_t& expected, auto... arguments) {
      return maybe_pause(), Base::compare_exchange_strong(expected, arguments...);
    }
  };
};

template <class Policy>
void stress(std::mt19937& random) {
  const std::size_t threads =
      (2 + random() % 15) * std::max(1U, std::thread::hardware_concurrency());
  const std::size_t max_running = 1 + random() % (random() % 2 == 0 ? 4 : 2 * threads);
  const std::uint64_t first_xid = (std::uint64_t{random() % 2} << 32) + random() % 128;
  const auto round_seed = static_cast<std::uint32_t>(random());
  SCOPED_TRACE(testing::Message() << threads << " threads, max_running " << max_running);
  TableStress<TransactionTable<Policy>>(threads, max_running, first_xid).run(round_seed, 1000);
  TableStress<CsnTable<Policy>>(threads, max_running, first_xid).run(round_seed, 1000);
  stress_cache<Policy>(threads, 200);
  const PredicateLockOptions locks{.max_locks_per_relation = random() % 8,
                                   .memory_budget = std::size_t{1} << random() % 20};
  EXPECT_FALSE(PagedEngine<Policy>(threads, locks, /*has_own_clock=*/round_seed % 2 == 0)
                   .run_threads(round_seed, 300)
                   .has_cycle());
  stress_lazy_hash(threads, 2);
  stress_ring<Policy, 3>(threads, round_seed, 200);
  stress_ring<Policy, 16>(threads, round_seed, 200);
}

template <class... Policy>
void stress_each(testing::Types<Policy...> /*policies*/, std::mt19937& random) {
  (stress<Pausing<Policy>>(random), ...);
}

TEST(Soak, KeepsEveryInvariant) {
  std::mt19937 random(seed);
  int rounds = 0;
  for (const auto end = steady_clock::now() + duration; steady_clock::now() < end; ++rounds) {
    stress_each(AllPolicies(), random);
    stress<DefaultPolicy>(random);
    EXPECT_TRUE(demo::run_bank<TransactionTable<>>(std::chrono::milliseconds(50)).ok());
    EXPECT_TRUE(demo::run_bank<CsnTable<>>(std::chrono::milliseconds(50)).ok());
    ASSERT_FALSE(HasFailure()) << "in round " << rounds << " of seed " << seed;
  }
  std::printf("%d rounds\n", rounds);
}

}  // namespace
}  // namespace mvcckit

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const auto [seconds, seed] = mvcckit::read_seeded_run(argc, argv, "soak", "SECONDS");
  mvcckit::duration = std::chrono::seconds(seconds);
  mvcckit::seed = seed;
  return RUN_ALL_TESTS();
}

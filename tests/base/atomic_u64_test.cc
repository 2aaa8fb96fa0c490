#include "mvcckit/atomic_u64.h"

#include <sys/mman.h>

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <new>

#include "tests/support/support.h"

namespace mvcckit::atomic_u64_test {
namespace {

MVCCKIT_TYPED_SUITE(AtomicU64Test, AllPolicies);

static_assert(AtomicU64Policy<DefaultPolicy> && !AtomicU64Policy<int>);
static_assert(DefaultPolicy::kIsLockFree && !DefaultPolicy::kLoadsWrite);
static_assert(!MutexPolicy::kIsLockFree && MutexPolicy::kLoadsWrite);

constexpr std::uint64_t kHigh = std::uint64_t{1} << 32;

TYPED_TEST(AtomicU64Test, BehavesAsStdAtomic) {
  AtomicU64<TypeParam> n;
  EXPECT_EQ(n.load(), 0U);
  n.store(kHigh - 1);
  EXPECT_EQ(n.fetch_add(1), kHigh - 1);
  EXPECT_EQ(n.fetch_sub(2), kHigh);
  EXPECT_EQ(n.exchange(~std::uint64_t{0}), kHigh - 2);
  EXPECT_EQ(n.fetch_add(6), ~std::uint64_t{0});

  std::uint64_t expected = kHigh + 5;  // Differs only in the high half.
  EXPECT_FALSE(n.compare_exchange_strong(expected, 1));
  EXPECT_EQ(expected, 5U);
  EXPECT_TRUE(n.compare_exchange_weak(expected, 3 * kHigh + 1, std::memory_order_acq_rel));
  EXPECT_EQ(expected, 5U);
  EXPECT_EQ(n.load(std::memory_order_relaxed), 3 * kHigh + 1);
}

TYPED_TEST(AtomicU64Test, IsAlignedToEightAfterASmallerMember) {
  struct Holder {
    std::uint32_t before;
    AtomicU64<TypeParam> cell;
  };
  EXPECT_EQ(alignof(AtomicU64<TypeParam>), 8U);
  EXPECT_EQ(offsetof(Holder, cell), 8U);
}

TYPED_TEST(AtomicU64Test, LoadsFromAConstObject) {
  static constinit const AtomicU64<TypeParam> zero{0};
  static constinit const AtomicU64<TypeParam> large{kHigh + 7};
  EXPECT_EQ(zero.load(), 0U);
  EXPECT_EQ(large.load(), kHigh + 7);
}

TYPED_TEST(AtomicU64Test, LoadsFromReadOnlyMemoryUnlessItSaysThatLoadsWrite) {
  void* const page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  ASSERT_NE(page, MAP_FAILED);
  const auto* const cell = new (page) AtomicU64<TypeParam>(kHigh + 7);
  ASSERT_EQ(mprotect(page, 4096, PROT_READ), 0);
  if (TypeParam::kLoadsWrite) {
    const auto load_and_fault = [cell] {
      // ThreadSanitizer's own handler hangs on a fault inside an atomic operation.
      std::signal(SIGSEGV, SIG_DFL);
      cell->load();
    };
    EXPECT_DEATH(load_and_fault(), "");
  } else {
    EXPECT_EQ(cell->load(), kHigh + 7);
  }
  munmap(page, 4096);
}

TYPED_TEST(AtomicU64Test, NeverTearsOrLosesAnUpdate) {
  constexpr std::uint64_t kBothHalves = kHigh + 1;
  AtomicU64<TypeParam> added;
  AtomicU64<TypeParam> stored;
  run_threads(6, [&](std::size_t) {
    for (std::uint64_t i = 0; i < 20000; ++i) {
      added.fetch_add(kBothHalves);
      std::uint64_t seen = added.load();
      while (!added.compare_exchange_weak(seen, seen + kBothHalves)) {
      }
      stored.store(i * kBothHalves, std::memory_order_relaxed);
      ASSERT_EQ(stored.load(std::memory_order_relaxed) % kBothHalves, 0U);
      ASSERT_EQ(stored.exchange(seen) % kBothHalves, 0U);
    }
  });
  EXPECT_EQ(added.load(), kBothHalves * 6 * 2 * 20000);
}

// Each thread stores and then loads the other's cell. They cannot both miss.
TYPED_TEST(AtomicU64Test, SeqCstStoreIsNotPassedByALaterLoad) {
  constexpr std::uint64_t kRounds = 100000;
  struct alignas(128) Side {
    AtomicU64<TypeParam> round;
    std::vector<std::uint64_t> saw = std::vector<std::uint64_t>(kRounds + 1);
  } sides[2];
  run_threads(2, [&](std::size_t me) {
    for (std::size_t round = 1; round <= kRounds; ++round) {
      sides[me].round.store(round);
      sides[me].saw[round] = sides[1 - me].round.load();
    }
  });
  for (std::size_t round = 1; round <= kRounds; ++round) {
    const auto missed = static_cast<std::size_t>(sides[0].saw[round] + 1);
    if (missed <= kRounds) {
      ASSERT_GE(sides[1].saw[missed], round);
    }
  }
}

// Under ThreadSanitizer this fails unless the assembly policies annotate.
TYPED_TEST(AtomicU64Test, HandsOverPlainData) {
  constexpr std::uint64_t kTurns = 400;
  AtomicU64<TypeParam> turn;
  std::uint64_t plain = 0;
  run_threads(2, [&](std::size_t me) {
    for (std::uint64_t mine = me; mine < kTurns; mine += 2) {
      const auto is_my_turn = [&] {
        std::uint64_t expected = mine;
        switch (mine % 3) {
          case 0:
            return turn.load(std::memory_order_acquire) == mine;
          case 1:
            return turn.fetch_add(0, std::memory_order_acquire) == mine;
          default:
            return turn.compare_exchange_strong(expected, mine, std::memory_order_acquire);
        }
      };
      while (!is_my_turn()) std::this_thread::yield();
      EXPECT_EQ(plain++, mine);
      std::uint64_t expected = mine;
      if (mine % 4 == 0) turn.store(mine + 1, std::memory_order_release);
      if (mine % 4 == 1) turn.fetch_add(1, std::memory_order_release);
      if (mine % 4 == 2) turn.exchange(mine + 1, std::memory_order_release);
      if (mine % 4 == 3)
        turn.compare_exchange_strong(expected, mine + 1, std::memory_order_release);
    }
  });
  EXPECT_EQ(plain, kTurns);
}

}  // namespace
}  // namespace mvcckit::atomic_u64_test

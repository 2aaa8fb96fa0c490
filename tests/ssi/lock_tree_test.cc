// The lock table's entries: crowds, stopped callers, and numbers that wrap around.

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <random>
#include <set>

#include "mvcckit/predicate_locks.h"
#include "tests/support/counting.h"
#include "tests/support/interruptions.h"
#include "tests/support/support.h"

namespace mvcckit::lock_tree_test {
namespace {

constexpr RelationId kTable{1};
constexpr std::uint64_t kLap = std::uint64_t{1} << 40;

struct Found {
  std::set<std::size_t> holders;
  std::uint64_t time = 0;
};

Found find(auto& locks, int key, std::uint64_t since = 0, PageId page = kNoPage) {
  Found found;
  locks.probe(kTable, key, page, since, [&](const FoundLock& lock) {
    if (lock.holder) found.holders.insert(*lock.holder);
    found.time = std::max(found.time, lock.retired_at);
  });
  return found;
}

TEST(LockTree, HoldsAThousandReadersOfOneKeyExactly) {
  PredicateLocks<int> locks({.max_holders = 1000, .memory_budget = 1 << 20});
  std::vector<PredicateLocks<int>::Holder> holders;
  while (auto holder = locks.open_holder())
    holders.emplace_back(*std::move(holder)).lock_tuple(kTable, 7);
  EXPECT_EQ(find(locks, 7).holders.size(), 1000U);
  EXPECT_EQ(find(locks, 8).holders.size(), 0U);
}

TEST(LockTree, KeepsFewRemnantsOfOneKey) {
  PredicateLocks<int> locks;
  auto holder = locks.open_holder().value();
  for (std::uint64_t time = 1; time <= 1000; ++time) {
    holder.lock_tuple(kTable, 7);
    holder.retire(time % 2 == 0 ? time : 1, 0);
    ASSERT_EQ(find(locks, 7).time, std::max<std::uint64_t>(time / 2 * 2, 1));
  }
  EXPECT_LE(locks.sweep(), 7U);
}

TEST(LockTree, ASearchIsShortAgainOnceABurstHasGone) {
  for (const std::size_t budget : {std::size_t{0}, std::size_t{1} << 21}) {
    PredicateLocks<int, CountingPolicy> locks(
        {.max_locks_per_relation = SIZE_MAX, .memory_budget = budget});
    auto holder = locks.open_holder().value();
    for (int key = 0; key < 50'000; ++key) holder.lock_tuple(kTable, key);
    const auto cost = [&] { return shared_accesses_of([&] { find(locks, -1, 5); }); };
    const std::size_t crowded = cost();
    holder.retire(5, 0);
    locks.forget_up_to(5);
    for (int key = 0; key < 50'000; ++key) find(locks, key, 5);
    EXPECT_LT(2 * cost(), crowded);
  }
}

TEST(LockTree, NoTimeComesBackEarlierAcrossTheWrap) {
  for (const std::uint64_t start : {kLap - 3, 5 * kLap - 3, (std::uint64_t{1} << 63) - 3 * kLap}) {
    PredicateLocks<int> locks;
    auto holder = locks.open_holder().value();
    const auto retire = [&](int key, std::uint64_t time) {
      holder.lock_tuple(kTable, key), holder.retire(time, 0);
    };
    for (int key = 0; key < 6; ++key) retire(key, start + static_cast<std::uint64_t>(key));
    for (int key = 0; key < 6; ++key)
      EXPECT_EQ(find(locks, key).time, start + static_cast<std::uint64_t>(key));

    // New locks try every way, and none may take an old remnant for a forgotten one.
    locks.forget_up_to(start - 1);
    for (const std::uint64_t later : {kLap / 2, kLap - 1, kLap, 2 * kLap + 1}) {
      for (int key = 100; key < 20'000; ++key) retire(key, start + later);
      for (int key = 0; key < 6; ++key) {
        EXPECT_GE(find(locks, key, start - 1).time, start + static_cast<std::uint64_t>(key));
      }
    }
  }
}

// With the most holders, a stamp has the fewest bits for the generation.
TEST(LockTree, AnOrphanKeepsItsTimeWhenItsStampComesRoundAgain) {
  if (sizeof(void*) < 8) GTEST_SKIP() << "so many seats need more address space";
  PredicateLocks<int> locks({.max_holders = 1 << 20, .memory_budget = 0});
  auto holder = locks.open_holder().value();
  holder.lock_page(kTable, PageId{1});
  // The holder is not told of so many copies.
  for (std::uint64_t page = 30; page >= 2; --page)
    locks.split_page(kTable, PageId{1}, PageId{page});
  holder.retire(5, 0);
  for (int generation = 1; generation < 1 << 20; ++generation) holder.release();
  const Found found = find(locks, 0, 0, PageId{2});
  EXPECT_EQ(found.holders.size(), 1U);
  EXPECT_EQ(found.time, 5U);
}

// Each caller stops at a random step, and the next one runs meanwhile. Whatever had been locked or
// retired before a search began must be found.
class Crowd {
 public:
  Crowd(unsigned seed, std::size_t budget)
      : locks_({.max_holders = 8, .memory_budget = budget}), random_(seed) {}

  void stop(std::size_t callers) {
    if (callers == 0) return;
    auto holder = locks_.open_holder().value();
    for (int round = 0; round < 2; ++round) {
      interrupt_at(
          static_cast<int>(random_() % 600), [&] { work(holder); }, [&] { stop(callers - 1); });
    }
  }

  void check_end() {
    locks_.forget_up_to(now_);
    EXPECT_EQ(locks_.sweep(), 0U);
  }

 private:
  static constexpr int kKeys = 40;

  struct Model {
    std::map<std::size_t, std::uint64_t> holders;  // With the time at which each will retire.
    std::uint64_t time = 0;
  };

  int any_key() { return static_cast<int>(random_() % (1 + random_() % kKeys)); }
  static PageId page_of(int key) { return PageId{static_cast<std::uint64_t>(key)}; }

  void work(auto& holder) {
    const std::uint64_t time = ++now_;
    for (auto left = random_() % 20; left > 0; --left) {
      const int key = any_key();
      const auto roll = random_() % 3;
      roll == 0   ? void(holder.lock_tuple(kTable, key))
      : roll == 1 ? holder.lock_page(kTable, page_of(key))
                  : holder.lock_range(kTable, {key, key + 1});
      keys_[key].holders[holder.index()] = time;
      check(any_key());
    }
    holder.retire(time, 0);
    for (auto& [key, model] : keys_) {
      if (model.holders.erase(holder.index()) != 0) model.time = std::max(model.time, time);
    }
  }

  void check(int key) {
    const Model before = keys_[key];
    const Found found = find(locks_, key, 0, page_of(key));
    EXPECT_GE(found.time, before.time);
    for (const auto& [index, time] : before.holders)
      EXPECT_TRUE(found.holders.contains(index) || found.time >= time);
  }

  PredicateLocks<int, InterruptedPolicy> locks_;
  std::minstd_rand random_;
  std::map<int, Model> keys_;
  std::uint64_t now_ = 0;
};

TEST(LockTree, AnyNumberOfStoppedCallersHoldUpNobodyAndLoseNoLock) {
  for (unsigned seed = 1; seed <= 20; ++seed) {
    Crowd crowd(seed, seed % 2 == 0 ? 0 : 4000);
    crowd.stop(6);
    crowd.check_end();
    ASSERT_FALSE(HasFailure()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace mvcckit::lock_tree_test

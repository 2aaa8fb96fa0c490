// Range locks, which lie in partitions by the first bytes of their keys.

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <random>
#include <set>
#include <tuple>

#include "mvcckit/predicate_locks.h"
#include "tests/support/support.h"

namespace mvcckit::ranges_test {
namespace {

constexpr RelationId kTable{1};

// Held, released and retired ranges of every shape, against a list. Every second key is a bound.
template <class Key>
void expect_exact_ranges(const std::vector<Key>& keys) {
  ASSERT_TRUE(std::is_sorted(keys.begin(), keys.end()));
  const int count = static_cast<int>(keys.size());
  const auto key_at = [&](int index) { return keys.at(static_cast<std::size_t>(index)); };
  PredicateLocks<Key> locks;
  std::array holders = {*locks.open_holder(), *locks.open_holder(), *locks.open_holder()};
  std::map<int, std::set<std::size_t>> held;
  std::map<int, std::uint64_t> remnants;
  std::minstd_rand random(1);
  for (std::uint64_t now = 1; now < 3000; ++now) {
    auto& holder = holders[random() % holders.size()];
    const auto roll = random() % 8;
    const int low = static_cast<int>(random() % (keys.size() / 2 + 1)) * 2 - 1;
    const int high = low + static_cast<int>(random() % (1 + random() % keys.size())) / 2 * 2;
    KeyRange<Key> range{.includes_low = random() % 2 == 0, .includes_high = random() % 2 == 0};
    if (low >= 0 && low < count) range.low = key_at(low);
    if (high >= 0 && high < count) range.high = key_at(high);
    const std::uint64_t time = now + random() % 20;
    const std::uint64_t since = now / 64 * 64;
    roll == 0   ? holder.release()
    : roll == 1 ? holder.retire(time, 0)
                : holder.lock_range(kTable, range);
    locks.forget_up_to(since);
    for (int key = 0; key < count; ++key) {
      if (roll < 2) {
        const bool was_held = held[key].erase(holder.index()) == 1;
        if (was_held && roll == 1) remnants[key] = std::max(remnants[key], time);
      } else if ((!range.low || key > low - range.includes_low) &&
                 (!range.high || key < high + range.includes_high)) {
        held[key].insert(holder.index());
      }
      std::set<std::size_t> found;
      std::uint64_t found_time = since;
      locks.probe(kTable, key_at(key), kNoPage, since, [&](const FoundLock& lock) {
        if (lock.holder) found.insert(*lock.holder);
        found_time = std::max(found_time, lock.retired_at);
      });
      ASSERT_EQ(found, held[key]) << now;
      ASSERT_EQ(found_time, std::max(remnants[key], since)) << now;
    }
  }
  for (auto& holder : holders) holder.release();
  locks.forget_up_to(9999);
  EXPECT_EQ(locks.sweep(), 0U);
}

TEST(Ranges, OfIntegersAreExact) {
  using Limits = std::numeric_limits<std::int64_t>;
  expect_exact_ranges<std::int64_t>({Limits::min(), -70000, -257, -256, -2, -1, 0, 1, 2, 3, 254,
                                     255, 256, 257, 65535, 65536, 65537, 1 << 30, Limits::max()});
}

TEST(Ranges, OfStringsAreExact) {
  using namespace std::string_literals;
  const std::string path(60, 'p');  // Longer than the bytes that choose a partition.
  expect_exact_ranges<std::string>({"", "\0"s, "\0\0"s, "a", "a\0"s, "aa", "abcdefg", "abcdefgh",
                                    "abcdefgh\0"s, "abcdefghi", "abcdefgi", path, path + "1",
                                    path + "2", path + "3", "z", "\x7f", "\x80", "\xff\xff"});
}

// Sorts backwards by its number, and then by a part that is not in its prefix.
struct Descending {
  int sort_prefix() const { return -number; }
  bool operator<(const Descending& other) const {
    return std::pair(-number, rest) < std::pair(-other.number, other.rest);
  }
  template <class Hash>
  // NOLINTNEXTLINE(readability-identifier-naming): abseil's name.
  friend Hash AbslHashValue(Hash hash, const Descending& key) {
    return Hash::combine(std::move(hash), key.number, key.rest);
  }
  int number;
  int rest;
};

TEST(Ranges, OfCompoundKeysAreExact) {
  std::vector<std::tuple<std::int8_t, Descending, std::string>> keys;
  for (const int first : {-1, 5}) {
    for (const Descending second : {Descending{300, 1}, {300, 2}, {2, 0}}) {
      for (const char* third : {"a", "ab", "z"}) keys.emplace_back(first, second, third);
    }
  }
  expect_exact_ranges(keys);
}

TEST(Ranges, RefuseAPrefixThatHasTheWrongOrder) {
  using internal::KeyPrefix;
  EXPECT_EQ(misuse_of([] { return KeyPrefix<int>(2).depth_with(KeyPrefix<int>(1)); }),
            "lock_range: sort_prefix() does not have the order of the keys");
}

std::set<const void*> locks_taken;

struct NotingLock {
  void lock() const { locks_taken.insert(this); }
  static void unlock() {}
};

// Of the pairs of 64 transactions that each scan a few keys and write one, how many share a lock.
template <class Key>
std::size_t pairs_that_share_a_lock(auto key_at) {
  PredicateLocks<Key, DefaultPolicy, NotingLock> locks;
  auto holder = locks.open_holder().value();
  std::map<const void*, std::size_t> users;
  std::size_t pairs = 0;
  for (std::uint64_t time = 1; time <= 64; ++time) {
    const int first = static_cast<int>(time) * 100'000 + 1;
    locks_taken.clear();
    holder.lock_range(kTable, {key_at(first), key_at(first + 5)});
    locks.probe(kTable, key_at(first), kNoPage, 0, [](const FoundLock&) {});
    holder.retire(time, 0);
    for (const void* lock : locks_taken) pairs += users[lock]++;
  }
  return pairs;
}

// There are 2,016 pairs, and a few meet by the chance of a hash.
TEST(Ranges, OnDistantKeysSeldomShareALock) {
  EXPECT_LT(pairs_that_share_a_lock<std::int64_t>([](int key) { return key; }), 100U);
  EXPECT_LT(pairs_that_share_a_lock<std::string>(
                [](int key) { return "user:" + std::to_string(key + 10'000'000); }),
            100U);
}

}  // namespace
}  // namespace mvcckit::ranges_test

// Range locks, which lie in cells by the first bytes of their keys.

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
// Unless they are exact, they may cover more.
template <class Key>
void check_ranges(const std::vector<Key>& keys, bool are_exact) {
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
      ASSERT_TRUE(std::ranges::includes(found, held[key]) && found_time >= remnants[key]) << now;
      if (!are_exact) continue;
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
  check_ranges<std::int64_t>(
      {Limits::min(), -70000, -257, -256, -2,    -1,    0,     1,       2,         3,
       254,           255,    256,  257,  65535, 65536, 65537, 1 << 30, 1LL << 40, (1LL << 40) + 1,
       Limits::max()},
      /*are_exact=*/true);
}

TEST(Ranges, OfPairsOfIntegersAreExact) {
  std::vector<std::pair<int, std::uint64_t>> keys;
  for (const int first : {-1, 0, 15, 16}) {
    for (const std::uint64_t second : {0ULL, 1ULL, 900ULL, 901ULL, ~0ULL})
      keys.emplace_back(first, second);
  }
  check_ranges(keys, /*are_exact=*/true);
}

enum class Sign : std::int8_t { kMinus = -1, kNone, kPlus };
enum class Reversed : std::uint8_t {};
[[maybe_unused]] bool operator<(Reversed a, Reversed b) {
  return static_cast<int>(a) > static_cast<int>(b);
}
static_assert(internal::KeyShape<Reversed>::kWords == 0);

TEST(Ranges, OfEnumerationsAndArraysHaveTheirOrder) {
  std::vector<std::pair<Sign, std::array<char, 2>>> pairs;
  for (const Sign sign : {Sign::kMinus, Sign::kNone, Sign::kPlus}) {
    for (const int letter : {-3, 0, 5}) pairs.push_back({sign, {'a', static_cast<char>(letter)}});
  }
  std::ranges::sort(pairs);
  check_ranges(pairs, /*are_exact=*/true);

  using Uuid = std::array<unsigned char, 16>;
  check_ranges<Uuid>({{}, {0, 1}, {0x7f}, {0x80}, {0x80, 0, 0, 0, 0, 0, 0, 0, 0, 1}, {0xff}},
                     /*are_exact=*/false);
  PredicateLocks<Uuid> locks;
  auto holder = locks.open_holder().value();
  holder.lock_range(kTable, {Uuid{0x70}, Uuid{0x90}});
  locks.probe(kTable, Uuid{0x91}, kNoPage, 0, [](const FoundLock&) { ADD_FAILURE(); });
}

TEST(Ranges, OfStringsCoverTheirKeys) {
  using namespace std::string_literals;
  const std::string path(130, 'p');  // Longer than a prefix.
  check_ranges<std::string>(
      {"", "\0"s, "\0\0"s, "a", "a\0"s, "aa", "abcdefg", "abcdefgh", "abcdefgh\0"s, "abcdefghi",
       "abcdefgi", path, path + "1", path + "2", path + "3", "z", "\x7f", "\x80", "\xff\xff"},
      /*are_exact=*/false);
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

TEST(Ranges, OfCompoundKeysCoverTheirKeys) {
  std::vector<std::tuple<std::int8_t, Descending, std::string>> keys;
  for (const int first : {-1, 5}) {
    for (const Descending second : {Descending{300, 1}, {300, 2}, {2, 0}}) {
      for (const char* third : {"a", "ab", "z"}) keys.emplace_back(first, second, third);
    }
  }
  check_ranges(keys, /*are_exact=*/false);
}

TEST(Ranges, OfATextAndMoreCoverTheirKeys) {
  using namespace std::string_literals;
  std::vector<std::pair<std::string, int>> keys;
  for (const std::string& text :
       {""s, "a"s, "a\0"s, "a\0b"s, "a\1"s, "abcdefg"s, "abcdefg\0"s, "abcdefgh"s}) {
    for (const int number : {-1, 0, 7}) keys.emplace_back(text, number);
  }
  check_ranges(keys, /*are_exact=*/false);
}

std::string order(int tenant, int number) {
  return "tenant/" + std::to_string(10'000 + tenant).substr(1) + "/order/" +
         std::to_string(1'000'000 + number).substr(1);
}

// How many of the 2,000 orders of a tenant a range locks.
int orders_in(const KeyRange<std::string>& range, int tenant = 42) {
  PredicateLocks<std::string> locks;
  auto holder = locks.open_holder().value();
  holder.lock_range(kTable, range);
  int count = 0;
  for (int number = 0; number < 2000; ++number) {
    bool is_locked = false;
    locks.probe(kTable, order(tenant, number), kNoPage, 0,
                [&](const FoundLock&) { is_locked = true; });
    count += is_locked;
  }
  return count;
}

TEST(Ranges, OfStringsWithALongCommonStartAreSelective) {
  for (const int first : {0, 917, 995, 1099}) {
    EXPECT_EQ(orders_in({order(42, first), order(42, first + 8)}), 8) << first;
    EXPECT_EQ(orders_in({order(42, first), order(42, first + 8)}, 43), 0) << first;
  }
  EXPECT_EQ(orders_in({.low = order(42, 917)}), 2000 - 917);
  EXPECT_EQ(orders_in({.high = order(42, 917)}), 917);
  EXPECT_EQ(orders_in({order(42, 917), "tenant/0043"}), 2000 - 917);
  EXPECT_EQ(orders_in({order(42, 1990), order(43, 10)}), 10);
  EXPECT_EQ(orders_in({order(42, 1990), order(43, 10)}, 43), 10);
  EXPECT_EQ(orders_in({"tenant/0042/", "tenant/00420"}, 43), 0);
}

TEST(Ranges, ThatTouchTakeFewEntriesHoweverManyTheyAre) {
  PredicateLocks<int> locks;
  auto holder = locks.open_holder().value();
  for (int key = 1000; key < 101'000; key += 10) holder.lock_range(kTable, {key, key + 10});
  EXPECT_LE(locks.sweep(), 10U);
  EXPECT_EQ(holder.lock_tuple(kTable, 100'999), Granularity::kRange);
  EXPECT_EQ(holder.lock_tuple(kTable, 101'000), Granularity::kTuple);
}

struct Backwards : Descending {
  int sort_prefix() const { return number; }
};

TEST(Ranges, RefuseAPrefixThatHasTheWrongOrder) {
  PredicateLocks<Backwards> locks;
  auto holder = locks.open_holder().value();
  EXPECT_EQ(misuse_of([&] { holder.lock_range(kTable, {Backwards{{2, 0}}, Backwards{{1, 0}}}); }),
            "lock_range: sort_prefix() does not have the order of the keys");
}

}  // namespace
}  // namespace mvcckit::ranges_test

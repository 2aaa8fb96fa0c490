#include "mvcckit/predicate_locks.h"

#include <algorithm>
#include <array>
#include <set>

#include "tests/support/counting.h"
#include "tests/support/support.h"

namespace mvcckit::predicate_locks_test {
namespace {

using enum Granularity;
using Locks = PredicateLocks<int>;
using Kinds = std::vector<Granularity>;

constexpr RelationId kTable{1};
constexpr RelationId kIndex{2};
constexpr PageId kOne{1};
constexpr PageId kTwo{2};

template <class Key>
Kinds meet(PredicateLocks<Key>& locks, const Key& key, PageId page = kNoPage,
           RelationId relation = kTable, std::uint64_t since = 0) {
  Kinds kinds;
  locks.probe(relation, key, page, since, [&](auto& lock) { kinds.push_back(lock.granularity); });
  return kinds;
}

TEST(PredicateLocks, AWriteMeetsEachLockThatCoversIt) {
  Locks locks;
  std::vector<Locks::Holder> holders;
  while (holders.size() < 4) holders.push_back(locks.open_holder().value());
  holders[0].lock_relation(kTable);
  holders[1].lock_range(kTable, {5, 8});
  holders[2].lock_page(kTable, kOne);
  holders[3].lock_tuple(kTable, 5, kOne);
  EXPECT_EQ(meet(locks, 5, kOne), (Kinds{kTuple, kPage, kRange, kRelation}));
  EXPECT_EQ(meet(locks, 7, kTwo), (Kinds{kRange, kRelation}));
  EXPECT_EQ(meet(locks, 8, kTwo), (Kinds{kRelation}));
  EXPECT_EQ(meet(locks, 8, kNoPage), (Kinds{kPage, kRelation}));
  EXPECT_EQ(meet(locks, 5, kOne, kIndex), Kinds{});

  std::set<std::size_t> found;
  const auto note = [&](const FoundLock& lock) { found.insert(lock.holder.value()); };
  locks.probe(kIndex, 0, note);
  EXPECT_TRUE(found.empty());
  locks.probe(kTable, 0, note);
  EXPECT_EQ(found, (std::set<std::size_t>{0, 1, 2, 3}));
  holders.clear();
  EXPECT_EQ(locks.sweep(), 0U);
}

// Sorts backwards, ignores case, and has neither == nor a default constructor.
struct Letter {
  explicit Letter(char letter) : folded(letter | 32) {}
  bool operator<(const Letter& other) const { return folded > other.folded; }
  template <class Hash>
  // NOLINTNEXTLINE(readability-identifier-naming): abseil's name.
  friend Hash AbslHashValue(Hash hash, const Letter& letter) {
    return Hash::combine(std::move(hash), letter.folded);
  }
  int folded;
};

struct SortedLetter : Letter {
  using Letter::Letter;
  int sort_prefix() const { return -folded; }
};

TEST(PredicateLocks, ARangeOfKeysWithoutAPrefixLocksItsRelation) {
  PredicateLocks<Letter> locks({});
  auto holder = locks.open_holder().value();
  holder.lock_tuple(kTable, Letter('a'));
  holder.lock_range(kTable, {Letter('x'), Letter('z')});  // Inverted.
  EXPECT_EQ(meet(locks, Letter('A')), Kinds{kTuple});
  holder.lock_range(kTable, {Letter('z'), Letter('x')});
  EXPECT_EQ(meet(locks, Letter('b')), Kinds{kRelation});
}

TEST(PredicateLocks, KeysAndTheirOrderAreTheEngines) {
  PredicateLocks<SortedLetter> locks({});
  auto holder = locks.open_holder().value();
  holder.lock_tuple(kTable, SortedLetter('a'));
  holder.lock_range(kTable, {SortedLetter('z'), SortedLetter('x')});
  EXPECT_EQ(meet(locks, SortedLetter('A')), Kinds{kTuple});
  EXPECT_EQ(meet(locks, SortedLetter('Y')), Kinds{kRange});
  EXPECT_EQ(meet(locks, SortedLetter('w')), Kinds{});
}

// All lines of an order have one hash.
struct Line {
  auto operator<=>(const Line&) const = default;
  template <class Hash>
  // NOLINTNEXTLINE(readability-identifier-naming): abseil's name.
  friend Hash AbslHashValue(Hash hash, const Line& key) {
    return Hash::combine(std::move(hash), key.order);
  }
  int order;
  int line;
};

TEST(PredicateLocks, CoarseningCoversAKeyThatOnlyAnothersHashHadLocked) {
  PredicateLocks<Line> locks({.max_locks_per_relation = SIZE_MAX, .memory_budget = 100'000});
  auto holder = locks.open_holder().value();
  for (const int line : {2, 1}) holder.lock_tuple(kTable, {0, line});
  for (int order = 1; order < 20'000; ++order) holder.lock_tuple(kTable, {order, 1});
  EXPECT_NE(meet(locks, Line{0, 1}), Kinds{});
}

static_assert(LockKey<std::string> && LockKey<std::pair<int, std::string>> &&
              LockKey<std::array<char, 16>> && LockKey<std::vector<std::string>>);
static_assert(!LockKey<std::string_view> && !LockKey<const char*> &&
              !LockKey<std::pair<int, std::string_view>> &&
              !LockKey<std::tuple<std::optional<const int*>>> &&
              !LockKey<std::vector<std::string_view>> &&
              !internal::OwnsItsBytes<std::span<const std::byte>>);

TEST(PredicateLocks, AViewMeetsTheLocksOfAStringWithTheSameBytes) {
  PredicateLocks<std::string> locks;
  auto holder = locks.open_holder().value();
  holder.lock_tuple(RelationId{1}, std::string("apple"));
  holder.lock_range(RelationId{1}, {"k1", "k5"});
  const auto met = [&](std::string_view key) {
    int count = 0;
    locks.probe(RelationId{1}, key, kNoPage, 0, [&](const FoundLock&) { ++count; });
    return count;
  };
  EXPECT_EQ(met(std::string_view("apples", 5)), 1);
  EXPECT_EQ(met("apples"), 0);
  EXPECT_EQ(met("k2"), 1);
  EXPECT_EQ(met("k5"), 0);
}

TEST(PredicateLocks, GetCoarserPastEachThreshold) {
  Locks locks({.max_tuples_per_page = 2, .max_locks_per_relation = 3});
  auto holder = locks.open_holder().value();
  for (const int key : {1, 2, 2}) EXPECT_EQ(holder.lock_tuple(kTable, key, kOne), kTuple);
  EXPECT_EQ(holder.lock_tuple(kTable, 3, kOne), kPage);
  EXPECT_EQ(meet(locks, 9, kOne), Kinds{kPage});
  holder.lock_range(kTable, {10, 20});
  holder.lock_range(kTable, {20, 30});  // One range with the last.
  EXPECT_EQ(holder.lock_tuple(kTable, 25, kTwo), kRange);
  EXPECT_EQ(holder.lock_tuple(kTable, 4, kTwo), kTuple);
  EXPECT_EQ(holder.lock_tuple(kTable, 5, kTwo), kRelation);
  const std::size_t entries = locks.sweep();
  EXPECT_EQ(holder.lock_tuple(kTable, 6, kTwo), kRelation);
  EXPECT_EQ(locks.sweep(), entries);

  for (const int key : {1, 2, 3}) EXPECT_EQ(holder.lock_tuple(kIndex, key), kTuple);
  EXPECT_EQ(holder.lock_tuple(kIndex, 4), kRelation);
  holder.release();
  EXPECT_EQ(holder.lock_tuple(kTable, 1, kOne), kTuple);
}

// Ids that are 1,024 apart share a line of the holder's cache of relations.
TEST(PredicateLocks, AHolderRemembersItsLocksOnRelationsThatEvictEachOther) {
  Locks locks;
  auto holder = locks.open_holder().value();
  constexpr RelationId kWhole{1024};
  constexpr RelationId kOneRow{2048};
  for (int transaction = 0; transaction < 2; ++transaction) {
    const std::uint64_t before = holder.acquisitions();
    EXPECT_EQ(holder.lock_tuple(kWhole, 1), kTuple);
    holder.lock_relation(kWhole);
    for (int read = 0; read < 3; ++read) {
      EXPECT_EQ(holder.lock_tuple(kOneRow, 1), kTuple);
      EXPECT_EQ(holder.lock_tuple(kWhole, read), kRelation);
    }
    EXPECT_EQ(holder.acquisitions() - before, 3U);
    holder.release();
  }
}

TEST(PredicateLocks, AHolderKeepsManyRelationsApart) {
  Locks locks;
  auto holder = locks.open_holder().value();
  for (int round = 0; round < 2; ++round) {
    for (std::uint64_t id = 0; id < 99; id += 3) holder.lock_relation(RelationId{id});
    for (std::uint64_t id = 0; id < 99; ++id) {
      const Granularity expected = id % 3 == 0 ? kRelation : kTuple;
      EXPECT_EQ(holder.lock_tuple(RelationId{id}, 1), expected);
      EXPECT_EQ(meet(locks, 1, kNoPage, RelationId{id}), Kinds{expected});
    }
    holder.release();
    EXPECT_EQ(locks.sweep(), 0U);
  }
}

TEST(PredicateLocks, ACoveredReadTouchesNoSharedMemory) {
  PredicateLocks<int, CountingPolicy> locks;
  auto holder = locks.open_holder().value();
  const auto read = [&] {
    holder.lock_tuple(kTable, 1, kOne);
    holder.lock_page(kTable, kTwo);
    holder.lock_range(kTable, {10, 20});
    holder.lock_relation(kIndex);
  };
  EXPECT_GT(shared_accesses_of(read), 0U);
  EXPECT_EQ(shared_accesses_of([&] {
              read();
              holder.lock_tuple(kTable, 2, kTwo);
              holder.lock_tuple(kTable, 19, kOne);
              holder.lock_range(kTable, {12, 20});
              holder.lock_range(kIndex, {});
              holder.cursor(kIndex).lock_tuple(3);
            }),
            0U);
}

TEST(PredicateLocks, ACursorLeavesNoTupleUnlocked) {
  Locks locks({.max_tuples_per_page = 2, .max_locks_per_relation = 6});
  auto holder = locks.open_holder().value();
  auto cursor = holder.cursor(kTable);
  for (int key = 0; key < 100; ++key) {
    const PageId page = key % 20 == 19 ? kNoPage : PageId{static_cast<std::uint64_t>(key) / 10};
    cursor.lock_tuple(key, page);
    EXPECT_NE(meet(locks, key, page), Kinds{}) << key;
  }
  EXPECT_EQ(meet(locks, 1000, PageId{1000}), Kinds{kRelation});
  holder.release();
  cursor.lock_tuple(5);
  EXPECT_EQ(meet(locks, 5), Kinds{kTuple});
}

TEST(PredicateLocks, ARetiredLockIsFoundUntilItIsForgotten) {
  Locks locks;
  auto holder = locks.open_holder().value();
  for (const std::uint64_t time : {7U, 5U}) {
    holder.lock_tuple(kTable, 1);
    holder.retire(time, 10 * time);
  }
  FoundLock found{kPartition, 0};
  locks.probe(kTable, 1, kNoPage, 6, [&](const FoundLock& lock) { found = lock; });
  EXPECT_TRUE(!found.holder && found.retired_at == 7 && found.name == 70);
  EXPECT_EQ(meet(locks, 1, kNoPage, kTable, 7), Kinds{});
  locks.forget_up_to(6);
  EXPECT_EQ(locks.sweep(), 1U);
  locks.forget_up_to(7);
  EXPECT_EQ(locks.sweep(), 0U);
  locks.forget_up_to(UINT64_MAX);
  for (const int key : {1, 5}) holder.lock_range(kTable, {key, key + 1});
  EXPECT_EQ(meet(locks, 1, kNoPage, kTable, 7), Kinds{kRange});
}

TEST(PredicateLocks, ASplitCopiesHeldAndRetiredLocksAndLeavesNoneOver) {
  Locks locks;
  auto holder = locks.open_holder().value();
  holder.lock_page(kTable, kOne);
  holder.retire(5, 0);
  holder.lock_page(kTable, kOne);
  locks.split_page(kTable, kOne, kTwo);
  locks.split_page(kTable, kTwo, PageId{3});
  EXPECT_EQ(meet(locks, 1, PageId{3}), (Kinds{kPage, kPage}));
  holder.release();
  locks.forget_up_to(5);
  EXPECT_EQ(locks.sweep(), 0U);
}

TEST(PredicateLocks, APageThatIsMergedAwayAndReusedIsStillLocked) {
  Locks locks;
  auto holder = locks.open_holder().value();
  holder.lock_page(kTable, kOne);
  locks.merge_page(kTable, kOne, kTwo);
  EXPECT_EQ(holder.lock_tuple(kTable, 9, kOne), kPage);
  EXPECT_EQ(meet(locks, 9, kOne), Kinds{kPage});
  EXPECT_EQ(meet(locks, 1, kTwo), Kinds{kPage});
}

TEST(PredicateLocks, PromotionKeepsTheLockOfATupleThatHasMoved) {
  Locks locks({.max_tuples_per_page = 1});
  auto holder = locks.open_holder().value();
  holder.lock_tuple(kTable, 9, kOne);
  locks.split_page(kTable, kOne, kTwo);
  EXPECT_EQ(holder.lock_tuple(kTable, 1, kOne), kPage);
  EXPECT_EQ(meet(locks, 9, kTwo), Kinds{kTuple});
}

// As two keys with one hash would, or duplicates in an index.
TEST(PredicateLocks, PromotionKeepsTheLockOfAKeyThatWasReadOnTwoPages) {
  Locks locks({.max_tuples_per_page = 1});
  auto holder = locks.open_holder().value();
  for (const PageId page : {kOne, kTwo}) holder.lock_tuple(kTable, 9, page);
  EXPECT_EQ(holder.lock_tuple(kTable, 1, kOne), kPage);
  EXPECT_EQ(meet(locks, 9, kTwo), Kinds{kTuple});
  holder.release();
  EXPECT_EQ(locks.sweep(), 0U);
}

TEST(PredicateLocks, EveryHolderCanShareAHotSpotAtTheDefaults) {
  Locks locks;
  std::vector<Locks::Holder> holders;
  for (int i = 0; i < 128; ++i) {
    Locks::Holder& holder = holders.emplace_back(locks.open_holder().value());
    holder.lock_tuple(kTable, -1);
    holder.lock_page(kTable, kOne);
    holder.lock_range(kTable, {i, i + 128});
    holder.lock_relation(kIndex);
  }
  EXPECT_EQ(meet(locks, 999, kTwo), Kinds{});
  EXPECT_EQ(meet(locks, 999, kTwo, kIndex), Kinds(128, kRelation));
}

TEST(PredicateLocks, DroppingAnIndexLocksItsTable) {
  for (const Granularity kind : {kTuple, kPage, kRange, kRelation}) {
    Locks locks;
    auto holder = locks.open_holder().value();
    if (kind == kTuple) holder.lock_tuple(kIndex, 1);
    if (kind == kPage) holder.lock_page(kIndex, kOne);
    if (kind == kRange) holder.lock_range(kIndex, {1, 2});
    if (kind == kRelation) holder.lock_relation(kIndex);
    locks.drop_relation(RelationId{3}, kTable);
    EXPECT_EQ(meet(locks, 77), Kinds{});
    locks.drop_relation(kIndex, kTable);
    EXPECT_EQ(meet(locks, 77), Kinds{kRelation});
    holder.retire(5, 0);
    EXPECT_EQ(meet(locks, 77, kNoPage, kTable, 4), Kinds{kRelation});
    locks.forget_up_to(5);
    EXPECT_EQ(locks.sweep(), 0U);
  }
}

TEST(PredicateLocks, LoseNothingAtAnyBudget) {
  for (const std::size_t budget : {0U, 10'000U, 100'000U}) {
    Locks locks({.max_locks_per_relation = SIZE_MAX, .memory_budget = budget});
    auto held = locks.open_holder().value();
    auto retired = locks.open_holder().value();
    const auto relation = [](int key) { return RelationId{static_cast<std::uint64_t>(key % 50)}; };
    for (int key = 1; key <= 1000; ++key) {
      key % 2 == 0 ? void(retired.lock_tuple(relation(key), key))
                   : retired.lock_range(relation(key), {key, key + 1});
      retired.retire(static_cast<std::uint64_t>(key), 0);
    }
    for (int key = 1; key <= 1000; ++key) {
      const auto since = static_cast<std::uint64_t>(key - 1);
      ASSERT_NE(meet(locks, key, kNoPage, relation(key), since), Kinds{});
    }
    for (int key = 1; key <= 1000; ++key) held.lock_tuple(relation(key), key, kOne);
    for (int key = 1; key <= 1000; ++key) {
      ASSERT_NE(meet(locks, key, kOne, relation(key), 1000), Kinds{});
    }
    EXPECT_LE(locks.counters().bytes_in_use, std::max<std::size_t>(budget, 1300));
    held.release();
    locks.forget_up_to(1000);
    EXPECT_EQ(locks.sweep(), 0U);
  }
}

TEST(PredicateLocks, AHolderThatRetiresDuringItsVisitIsVisitedAgain) {
  for (const bool is_whole : {false, true}) {
    Locks locks;
    auto holder = locks.open_holder().value();
    holder.lock_tuple(kTable, 1);
    std::vector<std::uint64_t> times;
    const auto visit = [&](const FoundLock& lock) {
      times.push_back(lock.retired_at);
      if (lock.holder) holder.retire(5, 0);
    };
    is_whole ? locks.probe(kTable, 0, visit) : locks.probe(kTable, 1, kNoPage, 0, visit);
    EXPECT_EQ(times, (std::vector<std::uint64_t>{0, 5}));
  }
}

TEST(PredicateLocks, ReadingManyKeysAgainAddsNoLocks) {
  Locks locks({.max_locks_per_relation = 5000});
  auto holder = locks.open_holder().value();
  for (int i = 0; i < 20'000; ++i) ASSERT_EQ(holder.lock_tuple(kTable, i % 4000), kTuple);
  EXPECT_EQ(holder.acquisitions(), 4000U);
  EXPECT_EQ(locks.sweep(), 4000U);
}

TEST(PredicateLocks, ReadsThatManyRangesOrPagesCoverAddNoLocks) {
  Locks locks;
  auto holder = locks.open_holder().value();
  for (const int low : {3000, 0, 1000}) holder.lock_range(kTable, {low, low + 500});
  for (std::uint64_t page = 0; page < 900; ++page)
    holder.lock_page(RelationId{2 + page % 6}, PageId{page});
  for (int key = 0; key < 500; ++key) ASSERT_EQ(holder.lock_tuple(kTable, key), kRange);
  for (int key = 0; key < 9000; ++key) {
    const std::uint64_t page = static_cast<std::uint64_t>(key) % 900;
    ASSERT_EQ(holder.lock_tuple(RelationId{2 + page % 6}, key, PageId{page}), kPage);
  }
  EXPECT_EQ(holder.acquisitions(), 903U);
}

TEST(PredicateLocks, NoCountOfTuplesPassesForALockOnTheirPage) {
  Locks locks({.max_tuples_per_page = SIZE_MAX, .max_locks_per_relation = SIZE_MAX});
  auto holder = locks.open_holder().value();
  holder.lock_page(kTable, kTwo);
  for (int key = 0; key < 5000; ++key) ASSERT_EQ(holder.lock_tuple(kTable, key, kOne), kTuple);
}

TEST(PredicateLocks, ACopyEndsWithItsOwnHolder) {
  Locks locks;
  auto holder = locks.open_holder().value();
  for (const std::uint64_t page : {10U, 20U}) {
    holder.lock_page(kTable, kOne);
    locks.split_page(kTable, kOne, PageId{page});
    page == 10 ? holder.release() : holder.retire(5, 0);
  }
  holder.retire(9, 0);
  EXPECT_EQ(meet(locks, 1, PageId{10}), Kinds{});
  EXPECT_EQ(meet(locks, 1, PageId{20}, kTable, 4), Kinds{kPage});
  EXPECT_EQ(meet(locks, 1, PageId{20}, kTable, 5), Kinds{});
}

TEST(PredicateLocks, RelationsThatDifferOnlyInHighBitsAreApart) {
  Locks locks;
  auto holder = locks.open_holder().value();
  holder.lock_tuple(RelationId{1ULL << 32}, 1);
  locks.probe(RelationId{2ULL << 32}, 0, [](const FoundLock&) { ADD_FAILURE(); });
}

TEST(PredicateLocks, ReportLimitsAndMisuse) {
  Locks locks({.max_holders = 1});
  auto holder = locks.open_holder();
  EXPECT_FALSE(locks.open_holder());
  EXPECT_EQ(misuse_of([&] { holder->lock_page(kTable, kNoPage); }),
            "kNoPage cannot be locked, split or merged");
  EXPECT_EQ(misuse_of([&] { holder->retire(0, 0); }),
            "retire: time is 0, not from 1 to 9223372036854775808");
  EXPECT_EQ(misuse_of([] { Locks({.max_holders = 0}); }),
            "PredicateLockOptions: max_holders is 0, not from 1 to 1048576");
  holder.reset();
  EXPECT_TRUE(locks.open_holder());
}

}  // namespace
}  // namespace mvcckit::predicate_locks_test

// SSI's memory budget, and what its sessions take from the allocator besides.

#include <algorithm>
#include <vector>

#include "mvcckit/ssi.h"
#include "tests/support/heap.h"
#include "tests/support/support.h"

namespace mvcckit::budget_test {
namespace {

using Key = std::int64_t;
using Session = Ssi<Key>::Session;

constexpr RelationId kTable{1};
constexpr std::size_t kMebibyte = 1 << 20;
constexpr std::size_t kBytesForAHolder = 20 << 10;  // Outside the budget.

// Transactions that all run at once.
class Crowd {
 public:
  explicit Crowd(const PredicateLockOptions& options) : ssi(options) {
    while (auto session = ssi.open_session()) sessions.push_back(*std::move(session));
    before_ = peak_bytes = live_bytes;
    for (Session& session : sessions) session.begin({}, [] {});
  }

  // Calls step(session, first key) on each. No two have a key in common.
  void each(auto step) {
    for (Key first = 0; Session& session : sessions) step(session, first += 1'000'000);
  }

  // Each writes one key, and then all try to commit.
  std::size_t failures(auto key_for) {
    each([&](Session& session, Key first) {
      session.add_xid(static_cast<std::uint64_t>(first));
      static_cast<void>(session.wrote(kTable, key_for(first), kNoPage));
    });
    each([](Session& session, Key) { session.validate() ? session.commit() : session.abort(); });
    return static_cast<std::size_t>(ssi.counters().failures());
  }
  std::size_t failures() {
    return failures([](Key first) { return first; });
  }

  std::size_t peak() const { return peak_bytes - before_; }

  Ssi<Key> ssi;
  std::vector<Session> sessions;

 private:
  std::size_t before_;
};

void lock(Crowd& crowd, Key tuples, Key ranges) {
  crowd.each([&](Session& session, Key first) {
    for (Key key = 0; key < tuples; ++key) session.lock_tuple(kTable, first + key);
    for (Key key = 0; key < 10 * ranges; key += 10) {
      session.lock_range(kTable, {first + key, first + key + 5});
    }
  });
}

TEST(Budget, HoldsAServersLocksExactlyByDefault) {
  struct Load {
    std::size_t sessions;
    Key tuples;
    Key ranges;
  };
  for (const Load load : {Load{128, 200, 0}, {1000, 50, 0}, {1000, 0, 5}}) {
    Crowd crowd({.max_holders = load.sessions});
    lock(crowd, load.tuples, load.ranges);
    const SsiCounters counters = crowd.ssi.counters();
    EXPECT_EQ(counters.promotions + counters.budget_promotions, 0U);
    const std::size_t locks = load.sessions * static_cast<std::size_t>(load.tuples + load.ranges);
    EXPECT_GE(counters.bytes_in_use, 16 * locks);
    EXPECT_LE(counters.bytes_in_use, 32 * locks);
    EXPECT_EQ(crowd.failures(), 0U);
    EXPECT_LT(crowd.peak(), 4 * kMebibyte);
  }
}

TEST(Budget, IsKeptAtTenTimesItsSizeAndFailsNoTransactionWithKeysOfItsOwn) {
  for (const bool has_ranges : {false, true}) {
    Crowd crowd(
        {.max_holders = 100, .max_locks_per_relation = SIZE_MAX, .memory_budget = kMebibyte});
    has_ranges ? lock(crowd, 0, 5000) : lock(crowd, 5000, 0);
    EXPECT_GT(crowd.ssi.counters().budget_promotions, 0U);
    EXPECT_EQ(crowd.failures(), 0U);
    EXPECT_LT(crowd.peak(), 100 * kBytesForAHolder);
  }
}

TEST(Budget, IsNotAllTakenByALargeHolder) {
  Crowd crowd({.max_holders = 40, .max_locks_per_relation = SIZE_MAX, .memory_budget = kMebibyte});
  Session& large = crowd.sessions[0];
  for (Key key = 0; key < 100'000; ++key) large.lock_tuple(RelationId{2}, 2 * key);
  EXPECT_EQ(crowd.ssi.counters().budget_promotions, 1U);
  lock(crowd, 80, 0);  // Within the share of each.
  EXPECT_EQ(crowd.ssi.counters().budget_promotions, 1U);
  EXPECT_EQ(large.lock_tuple(RelationId{2}, 199'001), Granularity::kRange);
  crowd.each([](Session& session, Key first) {
    EXPECT_EQ(session.lock_tuple(kTable, first + 1), Granularity::kTuple);
  });
}

TEST(Budget, CoversRangesThatOverlap) {
  Crowd crowd({.max_holders = 2000, .memory_budget = 20 * kMebibyte});
  crowd.each([](Session& session, Key first) { session.lock_range(kTable, {-first, first}); });
  EXPECT_LT(crowd.peak(), 20 * kMebibyte);
}

TEST(Budget, CoversOneHolderWhileItsRecordsGrow) {
  for (std::size_t budget = kMebibyte; budget < 2 * kMebibyte; budget += kMebibyte / 8) {
    Crowd crowd({.max_holders = 1, .max_locks_per_relation = SIZE_MAX, .memory_budget = budget});
    for (std::uint64_t page = 0; page < 20'000; ++page) {
      crowd.sessions[0].lock_tuple(kTable, static_cast<Key>(page), PageId{page});
    }
    EXPECT_LT(crowd.peak(), budget);
  }
}

// Every pair conflicts, so one can commit.
TEST(Budget, CoversTheDependencies) {
  Crowd crowd({.max_holders = 400, .memory_budget = kMebibyte});
  crowd.each([](Session& session, Key) { session.lock_relation(kTable); });
  EXPECT_EQ(crowd.failures(), 399U);
  EXPECT_LT(crowd.peak(), kMebibyte);
}

TEST(Budget, CoversHoldersOfManyRelationsAndCopiesOfPages) {
  Crowd crowd({.max_holders = 10, .memory_budget = kMebibyte});
  crowd.each([](Session& session, Key) { session.lock_page(kTable, PageId{0}); });
  for (std::uint64_t page = 1; page < 20'000; ++page) {
    crowd.ssi.split_page(kTable, PageId{0}, PageId{page});
  }
  crowd.each([](Session& session, Key first) {
    for (std::uint64_t id = 2; id < 3000; ++id) session.lock_tuple(RelationId{id}, first);
  });
  EXPECT_LT(crowd.peak(), 10 * (kBytesForAHolder + std::size_t{3000} * 128));
  EXPECT_EQ(crowd.failures(), 9U);
}

TEST(Budget, ABulkWriteBesideReadersKeepsLittle) {
  Crowd crowd({.max_holders = 2});
  Session& writer = crowd.sessions[0];
  for (std::uint64_t id = 0; id < 8; ++id) {
    crowd.sessions[1].lock_range(RelationId{id}, {0, 1'000'000});
    crowd.sessions[1].lock_relation(RelationId{id});
  }
  writer.add_xid(1);
  for (Key key = 0; key < 40'000; ++key)
    ASSERT_TRUE(writer.wrote(RelationId{static_cast<std::uint64_t>(key % 8)}, key, kNoPage));
  EXPECT_LT(crowd.peak(), kMebibyte / 8);
}

// The most memory that 30,000 transactions take, each in a session of its own.
std::size_t peak_of_short_sessions(Ssi<Key>& ssi, bool writes) {
  const std::size_t before = peak_bytes = live_bytes;
  for (Key key = 20; key <= 600'000; key += 20) {
    Session session = ssi.open_session().value();
    session.begin({}, [] {});
    session.lock_range(kTable, {key, key + 10});
    session.lock_tuple(RelationId{2}, key);
    if (writes) session.add_xid(static_cast<std::uint64_t>(key));
    EXPECT_TRUE((!writes || session.wrote(kTable, key, kNoPage)) && session.validate());
    session.commit();
  }
  return peak_bytes - before;
}

TEST(Budget, IsNotUsedUpByShortSessionsBesideIdleOnes) {
  for (const bool writes : {true, false}) {
    Ssi<Key> ssi;
    std::vector<Session> idle;
    while (idle.size() < 100) idle.push_back(ssi.open_session().value());
    EXPECT_LT(peak_of_short_sessions(ssi, writes), kMebibyte / 8);
    EXPECT_LT(ssi.counters().bytes_in_use, kMebibyte / 8);
  }
}

TEST(Budget, IsKeptBesideAnOldTransaction) {
  Ssi<Key> ssi({.memory_budget = kMebibyte});
  Session old = ssi.open_session().value();
  old.begin({}, [] {});
  EXPECT_LT(peak_of_short_sessions(ssi, true), kMebibyte);
  EXPECT_EQ(ssi.counters().budget_promotions, 0U);
}

}  // namespace
}  // namespace mvcckit::budget_test

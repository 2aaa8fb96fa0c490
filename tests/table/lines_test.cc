// How many cache lines each operation moves among 80 modelled cores.

#include "benchmarks/machine/host.h"
#include "benchmarks/machine/machine.h"
#include "mvcckit/invalidation_ring.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::lines_test {
namespace {

using machine::transfers_on;
using Policy = machine::Host::Policy;
using Lock = machine::Host::Lock;
using Xid = std::uint64_t;

constexpr std::size_t kCores = 80;

// The lines moved by one round, in which each core calls `step(core)`.
std::size_t round_of(auto step) {
  std::size_t moved = 0;
  for (std::size_t core = 0; core < kCores; ++core)
    moved += transfers_on(core, [&] { step(core); });
  return moved;
}

TEST(Cores, ShareALineUntilOneWritesIt) {
  machine::empty_caches();
  alignas(64) AtomicU64<Policy> words[9];
  const auto read = [&](std::size_t) { words[0].load(); };
  EXPECT_EQ(round_of(read), kCores - 1);
  EXPECT_EQ(round_of(read), 0U);
  transfers_on(0, [&] { words[8].store(1); });
  EXPECT_EQ(round_of(read), 0U);
  EXPECT_EQ(transfers_on(0, [&] { words[7].store(1); }), 1U);
  EXPECT_EQ(round_of(read), kCores - 1);
}

using TracedTables = testing::Types<TransactionTable<Policy, Lock>, CsnTable<Policy, Lock>>;
MVCCKIT_TYPED_SUITE(Lines, TracedTables);

TYPED_TEST(Lines, AnUnchangedSnapshotMovesNoneEvenAsOthersBegin) {
  machine::empty_caches();
  TypeParam table;
  std::vector<typename TypeParam::Reader> readers;
  round_of([&](std::size_t) { readers.push_back(table.open_reader().value()); });
  const auto snapshot = [&](std::size_t core) { static_cast<void>(readers[core].snapshot()); };
  commit_many(table, 1);
  EXPECT_GT(round_of(snapshot), 0U);
  round_of([&](std::size_t) { static_cast<void>(table.begin()); });
  EXPECT_EQ(round_of(snapshot), 0U);
}

TYPED_TEST(Lines, BeginMovesOneAndFinishFewerThanSix) {
  machine::empty_caches();
  TypeParam table;
  std::vector<Xid> xids(kCores);
  round_of([&](std::size_t core) { xids[core] = table.begin().value(); });
  std::size_t by_begin = 0;
  std::size_t by_finish = 0;
  constexpr std::size_t kCommits = 100 * kCores;
  for (std::size_t i = 0; i < kCommits; ++i) {
    by_finish += transfers_on(i % kCores, [&] { table.finish(xids[i % kCores]); });
    by_begin += transfers_on((i + 7) % kCores, [&] { xids[i % kCores] = table.begin().value(); });
  }
  EXPECT_LT(by_begin, kCommits * 101 / 100);
  EXPECT_LT(by_finish, kCommits * 6);
}

TEST(RingLines, AnIdlePollMovesNone) {
  machine::empty_caches();
  InvalidationRing<Xid, 16, Policy> ring;
  std::vector subscribers(kCores, ring.subscribe());
  const auto poll = [&](std::size_t core) { subscribers[core].drain([](Xid) {}, [] {}); };
  ring.publish(1);
  EXPECT_GT(round_of(poll), 0U);
  EXPECT_EQ(round_of(poll), 0U);
}

}  // namespace
}  // namespace mvcckit::lines_test

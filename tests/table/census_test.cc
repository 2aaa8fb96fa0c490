#include "mvcckit/census.h"

#include <atomic>
#include <functional>
#include <list>
#include <mutex>

#include "mvcckit/diagnosis.h"
#include "mvcckit/snapshot_import.h"
#include "tests/support/interruptions.h"
#include "tests/support/processes.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::census_test {
namespace {

using Xid = std::uint64_t;
using Chain = std::vector<Xid>;  // The writers of one row's versions, oldest first.

Xid read(const Chain& chain, const auto& snapshot) {
  const auto seen = [&](Xid writer) { return snapshot.had_finished(writer); };
  const auto version = std::find_if(chain.rbegin(), chain.rend(), seen);
  return version == chain.rend() ? 0 : *version;
}

void clean(Chain& chain, const Census& census) {
  Chain kept;
  for (std::size_t i = 0; i < chain.size(); ++i) {
    if (i + 1 == chain.size() || census.needs(CreatedBy(chain[i]), ReplacedBy(chain[i + 1])))
      kept.push_back(chain[i]);
  }
  chain = kept;
}

template <class Table>
class CensusTest : public testing::Test {
 protected:
  void update(int times) {
    for (; times > 0; --times) table.finish(row.emplace_back(table.begin().value()));
  }

  const Chain& cleaned() {
    census.take(table, kNoSsi);
    clean(row, census);
    return row;
  }

  Table table{{.max_readers = 4}};
  typename Table::Reader reader = table.open_reader().value();
  typename Table::Reader other = table.open_reader().value();
  Census census;
  Chain row;
};
TYPED_TEST_SUITE(CensusTest, DefaultTables, );

TYPED_TEST(CensusTest, KeepsOneVersionForEachSnapshot) {
  EXPECT_TRUE(this->census.needs(CreatedBy(1), ReplacedBy(2)));
  this->update(3);
  auto first = this->reader.snapshot();
  this->update(10);
  auto second = this->other.snapshot();
  this->update(10);
  const auto third = this->reader.snapshot();
  this->update(10);
  EXPECT_EQ(this->cleaned(), (Chain{3, 13, 23, 33}));
  EXPECT_EQ(this->census.horizon(), 4U);
  first.reset();
  second.reset();
  EXPECT_EQ(this->cleaned(), (Chain{23, 33}));
}

TYPED_TEST(CensusTest, KeepsWhatARunningXidReplaces) {
  this->update(2);
  this->row.push_back(this->table.begin().value());
  commit_many(this->table, 5);
  EXPECT_EQ(this->cleaned(), (Chain{2, 3}));
}

TYPED_TEST(CensusTest, IsNotBlindedByAnOldRunningXid) {
  ASSERT_TRUE(this->table.begin());
  this->update(10);
  const auto exact = this->reader.snapshot();
  this->update(10);
  EXPECT_EQ(this->cleaned(), (Chain{11, 21}));

  // An xid has finished since this snapshot, so only the last round says what the snapshot has.
  for (int round = 0; round < 20; ++round) {
    const Xid passing = this->table.begin().value();
    this->update(5);
    const auto recent = this->other.snapshot();
    this->table.finish(passing);
    this->update(5);
    EXPECT_LE(this->cleaned().size(), 8U);
  }
}

TYPED_TEST(CensusTest, KeepsEverythingAfterAReadersFourteenthSnapshot) {
  std::vector<typename TypeParam::PinnedSnapshot> held;
  for (int i = 0; i < 16; ++i) {
    this->update(10);
    held.push_back(this->reader.snapshot());
  }
  this->update(10);
  EXPECT_EQ(this->cleaned().size(), 14U + 21U);
  const std::string text = export_snapshot(this->table, held.back());
  EXPECT_TRUE(import_snapshot(this->table, this->other, text));
  held.resize(2);
  held.push_back(this->reader.snapshot());
  this->update(10);
  EXPECT_EQ(this->cleaned(), (Chain{10, 20, 170, 180}));
}

TYPED_TEST(CensusTest, FollowsARollingWindowOfManySnapshots) {
  const auto oldest = this->reader.snapshot();
  std::list<typename TypeParam::PinnedSnapshot> held;
  for (int i = 0; i < 300; ++i) {
    this->update(3);
    held.push_back(this->reader.snapshot());
    if (held.size() > 40) held.pop_front();
  }
  EXPECT_LT(this->cleaned().size(), 150U);
  for (const auto& each : held) EXPECT_EQ(read(this->row, *each), each->xmax() - 1);
}

TYPED_TEST(CensusTest, IsRememberedAfterARestartWithAnXidInDoubt) {
  const Xid prepared = this->table.begin().value();
  this->update(1);
  const std::string stored = to_string(*this->reader.snapshot());
  this->update(1);
  EXPECT_EQ(this->cleaned(), Chain{3});
  for (const Xid first_horizon : {this->census.intact_from(), TableOptions().first_horizon}) {
    TypeParam next({.first_xid = 4, .in_doubt = {prepared}, .first_horizon = first_horizon});
    auto its_reader = next.open_reader().value();
    EXPECT_FALSE(next.pin_at(prepared));
    EXPECT_FALSE(restore_snapshot(next, its_reader, parse_snapshot(stored).value()));
    EXPECT_TRUE(import_snapshot(next, its_reader, export_snapshot(next, its_reader.snapshot())));
  }
}

TYPED_TEST(CensusTest, StillKeepsWhatIsNeededAfterItHasBeenMovedFrom) {
  this->update(1);
  const auto snapshot = this->reader.snapshot();
  this->update(1);
  this->cleaned();
  const Census moved = std::move(this->census);
  EXPECT_TRUE(moved.needs(CreatedBy(1), ReplacedBy(2)) &&
              this->census.needs(CreatedBy(1), ReplacedBy(2)));
}

TYPED_TEST(CensusTest, AStandingPinKeepsEveryLaterVersion) {
  this->update(1);
  const auto old = this->reader.snapshot();
  this->update(9);
  auto pin = this->table.pin_at(9).value();
  this->update(2);
  EXPECT_EQ(this->cleaned(), (Chain{1, 8, 9, 10, 11, 12}));
  EXPECT_EQ(this->census.intact_from(), 9U);
  EXPECT_EQ(error_of(pin.move_to(8)), Failure(Error::kHorizonPassed, "clean-up is at 9, past 8"));
  EXPECT_FALSE(this->table.pin_at(8));
  EXPECT_TRUE(this->table.pin_at(9));
}

TYPED_TEST(CensusTest, APinCanAlwaysKeepThePresent) {
  this->update(1);
  const Xid old = this->row.emplace_back(this->table.begin().value());
  commit_many(this->table, 10);
  this->cleaned();
  EXPECT_FALSE(this->table.pin_at(old));
  auto pin = this->table.pin_now().value();
  const std::string text = export_snapshot(this->table, this->reader.snapshot());
  this->table.finish(old);
  EXPECT_EQ(this->cleaned(), (Chain{1, old}));
  EXPECT_TRUE(import_snapshot(this->table, this->other, text));
  EXPECT_TRUE(pin.move_to(old + 1));
  EXPECT_EQ(this->cleaned(), Chain{old});
}

TYPED_TEST(CensusTest, RefusesOnlyAnImportWhoseVersionsMayBeGone) {
  const auto oldest = this->other.snapshot();
  this->update(5);
  const std::string dropped = export_snapshot(this->table, this->reader.snapshot());
  this->update(5);
  auto exporter = this->reader.snapshot();
  const std::string held = export_snapshot(this->table, exporter);
  this->update(5);
  EXPECT_EQ(this->cleaned(), (Chain{10, 15}));
  const std::string later = export_snapshot(this->table, this->other.snapshot());
  this->update(5);

  EXPECT_EQ(error_of(import_snapshot(this->table, this->other, dropped)),
            Failure(Error::kHorizonPassed, "clean-up is at 16, past 6"));
  EXPECT_TRUE(import_snapshot(this->table, this->other, later));
  const auto imported = import_snapshot(this->table, this->other, held).value();
  exporter.reset();
  this->update(5);
  EXPECT_EQ(read(this->cleaned(), *imported), 10U);
  EXPECT_TRUE(import_snapshot(this->table, this->reader, held));
}

TYPED_TEST(CensusTest, SeesTheSnapshotsOfAnotherViewUntilItsOwnerIsReclaimed) {
  SharedPart<TypeParam> shared({.max_readers = 2, .max_running = 8});
  auto theirs = shared.attach()->open_reader(Owner{7}).value();
  commit_many(*shared, 5);
  const auto snapshot = theirs.snapshot();
  commit_many(*shared, 5);
  this->census.take(*shared, kNoSsi);
  EXPECT_TRUE(this->census.needs(CreatedBy(5), ReplacedBy(6)));
  EXPECT_FALSE(this->census.needs(CreatedBy(6), ReplacedBy(7)));
  shared->reclaim(Owner{7});
  this->census.take(*shared, kNoSsi);
  EXPECT_FALSE(this->census.needs(CreatedBy(5), ReplacedBy(6)));
}

TEST(Census, AdmitsAnImportUnderAPinWhereverAnOlderReaderIsInItsRefresh) {
  bool was_interrupted = true;
  for (int step = 0; was_interrupted; ++step) {
    TransactionTable<InterruptedPolicy> table({.max_readers = 3, .max_running = 8});
    auto older = table.open_reader().value(), other = table.open_reader().value();
    const auto oldest = older.snapshot();
    commit_many(table, 1);
    ASSERT_TRUE(table.begin());  // Later snapshots have an xmin that the first census has passed.
    commit_many(table, 1);
    Census().take(table, kNoSsi);
    const auto pin = table.pin_now().value();
    const std::string text = export_snapshot(table, other.snapshot());
    commit_many(table, 1);
    older.snapshot().reset();
    commit_many(table, 1);
    other.snapshot().reset();
    was_interrupted = interrupt_at(
        step, [&] { older.snapshot().reset(); }, [&] { Census().take(table, kNoSsi); });
    ASSERT_TRUE(import_snapshot(table, other, text)) << "step " << step;
  }
}

// The aborted xid 1 ends after the commit of xid 3, as in a replay. So this table is never in the
// state that the stored snapshot shows.
TYPED_TEST(CensusTest, KeepsWhatARestoredSnapshotSeesOrRefusesIt) {
  for (const Xid first_horizon : {Xid{1}, Xid{5}}) {
    TypeParam next({.first_xid = 5, .in_doubt = {1, 2, 3}, .first_horizon = first_horizon});
    auto leader = next.open_reader().value(), worker = next.open_reader().value();
    std::optional pin = next.pin_now().value();
    next.finish(3);
    Census cleaner;
    cleaner.take(next, kNoSsi);
    next.finish({1, 2});
    auto restored = restore_snapshot(next, leader, parse_snapshot("2:5:2,3").value());
    ASSERT_EQ(restored.has_value(), first_horizon == 1);
    if (!restored) continue;
    pin.reset();
    cleaner.take(next, kNoSsi);
    EXPECT_TRUE(cleaner.needs(CreatedBy(4), ReplacedBy(3)));
    EXPECT_EQ(state_of(next).readers.at(0).age, 3U);

    const auto imported = import_snapshot(next, worker, export_snapshot(next, *restored)).value();
    restored->reset();
    cleaner.take(next, kNoSsi);
    EXPECT_TRUE(cleaner.needs(CreatedBy(4), ReplacedBy(3)));
  }
}

TYPED_TEST(CensusTest, AdmitsTheRestoredFirstStateUnderAPin) {
  TypeParam next({.first_xid = 5, .in_doubt = {3, 2}});
  auto its_reader = next.open_reader().value();
  const auto pin = next.pin_now().value();
  next.finish(3);
  this->census.take(next, kNoSsi);
  EXPECT_TRUE(restore_snapshot(next, its_reader, parse_snapshot("2:5:2,3").value()));
  EXPECT_FALSE(restore_snapshot(next, its_reader, parse_snapshot("2:5:2,4").value()));
}

// The ids of the versions that stay. A version's id is its place in `chain`.
std::vector<int> staying(const Census& census, std::list<RowVersion> chain) {
  std::vector<int> ids;
  int id = 0;
  census.decide(chain, std::identity(), [&](const RowVersion& version, bool stays) {
    EXPECT_EQ(&version, &chain.front());
    chain.pop_front();
    if (stays) ids.push_back(id);
    ++id;
  });
  EXPECT_TRUE(chain.empty());
  return ids;
}

RowVersion put(Xid xid) { return {xid, /*is_delete=*/false, /*is_aborted=*/false}; }
RowVersion erased(Xid xid) { return {xid, /*is_delete=*/true, /*is_aborted=*/false}; }
RowVersion aborted(Xid xid) { return {xid, /*is_delete=*/false, /*is_aborted=*/true}; }

TEST(Decide, KeepsADeleteUntilItHidesNothingAndNoWriterCanMeetIt) {
  using Ids = std::vector<int>;
  EXPECT_EQ(staying(Census(3), {put(1), put(4), erased(2)}), (Ids{0, 2}));
  EXPECT_EQ(staying(Census(5), {put(1), put(4), erased(2)}), Ids{});
  EXPECT_EQ(staying(Census(3), {put(1), erased(2), put(4)}), Ids{2});
  EXPECT_EQ(staying(Census(3), {erased(3)}), Ids{0});
  EXPECT_EQ(staying(Census(), {put(1), erased(2)}), (Ids{0, 1}));
  EXPECT_EQ(staying(Census(3), {}), Ids{});
}

TEST(Decide, DropsAbortedVersionsAndCountsThemAsNoReplacers) {
  using Ids = std::vector<int>;
  EXPECT_EQ(staying(Census(9), {aborted(1), put(2), aborted(3), aborted(4)}), Ids{1});
  EXPECT_EQ(staying(Census(9), {put(1), aborted(2), put(3)}), Ids{2});
  EXPECT_EQ(staying(Census(3), {put(1), aborted(2), put(3)}), (Ids{0, 2}));
  EXPECT_EQ(staying(Census(9), {put(1), erased(2), aborted(3)}), Ids{});
}

// Each xid writes the row, so a snapshot must read the version just below its xmax.
TYPED_TEST(CensusTest, NeverDropsWhatARacingSnapshotReads) {
  std::mutex latch;
  std::atomic<bool> is_done = false;
  const auto old = this->reader.snapshot();
  run_threads(3, [&](std::size_t thread) {
    for (int i = 0; thread == 0 && i < 20000; ++i) {
      const std::lock_guard guard(latch);
      this->update(1);
    }
    if (thread == 0) is_done = true;
    while (thread == 1 && !is_done) {
      this->census.take(this->table, kNoSsi);
      const std::lock_guard guard(latch);
      clean(this->row, this->census);
    }
    for (typename TypeParam::PinnedSnapshot snapshot; thread == 2 && !is_done;) {
      snapshot = this->other.snapshot();
      const std::lock_guard guard(latch);
      ASSERT_EQ(read(this->row, *snapshot), snapshot->xmax() - 1);
      if (snapshot->xmax() % 2 == 0) snapshot.reset();
    }
  });
}

}  // namespace
}  // namespace mvcckit::census_test

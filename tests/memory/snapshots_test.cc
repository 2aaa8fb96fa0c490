// Snapshots, tables and rings when memory runs out, at each allocation of each call in turn.

#include <array>
#include <functional>
#include <optional>

#include "mvcckit/census.h"
#include "mvcckit/commit_log.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/snapshot_import.h"
#include "mvcckit/xid_set.h"
#include "tests/support/heap.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::snapshots_test {
namespace {

using Xid = std::uint64_t;
using Xids = std::vector<Xid>;

// A cluster, and so many outliers that they are indexed.
Xids scattered(Xid count) {
  Xids xids;
  for (Xid i = 1; i <= count; ++i) xids.push_back(i * 1'000'000);
  for (Xid i = 1; i <= 3 * count; ++i) xids.push_back(count * 1'000'000 + 7 * i);
  return xids;
}

void expect_to_run(const auto& snapshot, const Xids& running) {
  EXPECT_EQ(snapshot.running(), running);
  for (const Xid xid : running) EXPECT_FALSE(snapshot.had_finished(xid));
}

TEST(OutOfMemory, LeavesAnXidSetAsItWasAndFailsNoLookup) {
  const std::vector lists = {scattered(40), scattered(100), scattered(300)};
  XidSet<> last;
  last.assign(lists[2]);
  at_each_allocation(8, [&](Shortage& shortage) {
    XidSet<> set;
    Xids members;
    for (const Xids& next : lists) {
      if (shortage.survives([&] { &next == &lists[2] ? void(set = last) : set.assign(next); }))
        members = next;
      EXPECT_TRUE(shortage.survives([&] { static_cast<void>(set.contains(2'000'000)); }));
      EXPECT_EQ(set.to_vector(), members);
      for (const Xid xid : members) EXPECT_TRUE(set.contains(xid));
    }
  });
}

TEST(OutOfMemory, LeavesASnapshotAsItWasAndItsLookupsNeedNone) {
  const std::vector lists = {scattered(40), scattered(100), scattered(300)};
  Snapshot<> last;
  last.assign(1, lists[2].back() + 1, lists[2]);
  at_each_allocation(8, [&](Shortage& shortage) {
    Snapshot<> snapshot;
    Xids running;
    for (const Xids& next : lists) {
      const auto assign = [&] {
        &next == &lists[2] ? void(snapshot = last) : snapshot.assign(1, next.back() + 1, next);
      };
      if (shortage.survives(assign)) running = next;
      EXPECT_EQ(snapshot.xmax(), running.empty() ? 0 : running.back() + 1);
      expect_to_need_no_memory([&] { static_cast<void>(snapshot.had_finished(2'000'000)); });
      expect_to_run(snapshot, running);
    }
  });
}

MVCCKIT_TYPED_SUITE(TableOutOfMemory, DefaultTables);

// Xids that stay, one in a word and side by side, beside batches that move xmax far.
TYPED_TEST(TableOutOfMemory, FailsNoSnapshotOfAReaderThatHasReserved) {
  constexpr std::size_t kMost = 2000;
  for (const std::size_t gap : {0U, 15U, 64U}) {
    TypeParam table({.max_running = kMost});
    auto reader = table.open_reader().value();
    reader.reserve(gap == 0 ? 1 : 3);
    {  // What an import adds is reserved too.
      const auto first = reader.snapshot();
      const auto second = import_snapshot(table, reader, export_snapshot(table, first));
      EXPECT_TRUE(import_snapshot(table, reader, export_snapshot(table, first)));
    }
    std::array<typename TypeParam::PinnedSnapshot, 3> held;
    Xids running;
    for (std::size_t turn = 0; running.size() < kMost - 1; ++turn) {
      for (int i = 0; i < 50 && running.size() < kMost - 1; ++i) {
        running.push_back(table.begin().value());
        commit_many(table, gap);
      }
      Xids batch(kMost - running.size());
      for (Xid& xid : batch) xid = table.begin().value();
      table.finish(batch);
      held[turn % 3].reset();
      expect_to_need_no_memory([&] { held[turn % 3] = reader.snapshot(); });
      ASSERT_TRUE(held[turn % 3]);
      expect_to_run(*held[turn % 3], running);
    }
    EXPECT_EQ(misuse_of([&] { reader.reserve(); }), "reserve: the reader has a snapshot handle");
  }
}

TYPED_TEST(TableOutOfMemory, SpoilsNoSnapshotAndLeaksNoSlotOrPin) {
  at_each_allocation(20, [](Shortage& shortage) {
    const auto repeating = [&](auto call) {
      if (!shortage.survives(call)) call();
    };
    std::optional<TypeParam> table;
    repeating([&] { table.emplace(TableOptions{.max_readers = 2, .max_running = 64}); });
    std::optional<typename TypeParam::Reader> reader;
    repeating([&] { reader = table->open_reader(Owner{1}); });

    std::array<typename TypeParam::PinnedSnapshot, 4> handles;
    std::array<Xids, 4> seen;
    Xids running;
    for (std::size_t i = 0; i < 3; ++i) {
      for (int more = 0; more < 6; ++more) {
        running.push_back(table->begin(Owner{1}).value());
        expect_to_need_no_memory([&] { commit_many(*table, 60); });
      }
      repeating([&] { handles[i] = reader->snapshot(); });
      seen[i] = running;
    }
    std::string text;
    repeating([&] { text = export_snapshot(*table, handles[1]); });
    repeating([&] { handles[3] = import_snapshot(*table, *reader, text).value(); });
    seen[3] = seen[1];
    repeating([&] { static_cast<void>(table->pin_at(0)); });
    repeating([&] { static_cast<void>(table->owners()); });
    repeating([&] { running = table->xids_left_by(Owner{1}); });
    expect_to_need_no_memory([&] { table->finish(running); });

    for (std::size_t i = 0; i < handles.size(); ++i) expect_to_run(*handles[i], seen[i]);
    expect_to_need_no_memory([&] { handles = {}; });
    EXPECT_EQ(table->advance_horizon(), table->next_xid());
    expect_to_run(*reader->snapshot(), {});
    EXPECT_TRUE(table->open_reader());
    expect_to_need_no_memory([&] { reader.reset(); });
  });
}

TEST(OutOfMemory, InASubscribersCallbackLosesNoMessageOrReset) {
  at_each_allocation(4, [](Shortage& shortage) {
    InvalidationRing<int, 4> ring;
    auto subscriber = ring.subscribe();
    std::vector<int> got;
    const auto drain = [&] {
      subscriber.drain([&](int message) { got.push_back(message); }, [&] { got.push_back(0); });
    };
    for (const std::vector<int>& batch : {std::vector{1, 2, 3, 4}, {5, 6, 7, 8, 9}}) {
      ring.publish(batch);
      if (!shortage.survives(drain)) drain();
    }
    EXPECT_EQ(got, (std::vector{1, 2, 3, 4, 0}));
  });
}

TEST(CleanUpOutOfMemory, KeepsWhatASnapshotNeedsAndGoesOn) {
  at_each_allocation(8, [](Shortage& shortage) {
    TransactionTable<> table({.max_readers = 1, .max_running = 2});
    CommitLog<> log({.capacity = 64, .max_running = 2});
    auto reader = table.open_reader().value();
    Census census;
    commit_many(table, 5);
    const auto snapshot = reader.snapshot();
    log.mark_aborted(5);
    commit_many(table, 5);
    log.mark_aborted(10);
    shortage.survives([&] { census.take(table, kNoSsi); });
    shortage.survives([&] { log.sweep(table, [] {}); });
    EXPECT_TRUE(census.needs(CreatedBy(4), ReplacedBy(6)) && log.aborted(5));
    census.take(table, kNoSsi);
    log.sweep(table, [] {});
    EXPECT_FALSE(census.needs(CreatedBy(6), ReplacedBy(7)) || log.aborted(10));
  });
}

}  // namespace
}  // namespace mvcckit::snapshots_test

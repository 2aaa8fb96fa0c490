// A call is descheduled before each of its atomic operations in turn, while others go on. The
// others run on its own thread, so a test hangs if one of them waits for it.

#include <future>
#include <latch>
#include <map>
#include <random>
#include <set>
#include <thread>

#include "mvcckit/census.h"
#include "mvcckit/commit_log.h"
#include "mvcckit/diagnosis.h"
#include "mvcckit/snapshot_import.h"
#include "tests/support/interruptions.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::interruption_test {
namespace {

using Xid = std::uint64_t;
using Xids = std::vector<Xid>;

using InterruptedTables =
    testing::Types<TransactionTable<InterruptedPolicy>, CsnTable<InterruptedPolicy>>;
MVCCKIT_TYPED_SUITE(Interrupted, InterruptedTables);

// The log has 32 entries, a group has up to 8 xids, and the ring of owners has 64 notes.
TableOptions small() { return {.max_readers = 2, .max_running = 16, .csn_history = 4}; }

// The CSN of the latest finish that a snapshot includes.
Xid csn_in(const auto& snapshot) { return snapshot.xmax() - snapshot.running().size(); }

// Returns whether the call of `finish` had so many steps.
template <class Table>
bool interrupt_finish(Traffic traffic, std::size_t count, std::size_t others, std::size_t before,
                      int step) {
  Table table(small());
  commit_many(table, before);
  auto reader = table.open_reader().value();
  Xids xids(count);
  for (Xid& xid : xids) xid = table.begin().value();

  // One before and one after each of the others.
  std::vector<Snapshot<>> seen;
  const auto look = [&] {
    const auto snapshot = reader.snapshot();
    seen.emplace_back().assign(snapshot->xmin(), snapshot->xmax(), snapshot->running());
  };
  const auto go_on = [&] {
    for (std::size_t i = 0; i < others; ++i) look(), commit_many(table, 1);
    look();
  };
  Xid csn = 0;
  const auto finish = [&] {
    if constexpr (requires { table.csn_of(0); }) {
      csn = static_cast<Xid>(table.finish(xids));
    } else {
      table.finish(xids);
    }
  };
  bool was_interrupted = false;
  in_traffic(traffic, table, [&] {
    look();
    was_interrupted = interrupt_at(step, finish, go_on);
    look();
  });

  EXPECT_TRUE(seen.back().had_finished(xids[0]));
  for (const Snapshot<>& snapshot : seen) {
    const bool has = csn != 0 ? csn <= csn_in(snapshot) : snapshot.had_finished(xids[0]);
    for (const Xid xid : xids) EXPECT_EQ(snapshot.had_finished(xid), has);
  }
  EXPECT_EQ(running_count(table), 0U);
  EXPECT_EQ(table.advance_horizon(), table.next_xid());
  return was_interrupted;
}

TYPED_TEST(Interrupted, FinishHoldsUpNobodyHappensOnceAndKnowsItsCsn) {
  for (const Traffic traffic : kEveryTraffic) {
    for (const std::size_t count : {1U, 3U, 9U}) {
      for (const std::size_t others : {1U, 70U}) {
        int most_steps = 0;
        // In each kind of traffic, one of these makes the `finish` fold.
        for (const std::size_t before : {0U, 10U, 11U, 15U}) {
          for (int step = 0; interrupt_finish<TypeParam>(traffic, count, others, before, step);
               ++step) {
            ASSERT_FALSE(this->HasFailure())
                << static_cast<int>(traffic) << ", " << count << " xids, " << others << " others, "
                << before << " before, step " << step;
            most_steps = std::max(most_steps, step);
          }
        }
        EXPECT_GT(most_steps, 30);
      }
    }
  }
}

// A caller that is killed leaves the table as it is at that step. The batch has more xids than the
// log has entries, and one xid in its midst may run on.
TYPED_TEST(Interrupted, TheHorizonPassesALargeFinishBeforeItIsFolded) {
  for (const Xid kept : {0U, 1U, 64U, 127U, 128U, 1501U, 2200U, 2201U}) {
    TypeParam table({.max_readers = 1, .max_running = 4096});
    Xids xids(2201);
    for (Xid& xid : xids) xid = table.begin().value();
    std::erase(xids, kept);
    const Xid oldest = kept != 0 ? kept : table.next_xid();
    int steps = 0;
    int checks = 0;
    before_each_step = [&](Step step) {
      // The fold writes each of many words in the same way, so a sample of its later steps will do.
      if (step != Step::kCompareExchange) return;
      ++steps;
      if ((steps > 16 && steps % 31 != 0) || running_count(table) > 1) return;
      EXPECT_EQ(oldest_running(table).value_or(table.next_xid()), oldest);
      EXPECT_EQ(table.advance_horizon(), oldest);
      ++checks;
    };
    table.finish(xids);
    before_each_step = nullptr;
    EXPECT_GT(checks, 0);
  }
}

TYPED_TEST(Interrupted, BeginHoldsUpNobodyAndItsXidIsItsOwn) {
  constexpr Owner kMe{1};
  // With 48 xids before it, `begin` opens a block and writes the archive.
  for (const std::size_t before : {0U, 1U, 48U}) {
    bool was_interrupted = true;
    for (int step = 0; was_interrupted; ++step) {
      TypeParam table(small());
      const auto go_on = [&](std::size_t count) {
        for (; count > 0; --count) table.finish(table.begin(Owner{2}).value());
      };
      go_on(before);
      Xid xid = 0;
      was_interrupted =
          interrupt_at(step, [&] { xid = table.begin(kMe).value(); }, [&] { go_on(150); });
      ASSERT_EQ(table.xids_left_by(kMe), Xids{xid}) << before << ", step " << step;
      ASSERT_EQ(running_xids(table), Xids{xid}) << before << ", step " << step;
    }
  }
}

// Half of the room is taken by xids that grow old, which stretches the bitmap as far as it goes.
template <class Table>
class StretchedTable {
 public:
  explicit StretchedTable(std::size_t max_running)
      : max_running_(max_running), table_({.max_readers = 1, .max_running = max_running}) {
    commit(20 * max_running + 200);
  }

  // Lets `finishes` xids finish before that step of a snapshot. Returns whether it has the step.
  bool check_snapshot(int step, std::size_t finishes) {
    commit(1);
    states_.clear();
    commit(1);
    typename Table::PinnedSnapshot snapshot;
    const bool was_interrupted =
        interrupt_at(step, [&] { snapshot = reader_.snapshot(); }, [&] { commit(finishes); });
    EXPECT_EQ(snapshot->running(), states_.at(snapshot->xmax()));
    return was_interrupted;
  }

 private:
  void commit(std::size_t count) {
    for (; count > 0; --count) {
      Xid xid = table_.begin().value();
      Xids batch;
      if (xid % 16 == 0) {
        slow_.push_back(std::exchange(xid, table_.begin().value()));
        if (slow_.size() > max_running_ / 2)
          batch.push_back(slow_.front()), slow_.erase(slow_.begin());
      }
      batch.push_back(xid);
      table_.finish(batch);
      states_[xid + 1] = slow_;
    }
  }

  std::size_t max_running_;
  Table table_;
  typename Table::Reader reader_ = table_.open_reader().value();
  Xids slow_;
  std::map<Xid, Xids> states_;  // The running xids at each recent xmax.
};

TYPED_TEST(Interrupted, ASnapshotIsExactHoweverLongItSleeps) {
  for (const std::size_t max_running : {4U, 32U}) {
    // The last is enough for every sheet of a CsnTable to be reused.
    for (const std::size_t finishes : {std::size_t{1}, 2 * max_running + 1, 20 * max_running}) {
      StretchedTable<TypeParam> table(max_running);
      for (int step = 0; table.check_snapshot(step, finishes); ++step) {
        ASSERT_FALSE(this->HasFailure()) << max_running << ", " << finishes << ", step " << step;
      }
    }
  }
}

// Each caller stops at a random step of its calls, and the next one runs meanwhile. They resume in
// the opposite order, so the first sleeps longest.
template <class Table>
class Crowd {
 public:
  explicit Crowd(unsigned seed) : random_(seed) {}

  void stop(std::size_t callers) {
    if (callers == 0) return go_on();
    auto reader = table_.open_reader().value();
    // Such a `finish` folds, and every few folds rewrite the bitmap or move notes to the archive.
    const int step = static_cast<int>(random_() % 400);
    const auto work = [&] {
      for (int round = 0; round < 6; ++round) transact(reader, 1 + random_() % 3);
      EXPECT_LE(table_.advance_horizon(), table_.next_xid());
    };
    if (!interrupt_at(step, work, [&] { stop(callers - 1); })) stop(callers - 1);
  }

  void check() {
    EXPECT_EQ(table_.xids_left_by(Owner{1}), old_);
    EXPECT_EQ(running_xids(table_), old_);
    EXPECT_EQ(running_count(table_), old_.size());
  }

 private:
  void transact(auto& reader, std::size_t count) {
    Xids xids(count);
    for (Xid& xid : xids) xid = table_.begin(Owner{2}).value();
    if (xids[0] % 64 == 0 && old_.size() < 30) {
      const Xid old = table_.begin(Owner{1}).value();
      old_.insert(std::ranges::upper_bound(old_, old), old);
    }
    EXPECT_FALSE(reader.snapshot()->had_finished(xids[0]));
    table_.finish(xids);
    const auto snapshot = reader.snapshot();
    for (const Xid xid : xids) EXPECT_TRUE(snapshot->had_finished(xid));
    for (const Xid xid : old_) EXPECT_FALSE(snapshot->had_finished(xid));
  }

  // For several laps of the log and of the owners' ring.
  void go_on() {
    auto reader = table_.open_reader().value();
    for (int i = 0; i < 1500; ++i) transact(reader, 1);
  }

  Table table_{{.max_readers = 64, .max_running = 200}};
  Xids old_;
  std::minstd_rand random_;
};

TYPED_TEST(Interrupted, AnyNumberOfStoppedCallersHoldUpNobodyAndSpoilNothing) {
  for (unsigned seed = 1; seed <= 20; ++seed) {
    Crowd<TypeParam> crowd(seed);
    crowd.stop(40);
    crowd.check();
    ASSERT_FALSE(this->HasFailure()) << "seed " << seed;
  }
}

// Ten callers stop at the same step of the same fold, which also rewrites the bitmap.
TYPED_TEST(Interrupted, ManyCallersInOneFoldHoldUpNobody) {
  bool was_interrupted = true;
  for (int step = 0; was_interrupted; ++step) {
    TypeParam table(small());
    const Xid old = table.begin().value();
    commit_many(table, 111);
    const std::function<bool(int)> stop = [&](int callers) {
      if (callers == 0) return commit_many(table, 600), false;
      const Xid xid = table.begin().value();
      return interrupt_at(
          step, [&] { table.finish(xid); }, [&] { commit_many(table, 15), stop(callers - 1); });
    };
    was_interrupted = stop(10);
    ASSERT_EQ(running_xids(table), Xids{old}) << "step " << step;
    ASSERT_EQ(running_count(table), 1U) << "step " << step;
  }
}

TYPED_TEST(Interrupted, FinishOfAnAncientXidOrAtAFarLsnWaitsForNoBatch) {
  TypeParam table(
      {.max_running = 200, .first_xid = Xid{1} << 50, .in_doubt = {7, 9}, .last_lsn = Lsn{0}});
  const std::function<void(int)> hold_buffers = [&](int batches) {
    if (batches == 0) {
      table.finish_aborted(7);
      EXPECT_FALSE(table.core().commit_at(Xids{9}, Lsn{Xid{1} << 40}, std::nullopt));
      return;
    }
    Xids xids(65);
    for (Xid& xid : xids) xid = table.begin().value();
    EXPECT_TRUE(
        interrupt_at(3, [&] { table.finish_aborted(xids); }, [&] { hold_buffers(batches - 1); }));
  };
  hold_buffers(2);
  EXPECT_EQ(running_count(table), 0U);
  EXPECT_EQ(table.open_reader()->snapshot()->xmin(), table.next_xid());
  EXPECT_EQ(table.core().lsn_at(table.core().now()), Lsn{Xid{1} << 40});
}

// Calls its thread's hook after each attempt to take it.
struct WatchedLock : DefaultLock {
  static inline thread_local std::function<void()> hook = [] {};

  void lock() { DefaultLock::lock(), hook(); }
  bool try_lock() {
    const bool is_taken = DefaultLock::try_lock();
    return hook(), is_taken;
  }
};

TEST(InterruptedBatch, AStoppedWaiterForABufferHoldsUpNoOther) {
  TransactionTable<DefaultPolicy, WatchedLock> table({.max_running = 300});
  const auto finish_but_stop = [&](int attempts, std::latch& until) {
    Xids xids(65);
    for (Xid& xid : xids) xid = table.begin().value();
    std::promise<void> stop;
    const std::future<void> stopped = stop.get_future();
    std::jthread thread([&table, &until, attempts, xids, stop = std::move(stop)]() mutable {
      WatchedLock::hook = [&] {
        if (--attempts == 0) stop.set_value(), until.wait();
      };
      table.finish(xids);
    });
    stopped.wait();
    return thread;
  };
  std::latch holders_go(1), second_goes(1), first_goes(1);
  std::jthread holders[] = {finish_but_stop(1, holders_go), finish_but_stop(2, holders_go)};
  const std::jthread first = finish_but_stop(3, first_goes);
  std::jthread second = finish_but_stop(2, second_goes);

  holders_go.count_down();
  for (std::jthread& holder : holders) holder.join();
  second_goes.count_down();
  second.join();
  EXPECT_EQ(running_count(table), 65U);
  first_goes.count_down();
}

TYPED_TEST(Interrupted, TheHorizonStaysWhileAnotherCleanerIsStopped) {
  bool was_interrupted = true;
  for (int step = 0; was_interrupted; ++step) {
    TypeParam table(small());
    commit_many(table, 5);
    ASSERT_EQ(table.advance_horizon(), 6U);
    commit_many(table, 5);
    was_interrupted = interrupt_at(
        step, [&] { EXPECT_EQ(table.advance_horizon(), 11U); },
        [&] {
          const Xid horizon = table.advance_horizon();
          EXPECT_TRUE(horizon == 6 || horizon == 11) << horizon;
        });
  }
}

TEST(InterruptedCommitLog, AnyNumberOfStoppedCallersHoldUpNoMarkAndLoseNone) {
  for (unsigned seed = 1; seed <= 200; ++seed) {
    std::minstd_rand random(seed);
    CommitLog<InterruptedPolicy> log({.capacity = Xid{64} * 300, .max_running = 1});
    std::set<Xid> kept;
    Xid next = 1U << 20;
    const auto mark = [&] {
      log.mark_aborted(Xid{random() % 4096});  // A sweep takes it away again.
      const Xid xid = next += random() % 100;
      log.mark_aborted(xid);
      kept.insert(xid);
    };
    const std::function<void(int)> stop = [&](int callers) {
      for (const Xid xid : kept) EXPECT_TRUE(log.aborted(xid));
      const auto others = [&] { callers == 0 ? mark() : stop(callers - 1); };
      const auto work = [&] { callers == 5 ? log.sweep(4096, [] {}) : (mark(), mark(), mark()); };
      if (!interrupt_at(static_cast<int>(random() % 120), work, others)) others();
      if (callers > 5) log.sweep(4096, [] {});
    };
    stop(20);
    ASSERT_EQ(log.aborted_xids(), Xids(kept.begin(), kept.end())) << "seed " << seed;
  }
}

// The caller stops twice. Its group's entry goes to another group, whose mark has the same bit, and
// comes back.
TEST(InterruptedCommitLog, TakesNoOtherGroupsMarkForItsOwn) {
  for (Xid other = 1; other < 20; ++other) {
    for (int first = 0; first < 12; ++first) {
      CommitLog<InterruptedPolicy> log({.capacity = 64, .max_running = 1});
      constexpr Xid kMine = Xid{64} * 50;
      log.mark_aborted(kMine);
      int step = 0;
      before_each_step = [&](Step /*kind*/) {
        if (step == first || step == first + 1) {
          log.sweep(kMine + 1, [] {});
          log.mark_aborted(step == first ? 64 * other + 5 : kMine + 2);
        }
        ++step;
      };
      log.mark_aborted(kMine + 5);
      before_each_step = nullptr;
      ASSERT_TRUE(log.aborted(kMine + 5)) << other << ", step " << first;
    }
  }
}

TEST(InterruptedCommitLog, CountsEachGroupOnceThatComesDuringASweep) {
  bool was_interrupted = true;
  for (int step = 0; was_interrupted; step += 3) {
    CommitLog<InterruptedPolicy> log({.capacity = Xid{64} * 100, .max_running = 4});
    Xid groups = 0;
    const auto mark = [&](Xid count) {
      for (; count > 0 && log.has_room_for(64 * (groups + 1)); --count)
        log.mark_aborted(64 * ++groups);
    };
    mark(20);
    was_interrupted = interrupt_at(step, [&] { log.sweep(0, [] {}); }, [&] { mark(50); });
    mark(1000);
    ASSERT_EQ(groups, 100U) << "step " << step;
  }
}

TYPED_TEST(Interrupted, TheLaterOfTwoCallsThatFinishOneXidReportsIt) {
  for (const Traffic traffic : {Traffic::kCalm, Traffic::kCrowded}) {
    bool was_interrupted = true;
    for (int step = 0; was_interrupted; ++step) {
      TypeParam table(small());
      const Xid xid = table.begin().value();
      std::multiset<std::string> reports;
      const auto finish = [&] { reports.insert(misuse_of([&] { table.finish(xid); })); };
      in_traffic(traffic, table, [&] { was_interrupted = interrupt_at(step, finish, finish); });
      if (!was_interrupted) finish();
      ASSERT_EQ(reports,
                (std::multiset<std::string>{"finish: xid 1 has already finished", "no misuse"}));
      ASSERT_EQ(running_count(table), 0U);
    }
  }
}

// The exporter has let go, and pins its cached snapshot again after a census has left it out.
TEST(InterruptedSnapshot, NeverVouchesForAnExportThatACensusHasDropped) {
  int refusals = 0;
  for (int pause = 0; pause < 8; ++pause) {
    TransactionTable<InterruptedPolicy> table(small());
    auto exporter = table.open_reader().value();
    auto importer = table.open_reader().value();
    const auto oldest = importer.snapshot();
    commit_many(table, 1);
    const std::string text = export_snapshot(table, exporter.snapshot());
    Census census;
    int step = 0;
    before_each_step = [&](Step /*kind*/) {
      if (step++ == pause) {
        commit_many(table, 2);
        census.take(table, kNoSsi);
      }
      if (census.needs(CreatedBy(1), ReplacedBy(2))) return;
      EXPECT_FALSE(import_snapshot(table, importer, text));
      ++refusals;
    };
    const auto snapshot = exporter.snapshot();
    before_each_step = nullptr;
    EXPECT_TRUE(snapshot->had_finished(3) || census.needs(CreatedBy(1), ReplacedBy(2)));
  }
  EXPECT_GT(refusals, 0);
}

}  // namespace
}  // namespace mvcckit::interruption_test

#include "mvcckit/commit_queue.h"

#include <atomic>
#include <chrono>
#include <limits>
#include <map>
#include <mutex>
#include <random>

#include "mvcckit/snapshot_import.h"
#include "tests/support/counting.h"
#include "tests/support/interruptions.h"
#include "tests/support/processes.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::commit_queue_test {
namespace {

using namespace std::chrono_literals;
using enum CommitStatus;
using Xid = std::uint64_t;
using Xids = std::vector<Xid>;

TableOptions logged(std::size_t max_running = 256) {
  return {.max_readers = 2, .max_running = max_running, .last_lsn = Lsn{0}};
}

Xids begin_many(auto& table, std::size_t count) {
  Xids xids(count);
  for (Xid& xid : xids) xid = table.begin().value();
  return xids;
}

MVCCKIT_TYPED_SUITE(CommitQueueTest, DefaultTables);

TYPED_TEST(CommitQueueTest, ShowsExactlyTheDurablePrefix) {
  TypeParam table(logged());
  CommitQueue<> queue;
  const Xids xids = begin_many(table, 4);
  queue.enqueue({xids[0]}, Lsn{30}).value();
  queue.enqueue({xids[3], xids[1]}, Lsn{10}).value();
  queue.enqueue({xids[2]}, Lsn{20}).value();
  EXPECT_EQ(running_xids(table), xids);
  queue.flushed(table, Lsn{25});
  EXPECT_EQ(running_xids(table), Xids{xids[0]});
  EXPECT_EQ(queue.wait(table, Lsn{20}, 0s), kCommitted);
  EXPECT_EQ(queue.wait(table, Lsn{30}, 1ms), kWaiting);
  queue.flushed(table, Lsn{15});
  queue.flushed(table, Lsn{30});
  EXPECT_EQ(queue.wait(table, Lsn{30}, 0s), kCommitted);
  EXPECT_EQ(running_count(table), 0U);
}

TYPED_TEST(CommitQueueTest, MakesNothingVisibleAfterAFailedFlush) {
  TypeParam table(logged());
  CommitQueue<> queue;
  const Xids xids = begin_many(table, 3);
  queue.enqueue({xids[0]}, Lsn{1}).value();
  queue.enqueue({xids[1]}, Lsn{2}).value();
  queue.flushed(table, Lsn{1});
  run_threads(2, [&](std::size_t thread) {
    if (thread == 0) return queue.fail();
    EXPECT_EQ(queue.wait(table, Lsn{2}, 1min), kInDoubt);
  });
  queue.flushed(table, Lsn{2});
  EXPECT_EQ(running_xids(table), (Xids{xids[1], xids[2]}));
  EXPECT_EQ(queue.wait(table, Lsn{1}, 0s), kCommitted);
  EXPECT_EQ(queue.enqueue({xids[2]}, Lsn{3}).error().code, Error::kLogFailed);
}

TYPED_TEST(CommitQueueTest, LetsAWithdrawnOrRefusedCommitAbort) {
  TypeParam table(logged());
  CommitQueue<> queue({.capacity = 4});
  const Xids xids = begin_many(table, 3), more = begin_many(table, 2);
  queue.enqueue({xids[0], xids[1]}, Lsn{1}).value();
  queue.enqueue({xids[2]}, Lsn{2}).value();
  for (int i = 0; i < 1000; ++i) EXPECT_EQ(queue.enqueue(more, Lsn{3}).error().code, Error::kFull);
  queue.withdraw(Lsn{1});
  queue.flushed(table, Lsn{3});
  EXPECT_EQ(running_xids(table), (Xids{xids[0], xids[1], more[0], more[1]}));
  queue.enqueue(more, Lsn{4}).value();
  queue.flushed(table, Lsn{4});
  EXPECT_EQ(running_xids(table), (Xids{xids[0], xids[1]}));
}

TYPED_TEST(CommitQueueTest, HasRoomAgainAfterWithdrawalsWithoutAFlush) {
  TypeParam table(logged());
  CommitQueue<> queue({.capacity = 8});
  const Xids xids = begin_many(table, 5);
  for (int i = 0; i < 10; ++i) {
    ASSERT_TRUE(queue.enqueue(xids, Lsn{1}));
    queue.withdraw(Lsn{1});
  }
}

// Commits come in any order, and one with a far LSN stays through them all.
TEST(CommitQueue, IsFullExactlyWhenTheXidsThatWaitFillIt) {
  std::mt19937_64 random(1);
  for (const std::size_t capacity : {2U, 4U, 7U, 32U}) {
    TransactionTable<> table(logged());
    CommitQueue<> queue({.capacity = capacity});
    std::map<Lsn, Xids> waiting = {{Lsn{1U << 30}, begin_many(table, 1)}};
    queue.enqueue(waiting.begin()->second, waiting.begin()->first).value();
    std::uint64_t durable = 0;
    for (int step = 0; step < 5000; ++step) {
      const Lsn lsn{durable + 1 + random() % (2 * capacity)};
      if (random() % capacity == 0 && random() % 2 == 0) {
        durable = static_cast<std::uint64_t>(lsn);
        queue.flushed(table, lsn);
        waiting.erase(waiting.begin(), waiting.upper_bound(lsn));
      } else if (waiting.contains(lsn)) {
        queue.withdraw(lsn);
        table.finish_aborted(waiting.extract(lsn).mapped());
      } else {
        const Xids xids = begin_many(table, static_cast<std::size_t>(1 + random() % 3));
        const bool fits = running_count(table) <= capacity;
        ASSERT_EQ(queue.enqueue(xids, lsn).has_value(), fits) << capacity << ", step " << step;
        fits ? void(waiting[lsn] = xids) : table.finish_aborted(xids);
      }
      std::size_t count = 0;
      for (const auto& commit : waiting) count += commit.second.size();
      ASSERT_EQ(running_count(table), count) << capacity << ", step " << step;
    }
    queue.flushed(table, Lsn{1U << 30});
    EXPECT_EQ(running_count(table), 0U);
  }
}

TEST(CommitQueue, HasAllItsRoomWhereverAnEnqueuerIsKilled) {
  bool was_killed = true;
  for (int step = 0; was_killed; ++step) {
    TransactionTable<> table(logged());
    SharedPart<CommitQueue<InterruptedPolicy>> queue({.capacity = 5});
    const Xids xids = begin_many(table, 3);
    Child committer([&] {
      return interrupt_at(
          step, [&] { queue->enqueue(xids, Lsn{1}).value(); }, [] { raise(SIGKILL); });
    });
    was_killed = committer.wait() == Child::kKilled;
    queue->withdraw(Lsn{1});
    ASSERT_TRUE(queue->enqueue(begin_many(table, 5), Lsn{2})) << "step " << step;
    queue->flushed(table, Lsn{2});
    ASSERT_EQ(running_xids(table), xids) << "step " << step;
  }
}

TEST(CommitQueue, KeepsOnlyItsOwnRoomForAStalledEnqueuer) {
  bool was_interrupted = true;
  for (int step = 0; was_interrupted; ++step) {
    TransactionTable<> table(logged());
    CommitQueue<InterruptedPolicy> queue({.capacity = 8});
    const auto others = [&] {
      for (std::uint64_t lsn = 1; lsn < 20; ++lsn) {
        EXPECT_TRUE(queue.enqueue(begin_many(table, lsn % 4 == 0 ? 6 : 1), Lsn{lsn}));
        queue.flushed(table, Lsn{lsn});
      }
    };
    was_interrupted = interrupt_at(
        step, [&] { EXPECT_TRUE(queue.enqueue(begin_many(table, 2), Lsn{100})); }, others);
    ASSERT_EQ(running_count(table), 2U) << "step " << step;
    queue.flushed(table, Lsn{100});
    ASSERT_EQ(running_count(table), 0U) << "step " << step;
  }
}

TEST(CommitQueue, TakesFewStepsBesideAFarCommitAndAfterALargeOne) {
  TransactionTable<> table({.last_lsn = Lsn{0}});
  CommitQueue<InterruptedPolicy> queue;
  queue.enqueue(begin_many(table, 1), Lsn{1U << 30}).value();
  std::size_t steps = 0;
  before_each_step = [&](Step /*kind*/) { ++steps; };
  for (std::uint64_t lsn = 1; lsn < 500; ++lsn) {
    steps = 0;
    queue.enqueue(begin_many(table, lsn == 1 ? 5000 : 1), Lsn{lsn}).value();
    queue.flushed(table, Lsn{lsn});
    if (lsn > 2) {
      EXPECT_LT(steps, 100U);
    }
  }
  before_each_step = nullptr;
}

TEST(CommitQueue, WorksOffABacklogInLinearTime) {
  for (const bool is_reversed : {false, true}) {
    const auto steps_for_each = [&](std::uint64_t backlog) {
      TransactionTable<> table({.last_lsn = Lsn{0}});
      CommitQueue<CountingPolicy> queue;
      for (std::uint64_t i = 1; i <= backlog; ++i)
        queue.enqueue(begin_many(table, 1), Lsn{is_reversed ? backlog + 1 - i : i}).value();
      return shared_accesses_of([&] {
               for (std::uint64_t lsn = 100; lsn <= backlog; lsn += 100) {
                 queue.flushed(table, Lsn{lsn});
                 ASSERT_EQ(running_count(table), backlog - lsn);
               }
             }) /
             backlog;
    };
    EXPECT_LT(steps_for_each(100'000), 2 * steps_for_each(10'000));
  }
}

TEST(CommitQueue, FindsAnEarlyCommitInTheMidstOfABacklogWhereverAFlusherStops) {
  bool was_interrupted = true;
  for (int step = 0; was_interrupted; step += 7) {
    TransactionTable<> table({.last_lsn = Lsn{0}});
    CommitQueue<InterruptedPolicy> queue({.capacity = 300});
    for (std::uint64_t i = 0; i < 300; ++i)
      queue.enqueue(begin_many(table, 1), Lsn{1000 + i}).value();
    queue.withdraw(Lsn{1005});
    const Xids early = begin_many(table, 1);
    const auto enqueue = [&] { queue.enqueue(early, Lsn{2}).value(); };
    was_interrupted = interrupt_at(step, [&] { queue.flushed(table, Lsn{1}); }, enqueue);
    if (!was_interrupted) enqueue();
    queue.flushed(table, Lsn{2});
    ASSERT_FALSE(table.is_running(early[0])) << "step " << step;
  }
}

TEST(CommitQueue, TakesAnyTimeout) {
  using Seconds = std::chrono::duration<double>;
  using Limits = std::numeric_limits<double>;
  TransactionTable<> table(logged());
  CommitQueue<> queue;
  for (const double none : {Limits::quiet_NaN(), -Limits::infinity(), Limits::lowest()}) {
    EXPECT_EQ(queue.wait(table, Lsn{1}, Seconds(none)), kWaiting);
  }
  std::uint64_t lsn = 0;
  for (const Seconds ever :
       {Seconds(Limits::infinity()), Seconds::max(), Seconds(std::chrono::hours::max())}) {
    ++lsn;
    const std::jthread flusher([&] {
      std::this_thread::sleep_for(5ms);
      queue.flushed(table, Lsn{lsn});
    });
    EXPECT_EQ(queue.wait(table, Lsn{lsn}, ever), kCommitted);
  }
}

TYPED_TEST(CommitQueueTest, NamesEachMisuseAndGoesOn) {
  TypeParam table({.max_running = 8, .last_lsn = Lsn{10}});
  CommitQueue<> queue;
  const Xids xids = begin_many(table, 3);
  queue.enqueue({xids[0]}, Lsn{10}).value();
  EXPECT_EQ(misuse_of([&] { queue.flushed(table, Lsn{11}); }),
            "CommitQueue: a commit has the LSN 10, but the table is at 10");
  EXPECT_TRUE(misuse_of([&] {
                return queue.enqueue({xids[0]}, Lsn{11});
              }).starts_with("enqueue: lsn is 11, not from 12 to"));
  queue.enqueue({xids[1]}, Lsn{12}).value();
  queue.enqueue({xids[2]}, Lsn{13}).value();
  table.finish_aborted(xids[1]);
  EXPECT_EQ(misuse_of([&] { queue.flushed(table, Lsn{13}); }),
            "CommitQueue: xid 2 has already finished");
  EXPECT_EQ(queue.wait(table, Lsn{13}, 0s), kCommitted);
  EXPECT_EQ(running_xids(table), Xids{xids[0]});
  TypeParam plain;
  EXPECT_EQ(misuse_of([&] { queue.flushed(plain, Lsn{14}); }),
            "CommitQueue: the table was made without last_lsn");
}

TYPED_TEST(CommitQueueTest, CommitsAHundredThousandSubtransactionsByDefault) {
  TypeParam table({.last_lsn = Lsn{0}});
  CommitQueue<> queue;
  for (const std::uint64_t lsn : {1U, 2U, 3U}) {
    queue.enqueue(begin_many(table, 100'000), Lsn{lsn}).value();
    queue.flushed(table, Lsn{lsn});
    EXPECT_EQ(running_count(table), 0U);
  }
}

TYPED_TEST(CommitQueueTest, FinishesTheCommitOfAProcessThatHasDied) {
  SharedPart<TypeParam> table(logged());
  SharedPart<CommitQueue<>> queue({.capacity = 8});
  Child committer([&] {
    queue.attach()->enqueue({table->begin(Owner{7}).value()}, Lsn{5}).value();
    return raise(SIGKILL);
  });
  EXPECT_EQ(committer.wait(), Child::kKilled);
  queue->flushed(*table, Lsn{5});
  EXPECT_EQ(table->next_xid(), 2U);
  EXPECT_EQ(table->xids_left_by(Owner{7}), Xids{});
}

// Committers, aborts, racing flushers and a reader, whose snapshots must be prefixes of the log.
TYPED_TEST(CommitQueueTest, KeepsTheOrderAmongThreads) {
  TypeParam table(logged(16));
  CommitQueue<> queue({.capacity = 16});
  auto reader = table.open_reader().value();
  std::mutex latch;
  Xids log;
  std::atomic<int> writers = 3;
  begin_many(table, 1);  // The count stops at zero, which would hide an xid that finishes twice.
  run_threads(4, [&](std::size_t thread) {
    while (thread == 0 && writers > 0) {
      const auto snapshot = reader.snapshot();
      const std::lock_guard guard(latch);
      const auto recent = std::span(log).last(std::min<std::size_t>(log.size(), 16));
      ASSERT_TRUE(
          std::ranges::is_partitioned(recent, [&](Xid x) { return snapshot->had_finished(x); }));
    }
    for (std::size_t i = 0; thread > 0 && i < 2000; ++i) {
      const Xids xids = begin_many(table, 1 + i % 3);
      commit_many(table, i % 2);  // An abort.
      std::unique_lock guard(latch);
      log.push_back(xids.back());
      const Lsn lsn{log.size()};
      queue.enqueue(xids, lsn).value();
      guard.unlock();
      if (i % 4 != 0 || queue.wait(table, lsn, 10us) == kWaiting) queue.flushed(table, lsn);
      EXPECT_EQ(queue.wait(table, lsn, 1min), kCommitted);
      EXPECT_FALSE(table.is_running(xids[0]));
    }
    if (thread > 0) --writers;
  });
  EXPECT_EQ(running_count(table), 1U);
}

// The others run on the stopped caller's thread, so the test hangs if one of them waits for it.
TEST(CommitQueue, GoesOnWhereverACommitterOrAFlusherStops) {
  for (const std::size_t count : {1U, 9U}) {
    bool was_interrupted = true;
    for (int step = 0; was_interrupted; ++step) {
      CsnTable<InterruptedPolicy> table({.max_readers = 1, .max_running = 16, .last_lsn = Lsn{0}});
      CommitQueue<InterruptedPolicy> queue({.capacity = 16});
      const Xids xids = begin_many(table, count);
      bool is_queued = false;
      const auto commit = [&] {
        is_queued = queue.enqueue(xids, Lsn{100}).has_value();
        queue.flushed(table, Lsn{100});
      };
      const auto others = [&] {
        if (is_queued && queue.wait(table, Lsn{100}, 0s) == kCommitted) {
          EXPECT_FALSE(table.is_running(xids[0]));
        }
        for (std::uint64_t i = 1; i <= (is_queued ? 40 : 6); ++i) {
          const Lsn lsn{is_queued ? 100 + i : i};
          const Xids one = begin_many(table, 1);
          queue.enqueue(one, lsn).value();
          queue.flushed(table, lsn);
          EXPECT_FALSE(table.is_running(one[0]));
          EXPECT_EQ(table.is_running(xids[0]), !is_queued);
        }
      };
      was_interrupted = interrupt_at(step, commit, others);
      ASSERT_EQ(running_count(table), 0U) << "step " << step;
    }
  }
}

// The second queue stands for a flusher that read the durable end before the last flush raised it.
TEST(CommitQueue, FinishesNoXidTwiceWhereverASlowerFlusherComesIn) {
  for (const std::size_t count : {1U, 70U}) {
    bool was_interrupted = true;
    for (int step = 0; was_interrupted; ++step) {
      CsnTable<InterruptedPolicy> table(logged());
      CommitQueue<InterruptedPolicy> queue({.capacity = 128}), slower({.capacity = 128});
      const Xids first = begin_many(table, count);
      queue.enqueue(first, Lsn{10}).value();
      slower.enqueue(first, Lsn{10}).value();
      queue.enqueue(begin_many(table, 1), Lsn{20}).value();
      begin_many(table, 100);
      was_interrupted = interrupt_at(
          step, [&] { queue.flushed(table, Lsn{20}); }, [&] { slower.flushed(table, Lsn{10}); });
      ASSERT_EQ(running_count(table), 100U) << "step " << step;
    }
  }
}

TEST(CommitQueue, GivesStampsThatAbortsAndBatchesDoNotChange) {
  std::mt19937_64 random(1);
  CsnTable<> table(
      {.max_running = 256, .first_xid = 50, .last_csn = Csn{900}, .last_lsn = Lsn{899}});
  CommitQueue<> queue({.capacity = 256});
  auto reader = table.open_reader().value();
  EXPECT_EQ(table.next_xid(), 50U);
  std::vector<std::pair<Xid, Csn>> stamps = {{1, kAncientCsn}, {2, Csn{900}}};
  std::vector<CsnTable<>::PinnedSnapshot> snapshots;
  std::uint64_t lsn = 899;
  for (int round = 0; round < 200; ++round) {
    for (auto left = random() % 3; left > 0; --left) {
      const Xids xids = begin_many(table, random() % 8 == 0 ? 70 : 1);
      lsn += 1 + random() % (round % 4 == 0 ? 1ULL << 50 : 100);
      queue.enqueue(xids, Lsn{lsn}).value();
      stamps.emplace_back(xids.back(), csn_at(Lsn{lsn}));
    }
    table.finish_aborted(table.begin().value());
    queue.flushed(table, Lsn{lsn});
    EXPECT_EQ(table.csn_of(stamps.back().first), stamps.size() > 2 ? kNoCsn : kAncientCsn);
    const std::string text = export_snapshot(table, snapshots.emplace_back(reader.snapshot()));
    snapshots.push_back(import_snapshot(table, reader, text).value());
    EXPECT_EQ(snapshots.back()->csn(), csn_at(Lsn{lsn}));
  }
  for (const auto& snapshot : snapshots) {
    for (const auto& [xid, csn] : stamps)
      ASSERT_EQ(snapshot->includes(csn), snapshot->had_finished(xid));
  }
  EXPECT_TRUE(misuse_of([] {
                CsnTable<>({.last_csn = Csn{900}, .last_lsn = Lsn{5}});
              }).starts_with("TableOptions: last_lsn is 5, not from 899"));
}

}  // namespace
}  // namespace mvcckit::commit_queue_test

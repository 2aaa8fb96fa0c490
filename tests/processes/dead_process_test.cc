// A real process is killed before each atomic operation of each call in turn. The locks are the
// default ones.

#include <sys/syscall.h>

#include <array>

#include "mvcckit/commit_log.h"
#include "mvcckit/diagnosis.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/snapshot_import.h"
#include "mvcckit/subscriber_registry.h"
#include "tests/support/interruptions.h"
#include "tests/support/processes.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::dead_process_test {
namespace {

using Xid = std::uint64_t;
using Xids = std::vector<Xid>;
using Owners = std::vector<Owner>;

constexpr Owner kVictim{7};
constexpr Owner kSurvivor{8};

// The log has 32 slots, a group has up to 8 xids, and the ring of owners has 64 notes.
TableOptions small() { return {.max_readers = 2, .max_running = 16, .csn_history = 4}; }

class Death : public testing::Test {
 protected:
  void SetUp() override {
    // Through this list the kernel frees a dead process's robust mutexes. QEMU's user mode has
    // none.
    void* head = nullptr;
    std::size_t size = 0;
    if (syscall(SYS_get_robust_list, 0, &head, &size) != 0) {
      GTEST_SKIP() << "this system does not report a lock holder's death";
    }
  }

  // Calls `trial` until its `dies_in` has survived. Each death comes one step later than the last.
  void at_each_step(int least_steps, const std::function<void()>& trial) {
    has_survived_ = false;
    for (step_ = 0; !has_survived_ && !HasFailure(); ++step_) {
      SCOPED_TRACE(testing::Message() << "step " << step_);
      trial();
    }
    EXPECT_GT(step_, least_steps);
  }

  // Runs `action` in another process. Returns whether that was killed.
  bool dies_in(const std::function<void()>& action) {
    const int status =
        Child([&] { return interrupt_at(step_, action, [] { raise(SIGKILL); }) ? 1 : 0; }).wait();
    EXPECT_TRUE(status == 0 || status == Child::kKilled) << status;
    has_survived_ = status == 0;
    return !has_survived_;
  }

  // The victim has left nothing that these calls do not find, and every part of the table works.
  static void clean_up_and_go_on(auto& table) {
    table.reclaim(kVictim);
    table.finish(table.xids_left_by(kVictim));
    EXPECT_EQ(table.owners(), Owners());
    go_on(table);
    Xids batch;
    while (const auto xid = table.begin()) batch.push_back(*xid);
    EXPECT_EQ(batch.size(), small().max_running);
    table.finish(batch);
    const auto other = table.open_reader().value();
    EXPECT_EQ(table.open_reader()->snapshot()->xmin(), table.next_xid());
    EXPECT_EQ(table.advance_horizon(), table.next_xid());
  }

  // For more than a lap of the log and of the owners' ring.
  static void go_on(auto& table) {
    for (int i = 0; i < 70; ++i) table.finish(table.begin(kSurvivor).value());
  }

 private:
  int step_ = 0;
  bool has_survived_ = false;
};

template <class Table>
class TableDeath : public Death {
 protected:
  // The positions of the log that `in_traffic` uses up before its body.
  static std::size_t finishes_before(Traffic traffic) {
    Table table(small());
    std::size_t count = 0;
    in_traffic(traffic, table, [&] { count = static_cast<std::size_t>(table.next_xid() - 1); });
    return count;
  }

  // Kills a `finish` of `count` xids, which is due to fold the log.
  void check_finish(Traffic traffic, std::size_t count) {
    std::array<int, 2> deaths_by_outcome{};
    at_each_step(10, [&] {
      SharedPart<Table> table(small());
      Xids xids(count);
      for (Xid& xid : xids) xid = table->begin(kVictim).value();
      commit_many(*table, 15 - finishes_before(traffic));
      auto reader = table->open_reader();
      bool died = false;
      Xids left;
      in_traffic(traffic, *table, [&] {
        died = dies_in([&] { table->finish(xids); });
        const auto snapshot = reader->snapshot();
        for (const Xid xid : xids) {
          EXPECT_EQ(snapshot->had_finished(xid), snapshot->had_finished(xids[0]));
        }
        // Behind a gap, the clean-up itself must fix the outcome.
        if (traffic != Traffic::kBehindAGap) go_on(*table);
        left = table->xids_left_by(kVictim);
      });
      go_on(*table);
      EXPECT_TRUE(left.empty() || (died && left == xids));
      EXPECT_EQ(reader->snapshot()->running(), left);
      deaths_by_outcome[left.empty()] += died;
      reader.reset();
      clean_up_and_go_on(*table);
    });
    EXPECT_TRUE(deaths_by_outcome[false] > 0 && deaths_by_outcome[true] > 20)
        << static_cast<int>(traffic) << ": " << deaths_by_outcome[true];
  }
};

using MortalTables =
    testing::Types<TransactionTable<InterruptedPolicy>, CsnTable<InterruptedPolicy>>;
TYPED_TEST_SUITE(TableDeath, MortalTables, );

TYPED_TEST(TableDeath, InFinishOfOneXidLeavesItRunningOrFinished) {
  for (const Traffic traffic : kEveryTraffic) this->check_finish(traffic, 1);
}

TYPED_TEST(TableDeath, InFinishOfAGroupLeavesAllOrNothing) {
  for (const Traffic traffic : {Traffic::kCalm, Traffic::kBehindAGap})
    this->check_finish(traffic, 3);
}

TYPED_TEST(TableDeath, InFinishOfABatchLeavesAllOrNothing) {
  this->check_finish(Traffic::kCalm, 9);
}

TYPED_TEST(TableDeath, InFinishBehindAGapCanBeRetriedAfterAskingIfTheXidRuns) {
  this->at_each_step(10, [&] {
    SharedPart<TypeParam> table(small());
    const Xid xid = table->begin().value();
    in_traffic(Traffic::kBehindAGap, *table, [&] {
      this->dies_in([&] { table->finish(xid); });
      if (table->is_running(xid)) table->finish(xid);
    });
    const Xid another = table->begin().value();
    EXPECT_EQ(running_count(*table), 1U);
    EXPECT_EQ(running_xids(*table), Xids{another});
  });
}

TYPED_TEST(TableDeath, InBeginIsFoundFromTheListOfOwnersAlone) {
  this->at_each_step(15, [&] {
    SharedPart<TypeParam> table(small());
    this->dies_in([&] { static_cast<void>(table->begin(kVictim)); });
    for (const Owner owner : table->owners()) table->finish(table->xids_left_by(owner));
    EXPECT_EQ(running_count(*table), 0U);
  });
}

TYPED_TEST(TableDeath, OfWhoeverFindsAnXidWithoutAnOwnerLeavesItToTheNext) {
  this->at_each_step(40, [&] {
    SharedPart<TypeParam> table(small());
    table->finish(table->begin(kSurvivor).value());
    Child([&] {
      before_each_step = [](Step step) {
        if (step == Step::kCompareExchange) raise(SIGKILL);
      };
      return table->begin(kVictim) ? 1 : 0;
    }).wait();
    ASSERT_EQ(running_count(*table), 1U);
    this->dies_in([&] { static_cast<void>(table->owners()); });
    EXPECT_EQ(table->owners(), Owners());
    EXPECT_EQ(running_count(*table), 0U);
  });
}

TYPED_TEST(TableDeath, InBeginLeavesNoXidThatCannotBeFound) {
  // The first `begin` turns the notes on. The 49th opens a block and writes the archive.
  for (const int before : {0, 48}) {
    this->at_each_step(15, [&] {
      SharedPart<TypeParam> table(small());
      for (int i = 0; i < before; ++i) table->finish(table->begin(kSurvivor).value());
      this->dies_in([&] { static_cast<void>(table->begin(kVictim)); });
      if (before != 0) this->go_on(*table);
      this->clean_up_and_go_on(*table);
    });
  }
}

TYPED_TEST(TableDeath, OfAReaderOrUnderTheHorizonsLockLeavesOnlySlotsToReclaim) {
  this->at_each_step(40, [&] {
    SharedPart<TypeParam> table(small());
    const std::string text = export_snapshot(*table, table->open_reader()->snapshot());
    // With this xid in an earlier word, a CsnTable's snapshot shares pages.
    commit_many(*table, 50);
    const Xids running = {table->begin(kVictim).value(), table->begin(kVictim).value()};
    commit_many(*table, 50);
    this->dies_in([&] {
      static_cast<void>(table->pin_at(2, kVictim));
      auto reader = table->open_reader(kVictim).value();
      const auto snapshot = import_snapshot(*table, reader, text).value();
      static_cast<void>(table->advance_horizon());
    });
    auto survivor = table->open_reader(kSurvivor);
    EXPECT_EQ(survivor->snapshot()->running(), running);
    EXPECT_LE(table->advance_horizon(), running[0]);
    survivor.reset();
    this->clean_up_and_go_on(*table);
  });
}

TYPED_TEST(TableDeath, DuringACleanUpLeavesItToTheNextOne) {
  this->at_each_step(40, [&] {
    SharedPart<TypeParam> table(small());
    Child([&] {
      auto reader = table->open_reader(kVictim).value();
      const auto snapshot = reader.snapshot();
      return table->begin(kVictim) ? raise(SIGKILL) : 1;
    }).wait();
    EXPECT_EQ(table->owners(), Owners{kVictim});
    this->dies_in([&] {
      table->reclaim(kVictim);
      table->finish(table->xids_left_by(kVictim));
    });
    this->clean_up_and_go_on(*table);
  });
}

TEST_F(Death, InASweepLosesNoNeededMarkAndLeavesTheRoomToTheNextOne) {
  for (const bool has_reader : {false, true}) {
    at_each_step(20, [&] {
      TransactionTable<> table(small());
      SharedPart<CommitLog<InterruptedPolicy>> log({.capacity = 128, .max_running = 1});
      while (log->has_room_for(table.next_xid())) {
        const Xid xid = table.begin().value();
        log->mark_aborted(xid);
        table.finish(xid);
        commit_many(table, 63);
      }
      auto reader = table.open_reader().value();
      auto snapshot = reader.snapshot();
      if (!has_reader) snapshot.reset();
      dies_in([&] { log->sweep(table, [] {}); });
      log->sweep(table, [] {});
      EXPECT_EQ(log->aborted(1), has_reader);
      snapshot.reset();
      log->sweep(table, [] {});
      EXPECT_TRUE(log->aborted_xids().empty() && log->has_room_for(table.next_xid()));
    });
  }
}

using Message = std::array<Xid, 2>;
using Messages = std::vector<Message>;
using Ring = MultiProducerRing<Message, 4, InterruptedPolicy>;

constexpr Message kReset{};

Messages drain(auto& subscriber) {
  Messages got;
  subscriber.drain([&](const Message& message) { got.push_back(message); },
                   [&] { got.push_back(kReset); });
  return got;
}

TEST_F(Death, InPublishShowsNoPartOfABatchAndTheNextProducerGoesOn) {
  for (const std::size_t count : {3U, 5U}) {
    at_each_step(4, [&] {
      SharedPart<Ring> ring;
      auto eager = ring->subscribe();
      auto late = eager;
      const Messages first = {{1, 1}, {2, 2}};
      ring->publish(first);
      EXPECT_EQ(drain(eager), first);
      const Messages batch(count, {3, 3});
      const bool died = dies_in([&] { ring->publish(batch); });
      EXPECT_EQ(drain(eager), died ? Messages() : count <= 4 ? batch : Messages{kReset});

      ring->publish({4, 4});
      const Messages next = drain(eager);
      EXPECT_TRUE(next == (Messages{{4, 4}}) || (died && count > 4 && next == Messages{kReset}));
      const Messages all = drain(late);
      EXPECT_TRUE(all == Messages{kReset} || (died && all == Messages{{1, 1}, {2, 2}, {4, 4}}));
      ring->publish({5, 5});
      EXPECT_EQ(drain(late), (Messages{{5, 5}}));
    });
  }
}

TEST_F(Death, OfAMemberOrOfItsWakerLeavesTheRegistryWhole) {
  at_each_step(15, [&] {
    SharedPart<Ring> ring;
    SharedPart<SubscriberRegistry<Ring, InterruptedPolicy>> registry(1);
    dies_in([&] {
      auto member = registry->join(*ring, kVictim).value();
      ring->publish({1, 1});
      registry->wake_laggard(*ring, 0);
      drain(member);
    });
    for (const Owner owner : registry->owners()) registry->reclaim(owner);
    auto member = registry->join(*ring, kSurvivor).value();
    ring->publish({2, 2});
    EXPECT_EQ(registry->wake_laggard(*ring, 0), kSurvivor);
    EXPECT_TRUE(member.wait_until_woken(std::chrono::seconds(0)));
    EXPECT_EQ(drain(member), (Messages{{2, 2}}));
  });
}

}  // namespace
}  // namespace mvcckit::dead_process_test

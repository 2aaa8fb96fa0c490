// A real process is killed before each of its atomic operations in turn.

#include <sys/syscall.h>

#include <array>
#include <numeric>

#include "mvcckit/diagnosis.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/robust_lock.h"
#include "mvcckit/snapshot_import.h"
#include "tests/support/counting.h"
#include "tests/support/processes.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit {
namespace {

using Xid = std::uint64_t;
using Xids = std::vector<Xid>;

constexpr Owner kVictim{7};
int steps_to_live = -1;

struct MortalPolicy : NativePolicy {
  struct Cell {
    explicit Cell(std::uint64_t initial) : value(initial) {}

    std::uint64_t load(std::memory_order order) { return step().load(order); }
    void store(std::uint64_t to, std::memory_order order) { step().store(to, order); }
    std::uint64_t exchange(std::uint64_t to, std::memory_order order) {
      return step().exchange(to, order);
    }
    std::uint64_t fetch_add(std::uint64_t delta, std::memory_order order) {
      return step().fetch_add(delta, order);
    }
    bool compare_exchange_strong(std::uint64_t& expected, std::uint64_t to,
                                 std::memory_order /*success*/, std::memory_order /*failure*/) {
      return step().compare_exchange_strong(expected, to);
    }

    std::atomic<std::uint64_t>& step() {
      if (steps_to_live == 0) raise(SIGKILL);
      if (steps_to_live > 0) --steps_to_live;
      return value;
    }

    std::atomic<std::uint64_t> value;
  };
};

// Through it the kernel frees a dead process's robust mutexes. QEMU's user mode has none.
bool has_robust_list() {
  void* head = nullptr;
  std::size_t size = 0;
  return syscall(SYS_get_robust_list, 0, &head, &size) == 0;
}

// Runs `action` in a process that has `steps` to live. Returns whether it died.
bool dies_in(int steps, auto action) {
  const int status = Child([&] {
                       steps_to_live = steps;
                       action();
                       return 0;
                     }).wait();
  EXPECT_TRUE(status == 0 || status == Child::kKilled) << status;
  return status == Child::kKilled;
}

template <class Lock>
using MortalTables =
    testing::Types<TransactionTable<MortalPolicy, Lock>, CsnTable<MortalPolicy, Lock>>;
MVCCKIT_TYPED_SUITE(DeathWithDefaultLock, MortalTables<DefaultLock>);
MVCCKIT_TYPED_SUITE(DeathWithRobustLock, MortalTables<RobustLock>);

// The table has two reader slots, and one of them was the victim's.
void expect_as_new_after_reclaiming(auto& table) {
  auto survivor = table.open_reader(Owner{8}).value();
  auto snapshot = survivor.snapshot();
  for (const Xid xid : running_xids(table)) static_cast<void>(table.finish(xid));
  commit_many(table, 200);
  EXPECT_LE(table.reclaim(kVictim), 1U);
  EXPECT_EQ(table.horizon(), snapshot->xmin());
  snapshot.reset();
  EXPECT_EQ(table.horizon(), table.next_xid());
  EXPECT_TRUE(table.open_reader());
}

TYPED_TEST(DeathWithDefaultLock, OfAReaderOrInBeginLeavesNothingThatCannotBeReclaimed) {
  int steps = 0;
  for (bool died = true; died && !this->HasFailure(); ++steps) {
    SharedPart<TypeParam> table({.max_readers = 2, .max_running = 2});
    died = dies_in(steps, [&] {
      auto reader = table->open_reader(kVictim).value();
      const auto snapshot = reader.snapshot();
      static_cast<void>(table->begin());
    });
    expect_as_new_after_reclaiming(*table);
  }
  EXPECT_GT(steps, 20);
}

TYPED_TEST(DeathWithRobustLock, UnderALockOutsideFinishNeedsNoRebuild) {
  if (!has_robust_list()) GTEST_SKIP() << "this system does not report a lock holder's death";
  int steps = 0;
  for (bool died = true; died && !this->HasFailure(); ++steps) {
    SharedPart<TypeParam> table({.max_readers = 2, .max_running = 2});
    commit_many(*table, 3);
    died = dies_in(steps, [&] {
      static_cast<void>(table->pin_at(2, kVictim));
      auto reader = table->open_reader(kVictim).value();
      const auto snapshot = import_snapshot(*table, reader, "2:2:").value();
      static_cast<void>(table->horizon());
      static_cast<void>(table->needs_rebuild());
    });
    EXPECT_FALSE(table->needs_rebuild());
    expect_as_new_after_reclaiming(*table);
  }
  EXPECT_GT(steps, 40);
}

TYPED_TEST(DeathWithRobustLock, InsideFinishShowsAllOrNothingAndAsksForARebuild) {
  if (!has_robust_list()) GTEST_SKIP() << "this system does not report a lock holder's death";
  std::array<int, 2> deaths_by_outcome{};
  int deaths_that_tore = 0;
  for (int steps = 0; !this->HasFailure(); ++steps) {
    SharedPart<TypeParam> table({.max_readers = 2, .max_running = 4});
    const Xid old = table->begin().value();
    commit_many(*table, 200);
    const Xids batch = {old, table->begin().value(), table->begin().value()};
    const Xid bystander = table->begin().value();
    auto reader = table->open_reader().value();
    const auto before = reader.snapshot();
    if (!dies_in(steps, [&] { table->finish(batch).value(); })) break;

    const auto after = reader.snapshot();
    const bool finished = after->had_finished(old);
    ++deaths_by_outcome[finished];
    for (const Xid xid : batch) {
      EXPECT_FALSE(before->had_finished(xid));
      EXPECT_EQ(after->had_finished(xid), finished);
      EXPECT_EQ(table->is_running(xid), !finished);
    }
    if (!table->needs_rebuild()) {
      // It died before its first change.
      EXPECT_TRUE(!finished && deaths_that_tore == 0 && table->finish(batch));
      continue;
    }
    ++deaths_that_tore;
    EXPECT_EQ(error_of(table->finish(bystander)),
              Failure(Error::kRebuild, "a process died inside finish; rebuild the table"));
    EXPECT_TRUE(table->is_running(bystander));
    EXPECT_EQ(table->horizon(), old);
  }
  EXPECT_GT(deaths_by_outcome[false], 0);
  EXPECT_GT(deaths_by_outcome[true], 0);
  EXPECT_GT(deaths_that_tore, 10);
}

TEST(Death, OfACsnReaderLeavesItsSlotsToTheNextOne) {
  SharedPart<CsnTable<CountingPolicy>> table({.max_readers = 1, .max_running = 64, .csn_slots = 1});
  for (int i = 0; i < 63; ++i) static_cast<void>(table->begin());
  commit_many(*table, 1);
  const auto read_and_die = [&] {
    auto reader = table->open_reader(kVictim).value();
    const auto snapshot = reader.snapshot();
    return raise(SIGKILL);
  };
  ASSERT_EQ(Child(read_and_die).wait(), Child::kKilled);
  EXPECT_FALSE(table->open_reader());
  EXPECT_EQ(table->reclaim(kVictim), 1U);
  auto reader = table->open_reader().value();
  EXPECT_LT(shared_accesses_of([&] { static_cast<void>(reader.snapshot()); }), 30U);
}

TEST(Death, InsidePublishShowsNoPartOfABatchAndAResetMendsTheRing) {
  if (!has_robust_list()) GTEST_SKIP() << "this system does not report a lock holder's death";
  using Message = std::array<Xid, 2>;
  using Messages = std::vector<Message>;
  constexpr int kStepsBeforeTheClaim = 4;
  int steps = 0;
  for (; !HasFailure(); ++steps) {
    SharedPart<MultiProducerRing<Message, 3, MortalPolicy, RobustLock>> ring;
    auto eager = ring->subscribe();
    const auto drain = [](auto& subscriber) {
      Messages got;
      subscriber.drain([&](const Message& message) { got.push_back(message); },
                       [&] { got.push_back({0, 0}); });
      return got;
    };
    const Messages reset = {{0, 0}};
    const Messages first = {{1, 1}, {2, 2}};
    ASSERT_TRUE(ring->publish(first));
    auto late = eager;
    if (!dies_in(steps, [&] { ring->publish(Messages{{3, 3}, {4, 4}, {5, 5}}).value(); })) break;

    const Messages got = drain(eager);
    EXPECT_TRUE(got == first || got == reset);
    if (steps >= kStepsBeforeTheClaim) {
      EXPECT_EQ(error_of(ring->publish({6, 6})),
                Failure(Error::kRebuild, "a process died inside publish; reset the subscribers"));
    }
    ring->reset_subscribers();
    EXPECT_EQ(drain(eager), reset);
    EXPECT_TRUE(ring->publish({7, 7}));
    EXPECT_EQ(drain(eager), (Messages{{7, 7}}));
    EXPECT_EQ(drain(late), reset);
  }
  EXPECT_EQ(steps, 11);
}

}  // namespace
}  // namespace mvcckit

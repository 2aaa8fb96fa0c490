// Random histories have no cycle in their dependency graph.

#include <barrier>

#include "examples/store/store.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/transaction_table.h"
#include "tests/stress/history.h"
#include "tests/stress/ssi_stress.h"
#include "tests/support/support.h"

namespace mvcckit::serializability_test {
namespace {

using store::Level;

const auto options_to_try = testing::Values(
    PredicateLockOptions{}, PredicateLockOptions{.max_tuples_per_page = 1},
    PredicateLockOptions{.max_tuples_per_page = 0, .max_locks_per_relation = 2},
    PredicateLockOptions{.memory_budget = 20'000}, PredicateLockOptions{.memory_budget = 4000},
    PredicateLockOptions{.memory_budget = 0});

// Threads read, scan, insert and update on the store. A row's value is its writer's id.
template <class Transactions = TransactionTable<>>
History run_store(Level level, const PredicateLockOptions& options) {
  constexpr std::size_t kThreads = 4;
  store::Store<Transactions> store({}, options);
  store.connect()->define_table("t", 0);
  std::atomic<std::uint32_t> last_id = 0;
  std::array<History, kThreads> histories;
  std::barrier all_here(kThreads);
  run_threads(kThreads, [&](std::size_t thread) {
    store::Connection connection = store.connect().value();
    const store::Table table = connection.table("t").value();
    std::minstd_rand random(static_cast<std::uint32_t>(thread) + 1);
    for (int round = 0; round < 600; ++round) {
      store::Transaction transaction(connection, level, {.read_only = random() % 5 == 0});
      History::Transaction record{last_id.fetch_add(1, std::memory_order_relaxed) + 1, {}, {}};
      if (round % 4 == 0) all_here.arrive_and_wait();  // So that they overlap, on any machine.
      store::Status status = store::Status::kOk;
      for (int step = 0; step < 3 && status != store::Status::kConflict; ++step) {
        // The keys move on, so that some are always absent.
        const int key = round / 4 + static_cast<int>(random() % 8);
        const auto roll = random() % 3;
        if (roll == 0) {
          status = transaction.put(table, key, static_cast<store::Value>(record.id));
          if (status == store::Status::kOk) record.writes.insert(key);
        } else if (roll == 1) {
          record.reads.emplace_back(key, transaction.get(table, key).value_or(0));
        } else {
          const auto rows = transaction.scan(table, key, key + 3);
          std::map<store::Key, store::Value> seen(rows.begin(), rows.end());
          for (int each = key; each < key + 3; ++each) record.reads.emplace_back(each, seen[each]);
        }
      }
      if (transaction.commit() == store::Status::kOk) histories[thread].committed.push_back(record);
      if (round % 50 == 0) store.clean_up();
    }
  });
  History all;
  for (const History& history : histories) {
    all.committed.insert(all.committed.end(), history.committed.begin(), history.committed.end());
  }
  return all;
}

void expect_serializable(const History& history, std::size_t least_committed) {
  EXPECT_FALSE(history.has_cycle());
  EXPECT_GE(history.committed.size(), least_committed);
}

using Serializability = testing::TestWithParam<PredicateLockOptions>;
INSTANTIATE_TEST_SUITE_P(, Serializability, options_to_try);

TEST_P(Serializability, OfThreadsOnTheStore) {
  expect_serializable(run_store(Level::kSerializable, GetParam()), 600);
  expect_serializable(run_store<CsnTable<>>(Level::kSerializable, GetParam()), 600);
}

TEST_P(Serializability, OfThreadsOnAPagedEngine) {
  for (const bool has_own_clock : {true, false}) {
    expect_serializable(PagedEngine(5, GetParam(), has_own_clock).run_threads(1, 5000), 300);
  }
}

TEST(History, HasACycleAtRepeatableRead) {
  EXPECT_TRUE(run_store(Level::kRepeatableRead, {}).has_cycle());
}

}  // namespace
}  // namespace mvcckit::serializability_test

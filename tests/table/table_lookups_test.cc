// Single lookups, batches and verdicts in both tables' snapshots, against a plain set.

#include <random>

#include "mvcckit/csn_table.h"
#include "mvcckit/transaction_table.h"
#include "tests/support/counting.h"
#include "tests/support/lookups.h"
#include "tests/support/support.h"

namespace mvcckit::table_lookups_test {
namespace {

using Xid = std::uint64_t;

// Writers that finish in random order, beside some transactions that never do.
template <class Table>
class Writers {
 public:
  Writers(std::size_t count, std::size_t stuck)
      : table_({.max_running = 1024, .first_xid = (Xid{1} << 32) - 9000}), xids_(count) {
    for (Xid& xid : xids_) xid = begin();
    for (; stuck > 0; --stuck) {
      begin();
      run(4000);
    }
  }

  void run(int commits) {
    for (; commits > 0; --commits) {
      Xid& xid = xids_[random() % xids_.size()];
      table_.finish(xid);
      running_.erase(xid);
      xmax_ = std::max(xmax_, xid + 1);
      xid = begin();
    }
  }

  Truth<Xid> truth() const {
    return {
        std::min(*running_.begin(), xmax_), xmax_, {running_.begin(), running_.lower_bound(xmax_)}};
  }

  auto snapshot() { return reader_.snapshot(); }

  std::mt19937 random{1};

 private:
  Xid begin() { return *running_.insert(table_.begin().value()).first; }

  Table table_;
  typename Table::Reader reader_ = table_.open_reader().value();
  std::vector<Xid> xids_;
  std::set<Xid> running_;
  Xid xmax_ = 0;
};

using BothTables = testing::Types<TransactionTable<>, CsnTable<>>;
MVCCKIT_TYPED_SUITE(TableLookupsTest, BothTables);

TYPED_TEST(TableLookupsTest, AnswerAsTheRunningXids) {
  for (const std::size_t count : {1U, 30U, 600U}) {
    for (const std::size_t stuck : {0U, 1U, 3U}) {
      Writers<TypeParam> writers(count, stuck);
      for (int round = 0; round < 6; ++round) {
        writers.run(round % 2 == 0 ? 3000 : 3);
        const auto snapshot = writers.snapshot();
        const Truth<Xid> truth = writers.truth();
        writers.run(5);
        // So often that a CsnSnapshot makes its copy.
        for (int i = 0; i < 12; ++i) expect_answers(*snapshot, truth, writers.random);
        ASSERT_FALSE(this->HasFailure()) << count << " writers beside " << stuck;
      }
    }
  }
}

TEST(CsnSnapshot, StopsReadingSharedSheetsOnceBatchesHavePaidForACopy) {
  Writers<CsnTable<CountingPolicy, CountingLock>> writers(600, 0);
  for (int round = 0; round < 2; ++round) {
    writers.run(5000);
    const auto snapshot = writers.snapshot();
    const Truth<Xid> truth = writers.truth();
    std::vector<Xid> xids;
    for (Xid xid = truth.xmax - 128; xid < truth.xmax; ++xid) xids.push_back(xid);
    std::array<std::uint64_t, 2> mask{};
    const auto ask = [&] { snapshot->had_finished(xids, mask); };
    EXPECT_EQ(shared_accesses_of(ask), 128U);
    for (Xid asked = 0; asked < truth.xmax - truth.xmin; asked += 128) ask();
    EXPECT_EQ(shared_accesses_of(ask), 0U);
    expect_answers(*snapshot, truth, writers.random);
  }
}

}  // namespace
}  // namespace mvcckit::table_lookups_test

// Many threads on one transaction table, each checking every contract that it can observe.

#ifndef MVCCKIT_TESTS_STRESS_TABLE_STRESS_H_
#define MVCCKIT_TESTS_STRESS_TABLE_STRESS_H_

#include <algorithm>
#include <cstdint>
#include <random>
#include <vector>

#include "mvcckit/transaction_table.h"
#include "tests/support/support.h"

namespace mvcckit {

template <class Table>
class TableStress {
 public:
  TableStress(std::size_t threads, std::size_t max_running, std::uint64_t first_xid)
      : threads_(threads), table_({threads, max_running, first_xid, /*csn_slots=*/2}) {}

  void run(std::uint32_t seed, int steps) {
    std::vector<Worker> workers(threads_);
    run_threads(threads_, [&](std::size_t i) {
      workers[i].random.seed(seed + static_cast<std::uint32_t>(i));
      work(workers[i], steps);
    });
    EXPECT_EQ(table_.advance_horizon(), table_.next_xid());
    check_history(workers);
  }

 private:
  using Xid = std::uint64_t;
  using Xids = std::vector<Xid>;

  struct Seen {
    explicit Seen(const typename Table::Snapshot& snapshot)
        : xmax(snapshot.xmax()), running(snapshot.running()) {}
    bool operator==(const Seen&) const = default;
    bool had_finished(Xid xid) const {
      return xid < xmax && !std::ranges::binary_search(running, xid);
    }
    Xid finished() const { return xmax - running.size(); }

    Xid xmax;
    Xids running;
  };

  struct Worker {
    std::minstd_rand random;
    std::vector<Xids> batches;
    std::vector<Seen> seen;
  };

  void work(Worker& me, int steps) {
    std::unique_ptr<typename Table::Reader> reader;
    typename Table::PinnedSnapshot held;
    std::size_t held_index = 0;
    Xids open;
    Xid finished = 0;  // One past an xid that this thread finished.
    Xid horizon = 0;
    const auto finish = [&] {
      std::ranges::shuffle(open, me.random);
      open.size() == 1 ? table_.finish(open[0]) : table_.finish(open);
      if (!open.empty()) finished = open[0] + 1;
      me.batches.push_back(std::exchange(open, {}));
    };

    // Some threads keep their xids and snapshots until they are old.
    const unsigned lifetime = me.random() % 4 == 0 ? 300 : 2;
    for (int step = 0; step < steps && !testing::Test::HasFailure(); ++step) {
      if (!reader || me.random() % 200 == 0) {
        held.reset();
        reader.reset();
        reader = std::make_unique<typename Table::Reader>(table_.open_reader().value());
      }
      if (open.size() < 1 + me.random() % 2) {
        if (const auto xid = table_.begin()) open.push_back(*xid);
      }

      auto snapshot = reader->snapshot();
      me.seen.emplace_back(*snapshot);
      EXPECT_TRUE(finished == 0 || snapshot->had_finished(finished - 1));
      for (const Xid xid : open)
        EXPECT_TRUE(table_.is_running(xid) && !snapshot->had_finished(xid));
      const Xid probe = snapshot->xmin() + me.random() % (snapshot->xmax() - snapshot->xmin() + 1);
      EXPECT_FALSE(snapshot->had_finished(probe) && table_.is_running(probe));
      if (probe < table_.next_xid() && !table_.is_running(probe)) {
        EXPECT_TRUE(reader->snapshot()->had_finished(probe));
      }

      if (me.random() % lifetime == 0) finish();
      if (me.random() % 16 == 0) std::this_thread::yield();
      const Xid previous = std::exchange(horizon, table_.advance_horizon());
      EXPECT_LE(previous, horizon);
      EXPECT_LE(horizon, (held ? held : snapshot)->xmin());
      EXPECT_TRUE(!held || Seen(*held) == me.seen[held_index]);
      if (held) {
        const Xid any = held->xmin() + me.random() % (held->xmax() - held->xmin() + 1);
        EXPECT_EQ(held->had_finished(any), me.seen[held_index].had_finished(any));
      }
      if (me.random() % (4 * lifetime) == 0) {
        held = std::move(snapshot);
        held_index = me.seen.size() - 1;
      } else if (me.random() % (2 * lifetime) == 0) {
        held.reset();
      }
    }
    finish();
  }

  // All snapshots lie on one chain, and each has all or none of every batch.
  static void check_history(const std::vector<Worker>& workers) {
    std::vector<const Seen*> chain;
    for (const Worker& worker : workers) {
      for (const Seen& seen : worker.seen) chain.push_back(&seen);
    }
    std::ranges::sort(chain, {}, &Seen::finished);
    for (std::size_t i = 1; i < chain.size(); ++i) {
      ASSERT_LE(chain[i - 1]->xmax, chain[i]->xmax);
      for (const Xid xid : chain[i]->running) ASSERT_FALSE(chain[i - 1]->had_finished(xid));
    }
    const auto first_to_see = [&](Xid xid) {
      return std::ranges::partition_point(chain, [=](auto* s) { return !s->had_finished(xid); });
    };
    for (const Worker& worker : workers) {
      for (const Xids& batch : worker.batches) {
        for (const Xid xid : batch) ASSERT_TRUE(first_to_see(xid) == first_to_see(batch[0]));
      }
    }
  }

  std::size_t threads_;
  Table table_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_STRESS_TABLE_STRESS_H_

// Commits in log order, and a follower. Each committer writes its row before it enqueues, and
// whoever learns of the commit reads that row, so a missing order is a data race.

#include <array>
#include <chrono>
#include <mutex>
#include <span>
#include <vector>

#include "mvcckit/commit_queue.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/follower.h"
#include "mvcckit/internal/log/queued_xids.h"
#include "tests/model/checker.h"

namespace model {
namespace {

using mvcckit::CommitStatus;
using mvcckit::Lsn;
using Table = mvcckit::CsnTable<Policy, Lock>;
using Queue = mvcckit::CommitQueue<Policy, Futex>;

mvcckit::TableOptions small() {
  return {.max_readers = 1, .max_running = 4, .csn_history = 4, .last_lsn = Lsn{0}};
}

class Logged : public Execution {
 protected:
  Lsn append() {
    const std::uint64_t xid = *table_.begin();
    const std::lock_guard guard(latch_);
    rows_.at(log_.size()).write(1);
    log_.push_back(xid);
    MODEL_CHECK(queue_.enqueue({xid}, Lsn{log_.size()}).has_value());
    return Lsn{log_.size()};
  }

  // A snapshot has exactly the commits up to its CSN.
  void look() {
    const auto snapshot = reader_.snapshot();
    for (std::size_t i = 0; i < log_.size(); ++i) {
      const bool is_included = snapshot->includes(csn_at(Lsn{i + 1}));
      MODEL_CHECK(snapshot->had_finished(std::uint64_t{log_[i]}) == is_included);
      MODEL_CHECK(!is_included || rows_.at(i).read() == 1);
    }
  }

  Table table_{small()};
  Table::Reader reader_ = *table_.open_reader();
  Queue queue_{{.capacity = 4}};
  Lock latch_;
  std::vector<std::uint64_t> log_;
  std::array<Plain, 8> rows_;
};

// The ring and the table's log are both reused.
struct RacingFlushers : Logged {
  static constexpr unsigned kThreads = 3;

  void thread(unsigned index) override {
    for (int round = 0; round < 2; ++round) {
      if (index == 2) {
        table_.finish(*table_.begin());  // An abort.
        look();
        continue;
      }
      const Lsn lsn = append();
      queue_.flushed(table_, lsn);
      MODEL_CHECK(!table_.is_running(std::uint64_t{log_.at(static_cast<std::size_t>(lsn) - 1)}));
    }
  }

  void after() override { MODEL_CHECK(running_count(table_) == 0); }
};

// Two flushers have collected different ends, and too many xids for a group. One more xid keeps
// running, because the count stops at zero.
template <bool kNamesItsStart>
struct RacingBatches : Execution {
  static constexpr unsigned kThreads = 2;
  RacingBatches() {
    while (table.begin()) {
    }
  }

  void thread(unsigned index) override {
    hand_over_after(index == 0 ? choose(150) : 0);
    const std::size_t count = 4 - index;
    const std::array<std::uint64_t, 4> xids = {1, 2, 3, 4};
    mvcckit::internal::Inside::committer(table).try_finish(
        std::span(xids).first(count), {.to = count, .from = kNamesItsStart ? 1 : 0});
  }

  void after() override { MODEL_CHECK(running_count(table) == running_xids(table).size()); }

  Table table{{.max_readers = 1, .max_running = 5, .csn_history = 4, .last_lsn = Lsn{0}}};
};

// A sleep never times out here, so a lost wake-up is a deadlock.
struct Waiting : Logged {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    if (index == 0) {
      flush.write(1);
      return fails ? queue_.fail() : queue_.flushed(table_, lsn);
    }
    const CommitStatus status = queue_.wait(table_, lsn, std::chrono::hours(1));
    MODEL_CHECK(status == (fails ? CommitStatus::kInDoubt : CommitStatus::kCommitted));
    MODEL_CHECK(fails || flush.read() == 1);
    MODEL_CHECK(table_.is_running(1) == fails);
  }

  Lsn lsn = append();
  bool fails = choose(2) == 1;
  Plain flush;
};

struct StalledFlusher : Logged {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    if (index == 0) return may_stall_during([this] { queue_.flushed(table_, first); });
    for (int round = 0; round < 3; ++round) {
      queue_.flushed(table_, append());
      look();
    }
    MODEL_CHECK(running_count(table_) == 0);
    resume();
  }

  Lsn first = append();
};

// Without the queue, each committer finishes for itself once the log is durable.
struct EachForItself : Logged {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    table_.finish(std::uint64_t{log_.at(index)});
    MODEL_CHECK(!table_.is_running(std::uint64_t{log_[0]}));
  }

  std::array<Lsn, 2> lsns = {append(), append()};
};

struct Ring : Execution {
  static constexpr unsigned kThreads = 2;
  using Queued = mvcckit::internal::QueuedXids<Policy>;

  // How many entries with that LSN a whole scan finds.
  int count(std::uint64_t lsn) const {
    for (;;) {
      int found = 0;
      const auto visit = [&](std::uint64_t /*ticket*/, const mvcckit::internal::QueuedXid& one) {
        MODEL_CHECK(one.xid == one.lsn + 10);
        found += one.lsn == lsn;
      };
      if (queued.scan(visit)) return found;
    }
  }

  bool add(std::uint64_t lsn) const { return queued.add(lsn, std::array{lsn + 10}); }

  mvcckit::internal::Region region{Queued::bytes_for(2)};
  Queued queued{region, 2};
};

struct Released : Ring {
  Released() { add(1); }

  void thread(unsigned index) override {
    if (index == 1) return MODEL_CHECK(count(1) == 1 || finish.read() == 1);
    finish.write(1);
    queued.release(1);
    MODEL_CHECK(add(2) && add(3));
  }

  Plain finish;
};

struct MadeVoid : Ring {
  void thread(unsigned index) override {
    if (index == 1) is_added = add(5);
    for (int i = 0; index == 0 && i < 2; ++i) queued.release(1);
  }

  void after() override { MODEL_CHECK(count(5) == (is_added ? 1 : 0)); }

  bool is_added = false;
};

struct Promotion : Execution {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    if (index == 0) {
      mvcckit::Follower follower(table);
      row.write(1);
      MODEL_CHECK(follower.commit({2}, Lsn{7}).has_value() && follower.appear(4).has_value());
      return follower.promote({}, [](std::uint64_t /*xid*/) {});
    }
    for (int round = 0; round < 3; ++round) {
      const auto snapshot = reader.snapshot();
      MODEL_CHECK(snapshot->had_finished(2) == snapshot->includes(csn_at(Lsn{7})));
      MODEL_CHECK(!snapshot->had_finished(2) || row.read() == 1);
      MODEL_CHECK(table.begin().value_or(5) >= 5);
    }
  }

  Table table{following({}, small())};
  Table::Reader reader = *table.open_reader();
  Plain row;
};

const bool added =
    add<RacingFlushers>("queue: racing flushers, an abort and a reader", {random(10000)}) &&
    add<RacingBatches<true>>("queue: racing batches", {random(5000)}) &&
    add<RacingBatches<false>>("wrong queue: a batch takes effect at any LSN", {random(5000)},
                              Expect::kCaught) &&
    add<Waiting>("queue: waiting for a flush or its failure", {bounded(1), random(5000)}) &&
    add<StalledFlusher>("queue: a stalled flusher", {random(5000)}) &&
    add<EachForItself>("wrong queue: each finishes for itself", {random(1000)}, Expect::kCaught) &&
    add<Released>("queue: an entry is released and reused", {random(20000)}) &&
    add<MadeVoid>("queue: an unfinished entry is made void", {random(20000)}) &&
    add<Promotion>("follower: a reader and a writer during promotion", {random(10000)});

}  // namespace
}  // namespace model

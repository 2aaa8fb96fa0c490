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
#include "mvcckit/internal/parts/lsn_floors.h"
#include "mvcckit/internal/parts/queued_xids.h"
#include "tests/model/checker.h"

namespace model::commit_queue_model {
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

// The queue's entries and the table's log are both reused.
struct RacingFlushers : Logged {
  static constexpr unsigned kThreads = 3;

  void thread(unsigned index) override {
    for (int round = 0; round < 2; ++round) {
      if (index == 2) {
        table_.finish_aborted(*table_.begin());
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
    table.core().commit_at(std::span(xids).first(count), Lsn{count - 1},
                           kNamesItsStart ? std::optional(Lsn{0}) : std::nullopt);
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
    table_.core().finish(std::uint64_t{log_.at(index)});
    MODEL_CHECK(!table_.is_running(std::uint64_t{log_[0]}));
  }

  std::array<Lsn, 2> lsns = {append(), append()};
};

template <std::size_t kCapacity>
struct Entries : Execution {
  static constexpr unsigned kThreads = 2;
  using Queued = mvcckit::internal::QueuedXids<Policy>;

  // How many entries with that LSN a scan finds.
  int count(std::uint64_t lsn) const {
    int found = 0;
    queued.scan(0, 100, [&](const mvcckit::internal::QueuedXid& one) {
      MODEL_CHECK(one.xid == one.lsn + 10);
      found += one.lsn == lsn;
    });
    return found;
  }

  bool add(std::uint64_t lsn, std::uint64_t done = 0) const {
    return queued.add(lsn, std::array{lsn + 10}, [done] { return done; });
  }

  mvcckit::internal::Region region{4096};
  Queued queued{region, kCapacity};
};

struct Reused : Entries<2> {
  Reused() { add(1); }

  void thread(unsigned index) override {
    if (index == 1) return MODEL_CHECK(count(1) == 1 || finish.read() == 1);
    finish.write(1);
    MODEL_CHECK(add(2, 1) && add(3, 1));
  }

  Plain finish;
};

// Each may make the other's entry void, and exactly one gets the room.
struct LastEntry : Entries<1> {
  void thread(unsigned index) override { is_added.at(index) = add(1 + index); }

  void after() override {
    MODEL_CHECK(is_added[0] != is_added[1]);
    MODEL_CHECK(count(1) == (is_added[0] ? 1 : 0) && count(2) == (is_added[1] ? 1 : 0));
  }

  std::array<bool, 2> is_added{};
};

// There is room for all, however the turns and the withdrawal fall.
struct NeverFull : Entries<2> {
  void thread(unsigned index) override {
    MODEL_CHECK(add(1 + index));
    queued.remove(1 + index);
    if (index == 0) queued.rewind(0);
    MODEL_CHECK(add(3 + index));
  }

  void after() override { MODEL_CHECK(count(1) + count(2) == 0 && count(3) == 1 && count(4) == 1); }
};

// A writer takes the third entry while the reach is halved to two.
struct Halving : Entries<4> {
  Halving() {
    for (const std::uint64_t lsn : {5U, 6U, 1U}) add(lsn);
    queued.rewind(1);
  }

  void thread(unsigned index) override {
    hand_over_after(choose(40));
    if (index == 1) return MODEL_CHECK(add(7, 1));
    queued.remove(5);
    queued.rewind(1);
    queued.rewind(1);
  }

  void after() override { MODEL_CHECK(count(6) == 1 && count(7) == 1); }
};

// A scan finds a stretch's floor as an entry there is filled.
struct Floor : Execution {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    // As in QueuedXids, the entry's words are seq_cst.
    if (index == 0) return floors.find(0, [this] { return entry.load(); });
    entry.store(5);
    floors.forget(0);
  }

  void after() override { MODEL_CHECK(floors.at(0) <= 5); }

  mvcckit::internal::Region region{4096};
  mvcckit::internal::LsnFloors<Policy> floors{region, 1};
  mvcckit::AtomicU64<Policy> entry{9};
};

struct Promotion : Execution {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    if (index == 0) {
      mvcckit::Follower follower(table);
      row.write(1);
      MODEL_CHECK(follower.commit({2}, Lsn{7}).has_value() && follower.appear(4).has_value());
      return void(follower.promote([](std::uint64_t /*xid*/) {}));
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
    add<Reused>("queue: an entry is reused", {random(20000)}) &&
    add<LastEntry>("queue: two writers race for the last entry", {bounded(2), random(20000)}) &&
    add<NeverFull>("queue: never full while there is room", {random(20000)}) &&
    add<Halving>("queue: a writer comes while the reach is halved", {random(20000)}) &&
    add<Floor>("queue: a writer comes while a floor is found", {exhaustive()}) &&
    add<Promotion>("follower: a reader and a writer during promotion", {random(10000)});

}  // namespace
}  // namespace model::commit_queue_model

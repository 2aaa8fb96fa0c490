// LeanStore's ordered snapshot, instant commit. One clock gives the time of each start and commit,
// and a commit appends both times to its worker's own log. A snapshot is one time. A lookup asks
// the writer's log for its last commit before that time, and remembers the answer.
//
// A row must therefore name its writer, and a worker runs one transaction at a time. In its favour,
// a snapshot outside a transaction only reads the clock. ours.h has the interface.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_LEANSTORE_TABLE_H_
#define MVCCKIT_BENCHMARKS_RIVALS_LEANSTORE_TABLE_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <mutex>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "benchmarks/rivals/host.h"
#include "benchmarks/rivals/locks.h"

namespace rivals {

template <class Host = RealHost>
class LeanStoreTable {
  using Time = std::uint64_t;
  using Word = typename Host::template Atomic<Time>;
  static constexpr Time kNever = std::numeric_limits<Time>::max();
  static constexpr int kWorkerBits = 16;  // An id is a start time, and then the worker.

  struct Commit {
    Time start = 0;
    Time end = 0;
  };

  struct Worker {
    // The last commit before `time`.
    auto last_before(Time time) const {
      Host::read(log);
      return std::ranges::partition_point(log,
                                          [&](const Commit& commit) {
                                            Host::read(commit);
                                            return commit.end < time;
                                          }) -
             1;
    }

    SharedLock<Host> latch;
    std::vector<Commit> log = {{}};
    alignas(128) Word snapshot{kNever};  // Or an earlier time, while that is being drawn.
  };

 public:
  explicit LeanStoreTable(std::size_t connections) : workers_(connections) {}

  class Connection {
   public:
    Connection(LeanStoreTable& table, std::size_t index)
        : table_(table), index_(index), me_(table.workers_[index]) {}

    std::uint64_t begin() {
      me_.snapshot.store(time_, std::memory_order_relaxed);
      start_ = table_.clock_.fetch_add(1);
      me_.snapshot.store(start_, std::memory_order_release);
      return start_ << kWorkerBits | index_;
    }

    void commit() {
      if (me_.log.size() >= trim_at_) trim();
      const std::lock_guard guard(me_.latch);
      time_ = table_.clock_.fetch_add(1);
      me_.log.push_back({std::exchange(start_, kNever), time_});
      Host::write(me_.log);
      Host::write(me_.log.back());
      me_.snapshot.store(kNever, std::memory_order_release);
    }

    std::uint64_t take_snapshot() {
      if (start_ != kNever) return time_ = start_;
      me_.snapshot.store(time_);
      return time_ = table_.clock_.load();
    }

    void drop_snapshot() { me_.snapshot.store(start_, std::memory_order_release); }

    bool had_finished(std::uint64_t id) {
      if (answers_.empty()) answers_.resize(table_.workers_.size());
      const auto writer = static_cast<std::size_t>(id % (1U << kWorkerBits));
      Answer& answer = answers_[writer];
      if (id >> kWorkerBits > answer.last_start && answer.asked_at != time_) {
        Worker& worker = table_.workers_[writer];
        const std::shared_lock guard(worker.latch);
        answer = {worker.last_before(time_)->start, time_};
      }
      return id >> kWorkerBits <= answer.last_start;
    }

   private:
    struct Answer {
      Time last_start = 0;
      Time asked_at = 0;
    };

    [[gnu::noinline]] void trim() {
      const Time oldest = table_.advance_horizon();
      const std::lock_guard guard(me_.latch);
      me_.log.erase(me_.log.begin(), me_.last_before(oldest));
      trim_at_ = 2 * std::max(me_.log.size(), table_.workers_.size()) + 64;
    }

    LeanStoreTable& table_;
    std::size_t index_;
    Worker& me_;
    Time start_ = kNever;
    Time time_ = 1;  // Of the snapshot, and never ahead of the clock.
    std::size_t trim_at_ = 64;
    std::vector<Answer> answers_;  // By worker.
  };

  std::uint64_t advance_horizon() const {
    Time oldest = clock_.load();
    for (const Worker& worker : workers_) oldest = std::min(oldest, worker.snapshot.load());
    return oldest;
  }

 private:
  std::vector<Worker> workers_;
  alignas(128) Word clock_{1};
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_LEANSTORE_TABLE_H_

// Commits that wait for a log, through our queue and through a mutex and a condition variable.
//
// A transaction takes a snapshot, appends a record and waits until it is visible. A committer that
// finds no flush under way flushes, and goes on while records are left. Both contenders finish a
// flush's commits in one batch on a TransactionTable.

#ifndef MVCCKIT_BENCHMARKS_SCALING_LOGGED_COMMITS_H_
#define MVCCKIT_BENCHMARKS_SCALING_LOGGED_COMMITS_H_

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include "benchmarks/harness/basics.h"
#include "benchmarks/scaling/load.h"
#include "mvcckit/commit_queue.h"
#include "mvcckit/transaction_table.h"

namespace bench {

template <class Host>
using TableOn = mvcckit::TransactionTable<typename Host::Policy, typename Host::Lock>;

// The mutex is the log's latch too, so a committer takes it once to append and then to wait.
template <class Host>
class MutexAndCondvar {
 public:
  static mvcckit::TableOptions options(std::size_t threads) { return {.max_readers = threads}; }

  void commit(TableOn<Host>& table, std::uint64_t xid, double flush_time) {
    std::unique_lock guard(mutex_);
    Host::write(state_);
    state_.appended.push_back(xid);
    Host::write(state_.appended.back());
    const std::uint64_t lsn = ++state_.end;
    if (state_.is_flushing) {
      while (Host::read(state_), state_.visible < lsn) wait(guard);
      return;
    }
    for (state_.is_flushing = true; !state_.appended.empty();) {
      batch_.swap(state_.appended);
      const std::uint64_t end = state_.end;
      guard.unlock();
      Host::work(flush_time);
      Host::read_all(batch_);
      table.finish(batch_);
      batch_.clear();
      guard.lock();
      Host::write(state_);
      state_.visible = end;
      notify_all(guard);
    }
    state_.is_flushing = false;
  }

 private:
  // A condition variable as the C library's: a count to sleep on, and no call without sleepers.
  void wait(auto& guard) {
    const std::uint32_t seen = wakes_.load();
    state_.has_sleepers = true;
    guard.unlock();
    wakes_.sleep_while(seen);
    guard.lock();
  }

  void notify_all(auto& guard) {
    if (!std::exchange(state_.has_sleepers, false)) return;
    wakes_.fetch_add(1);
    guard.unlock();
    wakes_.wake_all();
    guard.lock();
  }

  alignas(128) typename Host::Lock mutex_;
  struct {
    std::uint64_t end = 0;
    std::uint64_t visible = 0;
    bool is_flushing = false;
    bool has_sleepers = false;
    std::vector<std::uint64_t> appended;
  } state_;
  alignas(128) typename Host::Futex wakes_{0};
  alignas(128) std::vector<std::uint64_t> batch_;
};

// The log has no latch, as in InnoDB: one addition reserves a record, and a word says that it is
// written.
template <class Host>
class OurCommitQueue {
  template <class T>
  using Atomic = typename Host::template Atomic<T>;

 public:
  static mvcckit::TableOptions options(std::size_t threads) {
    return {.max_readers = threads, .last_lsn = mvcckit::Lsn{0}};
  }

  void commit(TableOn<Host>& table, std::uint64_t xid, double flush_time) {
    const std::uint64_t lsn = end_.fetch_add(1) + 1;
    require(queue_.enqueue({&xid, 1}, mvcckit::Lsn{lsn}).has_value(), "the queue is full");
    written_[lsn % kWritten].store(lsn);
    while (is_flushing_.load() == 0 && is_flushing_.exchange(1) == 0) {
      std::uint64_t end = flushed_;
      for (; is_written(end + 1); queue_.flushed(table, mvcckit::Lsn{end})) {
        while (is_written(end + 1)) ++end;
        Host::work(flush_time);
      }
      flushed_ = end;
      is_flushing_.store(0);
      if (!is_written(end + 1)) break;
    }
    const auto status = queue_.wait(table, mvcckit::Lsn{lsn}, std::chrono::hours(1));
    require(status == mvcckit::CommitStatus::kCommitted, "a commit is not visible");
  }

 private:
  static constexpr std::size_t kWritten = 4096;  // More than there are threads.

  bool is_written(std::uint64_t lsn) const { return written_[lsn % kWritten].load() == lsn; }

  mvcckit::CommitQueue<typename Host::Policy, typename Host::Futex> queue_;
  alignas(128) Atomic<std::uint64_t> end_{0};
  alignas(128) Atomic<std::uint32_t> is_flushing_{0};
  alignas(128) std::uint64_t flushed_ = 0;
  alignas(128) std::array<Atomic<std::uint64_t>, kWritten> written_{};
};

template <class Host, template <class> class Log>
class LoggedCommits : public Trial {
 public:
  // `flush_time` is in nanoseconds.
  LoggedCommits(std::size_t threads, double flush_time)
      : table_(Log<Host>::options(threads)), flush_time_(flush_time) {
    while (clients_.size() < threads) clients_.push_back({table_.open_reader().value()});
  }

  void open(std::size_t thread) override {
    Client& client = clients_[thread];
    require(client.reader.snapshot()->had_finished(client.xid), "the last commit is missing");
    client.xid = table_.begin().value();
  }

  void close(std::size_t thread) override {
    log_.commit(table_, clients_[thread].xid, flush_time_);
  }

 private:
  struct alignas(128) Client {
    typename TableOn<Host>::Reader reader;
    std::uint64_t xid = 0;
  };

  Log<Host> log_;
  TableOn<Host> table_;
  double flush_time_;
  std::deque<Client> clients_;
};

}  // namespace bench

#endif  // MVCCKIT_BENCHMARKS_SCALING_LOGGED_COMMITS_H_

// How often a refresh must start over beside a writer that never pauses.

#include <algorithm>
#include <atomic>
#include <vector>

#include "benchmarks/harness/harness.h"
#include "mvcckit/internal/bitmap_table/finished_xids.h"

namespace bench {
namespace {

// Drives the table's insides, where single attempts can be counted. Without a lock or a `begin`,
// its writer is faster than any real one. Thread 0 writes, and the others refresh.
class Lapping {
  using Finished = mvcckit::internal::FinishedXids<mvcckit::DefaultPolicy>;

 public:
  Lapping(std::size_t max_running, std::size_t threads)
      : options_{.max_running = max_running, .first_xid = 0},
        running_(std::min<std::size_t>(max_running, 1000)),
        readers_(threads - 1) {
    for (std::uint64_t& xid : running_) xid = next_++;
  }

  void run(benchmark::State& state) { state.thread_index() == 0 ? write(state) : read(state); }

 private:
  void write(benchmark::State& state) {
    Random random(1);
    for (auto _ : state) {
      while (readers_.load(std::memory_order_relaxed) > 0) {
        std::uint64_t& xid = running_[random.below(running_.size())];
        finished_.add(std::span<const std::uint64_t, 1>(&xid, 1));
        xid = next_++;
      }
    }
  }

  void read(benchmark::State& state) {
    mvcckit::Snapshot<> snapshot;
    double retries = 0;
    benchmark::IterationCount left = state.max_iterations;
    for (auto _ : state) {
      benchmark::DoNotOptimize(
          mvcckit::internal::SnapshotBuilder::build(snapshot, [&](auto& builder) {
            while (!finished_.try_fill(builder)) ++retries;
          }));
      if (--left == 0) readers_.fetch_sub(1);
    }
    state.counters["Lapping, retries in a million refreshes"] =
        1e6 * retries / static_cast<double>(state.iterations()) / (state.threads() - 1);
  }

  mvcckit::TableOptions options_;
  mvcckit::internal::Region region_{Finished::bytes_for(options_)};
  Finished finished_{region_, options_, mvcckit::internal::TableStart(options_), nullptr};
  std::vector<std::uint64_t> running_;
  alignas(128) std::uint64_t next_ = 0;
  alignas(128) std::atomic<std::size_t> readers_;
};

const bool registered = at_start([] {
  for (const int max_running : {4, 16, 128, 4096}) {
    add_contended<Lapping>("Lapping/mvcckit", max_running, /*least_threads=*/2);
  }
});

}  // namespace
}  // namespace bench

// Real engines' snapshots beside open write transactions. These are whole public calls, which do
// more than ours; docs/results/benchmarks.md says what.
//
// An `Engine(writers)` opens that many transactions, each of which has written a key. It has
// `commit(writer)`, which commits one and opens another, and `snapshot()`, which takes one and
// releases it.

#ifndef MVCCKIT_BENCHMARKS_PEERS_PEERS_H_
#define MVCCKIT_BENCHMARKS_PEERS_PEERS_H_

#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "benchmarks/harness/harness.h"

namespace bench {

class ScratchDirectory {
 public:
  ScratchDirectory() { require(mkdtemp(path_.data()) != nullptr, "no temporary directory"); }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "mvcckit-peer-XXXXXX";
};

// Writers commit in random order. In turn would leave WiredTiger's ids sorted but rotated, which is
// the worst case of its quicksort.
template <class Engine>
void shuffle(Engine& engine, std::size_t writers) {
  Random random(1);
  for (std::size_t i = 0; i < 2 * writers; ++i) engine.commit(random.below(writers));
}

template <class Engine>
void unchanged_snapshots(benchmark::State& state, std::size_t writers) {
  Engine engine(writers);
  shuffle(engine, writers);
  for (auto _ : state) engine.snapshot();
  state.SetItemsProcessed(state.iterations());
}

// Only the snapshot is timed, with one reading of the clock in each figure.
template <class Engine>
void changed_snapshots(benchmark::State& state, std::size_t writers) {
  using Clock = std::chrono::steady_clock;
  Engine engine(writers);
  shuffle(engine, writers);
  Random random(2);
  std::chrono::duration<double, std::nano> time{};
  for (auto _ : state) {
    engine.commit(random.below(writers));
    const Clock::time_point start = Clock::now();
    engine.snapshot();
    time += Clock::now() - start;
  }
  state.counters["Peers, ns"] = {time.count(), benchmark::Counter::kAvgIterations};
}

template <class Engine>
void add_peer(const std::string& name) {
  for (const std::size_t writers : {16U, 128U, 1000U}) {
    add("Peers/" + name + "/unchanged/" + std::to_string(writers),
        [=](benchmark::State& state) { unchanged_snapshots<Engine>(state, writers); });
    add("Peers/" + name + "/changed/" + std::to_string(writers),
        [=](benchmark::State& state) { changed_snapshots<Engine>(state, writers); });
  }
}

}  // namespace bench

#endif  // MVCCKIT_BENCHMARKS_PEERS_PEERS_H_

// What the benchmark files share. A benchmark is named Work/contender/parameters, and reports its
// operations as items, which ratios.py compares.

#ifndef MVCCKIT_BENCHMARKS_HARNESS_HARNESS_H_
#define MVCCKIT_BENCHMARKS_HARNESS_HARNESS_H_

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "benchmarks/harness/basics.h"

namespace bench {

using Body = std::function<void(benchmark::State&)>;

struct Fixture {
  Body set_up = nullptr;
  std::function<void()> tear_down = nullptr;
};

struct Suite {
  std::string name;    // Of the JSON file.
  int host_cores = 0;  // The size of host that the sweep of threads is for, or 0 for this one.
  int repetitions = 25;
  bool pins_threads = true;
};

// A benchmark program's `main`. It takes Google Benchmark's flags, and `--minutes=N`, by default
// 28, after which no further repetition starts. `--benchmark_min_time` is in seconds for each
// thread.
int run(int argc, char** argv, const Suite& suite);

// Runs `registration` once the thread counts are known. Returns true, to initialise a global with.
bool at_start(void (*registration)());

// A benchmark on one thread. Without `iterations` it runs for long enough to be timed.
void add(const std::string& name, const Body& body, std::int64_t iterations = 0);

// A benchmark for each thread count of the sweep, on pinned threads.
void add_contended(const std::string& name, const Body& body, const Fixture& fixture,
                   int least_threads);

// As above, around one Shared(argument, threads) for each run. Its `run(state)` is the body.
template <class Shared>
void add_contended(const std::string& name, std::int64_t argument, int least_threads = 1) {
  static std::unique_ptr<Shared> shared;
  const auto set_up = [argument](const benchmark::State& state) {
    shared = std::make_unique<Shared>(static_cast<std::size_t>(argument),
                                      static_cast<std::size_t>(state.threads()));
  };
  add_contended(
      name + "/" + std::to_string(argument), [](benchmark::State& state) { shared->run(state); },
      {set_up, [] { shared.reset(); }}, least_threads);
}

// The loop of a contended benchmark. All threads stop at about the same time, and count their calls
// of `action`, each of which does `items` operations. A fixed count for each thread would let an
// unfair lock's last thread run alone.
void repeat(benchmark::State& state, auto action, std::int64_t items = 1) {
  using Clock = std::chrono::steady_clock;
  std::int64_t calls = 0;
  std::int64_t batch = 1;  // Calls between two readings of the clock.
  Clock::time_point deadline;
  for (auto _ : state) {
    Clock::time_point now = Clock::now();
    deadline = (calls == 0 ? now : deadline) + std::chrono::milliseconds(1);
    while (now < deadline) {
      for (std::int64_t left = batch; left > 0; --left) action();
      calls += batch;
      const Clock::time_point before = std::exchange(now, Clock::now());
      if (now - before < std::chrono::microseconds(10)) batch *= 2;
    }
  }
  state.SetItemsProcessed(calls * items);
}

struct Turn {
  std::string contender;
  std::function<void()> run;  // Does `items` operations.
};

// The body of a benchmark named Work/turns/parameters, for a ratio that is too close to one to
// measure apart. Contenders alternate, so that a slow spell of the host hits them alike.
void take_turns(benchmark::State& state, const std::string& work, std::int64_t items,
                const std::vector<Turn>& turns);

}  // namespace bench

#endif  // MVCCKIT_BENCHMARKS_HARNESS_HARNESS_H_

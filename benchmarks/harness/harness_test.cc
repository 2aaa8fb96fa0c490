// Each thread of a run works for --benchmark_min_time, whichever Google Benchmark is linked.

#include "benchmarks/harness/harness.h"

#include <sched.h>

#include <array>
#include <atomic>
#include <chrono>
#include <string>
#include <thread>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// The last run with some number of threads.
struct Run {
  std::atomic<benchmark::IterationCount> iterations;  // Of each thread.
  std::atomic<Clock::rep> time;                       // Of all threads together.
};

std::array<Run, 9> runs;

Run& run_of(const benchmark::State& state) {
  return runs.at(static_cast<std::size_t>(state.threads()));
}

void sleep_a_millisecond(benchmark::State& state) {
  const Clock::time_point start = Clock::now();
  for (auto _ : state) std::this_thread::sleep_for(1ms);
  run_of(state).time += (Clock::now() - start).count();
  run_of(state).iterations = state.iterations();
}

const bool registered = bench::at_start([] {
  const auto reset = [](const benchmark::State& state) { run_of(state).time = 0; };
  bench::add_contended("Sleep/test/0", sleep_a_millisecond, {reset}, 1);
});

// A slow host makes the time longer and the iterations fewer, so it can fail neither check.
void expect_length(std::size_t threads, std::chrono::milliseconds wanted) {
  const Run& run = runs.at(threads);
  bench::require(Clock::duration(run.time.load()) >= wanted * static_cast<int>(threads),
                 "a run is too short");
  bench::require(run.iterations.load() * 1ms <= 2 * wanted, "a run is too long");
}

}  // namespace

int main() {
  // On one core, so that eight threads share it on any host.
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
  bench::require(sched_setaffinity(0, sizeof(one), &one) == 0, "sched_setaffinity failed");

  std::array<std::string, 4> flags = {"harness_test", "--benchmark_min_time=0.01s",
                                      "--benchmark_filter=threads:[18]$",
                                      "--benchmark_out=/dev/null"};
  std::array arguments = {flags[0].data(), flags[1].data(), flags[2].data(), flags[3].data()};
  const int status = bench::run(4, arguments.data(), {"test", /*host_cores=*/32, 1});
  expect_length(1, 10ms);
  expect_length(8, 100ms);
  return status;
}

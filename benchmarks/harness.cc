// The benchmarks' main. HOST_CORES is the size of host that the sweep is for, or 0 for this one.

#include "benchmarks/harness.h"

#include <sched.h>

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <vector>

namespace bench {
namespace {

std::vector<void (*)()>& registrations() {
  static std::vector<void (*)()> all;
  return all;
}

// The cores that the process could use when it started.
const std::vector<std::size_t>& cores() {
  static const std::vector<std::size_t> all = [] {
    cpu_set_t allowed;
    require(sched_getaffinity(0, sizeof(allowed), &allowed) == 0, "sched_getaffinity failed");
    std::vector<std::size_t> found;
    for (std::size_t core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &allowed)) found.push_back(core);
    }
    return found;
  }();
  return all;
}

void pin(int thread) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(cores()[static_cast<std::size_t>(thread) % cores().size()], &one);
  require(sched_setaffinity(0, sizeof(one), &one) == 0, "sched_setaffinity failed");
}

std::vector<int> sweep() {
  if (HOST_CORES == 32) return {1, 8, 16, 24, 32, 80};
  std::vector<int> threads = {1, 8, 16, 24, 32, 64, 80};
  if (HOST_CORES == 80) return threads;
  const int available = static_cast<int>(cores().size());
  threads.insert(threads.begin() + 1, 2);  // The targets are stated for two threads.
  std::erase_if(threads, [=](int count) { return count >= available; });
  threads.push_back(available);
  return threads;
}

auto* add_pinned(const std::string& name, const Body& body) {
  return benchmark::RegisterBenchmark(name.c_str(), [body](benchmark::State& state) {
    pin(state.thread_index());
    body(state);
  });
}

void warn_if_host_is_small() {
  if (static_cast<int>(cores().size()) >= HOST_CORES) return;
  const std::string warning = "this sweep is for " + std::to_string(HOST_CORES) +
                              " cores but the host has " + std::to_string(cores().size()) +
                              "; larger runs share cores and say nothing about scaling";
  std::cerr << "warning: " << warning << '\n';
  benchmark::AddCustomContext("warning", warning);
}

// Before the user's flags, which therefore win.
std::vector<std::string> default_flags() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread exists yet.
  const char* const directory = std::getenv("BUILD_WORKING_DIRECTORY");
  const std::string name = HOST_CORES == 0 ? "bench" : "host" + std::to_string(HOST_CORES);
  return {"--benchmark_out=" + std::string(directory ? directory : ".") + "/" + name + ".json",
          "--benchmark_repetitions=25", "--benchmark_min_time=0.02",
          "--benchmark_enable_random_interleaving=true", "--benchmark_report_aggregates_only=true"};
}

}  // namespace

bool at_start(void (*registration)()) {
  registrations().push_back(registration);
  return true;
}

void add(const std::string& name, const Body& body) { add_pinned(name, body)->UseRealTime(); }

void add_contended(const std::string& name, const Body& body, std::int64_t argument, Fixture set_up,
                   Fixture tear_down, int least_threads) {
  if (sweep().back() < least_threads) return;
  auto* const added = add_pinned(name, body);
  added->Arg(argument)->Setup(set_up)->Teardown(tear_down)->UseRealTime();
  for (const int threads : sweep()) {
    if (threads >= least_threads) added->Threads(threads);
  }
}

void take_turns(benchmark::State& state, const std::string& work, std::int64_t items,
                const std::vector<Turn>& turns) {
  using Clock = std::chrono::steady_clock;
  std::vector<std::chrono::duration<double, std::nano>> times(turns.size());
  for (auto _ : state) {
    for (std::size_t i = 0; i < turns.size(); ++i) {
      const Clock::time_point start = Clock::now();
      turns[i].run();
      times[i] += Clock::now() - start;
    }
  }
  for (std::size_t i = 0; i < turns.size(); ++i) {
    state.counters[work + ", ns/" + turns[i].contender] = {
        times[i].count() / static_cast<double>(state.iterations() * items),
        benchmark::Counter::kAvgThreads};
  }
}

void require(bool condition, const char* what) {
  if (condition) return;
  std::cerr << "benchmark failed: " << what << '\n';
  std::abort();
}

}  // namespace bench

int main(int argc, char** argv) {
  std::vector<std::string> defaults = bench::default_flags();
  std::vector<char*> arguments = {argv[0]};
  for (std::string& flag : defaults) arguments.push_back(flag.data());
  arguments.insert(arguments.end(), argv + 1, argv + argc);
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;

  bench::warn_if_host_is_small();
  for (const auto registration : bench::registrations()) registration();
  return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 2;
}

#include "benchmarks/harness/harness.h"

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "benchmarks/harness/hardware.h"
#include "benchmarks/harness/progress.h"
#include "benchmarks/harness/timekeeping.h"

namespace bench {
namespace {

Suite suite;
double min_seconds = 0.02;  // For each thread of a run.
Timekeeping timekeeping;
std::size_t instances = 0;
std::optional<Progress> progress;

std::vector<void (*)()>& registrations() {
  static std::vector<void (*)()> all;
  return all;
}

const std::vector<Cpu>& cores() {
  static const std::vector<Cpu> all = placed(allowed_cpus(), Placement::kPacked);
  return all;
}

std::vector<int> sweep() {
  if (suite.host_cores == 32) return {1, 8, 16, 24, 32, 80};
  std::vector<int> threads = {1, 8, 16, 24, 32, 64, 80};
  if (suite.host_cores == 80) return threads;
  const int available = static_cast<int>(cores().size());
  threads.insert(threads.begin() + 1, 2);  // The targets are stated for two threads.
  std::erase_if(threads, [=](int count) { return count >= available; });
  threads.push_back(available);
  return threads;
}

void warn_if_host_is_small() {
  if (static_cast<int>(cores().size()) >= suite.host_cores) return;
  const std::string warning =
      absl::StrCat("this sweep is for ", suite.host_cores, " cores but the host has ",
                   cores().size(), "; larger runs share cores and say nothing about scaling");
  std::cerr << "warning: " << warning << '\n';
  benchmark::AddCustomContext("warning", warning);
}

// Before the user's flags, which therefore win.
std::vector<std::string> default_flags() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread exists yet.
  const char* const directory = std::getenv("BUILD_WORKING_DIRECTORY");
  return {absl::StrCat("--benchmark_out=", directory ? directory : ".", "/", suite.name, ".json"),
          absl::StrCat("--benchmark_repetitions=", suite.repetitions),
          "--benchmark_enable_random_interleaving=true", "--benchmark_report_aggregates_only=true"};
}

// Removes every such flag, and returns the value of the last one.
std::optional<absl::string_view> take_flag(std::vector<char*>& arguments, absl::string_view flag) {
  std::optional<absl::string_view> value;
  std::erase_if(arguments, [&](absl::string_view argument) {
    if (!absl::ConsumePrefix(&argument, flag)) return false;
    value = argument;
    return true;
  });
  return value;
}

unsigned take_number(std::vector<char*>& arguments, const char* flag, unsigned otherwise) {
  const std::optional<absl::string_view> value = take_flag(arguments, flag);
  require(!value || absl::SimpleAtoi(*value, &otherwise),
          absl::StrCat(flag, " needs a whole number").c_str());
  return otherwise;
}

// Old versions of Google Benchmark refuse the unit, and new ones ask for it.
void take_min_time(std::vector<char*>& arguments) {
  const std::optional<absl::string_view> value = take_flag(arguments, "--benchmark_min_time=");
  if (!value) return;
  require(absl::SimpleAtod(absl::StripSuffix(*value, "s"), &min_seconds) &&
              std::isnormal(min_seconds) && min_seconds > 0,
          "--benchmark_min_time= needs a positive number of seconds");
}

// What to tell Google Benchmark, so that each thread runs for `min_seconds`.
double min_time_for(int threads) {
  // Each thread times itself, so those that share a core must run for many time slices.
  const double each = threads > static_cast<int>(cores().size()) ? 10 * min_seconds : min_seconds;
  return timekeeping.sums_times ? each * threads : each;
}

// From inside the loop, or Google Benchmark would find repetitions of different lengths and abort.
void skip(benchmark::State& state) {
  for (auto _ : state) {
    state.SkipWithError("out of time");
    break;
  }
}

// The first thread of a run sets up for all, and the last one tears down.
auto* add_pinned(const std::string& name, const Body& body, const Fixture& fixture) {
  return benchmark::RegisterBenchmark(name.c_str(), [=](benchmark::State& state) {
    const auto thread = static_cast<std::size_t>(state.thread_index());
    if (suite.pins_threads) pin_this_thread(cores()[thread % cores().size()]);
    static std::mutex mutex;
    static int arrived = 0;
    static int left = 0;
    static bool in_time = true;
    std::unique_lock guard(mutex);
    if (arrived++ == 0) {
      in_time = progress->start(name, state);
      if (in_time && fixture.set_up) fixture.set_up(state);
    }
    guard.unlock();
    in_time ? body(state) : skip(state);
    guard.lock();
    if (++left < state.threads()) return;
    arrived = left = 0;
    if (fixture.tear_down) fixture.tear_down();
  });
}

}  // namespace

bool at_start(void (*registration)()) {
  registrations().push_back(registration);
  return true;
}

void add(const std::string& name, const Body& body, std::int64_t iterations) {
  auto* const added = add_pinned(name, body, {})->UseRealTime();
  iterations != 0 ? added->Iterations(iterations) : added->MinTime(min_time_for(1));
  ++instances;
}

void add_contended(const std::string& name, const Body& body, const Fixture& fixture,
                   int least_threads) {
  for (const int threads : sweep()) {
    if (threads < least_threads) continue;
    add_pinned(name, body, fixture)
        ->UseRealTime()
        ->Threads(threads)
        ->MinTime(min_time_for(threads));
    ++instances;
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

int run(int argc, char** argv, const Suite& chosen) {
  suite = chosen;
  std::vector<std::string> defaults = default_flags();
  std::vector<char*> arguments = {argv[0]};
  for (std::string& flag : defaults) arguments.push_back(flag.data());
  arguments.insert(arguments.end(), argv + 1, argv + argc);
  std::vector<char*> all = arguments;  // Google Benchmark needs this flag too.
  const unsigned repetitions = take_number(all, "--benchmark_repetitions=", 1);
  const std::chrono::minutes limit(take_number(arguments, "--minutes=", 28));
  take_min_time(arguments);
  timekeeping = probe_timekeeping();
  require(timekeeping.sums_rates,
          "Google Benchmark 1.9.0 to 1.9.4 misreport the rate of several threads; use another");
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;

  warn_if_host_is_small();
  for (const auto& [key, value] : describe_host()) benchmark::AddCustomContext(key, value);
  for (const auto registration : registrations()) registration();
  progress.emplace(benchmark::GetBenchmarkFilter().empty() ? instances * repetitions : 0, limit);
  return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 2;
}

}  // namespace bench

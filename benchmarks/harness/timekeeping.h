// How the linked Google Benchmark times a run on several threads.
//
// It lengthens a run until the run's time reaches the minimum. Before version 1.9 that time is the
// mean over the threads, and from 1.9 on it is their sum. The library gives no version number that
// both have, so this asks it to time a run whose length is known.

#ifndef MVCCKIT_BENCHMARKS_HARNESS_TIMEKEEPING_H_
#define MVCCKIT_BENCHMARKS_HARNESS_TIMEKEEPING_H_

#include <benchmark/benchmark.h>

#include <vector>

namespace bench {

struct Timekeeping {
  bool sums_times = false;
  bool sums_rates = false;  // As the reports assume. Versions 1.9.0 to 1.9.4 give the mean.
};

// Call it before benchmark::Initialize, and before any benchmark is registered.
inline Timekeeping probe_timekeeping() {
  struct Reporter : benchmark::BenchmarkReporter {
    bool ReportContext(const Context& /*context*/) override { return true; }
    void ReportRuns(const std::vector<Run>& runs) override {
      if (runs.at(0).run_type != Run::RT_Iteration) return;
      found = {runs[0].real_accumulated_time > 1.5, runs[0].counters.at("items_per_second") > 1.5};
    }
    Timekeeping found;
  } reporter;

  // Each of two threads claims to have done one item in one second.
  const auto claim = [](benchmark::State& state) {
    for (auto _ : state) state.SetIterationTime(1);
    state.SetItemsProcessed(1);
  };
  benchmark::RegisterBenchmark("probe", claim)->UseManualTime()->Iterations(1)->Threads(2);
  benchmark::RunSpecifiedBenchmarks(&reporter, "probe");
  benchmark::ClearRegisteredBenchmarks();
  return reporter.found;
}

}  // namespace bench

#endif  // MVCCKIT_BENCHMARKS_HARNESS_TIMEKEEPING_H_

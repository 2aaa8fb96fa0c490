// Reports how far a run is, and says when its time is up.

#ifndef MVCCKIT_BENCHMARKS_HARNESS_PROGRESS_H_
#define MVCCKIT_BENCHMARKS_HARNESS_PROGRESS_H_

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstddef>
#include <cstdio>
#include <map>
#include <string>
#include <utility>

namespace bench {

class Progress {
  using Clock = std::chrono::steady_clock;

 public:
  // `repetitions` counts those of all benchmarks together, or is zero if that is not known.
  Progress(std::size_t repetitions, std::chrono::seconds limit)
      : expected_(repetitions), limit_(limit) {}

  // Before each run of a benchmark, on one thread. False if the time is up.
  bool start(const std::string& name, const benchmark::State& state) {
    // A first repetition is several runs, each longer than the last. Later ones repeat its length.
    const auto last = std::exchange(lengths_[{name, state.threads()}], state.max_iterations);
    if (last == 0 || last == state.max_iterations) ++started_;

    const auto elapsed = std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - start_);
    if (elapsed >= limit_) {
      if (!std::exchange(is_up_, true)) report(elapsed, "time is up, so the rest are left out");
      return false;
    }
    if (elapsed >= next_report_) {
      next_report_ = elapsed + kInterval;
      report(elapsed, name);
    }
    return true;
  }

 private:
  static constexpr std::chrono::seconds kInterval{10};

  void report(std::chrono::seconds elapsed, const std::string& what) const {
    const auto seconds = static_cast<int>(elapsed.count());
    const std::string of = expected_ != 0 ? " of " + std::to_string(expected_) : "";
    std::fprintf(stderr, "%d:%02d, %zu%s repetitions: %s\n", seconds / 60, seconds % 60, started_,
                 of.c_str(), what.c_str());
  }

  std::size_t expected_;
  std::chrono::seconds limit_;
  Clock::time_point start_ = Clock::now();
  std::chrono::seconds next_report_ = kInterval;
  std::map<std::pair<std::string, int>, benchmark::IterationCount> lengths_;
  std::size_t started_ = 0;
  bool is_up_ = false;
};

}  // namespace bench

#endif  // MVCCKIT_BENCHMARKS_HARNESS_PROGRESS_H_

#include "benchmarks/scaling/measure.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <latch>
#include <limits>
#include <thread>

#include "benchmarks/harness/basics.h"
#include "benchmarks/scaling/histogram.h"

namespace bench {
namespace {

using Clock = std::chrono::steady_clock;
using Nanoseconds = std::chrono::duration<double, std::nano>;

// Dependent multiplications. Unlike a wait for the clock, they stop while the thread is
// descheduled.
[[gnu::noinline]] void compute(std::uint32_t steps) {
  std::uint64_t value = steps;
  for (; steps > 0; --steps) {
    value *= value;
    asm volatile("" : "+r"(value));
  }
}

double steps_in(double nanoseconds) {
  static const double each = [] {
    constexpr std::uint32_t kSteps = 100'000;
    double least = std::numeric_limits<double>::max();
    for (int i = 0; i < 200; ++i) {
      const Clock::time_point start = Clock::now();
      compute(kSteps);
      least = std::min(least, Nanoseconds(Clock::now() - start).count() / kSteps);
    }
    return least;
  }();
  return nanoseconds / each;
}

enum class Phase { kWarmUp, kCount, kTime, kStop };

struct alignas(128) Control {
  std::atomic<Phase> phase = Phase::kWarmUp;
  std::atomic<Clock::time_point> since;
};

struct alignas(128) Tally {
  std::uint64_t count = 0;
  Nanoseconds lateness{};  // In coming to the timed phase, because its last transaction stalled.
  Histogram latencies;
};

void take_part(Trial& trial, std::size_t thread, const Pace& pace, const Control& control,
               Tally& tally) {
  const std::atomic<Phase>& phase = control.phase;
  Random random(thread);
  const auto spender = [&](double nanoseconds) {
    return [&random, steps = static_cast<std::uint32_t>(steps_in(nanoseconds))] {
      if (steps != 0) compute(steps / 2 + random.below(steps));
    };
  };
  const auto work = spender(pace.work);
  const auto pause = spender(pace.pause);
  for (Phase now{}; (now = phase.load()) < Phase::kTime;) {
    trial.open(thread);
    work();
    trial.close(thread);
    pause();
    if (now == Phase::kCount) ++tally.count;
  }
  tally.lateness = Clock::now() - control.since.load();
  while (phase.load() == Phase::kTime) {
    const Clock::time_point start = Clock::now();
    trial.open(thread);
    const Clock::time_point opened = Clock::now();
    work();
    const Clock::time_point closing = Clock::now();
    trial.close(thread);
    const std::chrono::nanoseconds outside = (opened - start) + (Clock::now() - closing);
    tally.latencies.add(static_cast<std::uint64_t>(outside.count()));
    pause();
  }
}

}  // namespace

Measurement measure(const Contender& contender, const Setting& setting,
                    const std::vector<Cpu>& cpus) {
  steps_in(0);  // Calibrates while nothing else runs.
  const std::unique_ptr<Trial> trial = contender.make(setting.threads);
  std::vector<Tally> tallies(setting.threads);
  Control control;
  std::latch ready(static_cast<std::ptrdiff_t>(setting.threads) + 1);
  std::vector<std::jthread> threads;
  for (std::size_t i = 0; i < setting.threads; ++i) {
    threads.emplace_back([&, i] {
      pin_this_thread(cpus[i % cpus.size()]);
      ready.arrive_and_wait();
      take_part(*trial, i, setting.pace, control, tallies[i]);
    });
  }
  ready.arrive_and_wait();
  const auto enter = [&](Phase next, double share) {
    std::this_thread::sleep_for(std::chrono::duration<double>(share * setting.seconds));
    if (next == Phase::kTime) control.since = Clock::now();
    control.phase = next;
    return Clock::now();
  };
  const Clock::time_point start = enter(Phase::kCount, 0.1);
  const Nanoseconds counted = enter(Phase::kTime, 0.55) - start;
  enter(Phase::kStop, 0.35);
  threads.clear();

  Tally all;
  for (const Tally& tally : tallies) {
    all.count += tally.count;
    all.latencies.add(tally.latencies);
    all.lateness = std::max(all.lateness, tally.lateness);
  }
  const std::uint64_t least = std::ranges::min_element(tallies, {}, &Tally::count)->count;
  const auto total = static_cast<double>(all.count);
  return {1e3 * total / counted.count(),
          static_cast<double>(least * setting.threads) / std::max(total, 1.0),
          static_cast<double>(all.latencies.percentile(99)),
          std::max(static_cast<double>(all.latencies.greatest()),
                   all.lateness.count() - 1.5 * (setting.pace.work + setting.pace.pause))};
}

Measurement combine(std::vector<Measurement> repetitions) {
  const auto median = [&](double Measurement::* figure) {
    std::ranges::sort(repetitions, {}, figure);
    return repetitions[repetitions.size() / 2].*figure;
  };
  return {median(&Measurement::rate), median(&Measurement::slowest_share),
          median(&Measurement::p99),
          std::ranges::max(repetitions, {}, &Measurement::longest).longest};
}

double transfer_time(const Cpu& one, const Cpu& other) {
  constexpr int kRounds = 21;
  constexpr int kPasses = 2000;  // In a round.
  struct alignas(128) {
    std::atomic<int> passes = 0;
  } ball;
  std::vector<double> times;
  const auto play = [&](const Cpu& cpu, int side) {
    pin_this_thread(cpu);
    for (int round = 0, next = side; round < kRounds; ++round) {
      const Clock::time_point start = Clock::now();
      for (int pass = 0; pass < kPasses; pass += 2, next += 2) {
        while (ball.passes.load(std::memory_order_relaxed) != next) {
        }
        ball.passes.store(next + 1, std::memory_order_relaxed);
      }
      if (side == 0) times.push_back(Nanoseconds(Clock::now() - start).count() / kPasses);
    }
  };
  {
    const std::jthread first(play, one, 0);
    const std::jthread second(play, other, 1);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace bench

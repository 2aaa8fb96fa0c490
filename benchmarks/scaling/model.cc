// Prints a page of each table's throughput on the model, and of the model's error on two real
// cores.

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "benchmarks/harness/basics.h"
#include "benchmarks/harness/hardware.h"
#include "benchmarks/machine/machine.h"
#include "benchmarks/scaling/load.h"
#include "benchmarks/scaling/markdown.h"
#include "benchmarks/scaling/measure.h"

namespace bench {
namespace {

constexpr Pace kBusy{.work = 2000};
constexpr Pace kPausing{.work = 1000, .pause = 1000};

// Millions of transactions a second.
double modelled_rate(const Contender& contender, std::size_t cores, double transfer, Pace pace) {
  constexpr double kWarmUp = 3e5;
  constexpr double kSpan = 1e6;
  const std::unique_ptr<Trial> trial = contender.make(cores);
  double count = 0;
  machine::run(cores, {.transfer = transfer}, [&](std::size_t core) {
    Random random(core);
    const auto spend_about = [&](double time) {
      if (time != 0) machine::spend(time * (0.5 + random.below(1000) / 1000.0));
    };
    for (;;) {
      trial->open(core);
      spend_about(pace.work);
      trial->close(core);
      spend_about(pace.pause);
      if (machine::now() > kWarmUp + kSpan) return;
      if (machine::now() > kWarmUp) ++count;
    }
  });
  return 1e3 * count / kSpan;
}

void print(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

void print_by_cores(const Load& load) {
  print("\n## By core count\n\n" + load.transaction + " It pauses.\n\n" +
        table_head({"transfer, ns", "cores"}, load));
  for (const double transfer : {60, 100}) {
    for (const std::size_t cores : {1U, 2U, 8U, 32U, 80U}) {
      print(table_row({figure(transfer), absl::StrCat(cores)}, load, load, [&](const auto& one) {
        return figure(modelled_rate(one, cores, transfer, kPausing));
      }));
    }
  }
}

void print_by_load(const std::vector<Load>& loads) {
  print("\n## Each load at 80 cores\n\nA transfer takes 60 ns.\n\n" +
        table_head({"load", "pause, µs"}, loads[0]));
  for (const Load& load : loads) {
    for (const Pace pace : {kBusy, kPausing}) {
      print(table_row({load.name, figure(pace.pause / 1e3)}, loads[0], load,
                      [&](const auto& one) { return figure(modelled_rate(one, 80, 60, pace)); }));
    }
  }
}

void print_logged_commits() {
  const Load heading = modelled_logged_commits(0);
  print("\n## Commits in log order\n\n" + heading.transaction + " A transfer takes 60 ns.\n\n" +
        table_head({"flush, µs", "cores"}, heading));
  for (const double flush_time : {0, 20'000}) {
    const Load load = modelled_logged_commits(flush_time);
    for (const std::size_t cores : {1U, 8U, 32U, 80U}) {
      print(
          table_row({figure(flush_time / 1e3), absl::StrCat(cores)}, load, load,
                    [&](const auto& one) { return figure(modelled_rate(one, cores, 60, kBusy)); }));
    }
  }
}

// A virtual machine's cores may move, so the transfer time is measured anew for each run.
std::string rate_and_error(const Contender& modelled, const Contender& real, double work,
                           const std::vector<Cpu>& cpus) {
  constexpr std::size_t kRuns = 9;
  std::vector<double> rates;
  std::vector<double> errors;
  while (rates.size() < kRuns) {
    const double transfer = transfer_time(cpus[0], cpus[1]);
    rates.push_back(measure(real, {2, {work}, 0.05}, cpus).rate);
    errors.push_back(modelled_rate(modelled, 2, transfer, {work}) / rates.back() - 1);
  }
  std::ranges::sort(rates);
  std::ranges::sort(errors);
  return absl::StrFormat("%s, %+.0f%%", figure(rates[kRuns / 2]), 100 * errors[kRuns / 2]);
}

void print_errors(const Load& modelled, const Load& real) {
  const std::vector<Cpu> cpus = placed(allowed_cpus(), Placement::kPacked);
  if (cpus.size() < 2) return print("\nThis host has one core, so the model was not checked.\n");
  print("\n## The error on two real cores\n\n" + real.transaction +
        "\nA cell has the real rate and how far the model is from it, as medians of 9 runs. The "
        "model\n"
        "is given the transfer time that was measured just before each run.\n\n" +
        table_head({"work, µs"}, real));
  for (const double work : {0, 200, 2000, 20'000}) {
    Row row = {figure(work / 1e3)};
    for (std::size_t i = 0; i < real.contenders.size(); ++i) {
      row.push_back(rate_and_error(modelled.contenders[i], real.contenders[i], work, cpus));
    }
    print(table_row(row));
  }
}

}  // namespace
}  // namespace bench

int main() {
  using namespace bench;
  const std::vector<Load> loads = modelled_loads();
  // With no work and no snapshot, each of the two counters moves once for each transaction.
  const double limit = modelled_rate(loads[1].contenders.back(), 80, 100, {});
  require(limit > 9.9 && limit < 10.1, "a modelled line does not serve one transfer at a time");

  print(
      "# How the tables scale on the model\n\n"
      "Every rate is in millions of transactions a second. Those in the first three tables are\n"
      "modelled. A transaction takes 2 µs of its own: either all work, or half work and half a "
      "pause\n"
      "before the next one.\n");
  print_by_cores(loads[0]);
  print_by_load(loads);
  print_logged_commits();
  print_errors(loads[0], real_loads()[0]);
}

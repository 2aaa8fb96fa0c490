// Runs the simulation on one seed after another, each in a process of its own.
//
// usage: simulate COUNT FIRST_SEED
//
// With a count of 1 it prints what each thread does. docs/design/correctness.md describes it.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "mvcckit/csn_table.h"
#include "mvcckit/transaction_table.h"
#include "tests/simulation/director.h"
#include "tests/support/seeded_run.h"

namespace simulation {
namespace {

constexpr unsigned kSeedsToMeetEveryEvent = 2000;
constexpr unsigned kSecondsForASeed = 60;

// What the runs tell their parent.
struct Report {
  EventCounts counts;
  std::uint64_t steps;
  std::uint64_t fingerprint;
};

template <class Table>
void direct() {
  (new Director<Table>)->run();
}

bool passes(unsigned seed, bool is_traced, Report& report) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(kSecondsForASeed);
    run_world(seed, is_traced,
              seed % 2 == 0 ? direct<mvcckit::TransactionTable<Policy, Lock>>
                            : direct<mvcckit::CsnTable<Policy, Lock>>);
    report.steps += now();
    report.fingerprint = fingerprint();
    std::_Exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) std::printf("FAULT: signal %d\n", WTERMSIG(status));
  return status == 0;
}

bool is_repeatable(unsigned seed, Report& report) {
  const std::uint64_t first = report.fingerprint;
  if (passes(seed, false, report) && report.fingerprint == first) return true;
  std::puts("FAULT: two runs of one seed differ");
  return false;
}

int simulate(unsigned seeds, unsigned first_seed) {
  Report& report = *new (mmap(nullptr, sizeof(Report), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Report();
  event_counts = &report.counts;
  for (unsigned seed = first_seed; seed != first_seed + seeds; ++seed) {
    if (passes(seed, seeds == 1, report) && (seed % 101 != 0 || is_repeatable(seed, report))) {
      continue;
    }
    std::printf("Seed %u has failed. To trace it: SEED=%u tools/dev simulate 1\n", seed, seed);
    return 1;
  }
  std::printf("%u seeds have passed, in %" PRIu64 " steps:\n", seeds, report.steps);
  bool has_met_all = true;
  for (std::size_t i = 0; i < kEvents.size(); ++i) {
    std::printf("%12" PRIu64 "  %s\n", report.counts[i], std::string(kEvents[i]).c_str());
    has_met_all &= report.counts[i] != 0;
  }
  if (has_met_all || seeds < kSeedsToMeetEveryEvent) return 0;
  std::puts("FAULT: the simulation no longer reaches an event");
  return 1;
}

}  // namespace
}  // namespace simulation

int main(int argc, char** argv) {
  const auto [seeds, first_seed] = mvcckit::read_seeded_run(argc, argv, "simulate", "COUNT");
  return simulation::simulate(seeds, first_seed);
}

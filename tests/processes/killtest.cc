// Kills busy processes at random moments. Run it as `tools/dev killtest COUNT`.
//
// usage: killtest COUNT SEED

#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <list>
#include <random>
#include <string_view>
#include <thread>

#include "mvcckit/csn_table.h"
#include "mvcckit/transaction_table.h"
#include "tests/processes/cluster.h"
#include "tests/support/seeded_run.h"

namespace mvcckit {
namespace {

struct Totals {
  std::array<std::size_t, kCallNames.size()> deaths{};
  std::size_t reclaimed = 0;
  std::size_t aborted = 0;
};

template <class Table>
void kill_one(std::mt19937& random, Totals& totals) {
  using Processes = Cluster<Table>;
  Processes cluster;
  std::list<Child> survivors;
  const std::size_t dead = random() % Processes::kWorkers;
  Child victim([&] { return cluster.work(dead); });
  for (std::size_t index = 0; index < Processes::kWorkers; ++index) {
    if (index != dead) survivors.emplace_back([&] { return cluster.work(index); });
  }
  if (random() % 8 != 0) cluster.wait_until_all_work();  // Otherwise it may die as it starts.
  std::this_thread::sleep_for(std::chrono::microseconds(random() % 2000));
  require(victim.kill() == Child::kKilled, "the victim had failed already");

  if (random() % 2 == 0) cluster.wait_for_progress(dead);  // The survivors need no clean-up for it.
  const auto aftermath = cluster.clean_up_after(dead);
  cluster.wait_for_progress(dead);
  cluster.stop();
  for (Child& survivor : survivors) require(survivor.wait() == 0, "a survivor failed");
  cluster.require_nothing_left();

  ++totals.deaths[aftermath.died_in];
  totals.reclaimed += aftermath.reclaimed;
  totals.aborted += aftermath.aborted;
}

void report_a_hang(int /*signal*/) {
  constexpr std::string_view kMessage = "killtest: FAILED: no progress for a minute\n";
  _exit(write(STDERR_FILENO, kMessage.data(), kMessage.size()) > 0 ? 1 : 2);
}

void run(unsigned count, unsigned seed) {
  std::mt19937 random(seed);
  std::signal(SIGALRM, report_a_hang);
  Totals totals;
  for (unsigned round = 0; round < count; ++round) {
    alarm(60);
    round % 2 == 0 ? kill_one<TransactionTable<>>(random, totals)
                   : kill_one<CsnTable<>>(random, totals);
  }
  std::printf("killtest: %u passed, 0 failed; %zu slots reclaimed and %zu xids aborted\n", count,
              totals.reclaimed, totals.aborted);
  for (std::size_t call = 0; call < kCallNames.size(); ++call) {
    std::printf("%16s: %zu kills\n", kCallNames[call], totals.deaths[call]);
  }
}

}  // namespace
}  // namespace mvcckit

int main(int argc, char** argv) {
  const auto [count, seed] = mvcckit::read_seeded_run(argc, argv, "killtest", "COUNT");
  mvcckit::run(count, seed);
}

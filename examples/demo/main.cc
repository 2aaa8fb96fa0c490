// Replays PostgreSQL's recorded answers, shows write skew and a long reader, and runs a bank. Exits
// with 1 on any mismatch.

#include <chrono>
#include <fstream>
#include <iostream>

#include "examples/demo/bank.h"
#include "examples/demo/long_readers.h"
#include "examples/demo/schedule.h"
#include "examples/demo/write_skew.h"
#include "mvcckit/transaction_table.h"

int main(int argc, char** argv) {
  std::ifstream schedule(argc == 2 ? argv[1] : "");
  if (!schedule) {
    std::cerr << "usage: demo SCHEDULE, a readable file such as tests/data/schedule.txt\n";
    return 2;
  }
  const demo::ReplayResult replay =
      demo::ScheduleReplay<mvcckit::TransactionTable<>>().run(schedule);
  std::cout << "PostgreSQL's recorded schedule\n"
            << "  visibility answers matched: " << replay.rows.matched << " of "
            << replay.rows.asked << "\n  snapshots matched:          " << replay.snapshots.matched
            << " of " << replay.snapshots.asked << '\n';
  if (!replay.error.empty()) std::cerr << argv[1] << ", " << replay.error << '\n';
  if (!replay.ok() || !demo::show_write_skew(std::cout) || !demo::show_long_readers(std::cout))
    return 1;

  constexpr std::chrono::seconds kDuration(3);
  std::cout << "A bank on the example store, for " << kDuration.count() << " seconds\n"
            << std::flush;
  const demo::BankResult bank = demo::run_bank<mvcckit::TransactionTable<>>(kDuration);

  std::cout << "  transfers a second:         " << bank.transfers / kDuration.count() << " ("
            << bank.conflicts << " conflicts in all)\n"

            << "  versions reclaimed:         " << bank.versions_reclaimed << '\n'
            << "  schema changes:             " << bank.schema_changes << " (" << bank.stale_schemas
            << " stale reads)\n"
            << "  audits that balanced:       " << bank.audits - bank.wrong_audits << " of "
            << bank.audits << '\n'
            << (bank.ok() ? "OK\n" : "FAILED\n");
  return bank.ok() ? 0 : 1;
}

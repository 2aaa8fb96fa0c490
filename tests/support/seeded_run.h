// The arguments of the long checks, which `tools/dev` runs with an amount of work and a seed.

#ifndef MVCCKIT_TESTS_SUPPORT_SEEDED_RUN_H_
#define MVCCKIT_TESTS_SUPPORT_SEEDED_RUN_H_

#include <cstdio>
#include <cstdlib>

#include "absl/strings/numbers.h"

namespace mvcckit {

struct SeededRun {
  unsigned amount = 0;
  unsigned seed = 0;
};

// Reads the two arguments and prints the seed, or prints the usage and exits with status 2.
inline SeededRun read_seeded_run(int argc, char** argv, const char* name, const char* amount) {
  SeededRun run;
  if (argc != 3 || !absl::SimpleAtoi(argv[1], &run.amount) ||
      !absl::SimpleAtoi(argv[2], &run.seed)) {
    std::fprintf(stderr, "usage: %s %s SEED\n", name, amount);
    std::_Exit(2);
  }
  std::fprintf(stderr, "%s: seed %u\n", name, run.seed);
  return run;
}

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_SUPPORT_SEEDED_RUN_H_

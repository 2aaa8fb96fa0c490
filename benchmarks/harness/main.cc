// HOST_CORES is the size of host that the sweep is for, or 0 for this one.

#include <string>

#include "benchmarks/harness/harness.h"

int main(int argc, char** argv) {
  if (HOST_CORES == 0) return bench::run(argc, argv, {.name = "bench"});
  // More thread counts leave time for fewer repetitions.
  return bench::run(argc, argv, {"host" + std::to_string(HOST_CORES), HOST_CORES, 9});
}

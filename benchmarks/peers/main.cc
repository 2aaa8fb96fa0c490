#include "benchmarks/harness/harness.h"

int main(int argc, char** argv) {
  // An engine's background threads would inherit the timed thread's core.
  return bench::run(argc, argv, {.name = "peers", .pins_threads = false});
}

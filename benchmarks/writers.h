// The history that the benchmarks of lookups give a table.

#ifndef MVCCKIT_BENCHMARKS_WRITERS_H_
#define MVCCKIT_BENCHMARKS_WRITERS_H_

#include <cstdint>
#include <vector>

#include "benchmarks/harness/basics.h"

namespace bench {

// Begins 1,000 xids, and leaves as many running. For each commit, a random one finishes and another
// begins.
void run_writers(auto& table, int commits, Random& random) {
  std::vector<std::uint64_t> running(1000);
  for (std::uint64_t& xid : running) xid = table.begin().value();
  for (; commits > 0; --commits) {
    std::uint64_t& xid = running[random.below(running.size())];
    table.finish(xid);
    xid = table.begin().value();
  }
}

}  // namespace bench

#endif  // MVCCKIT_BENCHMARKS_WRITERS_H_

// Runs a trial on real threads for a fixed time, and counts.

#ifndef MVCCKIT_BENCHMARKS_SCALING_MEASURE_H_
#define MVCCKIT_BENCHMARKS_SCALING_MEASURE_H_

#include <compare>
#include <cstddef>
#include <vector>

#include "benchmarks/harness/hardware.h"
#include "benchmarks/scaling/load.h"

namespace bench {

struct Measurement {
  double rate = 0;           // Millions of transactions a second, of all threads.
  double slowest_share = 0;  // The slowest thread's count over the mean count.
  double p99 = 0;            // Nanoseconds that one transaction spends outside its own work.
  double longest = 0;        // The same.
};

// Mean nanoseconds. Each transaction's are from a half to one and a half of these.
struct Pace {
  auto operator<=>(const Pace&) const = default;

  double work = 0;   // Inside a transaction.
  double pause = 0;  // Between two, as a server has.
};

struct Setting {
  std::size_t threads = 1;
  Pace pace;
  double seconds = 0;
};

// Thread n runs on the nth of `cpus`, which are reused if there are too few. After a warm-up it
// first counts, and then reads the clock around each call, so the readings do not lower the rate.
Measurement measure(const Contender& contender, const Setting& setting,
                    const std::vector<Cpu>& cpus);

// The median of each figure, except that `longest` is the greatest.
Measurement combine(std::vector<Measurement> repetitions);

// Nanoseconds from a store on one CPU until a polling load on the other has it.
double transfer_time(const Cpu& one, const Cpu& other);

}  // namespace bench

#endif  // MVCCKIT_BENCHMARKS_SCALING_MEASURE_H_

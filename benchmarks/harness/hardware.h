// What Linux says about the host, and how threads are placed on it.

#ifndef MVCCKIT_BENCHMARKS_HARNESS_HARDWARE_H_
#define MVCCKIT_BENCHMARKS_HARNESS_HARDWARE_H_

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace bench {

// A hardware thread. Two that have the same `core`, `cache` or `socket` share that.
struct Cpu {
  std::size_t number = 0;
  std::string core;
  std::string cache;  // Of the last level.
  std::string socket;
};

// Those that the process could use when it first asked.
const std::vector<Cpu>& allowed_cpus();

// The order in which threads take CPUs. Either way each core has one thread before any has two.
enum class Placement {
  kPacked,  // Fills one cache and one socket before the next.
  kSpread,  // Takes the sockets in turn, and the caches of each in turn.
};
std::vector<Cpu> placed(std::vector<Cpu> cpus, Placement placement);

void pin_this_thread(const Cpu& cpu);

// Names and values, for a report.
std::vector<std::pair<std::string, std::string>> describe_host();

}  // namespace bench

#endif  // MVCCKIT_BENCHMARKS_HARNESS_HARDWARE_H_

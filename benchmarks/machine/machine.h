// A timed model of a host with many cores.
//
// Each core is a fiber with its own clock, and the earliest runs. A cache line serves one transfer
// at a time, in the order of the requests. A plain store does not stop its core until the next
// locked instruction, and a load of the line after the last one is partly prefetched. The model has
// one socket, infinite caches and no preemption, and code takes no time between its shared
// accesses.
//
// One real thread makes every call. Outside `run` and `transfers_on`, the calls do nothing.

#ifndef MVCCKIT_BENCHMARKS_MACHINE_MACHINE_H_
#define MVCCKIT_BENCHMARKS_MACHINE_MACHINE_H_

#include <cstddef>
#include <functional>

namespace machine {

inline constexpr std::size_t kMostCores = 128;
inline constexpr std::size_t kLineBytes = 64;

// In nanoseconds.
struct Costs {
  double transfer = 60;  // Of a line that another core has written, or holds when this one writes.
  double hit = 1;
  double locked = 8;  // A locked instruction on a line that the core owns.
  double pause = 30;
  double system_call = 700;
  double wake = 5000;  // Until a sleeper runs again.
};

enum class Access { kLoad, kStore, kLocked };

// Empties the caches, and calls body(core) on each core. Returns when all have returned.
void run(std::size_t cores, const Costs& costs, const std::function<void(std::size_t)>& body);

// Runs `action` on `core` with no clock, and returns how many transfers it needed.
std::size_t transfers_on(std::size_t core, const std::function<void()>& action);
void empty_caches();

// Returns at the instant when the access takes effect.
void touch(const void* address, Access access);

std::size_t this_core();  // Zero outside `run` and `transfers_on`.
double now();
void spend(double nanoseconds);
void spend(double Costs::* cost);

void sleep_on(const void* address);
void wake_one(const void* address);
void wake_all(const void* address);

}  // namespace machine

#endif  // MVCCKIT_BENCHMARKS_MACHINE_MACHINE_H_

#include "benchmarks/machine/machine.h"

#include <ucontext.h>

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <map>
#include <queue>
#include <unordered_map>
#include <utility>
#include <vector>

#include "benchmarks/harness/basics.h"

namespace machine {
namespace {

constexpr std::size_t kNoCore = kMostCores;

// A core that hits its cache may run this far ahead of the others, which saves most switches.
constexpr double kSlack = 10;

struct Core {
  ucontext_t context;
  std::vector<std::byte> stack = std::vector<std::byte>(1U << 16);
  double now = 0;
  double stores_done = 0;
  std::uintptr_t last_loaded = 0;
};

struct Line {
  std::bitset<kMostCores> holders;
  bool is_dirty = false;
  double free_at = 0;
};

using Turn = std::pair<double, std::size_t>;  // A time and a core.

Costs costs;
std::vector<Core> cores;  // Empty outside `run`.
std::size_t current = kNoCore;
const std::function<void(std::size_t)>* body = nullptr;
ucontext_t scheduler;
std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
std::multimap<const void*, std::size_t> sleepers;  // By address, and then by arrival.
std::unordered_map<std::uintptr_t, Line> lines;
std::size_t transfers = 0;

// Lets the next core run, until this one has a turn again.
void yield() {
  ucontext_t* const mine = &cores[current].context;
  if (turns.empty()) return void(swapcontext(mine, &scheduler));
  current = turns.top().second;
  turns.pop();
  swapcontext(mine, &cores[current].context);
}

void advance_to(double time, double slack = 0) {
  cores[current].now = time;
  if (turns.empty() || time <= turns.top().first + slack) return;
  turns.emplace(time, current);
  yield();
}

bool hits(const Line& line, Access access) {
  if (line.holders.none()) return true;
  return line.holders[current] && (access == Access::kLoad || line.holders.count() == 1);
}

// Queues for the line, and returns when the core may go on.
double request(Line& line, Access access, bool is_prefetched) {
  Core& core = cores[current];
  const double start = std::max(core.now, line.free_at);
  const bool copies_clean = access == Access::kLoad && !line.is_dirty;
  line.free_at = start + costs.transfer / (copies_clean ? 8 : 1);
  line.is_dirty = access != Access::kLoad;
  if (access != Access::kStore) return start + costs.transfer / (is_prefetched ? 4 : 1);
  core.stores_done = std::max(core.stores_done, line.free_at);
  return core.now + costs.hit;
}

void wait_for(Line& line, std::uintptr_t number, Access access) {
  Core& core = cores[current];
  const bool is_locked = access == Access::kLocked;
  const double start = is_locked ? std::max(core.now, core.stores_done) : core.now;
  advance_to(start + (is_locked ? costs.locked : costs.hit), is_locked ? 0 : kSlack);
  const bool follows =
      access == Access::kLoad && std::exchange(core.last_loaded, number) == number - 1;
  if (hits(line, access)) return;
  core.now = start;
  advance_to(request(line, access, follows));
}

void prepare(Core& core) {
  getcontext(&core.context);
  core.context.uc_stack.ss_sp = core.stack.data();
  core.context.uc_stack.ss_size = core.stack.size();
  core.context.uc_link = &scheduler;
  makecontext(&core.context, [] { (*body)(current); }, 0);
}

}  // namespace

void run(std::size_t count, const Costs& chosen, const std::function<void(std::size_t)>& each) {
  bench::require(count <= kMostCores, "the model has too few cores");
  empty_caches();
  costs = chosen;
  body = &each;
  cores.resize(count);
  for (std::size_t i = 0; i < count; ++i) {
    prepare(cores[i]);
    turns.emplace(0, i);
  }
  while (!turns.empty()) {
    current = turns.top().second;
    turns.pop();
    swapcontext(&scheduler, &cores[current].context);
  }
  bench::require(sleepers.empty(), "a lost wake-up");
  cores.clear();
  current = kNoCore;
}

std::size_t transfers_on(std::size_t core, const std::function<void()>& action) {
  current = core;
  transfers = 0;
  action();
  current = kNoCore;
  return transfers;
}

void empty_caches() { lines.clear(); }

void touch(const void* address, Access access) {
  if (current == kNoCore) return;
  const std::uintptr_t number = reinterpret_cast<std::uintptr_t>(address) / kLineBytes;
  Line& line = lines[number];
  if (!hits(line, access)) ++transfers;
  if (!cores.empty()) wait_for(line, number, access);
  if (access != Access::kLoad) {
    line.holders.reset();
    line.is_dirty = true;
  }
  line.holders.set(current);
}

std::size_t this_core() { return current % kNoCore; }

double now() { return cores.empty() ? 0 : cores[current].now; }

void spend(double nanoseconds) {
  if (!cores.empty()) advance_to(now() + nanoseconds);
}

void spend(double Costs::* cost) { spend(costs.*cost); }

void sleep_on(const void* address) {
  sleepers.emplace(address, current);
  yield();
}

void wake_one(const void* address) {
  const auto first = sleepers.lower_bound(address);
  if (first == sleepers.end() || first->first != address) return;
  turns.emplace(cores[first->second].now = now() + costs.wake, first->second);
  sleepers.erase(first);
}

void wake_all(const void* address) {
  while (sleepers.contains(address)) wake_one(address);
}

}  // namespace machine

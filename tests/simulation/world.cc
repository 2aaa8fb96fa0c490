#include "tests/simulation/world.h"

#include <cxxabi.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <exception>
#include <new>
#include <random>
#include <vector>

#include "mvcckit/misuse.h"

namespace simulation {
namespace {

constexpr Time kMostSteps = 50'000'000;
constexpr long kNanosecondsPerStep = 100;
constexpr std::size_t kStackBytes = 256 << 10;

// The exceptions that a thread is handling, as the Itanium C++ ABI lays them out.
struct Exceptions {
  void* caught = nullptr;
  unsigned uncaught = 0;
};

struct Thread {
  Process* process;
  const char* name;
  std::size_t number;
  std::function<void()> body;
  ucontext_t context{};
  Exceptions exceptions{};
  Time wakes_at = 0;
  std::array<bool, 2> modes{};
  bool has_returned = false;
};

// How this run's machine behaves.
struct Weather {
  std::size_t burst = one_of({2, 8, 40, 300, 3000});    // The most steps between two switches.
  std::size_t stalls = one_of({0, 300, 3000, 30'000});  // One step in this many stalls.
  std::size_t shortages = one_of({0, 0, 20, 200});      // One allocation in this many fails.
  std::size_t capacity = one_of({1, 1, 2, 3, SIZE_MAX});
};

struct World {
  std::vector<Thread*> threads;
  Weather weather;
  std::size_t spawned = 0;
  std::size_t until_switch = 0;
  Time next_stall = 0;
};

std::mt19937_64 engine;
std::uint64_t choices = 0;
Time clock = 0;
bool traces = false;
World* world = nullptr;
Thread* current = nullptr;
ucontext_t outside;

// At a fixed address, since abseil's containers order their elements by theirs.
alignas(4096) std::array<std::byte, std::size_t{1} << 30> heap;
std::size_t heap_used = 0;

void* allocate(std::size_t size, std::size_t alignment) {
  if (current != nullptr && current->modes[Mode::kShortOfMemory] &&
      one_in(world->weather.shortages)) {
    trace("runs out of memory");
    throw std::bad_alloc();
  }
  const std::size_t start = (heap_used + alignment) / alignment * alignment;
  heap_used = start + size;
  require(heap_used < heap.size(), "the run has used up its heap");
  // The library must not count on zeros.
  if (size < kStackBytes) std::memset(&heap[start], 0xa5, size);
  return &heap[start];
}

Thread* choose_thread() {
  std::vector<Thread*>& threads = world->threads;
  std::erase_if(threads, [](Thread* one) { return one->has_returned || one->process->is_dead; });
  clock = std::max(clock, std::ranges::min(threads, {}, &Thread::wakes_at)->wakes_at);
  require(clock < kMostSteps, "the run hangs");
  for (;;) {
    if (Thread* const one = *any_of(threads); one->wakes_at <= clock) return one;
  }
}

void give_way() {
  Thread* const from = std::exchange(current, choose_thread());
  world->until_switch = 1 + below(world->weather.burst);
  if (from == current) return;
  auto& exceptions = *reinterpret_cast<Exceptions*>(abi::__cxa_get_globals());
  from->exceptions = std::exchange(exceptions, current->exceptions);
  swapcontext(&from->context, &current->context);
}

void run_thread() {
  try {
    current->body();
  } catch (const std::exception& error) {
    fail(error.what());
  }
  if (current->number == 0) setcontext(&outside);
  current->has_returned = true;
  --current->process->threads;
  give_way();
}

}  // namespace

void run_world(unsigned seed, bool is_traced, const std::function<void()>& director) {
  engine.seed(seed);
  traces = is_traced;
  mvcckit::set_misuse_handler(fail);
  World made;
  world = &made;
  const Weather& weather = made.weather;
  trace("burst %zu, stalls %zu, shortages %zu, private capacity %zu", weather.burst, weather.stalls,
        weather.shortages, weather.capacity);
  Process process;
  spawn(process, "director", director);
  current = made.threads.front();
  made.until_switch = 1;
  swapcontext(&outside, &current->context);
  current = nullptr;
  world = nullptr;
}

std::uint64_t fingerprint() { return choices; }

std::size_t below(std::size_t count) {
  choices = choices * 0x100000001b3 + count + clock;
  return static_cast<std::size_t>(engine() % count);
}

void spawn(Process& process, const char* name, std::function<void()> body) {
  auto* const thread = new Thread{&process, name, world->spawned++, std::move(body)};
  getcontext(&thread->context);
  thread->context.uc_stack = {allocate(kStackBytes, 4096), 0, kStackBytes};
  makecontext(&thread->context, run_thread, 0);
  world->threads.push_back(thread);
  ++process.threads;
}

Time now() { return clock; }

void step() {
  if (current == nullptr || current->modes[Mode::kUndisturbed]) return;
  if (const std::size_t stalls = world->weather.stalls; ++clock >= world->next_stall && stalls) {
    world->next_stall = clock + below(2 * stalls);
    sleep(below(one_of({stalls, 10 * stalls})));
  } else if (--world->until_switch == 0) {
    give_way();
  }
}

void sleep(Time steps) {
  current->wakes_at = clock + steps;
  give_way();
}

Mode::Mode(Switch which, bool is_on)
    : which_(which), was_on_(std::exchange(current->modes[which], is_on)) {}

Mode::~Mode() { current->modes[which_] = was_on_; }

void trace(const char* format, ...) {
  if (!traces) return;
  if (current != nullptr)
    std::printf("%8" PRIu64 " %s %zu: ", clock, current->name, current->number);
  std::va_list arguments;
  va_start(arguments, format);
  std::vprintf(format, arguments);
  va_end(arguments);
  std::puts("");
  std::fflush(stdout);
}

void fail(const char* what) {
  traces = true;
  trace("FAULT: %s", what);
  std::_Exit(1);
}

std::size_t Policy::shrink(std::size_t usual) { return std::min(usual, world->weather.capacity); }

void Lock::lock() {
  wait_until([this] { return try_lock(); });
}

bool Lock::try_lock() {
  step();
  if (holder_ != nullptr && !holder_->is_dead) return false;
  holder_ = current->process;
  return true;
}

void Lock::unlock() {
  step();
  holder_ = nullptr;
}

}  // namespace simulation

extern "C" int clock_gettime(clockid_t /*clock*/, timespec* time) noexcept {
  const auto nanoseconds = static_cast<long>(simulation::now()) * simulation::kNanosecondsPerStep;
  *time = {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  return 0;
}

extern "C" int nanosleep(const timespec* time, timespec* /*left*/) {
  const long nanoseconds = time->tv_sec * 1'000'000'000 + time->tv_nsec;
  simulation::sleep(static_cast<simulation::Time>(nanoseconds / simulation::kNanosecondsPerStep));
  return 0;
}

void* operator new(std::size_t size) { return simulation::allocate(size, 16); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return simulation::allocate(size, static_cast<std::size_t>(alignment));
}
void operator delete(void* /*block*/) noexcept {}
void operator delete(void* /*block*/, std::align_val_t /*alignment*/) noexcept {}

// A later use of the block then reads garbage.
void operator delete(void* block, std::size_t size) noexcept { std::memset(block, 0xdd, size); }
void operator delete(void* block, std::size_t size, std::align_val_t /*alignment*/) noexcept {
  operator delete(block, size);
}

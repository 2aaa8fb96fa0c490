// The simulated machine: threads, locks, time, memory and chance, all decided by one seed.
//
// The threads are fibers of one real thread. One gives way to another only at a `step`, which
// `Policy` takes before each atomic operation and `Lock` before each of its own. So the code
// between two steps is atomic. The clock counts steps, and world.cc replaces the C library's clock
// and sleep, and operator new. A process holds one run, and frees nothing.

#ifndef MVCCKIT_TESTS_SIMULATION_WORLD_H_
#define MVCCKIT_TESTS_SIMULATION_WORLD_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <utility>

namespace simulation {

using Time = std::uint64_t;

// Runs `director` on a thread of its own until it returns. `is_traced` turns `trace` on.
void run_world(unsigned seed, bool is_traced, const std::function<void()>& director);

// A hash of every choice so far, which two runs of one seed must share.
std::uint64_t fingerprint();

// Chance.

std::size_t below(std::size_t count);
inline bool one_in(std::size_t count) { return count != 0 && below(count) == 0; }  // Never for 0.

template <class T = std::size_t>
T one_of(std::initializer_list<std::type_identity_t<T>> choices) {
  return choices.begin()[below(choices.size())];
}

auto any_of(auto& container) {
  return std::next(container.begin(), static_cast<std::ptrdiff_t>(below(container.size())));
}

// Threads.

// Once `is_dead` is set, the process's threads take no further step, and destroy nothing.
struct Process {
  bool is_dead = false;
  std::size_t threads = 0;  // That have not returned.
};

void spawn(Process& process, const char* name, std::function<void()> body);
Time now();
void step();
void sleep(Time steps);

void wait_until(const auto& is_ready) {
  for (Time pause = 1; !is_ready(); pause += pause < 200 ? 1 : 0) sleep(pause);
}

// Sets one of the calling thread's switches for a scope.
class Mode {
 public:
  enum Switch {
    kUndisturbed,    // No other thread runs. It is for the judges, which only look.
    kShortOfMemory,  // An allocation may fail.
  };

  Mode(Switch which, bool is_on);
  Mode(const Mode&) = delete;
  ~Mode();

 private:
  Switch which_;
  bool was_on_;
};

// The engine's own allocations never fail. Those of the library may, inside this call.
decltype(auto) risking_memory(const auto& call) {
  const Mode mode(Mode::kShortOfMemory, true);
  return call();
}

// Reports.

[[gnu::format(printf, 1, 2)]] void trace(const char* format, ...);
[[noreturn]] void fail(const char* what);

inline void require(bool condition, const char* otherwise) {
  if (!condition) fail(otherwise);
}

// The library's parameters.

struct Policy {
  static constexpr bool kIsLockFree = true;
  static constexpr bool kLoadsWrite = false;

  // The size of each of the library's private capacities in this run.
  static std::size_t shrink(std::size_t usual);

  class Cell {
   public:
    explicit Cell(std::uint64_t value) : value_(value) {}

    std::uint64_t load(std::memory_order /*order*/) const { return step(), value_; }
    void store(std::uint64_t to, std::memory_order order) { exchange(to, order); }
    std::uint64_t exchange(std::uint64_t to, std::memory_order /*order*/) {
      return step(), std::exchange(value_, to);
    }
    std::uint64_t fetch_add(std::uint64_t delta, std::memory_order /*order*/) {
      return step(), std::exchange(value_, value_ + delta);
    }
    bool compare_exchange_strong(std::uint64_t& expected, std::uint64_t to,
                                 std::memory_order /*success*/, std::memory_order /*failure*/) {
      step();
      const bool is_equal = std::exchange(expected, value_) == value_;
      if (is_equal) value_ = to;
      return is_equal;
    }

   private:
    std::uint64_t value_;
  };
};

// It is free once its holder has died, as the library's lock in shared memory is.
class Lock {
 public:
  void lock();
  bool try_lock();
  void unlock();

 private:
  const Process* holder_ = nullptr;
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_WORLD_H_

// Relacy, a checker for the C++ memory model, as one more AtomicU64 policy and lock.
//
// A model is an Execution with a `kThreads`. Again and again the checker
// constructs it, interleaves its threads at every atomic operation, lets loads return stale values
// where the memory orders allow that, and then calls `after`.
//
// Threads are coroutines on one system thread. So ordinary variables can serve as a referee's
// notes: they are always current, and order nothing.

#ifndef MVCCKIT_TESTS_MODEL_CHECKER_H_
#define MVCCKIT_TESTS_MODEL_CHECKER_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#define MODEL_CHECK(condition) ::model::check(condition, #condition, __FILE__, __LINE__)

namespace model {

void check(bool condition, const char* text, const char* file, unsigned line);

// A number below `limit`. The search tries each.
unsigned choose(unsigned limit);

// Runs `action`, but may stop this thread before any one atomic operation in it until another
// thread has called `resume`. If that thread waits for this one, the execution fails.
void may_stall_during(const std::function<void()>& action);
void resume();

// Runs `action`, but this thread may die before any one store in it: that and all later ones are
// then dropped. Returns whether it died. Only for an action whose course does not depend on them.
bool may_die_during(const std::function<void()>& action);

// Steers a random search of two threads towards a rare schedule, and orders no memory. This thread
// makes `steps` more atomic operations, and then waits until the other one hands over or ends.
void hand_over_after(unsigned steps);

// For a model's constructor: runs `action`, and lets `rival` go just before each of its first
// `count` compare-exchanges.
void lose_races(unsigned count, const std::function<void()>& rival,
                const std::function<void()>& action);

class Cell {
 public:
  explicit Cell(std::uint64_t value);
  ~Cell();

  std::uint64_t load(std::memory_order order) const;
  void store(std::uint64_t value, std::memory_order order);
  std::uint64_t exchange(std::uint64_t value, std::memory_order order);
  std::uint64_t fetch_add(std::uint64_t delta, std::memory_order order);
  bool compare_exchange_strong(std::uint64_t& expected, std::uint64_t desired,
                               std::memory_order success, std::memory_order failure);

 protected:
  struct State;
  std::unique_ptr<State> state_;
};

struct Policy {
  using Cell = model::Cell;
  static constexpr bool kIsLockFree = true;
  static constexpr bool kLoadsWrite = false;
  static std::size_t fiber_number();
};

// Stands in for mvcckit::internal::Futex, and for a 32-bit std::atomic.
class Futex : public Cell {
 public:
  static constexpr int kSpins = 1;
  static void pause() {}

  using Cell::Cell;
  std::uint32_t load(std::memory_order order) const {
    return static_cast<std::uint32_t>(Cell::load(order));
  }
  bool compare_exchange_strong(std::uint32_t& expected, std::uint32_t desired,
                               std::memory_order success, std::memory_order failure);
  std::uint32_t fetch_add(std::uint32_t delta, std::memory_order order) {
    return static_cast<std::uint32_t>(Cell::fetch_add(delta, order));
  }
  std::uint32_t fetch_or(std::uint32_t bits, std::memory_order order);
  // It never times out, so a lost wake-up shows as a deadlock.
  void sleep_while(std::uint32_t value, std::chrono::duration<double> at_most = {});
  void wake_one();
  void wake_all();
};

// A thread that has died in `may_die_during` still unlocks it, as the system does a robust mutex.
class Lock {
 public:
  Lock();
  ~Lock();
  void lock();
  bool try_lock();
  void unlock();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// A variable that is not atomic. An execution fails if two accesses to it race.
class Plain {
 public:
  Plain();
  ~Plain();
  int read() const;
  void write(int value);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct Search {
  enum Kind { kExhaustive, kBounded, kRandom } kind;
  unsigned amount;
};
constexpr Search exhaustive() { return {Search::kExhaustive, 0}; }
constexpr Search bounded(unsigned preemptions) { return {Search::kBounded, preemptions}; }
// Each execution is seeded by its number.
constexpr Search random(unsigned executions) { return {Search::kRandom, executions}; }

// A model that is known to be wrong must fail one of its checks.
enum class Expect { kPass, kCaught };

struct Execution {
  virtual ~Execution() = default;
  virtual void thread(unsigned index) = 0;
  virtual void after() {}
};

struct Entry {
  std::string name;
  unsigned threads;
  Search search;
  Expect expect;
  std::unique_ptr<Execution> (*create)();
};

std::vector<Entry>& entries();

// Returns true, to initialise a global with.
template <class Model>
bool add(const std::string& name, std::initializer_list<Search> searches,
         Expect expect = Expect::kPass) {
  static_assert(Model::kThreads == 2 || Model::kThreads == 3);
  const auto create = []() -> std::unique_ptr<Execution> { return std::make_unique<Model>(); };
  for (const Search search : searches) {
    entries().push_back({name, Model::kThreads, search, expect, create});
  }
  return true;
}

}  // namespace model

#endif  // MVCCKIT_TESTS_MODEL_CHECKER_H_

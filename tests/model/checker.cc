// The only file that sees Relacy, and the models' main.
//
// usage: models [PART_OF_A_NAME]
//
// Bazel runs it in shards, which share the models between them.

#include "tests/model/checker.h"

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>
#include <string_view>
#include <utility>

#include "mvcckit/misuse.h"

// Last, because it makes macros of `new`, `delete`, `assert` and the memory orders.
#include <relacy/relacy.hpp>

namespace model {
namespace {

const Entry* current = nullptr;

rl::debug_info here() { return {"", __FILE__, 0}; }

rl::memory_order translate(std::memory_order order) {
  switch (order) {
    case std::memory_order::relaxed:
      return rl::mo_relaxed;
    case std::memory_order::consume:
    case std::memory_order::acquire:
      return rl::mo_acquire;
    case std::memory_order::release:
      return rl::mo_release;
    case std::memory_order::acq_rel:
      return rl::mo_acq_rel;
    case std::memory_order::seq_cst:
      break;
  }
  return rl::mo_seq_cst;
}

// What this file adds to Relacy's scheduling, for one execution.
struct Schedule {
  bool threads_running = false;
  unsigned burst = 0;
  std::optional<unsigned> may_stall;  // A thread.
  bool resumed = false;
  std::optional<unsigned> may_die;  // A thread.
  bool died = false;
  std::optional<unsigned> turn;  // The only thread that may run, after a `hand_over_after`.
  std::optional<unsigned> steps_left[3];
  bool some_thread_ended = false;
  unsigned races_to_lose = 0;
  bool is_rival = false;
  const std::function<void()>* rival = nullptr;
  rl::atomic<int> sleepers{0};
};
Schedule* schedule = nullptr;

// Wraps each atomic operation.
class Step {
 public:
  Step() {
    if (!schedule->threads_running) return;
    if (schedule->may_stall == rl::thread_index() && !schedule->resumed && choose(2) == 1) {
      schedule->burst = 0;
      schedule->sleepers.wait(rl::ctx(), false, false, here());
    }
    if (current->search.kind != Search::kRandom) return;
    take_turns();
    // Relacy's random scheduler may switch at every step, so that a thread hardly ever sleeps for
    // long enough to be lapped. Bursts of any length from 1 to 256 steps mend that.
    if (schedule->burst == 0) {
      rl::ctx().sched();
      schedule->burst = 1 + choose(1U << choose(9));
    }
    --schedule->burst;
    undisturbed_.emplace(rl::ctx());
  }

 private:
  static void take_turns() {
    const unsigned me = rl::thread_index();
    std::optional<unsigned>& left = schedule->steps_left[me];
    if (left && (*left)-- == 0) {
      left.reset();
      schedule->turn = 1 - me;
    }
    while (schedule->turn.value_or(me) != me && !schedule->some_thread_ended) rl::ctx().sched();
  }

  std::optional<rl::preemption_disabler> undisturbed_;
};

// Relacy would track the heap, and double the search at each `delete` to try reusing the address.
struct Heap : rl::context {
  static void set_tracked(bool tracked) { rl::ctx().*(&Heap::disable_alloc_) += tracked ? -1 : 1; }
};

template <rl::thread_id_t kThreads>
struct Suite : rl::test_suite<Suite<kThreads>, kThreads> {
  void before() {
    Heap::set_tracked(false);
    schedule = &own_schedule;
    execution = current->create();
    schedule->threads_running = true;
  }

  void thread(unsigned index) {
    execution->thread(index);
    schedule->some_thread_ended = true;
  }

  void after() {
    schedule->threads_running = false;
    execution->after();
    execution.reset();
    Heap::set_tracked(true);
  }

  Schedule own_schedule;
  std::unique_ptr<Execution> execution;
};

std::string describe(Search search) {
  if (search.kind == Search::kBounded) return std::to_string(search.amount) + " preemptions";
  return search.kind == Search::kRandom ? "random" : "exhaustive";
}

bool run(const Entry& entry) {
  current = &entry;
  std::ostringstream history;
  std::ostream nowhere(nullptr);
  rl::test_params params;
  params.output_stream = &history;
  params.progress_stream = &nowhere;
  params.execution_depth_limit = 20000;  // Steps, beyond which an execution is a livelock.
  params.search_type = entry.search.kind == Search::kRandom    ? rl::sched_random
                       : entry.search.kind == Search::kBounded ? rl::sched_bound
                                                               : rl::sched_full;
  params.iteration_count = params.context_bound = entry.search.amount;
  const bool clean =
      entry.threads == 2 ? rl::simulate<Suite<2>>(params) : rl::simulate<Suite<3>>(params);

  const bool ok = entry.expect == Expect::kPass
                      ? clean
                      : params.test_result == rl::test_result_user_assert_failed;
  const char* const result = clean ? "passed"
                             : ok  ? "caught"
                                   : rl::test_result_str(params.test_result);
  std::printf("| %s | %u | %s | %llu | %s%s |\n", entry.name.c_str(), entry.threads,
              describe(entry.search).c_str(),
              static_cast<unsigned long long>(params.stop_iteration), result,
              ok ? "" : ", WHICH IS WRONG");
  if (!ok) std::fputs(history.str().c_str(), stdout);
  std::fflush(stdout);
  return ok;
}

}  // namespace

std::vector<Entry>& entries() {
  static std::vector<Entry> all;
  return all;
}

void check(bool condition, const char* text, const char* file, unsigned line) {
  if (!condition) rl::ctx().fail_test(text, rl::test_result_user_assert_failed, {"", file, line});
}

std::size_t Policy::fiber_number() {
  return schedule->threads_running ? rl::thread_index() : schedule->is_rival ? 3 : 0;
}

unsigned choose(unsigned limit) { return rl::rand(limit); }

void may_stall_during(const std::function<void()>& action) {
  schedule->may_stall = rl::thread_index();
  action();
  schedule->may_stall.reset();
}

bool may_die_during(const std::function<void()>& action) {
  schedule->may_die = rl::thread_index();
  action();
  schedule->may_die.reset();
  return schedule->died;
}

void lose_races(unsigned count, const std::function<void()>& rival,
                const std::function<void()>& action) {
  schedule->races_to_lose = count;
  schedule->rival = &rival;
  action();
  schedule->races_to_lose = 0;
}

void hand_over_after(unsigned steps) { schedule->steps_left[rl::thread_index()] = steps; }

void resume() {
  schedule->resumed = true;
  schedule->sleepers.wake(rl::ctx(), 1, here());
}

struct Cell::State : rl::atomic<std::uint64_t> {
  using atomic::atomic;
};

Cell::Cell(std::uint64_t value) : state_(std::make_unique<State>(value)) {}
Cell::~Cell() = default;

std::uint64_t Cell::load(std::memory_order order) const {
  const Step step;
  return state_->load(translate(order), here());
}

void Cell::store(std::uint64_t value, std::memory_order order) {
  if (schedule->may_die && schedule->may_die == rl::thread_index()) {
    schedule->died = schedule->died || choose(2) == 1;
    if (schedule->died) return;
  }
  const Step step;
  state_->store(value, translate(order), here());
}

std::uint64_t Cell::exchange(std::uint64_t value, std::memory_order order) {
  const Step step;
  return (*state_)(here()).exchange(value, translate(order));
}

std::uint64_t Cell::fetch_add(std::uint64_t delta, std::memory_order order) {
  const Step step;
  return (*state_)(here()).fetch_add(delta, translate(order));
}

bool Cell::compare_exchange_strong(std::uint64_t& expected, std::uint64_t desired,
                                   std::memory_order success, std::memory_order failure) {
  if (const unsigned races = std::exchange(schedule->races_to_lose, 0)) {
    schedule->is_rival = true;
    (*schedule->rival)();
    schedule->is_rival = false;
    schedule->races_to_lose = races - 1;
  }
  const Step step;
  return (*state_)(here()).compare_exchange_strong(expected, desired, translate(success),
                                                   translate(failure));
}

bool Futex::compare_exchange_strong(std::uint32_t& expected, std::uint32_t desired,
                                    std::memory_order success, std::memory_order failure) {
  std::uint64_t wide = expected;
  const bool swapped = Cell::compare_exchange_strong(wide, desired, success, failure);
  expected = static_cast<std::uint32_t>(wide);
  return swapped;
}

std::uint32_t Futex::fetch_or(std::uint32_t bits, std::memory_order order) {
  const Step step;
  return static_cast<std::uint32_t>((*state_)(here()).fetch_or(bits, translate(order)));
}

void Futex::sleep_while(std::uint32_t value, std::chrono::duration<double> /*at_most*/) {
  rl::ctx().sched();
  // As in the kernel, comparing the latest value and going to sleep are one step.
  if (state_->debug_value() == value) state_->wait(rl::ctx(), false, /*spurious=*/false, here());
}

void Futex::wake_one() {
  rl::ctx().sched();
  state_->wake(rl::ctx(), 1, here());
}

void Futex::wake_all() {
  rl::ctx().sched();
  state_->wake(rl::ctx(), 3, here());
}

struct Lock::State : rl::mutex {
  int users = 0;  // That have it or wait for it.
};

Lock::Lock() : state_(std::make_unique<State>()) {}
Lock::~Lock() = default;

void Lock::lock() {
  ++state_->users;
  state_->lock(here());
}

// Relacy's own may fail for no reason, which neither of our locks does.
bool Lock::try_lock() {
  rl::ctx().sched();
  return state_->users == 0 && (lock(), true);
}

void Lock::unlock() {
  state_->unlock(here());
  --state_->users;
}

struct Plain::State {
  rl::var<int> value{0};
};

Plain::Plain() : state_(std::make_unique<State>()) {}
Plain::~Plain() = default;
int Plain::read() const { return state_->value(here()).load(); }
void Plain::write(int value) { state_->value(here()).store(value); }

}  // namespace model

// NOLINTBEGIN(concurrency-mt-unsafe): there is only one system thread.
static bool is_in_this_shard(int number) {
  const char* const shards = std::getenv("TEST_TOTAL_SHARDS");
  if (shards == nullptr) return true;
  const std::ofstream tells_bazel_that_we_shard(std::getenv("TEST_SHARD_STATUS_FILE"));
  return number % std::stoi(shards) == std::stoi(std::getenv("TEST_SHARD_INDEX"));
}
// NOLINTEND(concurrency-mt-unsafe)

int main(int argc, char** argv) {
  mvcckit::set_misuse_handler([](const char* message) { model::check(false, message, "", 0); });
  const std::string_view filter = argc > 1 ? argv[1] : "";
  if (filter == "--list") {
    for (const model::Entry& entry : model::entries()) std::puts(entry.name.c_str());
    return 0;
  }
  int matched = 0;
  int passed = 0;
  int failed = 0;
  std::puts("| model | threads | search | executions | result |\n| --- | --- | --- | --- | --- |");
  for (const model::Entry& entry : model::entries()) {
    if (entry.name.find(filter) == std::string::npos || !is_in_this_shard(matched++)) continue;
    ++(model::run(entry) ? passed : failed);
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed > 0 ? 1 : matched > 0 ? 0 : 2;
}

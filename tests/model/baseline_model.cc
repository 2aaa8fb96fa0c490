// Steps that many callers do at once: on their own, and in a fold that rewrites the baseline's
// bitmap.

#include <array>
#include <string>

#include "mvcckit/internal/commit_path/step.h"
#include "tests/model/referee.h"

namespace model::baseline_model {
namespace {

using Word = mvcckit::AtomicU64<Policy>;
using Step = mvcckit::internal::Step<Policy>;

// Step n writes n + 1 to a word, and its parity to a cell, of the pair that does not count. So a
// cell's payload comes back, which a late writer must not take for a sign that its step is still
// due.
template <bool kCountsChanges>
struct Counting : Execution {
  static constexpr unsigned kThreads = 2;
  static constexpr std::uint64_t kSteps = 5;

  void thread(unsigned index) override {
    hand_over_after(index == 0 ? choose(50) : 0);
    for (Step step(state); step.state() < kSteps; step = Step(state)) {
      check(step);
      const std::uint64_t next = step.state() + 1;
      step.raise(words[next % 2], next);
      write(step, cells[next % 2], next / 2 % 2);
      step.conclude(next);
    }
  }

  void after() override { check(Step(state)); }

  void check(const Step& step) const {
    const std::uint64_t now = step.state();
    const std::uint64_t word = mvcckit::internal::acquired(words[now % 2]);
    const std::uint32_t payload = Step::payload_of(cells[now % 2]);
    MODEL_CHECK(!step.is_due() || (word == now && payload == now / 2 % 2));
  }

  static void write(const Step& step, Word& cell, std::uint64_t payload) {
    if (kCountsChanges) return void(step.set(cell, payload));
    std::uint64_t seen = cell.load();
    if (step.is_due()) cell.compare_exchange_strong(seen, payload);
  }

  Word state;
  std::array<Word, 2> words;
  std::array<Word, 2> cells;
};

// One caller stops inside a fold, or a reader inside its copy, until both rooms have been
// rewritten. Xid 62 grows old meanwhile, and then finishes.
template <class Table>
struct SleepingThroughRewrites : Referee<Table> {
  static constexpr unsigned kThreads = 2;
  SleepingThroughRewrites() : Referee<Table>({2, 4, 62, 1}) { this->skip_to(124 + choose(6)); }

  void run(Thread& me, unsigned index) override {
    hand_over_after(index == 0 ? choose(120) : 0);
    if (index == 1) {
      this->commit(me, 36, 2);
      return this->finish(me, {old});
    }
    if (folds) this->commit(me, 3);
    this->ask_if_running(me, old);
    this->take(me, reader);
  }

  Xid old = this->begin();
  bool folds = choose(2) == 1;
  typename Table::Reader reader = *this->table_.open_reader();
};

// Three callers come to the fold that rewrites the bitmap.
template <class Table>
struct RacingToRewrite : Referee<Table> {
  static constexpr unsigned kThreads = 3;
  RacingToRewrite() : Referee<Table>({2, 4, 62, 1}) { this->skip_to(120 + choose(8)); }

  void run(Thread& me, unsigned index) override {
    this->commit(me, 5);
    if (index == 0) this->take(me, reader);
  }

  Xid old = this->begin();
  typename Table::Reader reader = *this->table_.open_reader();
};

// The one that finds the horizon's lock taken cleans up by the other's result.
struct TwoCleaners : Execution {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    if (index == 0) {
      MODEL_CHECK(old_version.read() == 0);
      snapshot.reset();
      table.advance_horizon();
    } else if (table.advance_horizon() > xid) {
      old_version.write(1);
    }
  }

  TransactionTable table{{.max_readers = 1, .max_running = 1}};
  Xid xid = *table.begin();
  TransactionTable::Reader reader = *table.open_reader();
  TransactionTable::PinnedSnapshot snapshot = reader.snapshot();
  bool has_finished = (table.finish(xid), true);
  Plain old_version;
};

template <class Table>
bool add_all(const std::string& name) {
  return add<SleepingThroughRewrites<Table>>(name + "sleeping through two rewrites",
                                             {random(600)}) &&
         add<RacingToRewrite<Table>>(name + "racing to rewrite the bitmap", {random(2000)});
}

const bool added = add<Counting<true>>("steps: a caller wakes up late", {random(20000)}) &&
                   add<Counting<false>>("wrong steps: a cell does not count its changes",
                                        {random(20000)}, Expect::kCaught) &&
                   add<TwoCleaners>("horizon: a cleaner takes another's result", {random(10000)}) &&
                   add_all<TransactionTable>("bitmap: ") && add_all<CsnTable>("csn: ");

}  // namespace
}  // namespace model::baseline_model

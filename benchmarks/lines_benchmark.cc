// Cache-line transfers for each operation, on simulated cores. These are counts from a model.

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "benchmarks/harness/harness.h"
#include "benchmarks/lines/cores.h"
#include "benchmarks/ours.h"
#include "benchmarks/rivals/queues.h"
#include "benchmarks/rivals/tables.h"

namespace bench {
namespace {

using lines::Cores;

constexpr std::size_t kWarmUp = 10000;
constexpr std::size_t kSteps = 30000;

// The mean transfers of `step(core)`, on a random core each time.
double mean(std::size_t cores, auto step) {
  Random random(1);
  std::size_t transfers = 0;
  for (std::size_t i = 0; i < kWarmUp + kSteps; ++i) {
    const std::size_t core = random.below(cores);
    const std::size_t moved = Cores::run(core, [&] { step(core); });
    if (i >= kWarmUp) transfers += moved;
  }
  return static_cast<double>(transfers) / kSteps;
}

enum Call { kBegin, kCommit, kSnapshot, kSnapshotAndLookups };

// Of xids between the bounds, which CsnTable answers from shared memory.
void look_up(const auto& snapshot, Random& rows) {
  const auto span = static_cast<std::size_t>(snapshot.xmax() - snapshot.xmin());
  for (int i = 0; i < 16; ++i) {
    benchmark::DoNotOptimize(snapshot.had_finished(snapshot.xmin() + rows.below(span)));
  }
}

// Each core has its share of the connections, and each of those makes the calls of `cycle` in turn,
// one for each step. So other cores act between a `begin` and its commit. Returns the mean for a
// whole cycle.
template <class Table>
double on_table(std::size_t cores, std::size_t count, const std::vector<Call>& cycle) {
  struct alignas(128) Connection : Table::Connection {
    using Table::Connection::Connection;
    std::size_t calls = 0;
  };
  Random rows(3);
  const auto call = [&](Connection& connection) {
    const Call next = cycle[connection.calls++ % cycle.size()];
    if (next == kBegin) return static_cast<void>(connection.begin());
    if (next == kCommit) return connection.commit();
    connection.take_snapshot();
    // The rivals look up in private memory.
    if constexpr (requires { connection.snapshot(); }) {
      if (next == kSnapshotAndLookups) look_up(connection.snapshot(), rows);
    }
    connection.drop_snapshot();
  };

  Cores::reset();
  Table table(count);
  Random random(2);
  std::vector<std::unique_ptr<Connection>> connections;
  for (std::size_t i = 0; i < count; ++i) {
    Cores::run(i % cores, [&] {
      Connection& connection = *connections.emplace_back(std::make_unique<Connection>(table, i));
      for (auto calls = cycle.size() + random.below(cycle.size()); calls > 0; --calls) {
        call(connection);
      }
    });
  }
  return static_cast<double>(cycle.size()) * mean(cores, [&](std::size_t core) {
           call(*connections[core + cores * random.below(count / cores)]);
         });
}

// Every core polls, and sends once in `period` polls; never if that is zero.
template <class Queue>
double on_queue(std::size_t cores, std::size_t period) {
  Cores::reset();
  const auto queue = std::make_unique<Queue>(cores);
  std::size_t turn = 0;
  return mean(cores, [&](std::size_t core) {
    if (++turn == period) {
      turn = 0;
      queue->publish({});
    }
    queue->drain(core, [](const rivals::Message&) {}, [] {});
  });
}

void add_model(const std::string& figure, const std::string& contender, const std::string& work,
               const auto& transfers_on) {
  for (const std::size_t cores : {2U, 32U, 80U}) {
    const auto body = [=,
                       count = std::make_shared<std::optional<double>>()](benchmark::State& state) {
      for (auto _ : state) {
        if (!*count) *count = transfers_on(cores);  // Every repetition would give the same.
      }
      state.counters[figure + ", modelled transfers"] = **count;
    };
    add(absl::StrCat(figure, "/", contender, "/", work, "/cores:", cores), body, /*iterations=*/1);
  }
}

template <class Table>
void add_table(const std::string& name) {
  const auto add_cycle = [&](const char* work, std::size_t least, const std::vector<Call>& cycle) {
    add_model("TableLines", name, work, [=](std::size_t cores) {
      return on_table<Table>(cores, std::max(least, cores), cycle);
    });
  };
  add_cycle("unchanged", 0, {kSnapshot});
  add_cycle("commit", 0, {kBegin, kCommit});
  add_cycle("transaction", 0, {kSnapshot, kBegin, kCommit});
  add_cycle("transaction_960", 960, {kSnapshot, kBegin, kCommit});
  add_cycle("with_lookups_960", 960, {kSnapshotAndLookups, kBegin, kCommit});
}

template <class Queue>
void add_queue(const std::string& name) {
  add_model("RingLines", name, "idle_poll", [](auto cores) { return on_queue<Queue>(cores, 0); });
  add_model("RingLines", name, "poll_and_send",
            [](auto cores) { return on_queue<Queue>(cores, 100); });
}

const bool registered = at_start([] {
  using enum rivals::SinvalKind;
  add_table<OurTable<mvcckit::TransactionTable<lines::Policy, lines::Lock>>>("mvcckit");
  add_table<OurTable<mvcckit::CsnTable<lines::Policy, lines::Lock>>>("csn");
  add_table<rivals::PostgresTable<Cores>>("postgres");
  add_table<rivals::InnodbTable<Cores>>("innodb");
  add_queue<OurQueue<
      mvcckit::MultiProducerRing<rivals::Message, rivals::kQueueSize, lines::Policy, lines::Lock>>>(
      "mvcckit");
  add_queue<rivals::Sinval<kSharedLock, Cores>>("shared_lock");
  add_queue<rivals::Sinval<kFlags, Cores>>("sinval");
});

}  // namespace
}  // namespace bench

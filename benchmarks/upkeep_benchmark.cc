// Calls that an engine makes now and then, whose cost grows with the number of connections, and
// what clean-up does for a long reader.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "benchmarks/harness/harness.h"
#include "examples/demo/long_readers.h"
#include "mvcckit/census.h"
#include "mvcckit/diagnosis.h"
#include "mvcckit/snapshot_import.h"
#include "mvcckit/subscriber_registry.h"
#include "mvcckit/transaction_table.h"

namespace bench::upkeep_benchmark {
namespace {

// Each connection has a transaction, a snapshot and a place in the registry.
struct Engine {
  using Table = mvcckit::TransactionTable<>;
  using Ring = mvcckit::InvalidationRing<std::uint64_t, 64>;
  using Registry = mvcckit::SubscriberRegistry<Ring>;

  explicit Engine(std::size_t connections)
      : table({.max_readers = connections + 1}), registry(connections) {
    ring.publish(std::vector<std::uint64_t>(40));
    for (std::size_t i = 0; i < connections; ++i) {
      require(table.begin().has_value(), "no xid");
      table.finish(table.begin().value());
      snapshots.push_back(readers.emplace_back(table.open_reader().value()).snapshot());
      members.push_back(registry.join(ring).value());
    }
    exported = export_snapshot(table, snapshots.back());
    census.take(table, mvcckit::kNoSsi);
  }

  Ring ring;
  Table table;
  Registry registry;
  std::vector<Table::Reader> readers;
  std::vector<Table::PinnedSnapshot> snapshots;
  std::vector<Registry::Member> members;
  std::string exported;
  mvcckit::Census census;
  Random random{1};
};

void add_call(const std::string& name, bool (*call)(Engine&)) {
  for (const std::size_t connections : {16U, 1000U}) {
    add("Upkeep/" + name + "/" + std::to_string(connections), [=](benchmark::State& state) {
      Engine engine(connections);
      for (auto _ : state) require(call(engine), "wrong answer");
      state.SetItemsProcessed(state.iterations());
    });
  }
}

// A long reader of the example store reads each of 1,000 rows, after a round of clean-up.
void add_long_read(const std::string& name, std::int64_t updates, bool takes_census) {
  const auto run = std::make_shared<std::optional<demo::LongReaders>>();
  add("LongRead/" + name + "/1000", [=](benchmark::State& state) {
    if (!*run)
      run->emplace(demo::LongReadersOptions{.updates = updates, .takes_census = takes_census});
    for (auto _ : state) require((*run)->snapshots_are_intact(), "wrong rows");
    state.SetItemsProcessed(state.iterations() * 1000);
  });
}

const bool registered = at_start([] {
  add_long_read("after_10000", 10'000, true);
  add_long_read("after_a_million", 1'000'000, true);
  add_long_read("horizon_alone", 1'000'000, false);
  add_call("horizon", [](Engine& e) { return e.table.advance_horizon() == 1; });
  add_call("census", [](Engine& e) {
    e.census.take(e.table, mvcckit::kNoSsi);
    return e.census.horizon() == 1;
  });
  add_call("needs", [](Engine& e) {
    const std::uint64_t replacer = 2 * (2 + std::uint64_t{e.random.below(e.readers.size() - 1)});
    return e.census.needs(mvcckit::CreatedBy(replacer - 2), mvcckit::ReplacedBy(replacer));
  });
  add_call("state_of", [](Engine& e) { return !mvcckit::state_of(e.table).readers.empty(); });
  add_call("open_reader", [](Engine& e) { return e.table.open_reader().has_value(); });
  add_call("import_snapshot", [](Engine& e) {
    return bool(mvcckit::import_snapshot(e.table, e.readers[0], e.exported));
  });
  add_call("running_xids", [](Engine& e) { return !mvcckit::running_xids(e.table).empty(); });
  add_call("wake_laggard", [](Engine& e) { return !e.registry.wake_laggard(e.ring, 32); });
});

}  // namespace
}  // namespace bench::upkeep_benchmark

// The loads of scaling/trials.h with no work in a transaction, at several numbers of connections.

#include <algorithm>
#include <deque>
#include <string>
#include <type_traits>
#include <vector>

#include "benchmarks/harness/harness.h"
#include "benchmarks/rivals/host.h"
#include "benchmarks/scaling/trials.h"
#include "examples/connection_array.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/transaction_table.h"

namespace bench::table_benchmark {
namespace {

template <class Trial, std::size_t... kMore>
class Race {
 public:
  Race(std::size_t connections, std::size_t threads) : trial_(threads, connections, kMore...) {}

  void run(benchmark::State& state) {
    repeat(state, [this, thread = static_cast<std::size_t>(state.thread_index())] {
      trial_.open(thread);
      trial_.close(thread);
      benchmark::ClobberMemory();
    });
  }

 private:
  Trial trial_;
};

// As Writers, but with one reader for all, so that their own state is not what misses the cache.
template <class Table>
void churn_with_one_reader(benchmark::State& state, std::size_t writers) {
  Table table({.max_readers = 1});
  auto reader = table.open_reader().value();
  std::vector<std::uint64_t> xids(writers);
  for (std::uint64_t& xid : xids) xid = table.begin().value();
  Random random(1);
  const auto step = [&] {
    std::uint64_t& xid = xids[random.below(writers)];
    table.finish(xid);
    xid = table.begin().value();
    benchmark::DoNotOptimize(reader.snapshot()->xmin());
  };
  for (std::size_t i = 0; i < 20 * writers; ++i) step();
  for (auto _ : state) step();
  state.SetItemsProcessed(state.iterations());
}

void postgres_with_one_reader(benchmark::State& state, std::size_t writers) {
  rivals::PostgresTable<> table(writers);
  std::deque<rivals::PostgresTable<>::Connection> all;
  while (all.size() < writers) all.emplace_back(table, all.size()).begin();
  Random random(1);
  for (auto _ : state) {
    auto& writer = all[random.below(writers)];
    writer.commit();
    writer.begin();
    benchmark::DoNotOptimize(all.front().take_snapshot());
    all.front().drop_snapshot();
  }
  state.SetItemsProcessed(state.iterations());
}

// Unchanged snapshots through a SnapshotCache over an engine's own table.
class CachedUnchanged {
 public:
  CachedUnchanged(std::size_t connections, std::size_t threads)
      : array_(std::max(connections, threads), 1) {}

  void run(benchmark::State& state) {
    auto cache = array_.open_cache().value();
    repeat(state, [&] { benchmark::DoNotOptimize(cache.snapshot()->xmin()); });
  }

 private:
  examples::ConnectionArray<> array_;
};

template <class Table>
void add_contender(const std::string& name) {
  for (const int writers : {16, 128, 1000})
    add_contended<Race<Writers<Table, kPlain>>>("Churn/" + name, writers);
  // A 32-bit process has no room for this many connections, and nor have these two rivals' copies.
  if (sizeof(void*) == 8 && name != "innodb" && name != "wiredtiger") {
    add_contended<Race<Writers<Table, kPlain>>>("Churn/" + name, 10'000);
  }
  add_contended<Race<Transactions<Table, kNoSnapshots>>>("Commits/" + name, 1);
  add_contended<Race<Transactions<Table, kPlain>>>("Transactions/" + name, 1);
  for (const int connections : {1, 1000}) {
    add_contended<Race<Transactions<Table, kNoWrites>>>("Unchanged/" + name, connections);
    add_contended<Race<Transactions<Table, kMostlyReads>>>("MostlyReads/" + name, connections);
  }
}

const bool registered = at_start([] {
  for_each_table<rivals::RealHost>(
      []<class Table>(const char* name, std::type_identity<Table>) { add_contender<Table>(name); });
  add_contended<CachedUnchanged>("Unchanged/cache", 1);
  using Bitmap = Writers<OurTable<mvcckit::TransactionTable<>>, kPlain>;
  for (const int writers : {16, 128, 1000}) {
    add_contended<Race<Bitmap, 1>>("Churn/mvcckit_one_long", writers);
    add_contended<Race<Bitmap, 1000>>("Churn/mvcckit_1000_long", writers);
  }
  for (const std::size_t writers : {16U, 10'000U}) {
    const std::string count = std::to_string(writers);
    add("OneReader/mvcckit/" + count, [=](benchmark::State& state) {
      churn_with_one_reader<mvcckit::TransactionTable<>>(state, writers);
    });
    add("OneReader/postgres/" + count,
        [=](benchmark::State& state) { postgres_with_one_reader(state, writers); });
    add("OneReader/csn/" + count, [=](benchmark::State& state) {
      churn_with_one_reader<mvcckit::CsnTable<>>(state, writers);
    });
  }
});

}  // namespace
}  // namespace bench::table_benchmark

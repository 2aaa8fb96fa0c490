// Commits and snapshots beside writers, each of which always has a transaction open.

#include <algorithm>
#include <memory>
#include <vector>

#include "benchmarks/harness/harness.h"
#include "benchmarks/ours.h"
#include "benchmarks/rivals/bound.h"
#include "benchmarks/rivals/innodb_table.h"
#include "benchmarks/rivals/leanstore_table.h"
#include "benchmarks/rivals/postgres_table.h"
#include "examples/connection_array.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/transaction_table.h"

namespace bench::table_benchmark {
namespace {

using Bitmap = OurTable<mvcckit::TransactionTable<>>;
using Csn = OurTable<mvcckit::CsnTable<>>;

template <class Table>
class Writers {
 public:
  // A further `old` transactions stay open from before a million commits.
  Writers(std::size_t writers, std::size_t threads, std::size_t old = 0)
      : count_(std::max(writers, threads)), table_(count_ + old) {
    for (std::size_t i = 0; i < count_ + old; ++i) {
      connections_.push_back(std::make_unique<Connection>(table_, i));
      connections_.back()->begin();
    }
    Random random(0);
    for (std::size_t i = 0; i < (old > 0 ? 1'000'000 : 20 * count_); ++i) {
      Connection& connection = *connections_[random.below(count_)];
      connection.commit();
      connection.begin();
    }
    if (old > 0) require(connections_.back()->take_snapshot() == count_ + 1, "wrong xmin");
  }

 protected:
  struct alignas(128) Connection : Table::Connection {
    using Table::Connection::Connection;
  };

  // The connections that the calling thread drives.
  std::span<const std::unique_ptr<Connection>> share(const benchmark::State& state) const {
    const auto edge = [&](int thread) {
      return count_ * static_cast<std::size_t>(thread) / static_cast<std::size_t>(state.threads());
    };
    return {connections_.data() + edge(state.thread_index()),
            connections_.data() + edge(state.thread_index() + 1)};
  }

  void on_random_connections(benchmark::State& state, auto action) const {
    const auto mine = share(state);
    Random random(static_cast<std::uint64_t>(state.thread_index()) + 1);
    repeat(state, [&] { action(*mine[random.below(mine.size())]); });
  }

 private:
  std::size_t count_;
  Table table_;
  std::vector<std::unique_ptr<Connection>> connections_;
};

// A random connection commits, begins and takes a snapshot.
template <class Table, std::size_t kOld = 0>
struct Churn : Writers<Table> {
  Churn(std::size_t writers, std::size_t threads) : Writers<Table>(writers, threads, kOld) {}

  void run(benchmark::State& state) {
    this->on_random_connections(state, [](auto& connection) {
      connection.drop_snapshot();
      connection.commit();
      connection.begin();
      benchmark::DoNotOptimize(connection.take_snapshot());
    });
  }
};

// The same, but with one reader for all writers, so that their own state is not what misses the
// cache.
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

struct PostgresWithOneReader : Writers<rivals::PostgresTable<>> {
  using Writers::Writers;

  void run(benchmark::State& state) {
    on_random_connections(state, [&reader = *share(state).front()](Connection& connection) {
      connection.commit();
      connection.begin();
      benchmark::DoNotOptimize(reader.take_snapshot());
      reader.drop_snapshot();
    });
  }
};

template <class Table>
struct Commits : Writers<Table> {
  using Writers<Table>::Writers;

  void run(benchmark::State& state) {
    this->on_random_connections(state, [](auto& connection) {
      connection.commit();
      connection.begin();
    });
  }
};

// Each thread runs one transaction after another, with no other open.
template <class Table, bool kTakesSnapshots>
class Alone {
 public:
  Alone(std::size_t connections, std::size_t threads) : table_(std::max(connections, threads)) {}

  void run(benchmark::State& state) {
    typename Table::Connection connection(table_, static_cast<std::size_t>(state.thread_index()));
    repeat(state, [&] {
      if (kTakesSnapshots) benchmark::DoNotOptimize(connection.take_snapshot());
      connection.begin();
      if (kTakesSnapshots) connection.drop_snapshot();
      connection.commit();
    });
  }

 private:
  Table table_;
};

// A random connection takes and drops a snapshot. One time in `kEvery`, if any, it commits too.
template <class Table, unsigned kEvery>
struct Snapshots : Writers<Table> {
  using Writers<Table>::Writers;

  void run(benchmark::State& state) {
    this->on_random_connections(state, [count = 0U](auto& connection) mutable {
      benchmark::DoNotOptimize(connection.take_snapshot());
      connection.drop_snapshot();
      if (kEvery == 0 || ++count != kEvery) return;
      count = 0;
      connection.commit();
      connection.begin();
    });
  }
};

// Each thread takes and drops snapshots while nothing commits.
template <class Table>
struct Unchanged : Writers<Table> {
  using Writers<Table>::Writers;

  void run(benchmark::State& state) {
    auto& connection = *this->share(state).front();
    connection.commit();  // Inside a transaction, LeanStore's algorithm would take no snapshot.
    repeat(state, [&] {
      benchmark::DoNotOptimize(connection.take_snapshot());
      connection.drop_snapshot();
    });
    connection.begin();
  }
};

// The same through a SnapshotCache over an engine's own table.
class CachedUnchanged {
 public:
  CachedUnchanged(std::size_t connections, std::size_t /*threads*/) : array_(connections, 1) {
    for (std::size_t i = 0; i < connections; ++i) array_.begin(i);
    array_.finish(connections - 1);
  }

  void run(benchmark::State& state) {
    auto cache = array_.open_cache().value();
    repeat(state, [&] { benchmark::DoNotOptimize(cache.snapshot()->xmin()); });
  }

 private:
  examples::ConnectionArray<> array_;
};

template <class Table>
void add_contender(const std::string& name) {
  for (const int writers : {16, 128, 1000}) add_contended<Churn<Table>>("Churn/" + name, writers);
  add_contended<Unchanged<Table>>("Unchanged/" + name, 1000);
}

template <class Table>
void add_alone(const std::string& name) {
  add_contended<Alone<Table, false>>("BeginFinish/" + name + "/plain", 16);
  add_contended<Alone<Table, true>>("BeginFinish/" + name + "/with_snapshot", 16);
}

// What chooses between our two tables.
template <class Table>
void add_more(const std::string& name) {
  add_contender<Table>(name);
  add_alone<Table>(name);
  // A 32-bit process has no room for this many connections.
  if (sizeof(void*) == 8) add_contended<Churn<Table>>("Churn/" + name, 10'000);
  add_contended<Commits<Table>>("Commits/" + name, 16);
  for (const int connections : {20, 1000}) {
    add_contended<Snapshots<Table, 0>>("Snapshots/" + name, connections);
    add_contended<Snapshots<Table, 10>>("NineToOne/" + name, connections);
  }
}

const bool registered = at_start([] {
  add_more<Bitmap>("mvcckit");
  add_more<Csn>("csn");
  add_more<rivals::PostgresTable<>>("postgres");
  add_contender<rivals::InnodbTable<>>("innodb");
  add_alone<rivals::Bound<>>("bound");
  add_contended<Unchanged<rivals::LeanStoreTable<>>>("Unchanged/leanstore", 1000);
  add_contended<CachedUnchanged>("Unchanged/cache", 1000);
  for (const int writers : {16, 128, 1000}) {
    add_contended<Churn<Bitmap, 1>>("Churn/mvcckit_one_long", writers);
    add_contended<Churn<Bitmap, 1000>>("Churn/mvcckit_1000_long", writers);
  }
  for (const std::size_t writers : {16U, 10'000U}) {
    const std::string count = std::to_string(writers);
    add("OneReader/mvcckit/" + count, [=](benchmark::State& state) {
      churn_with_one_reader<mvcckit::TransactionTable<>>(state, writers);
    });
    add("OneReader/postgres/" + count,
        [=](benchmark::State& state) { PostgresWithOneReader(writers, 1).run(state); });
    add("OneReader/csn/" + count, [=](benchmark::State& state) {
      churn_with_one_reader<mvcckit::CsnTable<>>(state, writers);
    });
  }
});

}  // namespace
}  // namespace bench::table_benchmark

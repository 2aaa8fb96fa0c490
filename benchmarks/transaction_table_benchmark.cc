// Taking snapshots beside writers, each of which always has a transaction open.

#include <algorithm>
#include <memory>
#include <vector>

#include "benchmarks/harness.h"
#include "benchmarks/rivals/tables.h"
#include "mvcckit/transaction_table.h"

namespace bench {
namespace {

// Our table behind the rivals' interface.
class OurTable {
  using Table = mvcckit::TransactionTable<>;

 public:
  explicit OurTable(std::size_t connections) : table_({.max_readers = connections}) {}

  class Connection {
   public:
    Connection(OurTable& table, std::size_t /*index*/)
        : table_(table.table_), reader_(table_.open_reader().value()) {}

    void begin() { xid_ = table_.begin().value(); }
    void commit() { table_.finish(xid_); }
    std::uint64_t take_snapshot() {
      snapshot_ = reader_.snapshot();
      return snapshot_->xmin();
    }
    void drop_snapshot() { snapshot_.reset(); }

   private:
    Table& table_;
    Table::Reader reader_;
    Table::PinnedSnapshot snapshot_;
    std::uint64_t xid_ = 0;
  };

 private:
  Table table_;
};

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
    const auto mine = this->share(state);
    Random random(static_cast<std::uint64_t>(state.thread_index()) + 1);
    for (auto _ : state) {
      auto& connection = *mine[random.below(mine.size())];
      connection.drop_snapshot();
      connection.commit();
      connection.begin();
      benchmark::DoNotOptimize(connection.take_snapshot());
    }
    state.SetItemsProcessed(state.iterations());
  }
};

// Each thread takes and drops snapshots while nothing commits.
template <class Table>
struct Unchanged : Writers<Table> {
  using Writers<Table>::Writers;

  void run(benchmark::State& state) {
    auto& connection = *this->share(state).front();
    for (auto _ : state) {
      benchmark::DoNotOptimize(connection.take_snapshot());
      connection.drop_snapshot();
    }
    state.SetItemsProcessed(state.iterations());
  }
};

template <class Table>
void add_contender(const std::string& name) {
  for (const int writers : {16, 128, 1000}) add_contended<Churn<Table>>("Churn/" + name, writers);
  add_contended<Unchanged<Table>>("Unchanged/" + name, 1000);
}

const bool registered = at_start([] {
  add_contender<OurTable>("mvcckit");
  add_contender<rivals::PostgresTable>("postgres");
  add_contender<rivals::InnodbTable>("innodb");
  for (const int writers : {16, 128, 1000}) {
    add_contended<Churn<OurTable, 1>>("Churn/mvcckit_one_long", writers);
    add_contended<Churn<OurTable, 1000>>("Churn/mvcckit_1000_long", writers);
  }
});

}  // namespace
}  // namespace bench

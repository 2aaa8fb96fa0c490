// Each load, for any table on any host.

#ifndef MVCCKIT_BENCHMARKS_SCALING_TRIALS_H_
#define MVCCKIT_BENCHMARKS_SCALING_TRIALS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "benchmarks/harness/basics.h"
#include "benchmarks/ours.h"
#include "benchmarks/rivals/bound.h"
#include "benchmarks/rivals/innodb_table.h"
#include "benchmarks/rivals/leanstore_table.h"
#include "benchmarks/rivals/postgres_table.h"
#include "benchmarks/rivals/wiredtiger_table.h"
#include "benchmarks/scaling/load.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/ssi.h"
#include "mvcckit/transaction_table.h"

namespace bench {

struct Mix {
  bool takes_snapshots = true;
  unsigned write_every = 1;
  unsigned horizon_every = 0;  // Never, if zero.
};

// Each thread has one connection.
template <class Table>
class Transactions : public Trial {
 public:
  Transactions(std::size_t threads, Mix mix) : mix_(mix), table_(threads) {
    for (std::size_t i = 0; i < threads; ++i)
      clients_.push_back(std::make_unique<Client>(table_, i));
  }

  void open(std::size_t thread) override {
    Client& client = *clients_[thread];
    if (++client.since_write == mix_.write_every) client.begin();
    if (mix_.takes_snapshots) client.oldest = client.take_snapshot();
  }

  void close(std::size_t thread) override {
    Client& client = *clients_[thread];
    if (mix_.takes_snapshots) client.drop_snapshot();
    if (client.since_write != mix_.write_every) return;
    client.since_write = 0;
    client.commit();
    if (mix_.horizon_every == 0 || ++client.since_horizon != mix_.horizon_every) return;
    client.since_horizon = 0;
    client.oldest = table_.advance_horizon();
  }

 private:
  struct alignas(128) Client : Table::Connection {
    using Table::Connection::Connection;
    unsigned since_write = 0;
    unsigned since_horizon = 0;
    std::uint64_t oldest = 0;
  };

  Mix mix_;
  Table table_;
  std::vector<std::unique_ptr<Client>> clients_;
};

// The threads share out 1,000 connections, each of which always has a transaction open. A thread
// looks up the xids of its own connections, so it knows the right answers.
template <class Table>
class Lookups : public Trial {
 public:
  explicit Lookups(std::size_t threads) : table_(std::max(kWriters, threads)), threads_(threads) {
    for (std::size_t i = 0; i < std::max(kWriters, threads); ++i) {
      Thread& thread = threads_[i % threads];
      thread.random = Random(i);
      thread.writers.push_back(std::make_unique<Writer>(table_, i));
      thread.writers.back()->xid = thread.writers.back()->begin();
      thread.rows.push_back({thread.writers.back()->xid, thread.writers.back().get()});
    }
    for (std::size_t i = 0; i < 10 * kWriters; ++i) commit_one(threads_[i % threads]);
  }

  void open(std::size_t index) override {
    Thread& thread = threads_[index];
    Writer& writer = commit_one(thread);
    writer.oldest = writer.take_snapshot();
    if constexpr (requires { writer.had_finished(0); }) {
      for (int i = 0; i < 16; ++i) {
        const Row& row = thread.rows[thread.random.below(thread.rows.size())];
        require(writer.had_finished(row.xid) == (row.xid != row.writer->xid), "a wrong lookup");
      }
    }
  }

  void close(std::size_t /*thread*/) override {}

 private:
  static constexpr std::size_t kWriters = 1000;

  struct alignas(128) Writer : Table::Connection {
    using Table::Connection::Connection;
    std::uint64_t xid = 0;
    std::uint64_t oldest = 0;
  };

  struct Row {
    std::uint64_t xid;
    const Writer* writer;
  };

  struct alignas(128) Thread {
    Random random{0};
    std::vector<std::unique_ptr<Writer>> writers;
    std::vector<Row> rows;  // About half are of running xids.
  };

  static Writer& commit_one(Thread& thread) {
    Writer& writer = *thread.writers[thread.random.below(thread.writers.size())];
    writer.drop_snapshot();
    writer.commit();
    writer.xid = writer.begin();
    thread.rows[thread.random.below(thread.rows.size())] = {writer.xid, &writer};
    return writer;
  }

  Table table_;
  std::vector<Thread> threads_;
};

// No two transactions touch the same key, so none may fail.
template <class Table, class Ssi>
class Serializable : public Trial {
 public:
  explicit Serializable(std::size_t threads)
      : table_({.max_readers = threads}), ssi_({.max_holders = threads}) {
    for (std::uint64_t i = 0; i < threads; ++i) {
      clients_.push_back({table_.open_reader().value(), ssi_.open_session().value(), i << 40});
    }
  }

  void open(std::size_t thread) override {
    Client& client = clients_[thread];
    const std::uint64_t key = client.key += 16;
    client.snapshot = client.session.begin({}, [&] { return client.reader.snapshot(); });
    client.session.lock_range(kRows, {key + 4, key + 8});
    client.session.add_xid(client.xid = table_.begin().value());
    for (const std::uint64_t row : {key, key + 1}) {
      client.session.lock_tuple(kRows, row);
      require(client.session.wrote(kRows, row, mvcckit::kNoPage), "a false conflict");
    }
  }

  void close(std::size_t thread) override {
    Client& client = clients_[thread];
    require(client.session.validate(), "a false conflict");
    client.snapshot.reset();
    table_.finish(client.xid);
    client.session.commit();
  }

 private:
  static constexpr mvcckit::RelationId kRows{1};

  struct alignas(128) Client {
    typename Table::Reader reader;
    typename Ssi::Session session;
    std::uint64_t key;
    std::uint64_t xid = 0;
    typename Table::PinnedSnapshot snapshot = {};
  };

  Table table_;
  Ssi ssi_;
  std::deque<Client> clients_;
};

template <class T>
Contender contender(std::string name, auto... arguments) {
  return {std::move(name), [=](std::size_t threads) -> std::unique_ptr<Trial> {
            return std::make_unique<T>(threads, arguments...);
          }};
}

template <template <class> class T, class Host>
std::vector<Contender> every_table(auto... arguments) {
  using Policy = typename Host::Policy;
  using Lock = typename Host::Lock;
  return {contender<T<OurTable<mvcckit::TransactionTable<Policy, Lock>>>>("mvcckit", arguments...),
          contender<T<OurTable<mvcckit::CsnTable<Policy, Lock>>>>("csn", arguments...),
          contender<T<OurTable<mvcckit::TransactionTable<Policy, Lock>, true>>>("with_owners",
                                                                                arguments...),
          contender<T<rivals::PostgresTable<Host>>>("postgres", arguments...),
          contender<T<rivals::InnodbTable<Host>>>("innodb", arguments...),
          contender<T<rivals::WiredTigerTable<Host>>>("wiredtiger", arguments...),
          contender<T<rivals::LeanStoreTable<Host>>>("leanstore", arguments...),
          contender<T<rivals::Bound<Host>>>("bound", arguments...)};
}

template <class Host>
std::vector<Load> loads_on() {
  using Table = mvcckit::TransactionTable<typename Host::Policy, typename Host::Lock>;
  using Ssi = mvcckit::Ssi<std::uint64_t, typename Host::Policy, typename Host::Lock>;
  return {{"transactions", "A transaction begins, takes a snapshot and commits.",
           every_table<Transactions, Host>(Mix{})},
          {"commits", "A transaction begins and commits, and takes no snapshot.",
           every_table<Transactions, Host>(Mix{.takes_snapshots = false})},
          {"mostly_reads", "A transaction takes a snapshot. One in ten also begins and commits.",
           every_table<Transactions, Host>(Mix{.write_every = 10})},
          {"lookups",
           "A random one of 1,000 open writers commits, begins, takes a snapshot and looks up 16 "
           "recent xids.",
           every_table<Lookups, Host>()},
          {"horizon", "As in `transactions`, and one in a hundred also asks for the horizon.",
           every_table<Transactions, Host>(Mix{.horizon_every = 100})},
          {"serializable",
           "A serializable transaction locks a short range, and reads and writes two keys.",
           {contender<Serializable<Table, Ssi>>("mvcckit"),
            contender<Transactions<rivals::Bound<Host>>>("bound", Mix{})}}};
}

}  // namespace bench

#endif  // MVCCKIT_BENCHMARKS_SCALING_TRIALS_H_

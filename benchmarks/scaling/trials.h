// Each load, for any table on any host. Both harnesses take their loads and rivals from here.

#ifndef MVCCKIT_BENCHMARKS_SCALING_TRIALS_H_
#define MVCCKIT_BENCHMARKS_SCALING_TRIALS_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "benchmarks/harness/basics.h"
#include "benchmarks/ours.h"
#include "benchmarks/rivals/innodb_table.h"
#include "benchmarks/rivals/leanstore_table.h"
#include "benchmarks/rivals/postgres_table.h"
#include "benchmarks/rivals/two_counters.h"
#include "benchmarks/rivals/wiredtiger_table.h"
#include "benchmarks/scaling/load.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/ssi.h"
#include "mvcckit/transaction_table.h"

namespace bench {

// Connections that the threads share out. A thread turns to a random one of its own.
template <class Client>
class Clients {
 public:
  Clients(auto& table, std::size_t count, std::size_t threads) : threads_(threads) {
    for (std::size_t i = 0; i < count; ++i) {
      Thread& thread = threads_[i % threads];
      thread.random = Random(i + 1);
      thread.current = thread.clients.emplace_back(std::make_unique<Client>(table, i)).get();
    }
  }

  Client& turn(std::size_t index) {
    Thread& thread = threads_[index];
    if (thread.clients.size() > 1)
      thread.current = thread.clients[thread.random.below(thread.clients.size())].get();
    return *thread.current;
  }

  Client& current(std::size_t thread) { return *threads_[thread].current; }
  Random& random(std::size_t thread) { return threads_[thread].random; }
  const auto& of(std::size_t thread) { return threads_[thread].clients; }

 private:
  struct alignas(128) Thread {
    Random random{0};
    Client* current = nullptr;
    std::vector<std::unique_ptr<Client>> clients;
  };

  std::vector<Thread> threads_;
};

struct Mix {
  bool takes_snapshots = true;
  unsigned write_every = 1;    // Never, if zero.
  unsigned horizon_every = 0;  // The same.
  unsigned lookups = 0;
};

// One transaction after another, while the other connections are idle. Its lookups ask about rows
// that all threads write.
template <class Table, Mix kMix>
class Transactions final : public Trial {
 public:
  explicit Transactions(std::size_t threads, std::size_t connections = 0)
      : table_(std::max(threads, connections)),
        clients_(table_, std::max(threads, connections), threads) {}

  void open(std::size_t thread) override {
    Client& client = clients_.turn(thread);
    const std::uint64_t xid =
        kMix.write_every != 0 && ++client.since_write == kMix.write_every ? client.begin() : 0;
    if (kMix.takes_snapshots) client.result = client.take_snapshot();
    if constexpr (kMix.lookups != 0 && requires { client.had_finished(0); }) {
      Random& random = clients_.random(thread);
      rows_[random.below(rows_.size())].store(xid, std::memory_order_relaxed);
      for (unsigned i = 0; i < kMix.lookups; ++i) {
        client.result +=
            client.had_finished(rows_[random.below(rows_.size())].load(std::memory_order_relaxed));
      }
      require(!client.had_finished(xid), "a wrong lookup");
    }
  }

  void close(std::size_t thread) override {
    Client& client = clients_.current(thread);
    if (kMix.takes_snapshots) client.drop_snapshot();
    if (kMix.write_every == 0 || client.since_write != kMix.write_every) return;
    client.since_write = 0;
    client.commit();
    if (kMix.horizon_every == 0 || ++client.since_horizon != kMix.horizon_every) return;
    client.since_horizon = 0;
    client.result = table_.advance_horizon();
  }

 private:
  struct alignas(128) Client : Table::Connection {
    using Table::Connection::Connection;
    unsigned since_write = 0;
    unsigned since_horizon = 0;
    std::uint64_t result = 0;
  };

  Table table_;
  Clients<Client> clients_;
  std::array<std::atomic<std::uint64_t>, 4096> rows_{};  // Each has its last writer.
};

// Each connection always has a transaction open, and in its turn commits, begins and takes a
// snapshot. A thread looks up the xids of its own connections, so it knows the right answers.
template <class Table, Mix kMix>
class Writers final : public Trial {
 public:
  // A further `old` transactions stay open from before a million commits.
  Writers(std::size_t threads, std::size_t writers, std::size_t old = 0)
      : count_(std::max(threads, writers)),
        table_(count_ + old),
        writers_(table_, count_, threads),
        rows_(threads) {
    for (std::size_t thread = 0; thread < threads; ++thread) {
      for (const auto& writer : writers_.of(thread))
        rows_[thread].push_back({writer->xid = writer->begin(), writer.get()});
    }
    while (old_.size() < old) old_.emplace_back(table_, count_ + old_.size()).begin();
    for (std::size_t i = 0; i < (old > 0 ? 1'000'000 : 20 * count_); ++i) commit_one(i % threads);
  }

  void open(std::size_t thread) override {
    Writer& writer = commit_one(thread);
    if (kMix.takes_snapshots) writer.result = writer.take_snapshot();
    if constexpr (requires { writer.had_finished(0); }) {
      for (unsigned i = 0; i != kMix.lookups; ++i) {
        const Row& row = any_row(thread);
        require(writer.had_finished(row.xid) == (row.xid != row.writer->xid), "a wrong lookup");
      }
    }
  }

  void close(std::size_t /*thread*/) override {}

 private:
  struct alignas(128) Writer : Table::Connection {
    using Table::Connection::Connection;
    std::uint64_t xid = 0;
    std::uint64_t result = 0;
  };

  struct Row {
    std::uint64_t xid;
    const Writer* writer;
  };

  Row& any_row(std::size_t thread) {
    return rows_[thread][writers_.random(thread).below(rows_[thread].size())];
  }

  Writer& commit_one(std::size_t thread) {
    Writer& writer = writers_.turn(thread);
    if (kMix.takes_snapshots) writer.drop_snapshot();
    writer.commit();
    writer.xid = writer.begin();
    if (kMix.lookups != 0) any_row(thread) = {writer.xid, &writer};
    return writer;
  }

  std::size_t count_;
  Table table_;
  Clients<Writer> writers_;
  std::deque<Writer> old_;
  std::vector<std::vector<Row>> rows_;  // For each thread. About half are of running xids.
};

// No two transactions touch the same key, so none may fail.
template <class Table, class Ssi>
class Serializable : public Trial {
 public:
  Serializable(std::size_t threads, bool has_own_clock)
      : table_({.max_readers = threads}),
        ssi_({.max_holders = threads, .table = has_own_clock ? nullptr : &table_}) {
    for (std::uint64_t i = 0; i < threads; ++i) {
      clients_.push_back({table_.open_reader().value(), ssi_.open_session().value(), i << 40});
    }
  }

  void open(std::size_t thread) override {
    Client& client = clients_[thread];
    const std::uint64_t key = client.key += 16;
    client.snapshot =
        client.session.begin({.is_in_order = true}, [&] { return client.reader.snapshot(); });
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

// Calls visit(name, std::type_identity<Table>()) for our tables, each rival, and last the
// yardstick.
template <class Host>
void for_each_table(auto visit) {
  using Policy = typename Host::Policy;
  using Lock = typename Host::Lock;
  visit("mvcckit", std::type_identity<OurTable<mvcckit::TransactionTable<Policy, Lock>>>());
  visit("csn", std::type_identity<OurTable<mvcckit::CsnTable<Policy, Lock>>>());
  visit("with_owners",
        std::type_identity<OurTable<mvcckit::TransactionTable<Policy, Lock>, true>>());
  visit("postgres", std::type_identity<rivals::PostgresTable<Host>>());
  visit("innodb", std::type_identity<rivals::InnodbTable<Host>>());
  visit("wiredtiger", std::type_identity<rivals::WiredTigerTable<Host>>());
  visit("leanstore", std::type_identity<rivals::LeanStoreTable<Host>>());
  visit("two_counters", std::type_identity<rivals::TwoCounters<Host>>());
}

template <class Table>
constexpr bool kIsOurs = false;
template <class Table, bool kNamesOwners>
constexpr bool kIsOurs<OurTable<Table, kNamesOwners>> = true;

template <class Host, template <class, Mix> class T, Mix kMix>
std::vector<Contender> every_table(auto... arguments) {
  std::vector<Contender> all;
  for_each_table<Host>([&]<class Table>(const char* name, std::type_identity<Table>) {
    all.push_back(contender<T<Table, kMix>>(name, arguments...));
    all.back().is_rival = !kIsOurs<Table> && !std::is_same_v<Table, rivals::TwoCounters<Host>>;
  });
  return all;
}

inline constexpr Mix kPlain;
inline constexpr Mix kNoSnapshots{.takes_snapshots = false};
inline constexpr Mix kNoWrites{.write_every = 0};
inline constexpr Mix kMostlyReads{.write_every = 10};
inline constexpr Mix kLookups{.lookups = 16};

template <class Host>
std::vector<Load> loads_on() {
  using Table = mvcckit::TransactionTable<typename Host::Policy, typename Host::Lock>;
  using Ssi = mvcckit::Ssi<std::uint64_t, typename Host::Policy>;
  return {{"transactions", "A transaction begins, takes a snapshot and commits.",
           every_table<Host, Transactions, kPlain>()},
          {"commits", "A transaction begins and commits, and takes no snapshot.",
           every_table<Host, Transactions, kNoSnapshots>()},
          {"mostly_reads", "A transaction takes a snapshot. One in ten also begins and commits.",
           every_table<Host, Transactions, kMostlyReads>()},
          {"own_rows",
           "A random one of 1,000 open writers commits, begins, takes a snapshot and looks up 16 "
           "recent xids of its own thread.",
           every_table<Host, Writers, kLookups>(std::size_t{1000})},
          {"shared_rows",
           "As in `transactions`, and it writes one of 4,096 shared rows and looks up the last "
           "writers of 16.",
           every_table<Host, Transactions, kLookups>()},
          {"horizon", "As in `transactions`, and one in a hundred also asks for the horizon.",
           every_table<Host, Transactions, Mix{.horizon_every = 100}>()},
          {"serializable",
           "A serializable transaction locks a short range, and reads and writes two keys.",
           {contender<Serializable<Table, Ssi>>("mvcckit", false),
            contender<Serializable<Table, Ssi>>("own_clock", true),
            contender<Transactions<rivals::TwoCounters<Host>, kPlain>>("two_counters")}}};
}

}  // namespace bench

#endif  // MVCCKIT_BENCHMARKS_SCALING_TRIALS_H_

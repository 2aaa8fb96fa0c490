// Whole transactions on the example store's rows, with one part at a time swapped for PostgreSQL's.
//
// Each thread has tables of its own, as each client has a branch in TPC-B. So threads share only
// the parts under test, and not the store's latches.

#include <algorithm>
#include <chrono>
#include <deque>
#include <string>
#include <vector>

#include "benchmarks/harness/harness.h"
#include "benchmarks/rivals/bare_store.h"
#include "benchmarks/rivals/store_parts.h"

namespace bench::transaction_benchmark {
namespace {

using store::Key;

constexpr Key kAccounts = 1000;
constexpr Key kTellers = 10;
constexpr Key kScanned = 256;

template <class Transactions>
class Bank {
 protected:
  using Store = rivals::BareStore<Transactions>;
  using Transaction = typename Store::Transaction;

  // One thread's connection. It looks its tables up in each transaction, as an engine would.
  struct alignas(128) Client {
    Transaction begin() {
      use();
      return Transaction(connection);
    }

    void use() const {
      if constexpr (requires { Transactions::slot; }) Transactions::slot = index;
    }

    std::size_t index;
    typename Store::Connection connection;
    std::string accounts = "accounts" + std::to_string(index);
    std::string tellers = "tellers" + std::to_string(index);  // The branch is the last row.
    std::string history = "history" + std::to_string(index);
    Random random{index + 1};
    Key transfers = 0;
  };

  // The first `threads` clients have tables.
  Bank(std::size_t connections, std::size_t threads) : store_({.max_readers = connections}) {
    for (std::size_t i = 0; i < connections; ++i)
      clients_.push_back({i, typename Store::Connection(store_)});
    for (std::size_t i = 0; i < threads; ++i) {
      create(clients_[i], clients_[i].accounts, kAccounts);
      create(clients_[i], clients_[i].tellers, kTellers + 1);
      create(clients_[i], clients_[i].history, 0);
    }
  }

  // Times `transact` as a whole, and then each of `samples` more calls.
  void measure(benchmark::State& state, std::size_t samples, auto transact) {
    using Clock = std::chrono::steady_clock;
    Client& client = clients_[static_cast<std::size_t>(state.thread_index())];
    transact(client);  // Fills the catalog cache.
    repeat(state, [&] { transact(client); });

    std::vector<Clock::duration> times(samples);
    Clock::time_point last = Clock::now();
    for (Clock::duration& time : times) {
      transact(client);
      const Clock::time_point before = std::exchange(last, Clock::now());
      time = last - before;
    }
    std::ranges::sort(times);
    for (const auto& [name, rank] :
         {std::pair(" median", 500U), {" p99", 990U}, {" p99.9", 999U}}) {
      const std::chrono::duration<double, std::nano> time = times[samples * rank / 1000];
      state.counters[std::string("Store") + name + ", ns"] = {time.count(),
                                                              benchmark::Counter::kAvgThreads};
    }
  }

  Store store_;
  std::deque<Client> clients_;

 private:
  static void create(Client& client, const std::string& name, Key rows) {
    Transaction transaction = client.begin();
    auto& table = transaction.create(name);
    for (Key key = 0; key < rows; ++key) transaction.put(table, key, 1);
    transaction.commit();
  }
};

enum class Mix { kSnapshotOnly, kSelectOnly, kTpcB, kNineToOne };
constexpr const char* kMixNames[] = {"snapshot_only", "select_only", "tpcb", "nine_to_one"};

// The connections that no thread uses are idle.
template <class Transactions, Mix kMix>
class Pgbench : Bank<Transactions> {
  using Client = typename Pgbench::Client;

 public:
  Pgbench(std::size_t connections, std::size_t threads)
      : Bank<Transactions>(std::max(connections, threads), threads) {}

  void run(benchmark::State& state) {
    this->measure(state, 5000, [turn = 0U](Client& client) mutable {
      if (kMix == Mix::kSnapshotOnly) return snapshot_only(client);
      const bool writes = kMix == Mix::kTpcB || (kMix == Mix::kNineToOne && ++turn % 10 == 0);
      writes ? tpcb(client) : select(client);
    });
  }

 private:
  static void snapshot_only(Client& client) {
    auto transaction = client.begin();
    transaction.commit();
  }

  static void select(Client& client) {
    auto transaction = client.begin();
    auto& accounts = transaction.table(client.accounts);
    require(transaction.get(accounts, client.random.below(kAccounts)) >= 1, "no account");
    transaction.commit();
  }

  static void tpcb(Client& client) {
    auto transaction = client.begin();
    const auto add_one = [&](const std::string& name, Key key) {
      auto& table = transaction.table(name);
      const store::Value sum = transaction.get(table, key).value() + 1;
      transaction.put(table, key, sum);
      return sum;
    };
    const Key account = client.random.below(kAccounts);
    add_one(client.accounts, account);
    transaction.get(transaction.table(client.accounts), account).value();
    add_one(client.tellers, client.random.below(kTellers));
    require(add_one(client.tellers, kTellers) == ++client.transfers + 1, "a lost update");
    transaction.put(transaction.table(client.history), client.transfers, account);
    transaction.commit();
  }
};

// Each thread scans rows that were committed at random times while the writers began, five commits
// to a writer. The writers hold their transactions open, each with a row of its own.
template <class Transactions>
class ScanBesideWriters : Bank<Transactions> {
 public:
  ScanBesideWriters(std::size_t writers, std::size_t threads)
      : Bank<Transactions>(threads + writers, threads), threads_(threads) {
    auto& first = this->clients_.front();
    auto lookup = first.begin();
    auto& history = lookup.table(first.history);
    std::vector<store::Rows<Key, store::Value>*> scanned;
    for (std::size_t i = 0; i < threads; ++i) {
      scanned.push_back(&lookup.table(this->clients_[i].accounts));
    }
    lookup.commit();
    std::vector<std::vector<Key>> keys_of_commit(5 * writers);
    for (Key key = 0; key < kScanned; ++key) {
      keys_of_commit[first.random.below(keys_of_commit.size())].push_back(key);
    }
    for (std::size_t i = 0; i < keys_of_commit.size(); ++i) {
      if (i % 5 == 0) {
        auto& writer = this->clients_[threads + i / 5];
        writer.use();
        open_.emplace_back(writer.connection).put(history, Key(i), 0);
      }
      auto transaction = first.begin();
      transaction.put(history, -1, 0);
      for (auto* const table : scanned) {
        for (const Key key : keys_of_commit[i]) transaction.put(*table, key, 2);
      }
      transaction.commit();
    }
  }

  ~ScanBesideWriters() {
    for (std::size_t i = 0; i < open_.size(); ++i) {
      this->clients_[threads_ + i].use();
      open_[i].commit();
    }
  }

  void run(benchmark::State& state) {
    this->measure(state, 2000, [this](auto& client) {
      auto transaction = client.begin();
      auto& table = transaction.table(client.accounts);
      store::Value sum = 0;
      for (const auto& [key, value] : transaction.scan(table, 0, kScanned)) sum += value;
      require(sum == 2 * kScanned, "wrong sum");
      transaction.commit();
    });
  }

 private:
  std::size_t threads_;
  std::deque<typename ScanBesideWriters::Transaction> open_;
};

template <class Transactions, Mix kMix>
void add_mix(const std::string& contender) {
  for (const int connections : {16, 1000}) {
    add_contended<Pgbench<Transactions, kMix>>(
        "Store/" + contender + "/" + kMixNames[static_cast<int>(kMix)], connections);
  }
}

template <class Transactions>
void add_contender(const std::string& name) {
  add_mix<Transactions, Mix::kSnapshotOnly>(name);
  add_mix<Transactions, Mix::kSelectOnly>(name);
  add_mix<Transactions, Mix::kTpcB>(name);
  add_mix<Transactions, Mix::kNineToOne>(name);
  for (const int writers : {16, 128, 1000}) {
    add_contended<ScanBesideWriters<Transactions>>("Store/" + name + "/scan", writers);
  }
}

const bool registered = at_start([] {
  add_contender<mvcckit::TransactionTable<>>("mvcckit");
  add_contender<mvcckit::CsnTable<>>("csn");
  add_contender<rivals::ArrayTable<rivals::BitmapSnapshot>>("their_table");
  add_contender<rivals::ScanningTable>("their_set");
  add_contender<rivals::WithSinval<mvcckit::TransactionTable<>>>("their_ring");
  add_contender<rivals::WithSinval<rivals::ArrayTable<rivals::ScannedSnapshot>>>("all_theirs");
});

}  // namespace
}  // namespace bench::transaction_benchmark

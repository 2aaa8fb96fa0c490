// One process of the crash test: a replica of the durable example, which runs a bank once it has
// been promoted. It exits with a message if a check fails, and otherwise runs until it is killed.

#ifndef MVCCKIT_TESTS_LOG_CRASH_NODE_H_
#define MVCCKIT_TESTS_LOG_CRASH_NODE_H_

#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <random>
#include <thread>
#include <vector>

#include "examples/durable/database.h"

namespace mvcckit {

inline constexpr std::size_t kWriters = 3;

// What one snapshot showed. Each writer counts its commits in two rows of its own.
struct Sighting {
  std::array<store::Value, kWriters> commits;
  Csn csn;
};

// What the processes remember across crashes, as clients would.
struct Witness {
  std::atomic<pid_t> primary;
  std::atomic<store::Xid>
      first_free_xid;  // After every xid that was on disk at the last promotion.
  std::array<std::atomic<store::Value>, kWriters> acknowledged;
  std::array<std::atomic<store::Xid>, kWriters> prepared;  // Acknowledged, and not yet decided.
  std::atomic<std::uint64_t> highest_csn;
  std::atomic<std::uint64_t> recovered;
  std::atomic<std::uint64_t> laggards;  // Replicas that had to start again.
  std::atomic<std::uint64_t> replayed;  // Records, by replicas that had not been promoted.
};

template <class Queue>
class CrashNode {
  using Connection = typename durable::Database<Queue>::Connection;
  using Transaction = typename durable::Database<Queue>::Transaction;
  static constexpr store::Key kAccounts = 20;

 public:
  CrashNode(const std::filesystem::path& directory, Witness& witness, int sightings, unsigned seed)
      : database_(directory), witness_(witness), sightings_(sightings), seed_(seed) {}

  // It throws LostRecords if it falls behind the log that the primary keeps.
  [[noreturn]] void run(bool saves_checkpoints) {
    Connection connection = database_.connect();
    while (witness_.primary != getpid()) {
      if (!database_.replay_one()) {
        rest(200);
        continue;
      }
      ++witness_.replayed;
      look(connection);
    }
    Transaction open(connection, store::Level::kRepeatableRead);
    const Sighting before = look(open);
    auto in_doubt = database_.promote();
    require(look(open).commits == before.commits, "a promotion has changed an open snapshot");
    open.abort();
    decide(connection, in_doubt);

    const Sighting first = look(connection);
    for (std::size_t writer = 0; writer < kWriters; ++writer) {
      require(first.commits[writer] >= witness_.acknowledged[writer],
              "an acknowledged commit is lost");
    }
    for (std::size_t writer = 0; writer < kWriters; ++writer) {
      std::thread([this, writer, csn = witness_.highest_csn.load()] {
        write(writer, Csn{csn});
      }).detach();
    }
    for (;; rest(5000)) {
      database_.clean_up();
      if (saves_checkpoints) database_.save_checkpoint(/*kept=*/16 << 10);
    }
  }

 private:
  static void require(bool condition, const char* fault) {
    if (condition) return;
    std::fprintf(stderr, "crashtest: %s\n", fault);
    _exit(1);
  }

  static void rest(int microseconds) {
    std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
  }

  static store::Key counter(std::size_t writer, int copy) {
    return kAccounts + 2 * static_cast<store::Key>(writer) + copy;
  }

  store::Value get(Transaction& transaction, store::Key key) {
    return transaction.get(database_.table(), key).value_or(0);
  }

  void add(Transaction& transaction, store::Key key, store::Value amount) {
    if (transaction.is_open())
      transaction.put(database_.table(), key, get(transaction, key) + amount);
  }

  Sighting look(Connection& connection) {
    Transaction transaction(connection, store::Level::kRepeatableRead);
    return look(transaction);
  }

  Sighting look(Transaction& transaction) {
    store::Value money = 0;
    for (store::Key key = 0; key < kAccounts; ++key) money += get(transaction, key);
    require(money == 0, "money was made or lost");
    Sighting seen{{}, transaction.snapshot().csn()};
    for (std::size_t writer = 0; writer < kWriters; ++writer) {
      seen.commits[writer] = get(transaction, counter(writer, 0));
      require(seen.commits[writer] == get(transaction, counter(writer, 1)),
              "half a transaction shows");
    }
    require(::write(sightings_, &seen, sizeof(seen)) == sizeof(seen), "the supervisor has gone");
    return seen;
  }

  void decide(Connection& connection, const std::vector<durable::Record>& in_doubt) {
    for (std::atomic<store::Xid>& xid : witness_.prepared) {
      const auto is_it = [&](auto& each) { return each.xids.front() == xid; };
      require(xid == 0 || std::ranges::any_of(in_doubt, is_it), "an acknowledged prepare is lost");
      xid = 0;
    }
    for (const durable::Record& each : in_doubt) {
      Transaction found = database_.recover(connection, each);
      if (++witness_.recovered % 2 == 0) {
        database_.abort_prepared(found);
      } else {
        require(database_.commit(found), "a prepared transaction was refused");
      }
    }
  }

  [[noreturn]] void write(std::size_t writer, Csn highest_before) {
    std::mt19937 random(seed_ + static_cast<unsigned>(writer));
    const auto account = [&] { return static_cast<store::Key>(random() % kAccounts); };
    for (Connection connection = database_.connect();; look(connection)) {
      Transaction transaction(connection, store::Level::kSerializable);
      const store::Value count = get(transaction, counter(writer, 0)) + 1;
      add(transaction, counter(writer, 0), 1);
      add(transaction, account(), -10);
      if (transaction.is_open()) static_cast<void>(transaction.savepoint());
      add(transaction, account(), 10);
      add(transaction, counter(writer, 1), 1);
      if (!transaction.is_open() || random() % 8 == 0) continue;
      const store::Xid xid = transaction.xids().front();
      require(xid >= witness_.first_free_xid, "an xid on disk is used again");

      if (random() % 4 == 0) {
        if (!database_.prepare(transaction)) continue;
        witness_.prepared[writer] = xid;
        rest(500);
        witness_.prepared[writer] = 0;
        if (random() % 4 == 0) {
          database_.abort_prepared(transaction);
          continue;
        }
      }
      if (!database_.commit(transaction)) continue;
      witness_.acknowledged[writer] = count;
      require(transaction.csn() > highest_before, "a CSN on disk is used again");
    }
  }

  durable::Database<Queue> database_;
  Witness& witness_;
  int sightings_;  // A pipe to the supervisor.
  unsigned seed_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_LOG_CRASH_NODE_H_

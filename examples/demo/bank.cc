#include "examples/demo/bank.h"

#include <atomic>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "examples/store/store.h"

namespace demo {
namespace {

using store::Key;
using store::Level;
using store::Status;
using store::Value;
using namespace std::chrono_literals;

constexpr Key kAccounts = 1000;
constexpr Value kOpeningBalance = 100;
constexpr unsigned kTellers = 4;

template <class Transactions>
class Bank {
  using Connection = store::Connection<Transactions>;
  using Transaction = store::Transaction<Transactions>;

 public:
  BankResult run(std::chrono::milliseconds duration) {
    Connection connection = store_.connect().value();
    open_accounts(connection);
    {
      std::vector<std::jthread> staff;
      for (unsigned teller = 0; teller < kTellers; ++teller) {
        staff.push_back(repeat(0ms, [this, random = std::minstd_rand(teller + 1)](
                                        Connection& c) mutable { transfer(c, random); }));
      }
      staff.push_back(repeat(1ms, [this](Connection& c) { audit(c); }));
      staff.push_back(repeat(2ms, [this](Connection& c) { extend_overdraft(c); }));
      staff.push_back(
          repeat(5ms, [this](Connection&) { add(result_.versions_reclaimed, store_.clean_up()); }));
      std::this_thread::sleep_for(duration);
    }
    audit(connection);
    return result_;
  }

 private:
  void add(std::uint64_t& counter, std::uint64_t amount = 1) {
    const std::lock_guard guard(result_lock_);
    counter += amount;
  }

  // A thread that does `job` on a connection of its own until it is stopped, and at least once.
  template <class Job>
  std::jthread repeat(std::chrono::milliseconds pause, Job job) {
    return std::jthread([this, pause, job](const std::stop_token& stop) mutable {
      Connection connection = store_.connect().value();
      do {
        job(connection);
        std::this_thread::sleep_for(pause);
      } while (!stop.stop_requested());
    });
  }

  void open_accounts(Connection& connection) {
    connection.define_table(name_, 0);
    const store::Table accounts = connection.table(name_).value();
    Transaction transaction(connection, Level::kReadCommitted);
    for (Key key = 0; key < kAccounts; ++key) transaction.put(accounts, key, kOpeningBalance);
    transaction.commit();
  }

  void transfer(Connection& connection, std::minstd_rand& random) {
    std::uniform_int_distribution<Key> any_account(0, kAccounts - 1);
    const Value amount = std::uniform_int_distribution<Value>(1, 20)(random);

    const Value promised = overdraft_limit_.load();
    const store::Table accounts = connection.table(name_).value();
    if (accounts.minimum > promised) add(result_.stale_schemas);

    Transaction transaction(connection, Level::kRepeatableRead);
    for (const Value change : {-amount, amount}) {
      const Key key = any_account(random);
      const Value balance = transaction.get(accounts, key).value();
      const Status status = transaction.put(accounts, key, balance + change);
      if (status == Status::kConflict) add(result_.conflicts);
      if (status != Status::kOk) return;
    }
    transaction.commit();
    add(result_.transfers);
  }

  // Reads in several statements, so that transfers and clean-up run in between.
  void audit(Connection& connection) {
    const store::Table accounts = connection.table(name_).value();
    Transaction transaction(connection, Level::kRepeatableRead);
    Value total = 0;
    for (Key low = 0; low < kAccounts; low += 250) {
      for (const auto& row : transaction.scan(accounts, low, low + 250)) total += row.second;
      std::this_thread::sleep_for(1ms);
    }
    add(result_.audits);
    if (total != kAccounts * kOpeningBalance) add(result_.wrong_audits);
  }

  void extend_overdraft(Connection& connection) {
    const Value limit = overdraft_limit_.load() - 1;
    if (connection.define_table(name_, limit) != Status::kOk) return;
    overdraft_limit_.store(limit);
    add(result_.schema_changes);
  }

  const std::string name_ = "accounts";
  store::Store<Transactions> store_;
  std::atomic<Value> overdraft_limit_ = 0;  // The last one committed. It only falls.
  mvcckit::DefaultLock result_lock_;
  BankResult result_;
};

}  // namespace

template <class Transactions>
BankResult run_bank(std::chrono::milliseconds duration) {
  return Bank<Transactions>().run(duration);
}

template BankResult run_bank<mvcckit::TransactionTable<>>(std::chrono::milliseconds);
template BankResult run_bank<mvcckit::CsnTable<>>(std::chrono::milliseconds);

}  // namespace demo

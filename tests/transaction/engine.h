// The least engine on a manager. Its rows have no values, so a read gives the xid of the version
// that it sees.

#ifndef MVCCKIT_TESTS_TRANSACTION_ENGINE_H_
#define MVCCKIT_TESTS_TRANSACTION_ENGINE_H_

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <ranges>
#include <vector>

#include "gtest/gtest.h"
#include "mvcckit/commit_log.h"
#include "mvcckit/commit_queue.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/ssi.h"
#include "mvcckit/transaction_table.h"

namespace mvcckit::transaction_tests {

using Xid = std::uint64_t;
using Xids = std::vector<Xid>;
using enum Isolation;

inline constexpr RelationId kRows{1};
inline constexpr std::chrono::seconds kNoWait{0};

using Plain = TransactionManager<TransactionTable<>, Ssi<int>>;
using Whole = TransactionManager<CsnTable<>, CommitLog<>, Ssi<int>, CommitQueue<>>;

template <class Manager = Plain>
struct Engine {
  using Transaction = typename Manager::Transaction;

  struct Version {
    Xid xid;
    std::uint32_t step;
  };

  explicit Engine(const typename Manager::Options& options = {}) : manager(options) {}

  typename Manager::Connection& connection(std::size_t index) {
    while (connections.size() <= index) connections.push_back(manager.connect().value());
    return connections[index];
  }

  void remove(Xid xid, std::uint32_t step) {
    EXPECT_TRUE(table.is_running(xid));
    const std::lock_guard guard(latch);
    if (step == 0) undone.push_back(xid);
    for (auto& [key, chain] : rows) {
      std::erase_if(chain, [=](const Version& one) { return one.xid == xid && one.step >= step; });
    }
  }

  auto undo() {
    return [this](Xid xid) { remove(xid, 0); };
  }

  Transaction begin(std::size_t index, Isolation isolation = kSerializable,
                    const TransactionOptions& options = {}) {
    return {connection(index), isolation, undo(), options};
  }

  // As one statement of its own would, it sees all of the transaction's writes.
  Xid read(auto& transaction, int key) {
    transaction.lock_tuple(kRows, key);
    const std::lock_guard guard(latch);
    for (const Version& version : std::views::reverse(rows[key])) {
      if (transaction.sees(version.xid, kRows, key)) return version.xid;
    }
    return 0;
  }

  WriteStatus put(Transaction& transaction, int key) {
    return transaction.write(kRows, key, kNoPage, [&](Xid xid) {
      const std::lock_guard guard(latch);
      const auto is_free = [&](const Version& version) {
        return transaction.may_overwrite(version.xid);
      };
      if (!std::ranges::all_of(rows[key], is_free)) return false;
      rows[key].push_back({xid, transaction.step()});
      return true;
    });
  }

  bool write(Transaction& transaction, int key) {
    return put(transaction, key) == WriteStatus::kOk;
  }

  void log_checkpoint() {
    manager.log_checkpoint_if_due([](const LogCheckpoint& /*checkpoint*/) { return true; });
  }

  // The commit record ends at `lsn`.
  Result<> enqueue(Transaction& transaction, std::uint64_t lsn) {
    log_checkpoint();
    return transaction.enqueue(Lsn{lsn - 1}, 1, [] { return true; });
  }

  // Nothing runs, and no snapshot or lock is held.
  bool is_at_rest() {
    return table.advance_horizon() == table.next_xid() && manager.ssi().sweep() == 0;
  }

  Manager manager;
  decltype(manager.table()) table = manager.table();
  std::deque<typename Manager::Connection> connections;
  std::mutex latch;  // Guards these two.
  std::map<int, std::vector<Version>> rows;
  Xids undone;
};

}  // namespace mvcckit::transaction_tests

#endif  // MVCCKIT_TESTS_TRANSACTION_ENGINE_H_

// A writer waits for the transaction that has written its row, unless that would be a deadlock.

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <future>
#include <mutex>

#include "examples/tutorial/check.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/transaction_table.h"

using Manager = mvcckit::TransactionManager<mvcckit::TransactionTable<>>;
using Transaction = Manager::Transaction;
using Xid = std::uint64_t;
using mvcckit::WaitStatus;
using mvcckit::WriteStatus;

// It has only the xid of its newest version.
struct Row {
  std::mutex latch;
  Xid xid = 0;
};

// Returns false if the transaction must abort.
bool update(Transaction& transaction, Row& row) {
  const auto install = [&](Xid xid) {
    const std::lock_guard guard(row.latch);
    if (!transaction.may_overwrite(row.xid)) return false;
    row.xid = xid;
    return true;
  };
  while (transaction.write(install) == WriteStatus::kDeclined) {
    if (transaction.wait_for_writer(std::chrono::minutes(1)) != WaitStatus::kAborted) return false;
  }
  return transaction.failure() == WriteStatus::kOk;
}

int main() {
  Manager manager;
  std::array<Row, 2> rows;
  const auto undo = [&](Xid xid) {
    for (Row& row : rows) {
      const std::lock_guard guard(row.latch);
      if (row.xid == xid) row.xid = 0;
    }
  };
  auto one = manager.connect().value(), two = manager.connect().value();
  Transaction first(one, mvcckit::Isolation::kRepeatableRead, undo);
  Transaction second(two, mvcckit::Isolation::kRepeatableRead, undo);
  CHECK(update(first, rows[0]) && update(second, rows[1]));

  // Each wants the other's row. A transaction whose write has failed aborts at `commit`.
  const auto finish = [&](Transaction& transaction, Row& row) {
    const bool has_the_row = update(transaction, row);
    CHECK(transaction.commit() == has_the_row);
    return has_the_row;
  };
  auto other = std::async(std::launch::async, finish, std::ref(first), std::ref(rows[1]));
  const bool has_committed = finish(second, rows[0]);
  CHECK(!(other.get() && has_committed));
}

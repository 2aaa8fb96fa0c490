// An insert from a select that ends, a savepoint for each statement, and an idle client's timeout.

#include <cstdint>
#include <list>

#include "examples/tutorial/check.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/transaction_table.h"

using Manager = mvcckit::TransactionManager<mvcckit::TransactionTable<>>;
using Xid = std::uint64_t;

struct Row {
  Xid xid;
  std::uint32_t step;
};

// INSERT INTO t SELECT * FROM t. The scan meets the new rows, and does not see them.
bool copy_rows(Manager::Transaction& transaction, std::list<Row>& rows) {
  const auto insert = [&](Xid xid) { return rows.push_back({xid, transaction.step()}), true; };
  for (const Row& row : rows) {
    if (!transaction.sees({row.xid, row.step})) continue;
    if (transaction.write(insert) != mvcckit::WriteStatus::kOk) return false;
  }
  return true;
}

// Runs one statement, which fails alone. Returns false if the transaction has been terminated.
bool run(Manager::Transaction& transaction, auto statement) {
  if (!transaction.begin_statement()) return false;
  const mvcckit::Savepoint before = transaction.savepoint();
  if (!statement()) transaction.roll_back_to(before);
  transaction.release(before);
  transaction.end_statement();
  return true;
}

int main() {
  Manager manager;
  std::list<Row> rows{{0, 0}};
  const auto undo = [&](Xid xid, std::uint32_t step) {
    std::erase_if(rows, [=](const Row& row) { return row.xid == xid && row.step >= step; });
  };
  auto connection = manager.connect().value();
  Manager::Transaction transaction(connection, mvcckit::Isolation::kReadCommitted, undo);
  const auto copy = [&] { return copy_rows(transaction, rows); };
  CHECK(run(transaction, copy) && run(transaction, copy) && rows.size() == 4);
  CHECK(run(transaction, [&] { return copy() && rows.size() <= 5; }) && rows.size() == 4);

  // A monitor does this from any thread or process, once the client has been silent for too long.
  CHECK(manager.terminate(connection.id(), undo) == mvcckit::Termination::kEnded);
  CHECK(rows.size() == 1 && !run(transaction, copy));
}

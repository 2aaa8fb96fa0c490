// A cleaner keeps only the versions that a long report and the present still see.

#include <cstdint>
#include <vector>

#include "examples/tutorial/check.h"
#include "mvcckit/census.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/transaction_table.h"

using Manager = mvcckit::TransactionManager<mvcckit::TransactionTable<>>;
using Xid = std::uint64_t;
using Row = std::vector<Xid>;  // The xid that wrote each version, oldest first.

void clean_up(mvcckit::Census& census, Manager& manager, Row& row) {
  census.take(manager);  // Once for a round, however many rows there are.

  const auto describe = [](Xid xid) {
    return mvcckit::RowVersion{xid, /*is_delete=*/false, /*is_aborted=*/false};
  };
  Row kept;  // Latch the row from here until it is replaced.
  census.decide(row, describe, [&](Xid xid, bool stays) {
    if (stays) kept.push_back(xid);
  });
  row = kept;
}

int main() {
  Manager manager;
  Row row;
  auto writer = manager.connect().value(), reader = manager.connect().value();
  const auto undo = [&](Xid xid) { std::erase(row, xid); };
  const auto update = [&] {
    Manager::Transaction transaction(writer, mvcckit::Isolation::kRepeatableRead, undo);
    const auto install = [&](Xid xid) { return row.push_back(xid), true; };
    CHECK(transaction.write(install) == mvcckit::WriteStatus::kOk && transaction.commit());
  };
  update();
  Manager::Transaction report(reader, mvcckit::Isolation::kRepeatableRead, undo);
  for (int i = 0; i < 1000; ++i) update();

  mvcckit::Census census;
  clean_up(census, manager, row);
  CHECK(row.size() == 2 && report.sees(row.front()));
  CHECK(report.commit());
  clean_up(census, manager, row);
  CHECK(row.size() == 1);
}

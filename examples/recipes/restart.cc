// A small serializable engine that shuts down with a prepared transaction, and restarts.

#include <cstdint>
#include <string>
#include <vector>

#include "examples/tutorial/check.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/ssi.h"
#include "mvcckit/transaction_table.h"

using Manager = mvcckit::TransactionManager<mvcckit::TransactionTable<>, mvcckit::Ssi<int>>;
using Transaction = Manager::Transaction;
using Xid = std::uint64_t;

// What the engine has on disk. It has one row, whose versions are only their creators' xids.
struct Disk {
  std::vector<Xid> versions;
  Xid next_xid = 1;
  std::vector<Xid> prepared_xids;
  std::string prepared_record;
};

int main() {
  Disk disk;
  const auto undo = [&](Xid xid) { std::erase(disk.versions, xid); };
  const auto install = [&](Xid xid) { return disk.versions.push_back(xid), true; };
  {
    Manager manager;
    auto connection = manager.connect().value();
    Transaction transaction(connection, mvcckit::Isolation::kSerializable, undo);
    CHECK(transaction.write(mvcckit::RelationId{1}, install) == mvcckit::WriteStatus::kOk);
    CHECK(transaction.prepare());
    disk.prepared_xids.assign(transaction.xids().begin(), transaction.xids().end());
    disk.prepared_record = transaction.prepared_record().value();
    disk.next_xid = manager.table().next_xid();
  }

  const auto options =
      mvcckit::checked({.first_xid = disk.next_xid, .in_doubt = disk.prepared_xids});
  CHECK(options.has_value());  // Damaged values give an error here.
  Manager manager({.table = *options});
  auto connection = manager.connect().value();
  auto transaction = Transaction::recover(connection, disk.prepared_record, undo);
  CHECK(transaction && transaction->commit());
  CHECK(manager.table().open_reader()->snapshot()->had_finished(disk.versions.at(0)));
}

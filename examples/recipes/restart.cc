// A small serializable engine that cleans up, shuts down with a prepared transaction, and restarts.

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "examples/tutorial/check.h"
#include "mvcckit/census.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/transaction_table.h"

using Table = mvcckit::TransactionTable<>;
using Transaction = mvcckit::ScopedTransaction<Table, int>;
using Xid = std::uint64_t;

// What the engine has on disk. It has one row, whose versions are only their creators' xids.
struct Disk {
  std::vector<Xid> versions;
  Xid next_xid = 1;
  std::vector<Xid> prepared_xids;
  std::string prepared_record;
};

struct Engine {
  explicit Engine(const mvcckit::TableOptions& options = {}) : table(options) {}

  Table table;
  mvcckit::Ssi<int> ssi{{.table = &table}};
  Table::Reader reader = table.open_reader().value();
  mvcckit::Ssi<int>::Session session = ssi.open_session().value();
};

int main() {
  Disk disk;
  const auto undo = [&](Xid xid) { std::erase(disk.versions, xid); };
  const auto update = [&](Transaction& transaction) {
    const auto install = [&](Xid xid) { return disk.versions.push_back(xid), true; };
    return transaction.write(mvcckit::RelationId{1}, 0, mvcckit::kNoPage, install);
  };
  {
    Engine engine;
    Transaction first(engine.table, engine.reader, engine.session, undo);
    CHECK(update(first) == mvcckit::WriteStatus::kOk && first.commit());

    Transaction second(engine.table, engine.reader, engine.session, undo);
    CHECK(update(second) == mvcckit::WriteStatus::kOk && second.prepare());
    disk.prepared_xids.assign(second.xids().begin(), second.xids().end());
    disk.prepared_record = second.prepared_record();
    disk.next_xid = engine.table.next_xid();
    second.leave_in_doubt();  // Its destructor would abort it.
  }

  const auto options =
      mvcckit::checked({.first_xid = disk.next_xid, .in_doubt = disk.prepared_xids});
  CHECK(options.has_value());  // Damaged values give an error here.
  Engine engine(*options);
  auto second = Transaction::recover(engine.table, engine.session, disk.prepared_record, undo);
  auto spare = engine.ssi.open_session().value();
  const auto repeated = Transaction::recover(engine.table, spare, disk.prepared_record, undo);
  CHECK(!repeated && repeated.error().code == mvcckit::Error::kBadRecord);
  mvcckit::Census census;
  census.take(engine.table, engine.ssi);
  CHECK(census.needs(disk.versions[0], disk.versions[1]));
  CHECK(second && second->commit());
  census.take(engine.table, engine.ssi);
  CHECK(!census.needs(disk.versions[0], disk.versions[1]));
}

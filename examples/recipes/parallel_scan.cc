// Several workers scan one table under the leader's snapshot, each with a reader of its own.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <span>
#include <string>
#include <vector>

#include "examples/tutorial/check.h"
#include "mvcckit/snapshot_import.h"
#include "mvcckit/transaction_table.h"

using Table = mvcckit::TransactionTable<>;
using Rows = std::span<const std::uint64_t>;  // Each row is only its creator's xid.

// It could run in another process.
std::size_t count_as_worker(Table& table, const std::string& exported, Rows rows) {
  auto reader = table.open_reader().value();
  const auto snapshot = mvcckit::import_snapshot(table, reader, exported).value();
  std::size_t count = 0;
  for (const std::uint64_t xid : rows) count += snapshot->had_finished(xid);
  return count;
}

std::size_t count_as_leader(Table& table, const Table::PinnedSnapshot& snapshot, Rows rows) {
  const std::string exported = mvcckit::export_snapshot(table, snapshot);
  const auto start = [&](Rows part) {
    return std::async(std::launch::async, count_as_worker, std::ref(table), exported, part);
  };
  auto first = start(rows.first(rows.size() / 2));
  auto second = start(rows.subspan(rows.size() / 2));
  return first.get() + second.get();
}

int main() {
  Table table;
  auto reader = table.open_reader().value();
  std::vector<std::uint64_t> rows;
  while (rows.size() < 700) table.finish(rows.emplace_back(table.begin().value()));
  const auto snapshot = reader.snapshot();
  while (rows.size() < 1000) table.finish(rows.emplace_back(table.begin().value()));
  CHECK(count_as_leader(table, snapshot, rows) == 700);
}

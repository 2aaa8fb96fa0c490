// The README's example.

#include <cstdint>
#include <cstdio>

#include "mvcckit/transaction_table.h"

int main() {
  mvcckit::TransactionTable<> table({.max_readers = 128});
  auto reader = table.open_reader().value();  // One for each connection.

  const std::uint64_t xid = table.begin().value();
  const auto before = reader.snapshot();  // Takes no lock, and holds the horizon back.
  table.finish(xid);
  const auto after = reader.snapshot();

  std::printf("%d %d\n", before->had_finished(xid), after->had_finished(xid));  // 0 1
  return table.advance_horizon() == xid ? 0
                                        : 1;  // What `before` can see must not be cleaned up yet.
}

// A checkpoint that holds up the clean-up of its own data alone.

#include <cstdint>

#include "examples/tutorial/check.h"
#include "mvcckit/transaction_table.h"

int main() {
  mvcckit::TransactionTable<> table;

  // The checkpoint writes the metadata under this xid, and reads under this snapshot.
  const std::uint64_t xid = table.begin_background().value();
  auto reader = table.open_background_reader().value();
  const auto snapshot = reader.snapshot();

  const std::uint64_t update = table.begin().value();
  table.finish(update);
  CHECK(!snapshot.for_own_data().had_finished(update));

  const mvcckit::Horizons horizons = table.advance_horizons();
  CHECK(horizons.full == xid);    // For the metadata, and the tables that it has yet to read.
  CHECK(horizons.main > update);  // For all other tables.
  table.finish(xid);
}

// The capacities of a TransactionTable or CsnTable, which are fixed when it is made.

#ifndef MVCCKIT_TABLE_OPTIONS_H_
#define MVCCKIT_TABLE_OPTIONS_H_

#include <cstddef>
#include <cstdint>

namespace mvcckit {

struct TableOptions {
  std::size_t max_readers = 128;   // From 1 to 2^20.
  std::size_t max_running = 4096;  // Unfinished xids, subtransactions included. From 1 to 2^22.
  std::uint64_t first_xid = 1;     // At most 2^63. All earlier xids count as finished.

  // For CsnTable: how many different snapshots a reader can hold that cost O(1). From 0 to 16. Each
  // takes address space: max_running * (max_readers * csn_slots + 100) is at most 2^31, or 2^27 in
  // a 32-bit process.
  std::size_t csn_slots = 3;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TABLE_OPTIONS_H_

// The capacities of a TransactionTable or CsnTable, which are fixed when it is made, and where it
// starts.

#ifndef MVCCKIT_TABLE_OPTIONS_H_
#define MVCCKIT_TABLE_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace mvcckit {

enum class Csn : std::uint64_t;  // In csn_snapshot.h.

struct TableOptions {
  std::size_t max_readers = 128;   // Readers and free-standing pins. From 1 to 2^20.
  std::size_t max_running = 4096;  // Unfinished xids, subtransactions included. From 1 to 2^22.
  std::uint64_t first_xid = 1;     // At most 2^63. Earlier xids count as finished, unless in doubt.

  // For CsnTable: how many different snapshots a reader can hold that cost O(1). From 0 to 16. Each
  // takes address space: max_running * (max_readers * csn_slots + 100) is at most 2^31, or 2^27 in
  // a 32-bit process.
  std::size_t csn_slots = 3;

  // After a restart: the xids of prepared transactions, which run until they are finished. They are
  // distinct, below `first_xid` by any distance, and in any order.
  std::vector<std::uint64_t> in_doubt = {};

  // After a restart: the highest CSN that a table gave for any row, at most 2^63. Every snapshot
  // includes it, and every new CSN is above it. Where that takes skipping xids, the first one is
  // later than `first_xid`.
  Csn last_csn = {};

  // After a restart: at least every result that `horizon` has given, if pins or imports must reach
  // back that far. By default, and at most, the horizon starts at the oldest unfinished xid.
  std::uint64_t first_horizon = std::numeric_limits<std::uint64_t>::max();
};

}  // namespace mvcckit

#endif  // MVCCKIT_TABLE_OPTIONS_H_

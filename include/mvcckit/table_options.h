// The capacities of a TransactionTable or CsnTable, which are fixed when it is made, and where it
// starts.

#ifndef MVCCKIT_TABLE_OPTIONS_H_
#define MVCCKIT_TABLE_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "mvcckit/lsn.h"

namespace mvcckit {

// The default of `max_running`, for a table and for the parts that go with it.
inline constexpr std::size_t kDefaultMaxRunning = std::size_t{1} << 17;

struct TableOptions {
  // Readers and free-standing pins. From 1 to 2^20.
  std::size_t max_readers = 128;

  // Unfinished xids, subtransactions included. From 1 to 2^22. Each takes address space, but memory
  // and time only while it runs.
  std::size_t max_running = kDefaultMaxRunning;

  // At most 2^63. Earlier xids count as finished, unless they are in doubt.
  std::uint64_t first_xid = 1;

  // For CsnTable: how many different snapshots a reader can hold that share the table's memory.
  // Further ones copy the running xids. From 0 to 16.
  std::size_t csn_slots = 3;

  // After a restart: the xids of prepared transactions, which run until they are finished. They are
  // distinct, below `first_xid` by any distance, and in any order.
  std::vector<std::uint64_t> in_doubt = {};

  // After a restart: the highest CSN that a table gave for any row, at most 2^63. Every snapshot
  // includes it, and every new CSN is above it. Where that takes skipping xids, the first one is
  // later than `first_xid`. No table can work it out, since xids that left no trace on disk have
  // used up CSNs. So if `first_xid` is above 1 and this is not given, `includes` is a misuse. For a
  // new database, give kNoCsn.
  std::optional<Csn> last_csn = std::nullopt;

  // After a restart: at least every result of `advance_horizon` and of a census's `intact_from`,
  // if pins or imports must reach back that far. By default, and at most, the horizon starts at the
  // oldest unfinished xid.
  std::uint64_t first_horizon = std::numeric_limits<std::uint64_t>::max();

  // For CsnTable: how many of the latest xids `csn_of` has room for, at 10 bytes each. From 4 to
  // 2^27. The table takes at most 32 times the greater of `max_running` and `max_readers`.
  std::size_t csn_history = std::size_t{1} << 17;

  // If this is given, the table follows a log: its transactions commit through a CommitQueue or a
  // Follower, and `finish` is only for aborts. It is the LSN of the last commit so far, or Lsn{0}.
  // A commit's CSN is then `csn_at` its LSN, so `last_csn` is not needed.
  std::optional<Lsn> last_lsn = std::nullopt;

  // Whether the table starts as a replica's, which hands out no xids. `following` sets this.
  bool is_follower = false;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TABLE_OPTIONS_H_

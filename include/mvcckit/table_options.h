// The capacities of a TransactionTable or CsnTable, which are fixed when it is made, and where it
// starts.

#ifndef MVCCKIT_TABLE_OPTIONS_H_
#define MVCCKIT_TABLE_OPTIONS_H_

#include <algorithm>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "mvcckit/lsn.h"
#include "mvcckit/misuse.h"
#include "mvcckit/result.h"

namespace mvcckit {

// The default of `max_running`, for a table and for the parts that go with it.
inline constexpr std::size_t kDefaultMaxRunning = std::size_t{1} << 17;

// A count of a log's commits, by which a follower can tell that it has missed one. It is a plain
// value, which the engine stores with its checkpoint.
struct CommitTally {
  // The LSN after which the count starts.
  Lsn since{};

  // How many xids committed after `since`, up to the `last_lsn` that goes with this tally. Subxids
  // are included.
  std::uint64_t xids = 0;
};

// The options for making a table. A value outside its range is a misuse, so pass options that come
// from disk or from a peer through `checked` first. Its xids are plain integers, so widen a 32-bit
// xid before you put it here.
struct TableOptions {
  // How many readers and standing pins can be open at once. From 1 to 2^20.
  std::size_t max_readers = 128;

  // How many xids can run at once, subxids included. From 1 to 2^22. Each takes about 135 bytes of
  // address space, but memory and time only while it runs.
  std::size_t max_running = kDefaultMaxRunning;

  // The first xid that `begin` hands out, unless `last_csn` makes the table skip some xids. Earlier
  // xids count as finished, unless they are in `in_doubt`. From 0 to 2^63.
  std::uint64_t first_xid = 1;

  // For a CsnTable: how many different snapshots of one reader can share the table's memory. The
  // reader's further snapshots copy the running xids. Note that `s = reader.snapshot()` holds two
  // snapshots for a moment. From 0 to 16.
  std::size_t csn_slots = 3;

  // After a restart: the xids and subxids of prepared transactions, which run until they are
  // finished. They must be distinct, below `first_xid`, and at most `max_running` in number. They
  // may be of any age and in any order.
  std::vector<std::uint64_t> in_doubt = {};

  // After a restart: the highest stamp on any row, or any later CSN, up to 2^63. For a new
  // database, give kNoCsn. Every snapshot includes this CSN, and every new CSN is above it. The
  // table may have to skip some xids for that, and then starts later than `first_xid`.
  //
  // If `first_xid` is above 1 and neither this option nor `last_lsn` is given, a snapshot's
  // `includes` is a misuse. The table cannot work the value out, because xids that left no trace on
  // disk have used up CSNs.
  std::optional<Csn> last_csn = std::nullopt;

  // After a restart: where the horizon starts, if standing pins or restored snapshots must reach
  // back before the restart. It must be at least every earlier result of `advance_horizon`, of
  // `advance_horizons().main` and of a census's `intact_from`. By default nothing reaches back
  // before `first_xid`. The horizon never starts after the oldest unfinished xid.
  std::uint64_t first_horizon = std::numeric_limits<std::uint64_t>::max();

  // For a CsnTable: how many of the latest xids `csn_of` has room for, at 10 bytes each. From 4 to
  // 2^27. The table lowers the value to at most 32 times the greater of `max_running` and
  // `max_readers`.
  std::size_t csn_history = std::size_t{1} << 17;

  // The LSN of the last commit so far, or Lsn{0} for a new log. If it is given, the table follows a
  // log: its transactions commit through a CommitQueue or a Follower, and `finish` is a
  // misuse. A commit's CSN is then `csn_at` its LSN, so `last_csn` is not needed. If both are
  // given, `csn_at(last_lsn)` must be at least `last_csn`.
  std::optional<Lsn> last_lsn = std::nullopt;

  // Whether the table starts as a follower, which hands out no xids. A follower needs `last_lsn`.
  // The function `following` sets both options.
  bool is_follower = false;

  // For a table that follows a log: the tally of the checkpoint at `last_lsn`, which the table's
  // own checkpoints carry on. `following` sets it. Without it, the table counts from `last_lsn`.
  std::optional<CommitTally> tally = std::nullopt;

  // How many xids the prepared transactions of a TransactionManager or a Follower can have at once,
  // subxids included. Give a replica at least its primary's value. From 0 to 2^19.
  std::size_t max_prepared = 1024;
};

namespace internal {

inline constexpr std::uint64_t kMaxLsn = (std::uint64_t{1} << 63) - 1;

// What is wrong with the options that say where a table starts, if anything.
[[gnu::cold]] inline std::optional<Error> fault_in(const TableOptions& options) {
  struct Range {
    const char* name;
    std::uint64_t value, least, most;
  };
  if (options.is_follower && !options.last_lsn) misuse("TableOptions: a follower needs last_lsn");
  const auto last_csn = static_cast<std::uint64_t>(options.last_csn.value_or(Csn()));
  const auto last_lsn = static_cast<std::uint64_t>(options.last_lsn.value_or(Lsn()));
  const CommitTally tally = options.tally.value_or(CommitTally());
  const auto since = static_cast<std::uint64_t>(tally.since);
  const Range ranges[] = {
      {"first_xid", options.first_xid, 0, std::uint64_t{1} << 63},
      {"last_csn", last_csn, 0, std::uint64_t{1} << 63},
      // These count only with a log.
      {"last_lsn", last_lsn, last_csn - (last_csn != 0), kMaxLsn},
      {"tally.since", since, 0, last_lsn},
      {"tally.xids", tally.xids, 0, since == last_lsn ? 0 : options.first_xid},
  };
  for (const auto& [name, value, least, most] : std::span(ranges, options.last_lsn ? 5 : 2)) {
    if (least <= value && value <= most) continue;
    return make_error(Error::kBadRecord, "%s is %" PRIu64 ", not from %" PRIu64 " to %" PRIu64,
                      name, value, least, most);
  }

  std::vector<std::uint64_t> xids = options.in_doubt;
  std::ranges::sort(xids);
  if (const auto twice = std::ranges::adjacent_find(xids); twice != xids.end()) {
    return make_error(Error::kBadRecord, "xid %" PRIu64 " is in doubt twice", *twice);
  }
  if (!xids.empty() && xids.back() >= options.first_xid) {
    return make_error(Error::kBadRecord, "xid %" PRIu64 " is in doubt, but first_xid is %" PRIu64,
                      xids.back(), options.first_xid);
  }
  if (xids.size() <= options.max_running) return std::nullopt;
  return make_error(Error::kFull, "%zu xids are in doubt, but max_running is %zu", xids.size(),
                    options.max_running);
}

}  // namespace internal

// Returns `options` if a table can start where they say. It checks the options that come from disk
// or from a peer: `first_xid`, `in_doubt`, `last_csn`, `last_lsn` and `tally`. Fails with
// kBadRecord if one is out of range or they contradict each other, and with kFull if more than
// `max_running` xids are in doubt. Damage that leaves them plausible takes a checksum of the
// engine's to find. It waits for nobody.
inline Result<TableOptions> checked(TableOptions options) {
  if (std::optional<Error> fault = internal::fault_in(options)) return *std::move(fault);
  return options;
}

}  // namespace mvcckit

#endif  // MVCCKIT_TABLE_OPTIONS_H_

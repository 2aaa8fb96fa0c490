// The state in which a table starts, from options that may come from a log on disk.

#ifndef MVCCKIT_INTERNAL_TABLE_TABLE_START_H_
#define MVCCKIT_INTERNAL_TABLE_TABLE_START_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <span>

#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/commit_path/table_sizes.h"
#include "mvcckit/lsn.h"
#include "mvcckit/misuse.h"
#include "mvcckit/table_options.h"

namespace mvcckit::internal {

// A table that follows a log keeps the LSN of its last commit in this form, which is never zero.
constexpr std::uint64_t log_csn_of(Lsn lsn) { return static_cast<std::uint64_t>(csn_at(lsn)); }

[[gnu::cold]] inline TableStart start_of(const TableOptions& options) {
  if (const auto fault = fault_in(options)) {
    misuse("TableOptions: %s; `checked` returns this as an error", fault->message.c_str());
  }
  TableStart start{options.in_doubt, options.first_xid};
  std::ranges::sort(start.running);
  if (options.last_lsn) {
    start.log_csn = log_csn_of(*options.last_lsn);
  } else {
    // Xids that left no trace on disk have used up CSNs, so a recovered CSN may be the later one.
    const auto last_csn = static_cast<std::uint64_t>(options.last_csn.value_or(Csn()));
    start.next_xid = std::max<std::uint64_t>(start.next_xid, last_csn + start.running.size());
  }
  return start;
}

// What every process must know of how a table started. Only its creator writes it.
struct TableBirth {
  // Whether a snapshot shows the state that the options gave. Only a hash of that is kept.
  bool started_at(std::uint64_t xmax, std::span<const std::uint64_t> running) const {
    return xmax == first_xid && hash_of(running) == in_doubt_hash;
  }

  static std::uint64_t hash_of(std::span<const std::uint64_t> xids) {
    std::uint64_t sum = 0;
    for (const std::uint64_t xid : xids) sum += scramble(scramble(xid + 1));
    return sum;
  }

  void record(const TableOptions& options) {
    const auto now = std::chrono::system_clock::now().time_since_epoch().count();
    identity = scramble(reinterpret_cast<std::uintptr_t>(this)) + static_cast<std::uint64_t>(now);
    first_xid = options.first_xid;
    in_doubt_hash = hash_of(options.in_doubt);
    last_lsn = options.last_lsn.value_or(Lsn{0});
    tally = options.tally.value_or(CommitTally{last_lsn, 0});
    follows_log = options.last_lsn.has_value();
    knows_stamps = follows_log || options.last_csn || options.first_xid <= 1;
  }

  std::uint64_t identity = 0;  // Tells it from other tables, and from its own earlier lives.
  std::uint64_t first_xid = 0;
  std::uint64_t in_doubt_hash = 0;
  Lsn last_lsn{};
  CommitTally tally;  // Up to `last_lsn`.
  bool follows_log = false;
  bool has_ssi = false;
  bool knows_stamps = false;  // Whether every stamp on disk is at most its first CSN.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TABLE_TABLE_START_H_

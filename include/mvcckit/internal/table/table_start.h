// The state in which a table starts, from options that may come from a log on disk.

#ifndef MVCCKIT_INTERNAL_TABLE_TABLE_START_H_
#define MVCCKIT_INTERNAL_TABLE_TABLE_START_H_

#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <cstdint>
#include <vector>

#include "mvcckit/internal/base/stable_hash.h"
#include "mvcckit/lsn.h"
#include "mvcckit/misuse.h"
#include "mvcckit/table_options.h"

namespace mvcckit::internal {

inline constexpr std::uint64_t kMaxLsn = (std::uint64_t{1} << 63) - 1;

// A table that follows a log keeps the LSN of its last commit in this form, which is never zero.
constexpr std::uint64_t stamp_of(Lsn lsn) { return static_cast<std::uint64_t>(csn_at(lsn)); }

struct TableStart {
  explicit TableStart(const TableOptions& options) : running(options.in_doubt) {
    const char* const where = "TableOptions";
    const auto last_csn = static_cast<std::uint64_t>(options.last_csn.value_or(Csn()));
    check_range(where, "first_xid", options.first_xid, 0, std::uint64_t{1} << 63);
    check_range(where, "last_csn", last_csn, 0, std::uint64_t{1} << 63);
    check_range(where, "the size of in_doubt", running.size(), 0, options.max_running);
    std::ranges::sort(running);
    if (const auto twice = std::ranges::adjacent_find(running); twice != running.end()) {
      misuse("%s: xid %" PRIu64 " is in doubt twice", where, *twice);
    }
    if (!running.empty() && running.back() >= options.first_xid) {
      misuse("%s: xid %" PRIu64 " is in doubt, but first_xid is %" PRIu64, where, running.back(),
             options.first_xid);
    }
    if (options.is_follower && !options.last_lsn) misuse("%s: a follower needs last_lsn", where);
    if (options.last_lsn) {
      const auto lsn = static_cast<std::uint64_t>(*options.last_lsn);
      check_range(where, "last_lsn", lsn, last_csn - (last_csn != 0), kMaxLsn);
      stamp = stamp_of(*options.last_lsn);
    }
    // Xids that left no trace on disk have used up CSNs, so a recovered CSN may be the later one.
    next_xid = std::max(options.first_xid, stamp != 0 ? 0 : last_csn + running.size());
  }

  // The commit sequence number: how many xids have finished, from zero on.
  std::uint64_t csn() const { return next_xid - running.size(); }
  std::uint64_t xmin() const { return running.empty() ? next_xid : running.front(); }

  std::vector<std::uint64_t> running;  // Ascending.
  std::uint64_t next_xid = 0;
  std::uint64_t stamp = 0;  // As in Cursor.
};

// What every process must know of how a table started. Only its creator writes it.
struct TableBirth {
  void record(const TableOptions& options) {
    const auto now = std::chrono::system_clock::now().time_since_epoch().count();
    identity = scramble(reinterpret_cast<std::uintptr_t>(this)) + static_cast<std::uint64_t>(now);
    first_xid = options.first_xid;
    last_lsn = options.last_lsn.value_or(Lsn{0});
    tally = options.tally.value_or(CommitTally{last_lsn, 0});
    follows_log = options.last_lsn.has_value();
    knows_stamps = follows_log || options.last_csn || options.first_xid <= 1;
  }

  std::uint64_t identity = 0;  // Tells it from other tables, and from its own earlier lives.
  std::uint64_t first_xid = 0;
  Lsn last_lsn{};
  CommitTally tally;  // Up to `last_lsn`.
  bool follows_log = false;
  bool knows_stamps = false;  // Whether every stamp on disk is at most its first CSN.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TABLE_TABLE_START_H_

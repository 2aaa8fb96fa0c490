// The state in which a table starts, from options that may come from a log on disk.

#ifndef MVCCKIT_INTERNAL_TABLE_TABLE_START_H_
#define MVCCKIT_INTERNAL_TABLE_TABLE_START_H_

#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <cstdint>
#include <vector>

#include "mvcckit/internal/base/stable_hash.h"
#include "mvcckit/misuse.h"
#include "mvcckit/table_options.h"

namespace mvcckit::internal {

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
    // Xids that left no trace on disk have used up CSNs, so a recovered CSN may be the later one.
    next_xid = std::max(options.first_xid, last_csn + running.size());
  }

  // The commit sequence number: how many xids have finished, from zero on.
  std::uint64_t csn() const { return next_xid - running.size(); }
  std::uint64_t xmin() const { return running.empty() ? next_xid : running.front(); }

  std::vector<std::uint64_t> running;  // Ascending.
  std::uint64_t next_xid = 0;
};

// What every process must know of how a table started. Only its creator writes it.
struct TableBirth {
  void record(const TableOptions& options) {
    const auto now = std::chrono::system_clock::now().time_since_epoch().count();
    identity = scramble(reinterpret_cast<std::uintptr_t>(this)) + static_cast<std::uint64_t>(now);
    first_xid = options.first_xid;
    knows_stamps = options.last_csn || options.first_xid <= 1;
  }

  std::uint64_t identity = 0;  // Tells it from other tables, and from its own earlier lives.
  std::uint64_t first_xid = 0;
  bool knows_stamps = false;  // Whether every stamp on disk is at most its first CSN.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TABLE_TABLE_START_H_

// What a thread remembers of one baseline and of the tail after it, so that its next `finish` need
// not look at those again. thread_memory.h has the rules for such a memory.
//
// The trail's cursor stays in the baseline's lap, so it never comes to an entry that is still
// needed.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_TRAIL_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_TRAIL_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "mvcckit/internal/commit_path/edition.h"
#include "mvcckit/internal/commit_path/finish_log.h"

namespace mvcckit::internal {

template <class Policy>
struct Trail {
  // Starts again, with no entry passed. `at` is the baseline's.
  void start(std::uint64_t new_key, DenseCells<Policy> cells, const FinishLog<Policy>& log,
             const Moment& at) {
    key = new_key;
    dense = cells;
    ++mark;
    move_to(log, at);
  }

  // Every xid up to `at` has been noted.
  void move_to(const FinishLog<Policy>& log, const Moment& at) {
    cursor = log.cursor_at(at.position);
    lap_start = at.position - log.index_of(cursor);
    lap_rank = at.rank - log.index_of(cursor);
    log_csn = at.log_csn;
    committed = at.committed;
  }

  // The state at the cursor, but with the xmax of `baseline`.
  Moment moment(const FinishLog<Policy>& log, const Moment& baseline) const {
    return {lap_start + log.index_of(cursor), lap_rank + log.index_of(cursor), baseline.xmax,
            std::max(log_csn, baseline.log_csn), std::max(committed, baseline.committed)};
  }

  void note(std::uint64_t xid) { marks[xid % 256] = mark; }

  // False only if no entry from the baseline up to the cursor has `xid`.
  bool may_have_passed(std::uint64_t xid) const { return marks[xid % 256] == mark; }

  // Passes the entries of single xids other than `xid`, and returns the value of the next one.
  std::uint64_t pass_others(std::uint64_t xid) {
    LogCursor<Policy> next = cursor;
    const std::uint8_t passed = mark;
    std::uint64_t value = 0;
    for (; next.is_single(value = next.read()) && static_cast<std::uint32_t>(value ^ xid) != 0;
         ++next.entry) {
      marks[value % 256] = passed;
    }
    cursor.entry = next.entry;
    return value;
  }

  std::uint64_t key = 0;  // Of the table, plus the baseline's state.
  DenseCells<Policy> dense;
  LogCursor<Policy> cursor;
  std::uint64_t lap_start = 0;  // The cursor's position and rank, less its index in the ring.
  std::uint64_t lap_rank = 0;
  std::uint64_t log_csn = 0;  // These two may be zero while they are the baseline's.
  std::uint64_t committed = 0;
  std::uint8_t mark = 0;
  std::array<std::uint8_t, 256> marks{};  // An earlier trail's mark at worst costs a second look.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_TRAIL_H_

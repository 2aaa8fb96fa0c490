// The sizes and intervals of a table's commit path, and the state in which it starts.
//
// Each size is a constant for a table of the usual size. They shrink with `max_running`, so that a
// tiny table takes every path within a few steps, and the models and tests reach them all.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_TABLE_SIZES_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_TABLE_SIZES_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "mvcckit/internal/snapshot/snapshot_builder.h"

namespace mvcckit::internal {

struct TableSizes {
  explicit TableSizes(std::size_t running)
      : max_running(running),
        log(std::bit_ceil(std::min<std::size_t>(2 * running, 2048))),
        max_group(std::min<std::size_t>(running / 2, 64)),
        losses(running < 8 ? 1 : 3),
        patience(running < 128 ? running * running / 4 : 4096),
        fold_interval(std::min<std::size_t>(log / 2, 32)),
        owner_ring(2 * log) {}

  // How far the dense words of a new edition may lag xmax.
  std::uint64_t lag(std::uint64_t running) const {
    return std::min<std::uint64_t>(8 * max_running, dense_span(running));
  }

  // The dense words that an edition of that many words gets beyond xmax, so that the xids which
  // fill those pay for rewriting it.
  std::size_t spare_words(std::size_t words) const {
    return std::min<std::size_t>(max_running / 16, 64) + words / 8;
  }

  // Besides the lag, one step may move xmax past all running xids, a batch and the whole log.
  std::size_t most_dense_words() const {
    const std::size_t needed = (10 * max_running + log) / 64 + 2;
    return needed + spare_words(needed + max_running);
  }

  // How far xmax can be past the baseline's: by the running xids, both batches and the whole log.
  std::size_t tail_span() const { return 3 * max_running + log; }

  std::size_t max_running;
  std::size_t log;        // Entries.
  std::size_t max_group;  // The most xids that one `finish` writes into the log itself.
  std::size_t losses;     // Races for the frontier that a `finish` loses before the log is crowded.
  std::size_t patience;   // Polls of a gap before it is skipped.
  std::size_t fold_interval;  // Positions, as a power of two.
  std::size_t owner_ring;     // Notes.
};

struct TableStart {
  std::uint64_t rank() const { return next_xid - running.size(); }
  std::uint64_t xmin() const { return running.empty() ? next_xid : running.front(); }

  std::vector<std::uint64_t> running;  // Ascending.
  std::uint64_t next_xid = 0;
  std::uint64_t log_csn = 0;  // As in Moment.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_TABLE_SIZES_H_

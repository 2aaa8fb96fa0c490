// What a follower remembers of the commits that it has replayed, to check a checkpoint's tally.
//
// The table numbers its committed xids from zero, and a ring has the log CSN of each recent one.
// The replayer writes a commit's log CSNs beyond the table's count, and the commit itself makes
// them count. So a replayer may fail or die anywhere. Only the one thread that replays comes here,
// and a primary never touches the ring.

#ifndef MVCCKIT_INTERNAL_TABLE_REPLAYED_COMMITS_H_
#define MVCCKIT_INTERNAL_TABLE_REPLAYED_COMMITS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/table/table_start.h"
#include "mvcckit/lsn.h"
#include "mvcckit/table_options.h"

namespace mvcckit::internal {

template <class Policy>
class ReplayedCommits {
 public:
  ReplayedCommits(Region& region, std::size_t max_running, const TableBirth* birth)
      : birth_(birth),
        max_running_(max_running),
        window_(window_for(max_running)),
        adopted_(region.place<Adopted>().data()),
        log_csns_(region.reserve<std::uint64_t>(window_ + max_running)) {}

  // Comes before `count` xids commit at `lsn`. `committed` is as in the frontier's Moment.
  void note(std::uint64_t committed, std::size_t count, Lsn lsn) const {
    for (std::size_t i = 0; i < std::min(count, max_running_); ++i) {
      log_csn(committed + i) = log_csn_of(lsn);
    }
  }

  // How many of the `committed` xids committed up to `lsn`, unless that is too long ago.
  std::optional<std::uint64_t> count_at(Lsn lsn, std::uint64_t committed) const {
    // `note` may have overwritten the older ones.
    const std::uint64_t oldest = committed - std::min<std::uint64_t>(committed, window_);
    std::uint64_t low = oldest;
    for (std::uint64_t high = committed; low < high;) {
      const std::uint64_t middle = low + (high - low) / 2;
      log_csn(middle) <= log_csn_of(lsn) ? low = middle + 1 : high = middle;
    }
    if (lsn < birth_->last_lsn || (low == oldest && oldest != 0)) return std::nullopt;
    return low;
  }

  // Whether `tally` fits `count`, the result of `count_at` for its checkpoint. The first tally with
  // a `since` that is out of the ring's reach always does, and later ones are checked against it.
  bool accept(const CommitTally& tally, std::uint64_t count, std::uint64_t committed) const {
    const std::uint64_t lead = tally.xids - count;
    if (tally.since == birth_->tally.since) return lead == birth_->tally.xids;
    if (log_csn_of(tally.since) == adopted_->since) return lead == adopted_->lead;
    const std::optional<std::uint64_t> before = count_at(tally.since, committed);
    if (before && tally.xids != count - *before) return false;
    adopted_->since = 0;
    adopted_->lead = lead;
    adopted_->since = log_csn_of(tally.since);
    return true;
  }

 private:
  // Volatile keeps the stores in order, for a replayer that dies between two.
  struct Adopted {
    volatile std::uint64_t since;  // As a log CSN, or zero for none.
    volatile std::uint64_t lead;   // Of such a tally over the table's count, modulo 2^64.
  };

  // How many xids may commit between a checkpoint and its record. A full queue is `max_running`.
  static std::size_t window_for(std::size_t max_running) {
    return std::max(2 * max_running, shrunk<Policy>(1U << 14));
  }

  std::uint64_t& log_csn(std::uint64_t number) const {
    return log_csns_[number % (window_ + max_running_)];
  }

  const TableBirth* birth_;
  std::size_t max_running_;
  std::size_t window_;
  Adopted* adopted_;
  std::uint64_t* log_csns_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TABLE_REPLAYED_COMMITS_H_

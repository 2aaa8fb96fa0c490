// What a primary knows of its log: when that needs a checkpoint record, and where it may be cut.
// Every word only rises, and every member is lock-free.
//
// A *sample* is the LSN of the last commit, and the next xid as it was afterwards. That xid and all
// later ones have their records after that LSN. So once all earlier xids have finished, no later
// checkpoint needs the log before it.

#ifndef MVCCKIT_INTERNAL_TRANSACTION_LOG_MARKS_H_
#define MVCCKIT_INTERNAL_TRANSACTION_LOG_MARKS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/lsn.h"

namespace mvcckit::internal {

template <class Policy>
class alignas(kPadding) LogMarks {
 public:
  // Whether a follower could run out of room before it hears of `xid`.
  bool is_due_before(std::uint64_t xid) const { return xid >= due_at_.get(); }

  // `next_xid` is from before the checkpoint was taken.
  void note_checkpoint(std::uint64_t next_xid, std::size_t max_running) {
    due_at_.raise(next_xid + std::clamp<std::size_t>(max_running / 16, 1, 1024));
  }

  // Returns an LSN from which on the log suffices for any checkpoint that is taken after the call.
  Lsn advance_cut(const auto& table) {
    if (!table.is_follower() && try_cut(table)) {
      const auto lsn = static_cast<std::uint64_t>(table.lsn_at(table.now()));
      // In this order, and loaded in the other, so a mix of two samples errs towards a later xid.
      sample_xid_.raise(table.next_xid());
      sample_lsn_.raise(lsn);
      try_cut(table);
    }
    return Lsn{cut_.get()};
  }

 private:
  bool try_cut(const auto& table) {
    const std::uint64_t lsn = sample_lsn_.get();
    const std::uint64_t xid = sample_xid_.get();
    if (table.oldest_unfinished() < xid) return false;
    cut_.raise(lsn);
    return true;
  }

  OrderedWord<Policy> due_at_;
  OrderedWord<Policy> sample_xid_;
  OrderedWord<Policy> sample_lsn_;
  OrderedWord<Policy> cut_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TRANSACTION_LOG_MARKS_H_

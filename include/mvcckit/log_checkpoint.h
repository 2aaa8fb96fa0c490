// A table's state at one point of the engine's log, from which a replica or a restart can start.
//
//   auto [snapshot, checkpoint] = take_checkpoint(table, reader);
//   log.append_and_flush(checkpoint);
//   save(checkpoint, rows_visible_in(*snapshot));
//
//   TransactionTable<> replica(checked(following(checkpoint)).value());  // elsewhere, or later
//
// Transactions go on while a checkpoint is taken. A checkpoint may count xids that the log has
// never named, so it must be durable in the log before anybody starts from it. Otherwise a replica
// that is promoted could hand those xids out again. It is a misuse if the table follows no log.

#ifndef MVCCKIT_LOG_CHECKPOINT_H_
#define MVCCKIT_LOG_CHECKPOINT_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/table/table_core.h"
#include "mvcckit/lsn.h"
#include "mvcckit/misuse.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/table.h"
#include "mvcckit/table_options.h"

namespace mvcckit {

// Says which xids had finished at one LSN. It is a plain value, which the engine stores in its own
// format.
struct LogCheckpoint {
  // Returns whether `xid` had committed or aborted. Replay skips the records of such an xid, and
  // needs all records of every other xid. Linear in `running`.
  [[nodiscard]] bool had_finished(internal::WideXid xid) const {
    return xid < next_xid && std::ranges::find(running, std::uint64_t{xid}) == running.end();
  }

  // The LSN of the last commit that had finished. Every earlier commit had finished too.
  Lsn last_lsn{};

  // One more than the highest xid that had finished.
  std::uint64_t next_xid = 1;

  // The xids below `next_xid` that had not finished, in any order. Later xids may have been running
  // too, so ask `had_finished` about an xid.
  std::vector<std::uint64_t> running = {};

  // How many xids had committed, which lets `Follower::catch_up` tell a missed commit from an abort
  // without a record. `take_checkpoint` always sets it. A checkpoint without it is trusted.
  std::optional<CommitTally> tally = std::nullopt;
};

namespace internal {

LogCheckpoint checkpoint_from(const auto& core, const auto& snapshot, const Moment& moment) {
  if (!core.follows_log()) misuse("take_checkpoint: the table was made without last_lsn");
  return {core.lsn_at(moment), snapshot.xmax(), snapshot.running(), core.tally_at(moment)};
}

}  // namespace internal

// Returns the table's state now, for a record that tells followers which xids have finished. It is
// a misuse if the table follows no log. Linear in the running xids. Lock-free, apart from
// allocation.
[[nodiscard]] LogCheckpoint take_checkpoint(const AnyTable auto& table) {
  Snapshot<> now;
  const internal::Moment moment = table.core().copy_to(now);
  return internal::checkpoint_from(table.core(), now, moment);
}

// Returns a checkpoint together with a snapshot of the same state, under which the engine can copy
// its rows. It is a misuse if `reader` is another table's, or if the table follows no log.
// Lock-free, apart from allocation.
template <AnyTable Table>
[[nodiscard]] std::pair<typename Table::PinnedSnapshot, LogCheckpoint> take_checkpoint(
    const Table& table, typename Table::Reader& reader) {
  auto [snapshot, moment] = table.core().snapshot_with_moment("take_checkpoint", reader);
  LogCheckpoint checkpoint = internal::checkpoint_from(table.core(), *snapshot, moment);
  return {std::move(snapshot), std::move(checkpoint)};
}

// Returns `options`, changed so that a table starts at `checkpoint` as a follower. It overwrites
// `first_xid`, `first_horizon`, `in_doubt`, `last_lsn`, `is_follower` and `tally`. For a new
// database, pass `LogCheckpoint{}`. If the checkpoint comes from disk or from a peer, pass the
// result through `checked`.
[[nodiscard]] inline TableOptions following(LogCheckpoint checkpoint, TableOptions options = {}) {
  options.first_xid = checkpoint.next_xid;
  options.first_horizon = checkpoint.next_xid;
  options.in_doubt = std::move(checkpoint.running);
  options.last_lsn = checkpoint.last_lsn;
  options.is_follower = true;
  options.tally = checkpoint.tally;
  return options;
}

}  // namespace mvcckit

#endif  // MVCCKIT_LOG_CHECKPOINT_H_

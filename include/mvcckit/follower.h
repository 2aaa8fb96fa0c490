// Replays a primary's transactions into a replica's table, or a log into a table that recovers.
//
//   TransactionTable<> table(checked(following(checkpoint)).value());
//   Follower follower(table);
//   follower.appear(xid).value();           // before the first row version under that xid
//   follower.prepare(record).value();       // at a prepare record
//   follower.commit(xids, lsn).value();     // at a commit record
//   follower.catch_up(later, undo).value(); // at a record with a later checkpoint
//   follower.promote(undo);                 // the table now hands out xids itself
//
// The table's readers are ordinary ones, and each snapshot shows a prefix of the primary's commits.
// An xid that has not appeared counts as running if a later one has, until a record ends it.
//
// So a follower needs room for up to 1,024 xids besides those that really run. If `catch_up` finds
// that a commit was missed, start the replica again from a new checkpoint.
//
// One thread at a time replays, and it alone finishes xids. A Follower keeps no state of its own,
// so another can take over, also in another process. A call that fails can be repeated.

#ifndef MVCCKIT_FOLLOWER_H_
#define MVCCKIT_FOLLOWER_H_

#include <algorithm>
#include <cinttypes>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "mvcckit/diagnosis.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/prepared_record.h"
#include "mvcckit/internal/table/table_core.h"
#include "mvcckit/log_checkpoint.h"
#include "mvcckit/lsn.h"
#include "mvcckit/misuse.h"
#include "mvcckit/reader_id.h"
#include "mvcckit/result.h"
#include "mvcckit/table.h"
#include "mvcckit/table_options.h"

namespace mvcckit {

// Applies a log's records to a table that was made with the options from `following`. It can be
// copied and moved, and the table must outlive it. One thread at a time may replay into a table.
// The constructor deduces the types of the table and of the CommitLog.
//
// Once the table has been promoted, a call of any member but `last_lsn` is a misuse. Unless its
// comment says otherwise, a member waits only where the table's `finish` does.
template <AnyTable Table, class Log = void>
class Follower {
  using Xids = std::vector<std::uint64_t>;

 public:
  // Makes a Follower for `table`. It is a misuse unless the table is a follower.
  explicit Follower(Table& table) : table_(&table) { check(); }

  // The same, but it also marks each xid that aborts in `commit_log`. While that needs a sweep, a
  // call that meets a new xid fails with kFull.
  Follower(Table& table, std::same_as<Log> auto& commit_log) : table_(&table), log_(&commit_log) {
    check();
  }

  // Reports that a record names `xid`, which then runs. Xids may appear in any order, and many
  // times. It fails with kBadRecord if the xid has finished, so skip the records of xids that had
  // finished at the first checkpoint. It fails with kFull if more than `max_running` xids would
  // run, counting the earlier xids that have not appeared.
  Result<> appear(internal::WideXid xid) {
    if (Result<> reached = reach(xid); !reached || core().is_running(xid)) return reached;
    return bad_xid(xid, "has already finished");
  }

  // Reports that a transaction has prepared, with the bytes that its `prepared_record` returned.
  // Its xids appear, and a promotion keeps them running. A repeated record changes nothing. It
  // fails as `appear` does, with kBadRecord or kWrongVersion if the bytes are no such record, and
  // with kFull if more than `max_prepared` xids would be prepared. Blocking.
  Result<> prepare(std::string_view record) {
    const auto parsed = internal::PreparedRecord::sorted_from(record);
    if (!parsed) return parsed.error();
    for (const std::uint64_t xid : parsed->xids) {
      if (Result<> appeared = appear(xid); !appeared) return appeared;
    }
    if (parsed->xids.empty()) return std::monostate();
    const auto entered = core().enter_prepared(*parsed, core().prepared().kNoHolder);
    if (!entered) return entered.error();
    return std::monostate();
  }

  // Makes a transaction and its subtransactions visible in one instant. `lsn` is the LSN of its
  // commit record. `xids` are all those that the primary enqueued. They need not have appeared,
  // and an empty list does nothing. It fails as `appear` does, and with kBadRecord unless `lsn` is
  // after `last_lsn()`.
  Result<> commit(internal::WideXids xids, Lsn lsn) {
    if (xids.empty()) return std::monostate();
    if (static_cast<std::uint64_t>(lsn) > internal::kMaxLsn)
      return bad_xid(xids[0], "has a bad LSN");
    const internal::Moment now = core().now();
    if (Result<> reached = reach(std::ranges::max(xids), [&] { return now.rank; }); !reached)
      return reached;
    if (const auto fault = core().replay(xids, lsn, now))
      return bad_xid(fault->xid, fault->problem);
    return std::monostate();
  }
  Result<> commit(std::initializer_list<internal::WideXid> xids, Lsn lsn) {
    return commit(Xids(xids.begin(), xids.end()), lsn);
  }

  // Finishes aborted xids, whose versions the engine has already removed or marked. It ignores xids
  // that have finished, and fails with kFull as `appear` does.
  Result<> abort(internal::WideXids xids) {
    for (const std::uint64_t xid : xids) {
      if (Result<> reached = reach(xid); !reached) return reached;
      if (core().is_running(xid)) mark(xid), core().finish(xid);
    }
    return std::monostate();
  }
  Result<> abort(std::initializer_list<internal::WideXid> xids) {
    return abort(Xids(xids.begin(), xids.end()));
  }

  // Aborts each xid that had finished at the primary's `checkpoint` and still runs here, because
  // its end never reached the log or a crash cut it off. It first calls `undo(xid)` for each such
  // xid that may have appeared, and `undo` must remove or mark that xid's versions. It fails with
  // kBadRecord if a commit from before the checkpoint has not been replayed, or if the checkpoint
  // is damaged or more than 2^28 xids ahead. It fails with kFull if more than `max_running` xids
  // would run. A call that fails has undone nothing, unless it fails because the commit log needs a
  // sweep.
  //
  // It finds a missed commit by the checkpoint's tally. For that the table remembers the LSNs of
  // its last 16,384 committed xids, or of twice `max_running` if that is more. A checkpoint from
  // before those, or from before the table's start, ends no xid. A checkpoint without a tally is
  // trusted, and so is the first with a new `since` from before those.
  Result<> catch_up(const LogCheckpoint& checkpoint, std::invocable<std::uint64_t> auto undo) {
    check();
    // Some of its running xids may have finished here, so their number is checked below.
    const TableOptions any_room{.max_running = std::numeric_limits<std::size_t>::max()};
    if (auto fault = internal::fault_in(following(checkpoint, any_room))) return *std::move(fault);
    if (checkpoint.last_lsn > last_lsn()) return missed_commit();
    if (checkpoint.next_xid > core().next_xid() + kMaxLeap) {
      return bad_xid(checkpoint.next_xid, "is more than 2^28 ahead");
    }
    if (checkpoint.tally) {
      const internal::TallyCheck found = core().compare(*checkpoint.tally, checkpoint.last_lsn);
      if (found == internal::TallyCheck::kMissedCommit) return missed_commit();
      // Even so, no xid that it counts may be handed out after a promotion.
      if (found == internal::TallyCheck::kTooOld)
        return reach(std::max<std::uint64_t>(checkpoint.next_xid, 1) - 1);
    }
    Xids running = checkpoint.running;
    std::ranges::sort(running);
    const auto goes_on = [&](std::uint64_t xid) {
      return xid >= checkpoint.next_xid || std::ranges::binary_search(running, xid);
    };
    Xids here = core().running_xids();
    if (const std::uint64_t next = core().next_xid(); next < checkpoint.next_xid) {
      // The last xid needs room for a moment, beside all that go on.
      const std::uint64_t last = checkpoint.next_xid - 1;
      const auto others =
          std::ranges::count_if(here, goes_on) +
          (std::ranges::lower_bound(running, last) - std::ranges::lower_bound(running, next));
      if (static_cast<std::size_t>(others) >= core().max_running()) return no_room_for(last);
    }
    abort_unless(std::move(here), goes_on, [&](std::uint64_t xid) { undo(xid), mark(xid); });
    // The xids that lie ahead are passed in as many steps as `max_running` makes necessary.
    for (std::uint64_t next = 0; (next = core().next_xid()) < checkpoint.next_xid;) {
      Xids ahead(static_cast<std::size_t>(
          std::clamp<std::uint64_t>(room(core().now().rank), 1, checkpoint.next_xid - next)));
      for (std::uint64_t& xid : ahead) xid = next++;
      if (Result<> reached = reach(ahead.back()); !reached) return reached;
      abort_unless(std::move(ahead), goes_on, [](std::uint64_t /*xid*/) {});
    }
    return std::monostate();
  }

  // Returns the readers and standing pins that may still need a version whose replacer is below
  // `xid`. Call it before replaying a clean-up record that removes such versions. Wait for those
  // readers or expire them, and apply the record once the list is empty. From now on, an import
  // fails if it would need such a version. An `xid` beyond the table's `next_xid()` counts as that
  // one, since no later xid has a version here. Linear in the peak of readers. Blocking.
  [[nodiscard]] std::vector<ReaderId> readers_harmed_by(internal::WideXid xid) {
    check();
    return core().harmed_by(std::min<std::uint64_t>(xid, core().next_xid()));
  }

  // Makes the table a primary's, while its readers go on, and returns the records of the prepared
  // transactions, which keep running. For every other running xid it calls `undo(xid)`, and then
  // aborts the xid. New xids come after all that the table has heard of, and new commits must have
  // LSNs after `last_lsn()`. Blocking.
  std::vector<std::string> promote(std::invocable<std::uint64_t> auto undo) {
    check();
    Xids in_doubt;
    std::vector<std::string> records;
    for (const internal::PreparedRecord& record : core().list_prepared()) {
      in_doubt.insert(in_doubt.end(), record.xids.begin(), record.xids.end());
      records.push_back(record.to_bytes());
    }
    std::ranges::sort(in_doubt);
    const auto is_prepared = [&](auto xid) { return std::ranges::binary_search(in_doubt, xid); };
    abort_unless(core().running_xids(), is_prepared,
                 [&](std::uint64_t xid) { undo(xid), mark(xid); });
    core().promote();
    return records;
  }

  // Returns the LSN of the last commit that is visible. Lock-free.
  [[nodiscard]] Lsn last_lsn() const { return core().lsn_at(core().now()); }

 private:
  static constexpr std::uint64_t kMaxLeap = 1U << 28;

  static Error bad_xid(std::uint64_t xid, const char* problem) {
    return internal::make_error(Error::kBadRecord, "xid %" PRIu64 " %s", xid, problem);
  }

  static Error missed_commit() {
    return {Error::kBadRecord, "the checkpoint has commits that have not been replayed"};
  }

  Error no_room_for(std::uint64_t xid) const {
    return internal::make_error(
        Error::kFull,
        "max_running is %zu, and xid %" PRIu64
        " needs more: the primary has logged too few checkpoints, or runs more xids",
        core().max_running(), xid);
  }

  auto& core() const { return table_->core(); }

  void check() const {
    if (core().is_follower()) return;
    internal::misuse("Follower: the table is not from `following`, or has been promoted");
  }

  // How many more xids can run once `rank` xids have finished.
  std::uint64_t room(std::uint64_t rank) const {
    return rank + core().max_running() - core().next_xid();
  }

  // Begins every xid up to `xid`. `rank()` gives the table's, which takes a look at the finish log.
  Result<> reach(std::uint64_t xid, auto rank) {
    check();
    const std::uint64_t next = core().next_xid();
    if (xid < next) return std::monostate();
    if (xid - next >= room(rank())) return no_room_for(xid);
    if constexpr (!std::is_void_v<Log>) {
      if (!log_->has_room_for(xid)) return Error{Error::kFull, "the commit log needs a sweep"};
    }
    core().begin_below(xid + 1);
    return std::monostate();
  }
  Result<> reach(std::uint64_t xid) {
    return reach(xid, [this] { return core().now().rank; });
  }

  void mark([[maybe_unused]] std::uint64_t xid) {
    if constexpr (!std::is_void_v<Log>) log_->mark_aborted(xid);
  }

  void abort_unless(Xids xids, const auto& goes_on, auto&& undo) {
    std::erase_if(xids, goes_on);
    std::for_each(xids.crbegin(), xids.crend(), std::ref(undo));
    core().finish(xids);
  }

  Table* table_;
  Log* log_ = nullptr;
};

// Deduces the type of the commit log.
template <class Table, class Log>
Follower(Table&, Log&) -> Follower<Table, Log>;

}  // namespace mvcckit

#endif  // MVCCKIT_FOLLOWER_H_

// All of a table's state, and all that can be done to it. Both tables are thin fronts over a
// TableCore, and every part on a table uses this interface and no other: `table.core()` returns it.
//
// A *rank* is the number of xids that have finished. Snapshots are nested, so a rank names one
// state of the table. A Moment is such a state; a part reads only its `rank` and `xmax`. The plain
// values Survey and Askers are in reader_slots.h, and PastSnapshot is in reader.h.
//
// Every member is safe from many threads and processes at once, and is lock-free apart from
// allocation unless it says otherwise. The blocking members share one lock, the horizon's. A member
// without a comment has that of the same name in table.h.
//
// `Csns` keeps what the table knows of CSNs; see NoCsns. `Source` writes its snapshots; see
// BitmapSource.

#ifndef MVCCKIT_INTERNAL_TABLE_TABLE_CORE_H_
#define MVCCKIT_INTERNAL_TABLE_TABLE_CORE_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/background.h"
#include "mvcckit/begin_result.h"
#include "mvcckit/expirable_reader.h"
#include "mvcckit/internal/base/prepared_record.h"
#include "mvcckit/internal/commit_path/committer.h"
#include "mvcckit/internal/commit_path/finished_xids.h"
#include "mvcckit/internal/commit_path/table_sizes.h"
#include "mvcckit/internal/commit_path/xid_counter.h"
#include "mvcckit/internal/commit_path/xid_owners.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/table/prepared_xids.h"
#include "mvcckit/internal/table/reader.h"
#include "mvcckit/internal/table/reader_slots.h"
#include "mvcckit/internal/table/replayed_commits.h"
#include "mvcckit/internal/table/roster.h"
#include "mvcckit/internal/table/table_start.h"
#include "mvcckit/lsn.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/pin.h"
#include "mvcckit/read_pin.h"
#include "mvcckit/reader_id.h"
#include "mvcckit/result.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/standing_pin.h"
#include "mvcckit/table_options.h"
#include "mvcckit/table_reader.h"

namespace mvcckit::internal {

// Why xids cannot commit: "xid `xid` `problem`" is a sentence.
struct BadCommit {
  std::uint64_t xid;
  const char* problem;
};

// What a follower finds when it compares a checkpoint's tally with its own commits.
enum class TallyCheck { kAgrees, kMissedCommit, kTooOld };

// One open reader or standing pin.
struct PinState {
  ReaderId id;
  ReaderKind kind;
  Owner owner;
  std::optional<std::uint64_t> xid;  // Empty if it is not set.
  std::uint64_t rank;  // Of a reader's oldest snapshot. Zero for a pin or a foreign snapshot.
};

template <class Csns, class Source, class TableLock>
class TableCore {
 public:
  using Policy = typename Source::Policy;
  using Lock = TableLock;
  using Prepared = PreparedXids<Policy, Lock>;

 private:
  using Committer = internal::Committer<Policy, Lock, Csns>;
  using Owners = XidOwners<Policy, Committer>;
  using Xids = std::span<const std::uint64_t>;
  using Plain = TableReader<Source>;
  using Handle = typename Plain::PinnedSnapshot;

 public:
  static void check(const TableOptions& options) {
    check_range("TableOptions", "max_readers", options.max_readers, 1, kMaxSlots);
    check_range("TableOptions", "max_running", options.max_running, 1, std::uint64_t{1} << 22);
    check_range("TableOptions", "max_prepared", options.max_prepared, 0, kMaxSlots / 2);
    Csns::check(options);
  }

  // It allocates before it writes to the region, so that a failure leaves the memory as it was.
  TableCore(Region&& region, const TableOptions& options)
      : TableCore(std::move(region), options, region.is_new() ? start_of(options) : TableStart()) {}

  // ---- What never changes.

  std::size_t max_running() const { return finished_.sizes().max_running; }
  std::size_t max_readers() const { return readers_.slots().all().size(); }
  bool is_on_heap() const { return region_.is_on_heap(); }
  bool follows_log() const { return birth_->follows_log; }
  std::uint64_t first_xid() const { return birth_->first_xid; }  // As the options gave it.

  // Tells the table from other tables, and from its own earlier lives.
  std::uint64_t identity() const { return birth_->identity; }

  // Whether `snapshot` shows the state that the options gave.
  bool started_at(const Snapshot<>& snapshot) const {
    return birth_->started_at(snapshot.xmax(), snapshot.running());
  }

  // ---- Beginning and finishing. These wait where `finish` does in table.h.

  [[gnu::always_inline]] BeginResult begin(Owner owner) {
    if (owner != kNoOwner) return begin_for(owner);
    const std::uint64_t xid = counter_.try_draw();
    if (xid != kNoXid && !owners_.is_on()) [[likely]] {
      return {xid, max_running()};
    }
    return result_of(go_on_beginning(xid, kNoOwner));
  }

  // Blocking.
  Result<std::uint64_t> begin_background(Owner owner) {
    const BeginResult xid = begin(owner);
    if (!xid) return xid.error();
    if (readers_.add_background(*xid, finished_)) return *xid;
    finish(*xid);
    return make_error(Error::kFull, "max_readers is %zu, and as many background xids are running",
                      max_readers());
  }

  // Both return the rank, which is garbage unless the table keeps CSNs, or zero if there are no
  // xids.
  std::uint64_t finish(std::uint64_t xid) { return committer_.finish(xid); }
  std::uint64_t finish(Xids xids) {
    if (xids.size() > max_running()) {
      misuse("finish: %zu xids, but max_running is %zu", xids.size(), max_running());
    }
    if (xids.size() == 1) return finish(xids[0]);
    return xids.empty() ? 0 : committer_.finish(xids);
  }

  // ---- Which xids run.

  std::uint64_t next_xid() const { return counter_.next(); }
  Moment now() const { return finished_.now(); }

  bool is_running(std::uint64_t xid) const {
    if (xid >= next_xid() || finished_.find(xid)) return false;
    return !committer_.close_gaps() || !finished_.find(xid);
  }

  // The oldest xid that has not finished, whether or not it has begun.
  std::uint64_t oldest_unfinished() const { return finished_.oldest_unfinished(); }

  // Makes `snapshot` a copy of the present state, and returns that. Nothing is pinned.
  Moment copy_to(Snapshot<>& snapshot) const {
    Frontier<Policy> frontier;
    finished_.copy_to(snapshot, frontier);
    return frontier.moment;
  }

  // Oldest first.
  std::vector<std::uint64_t> running_xids() const {
    const std::uint64_t next = next_xid();
    Snapshot<> snapshot;
    copy_to(snapshot);
    std::vector<std::uint64_t> xids = snapshot.running();
    for (std::uint64_t xid = snapshot.xmax(); xid < next; ++xid) xids.push_back(xid);
    return xids;
  }

  // Nothing unless `xid` has finished, and then its CSN, or zero if the table does not remember
  // one. It compiles only if the table keeps CSNs.
  std::optional<std::uint64_t> csn_of(std::uint64_t xid) const {
    const std::optional<std::uint64_t> rank = finished_.find(xid);
    if (!rank) return std::nullopt;
    return follows_log() ? 0 : *rank != 0 ? *rank : csns_.history().csn_of(xid);
  }

  // ---- For a table that follows a log.

  // The LSN of the last commit, and how many xids had committed.
  static Lsn lsn_at(const Moment& moment) { return lsn_of(Csn{moment.log_csn}); }
  CommitTally tally_at(const Moment& moment) const {
    return {birth_->tally.since, birth_->tally.xids + moment.committed};
  }

  // Commits at least one xid at `lsn`, or changes nothing. With `after`, it refuses unless the last
  // commit is at that LSN, so at most one of the calls that race with the same `after` succeeds. It
  // waits as `finish` does.
  std::optional<BadCommit> commit_at(Xids xids, Lsn lsn, std::optional<Lsn> after) {
    const Outcome outcome =
        committer_.try_finish(xids, {log_csn_of(lsn), after ? log_csn_of(*after) : 0});
    if (outcome.problem == nullptr) return std::nullopt;
    return BadCommit{outcome.xid, outcome.problem};
  }

  // ---- Prepared transactions. prepared_xids.h has the contracts.

  Prepared& prepared() { return prepared_; }

  Result<std::pair<typename Prepared::Head, bool>> enter_prepared(const PreparedRecord& record,
                                                                  std::uint64_t holder) {
    return prepared_.enter(record, holder, [this](std::uint64_t xid) { return is_running(xid); });
  }

  std::vector<PreparedRecord> list_prepared() const {
    return prepared_.list([this](std::uint64_t xid) { return is_running(xid); });
  }

  // ---- For a follower. Apart from `is_follower`, only the one thread that replays calls these.

  bool is_follower() const { return counter_.is_closed(); }

  // Begins every xid below `next`, which is after `next_xid()`. They must fit in `max_running`.
  void begin_below(std::uint64_t next) { counter_.move_to(next, /*stays_closed=*/true); }

  // Acts as `commit_at`, and remembers the commit for `compare`. `before` is a result of `now`
  // since the last commit.
  std::optional<BadCommit> replay(Xids xids, Lsn lsn, const Moment& before) {
    replayed_.note(before.committed, xids.size(), lsn);
    return commit_at(xids, lsn, std::nullopt);
  }

  // `tally` is the primary's at `lsn`, which this table has reached.
  TallyCheck compare(const CommitTally& tally, Lsn lsn) {
    const std::uint64_t committed = now().committed;
    const std::optional<std::uint64_t> count = replayed_.count_at(lsn, committed);
    if (!count) return TallyCheck::kTooOld;
    return replayed_.accept(tally, *count, committed) ? TallyCheck::kAgrees
                                                      : TallyCheck::kMissedCommit;
  }

  // Returns the readers and pins that may need a version which an xid below `bound` replaced, and
  // rules out the imports that would. Blocking.
  std::vector<ReaderId> harmed_by(std::uint64_t bound) {
    const Moment moment = now();
    return readers_.harmed_by(bound, {moment.rank, oldest_unfinished(), moment.xmax});
  }

  // From now on the table hands out xids, and those that still run are in doubt.
  void promote() {
    first_own_xid_->store(next_xid(), std::memory_order_relaxed);
    counter_.move_to(next_xid(), /*stays_closed=*/false);
  }

  // ---- Clean-up. The members from `pin_at` up to `askers` are blocking.

  std::uint64_t advance_horizon() { return readers_.advance(oldest_unfinished()); }
  Horizons advance_horizons() { return readers_.advance_both(finished_); }
  auto open_read_pin(Owner owner) { return readers_.open_read_pin(owner, finished_); }
  auto pin_at(std::uint64_t xid, Owner owner) { return readers_.pin_at(xid, owner); }
  auto pin_now(Owner owner) { return readers_.pin_from(oldest_unfinished(), owner); }

  // Finds every snapshot that is live or may yet be taken, for a caller that has seen the state
  // `seen` and will drop what none of them needs. It rules out the imports and pins that would need
  // more.
  Survey take_census(const SnapshotBounds& seen) { return readers_.take_census(seen); }

  // Finds who may still ask about a version that is gone. It rules out nothing.
  Askers askers() { return readers_.askers(); }

  bool expire(ReaderId id) { return readers_.expire(id); }

  // Whether a TransactionManager or the C interface has joined the table to a new Ssi.
  bool has_ssi() const { return birth_->has_ssi; }
  void join_ssi() { birth_->has_ssi = true; }

  // The last result of `advance_horizon`, or an earlier one.
  std::uint64_t horizon() const { return readers_.last(); }

  // The pin that holds the horizon back the most. Like `for_each_pin`, it is only for monitoring.
  std::optional<PinInfo> oldest_pin() const { return readers_.oldest(); }

  // Calls visit(PinState) for each open reader and standing pin.
  void for_each_pin(auto visit) const {
    readers_.for_each([&](std::size_t index, const PinView& pin, const Roster<Policy>* roster) {
      const std::optional<Owner> owner = readers_.slots().all()[index].owner();
      if (!owner) return;
      visit(PinState{pin.id, pin.kind, *owner,
                     pin.xid != kUnpinned ? std::optional(pin.xid) : std::nullopt,
                     roster != nullptr ? roster->oldest(pin.kind == ReaderKind::kReadPin) : 0});
    });
  }

  // ---- Dead owners.

  std::vector<Owner> owners() {
    std::vector<Owner> found = owners_.owners_of(running_xids(), kNoOwner);
    for (const Owner owner : readers_.owners()) found.push_back(owner);
    return distinct_owners(std::move(found));
  }

  std::vector<Owner> reader_owners() const { return readers_.owners(); }

  std::size_t reclaim(Owner dead) {
    committer_.close_gaps();
    return readers_.reclaim(dead);
  }

  // For an xid that was running after the caller began. It may be kNoOwner if that has finished.
  Owner owner_of(std::uint64_t xid) { return owners_.owners_of({&xid, 1}, kNoOwner).front(); }

  // Closes one reader, which its holder will not close: that has died, or calls `disown`. Blocking.
  void evict(const PinState& reader) { readers_.evict(reader.id, reader.owner); }
  void disown(Plain& reader) { readers_.disown(reader.state_->pin()); }

  std::vector<std::uint64_t> xids_left_by(Owner dead) {
    if (dead == kNoOwner) misuse("xids_left_by: kNoOwner is no owner");
    committer_.close_gaps();
    if (!Owners::can_own(dead)) return {};
    const std::vector<std::uint64_t> xids = running_xids();
    const std::vector<Owner> owners = owners_.owners_of(xids, dead);
    std::vector<std::uint64_t> left;
    for (std::size_t i = 0; i < xids.size(); ++i) {
      if (owners[i] == dead) left.push_back(xids[i]);
    }
    return left;
  }

  // ---- Readers and their handles. It is a misuse to pass those of another table, or an empty
  // handle. `call` is for the message.

  // The types of the other kinds keep their rules, so whoever passes `kind` keeps them itself.
  std::optional<Plain> open_reader(Owner owner, ReaderKind kind = ReaderKind::kReader) {
    std::optional<Pin<Policy>> pin = readers_.open(owner);
    if (!pin) return std::nullopt;
    const RosterWriter<Policy> roster = readers_.enrol(*pin, kind);
    const Source source(finished_, csns_, *birth_, readers_.word_number(*pin), kind);
    return Plain(std::make_unique<Reader<Source>>(source, *std::move(pin), roster, *first_own_xid_,
                                                  identity(), readers_.origin_reports()));
  }

  std::optional<ExpirableReader<Plain>> open_expirable_reader(Owner owner) {
    std::optional<Plain> reader = open_reader(owner, ReaderKind::kExpirable);
    if (!reader) return std::nullopt;
    const ReaderId id = id_of(*reader);
    return ExpirableReader<Plain>(*std::move(reader), id);
  }

  std::optional<BackgroundReader<Plain>> open_background_reader(Owner owner) {
    std::optional<Plain> reader = open_reader(owner, ReaderKind::kBackground);
    if (!reader) return std::nullopt;
    return BackgroundReader<Plain>(*std::move(reader));
  }

  ReaderId id_of(Plain& reader) const { return readers_.id_of(reader.state_->pin()); }

  // What an ExpirableReader does before each snapshot, and its handle after each read.
  void revive(Plain& reader) const { reader.state_->revive(id_of(reader)); }
  static bool is_expired(const Handle& handle) { return Reader<Source>::is_expired(handle); }

  // Returns the handle's snapshot, even if it has been expired.
  const auto& snapshot_in(const char* call, const Handle& handle) const {
    const auto& snapshot = *handle;
    if (!readers_.owns(Reader<Source>::entry_of(handle)->owner->pin())) {
      misuse("%s: the snapshot belongs to another table", call);
    }
    return snapshot;
  }
  const auto& snapshot_in(const char* call, const ExpirableSnapshot<Plain>& handle) const {
    return snapshot_in(call, handle.handle_);
  }

  // For a handle that this process has just taken.
  static const auto& new_snapshot_in(const Handle& handle) {
    return Reader<Source>::entry_of(handle)->snapshot;
  }

  // Whether the snapshot is from before a restart; see SnapshotBounds. `snapshot_in` has accepted
  // it.
  static bool is_foreign(const Handle& handle) { return Reader<Source>::is_foreign(handle); }
  static bool is_foreign(const ExpirableSnapshot<Plain>& handle) {
    return is_foreign(handle.handle_);
  }

  // Returns a new snapshot from `reader`, and the state that it shows.
  std::pair<Handle, Moment> snapshot_with_moment(const char* call, Plain& reader) const {
    check_own(call, reader);
    Handle handle = reader.snapshot();
    return {std::move(handle), reader.state_->moment()};
  }

  // Returns a new handle of `reader` on `past`. It fails with kBadSnapshot if this table cannot
  // have been in that state, and with kHorizonPassed if a version that it sees may be gone.
  // Blocking.
  Result<Handle> adopt(Plain& reader, const PastSnapshot& past) {
    check_own("an import", reader);
    return reader.state_->adopt(readers_, past);
  }
  Result<ExpirableSnapshot<Plain>> adopt(ExpirableReader<Plain>& reader, const PastSnapshot& past) {
    Result<Handle> handle = adopt(reader.revived(), past);
    if (!handle) return handle.error();
    return ExpirableSnapshot<Plain>(*std::move(handle));
  }

 private:
  // Out of line, since it runs twice: first to measure the table.
  [[gnu::noinline]] TableCore(Region&& region, const TableOptions& options, const TableStart& start)
      : region_(std::move(region)),
        birth_(region_.place<TableBirth>().data()),
        counter_(region_, start.next_xid, options.is_follower),
        finished_(region_, TableSizes(options.max_running), start),
        readers_(region_, options.max_readers, std::min(start.xmin(), options.first_horizon)),
        csns_(region_, options, start.next_xid, readers_.slots()),
        committer_(region_, finished_, counter_, csns_),
        owners_(region_, finished_, counter_, committer_),
        first_own_xid_(region_.place<AtomicU64<Policy>>().data()),
        replayed_(region_, options.max_running, birth_),
        prepared_(region_, std::min(options.max_prepared, options.max_running)) {
    if (!region_.is_new()) return;
    birth_->record(options);
    readers_.start_after_census(start.rank(), std::min(options.first_horizon, options.first_xid));
    first_own_xid_->store(options.is_follower ? kNoOwnXid : options.first_xid,
                          std::memory_order_relaxed);
  }

  BeginResult result_of(std::uint64_t xid) const {
    if (xid != kNoXid) return {xid, max_running()};
    return {std::nullopt, is_follower() ? 0 : max_running()};
  }

  BeginResult begin_for(Owner owner) {
    Owners::check(owner);
    if (!owners_.is_on() && is_follower()) return std::nullopt;
    owners_.turn_on();
    return result_of(go_on_beginning(counter_.try_draw(), owner));
  }

  // `xid` is what the caller has drawn.
  [[gnu::noinline]] std::uint64_t go_on_beginning(std::uint64_t xid, Owner owner) {
    for (;; xid = counter_.try_draw()) {
      if (xid != kNoXid) {
        if (!owners_.is_on() || owners_.note(xid, owner)) return xid;
      } else if (!counter_.open_block([this] { return now().rank + max_running(); })) {
        return kNoXid;
      }
    }
  }

  void check_own(const char* call, Plain& reader) const {
    if (readers_.owns(reader.state_->pin())) return;
    misuse("%s: the reader belongs to another table or horizon", call);
  }

  Region region_;
  TableBirth* birth_;
  XidCounter<Policy> counter_;
  FinishedXids<Policy> finished_;
  ReaderSlots<Policy, Lock> readers_;
  Csns csns_;
  Committer committer_;
  Owners owners_;
  AtomicU64<Policy>* first_own_xid_;  // See kNoOwnXid.
  ReplayedCommits<Policy> replayed_;
  Prepared prepared_;
};

template <class Csns, class Source, class Lock>
void require_core(const TableCore<Csns, Source, Lock>& core);

// The same as AnyTable, for the headers that table.h includes.
template <class Table>
concept HasCore = requires(const Table& table) { require_core(table.core()); };

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TABLE_TABLE_CORE_H_

// The members and contracts that TransactionTable and CsnTable share. Both hand out xids, finish
// them and give readers snapshots. Callers that are descheduled, stopped or killed hold up no
// other commit or snapshot, apart from a large `finish`.
//
// A snapshot includes every `finish` that returned before it was asked for, and all or none of any
// one `finish`. Any two snapshots are nested, so all readers agree on one commit order. What a
// thread wrote before `finish` is visible to whoever learns from the table that the xid finished.
// xmax is one past the highest finished xid, so `begin` never changes a snapshot.
//
// An xid belongs to no thread or reader. A subtransaction is one more xid, which finishes with its
// parent, or earlier if it aborts. Every member of the table is safe from many threads at once.

#ifndef MVCCKIT_TABLE_H_
#define MVCCKIT_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "mvcckit/background.h"
#include "mvcckit/begin_result.h"
#include "mvcckit/diagnosis.h"
#include "mvcckit/expirable_reader.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/table/table_core.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/read_pin.h"
#include "mvcckit/reader_id.h"
#include "mvcckit/result.h"
#include "mvcckit/standing_pin.h"
#include "mvcckit/table_options.h"
#include "mvcckit/table_reader.h"

namespace mvcckit {

// Matches a TransactionTable or a CsnTable under any policy and lock, as in
// `void clean_up(AnyTable auto& table)`. Besides the members of TableBase, each table names the
// types of its readers and snapshots.
template <class Table>
concept AnyTable = internal::HasCore<Table>;

// The base class of both tables. Programs name a table or AnyTable, and not this class, whose
// template parameters may change. `Csns` and `Source` are internal types, and `Policy` and `Lock`
// are the table's. The return type `Stamp` is void in a TransactionTable, and Csn in a CsnTable.
//
// The progress that each member states assumes a lock-free `Policy` and a `Lock` with `try_lock`,
// and leaves allocation aside. The blocking members share one lock, the horizon's, with imports and
// censuses. Commits and snapshots never take that lock.
template <class Csns, class Source, class Policy, class Lock>
class TableBase {
  using Stamp = typename Csns::Stamp;  // A Csn, or void.
  using Core = internal::TableCore<Csns, Source, Lock>;
  using Reader = TableReader<Source>;

 public:
  // The type of the pins that `pin_at` and `pin_now` return.
  using StandingPin = mvcckit::StandingPin<Policy, Lock>;

  // The type of the pins that `open_read_pin` returns.
  using ReadPin = mvcckit::ReadPin<Policy>;

  // A reader whose snapshots do not hold the main horizon back.
  using BackgroundReader = mvcckit::BackgroundReader<Reader>;

  // The handle that a background reader's `snapshot()` returns.
  using BackgroundSnapshot = mvcckit::BackgroundSnapshot<Reader>;

  // Returns a new reader, or nothing while `max_readers` readers and pins are open. If `owner`
  // dies, `reclaim` closes the reader. Lock-free, apart from allocation.
  [[nodiscard]] std::optional<Reader> open_reader(Owner owner = kNoOwner) {
    return core_.open_reader(owner);
  }

  // Returns a new expirable reader, and otherwise acts as `open_reader` does.
  [[nodiscard]] std::optional<ExpirableReader<Reader>> open_expirable_reader(
      Owner owner = kNoOwner) {
    return core_.open_expirable_reader(owner);
  }

  // Returns a new reader for background work, and otherwise acts as `open_reader` does.
  [[nodiscard]] std::optional<BackgroundReader> open_background_reader(Owner owner = kNoOwner) {
    return core_.open_background_reader(owner);
  }

  // Returns a new pin for reads without a snapshot, and otherwise acts as `open_reader` does.
  [[nodiscard]] std::optional<ReadPin> open_read_pin(Owner owner = kNoOwner) {
    return core_.open_read_pin(owner);
  }

  // Starts a transaction or subtransaction, and returns its xid. If the calling process may be
  // killed, name it as the `owner`, so that `xids_left_by` can find the xid. It is a misuse unless
  // `owner` is kNoOwner or below 2^32 - 1. It fails with kFull while `max_running` xids are
  // running, and with kFollower if the table is a follower. Lock-free.
  [[nodiscard, gnu::always_inline]] BeginResult begin(Owner owner = kNoOwner) {
    return core_.begin(owner);
  }

  // Starts a transaction that does not hold the main horizon back, and that writes only data which
  // is cleaned up below the full horizon; see background.h. Snapshots and `finish` treat its xid as
  // any other. It fails as `begin` does, and with kFull while `max_readers` background xids are
  // running. Blocking.
  Result<std::uint64_t> begin_background(Owner owner = kNoOwner) {
    return core_.begin_background(owner);
  }

  // Finishes `xid`, for a commit or an abort. A TransactionTable returns nothing, and a CsnTable
  // returns the CSN. It is a misuse unless `xid` is running, and if the table follows a log. It
  // allocates nothing.
  //
  // Lock-free. Beside many others it may give a stalled caller some microseconds.
  Stamp finish(internal::WideXid xid) { return finish_unlogged(std::uint64_t{xid}); }

  // Finishes a transaction and its subtransactions in one instant, with one CSN. The xids may be in
  // any order. It is a misuse unless each xid is running and is listed once. With no xids it does
  // nothing, and a CsnTable returns kNoCsn. Lock-free, unless it is large: with more than 64 xids,
  // or half of `max_running`, it waits while two other large calls are under way.
  Stamp finish(internal::WideXids xids) { return finish_unlogged(xids); }

  // Finishes a list of xids in braces, in the same way. It allocates only for more than 64 xids.
  Stamp finish(std::initializer_list<internal::WideXid> xids) {
    return finish(absl::InlinedVector<std::uint64_t, 64>(xids.begin(), xids.end()));
  }

  // Finishes xids that have aborted, and whose versions the engine has removed or marked. It acts
  // as `finish` does, but also on a table that follows a log.
  void finish_aborted(internal::WideXid xid) { core_.finish(std::uint64_t{xid}); }
  void finish_aborted(internal::WideXids xids) { core_.finish(xids); }

  // Returns whether `xid` has begun and not finished. Once a snapshot or this call has shown that
  // an xid has finished, later snapshots and calls agree. If it returns true, no `finish` of `xid`
  // by a process that was dead by then will ever take effect. This call and `finish` take part in
  // the seq_cst order. Lock-free.
  [[nodiscard]] bool is_running(internal::WideXid xid) const { return core_.is_running(xid); }

  // Returns the xid that `begin` hands out next. Wait-free.
  [[nodiscard]] std::uint64_t next_xid() const { return core_.next_xid(); }

  // Returns whether the table was made with `TableOptions::last_lsn`. Wait-free.
  [[nodiscard]] bool follows_log() const { return core_.follows_log(); }

  // Returns whether the table was made with the options from `following` and has not been promoted.
  // Wait-free.
  [[nodiscard]] bool is_follower() const { return core_.is_follower(); }

  // Moves the horizon as far as it can go, and returns it, for a round of clean-up. Every xid below
  // the result has finished in every live or future snapshot. From now on, an import or a standing
  // pin fails if it would reach back before the result. The horizon never goes back. With no xid
  // running, no handle or pin alive and no other cleaner at work, it reaches `next_xid()`. A
  // monitor calls `possible_horizon` instead, which changes nothing. Linear in the peak of readers.
  // Lock-free: while another caller has the horizon's lock, it returns the horizon as it stands.
  std::uint64_t advance_horizon() { return core_.advance_horizon(); }

  // Acts as `advance_horizon` does, and also moves the main horizon, which background work does not
  // hold back. From now on, an import or a standing pin fails if it would reach back before that.
  // While a background xid runs, the cleaner learns of the readers' progress from its own earlier
  // calls. So the main horizon then lags by up to one call, and by twice the age of the oldest
  // snapshot. Store the main horizon for `TableOptions::first_horizon`.
  Horizons advance_horizons() { return core_.advance_horizons(); }

  // Returns a standing pin, for a backup or a replica, that keeps every version which `xid` or a
  // later xid has replaced or will replace. It fails with kFull while `max_readers` readers and
  // pins are open, and with kHorizonPassed if the horizon or a census has passed `xid`. A census
  // passes every finished xid unless a standing pin holds it back, and so does a restart without a
  // `first_horizon`. So use `pin_now` to keep what later snapshots see. Blocking.
  Result<StandingPin> pin_at(internal::WideXid xid, Owner owner = kNoOwner) {
    return core_.pin_at(xid, owner);
  }

  // Returns a standing pin at the oldest unfinished xid, which keeps every version that a later
  // snapshot sees. It fails only with kFull, while `max_readers` readers and pins are open.
  // Blocking.
  Result<StandingPin> pin_now(Owner owner = kNoOwner) { return core_.pin_now(owner); }

  // Expires a reader from any thread or process, so that its present snapshots hold nothing back.
  // Returns false, and does nothing, unless `id` names an open expirable reader. Wait-free.
  bool expire(ReaderId id) { return core_.expire(id); }

  // Returns each owner that has a reader, a pin or a running xid, in ascending order and without
  // kNoOwner. A supervisor can look among them for processes that have died. If a `begin` has
  // stalled before recording its owner, this call finishes that unused xid, and the `begin` takes a
  // new xid if it resumes. Lock-free.
  [[nodiscard]] std::vector<Owner> owners() { return core_.owners(); }

  // Closes the readers and pins of a dead owner, and returns how many it closed. The owner's xids
  // run on until somebody finishes them. It is a misuse if `dead` is kNoOwner. If the owner is
  // alive after all, the next use of such a reader or pin is a misuse. Blocking.
  std::size_t reclaim(Owner dead) { return core_.reclaim(dead); }

  // Returns the running xids of an owner that will make no further call, oldest first. A `finish`
  // in which the owner died has by then happened wholly, or will never happen. The list may also
  // have xids that nobody has used. The caller must finish each listed xid, unless its transaction
  // is prepared or a flush has failed. With a CommitQueue, first call `flushed` with the log's
  // durable end, or a durable commit may be listed. It is a misuse if `dead` is kNoOwner.
  // Lock-free.
  [[nodiscard]] std::vector<std::uint64_t> xids_left_by(Owner dead) {
    return core_.xids_left_by(dead);
  }

  // For the library's own parts.
  Core& core() { return core_; }

  // For the library's own parts.
  const Core& core() const { return core_; }

 protected:
  using Options = TableOptions;

  TableBase(internal::Region&& region, const TableOptions& options)
      : core_(std::move(region), options) {}

  static void check(const TableOptions& options) { Core::check(options); }

  static internal::Layout layout_as(const char* name, const TableOptions& options) {
    return internal::Layout{name,
                            {{"max_readers", options.max_readers},
                             {"max_running", options.max_running},
                             {"max_prepared", options.max_prepared}}}
        .with_policy<Policy>()
        .template with_lock<Lock>();
  }

 private:
  [[gnu::always_inline]] Stamp finish_unlogged(auto xids) {
    if (follows_log()) [[unlikely]] {
      internal::misuse("finish: the table follows a log; use a CommitQueue, or finish_aborted");
    }
    return static_cast<Stamp>(core_.finish(xids));
  }

  Core core_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TABLE_H_

// The members and contracts that TransactionTable and CsnTable share. Both hand out xids, finish
// them and give readers snapshots. One caller that is descheduled or killed holds up no other
// commit or snapshot.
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

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "mvcckit/atomic_u64.h"
#include "mvcckit/begin_result.h"
#include "mvcckit/diagnosis.h"
#include "mvcckit/expirable_reader.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/snapshot_origin.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/table/committer.h"
#include "mvcckit/internal/table/finished_xids.h"
#include "mvcckit/internal/table/inside.h"
#include "mvcckit/internal/table/reader_slots.h"
#include "mvcckit/internal/table/replayed_commits.h"
#include "mvcckit/internal/table/table_sizes.h"
#include "mvcckit/internal/table/table_start.h"
#include "mvcckit/internal/table/xid_counter.h"
#include "mvcckit/internal/table/xid_owners.h"
#include "mvcckit/lock.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/reader_id.h"
#include "mvcckit/result.h"
#include "mvcckit/standing_pin.h"
#include "mvcckit/table_options.h"

namespace mvcckit {

namespace internal {
template <class Csns, class Policy, class Lock>
void require_table(const TableBase<Csns, Policy, Lock>& table);
}  // namespace internal

// Matches a TransactionTable or a CsnTable under any policy and lock, as in
// `void clean_up(AnyTable auto& table)`. Besides the members of TableBase, each table has
// `open_reader`, `open_expirable_reader` and the types that go with them.
template <class Table>
concept AnyTable = requires(const Table& table) { internal::require_table(table); };

// The base class of both tables. Programs name a table or AnyTable, and not this class, whose
// template parameters may change. `Csns` is an internal type that keeps the CSNs, if the table
// has any. `Policy` and `Lock` are the table's. The return type `Stamp` is void in a
// TransactionTable, and Csn in a CsnTable.
//
// The progress that each member states assumes a lock-free `Policy`, and leaves allocation aside.
// The blocking members share one lock, the horizon's, with imports and censuses. Commits and
// snapshots never take that lock.
template <class Csns, class Policy, class Lock>
class TableBase {
  using Stamp = typename Csns::Stamp;  // A Csn, or void.
  using Committer = internal::Committer<Policy, Lock, Csns>;
  using Owners = internal::XidOwners<Policy, Lock, Committer>;

 public:
  // The type of the pins that `pin_at` and `pin_now` return.
  using StandingPin = mvcckit::StandingPin<Policy, Lock>;

  // Starts a transaction or subtransaction, and returns its xid. If the calling process may be
  // killed, name it as the `owner`, so that `xids_left_by` can find the xid. It is a misuse unless
  // `owner` is kNoOwner or below 2^32 - 1. It fails with kFull while `max_running` xids are
  // running, and with kFollower if the table is a follower. Lock-free, but once any caller has
  // named an owner, it can wait as `finish` does.
  [[nodiscard, gnu::flatten]] BeginResult begin(Owner owner = kNoOwner) {
    if (owner != kNoOwner) {
      Owners::check(owner);
      if (!owners_.is_on() && counter_.is_closed()) return std::nullopt;
      owners_.turn_on();
    }
    for (;;) {
      auto xid = counter_.draw([this] { return finished_.frontier().rank + max_running(); });
      if (!xid) [[unlikely]] {
        return {xid, counter_.is_closed() ? 0 : max_running()};
      }
      if (!owners_.is_on() || owners_.note(*xid, owner)) return {xid, max_running()};
    }
  }

  // Finishes `xid`, for a commit or an abort. A TransactionTable returns nothing, and a CsnTable
  // returns the CSN. If the table follows a log, this call is only for aborts, and the CSN is
  // kNoCsn. It is a misuse unless `xid` is running. It allocates nothing.
  //
  // Lock-free, with one exception: it waits while three other callers are stalled inside one short
  // step at once. Otherwise a stalled caller delays it by some microseconds at most.
  Stamp finish(internal::WideXid xid) { return stamp_from(committer_.finish(std::uint64_t{xid})); }

  // Finishes a transaction and its subtransactions in one instant, with one CSN. The xids may be in
  // any order. It is a misuse unless each xid is running and is listed once. With no xids it does
  // nothing, and a CsnTable returns kNoCsn. It can wait as the call for one xid does. A large call,
  // which usually means more than 64 xids, also waits while two other large calls are under way.
  Stamp finish(internal::WideXids xids) {
    if (xids.size() > max_running()) {
      internal::misuse("finish: %zu xids, but max_running is %zu", xids.size(), max_running());
    }
    if (xids.size() == 1) return finish(xids[0]);
    return stamp_from(xids.empty() ? 0 : committer_.finish(xids));
  }

  // Finishes a list of xids in braces, in the same way. It allocates only for more than 64 xids.
  Stamp finish(std::initializer_list<internal::WideXid> xids) {
    return finish(absl::InlinedVector<std::uint64_t, 64>(xids.begin(), xids.end()));
  }

  // Returns whether `xid` has begun and not finished. Once a snapshot or this call has shown that
  // an xid has finished, later snapshots and calls agree. If it returns true, no `finish` of `xid`
  // by a process that was dead by then will ever take effect. This call and `finish` take part in
  // the seq_cst order. Lock-free.
  [[nodiscard]] bool is_running(internal::WideXid xid) const {
    if (xid >= next_xid() || finished_.find(xid)) return false;
    return !committer_.close_gaps() || !finished_.find(xid);
  }

  // Returns the xid that `begin` hands out next. Wait-free.
  [[nodiscard]] std::uint64_t next_xid() const { return counter_.next(); }

  // Returns whether the table was made with `TableOptions::last_lsn`. Wait-free.
  [[nodiscard]] bool follows_log() const { return birth_->follows_log; }

  // Returns whether the table was made with the options from `following` and has not been promoted.
  // Wait-free.
  [[nodiscard]] bool is_follower() const { return counter_.is_closed(); }

  // Moves the horizon as far as it can go, and returns it, for a round of clean-up. Every xid below
  // the result has finished in every live or future snapshot. From now on, an import or a standing
  // pin fails if it would reach back before the result. The horizon never goes back. With no xid
  // running and no handle or pin alive, it reaches `next_xid()`. A monitor calls `possible_horizon`
  // instead, which changes nothing. Linear in `max_readers`. Blocking.
  std::uint64_t advance_horizon() { return pins_.advance(finished_.oldest_unfinished()); }

  // Returns a standing pin, for a backup or a replica, that keeps every version which `xid` or a
  // later xid has replaced or will replace. It fails with kFull while `max_readers` readers and
  // pins are open, and with kHorizonPassed if the horizon or a census has passed `xid`. A census
  // passes every finished xid unless a standing pin holds it back, and so does a restart without a
  // `first_horizon`. So use `pin_now` to keep what later snapshots see. Blocking.
  Result<StandingPin> pin_at(internal::WideXid xid, Owner owner = kNoOwner) {
    return StandingPin::open(pins_, xid, owner);
  }

  // Returns a standing pin at the oldest unfinished xid, which keeps every version that a later
  // snapshot sees. It fails only with kFull, while `max_readers` readers and pins are open.
  // Blocking.
  Result<StandingPin> pin_now(Owner owner = kNoOwner) {
    Result<StandingPin> pin = StandingPin::open_unset(pins_, owner);
    if (pin) pins_.hold_from(pin->pin_, finished_.oldest_unfinished());
    return pin;
  }

  // Expires a reader from any thread or process, so that its present snapshots hold nothing back.
  // Returns false, and does nothing, unless `id` names an open expirable reader. Wait-free.
  bool expire(ReaderId id) { return pins_.expire(id); }

  // Returns each owner that has a reader, a pin or a running xid, in ascending order and without
  // kNoOwner. A supervisor can look among them for processes that have died. If a `begin` has
  // stalled before recording its owner, this call finishes that unused xid, and the `begin` takes a
  // new xid if it resumes. It can wait as `finish` does.
  [[nodiscard]] std::vector<Owner> owners() {
    std::vector<Owner> found = pins_.owners();
    for (const std::uint64_t xid : running_xids(*this)) {
      found.push_back(owners_.owner_of(xid, kNoOwner));
    }
    return internal::distinct_owners(std::move(found));
  }

  // Closes the readers and pins of a dead owner, and returns how many it closed. The owner's xids
  // run on until somebody finishes them. It is a misuse if `dead` is kNoOwner. If the owner is
  // alive after all, the next use of such a reader or pin is a misuse. Blocking.
  std::size_t reclaim(Owner dead) {
    committer_.close_gaps();
    return pins_.reclaim(dead);
  }

  // Returns the running xids of an owner that will make no further call, oldest first. A `finish`
  // in which the owner died has by then happened wholly, or will never happen. The list may also
  // have xids that nobody has used. The caller must finish each listed xid, unless its transaction
  // is prepared or a flush has failed. With a CommitQueue, first call `flushed` with the log's
  // durable end, or a durable commit may be listed. It is a misuse if `dead` is kNoOwner. It can
  // wait as `finish` does.
  [[nodiscard]] std::vector<std::uint64_t> xids_left_by(Owner dead) {
    if (dead == kNoOwner) internal::misuse("xids_left_by: kNoOwner is no owner");
    committer_.close_gaps();
    if (!Owners::can_own(dead)) return {};
    std::vector<std::uint64_t> xids = running_xids(*this);
    std::erase_if(xids, [&](std::uint64_t xid) { return owners_.owner_of(xid, dead) != dead; });
    return xids;
  }

 protected:
  using Options = TableOptions;

  static std::size_t bytes_for(const TableOptions& options) {
    internal::check_range("TableOptions", "max_readers", options.max_readers, 1,
                          internal::kMaxSlots);
    internal::check_range("TableOptions", "max_running", options.max_running, 1,
                          std::uint64_t{1} << 22);
    const internal::TableSizes sizes(options.max_running);
    return internal::Region::bytes_for<internal::TableBirth>() +
           internal::XidCounter<Policy>::bytes_for() +
           internal::FinishedXids<Policy>::bytes_for(sizes) +
           internal::ReaderSlots<Policy, Lock>::bytes_for(options.max_readers) +
           Csns::bytes_for(options) + Committer::bytes_for(sizes) + Owners::bytes_for(sizes) +
           internal::ReplayedCommits<Policy>::bytes_for(options.max_running);
  }

  static internal::Layout layout_as(const char* name, const TableOptions& options) {
    return internal::Layout{
        name,
        bytes_for(options),
        {{"max_readers", options.max_readers}, {"max_running", options.max_running}}}
        .with_policy<Policy>()
        .template with_lock<Lock>();
  }

  TableBase(internal::Region region, const TableOptions& options, const internal::TableStart& start)
      : region_(std::move(region)),
        birth_(region_.place<internal::TableBirth>().data()),
        counter_(region_, start.next_xid, options.is_follower),
        finished_(region_, internal::TableSizes(options.max_running)),
        pins_(region_, options.max_readers, std::min(start.xmin(), options.first_horizon)),
        csns_(region_, options, start.next_xid, pins_.slots()),
        committer_(region_, start, finished_, counter_, csns_),
        owners_(region_, finished_, counter_, committer_),
        replayed_(region_, options.max_running, *birth_) {
    if (!region_.is_new()) return;
    birth_->record(options);
    pins_.start_after_census(start.rank(), std::min(options.first_horizon, options.first_xid));
    pins_.set_first_own_xid(options.is_follower ? internal::kOnAFollower : options.first_xid);
  }

  // `make(pin, enrolment)` returns the table's Reader.
  template <class Reader>
  std::optional<Reader> open(Owner owner, ReaderKind kind, auto make) {
    std::optional<Pin<Policy>> pin = pins_.open(owner);
    if (!pin) return std::nullopt;
    return make(*pin, pins_.enrol(*pin, kind));
  }

  template <class Reader>
  std::optional<mvcckit::ExpirableReader<Reader>> open_expirable(Owner owner, auto make) {
    using Expirable = mvcckit::ExpirableReader<Reader>;
    return open<Expirable>(owner, ReaderKind::kExpirable, [&](auto& pin, const auto& enrolment) {
      const ReaderId id = pins_.id_of(pin);
      return Expirable(make(pin, enrolment), id);
    });
  }

  const internal::TableBirth& birth() const { return *birth_; }
  const internal::FinishedXids<Policy>& finished() const { return finished_; }
  const Csns& csns() const { return csns_; }
  internal::ReaderSlots<Policy, Lock>& pins() { return pins_; }
  const internal::ReaderSlots<Policy, Lock>& pins() const { return pins_; }

 private:
  friend struct internal::Inside;

  Stamp stamp_from(std::uint64_t csn) const { return static_cast<Stamp>(follows_log() ? 0 : csn); }
  std::size_t max_running() const { return finished_.sizes().max_running; }

  internal::Region region_;
  internal::TableBirth* birth_;
  internal::XidCounter<Policy> counter_;
  internal::FinishedXids<Policy> finished_;
  internal::ReaderSlots<Policy, Lock> pins_;
  Csns csns_;
  Committer committer_;
  Owners owners_;
  internal::ReplayedCommits<Policy> replayed_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TABLE_H_

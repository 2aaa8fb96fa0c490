// Serializable snapshot isolation, over any engine that has snapshot isolation. With a
// TransactionTable or a CsnTable, put the Ssi in a TransactionManager, whose transactions make
// these calls in the right order.
//
//   Ssi<Key> ssi;
//   auto session = ssi.open_session().value();  // one for each connection
//   auto snapshot = session.begin({}, [&] { return reader.snapshot(); });
//   session.lock_tuple(relation, key, page);       // before a read
//   ok = session.missed(writer, relation, key);    // for each version that the read cannot see
//   session.add_xid(xid);                          // before the first write
//   ok = session.wrote(relation, key, page);       // once the write can be found
//   ok = session.validate();
//   table.finish(xid);                             // after flushing the log, or much later
//   session.commit();
//
// The serializable transactions that commit have a serial order. A call returns false when SSI
// refuses the transaction. The engine then rolls back and calls `abort`, either at once or after
// `validate` has repeated the refusal. SSI refuses a transaction for a dangerous structure: two
// rw-antidependencies in a row, whose last writer validated before the other two transactions
// committed. The refused transaction is always the caller, and the other two have validated or only
// read. So a retry does not meet the same structure once they have committed. FailureCause lists
// the other grounds for a refusal.
//
// The engine must keep three rules. Any two snapshots are nested. A snapshot includes every
// `finish` that returned before the snapshot was asked for. Of two concurrent writers of one tuple,
// at most one commits.
//
// SSI has no lock, so no call but `begin_deferrable` and `await_safe` waits for another thread or
// process, and every other call may be made under a latch. Processes can share an Ssi; see
// shared_memory.h.
//
// If a session's call throws, as when memory runs out, its transaction is refused from then on,
// with the cause kException. `commit`, `abort` and the destructors need no memory, and copy no key.
//
// docs/guide/serializable.md has the order of calls and latches.

#ifndef MVCCKIT_SSI_H_
#define MVCCKIT_SSI_H_

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/conflict.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/internal/base/prepared_record.h"
#include "mvcckit/internal/base/ssi_seam.h"
#include "mvcckit/internal/shared_memory/placer.h"
#include "mvcckit/internal/ssi/session_state.h"
#include "mvcckit/internal/ssi/ssi_shared.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/predicate_lock_types.h"
#include "mvcckit/result.h"
#include "mvcckit/ssi_reads.h"

namespace mvcckit {

// The options with which a session begins a transaction.
struct BeginOptions {
  // Any number. It only identifies the transaction in a Conflict.
  std::uint64_t name = 0;

  // Promises that the transaction will not write, so `add_xid` is a misuse. Only `missed` can find
  // a conflict that refuses such a transaction. It may return rows to its client before `validate`,
  // and its reads stay part of the serial order even if it rolls back.
  bool read_only = false;

  // Promises that `take_snapshot` takes a new snapshot, and that no session calls `commit` before
  // its `finish`. A ScopedTransaction sets it. SSI notices either mistake by remembering which xids
  // have committed. By default it remembers those within a million of the newest, and fewer with a
  // smaller budget or with gaps between the xids. Without this promise, a transaction that misses
  // an older xid is refused, even if that xid has aborted or ran at a weaker level.
  bool is_in_order = false;
};

// The state that all serializable transactions of one database share.
//
// `Key` names a tuple in its relation, and must satisfy LockKey. `Policy` chooses the 64-bit
// atomics (see atomic_u64.h). `State`, in the signatures below, is an internal type.
//
// An Ssi is safe from many threads at once, and cannot be copied or moved. It is a misuse to
// destroy it before its sessions. Its members and those of its sessions are lock-free, apart from
// allocation, `begin_deferrable` and `await_safe`.
template <internal::KeyArgument Key, internal::PolicyArgument Policy = DefaultPolicy>
class Ssi {
  using State = internal::SessionState<Key, Policy>;

 public:
  // The type of a key.
  using key_type = Key;

  class Session;

  // A record of when a running transaction took its snapshot. `Session::export_start` returns it,
  // and `Session::begin_at` takes it. Any thread may copy it and use it. It holds no pointer, so
  // its bytes also serve another process that shares the Ssi.
  class Start {
    friend class Session;
    explicit Start(const internal::ExportedStart& start) : start_(start) {}

    internal::ExportedStart start_;
  };

  // An object by which another thread reads for a session's transaction, under that transaction's
  // snapshot. It is movable, belongs to one thread at a time, and must be destroyed before the
  // transaction validates or aborts. If the worker was refused, the transaction is refused from
  // then on.
  class Worker : public SsiReads<Key, typename State::Worker> {
    friend class Session;
    explicit Worker(typename State::Worker lent) : Worker::SsiReads(std::move(lent)) {}
  };

  // One connection's end of the Ssi, which runs one transaction after another. It belongs to one
  // thread at a time, and must not outlive the Ssi. It is movable, so a prepared transaction can
  // take it along.
  //
  // It is a misuse to begin or recover a transaction before the last transaction has ended. It is a
  // misuse to read, write, export, add a worker or validate unless a transaction has begun and has
  // not validated. Destroying a session aborts its transaction, but is a misuse between a
  // successful `validate` and `commit` or `abort`.
  class Session : public SsiReads<Key, std::unique_ptr<State>> {
   public:
    // Begins a transaction. Calls `take_snapshot()` once, and returns its result. That function
    // must take a new snapshot, which all of the transaction's reads then use. It may return
    // anything, or nothing.
    //
    // SSI learns by itself whether a snapshot from one of our tables is a follower's, is imported
    // or lacks an xid in doubt. If the function returns the handle, alone or in an optional or a
    // Result, SSI asks the handle. Otherwise SSI goes by every snapshot that the function has taken
    // on the calling thread, provided that one binary made both the table and the Ssi. If the Ssi
    // has a `table`, a handle from another table is a misuse.
    template <std::invocable TakeSnapshot>
    decltype(auto) begin(const BeginOptions& options, TakeSnapshot&& take_snapshot) {
      return state().begin(options.name, options.read_only, options.is_in_order, take_snapshot);
    }

    // Begins a read-only transaction on a safe snapshot, and returns that snapshot. It calls
    // `take_snapshot()` and sleeps while older writers run, polling about every 4 ms at the
    // slowest. If one of those writers makes the snapshot unsafe, it takes another snapshot. If
    // `timeout` passes first, or `leave_in_doubt` has stopped the Ssi, it begins no transaction and
    // returns nothing.
    template <std::invocable TakeSnapshot>
    [[nodiscard]] std::optional<std::invoke_result_t<TakeSnapshot&>> begin_deferrable(
        std::chrono::duration<double> timeout, TakeSnapshot&& take_snapshot) {
      std::optional<std::invoke_result_t<TakeSnapshot&>> snapshot;
      const auto begin_again = [&] {
        snapshot.reset();
        snapshot.emplace(begin({.read_only = true}, take_snapshot));
      };
      begin_again();
      if (await_safe(timeout, begin_again)) return snapshot;
      abort();
      return std::nullopt;
    }

    // Waits as `begin_deferrable` does, in a read-only transaction that has read nothing, and
    // returns whether that is safe. The transaction goes on after a timeout, so an event loop can
    // poll with a timeout of zero. If its snapshot is unsafe, the call aborts it and calls
    // `begin_again()`, which must begin another such transaction on this session. It is a misuse
    // unless the transaction is read-only.
    [[nodiscard]] bool await_safe(std::chrono::duration<double> timeout,
                                  std::invocable auto begin_again) {
      if (state().may_write()) internal::misuse("await_safe: the transaction is not read-only");
      using namespace std::chrono;
      const auto start = steady_clock::now();
      // Polling, so that no commit has to look for sleepers.
      for (microseconds pause(16); !this->is_safe();
           pause = std::min(2 * pause, microseconds(4096))) {
        if (state().is_unsafe()) abort(), begin_again();
        state().ignore_later_writers();
        if (this->is_safe()) break;
        if (!(steady_clock::now() - start < timeout) || state().has_stopped()) return false;
        std::this_thread::sleep_for(pause);
      }
      return true;
    }

    // Returns the Start with which other sessions can begin on this transaction's snapshot, for as
    // long as this transaction runs.
    [[nodiscard]] Start export_start() { return Start(state().export_start()); }

    // Begins a transaction on the snapshot of the transaction that exported `start`. The engine
    // imports the snapshot itself. Fails with kHorizonPassed if the exporter has ended, and with
    // kBadSnapshot if the exporter is read-only and the new transaction is not. It is a misuse if
    // `start` is from another Ssi.
    Result<> begin_at(const Start& start, const BeginOptions& options = {}) {
      return state().begin_at(start.start_, options.name, options.read_only);
    }

    // Returns a worker for this transaction, or nothing while `max_holders` sessions and workers
    // are open. A worker's place stays taken until the transaction ends, though a later worker of
    // the same transaction can reuse it.
    [[nodiscard]] std::optional<Worker> add_worker() {
      auto worker = state().add_worker();
      if (worker == nullptr) return std::nullopt;
      return Worker(std::move(worker));
    }

    // Tells SSI that `xid` belongs to the transaction. Call it once for each xid and subxid, before
    // a reader can find that xid. No xid may be used twice, so widen 32-bit xids. It is a misuse if
    // the transaction is read-only, or if SSI already has the xid.
    void add_xid(internal::WideXid xid) { state().add_xid(xid); }

    // Reports that every write since `add_xid(xid)` has been undone, as by a rollback to a
    // savepoint. `xid` and the xids added after it leave the transaction, and their writes conflict
    // with nobody. The transaction's reads still count. It does nothing if the transaction has been
    // refused. Otherwise it is a misuse if `xid` is not in `xids()`. It needs no memory.
    void roll_back_to(internal::WideXid xid) { state().roll_back_to(xid); }

    // Returns the transaction's xids, in the order in which they were added. Wait-free.
    [[nodiscard]] std::span<const std::uint64_t> xids() const MVCCKIT_INTERNAL_LIFETIME_BOUND {
      return state().xids();
    }

    // Reports a write of `key`, and returns false if the transaction is refused. Call it after a
    // reader can find the write, or under the same hold of a latch as the write. It is a misuse
    // before `add_xid`.
    //
    // `page` is the page on which readers look for the key, and must stay latched during the call.
    // With kNoPage, the write meets every page lock on the relation. The overload without a key
    // reports that all of `relation` is truncated or dropped, and takes time linear in the
    // sessions. That overload, and a write with kNoPage, also meet the readers of one in 64 of the
    // other relations.
    [[nodiscard]] bool wrote(RelationId relation, const KeyView<Key>& key, PageId page) {
      return state().wrote(relation, std::addressof(key), page);
    }
    [[nodiscard]] bool wrote(RelationId relation) {
      return state().wrote(relation, nullptr, kNoPage);
    }

    // Refuses the transaction and returns false if its dependencies so far would make `validate` do
    // so. Otherwise the transaction goes on. Call it before reporting an error that comes from a
    // write which the snapshot lacks, such as a duplicate key, so that the client retries instead.
    [[nodiscard]] bool may_validate() { return state().may_validate(); }

    // Decides whether the transaction can commit, and returns false if it is refused. After a
    // success it can no longer be refused. Call it after the last read and write, and before the
    // table's `finish`. It is a misuse if a worker is alive.
    [[nodiscard]] bool validate() { return state().validate(); }

    // Ends the transaction as committed. If the transaction has an xid, call it only after the
    // table's `finish` has returned. It is a misuse unless `validate` has succeeded, or if the
    // Ssi's `table` has finished no xid since `begin`.
    void commit() { state().commit(); }

    // Aborts the current transaction, if there is one. Do not call it after the table's `finish`
    // has committed that transaction. It is a misuse if a worker is alive.
    void abort() { state().abort(); }

    // Ends a validated transaction whose fate only recovery can decide, as at a shutdown or after a
    // failed flush. If it has an xid, SSI from then on refuses every transaction that misses a
    // writer or is not `read_only`, with the cause kLeftInDoubt. A transaction that is already safe
    // goes on. It is a misuse unless `validate` has succeeded.
    void leave_in_doubt() { state().leave_in_doubt(); }

    // Returns the bytes that `recover` needs, which the engine logs when it prepares the
    // transaction. It is a misuse unless `validate` has succeeded.
    [[nodiscard]] std::string prepared_record() const { return state().record().to_bytes(); }

    // Restores a validated transaction after a restart, from the bytes that `prepared_record`
    // returned. End that transaction with `commit` or `abort`. If it has read anything, every
    // transaction that misses one of its writes is refused.
    //
    // It is a misuse if a transaction has already begun on the new Ssi, other than on a follower's
    // snapshot. Fails with kBadRecord if the record is damaged or repeats an xid, whether its own
    // or one that is recovered already, and with kWrongVersion if it has another format. A failure
    // changes nothing.
    Result<> recover(std::string_view record) {
      const auto parsed = internal::PreparedRecord::from_bytes(record);
      if (!parsed) return parsed.error();
      return state().recover(*parsed);
    }

    // Restores a validated transaction whose record is lost, from its xids and its name. It acts as
    // `recover` does, and assumes that the transaction has read something. It is a misuse if an xid
    // is listed twice or is recovered already.
    void recover_in_doubt(internal::WideXids xids, std::uint64_t name = 0) {
      const Result<> recovered = state().recover({name, true, {xids.begin(), xids.end()}});
      if (!recovered) internal::misuse("recover_in_doubt: %s", recovered.error().message.c_str());
    }

    // For the library's own parts.
    State& core() const { return state(); }

   private:
    friend class Ssi;
    using SsiReads<Key, std::unique_ptr<State>>::state;
    explicit Session(std::unique_ptr<State> owned) : Session::SsiReads(std::move(owned)) {}
  };

  // Makes an Ssi with no sessions. Each session or worker counts as one of `options.max_holders`.
  // It is a misuse if an option is out of range.
  explicit Ssi(const PredicateLockOptions& options = {})
      : Ssi(internal::Placer<Ssi>::on_heap(options), options) {}
  // A part cannot be copied or moved. `volatile` keeps `Ssi part({})` from being ambiguous.
  Ssi(const volatile Ssi&) = delete;

  // Returns a new session, or nothing while `max_holders` sessions and workers are open. If `owner`
  // dies, `reclaim` closes the session and its workers.
  [[nodiscard]] std::optional<Session> open_session(Owner owner = kNoOwner) {
    auto claim = shared_.locks.seats().owners().claim(owner);
    if (!claim) return std::nullopt;
    return Session(std::make_unique<State>(shared_, std::move(claim), owner));
  }

  // Returns the owners of the open sessions in ascending order, without kNoOwner.
  [[nodiscard]] std::vector<Owner> owners() { return shared_.locks.seats().owners().owners(); }

  // Ends the transactions of an owner that will make no further call, closes its sessions and
  // workers, and returns how many it closed. `is_running(xid)` must say whether the engine's table
  // has yet to finish that xid. Call it after finishing the owner's xids. A transaction that has
  // validated, and whose xids still run, stays open and passes to the owner kLeftPrepared. Reclaim
  // that owner after finishing such a transaction. One process at a time may call `reclaim`. It is
  // a misuse if `dead` is kNoOwner.
  std::size_t reclaim(Owner dead, std::predicate<std::uint64_t> auto is_running) {
    return shared_.reclaim(dead, is_running);
  }

  // Reports that some keys move from the page `from` to the page `to`. Every reader of `from` then
  // has both pages locked. Call it at every isolation level, with both pages latched against
  // readers and writers. kNoPage is a misuse.
  void split_page(RelationId relation, PageId from, PageId to) {
    shared_.locks.copy_page(relation, from, to);
  }

  // Reports that all keys move from the page `from` to the page `into`. It has the effect and the
  // requirements of `split_page`. The id `from` can be reused at once.
  void merge_page(RelationId relation, PageId from, PageId into) {
    shared_.locks.copy_page(relation, from, into);
  }

  // Reports that `relation` goes away while its rows live on in `heir`. For a dropped index, the
  // heir is the indexed relation. A relation that is rewritten with new keys or pages is its own
  // heir. Every reader of any part of `relation` then has all of `heir` locked. Call it at every
  // isolation level, with readers and writers kept out of both relations. It finds the readers as a
  // write of the whole relation does.
  void drop_relation(RelationId relation, RelationId heir) {
    shared_.locks.copy_relation(relation, heir);
  }

  // Drops the remnants and committed xids that no running transaction overlaps, and returns how
  // many entries are left. New transactions drop them too, so an engine never has to call it. It
  // takes time linear in the part of the lock table that is in use.
  std::size_t sweep() { return shared_.sweep(); }

  // Returns the current counters. It takes as long as `sweep`.
  [[nodiscard]] SsiCounters counters() { return shared_.counters(); }

  // For the library's own parts.
  internal::SerialTimes serial_times() {
    return {shared_.clock.commit(), shared_.clock.unsafe_horizon()};
  }

 private:
  friend struct internal::Placer<Ssi>;
  using Options = PredicateLockOptions;

  static void check(const Options& options) { internal::check_options(options); }

  static internal::Layout layout(const Options& options) {
    static_assert(internal::KeyShape<Key>::kWords != 0,
                  "mvcckit: in shared memory, a Key needs a prefix; see LockKey");
    return internal::Layout{"Ssi",
                            {{"max_holders", options.max_holders},
                             {"memory_budget", options.memory_budget},
                             {"the identity of the table", options.table.identity()},
                             {"the length of a key's prefix", internal::KeyShape<Key>::kWords}}}
        .with_policy<Policy>();
  }

  Ssi(internal::Region region, const Options& options) : shared_(std::move(region), options) {}

  internal::SsiShared<Key, Policy> shared_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_SSI_H_

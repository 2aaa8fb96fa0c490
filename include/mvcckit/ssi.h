// Serializable snapshot isolation, over any engine that has snapshot isolation. With one of our
// tables, use scoped_transaction.h, which makes these calls in the right order.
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
// The serializable transactions that commit have a serial order. A call returns false only for a
// dangerous structure whose far side validated before the other two committed; the engine then
// rolls back and calls `abort`, now or once `validate` has repeated the refusal. The victim is
// always the caller, and the others have validated or only read. So a retry does not meet the same
// structure once they have committed. FailureCause lists what else a refusal can rest on.
//
// The engine's part: snapshots are nested, each has every `finish` that returned before it was
// asked for, and of two concurrent writers of one tuple at most one commits. SSI holds no lock
// while the engine takes a snapshot or finishes, and all transactions share a lock only while
// memory is short.
//
// If a session's call throws, as when memory runs out, its transaction is refused from then on,
// with the cause kException. `commit`, `abort` and the destructors need no memory, and copy no key.
//
// Ssi is safe from many threads at once; a session belongs to one thread at a time.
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
#include <variant>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/conflict.h"
#include "mvcckit/internal/base/lifetime.h"
#include "mvcckit/internal/base/serial_times.h"
#include "mvcckit/internal/base/wide_xid.h"
#include "mvcckit/internal/ssi/prepared_record.h"
#include "mvcckit/internal/ssi/session_state.h"
#include "mvcckit/internal/ssi/ssi_shared.h"
#include "mvcckit/lock.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"
#include "mvcckit/predicate_locks.h"
#include "mvcckit/result.h"
#include "mvcckit/ssi_reads.h"

namespace mvcckit {

struct BeginOptions {
  std::uint64_t name = 0;  // Only to tell transactions apart in a Conflict.
  bool read_only = false;  // A promise. Only `missed` can refuse such a transaction.
};

template <internal::KeyArgument Key, internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class Ssi {
  using State = internal::SessionState<Key, Policy, Lock>;

 public:
  class Session;

  // When a running transaction took its snapshot. Any thread may copy it and use it.
  class Start {
    friend class Session;
    explicit Start(std::shared_ptr<typename State::Start> start) : start_(std::move(start)) {}

    std::shared_ptr<typename State::Start> start_;
  };

  // Reads for another thread's transaction, under that transaction's snapshot. It is movable, and
  // must be destroyed before the transaction validates or aborts. Its refusal then becomes the
  // session's.
  class Worker : public SsiReads<Key, typename State::Worker> {
    friend class Session;
    explicit Worker(typename State::Worker lent) : Worker::SsiReads(std::move(lent)) {}
  };

  // Runs one transaction after another; ssi_reads.h has its calls for reads. It is movable, so a
  // prepared transaction can take it along. Destroying it aborts a transaction that has not
  // validated. It must not outlive the Ssi.
  class Session : public SsiReads<Key, std::unique_ptr<State>> {
   public:
    // Calls `take_snapshot` once and returns its result. It must take a new snapshot, which all of
    // the transaction's reads then use.
    template <std::invocable TakeSnapshot>
    decltype(auto) begin(const BeginOptions& options, TakeSnapshot&& take_snapshot) {
      return state().begin(options.name, options.read_only, take_snapshot);
    }

    // Begins a read-only transaction on a safe snapshot. It sleeps while older writers run, and
    // takes another snapshot if one of them spoils the last. After `timeout` it begins nothing.
    template <std::invocable TakeSnapshot>
    [[nodiscard]] std::optional<std::invoke_result_t<TakeSnapshot&>> begin_deferrable(
        std::chrono::milliseconds timeout, TakeSnapshot&& take_snapshot) {
      using namespace std::chrono;
      const auto start = steady_clock::now();
      const auto left = [&] { return timeout - floor<milliseconds>(steady_clock::now() - start); };
      // Polling, so that no commit has to look for sleepers.
      microseconds pause(16);
      const auto sleep = [&] {
        std::this_thread::sleep_for(std::exchange(pause, std::min(2 * pause, microseconds(4096))));
      };
      for (;; sleep()) {
        auto snapshot = begin({.read_only = true}, take_snapshot);
        state().ignore_later_writers();
        while (!this->is_safe() && !state().is_unsafe() && left().count() > 0) sleep();
        if (this->is_safe()) return snapshot;
        abort();
        if (left().count() <= 0) return std::nullopt;
      }
    }

    // Lets other transactions begin on this one's snapshot, for as long as this one runs.
    [[nodiscard]] Start export_start() { return Start(state().export_start()); }

    // Begins a transaction on the exporter's snapshot, which the engine imports. It fails with
    // kHorizonPassed if the exporter has ended, and with kBadSnapshot if only the exporter is
    // read-only.
    Result<> begin_at(const Start& start, const BeginOptions& options = {}) {
      if (start.start_ == nullptr)
        internal::misuse("a start was used after it had been moved from");
      return state().begin_at(*start.start_, options.name, options.read_only);
    }

    // Returns a worker for this transaction. Each takes the place of a session until the
    // transaction ends, so there is none while `max_holders` are open.
    [[nodiscard]] std::optional<Worker> add_worker() {
      auto worker = state().add_worker();
      if (worker == nullptr) return std::nullopt;
      return Worker(std::move(worker));
    }

    // Once for each of the transaction's xids and subxids, before a reader can come upon it. No xid
    // may be used twice, so widen 32-bit ones.
    void add_xid(internal::WideXid xid) { state().add_xid(xid); }

    // Reports that every write since `add_xid(xid)` has been undone, as by a rollback to a
    // savepoint. That xid and the later ones no longer belong to the transaction, and their writes
    // conflict with nobody. Its reads still count, and a refusal stands. It needs no memory.
    void roll_back_to(internal::WideXid xid) { state().roll_back_to(xid); }

    // Returns the transaction's xids, in the order in which they were added.
    [[nodiscard]] std::span<const std::uint64_t> xids() const MVCCKIT_INTERNAL_LIFETIME_BOUND {
      return state().xids();
    }

    // After a reader can find the write, or under the same latch. `page` is where readers looked
    // for the key. With kNoPage, the write meets every page lock on the relation. Without a key,
    // all of `relation` is truncated or dropped, and that is slow.
    [[nodiscard]] bool wrote(RelationId relation, const KeyView<Key>& key, PageId page) {
      return state().wrote(relation, std::addressof(key), page);
    }
    [[nodiscard]] bool wrote(RelationId relation) {
      return state().wrote(relation, nullptr, kNoPage);
    }

    // After the last read and write, and before `finish`. If it succeeds, nothing can fail any
    // more.
    [[nodiscard]] bool validate() { return state().validate(); }

    // After `validate`, and after `finish` has returned if the transaction has an xid.
    void commit() { state().commit(); }

    // At any point, unless `finish` has committed the transaction. Without one it does nothing.
    void abort() { state().abort(); }

    // Returns the bytes to log with the prepare of a transaction that has validated.
    [[nodiscard]] std::string prepared_record() const { return state().record().to_bytes(); }

    // After a restart, and before any transaction begins on the new Ssi: makes this session the
    // validated transaction that gave `record`, which then ends with `commit` or `abort`. If that
    // transaction has read anything, whoever misses one of its writes is refused. It fails with
    // kBadRecord or kWrongVersion, and then changes nothing.
    Result<> recover(std::string_view record) {
      const auto parsed = internal::PreparedRecord::from_bytes(record);
      if (!parsed) return parsed.error();
      state().recover(*parsed);
      return std::monostate();
    }

    // The same for a transaction whose record is lost, which is taken to have read something.
    void recover_in_doubt(internal::WideXids xids, std::uint64_t name = 0) {
      state().recover({name, true, {xids.begin(), xids.end()}});
    }

   private:
    friend class Ssi;
    using SsiReads<Key, std::unique_ptr<State>>::state;
    explicit Session(std::unique_ptr<State> owned) : Session::SsiReads(std::move(owned)) {}
  };

  // Each session is one holder.
  explicit Ssi(const PredicateLockOptions& options = {}) : shared_(options) {}
  // A part cannot be copied or moved. `volatile` keeps `Ssi part({})` from being ambiguous.
  Ssi(const volatile Ssi&) = delete;

  // A session, or none while `max_holders` are open.
  [[nodiscard]] std::optional<Session> open_session() {
    std::unique_ptr<State> state = shared_.locks.slots().template open<State>(shared_);
    if (state == nullptr) return std::nullopt;
    return Session(std::move(state));
  }

  // As in PredicateLocks.
  void split_page(RelationId relation, PageId from, PageId to) {
    shared_.locks.copy_page(relation, from, to);
  }
  void merge_page(RelationId relation, PageId from, PageId into) {
    shared_.locks.copy_page(relation, from, into);
  }
  void drop_relation(RelationId relation, RelationId heir) {
    shared_.locks.copy_relation(relation, heir);
  }

  // Drops what is left of the transactions that nothing overlaps, and returns how many entries
  // remain. New transactions do that as they go, so this is never needed. Linear in the tables.
  std::size_t sweep() { return shared_.sweep(); }

  // Linear in the partitions and the sessions. It takes the lock of each in turn.
  [[nodiscard]] SsiCounters counters() { return shared_.counters(); }

 private:
  friend internal::SerialTimes serial_times_of(internal::SerialTimes::Tag /*tag*/, Ssi& ssi) {
    return {ssi.shared_.clock.tick(), ssi.shared_.clock.horizon()};
  }

  internal::SsiShared<Key, Policy, Lock> shared_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_SSI_H_

// Serializable snapshot isolation, over any engine that has snapshot isolation.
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
// structure once they have committed.
//
// The engine's part: snapshots are nested, each has every `finish` that returned before it was
// asked for, and of two concurrent writers of one tuple at most one commits. SSI holds no lock
// while the engine takes a snapshot or finishes, and it has none that all transactions share.
//
// If a session's call throws, as when memory runs out, its transaction is refused from then on,
// with an empty Conflict. `commit`, `abort` and the destructors need no memory, and copy no key.
//
// Ssi is safe from many threads at once; a session belongs to one thread at a time. docs/ssi.md has
// the order of calls and latches.

#ifndef MVCCKIT_SSI_H_
#define MVCCKIT_SSI_H_

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <thread>
#include <type_traits>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/conflict.h"
#include "mvcckit/internal/base/lifetime.h"
#include "mvcckit/internal/base/wide_xid.h"
#include "mvcckit/internal/predicate_locks/scan_cursor.h"
#include "mvcckit/internal/ssi/ssi_session.h"
#include "mvcckit/lock.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"
#include "mvcckit/predicate_locks.h"

namespace mvcckit {

struct BeginOptions {
  std::uint64_t name = 0;  // Only to tell transactions apart in a Conflict.
  bool read_only = false;  // A promise. Such a transaction can fail in `missed` and nowhere else.
};

template <internal::KeyArgument Key, internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class Ssi {
  using State = internal::SsiSession<Key, Policy, Lock>;

 public:
  // Runs one transaction after another. It is movable, so a prepared transaction can take it along.
  // Destroying it aborts a transaction that has not validated. It must not outlive the Ssi.
  class Session {
   public:
    using Cursor = internal::ScanCursor<State, Key>;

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
      do {
        auto snapshot = begin({.read_only = true}, take_snapshot);
        state().ignore_later_writers();
        // Polling, so that no commit has to look for sleepers.
        for (microseconds pause(16); !is_safe() && !state().is_unsafe() && left().count() > 0;
             pause = std::min(2 * pause, microseconds(4096))) {
          std::this_thread::sleep_for(pause);
        }
        if (is_safe()) return snapshot;
        abort();
      } while (left().count() > 0);
      return std::nullopt;
    }

    // Whether the transaction is read-only and can no longer be part of an anomaly. It then holds
    // no locks, pays nothing and cannot fail. `missed` and each new lock notice this by themselves.
    [[nodiscard]] bool is_safe() { return state().check_safety(); }

    // As in PredicateLocks::Holder. Lock before reading, or under the same latch.
    Granularity lock_tuple(RelationId relation, const KeyView<Key>& key, PageId page = kNoPage) {
      return state().lock_tuple(relation, key, page);
    }
    void lock_page(RelationId relation, PageId page) {
      internal::check_page(page);
      state().lock([&](auto& held) { held.lock_page(relation, page); });
    }
    void lock_range(RelationId relation, const KeyRange<Key>& range) {
      state().lock([&](auto& held) { held.lock_range(relation, range); });
    }
    void lock_relation(RelationId relation) {
      state().lock([&](auto& held) { held.lock_relation(relation); });
    }
    [[nodiscard]] Cursor cursor(RelationId relation) MVCCKIT_INTERNAL_LIFETIME_BOUND {
      return {state(), relation};
    }

    // A read passed over something that `writer` did and the snapshot lacks: an insert, an update
    // or a delete. Report every such version, not just the newest. Without a key, it was to all of
    // `relation`. Xids that were aborted or never added are ignored, unless they lie among
    // summarised ones.
    [[nodiscard]] bool missed(internal::WideXid writer, RelationId relation,
                              const KeyView<Key>& key) {
      return state().missed(writer, relation, std::addressof(key));
    }
    [[nodiscard]] bool missed(internal::WideXid writer, RelationId relation) {
      return state().missed(writer, relation, nullptr);
    }

    // Once for each of the transaction's xids and subxids, before a reader can come upon it. No xid
    // may be used twice, so widen 32-bit ones.
    void add_xid(internal::WideXid xid) { state().add_xid(xid); }

    // After a reader can find the write, or under the same latch. `page` is where readers looked
    // for the key; kNoPage only if they never name one. Without a key, all of `relation` is
    // truncated or dropped, and that is slow.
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

    // Why a call returned false, until the next `begin`.
    [[nodiscard]] const std::optional<Conflict<Key>>& conflict() const
        MVCCKIT_INTERNAL_LIFETIME_BOUND {
      return state().conflict();
    }

   private:
    friend class Ssi;
    explicit Session(std::unique_ptr<State> state) : state_(std::move(state)) {}

    State& state() const {
      if (state_ == nullptr) internal::misuse("a session was used after it had been moved from");
      return *state_;
    }

    std::unique_ptr<State> state_;
  };

  // Each session is one holder. A quarter of the budget is for committed writers.
  explicit Ssi(const PredicateLockOptions& options = {}) : shared_(options) {}
  // A part cannot be copied or moved. `volatile` keeps `Ssi part({})` from being ambiguous.
  Ssi(const volatile Ssi&) = delete;

  // A session, or none while `max_holders` are open.
  [[nodiscard]] std::optional<Session> open_session() {
    std::unique_ptr<State> state = shared_.locks.template open<State>(shared_);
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

 private:
  internal::SsiShared<Key, Policy, Lock> shared_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_SSI_H_

// The calls by which a serializable transaction tells SSI what it reads. Both Ssi::Session and
// Ssi::Worker have them. ssi.h has the order of calls and the guarantees.
//
// Take each lock before looking at the data, or under the same hold of a latch, even if no row is
// there. The locks are predicate locks, so they keep no writer out.

#ifndef MVCCKIT_SSI_READS_H_
#define MVCCKIT_SSI_READS_H_

#include <memory>
#include <optional>
#include <utility>

#include "mvcckit/conflict.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/internal/predicate_locks/lock_table.h"
#include "mvcckit/internal/predicate_locks/scan_cursor.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit {

// The members that Ssi::Session and Ssi::Worker share. Name those types in a program, and not this
// class, whose template parameters may change. `Key` is the Ssi's type of key.
//
// An object belongs to one thread at a time. It is a misuse to call a lock, `missed` or `is_safe`
// unless a transaction has begun and has not validated. Members are lock-free, apart from
// allocation.
template <class Key, class Pointer>
class SsiReads {
  using State = typename Pointer::element_type;

 public:
  // An object that locks the tuples of one scan of a relation. It must not outlive the session or
  // worker whose `cursor` returned it, and starts afresh with the session's next transaction.
  // `State` is an internal type.
  using Cursor = internal::ScanCursor<State, Key>;

  // Returns whether the transaction is read-only and can no longer be part of an anomaly. A safe
  // transaction holds no locks, costs next to nothing and cannot be refused. `missed` and each new
  // lock also check for safety, so an engine does not have to call this.
  [[nodiscard]] bool is_safe() { return state().check_safety(); }

  // Records a read of `key`, whether or not its row exists. If the engine has pages, `page` is the
  // key's page, and must stay latched during the call. Returns the kind of lock that now covers the
  // key, or kRelation if the transaction was already safe.
  Granularity lock_tuple(RelationId relation, const KeyView<Key>& key, PageId page = kNoPage) {
    return state().lock_tuple(relation, key, page);
  }

  // Records a read of every key that is or will be on `page`, which must stay latched during the
  // call. kNoPage is a misuse.
  void lock_page(RelationId relation, PageId page) {
    internal::check_page(page);
    state().lock([&](auto& held) { held.lock_page(relation, page); });
  }

  // Records a read of every key in `range`. An empty or inverted range locks nothing.
  void lock_range(RelationId relation, const KeyRange<Key>& range) {
    state().lock([&](auto& held) { held.lock_range(relation, range); });
  }

  // Records a read of all of `relation`.
  void lock_relation(RelationId relation) {
    state().lock([&](auto& held) { held.lock_relation(relation); });
  }

  // Returns a cursor for a scan of `relation`. Wait-free.
  [[nodiscard]] Cursor cursor(RelationId relation) MVCCKIT_INTERNAL_LIFETIME_BOUND {
    return {state(), relation};
  }

  // Reports that a read passed over an insert, an update or a delete of `key` by the xid `writer`,
  // which had not finished in the snapshot. Report every such version, not just the newest. The
  // overload without a key is for a write to all of `relation`. Returns false if the transaction is
  // refused. A worker may return true although the session will be refused.
  //
  // SSI ignores an xid that has aborted or was never given to `add_xid`, unless the xid may have
  // been summarised or is in doubt. A subxid counts as aborted only after `roll_back_to`. If the
  // writer's `commit` came before this transaction's `begin`, the engine's calls are out of order,
  // and the transaction is refused with kStaleSnapshot. So it is if SSI has forgotten whether that
  // happened; see `BeginOptions::is_in_order`.
  [[nodiscard]] bool missed(internal::WideXid writer, RelationId relation,
                            const KeyView<Key>& key) {
    return state().missed(writer, relation, std::addressof(key));
  }
  [[nodiscard]] bool missed(internal::WideXid writer, RelationId relation) {
    return state().missed(writer, relation, nullptr);
  }

  // Reports that a read passed over a version that has a stamp in place of its xid. SSI cannot find
  // that writer, so it refuses the transaction with kStamp and returns false, unless that is safe.
  [[nodiscard]] bool missed_stamp() { return state().missed_stamp(); }

  // Returns why the transaction was refused, or nothing if it was not. The answer stays until the
  // session's next transaction begins. Wait-free.
  [[nodiscard]] const std::optional<Conflict<Key>>& conflict() const
      MVCCKIT_INTERNAL_LIFETIME_BOUND {
    return state().conflict();
  }

 protected:
  explicit SsiReads(Pointer state) : state_(std::move(state)) {}

  State& state() const {
    if (state_ == nullptr) internal::misuse("a session was used after it had been moved from");
    return *state_;
  }

 private:
  Pointer state_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_SSI_READS_H_

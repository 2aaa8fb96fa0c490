// The calls by which a serializable transaction tells SSI what it reads. An Ssi::Session has them,
// and so has an Ssi::Worker. ssi.h has the order of calls and the guarantees.

#ifndef MVCCKIT_SSI_READS_H_
#define MVCCKIT_SSI_READS_H_

#include <memory>
#include <optional>
#include <utility>

#include "mvcckit/conflict.h"
#include "mvcckit/internal/base/lifetime.h"
#include "mvcckit/internal/base/wide_xid.h"
#include "mvcckit/internal/predicate_locks/lock_table.h"
#include "mvcckit/internal/predicate_locks/scan_cursor.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit {

// Programs name a session or a worker, and not this class, whose template parameters may change.
template <class Key, class Pointer>
class SsiReads {
  using State = typename Pointer::element_type;

 public:
  using Cursor = internal::ScanCursor<State, Key>;

  // Whether the transaction is read-only and can no longer be part of an anomaly. It then holds no
  // locks, pays next to nothing and cannot fail. `missed` and each new lock notice this by
  // themselves.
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

  // Reports that a read passed over an insert, an update or a delete by `writer`, which the
  // snapshot lacks. Report every such version, not just the newest. Without a key, the write was to
  // all of `relation`. Returns false if the transaction is refused.
  //
  // An xid that was aborted or never added is ignored, unless it lies among summarised ones or is
  // in doubt. A subxid counts as aborted only after `roll_back_to`. If the writer's `commit` came
  // before this transaction's `begin`, the snapshot is stale or the commit was early, and the
  // transaction is refused.
  [[nodiscard]] bool missed(internal::WideXid writer, RelationId relation,
                            const KeyView<Key>& key) {
    return state().missed(writer, relation, std::addressof(key));
  }
  [[nodiscard]] bool missed(internal::WideXid writer, RelationId relation) {
    return state().missed(writer, relation, nullptr);
  }

  // Returns why a call returned false, until the next transaction begins.
  [[nodiscard]] const std::optional<Conflict<Key>>& conflict() const
      MVCCKIT_INTERNAL_LIFETIME_BOUND {
    return state().conflict();
  }

 protected:
  explicit SsiReads(Pointer state) : state_(std::move(state)) {}

  State& state() const {
    if (state_ == nullptr)
      internal::misuse("a session was used after it had been moved from, or lent to a transaction");
    return *state_;
  }

 private:
  Pointer state_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_SSI_READS_H_

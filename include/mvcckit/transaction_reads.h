// The calls by which a ScopedTransaction or one of its workers reads.
//
//   transaction.lock_tuple(relation, key);  // before looking at the row
//   for (const Version& version : newest_first(key)) {
//     if (transaction.sees(version.xid, relation, key)) return version.value;
//   }
//
// An xid that aborted has finished too. So an engine that leaves aborted versions in place must
// also test its own mark on a version that the transaction sees.
//
// Take each lock before looking at the data, even if no row is there. The locks are predicate
// locks, so they keep no writer out. They do nothing in a transaction that is not serializable.

#ifndef MVCCKIT_TRANSACTION_READS_H_
#define MVCCKIT_TRANSACTION_READS_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit {

template <class Table, class Key, class Policy>
class ScopedTransaction;

// The members that ScopedTransaction and ScopedTransaction::Worker share. Name those types in a
// program, and not this class, whose template parameters may change. `Snapshot` is the table's type
// of snapshot, and `Key` is the transaction's type of key.
//
// An object is movable, and belongs to one thread at a time. It is a misuse to call a lock, `sees`
// or `snapshot` once the transaction has prepared or ended.
template <class Snapshot, class Key, class SessionOrWorker>
class TransactionReads {
 public:
  // Takes over from `other`, which then acts as if its transaction had ended.
  [[gnu::noinline]] TransactionReads(TransactionReads&& other) noexcept
      : snapshot_(other.snapshot_),
        is_prepared_(other.is_prepared_),
        xids_(std::move(other.xids_)),
        ssi_(std::move(other.ssi_)) {
    other.forget();  // Inlined beside the destructor of `other`, it draws a false warning from GCC.
  }

  // Takes over from `other`, as the move constructor does.
  TransactionReads& operator=(TransactionReads&& other) noexcept {
    snapshot_ = other.snapshot_;
    is_prepared_ = other.is_prepared_;
    xids_ = std::move(other.xids_);
    ssi_ = std::move(other.ssi_);
    other.forget();
    return *this;
  }

  // Records a read of `key`, whether or not its row exists. If the engine has pages, `page` is the
  // key's page, and must stay latched during the call. Lock-free.
  void lock_tuple(RelationId relation, const KeyView<Key>& key, PageId page = kNoPage) {
    if (is_tracked()) ssi_->lock_tuple(relation, key, page);
  }

  // Records a read of every key that is or will be on `page`, which must stay latched during the
  // call. In a serializable transaction, kNoPage is a misuse. Lock-free.
  void lock_page(RelationId relation, PageId page) {
    if (is_tracked()) ssi_->lock_page(relation, page);
  }

  // Records a read of every key in `range`. An empty or inverted range locks nothing. Lock-free.
  void lock_range(RelationId relation, const KeyRange<Key>& range) {
    if (is_tracked()) ssi_->lock_range(relation, range);
  }

  // Records a read of all of `relation`. Lock-free.
  void lock_relation(RelationId relation) {
    if (is_tracked()) ssi_->lock_relation(relation);
  }

  // Returns whether the transaction sees the version of `key` that the xid `writer` wrote. It does
  // if `writer` is its own xid, or had finished when the snapshot was taken. Otherwise a
  // serializable transaction reports the miss to SSI, and the next write or the commit fails if SSI
  // refuses it. Ask about every version that is newer than the version that the read returns. The
  // overload without a key is for a write to all of `relation`. Lock-free if it reports a miss, and
  // otherwise as the snapshot's `had_finished`.
  [[nodiscard]] bool sees(internal::WideXid writer, RelationId relation, const KeyView<Key>& key) {
    return snapshot().had_finished(writer) || is_own_or_missed(writer, relation, key);
  }
  [[nodiscard]] bool sees(internal::WideXid writer, RelationId relation) {
    return snapshot().had_finished(writer) || is_own_or_missed(writer, relation);
  }

  // Returns whether SSI has refused the transaction. A worker's refusal counts for the transaction
  // once that worker has been destroyed. A transaction begun with `read_only` may return rows to
  // its client before it commits, if its workers have been destroyed and this call returns false.
  // It always returns false once the transaction has ended; ask the session's `conflict` then.
  // Wait-free.
  [[nodiscard]] bool is_refused() const { return ssi_ && ssi_->conflict(); }

  // Returns whether `xid` is in `xids()`. Wait-free.
  [[nodiscard]] bool owns(internal::WideXid xid) const {
    return std::ranges::binary_search(xids_, std::uint64_t{xid});
  }

  // Returns the transaction's xids that have not been rolled back, in ascending order. The span is
  // valid until the transaction writes, rolls back, ends or is moved. Wait-free.
  [[nodiscard]] std::span<const std::uint64_t> xids() const MVCCKIT_INTERNAL_LIFETIME_BOUND {
    return xids_;
  }

  // Returns the snapshot, which is valid until `set_snapshot`, or until the transaction prepares or
  // ends. Wait-free.
  [[nodiscard]] const Snapshot& snapshot() const MVCCKIT_INTERNAL_LIFETIME_BOUND {
    check_running();
    return *snapshot_;
  }

 private:
  template <class, class, class>
  friend class ScopedTransaction;

  TransactionReads() = default;

  void forget() {
    snapshot_ = nullptr;
    is_prepared_ = false;
    xids_.clear();
    ssi_.reset();
  }

  void check_running() const {
    if (snapshot_ == nullptr)
      internal::misuse("a transaction was used after it had prepared or ended");
  }

  bool is_tracked() const {
    check_running();
    return ssi_.has_value();
  }

  bool is_own_or_missed(std::uint64_t writer, RelationId relation, const auto&... key) {
    if (owns(writer)) return true;
    // The session remembers a refusal, and repeats it at the next write or the commit.
    if (ssi_) static_cast<void>(ssi_->missed(writer, relation, key...));
    return false;
  }

  const Snapshot* snapshot_ = nullptr;
  bool is_prepared_ = false;
  absl::InlinedVector<std::uint64_t, 2> xids_;
  std::optional<SessionOrWorker> ssi_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TRANSACTION_READS_H_

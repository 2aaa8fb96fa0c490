// The calls by which a ScopedTransaction reads, or one of its workers.
//
//   transaction.lock_tuple(relation, key);  // before looking at the row
//   for (const Version& version : newest_first(key)) {
//     if (transaction.sees(version.xid, relation, key)) return version.value;
//   }
//
// An xid that aborted has finished too. So an engine that leaves aborted versions in place must
// also test its own mark on a version that the transaction sees.
//
// The locks do nothing in a transaction that is not serializable. A read once the transaction has
// prepared or ended is a misuse.

#ifndef MVCCKIT_TRANSACTION_READS_H_
#define MVCCKIT_TRANSACTION_READS_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "mvcckit/internal/base/lifetime.h"
#include "mvcckit/internal/base/wide_xid.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit {

template <class Table, class Key, class Policy, class Lock>
class ScopedTransaction;

// Programs name a transaction or a worker, and not this class, whose template parameters may
// change.
template <class Snapshot, class Key, class SessionOrWorker>
class TransactionReads {
 public:
  // A move leaves an object that has ended.
  TransactionReads(TransactionReads&& other) noexcept
      : snapshot_(other.snapshot_),
        is_prepared_(other.is_prepared_),
        xids_(std::move(other.xids_)),
        ssi_(std::move(other.ssi_)) {
    other.forget();
  }
  TransactionReads& operator=(TransactionReads&& other) noexcept {
    snapshot_ = other.snapshot_;
    is_prepared_ = other.is_prepared_;
    xids_ = std::move(other.xids_);
    ssi_ = std::move(other.ssi_);
    other.forget();
    return *this;
  }

  // Each records a read, as in PredicateLocks::Holder. Lock before looking, even if nothing is
  // there.
  void lock_tuple(RelationId relation, const KeyView<Key>& key, PageId page = kNoPage) {
    if (is_tracked()) ssi_->lock_tuple(relation, key, page);
  }
  void lock_page(RelationId relation, PageId page) {
    if (is_tracked()) ssi_->lock_page(relation, page);
  }
  void lock_range(RelationId relation, const KeyRange<Key>& range) {
    if (is_tracked()) ssi_->lock_range(relation, range);
  }
  void lock_relation(RelationId relation) {
    if (is_tracked()) ssi_->lock_relation(relation);
  }

  // Returns whether a write to `key` is the transaction's own, or had finished by its snapshot. If
  // not, it tells SSI. Ask about every version that is newer than the one that the read returns.
  // Without a key, the write was to all of `relation`.
  [[nodiscard]] bool sees(internal::WideXid writer, RelationId relation, const KeyView<Key>& key) {
    return snapshot().had_finished(writer) || is_own_or_missed(writer, relation, key);
  }
  [[nodiscard]] bool sees(internal::WideXid writer, RelationId relation) {
    return snapshot().had_finished(writer) || is_own_or_missed(writer, relation);
  }

  // Returns whether SSI has refused the transaction, or a worker of it that has been destroyed. One
  // that began with `read_only` may return rows before it commits, if it asks this first.
  [[nodiscard]] bool is_refused() const { return ssi_ && ssi_->conflict(); }

  [[nodiscard]] bool owns(internal::WideXid xid) const {
    return std::ranges::binary_search(xids_, std::uint64_t{xid});
  }

  // Returns the xids that have not been rolled back, in ascending order.
  [[nodiscard]] std::span<const std::uint64_t> xids() const MVCCKIT_INTERNAL_LIFETIME_BOUND {
    return xids_;
  }

  [[nodiscard]] const Snapshot& snapshot() const MVCCKIT_INTERNAL_LIFETIME_BOUND {
    check_running();
    return *snapshot_;
  }

 private:
  template <class, class, class, class>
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

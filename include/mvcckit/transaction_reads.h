// The calls by which a ScopedTransaction or one of its workers reads.
//
//   transaction.lock_tuple(relation, key);  // before looking at the row
//   for (const Version& version : newest_first(key)) {
//     if (transaction.sees(version.xid, relation, key)) return version.value;
//   }
//
// Take each lock before looking at the data, even if no row is there. The locks are predicate
// locks, so they keep no writer out. They do nothing in a transaction that is not serializable. A
// manager without an Ssi has no locks, relations or keys, and a read only asks `sees(version.xid)`.

#ifndef MVCCKIT_TRANSACTION_READS_H_
#define MVCCKIT_TRANSACTION_READS_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/lsn.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"
#include "mvcckit/transaction_types.h"

namespace mvcckit {

// The members that ScopedTransaction and ScopedTransaction::Worker share. Name those types in a
// program, and not this class, whose template parameters may change. `Snapshot` is the table's type
// of snapshot, and `Key` is the Ssi's type of key.
//
// An object is movable, and belongs to one thread at a time. It is a misuse to read unless the
// transaction is in a statement, except that one that has ended with kLogFailed, kSsiFull or
// kTerminated locks nothing and sees nothing.
template <class Core, class SessionOrWorker>
class TransactionReads {
  using Key = typename Core::Ssi::key_type;
  using Snapshot = typename Core::Table::Snapshot;
  static constexpr bool kHasSsi = Core::kHasSsi;

 public:
  // Takes over from `other`, which then acts as if its transaction had ended.
  [[gnu::noinline]] TransactionReads(TransactionReads&& other) noexcept {
    *this = std::move(other);
  }

  // Takes over from `other`, as the move constructor does.
  TransactionReads& operator=(TransactionReads&& other) noexcept {
    manager_ = other.manager_;
    snapshot_ = std::exchange(other.snapshot_, nullptr);
    ssi_ = std::exchange(other.ssi_, {});
    xids_ = std::exchange(other.xids_, {});
    statement_ = other.statement_;
    failure_ = other.failure_;
    return *this;
  }

  // Records a read of `key`, whether or not its row exists. If the engine has pages, `page` is the
  // key's page, and must stay latched during the call. Lock-free.
  void lock_tuple(RelationId relation, const KeyView<Key>& key, PageId page = kNoPage)
    requires kHasSsi
  {
    if (can_read() && ssi_) ssi_->lock_tuple(relation, key, page);
  }

  // Records a read of every key that is or will be on `page`, which must stay latched during the
  // call. In a serializable transaction, kNoPage is a misuse. Lock-free.
  void lock_page(RelationId relation, PageId page)
    requires kHasSsi
  {
    if (can_read() && ssi_) ssi_->lock_page(relation, page);
  }

  // Records a read of every key in `range`. If `high` is below `low`, as a descending scan may give
  // them, it locks both bounds and the keys between them. Lock-free.
  void lock_range(RelationId relation, const KeyRange<Key>& range)
    requires kHasSsi
  {
    if (!can_read() || !ssi_) return;
    if (range.low && range.high && *range.high < *range.low) [[unlikely]] {
      return ssi_->lock_range(relation, {range.high, range.low, true, true});
    }
    ssi_->lock_range(relation, range);
  }

  // Records a read of all of `relation`. Lock-free.
  void lock_relation(RelationId relation)
    requires kHasSsi
  {
    if (can_read() && ssi_) ssi_->lock_relation(relation);
  }

  // Returns whether the transaction sees the version of `key` that `writer` wrote. It does if that
  // xid had committed when the snapshot was taken. It also sees its own versions, apart from those
  // whose step shows that the present statement wrote them.
  //
  // Ask about every version, from the newest on, until the answer is true. A serializable
  // transaction reports the others to SSI, and its next write or its commit fails if SSI refuses
  // it. It is a misuse if such a transaction sees another's version and surely has no lock on
  // `key`. The overload without a key is for a write to all of `relation`. Lock-free.
  [[nodiscard]] bool sees(Writer writer, RelationId relation, const KeyView<Key>& key)
    requires kHasSsi
  {
    return judge(writer, relation, key);
  }
  [[nodiscard]] bool sees(Writer writer, RelationId relation)
    requires kHasSsi
  {
    return judge(writer, relation);
  }

  // The same in a manager without an Ssi.
  [[nodiscard]] bool sees(Writer writer)
    requires(!kHasSsi)
  {
    return judge(writer);
  }

  // The same on a CsnTable, for a version that has a stamp in place of its xid. SSI cannot find the
  // writer of a stamp, so it refuses a transaction that misses one, unless that is safe. Stamp a
  // row only once the horizon has passed its xid, and no transaction is refused for that.
  [[nodiscard]] bool sees(Csn stamp, RelationId relation, const KeyView<Key>& key)
    requires kHasSsi
  {
    if (!can_read()) return false;
    if (snapshot_->includes(stamp)) return check_locked(relation, key), true;
    if (ssi_) static_cast<void>(ssi_->missed_stamp());
    return false;
  }
  [[nodiscard]] bool sees(Csn stamp)
    requires(!kHasSsi)
  {
    return can_read() && snapshot_->includes(stamp);
  }

  // Returns whether SSI has refused the transaction. A worker's refusal counts for the transaction
  // once that worker has been destroyed. It always returns false once the transaction has ended.
  // Wait-free.
  [[nodiscard]] bool is_refused() const {
    if constexpr (kHasSsi) return ssi_ && ssi_->conflict();
    return false;
  }

  // Returns whether the manager's CommitLog has a mark for `xid`. Without one, aborts remove their
  // versions, and the result is false. Lock-free.
  [[nodiscard]] bool is_aborted(internal::WideXid xid) const { return manager_->is_aborted(xid); }

  // Returns whether `xid` is in `xids()`. Wait-free.
  [[nodiscard]] bool owns(internal::WideXid xid) const {
    return std::ranges::binary_search(xids_, std::uint64_t{xid});
  }

  // Returns the transaction's xids that have not been rolled back, in ascending order. The span is
  // valid until the transaction writes, rolls back, ends or is moved. Wait-free.
  [[nodiscard]] std::span<const std::uint64_t> xids() const MVCCKIT_INTERNAL_LIFETIME_BOUND {
    return xids_;
  }

  // Returns the snapshot, which any thread may use until the statement ends. It is a misuse in a
  // serializable transaction, where a read that bypasses `sees` could commit an anomaly. Wait-free.
  [[nodiscard]] const Snapshot& snapshot() const MVCCKIT_INTERNAL_LIFETIME_BOUND {
    if (ssi_)
      internal::misuse(
          "snapshot: the transaction is serializable; ask sees, or use unreported_snapshot");
    return unreported_snapshot();
  }

  // The same in any transaction. SSI learns nothing of its answers, so go on to ask `sees` about
  // each version that the snapshot lacks, as after a lookup of a batch. Wait-free.
  [[nodiscard]] const Snapshot& unreported_snapshot() const MVCCKIT_INTERNAL_LIFETIME_BOUND {
    if (can_read()) return *snapshot_;
    static const Snapshot empty;
    return empty;
  }

 protected:
  TransactionReads() = default;

  // Whether it has ended through no call of the engine's, so that using it is no misuse.
  bool is_cut_off() const { return failure_ >= WriteStatus::kLogFailed; }

  // For a transaction that SSI has refused.
  WriteStatus refusal() const {
    return manager_->table.is_follower() ? WriteStatus::kFollower : WriteStatus::kRefused;
  }

  bool can_read() const {
    if (snapshot_ != nullptr) [[likely]] {
      return true;
    }
    if (is_cut_off()) return false;
    internal::misuse(
        "a transaction was used outside a statement, or after it had prepared or ended");
  }

  Core* manager_ = nullptr;
  const Snapshot* snapshot_ = nullptr;  // Null outside a statement.
  SessionOrWorker ssi_ = {};            // Acts as a pointer. Null unless it is serializable.
  std::span<const std::uint64_t> xids_;
  std::uint32_t statement_ = 0;  // The step at which the statement began.
  WriteStatus failure_ = WriteStatus::kOk;

 private:
  [[gnu::always_inline]] bool judge(Writer writer, const auto&... where) {
    if (!can_read()) return false;
    if (snapshot_->had_finished(std::uint64_t{writer})) {
      if (manager_->is_aborted(writer)) return false;
      if constexpr (sizeof...(where) == 2) check_locked(where...);
      return true;
    }
    if (owns(writer)) return writer.is_before(statement_);
    if constexpr (kHasSsi) {
      // The session remembers a refusal, and repeats it at the next write or the commit.
      if (ssi_) static_cast<void>(ssi_->missed(writer, where...));
    }
    return false;
  }

  // A worker cannot tell which locks its transaction has.
  void check_locked([[maybe_unused]] RelationId relation,
                    [[maybe_unused]] const KeyView<Key>& key) const {
    if constexpr (std::is_pointer_v<SessionOrWorker>) {
      if (ssi_ && !ssi_->core().may_cover(relation, key)) {
        internal::misuse("sees: the transaction is serializable, and has not locked the key");
      }
    }
  }
};

}  // namespace mvcckit

#endif  // MVCCKIT_TRANSACTION_READS_H_

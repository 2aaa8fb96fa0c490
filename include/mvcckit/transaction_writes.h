// The calls by which a ScopedTransaction writes, waits for a row and uses savepoints.
//
//   const auto install = [&](std::uint64_t xid) {
//     const std::lock_guard latch(row.mutex);
//     return transaction.may_overwrite(row.newest().xid) && row.add(xid, value);
//   };
//   WriteStatus status = transaction.write(relation, key, kNoPage, install);
//   while (status == WriteStatus::kDeclined && transaction.wait_for_writer(1s) ==
//   WaitStatus::kAborted) {
//     status = transaction.write(relation, key, kNoPage, install);
//   }
//
// A transaction with a failed write cannot commit, unless it repeats that write or rolls it back.

#ifndef MVCCKIT_TRANSACTION_WRITES_H_
#define MVCCKIT_TRANSACTION_WRITES_H_

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "mvcckit/diagnosis.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/transaction/connection_core.h"
#include "mvcckit/internal/transaction/connection_slots.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/predicate_lock_types.h"
#include "mvcckit/transaction_reads.h"
#include "mvcckit/transaction_types.h"

namespace mvcckit {

// The members of a ScopedTransaction that change rows. Name that type in a program, and not this
// class, whose template parameter may change. `Key` is the Ssi's type of key.
//
// It is a misuse to call any but `step` unless the transaction is in a statement, or has ended with
// kLogFailed, kSsiFull or kTerminated. Members are lock-free, apart from allocation and the
// engine's functions.
template <class Core>
class TransactionWrites : public TransactionReads<Core, typename Core::Ssi::Session*> {
  using Key = typename Core::Ssi::key_type;
  using Reads = TransactionReads<Core, typename Core::Ssi::Session*>;
  static constexpr bool kHasSsi = Core::kHasSsi;

 public:
  // Writes one key of a relation. It takes an xid if it needs one, calls `install(xid)`, and then
  // reports the write to SSI. `install` stores the new version under that xid where readers can
  // find it and returns true, or stores nothing and returns false.
  //
  // `page` is the page on which readers look for the key, and must stay latched during the call.
  // With kNoPage, the write meets every page lock on the relation. The overload without a key
  // writes all of `relation`, as truncating or dropping it does.
  //
  // It is a misuse in a read-only transaction. A call that throws counts as a failed write.
  [[nodiscard]] WriteStatus write(RelationId relation, const KeyView<Key>& key, PageId page,
                                  std::predicate<std::uint64_t> auto install)
    requires kHasSsi
  {
    return write_with(install, relation, key, page);
  }
  [[nodiscard]] WriteStatus write(RelationId relation, std::predicate<std::uint64_t> auto install)
    requires kHasSsi
  {
    return write_with(install, relation);
  }

  // The same in a manager without an Ssi.
  [[nodiscard]] WriteStatus write(std::predicate<std::uint64_t> auto install)
    requires(!kHasSsi)
  {
    return write_with(install);
  }

  // Says that this statement's next `write` repeats the one that has failed, and may take its
  // place.
  void repeat_write() { may_repeat_ = this->can_read() && failure_ != WriteStatus::kOk; }

  // Returns the *step*, which `install` may store with its version, for `sees` and for Undo. It
  // rises at each statement and each savepoint. Wait-free.
  [[nodiscard]] std::uint32_t step() const { return step_; }

  // Returns whether `install` may put a version on top of the one that `writer` wrote, so that the
  // first updater wins. It may if that is its own, has aborted, or is in its snapshot; at read
  // committed, also once `wait_for_writer` has told this write of its commit. Ask under the row's
  // latch about the newest version, and if that `is_aborted`, about the next one too.
  [[nodiscard]] bool may_overwrite(internal::WideXid writer) {
    if (!this->can_read()) return false;
    if (snapshot_->had_finished(writer) || this->owns(writer) || this->is_aborted(writer))
      return true;
    if (std::ranges::count(connection_->followed, std::uint64_t{writer}) != 0) return true;
    connection_->check_process();
    stop_waiting();
    manager_->slots.watch(connection_->slot, writer);
    if (this->is_aborted(writer)) return true;  // Too early to have found the watch.
    connection_->blocker = std::uint64_t{writer};
    connection_->is_untidy = true;
    return false;
  }

  // Waits for the last writer that `may_overwrite` has turned down, and says how that has ended.
  // Hold no latch meanwhile. After kAborted, or kCommitted at read committed, it calls
  // `repeat_write`.
  //
  // All who wait for a writer wake together. After kWaiting, as with a timeout of zero, the
  // transaction still counts as waiting until it repeats its write, rolls back or ends its
  // statement. So an event loop finds deadlocks too. Blocking, and the first call is linear in the
  // connections.
  [[nodiscard]] WaitStatus wait_for_writer(std::chrono::duration<double> timeout) {
    if (!this->can_read()) return WaitStatus::kTerminated;
    if (!connection_->blocker) return WaitStatus::kNoWriter;
    connection_->check_process();
    const WaitStatus status = await(*connection_->blocker, timeout);
    const bool follows =
        status == WaitStatus::kCommitted && isolation_ == Isolation::kReadCommitted;
    if (follows) connection_->followed.push_back(*connection_->blocker);
    if (status != WaitStatus::kWaiting) stop_waiting();
    if (status == WaitStatus::kAborted || follows) repeat_write();
    return status;
  }

  // Returns a savepoint for `roll_back_to` and `release`.
  [[nodiscard]] Savepoint savepoint() {
    if (!this->can_read()) return {};
    next_step();
    connection_->is_untidy = true;
    saved().push_back(
        {++connection_->savepoints, xids_.size(), step_, failure_, need_ != Need::kNothing});
    need_ = Need::kAnyXid;
    return Savepoint{saved().back().number};
  }

  // Undoes every write since `savepoint`, failed ones included, and releases the later savepoints.
  // The reads since then still count, and the savepoint can be used again. It is a misuse if the
  // savepoint is another transaction's, or has been released.
  void roll_back_to(Savepoint savepoint) {
    if (!this->can_read()) return;
    connection_->check_process();
    saved().resize(index_of("roll_back_to", savepoint) + 1);
    const internal::SavedPoint& mark = saved().back();
    stop_waiting();
    if (xids_.size() > mark.xids) {
      if constexpr (kHasSsi) {
        if (ssi_) ssi_->roll_back_to(xids_[mark.xids]);
      }
      manager_->abort(xids_.subspan(mark.xids), undo_);
      xids_ = xids_.first(mark.xids);
    }
    if (undo_.takes_steps() && !xids_.empty()) undo_.from(xids_.back(), mark.step);
    if (!xids_.empty() && connection_->shared_step >= mark.step) {
      manager_->slots.tell_aborted(xids_.back());
      manager_->waiters->notify(xids_.back());
      connection_->shared_step = mark.step - 1;
    }
    failure_ = mark.failure;
    may_repeat_ = false;
    need_ = Need::kAnyXid;
  }

  // Forgets `savepoint` and the later savepoints, and keeps their writes. It is a misuse where
  // `roll_back_to` is.
  void release(Savepoint savepoint) {
    if (!this->can_read()) return;
    const std::size_t index = index_of("release", savepoint);
    const bool has_xid = !saved()[index].needed_xid || saved()[index].xids < xids_.size();
    if (has_xid && step_ < kLastStep) need_ = Need::kNothing;
    saved().resize(index);
  }

 protected:
  using Reads::failure_, Reads::manager_, Reads::snapshot_, Reads::ssi_, Reads::xids_;

  TransactionWrites(Isolation isolation, Undo&& undo, const TransactionOptions& options)
      : name_(options.name),
        undo_(std::move(undo)),
        isolation_(isolation),
        read_only_(options.read_only || isolation == Isolation::kDeferrable) {}

  void next_statement() {
    stop_waiting();
    may_repeat_ = false;
    connection_->followed.clear();
    next_step();
    this->statement_ = step_;
  }

  void next_step() {
    if (step_ < kLastStep) ++step_;
    if (step_ == kLastStep) need_ = Need::kAnyXid;
  }

  void stop_waiting() { connection_->stop_waiting(); }

  // It owns nothing, and is null once the transaction has ended or has been moved from.
  std::unique_ptr<internal::ConnectionCore<Core>, internal::Ignore> connection_;
  std::uint64_t name_;
  Undo undo_;
  Isolation isolation_;
  bool read_only_;

 private:
  // What the next write must take. kFirstXid is the usual case of kAnyXid.
  enum class Need : std::uint8_t { kNothing, kFirstXid, kAnyXid };

  static constexpr std::uint32_t kLastStep = UINT32_MAX;  // No write may have it.

  std::vector<internal::SavedPoint>& saved() const { return connection_->saved; }

  std::size_t index_of(const char* call, Savepoint savepoint) const {
    const auto number = static_cast<std::uint64_t>(savepoint);
    const auto found = std::ranges::lower_bound(saved(), number, {}, &internal::SavedPoint::number);
    if (found == saved().end() || found->number != number) {
      internal::misuse("%s: the savepoint is another transaction's, or was released", call);
    }
    return static_cast<std::size_t>(found - saved().begin());
  }

  [[gnu::always_inline]] WriteStatus write_with(auto& install, const auto&... where) {
    using enum WriteStatus;
    if (!this->can_read()) return failure_;
    auto& state = *connection_;
    state.check_process();
    if (state.slot.is_asked()) return kTerminated;
    if (this->is_refused()) return this->refusal();
    return failure_ == kOk ? install_and_report(state, install, where...)
                           : write_again(std::move(install), where...);
  }

  [[gnu::noinline]] WriteStatus write_again(auto install, const auto&... where) {
    if (!std::exchange(may_repeat_, false)) return WriteStatus::kFailedBefore;
    stop_waiting();
    const WriteStatus status = install_and_report(*connection_, install, where...);
    if (status == WriteStatus::kOk) connection_->followed.clear();
    return status;
  }

  [[gnu::always_inline]] WriteStatus install_and_report(internal::ConnectionCore<Core>& state,
                                                        auto& install, const auto&... where) {
    using enum WriteStatus;
    failure_ = kFailedBefore;  // In case something throws.
    const WriteStatus status = need_ == Need::kFirstXid ? add_xid(state, state.xid_owner, 0)
                               : need_ == Need::kAnyXid ? take_xid()
                                                        : kOk;
    if (status != kOk) return failure_ = status;
    // In this order, a reader that locks after the probe finds the version.
    if (!install(std::uint64_t{xids_.back()})) return failure_ = kDeclined;
    if constexpr (kHasSsi) {
      if (ssi_ && !ssi_->wrote(where...)) return failure_ = kRefused;
    }
    return failure_ = kOk;
  }

  // An xid of its own lets a rollback free a savepoint's rows and conflicts, so a few get one
  // anyway.
  [[gnu::noinline]] WriteStatus take_xid() {
    if (read_only_) internal::misuse("write: the transaction is read-only");
    if (step_ == kLastStep) return WriteStatus::kTooLarge;
    if (xids_.empty()) return add_xid(*connection_, connection_->xid_owner, 0);
    const std::size_t room = manager_->table.core().max_running();
    const bool can_share = undo_.takes_steps();
    WriteStatus status = WriteStatus::kTooLarge;
    if ((!can_share || xids_.size() < internal::shrunk<typename Core::Policy>(64)) &&
        running_count(manager_->table) < room - room / 8) {
      if (xids_.size() == connection_->xids.size()) connection_->xids.push_back(0);
      xids_ = {connection_->xids.data(), xids_.size()};
      status = add_xid(*connection_, connection_->tag(), xids_.size());
    }
    if (!can_share || status == WriteStatus::kOk) return status;
    connection_->shared_step = step_;
    need_ = Need::kNothing;
    return WriteStatus::kOk;
  }

  [[gnu::always_inline]] WriteStatus add_xid(internal::ConnectionCore<Core>& state, Owner owner,
                                             std::size_t index) {
    const auto begun = manager_->table.begin(owner);
    if (!begun)
      return manager_->table.is_follower() ? WriteStatus::kFollower : WriteStatus::kTableFull;
    const std::uint64_t xid = *begun;
    if constexpr (Core::kHasLog) {
      if (!manager_->log.has_room_for(xid))
        return manager_->table.finish_aborted(xid), WriteStatus::kCommitLogFull;
      state.slot->last.publish(xid + 1);
    }
    if (index == 0) state.slot->first.publish(xid + 1);
    std::uint64_t* const room = state.xids.data();
    room[index] = xid;
    xids_ = {room, index + 1};
    need_ = Need::kNothing;
    if constexpr (kHasSsi) {
      if (ssi_) ssi_->add_xid(xid);
    }
    return WriteStatus::kOk;
  }

  WaitStatus await(std::uint64_t writer, std::chrono::duration<double> timeout) {
    const auto& slot = connection_->slot;
    const auto is_running = [this](std::uint64_t xid) { return manager_->table.is_running(xid); };
    if (!connection_->is_waiting) {
      const auto holder_of = [this](std::uint64_t xid) {
        return xids_.empty() ? nullptr : manager_->holder_of(xid);
      };
      connection_->is_waiting = true;
      const auto try_await = [&] {
        return manager_->slots.try_await(slot, writer, holder_of, is_running);
      };
      if (!internal::undo_on_throw(try_await, [this] { stop_waiting(); }))
        return WaitStatus::kDeadlock;
    }
    struct {
      bool is_running(std::uint64_t xid) const {
        return manager.table.is_running(xid) && mine->watched.get() != 0 && !mine.is_asked() &&
               !manager.has_failed();
      }
      const Core& manager;
      const internal::Tenancy<typename Core::Policy>& mine;
    } const worth_waiting{*manager_, slot};
    if (!manager_->waiters->wait(worth_waiting, writer, timeout)) return WaitStatus::kWaiting;
    if (slot.is_asked()) return WaitStatus::kTerminated;
    const bool runs = is_running(writer);  // First, since an abort tells and then finishes.
    if (slot->watched.get() == 0 || this->is_aborted(writer)) return WaitStatus::kAborted;
    return runs ? WaitStatus::kInDoubt : WaitStatus::kCommitted;
  }

  Need need_ = read_only_ ? Need::kAnyXid : Need::kFirstXid;
  bool may_repeat_ = false;
  std::uint32_t step_ = 0;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TRANSACTION_WRITES_H_

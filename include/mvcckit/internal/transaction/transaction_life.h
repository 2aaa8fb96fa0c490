// How a ScopedTransaction takes its connection, wakes, ends or is left. scoped_transaction.h has
// the contracts, and connection_slots.h has the stages.

#ifndef MVCCKIT_INTERNAL_TRANSACTION_TRANSACTION_LIFE_H_
#define MVCCKIT_INTERNAL_TRANSACTION_TRANSACTION_LIFE_H_

#include <cinttypes>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <variant>

#include "mvcckit/internal/base/prepared_record.h"
#include "mvcckit/internal/transaction/connection_core.h"
#include "mvcckit/internal/transaction/connection_slots.h"
#include "mvcckit/lsn.h"
#include "mvcckit/misuse.h"
#include "mvcckit/result.h"
#include "mvcckit/transaction_types.h"
#include "mvcckit/transaction_writes.h"

namespace mvcckit::internal {

inline Error connection_closed() { return {Error::kExpired, "the connection has been closed"}; }

template <class Core>
class TransactionLife : public TransactionWrites<Core> {
  using Writes = TransactionWrites<Core>;

 protected:
  using State = ConnectionCore<Core>;
  using Writes::connection_, Writes::failure_, Writes::isolation_, Writes::manager_,
      Writes::snapshot_, Writes::ssi_, Writes::undo_, Writes::xids_;

  // How far the transaction has come towards its end.
  struct End {
    Csn csn{};                   // While it is enqueued, the one that it will have.
    typename Core::Head head{};  // If it is recorded.
    bool is_idle = false;
    bool is_queued = false;
    bool is_prepared = false;
    bool is_recorded = false;  // Whether the table lists it as prepared.
    bool is_recovered = false;
    bool has_read = false;  // Before it was recovered.
  };

  TransactionLife(Isolation isolation, Undo&& undo, const TransactionOptions& options)
      : Writes(isolation, std::move(undo), options) {}

  TransactionLife(TransactionLife&&) noexcept = default;

  ~TransactionLife() {
    if (connection_ != nullptr) [[unlikely]] {
      let_go();
    }
  }

  // False if the connection is closed, or lacks a session. The snapshot that follows checks the
  // process and the owner.
  [[gnu::always_inline]] bool may_join(State& state) {
    const bool is_serializable = isolation_ >= Isolation::kSerializable;
    if (!Core::kHasSsi && is_serializable)
      misuse("a serializable transaction needs a manager with an Ssi");
    if (!Core::kHasLog && undo_.is_empty() && !this->read_only_)
      misuse("a transaction that may write needs an undo");
    manager_ = &state.manager;
    return (state.slot.is(Stage::kNone) && (!is_serializable || state.has_or_opens_session())) ||
           turn_away(state);
  }

  [[gnu::noinline]] bool turn_away(State& state) {
    if (state.has_transaction) misuse("a connection has one transaction at a time");
    state.check_process();
    failure_ = state.slot.is(Stage::kNone) ? WriteStatus::kSsiFull : WriteStatus::kTerminated;
    return false;
  }

  [[gnu::always_inline]] void join(State& state) {
    state.has_transaction = true;
    state.slot.set(Stage::kBusy);
    connection_.reset(&state);
  }

  void begin_serializable([[maybe_unused]] State& state) {
    if constexpr (Core::kHasSsi) {
      handle_.reset();
      handle_ = state.session->begin({this->name_, this->read_only_, /*is_in_order=*/true},
                                     [&] { return state.reader->snapshot(); });
      ssi_ = &*state.session;
    }
  }

  [[gnu::always_inline]] void hold(typename Core::Table::PinnedSnapshot snapshot) {
    snapshot_ = &manager_->table.core().new_snapshot_in(snapshot);
    std::construct_at(&handle_, std::move(snapshot));  // It was empty.
  }

  [[gnu::always_inline]] void drop_snapshot() {
    snapshot_ = nullptr;
    handle_.reset();
  }

  Result<> take_up(const PreparedRecord& record) {
    auto& table = manager_->table.core();
    if (table.is_follower())
      return Error{Error::kFollower, "only the primary can decide a prepared transaction"};
    for (const std::uint64_t xid : record.xids) {
      if (!table.is_running(xid))
        return make_error(Error::kBadRecord, "the record's xid %" PRIu64 " is not in doubt", xid);
    }
    if (!connection_->slot.move(Stage::kBusy, Stage::kPrepared)) return connection_closed();
    end_ = {.is_prepared = true, .is_recovered = true, .has_read = record.has_read};
    if (record.xids.empty()) return std::monostate();
    connection_->is_untidy = true;
    connection_->xids = record.xids;
    connection_->slot->recovered.publish(record.xids.front() + 1);
    const auto entered = table.enter_prepared(record, holder());
    if (!entered) return connection_->slot->recovered.publish(0), entered.error();
    xids_ = connection_->xids;
    end_.head = entered->first;
    end_.is_recorded = true;
    if (entered->second && connection_->has_or_opens_session())
      manager_->vouch_for(record, connection_->tag(), connection_->session);
    return std::monostate();
  }

  std::uint64_t holder() const { return static_cast<std::uint64_t>(connection_->tag()); }
  bool is_queued() const { return end_.is_queued; }

  bool is_taken() const { return connection_->slot.is_taken(); }

  // Makes an idle transaction busy. False if it has been terminated, and has then ended.
  [[gnu::noinline]] bool wake() {
    if (connection_ == nullptr) {
      if (!this->is_cut_off()) misuse("a transaction was used after it had ended");
      return false;
    }
    connection_->check_process();
    if (std::exchange(end_.is_idle, false)) connection_->slot.move(Stage::kIdle, Stage::kBusy);
    if (is_taken()) return end_aborted(), false;
    if (!connection_->slot.is_asked()) return true;
    if constexpr (Core::kHasSsi) {
      if (ssi_ && ssi_->core().has_workers()) return true;  // Its writes and its commit will fail.
    }
    return end_aborted(), false;
  }

  [[gnu::always_inline]] bool validate() {
    if constexpr (Core::kHasSsi) return !ssi_ || ssi_->validate();
    return true;
  }

  [[gnu::noinline]] void let_go() noexcept {
    if (connection_->process.is_ancestor()) return drop_snapshot(), detach(/*is_closed=*/true);
    if (!wake()) return;
    is_queued() || end_.is_recorded ? leave() : end_aborted();
  }

  // The xids run on, until a flush or another transaction ends them.
  void leave() {
    if constexpr (Core::kHasSsi) {
      if (ssi_ && xids_.empty()) {
        ssi_->commit();
      } else if (ssi_) {
        manager_->leave_session(connection_->tag());
        connection_->session.reset();
      }
    }
    if (end_.is_recorded && !is_queued()) manager_->table.core().prepared().release(end_.head);
    connection_->slot->first.publish(0);
    connection_->slot->recovered.publish(0);
    if (is_queued() && !xids_.empty() && !manager_->table.is_running(xids_[0]))
      manager_->settle(std::try_to_lock);
    detach();
  }

  [[gnu::noinline]] void end_aborted() {
    if (is_taken()) return connection_->disown(), end_closed();
    if (this->is_refused()) failure_ = this->refusal();
    if (failure_ == WriteStatus::kOk) failure_ = WriteStatus::kAborted;
    if constexpr (Core::kHasSsi) {
      if (ssi_) ssi_->abort();
    }
    this->stop_waiting();
    drop_snapshot();
    end_.is_recorded ? manager_->abort_together(xids_, undo_) : manager_->abort(xids_, undo_);
    if (end_.is_recorded && end_.is_recovered) manager_->settle();
    connection_->slot.is_asked() ? end_closed() : detach();
  }

  [[gnu::always_inline]] void end_committed() {
    if constexpr (Core::kHasSsi) {
      if (ssi_) ssi_->commit();
    }
    detach();
  }

  void end_closed() {
    failure_ = WriteStatus::kTerminated;
    drop_snapshot();
    connection_->close();
    detach(/*is_closed=*/true);
  }

  // The slot comes last, so that the connection's next transaction may begin on another thread.
  [[gnu::always_inline]] void detach(bool is_closed = false) {
    State& state = *connection_.release();
    if constexpr (Core::kHasSsi) ssi_ = nullptr;
    xids_ = {};
    state.has_transaction = false;
    is_closed || state.is_untidy ? state.tidy(is_closed) : state.slot.set(Stage::kNone);
  }

  typename Core::Table::PinnedSnapshot handle_;
  End end_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TRANSACTION_TRANSACTION_LIFE_H_

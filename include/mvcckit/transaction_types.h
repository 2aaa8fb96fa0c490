// The options and results of scoped_transaction.h and transaction_manager.h. All of these types but
// Undo are plain values.

#ifndef MVCCKIT_TRANSACTION_TYPES_H_
#define MVCCKIT_TRANSACTION_TYPES_H_

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#include "mvcckit/internal/base/arguments.h"

namespace mvcckit {

// What a transaction sees of the others.
enum class Isolation : std::uint8_t {
  // Each statement has a new snapshot.
  kReadCommitted,
  // The whole transaction has one snapshot. This is snapshot isolation.
  kRepeatableRead,
  // The same, and the serializable transactions that commit have a serial order. It needs an Ssi.
  kSerializable,
  // A read-only serializable transaction that SSI never refuses, because it first waits for a safe
  // snapshot in `await_safe`. It needs an Ssi.
  kDeferrable,
};

// The options with which a ScopedTransaction begins.
struct TransactionOptions {
  // Any number. It only identifies the transaction in a Conflict.
  std::uint64_t name = 0;

  // Promises that the transaction will not write. A write is then a misuse.
  bool read_only = false;
};

// The result of a `write`, and a transaction's `failure`. After any but kOk, the transaction cannot
// commit as it stands.
enum class WriteStatus : std::uint8_t {
  // The version was stored.
  kOk,
  // `install` returned false.
  kDeclined,
  // SSI has refused the transaction, and its connection's `conflict` says why.
  kRefused,
  // An earlier write has failed or thrown, and has been neither repeated nor rolled back.
  kFailedBefore,

  // The table has `max_running` xids running.
  kTableFull,
  // The transaction needs a further xid for a savepoint, while seven eighths of `max_running` are
  // in use. Or it has used all 2^32 - 1 steps.
  kTooLarge,
  // The commit log needs a sweep.
  kCommitLogFull,
  // The table is a follower, where nothing can be written and no transaction is serializable.
  kFollower,
  // The engine has aborted the transaction.
  kAborted,
  // The log has failed while the transaction waited for its commit, or for a safe snapshot.
  kLogFailed,
  // The transaction never began, because the Ssi had no room for a session. Left transactions have
  // theirs until they finish, so retry after a flush, or raise `max_holders`.
  kSsiFull,
  // The manager's `terminate` has ended the transaction, or has asked it to end.
  kTerminated,
};

// The result of `wait_for_writer`.
enum class WaitStatus {
  // The writer has committed.
  kCommitted,
  // The writer has aborted, or has rolled back to a savepoint, which may have freed the row.
  kAborted,
  // The timeout has passed, and the call can be repeated.
  kWaiting,
  // The writer waits for this transaction, directly or through others. Abort it, or roll it back.
  kDeadlock,
  // The log has failed, so only recovery can decide the writer's fate.
  kInDoubt,
  // The manager's `terminate` has asked this transaction to end.
  kTerminated,
  // `may_overwrite` has turned no writer down since the statement began or the last wait ended.
  kNoWriter,
};

// The result of `TransactionManager::terminate`.
enum class Termination {
  // The transaction was idle. It has aborted, and its connection is closed and holds nothing.
  kEnded,
  // The transaction is in a statement. It can no longer commit, and ends with that statement.
  kAsked,
  // The transaction has prepared, so only its owner or its coordinator can decide it.
  kPrepared,
  // The id names no open connection, or one that has no transaction.
  kNoTransaction,
};

// A point in a transaction, to which it can roll back.
enum class Savepoint : std::uint64_t {};

// Who wrote a version, as `sees` takes it: an xid, or `{xid, step}` if the engine stores steps.
class Writer : public internal::WideXid {
 public:
  // Names a version by its xid alone. Its transaction sees it at once.
  template <std::convertible_to<std::uint64_t> Number>
  constexpr Writer(const Number& xid) : WideXid(xid) {}

  // The same for an xid that is a literal.
  consteval Writer(int&& xid) : WideXid(static_cast<std::uint64_t>(xid)) {}

  // Names a version that was written while the transaction's `step()` was `step`.
  constexpr Writer(internal::WideXid xid, std::uint32_t step) : WideXid(xid), step_(step) {}

  // For the library's own parts.
  constexpr bool is_before(std::uint32_t step) const { return step_ < std::int64_t{step}; }

 private:
  std::int64_t step_ = -1;
};

// The engine's function that removes what a transaction has written. It must not throw. It is
// called for each xid that rolls back, newest first, before that xid finishes and would look
// committed.
class Undo {
 public:
  // No function, which suits a read-only transaction and a manager that has a CommitLog.
  Undo(std::nullptr_t /*none*/ = nullptr) : small_() {}

  // `undo(xid)` removes the versions of `xid`. Each savepoint then costs an xid once it has a
  // write.
  //
  // Or `undo(xid, step)` removes the versions of `xid` whose step is at least `step`. A transaction
  // then has any number of savepoints on at most 64 xids.
  template <class Function>
    requires std::invocable<const Function&, std::uint64_t> ||
             std::invocable<const Function&, std::uint64_t, std::uint32_t>
  Undo(Function undo)
      : takes_steps_(std::invocable<const Function&, std::uint64_t, std::uint32_t>) {
    // A std::function would add a tenth to the instructions of a short transaction.
    if constexpr (std::is_empty_v<Function> || !kFits<Function>) small_ = {};
    if constexpr (kFits<Function>) {
      std::construct_at(reinterpret_cast<Function*>(small_.data()), undo);
    } else {
      large_ = std::make_shared<const Function>(std::move(undo));
    }
    call_ = [](const Undo& self, std::uint64_t xid, [[maybe_unused]] std::uint32_t step) {
      const auto& function = *std::launder(
          static_cast<const Function*>(kFits<Function> ? self.small_.data() : self.large_.get()));
      if constexpr (std::invocable<const Function&, std::uint64_t, std::uint32_t>) {
        function(xid, step);
      } else {
        function(xid);
      }
    };
  }

  // For the library's own parts.
  bool is_empty() const { return call_ == nullptr; }
  // For the library's own parts.
  bool takes_steps() const { return takes_steps_; }
  // For the library's own parts.
  void from(std::uint64_t xid, std::uint32_t step) const noexcept {
    if (call_ != nullptr) call_(*this, xid, step);
  }

 private:
  template <class Function>
  static constexpr bool kFits = std::is_trivially_copyable_v<Function> && sizeof(Function) <= 16;

  alignas(16) std::array<std::byte, 16> small_;
  std::shared_ptr<const void> large_;
  void (*call_)(const Undo&, std::uint64_t, std::uint32_t) = nullptr;
  bool takes_steps_ = false;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TRANSACTION_TYPES_H_

// One client's end of a TransactionManager, on which it runs one transaction after another.
//
//   Manager::Connection connection = manager.connect().value();
//   Manager::Transaction transaction(connection, Isolation::kRepeatableRead, undo);

#ifndef MVCCKIT_CONNECTION_H_
#define MVCCKIT_CONNECTION_H_

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "mvcckit/internal/transaction/connection_core.h"
#include "mvcckit/internal/transaction/connection_slots.h"
#include "mvcckit/misuse.h"
#include "mvcckit/reader_id.h"

namespace mvcckit {

template <class Manager>
class ScopedTransaction;

// A connection, from a manager's `connect`. Programs name it as `Manager::Connection`.
//
// A connection and its transaction belong to one thread at a time, and may pass to another thread
// together. Each can be moved, or destroyed, while the other is open. Neither may outlive a manager
// on the heap. It is a misuse to use a connection after a move. Members are wait-free.
template <class Manager>
class Connection {
  using State = internal::ConnectionCore<typename Manager::Core>;

 public:
  // Returns the id that `terminate` takes. It is the id of the connection's reader, which
  // `state_of` and a follower's `readers_harmed_by` report.
  [[nodiscard]] ReaderId id() const { return state().id; }

  // Returns false once `terminate` has closed the connection. Each further transaction on it has
  // then failed with kTerminated from the start.
  [[nodiscard]] bool is_open() const { return state().reader && !state().slot.is_taken(); }

  // Returns why SSI refused the connection's latest serializable transaction, as an optional
  // Conflict. It needs an Ssi.
  [[nodiscard]] auto conflict() const
    requires(Manager::Core::kHasSsi)
  {
    const auto& session = state().session;
    return session ? session->conflict() : std::nullopt;
  }

  // For the library's own parts.
  explicit Connection(std::unique_ptr<State> owned) : state_(owned.release()) {}

 private:
  friend class ScopedTransaction<Manager>;

  State& state() const {
    if (state_ == nullptr) internal::misuse("a connection was used after it had been moved from");
    return *state_;
  }

  std::unique_ptr<State, typename State::Close> state_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_CONNECTION_H_

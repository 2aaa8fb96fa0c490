// One connection's reader, SSI session and slot. It lies on the heap, so that the Connection and
// its transaction can each be moved. connection.h has the contract. Not thread-safe.

#ifndef MVCCKIT_INTERNAL_TRANSACTION_CONNECTION_CORE_H_
#define MVCCKIT_INTERNAL_TRANSACTION_CONNECTION_CORE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/shared_memory/process.h"
#include "mvcckit/internal/transaction/connection_slots.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/reader_id.h"
#include "mvcckit/transaction_types.h"

namespace mvcckit::internal {

// What a transaction was like when it made a savepoint.
struct SavedPoint {
  std::uint64_t number;
  std::size_t xids;
  std::uint32_t step;
  WriteStatus failure;
  bool needed_xid;
};

template <class Core>
struct alignas(kPadding) ConnectionCore {
  // If a transaction is open, that destroys the connection when it ends.
  struct Close {
    void operator()(ConnectionCore* self) const {
      if (!self->has_transaction) return std::default_delete<ConnectionCore>()(self);
      self->is_orphan = self->is_untidy = true;
    }
  };

  ConnectionCore(Core& its_manager, typename Core::Table::Reader its_reader, Owner owner)
      : view(its_manager.region().view().lock()),
        manager(its_manager),
        reader(std::move(its_reader)),
        id(manager.table.core().id_of(*reader)),
        slot(manager.slots.open(id)),
        process(manager.region().is_on_heap() ? Process() : Process::current()),
        xid_owner(owner == kNoOwner ? kNoOwner : tag()),
        savepoints(
            scramble(manager.table.core().identity() + scramble(static_cast<std::uint64_t>(id))) /
            2) {}

  Owner tag() const { return Core::tag_of(id); }

  void check_process() const {
    if (!process.is_ancestor()) return;
    misuse("a connection was used in a child of the process that opened it");
  }

  // A transaction that is left takes the session along.
  bool has_or_opens_session() {
    if constexpr (Core::kHasSsi) {
      if (!session) [[unlikely]] {
        open_session();
      }
      return session.has_value();
    }
    return true;
  }

  void stop_waiting() {
    blocker.reset();
    if (std::exchange(is_waiting, false)) slot->awaited.publish(0);
  }

  [[gnu::noinline]] void open_session() {
    session = manager.ssi.open_session(tag());
    if (session) return;
    manager.settle(std::try_to_lock);
    session = manager.ssi.open_session(tag());
  }

  // After a transaction has ended, if `is_untidy`. It may destroy this object.
  [[gnu::noinline]] void tidy(bool is_closed) {
    is_untidy = false;
    if (!is_closed) stop_waiting();
    shared_step = 0;
    followed.clear();
    saved.clear();
    if (saved.capacity() + xids.size() > 256) {
      saved.shrink_to_fit();
      xids.resize(1);
      xids.shrink_to_fit();
    }
    if (is_orphan) return std::default_delete<ConnectionCore>()(this);
    if (!is_closed) slot.set(Stage::kNone);
  }

  // The session goes first, since the next reader in the slot has the same tag.
  void close() {
    session.reset();
    reader.reset();
  }

  // Leaves the reader and the session to a terminator.
  void disown() {
    manager.table.core().disown(*reader);
    if constexpr (Core::kHasSsi) {
      if (session) session->core().disown();
    }
  }

  std::shared_ptr<void> view;
  Core& manager;
  std::optional<typename Core::Table::Reader> reader;  // Empty once the connection is closed.
  ReaderId id;
  Tenancy<typename Core::Policy> slot;
  Process process;
  Owner xid_owner;           // For a first xid. If the process cannot die, the slot is enough.
  std::uint64_t savepoints;  // The last number. No two connections have numbers that are near.
  std::optional<typename Core::Ssi::Session> session;
  std::vector<std::uint64_t> xids = std::vector<std::uint64_t>(1);  // Room for its transaction's.
  std::vector<SavedPoint> saved;                                    // Oldest first.
  std::optional<std::uint64_t> blocker;  // The last writer that `may_overwrite` has turned down.
  std::uint32_t shared_step = 0;         // No later savepoint has gone without an xid of its own.
  std::vector<std::uint64_t> followed;   // The writers of whose commits a write has been told.
  bool is_waiting = false;               // Whether the slot says so.
  bool has_transaction = false;
  bool is_untidy = false;
  bool is_orphan = false;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TRANSACTION_CONNECTION_CORE_H_

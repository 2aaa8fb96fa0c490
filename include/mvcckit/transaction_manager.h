// A table and the parts that go with it, joined once. Its connections and transactions then make
// every call on those parts, in the right order.
//
//   using Manager = TransactionManager<TransactionTable<>, Ssi<Key>, CommitQueue<>>;
//   Manager manager({.table = {.last_lsn = Lsn{0}}});
//   auto connection = manager.connect().value();  // scoped_transaction.h has the transactions
//
// The manager owns its parts. Processes share it as they do any part; see shared_memory.h.

#ifndef MVCCKIT_TRANSACTION_MANAGER_H_
#define MVCCKIT_TRANSACTION_MANAGER_H_

#include <concepts>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "mvcckit/connection.h"
#include "mvcckit/follower.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/prepared_record.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/placer.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/transaction/connection_core.h"
#include "mvcckit/internal/transaction/manager_core.h"
#include "mvcckit/log_checkpoint.h"
#include "mvcckit/lsn.h"
#include "mvcckit/owner.h"
#include "mvcckit/reader_id.h"
#include "mvcckit/result.h"
#include "mvcckit/table.h"
#include "mvcckit/table_options.h"
#include "mvcckit/transaction_types.h"

namespace mvcckit {

// The options of a TransactionManager. Programs name them as `Manager::Options`. The member for a
// part that the manager lacks is an empty struct.
template <class Locks, class Queue, class Log>
struct ManagerOptions {
  // The table's options. Each connection is one of `max_readers`. A CommitQueue is used only with
  // `last_lsn`, or with the options from `following`.
  TableOptions table = {};

  // The Ssi's PredicateLockOptions. The manager sets `table`. It raises `max_holders` to
  // `max_readers`, and adds `max_prepared`.
  Locks locks = {};

  // The CommitQueueOptions.
  Queue queue = {};

  // The CommitLogOptions. The manager sets `max_running`.
  Log commit_log = {};
};

// Returns `options` if the table can start where they say, and otherwise the table's error.
template <class... Each>
Result<ManagerOptions<Each...>> checked(ManagerOptions<Each...> options) {
  if (const auto start = checked(options.table); !start) return start.error();
  return options;
}

// The source of an engine's connections. `Table` is a TransactionTable or a CsnTable. `Parts` are
// any of an Ssi, for serializable transactions; a CommitQueue, for a write-ahead log; and a
// CommitLog, for aborted versions that stay in place. Include the headers of those that you name. A
// member that needs a part exists only with that part.
//
// Every member is safe from many threads at once. A manager cannot be copied or moved. It takes the
// table's owners from 2^32 - 2^20 - 1 on for itself.
template <AnyTable Table, class... Parts>
class TransactionManager {
 public:
  // For the library's own parts.
  using Core = internal::ManagerCore<Table, Parts...>;

  // The ManagerOptions for these parts.
  using Options = ManagerOptions<internal::OptionsOf<typename Core::Ssi>,
                                 internal::OptionsOf<typename Core::Queue>,
                                 internal::OptionsOf<typename Core::Log>>;

  // What `connect` returns.
  using Connection = mvcckit::Connection<TransactionManager>;

  // A transaction on such a connection, from scoped_transaction.h.
  using Transaction = ScopedTransaction<TransactionManager>;

  // Makes a manager on the heap. To make one in shared memory, use `create_in`.
  explicit TransactionManager(const Options& options = {})
      : TransactionManager(internal::Placer<TransactionManager>::on_heap(options), options) {}

  // A part cannot be copied or moved. `volatile` keeps `TransactionManager part({})` from being
  // ambiguous.
  TransactionManager(const volatile TransactionManager&) = delete;

  // Returns a new connection, or nothing while `max_readers` readers and pins are open or the Ssi
  // has no room. If `owner` dies, `reclaim` ends all that the connection holds. Lock-free, apart
  // from allocation.
  [[nodiscard]] std::optional<Connection> connect(Owner owner = kNoOwner) {
    auto reader = core_.table.open_reader(owner);
    if (!reader) return std::nullopt;
    auto state = std::make_unique<internal::ConnectionCore<Core>>(core_, *std::move(reader), owner);
    if (!state->has_or_opens_session()) return std::nullopt;
    return Connection(std::move(state));
  }

  // Returns the table, for its horizon, pins, plain readers and diagnosis.
  [[nodiscard]] Table& table() { return core_.table; }

  // Returns the Ssi, for `split_page`, `merge_page`, `drop_relation` and its counters.
  [[nodiscard]] auto& ssi()
    requires(Core::kHasSsi)
  {
    return core_.ssi;
  }

  // Returns the CommitLog, for a cleaner, a checkpoint or a replica.
  [[nodiscard]] auto& commit_log()
    requires(Core::kHasLog)
  {
    return core_.log;
  }

  // Sweeps the CommitLog, as its `sweep(table, remove)` does.
  void sweep(std::invocable auto remove)
    requires(Core::kHasLog)
  {
    core_.log.sweep(core_.table, remove);
  }

  // Ends the transaction of the connection `id` from any thread or process, and closes that
  // connection. If the transaction is idle, the call aborts it with `undo`, which may be empty if
  // there is a CommitLog. Blocking, but only on `reclaim` and other such calls.
  Termination terminate(ReaderId id, const Undo& undo = nullptr) {
    return core_.terminate(id, undo);
  }

  // Returns the connection whose transaction has the running `xid`, if there is one. Linear in the
  // peak of connections. Lock-free, apart from allocation.
  [[nodiscard]] std::optional<ReaderId> holder_of(internal::WideXid xid) {
    const std::vector<internal::PinState> readers = core_.readers();
    const auto* const holder = core_.holder_of(xid);
    for (const internal::PinState& reader : readers) {
      if (core_.slots.at(reader.id).operator->() == holder) return reader.id;
    }
    return std::nullopt;
  }

  // Returns each owner of a connection, a reader or a pin, in ascending order. Lock-free, apart
  // from allocation.
  [[nodiscard]] std::vector<Owner> owners() { return core_.table.core().reader_owners(); }

  // Cleans up after an owner that has died: aborts its transactions with `undo`, wakes their
  // waiters, and closes its connections, readers and pins. `undo` may be empty if there is a
  // CommitLog. A transaction whose `prepared_record` was taken stays, for `recover`.
  //
  // Returns false while a commit of that owner waits in the queue. Then flush the log, or
  // `withdraw` the commit if its record was never written, and call again. It is a misuse if `dead`
  // is kNoOwner. Blocking, but only on `terminate` and other such calls.
  [[nodiscard]] bool reclaim(Owner dead, const Undo& undo = nullptr) {
    return core_.reclaim(dead, undo);
  }

  // Returns the record of each prepared transaction that has not ended, oldest first. Blocking.
  [[nodiscard]] std::vector<std::string> prepared() const {
    std::vector<std::string> records;
    for (const auto& record : core_.table.core().list_prepared())
      records.push_back(record.to_bytes());
    return records;
  }

  // If the log needs a checkpoint record, it calls `write(checkpoint)`, which appends one and
  // returns true, or returns false. Call it before you reserve any record that names an xid, and
  // before `prepared_record`. A record is due after each start, and then after every 1,024 xids, or
  // a sixteenth of `max_running` if that is less. Returns false if `write` has. Lock-free, apart
  // from allocation and `write`.
  bool log_checkpoint_if_due(std::predicate<LogCheckpoint> auto write)
    requires(Core::kHasQueue)
  {
    const std::uint64_t next = core_.table.next_xid();
    if (!core_.marks->is_due_before(next)) return true;
    core_.marks->advance_cut(core_.table.core());
    if (!write(take_checkpoint(core_.table))) return false;
    core_.marks->note_checkpoint(next, core_.table.core().max_running());
    return true;
  }

  // Reports that the log is durable before `end`. It makes the commits whose records end there or
  // earlier visible, and wakes their waiters. It waits only as a CommitQueue's `flushed` does.
  void flushed(Lsn end)
    requires(Core::kHasQueue)
  {
    core_.queue.flushed(core_.table, end, core_.notifier());
    core_.settle(std::try_to_lock);
  }

  // Reports that a flush has failed. No further commit becomes visible, everybody who waits for a
  // commit or a writer gets kInDoubt, and the engine must restart. Lock-free.
  void fail()
    requires(Core::kHasQueue)
  {
    core_.fail();
  }

  // Takes back a dead owner's commit, whose record would have ended at `end` and was never written.
  // Call it before the log can be flushed past that place. Lock-free.
  void withdraw(Lsn end)
    requires(Core::kHasQueue)
  {
    core_.queue.withdraw(end);
  }

  // Returns a Follower, through which one thread replays a primary's log. It marks aborts in the
  // CommitLog, if there is one. It is a misuse unless the table is a follower.
  [[nodiscard]] auto follower() {
    if constexpr (Core::kHasLog) {
      return Follower(core_.table, core_.log);
    } else {
      return Follower(core_.table);
    }
  }

  // Acts as a Follower's `promote` does, and tells the Ssi of the prepared transactions. `undo` may
  // be empty if there is a CommitLog. Pass each returned record to `recover` when its decision
  // comes.
  std::vector<std::string> promote(const Undo& undo = nullptr)
    requires(Core::kHasQueue)
  {
    Core::check_undo("promote", undo);
    std::vector<std::string> records =
        follower().promote([&](std::uint64_t xid) { undo.from(xid, 0); });
    if constexpr (Core::kHasSsi) {
      internal::if_memory_allows([&] {
        for (const internal::PreparedRecord& record : core_.table.core().list_prepared()) {
          auto session = core_.ssi.open_session(Core::kPromoter);
          core_.vouch_for(record, Core::kPromoter, session);
        }
      });
    }
    return records;
  }

  // For the library's own parts.
  Core& core() { return core_; }

 private:
  friend struct internal::Placer<TransactionManager>;

  static void check(const Options& /*options*/) {}  // Each part checks its own as it is placed.
  static internal::Layout layout(const Options& options) { return Core::layout(options); }

  TransactionManager(internal::Region&& region, const Options& options)
      : core_(std::move(region), options) {}

  Core core_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TRANSACTION_MANAGER_H_

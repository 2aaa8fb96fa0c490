// Rivals in the shapes that a BareStore takes, so that it can run with one part swapped.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_STORE_PARTS_H_
#define MVCCKIT_BENCHMARKS_RIVALS_STORE_PARTS_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "benchmarks/rivals/postgres_table.h"
#include "benchmarks/rivals/queues.h"
#include "benchmarks/rivals/sets.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/transaction_table.h"

namespace rivals {

// A snapshot as PostgreSQL looks things up in it: bounds, and a scan of 32-bit xids.
class ScannedSnapshot {
 public:
  template <class Xid>
  void assign(std::uint64_t xmin, std::uint64_t xmax, std::span<const Xid> running) {
    xmin_ = xmin;
    xmax_ = xmax;
    running_.assign(running);
  }

  std::uint64_t xmin() const { return xmin_; }
  bool had_finished(std::uint64_t xid) const {
    return xid < xmin_ || (xid < xmax_ && !running_.contains(xid));
  }

 private:
  std::uint64_t xmin_ = 0;
  std::uint64_t xmax_ = 0;
  SimdScan<std::uint32_t, /*kTuned=*/false> running_;
};

// Our snapshot, filled from PostgreSQL's array. Benchmarks end long before xids reach 2^32.
class BitmapSnapshot {
 public:
  void assign(std::uint32_t xmin, std::uint32_t xmax, std::span<const std::uint32_t> running) {
    snapshot_.assign(xmin, xmax, running);
  }

  std::uint64_t xmin() const { return snapshot_.xmin(); }
  bool had_finished(std::uint64_t xid) const {
    return snapshot_.had_finished(static_cast<std::uint32_t>(xid));
  }

 private:
  mvcckit::Snapshot<std::uint32_t> snapshot_;
};

// A reader whose `Source` gives snapshots in another form. It has one snapshot, which it refreshes
// only when it has no handle; so a second handle is as old as the first, in the rival's favour.
template <class Source, class Snapshot>
class ConvertingReader {
  struct alignas(128) State {
    Source source;
    Snapshot snapshot = {};
    std::size_t handles = 0;
  };

  struct Release {
    void operator()(State* state) const {
      if (--state->handles == 0) state->source.release();
    }
  };

 public:
  class Handle {
   public:
    Handle() = default;
    explicit Handle(State& state) : state_(&state) {}
    const Snapshot& operator*() const { return state_->snapshot; }
    const Snapshot* operator->() const { return &state_->snapshot; }
    explicit operator bool() const { return state_ != nullptr; }
    void reset() { state_.reset(); }

   private:
    std::unique_ptr<State, Release> state_;
  };

  explicit ConvertingReader(Source source) : state_(new State{std::move(source)}) {}

  Handle snapshot() {
    if (state_->handles++ == 0) state_->source.refresh(state_->snapshot);
    return Handle(*state_);
  }

 private:
  std::unique_ptr<State> state_;
};

// PostgreSQL's table, with snapshots of either kind.
template <class SnapshotType>
class ArrayTable {
  using Connection = PostgresTable<>::Connection;

  struct Source {
    void refresh(SnapshotType& snapshot) {
      connection->take_snapshot([&](auto xmin, auto xmax, std::span<const std::uint32_t> running) {
        snapshot.assign(xmin, xmax, running);
      });
    }
    void release() const { connection->drop_snapshot(); }

    Connection* connection;
  };

 public:
  using Snapshot = SnapshotType;
  using Reader = ConvertingReader<Source, Snapshot>;
  using PinnedSnapshot = typename Reader::Handle;

  // The slot that the calling thread's next `begin` and `finish` use. A store names none.
  static inline thread_local std::size_t slot = 0;

  explicit ArrayTable(const mvcckit::TableOptions& options) : table_(options.max_readers) {}

  // From one thread at a time. The nth reader has slot n.
  std::optional<Reader> open_reader() {
    return Reader({&connections_.emplace_back(table_, connections_.size())});
  }

  std::optional<std::uint64_t> begin() { return connections_[slot].begin(); }
  void finish(std::uint64_t /*xid*/) { connections_[slot].commit(); }

 private:
  struct alignas(128) Padded : Connection {
    using Connection::Connection;
  };

  PostgresTable<> table_;
  std::deque<Padded> connections_;
};

// Our table, with PostgreSQL's lookups. Each new snapshot is turned into a list.
class ScanningTable : public mvcckit::TransactionTable<> {
  struct Source {
    void refresh(ScannedSnapshot& snapshot) {
      const std::uint64_t rebuilds = reader.rebuilds();
      handle = reader.snapshot();
      if (reader.rebuilds() == rebuilds) return;
      snapshot.assign<std::uint64_t>(handle->xmin(), handle->xmax(), handle->running());
    }
    void release() { handle.reset(); }

    TransactionTable::Reader reader;
    TransactionTable::PinnedSnapshot handle = {};
  };

 public:
  using Snapshot = ScannedSnapshot;
  using Reader = ConvertingReader<Source, Snapshot>;
  using PinnedSnapshot = Reader::Handle;
  using TransactionTable::TransactionTable;

  std::optional<Reader> open_reader() { return Reader({TransactionTable::open_reader().value()}); }
};

// PostgreSQL's invalidation queue.
class SinvalRing {
  using Queue = Sinval<SinvalKind::kFlags>;

 public:
  class Subscriber {
   public:
    Subscriber(Queue& queue, std::size_t index) : queue_(&queue), index_(index) {}

    static std::uint64_t position() { return 0; }  // No lookup here is inside another.

    void drain(auto on_change, auto on_reset) {
      const auto on_message = [&](const Message& message) { on_change(message.key); };
      queue_->drain(index_, on_message, on_reset);
    }

   private:
    Queue* queue_;
    std::size_t index_;
  };

  // From one thread at a time, and before the first publish.
  Subscriber subscribe() const { return {*queue_, queue_->add_reader()}; }
  void announce(std::uint64_t hash) { queue_->publish({hash, 0}); }

 private:
  std::unique_ptr<Queue> queue_ = std::make_unique<Queue>(0);
};

// `Table`, in a store that has that queue.
template <class Table>
struct WithSinval : Table {
  using Ring = SinvalRing;
  using Table::Table;
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_STORE_PARTS_H_

// The snapshot cache and the horizon, over an engine's own table and over ours.

#include <array>
#include <memory>
#include <mutex>
#include <optional>

#include "mvcckit/internal/c_api/repin.h"
#include "mvcckit/snapshot_cache.h"
#include "tests/model/referee.h"

namespace model::cache_model {
namespace {

// A set under a lock, with as much of TransactionTable's interface as the referee needs here.
class ForeignTable {
 public:
  using Snapshot = mvcckit::Snapshot<>;

  explicit ForeignTable(const mvcckit::TableOptions& options)
      : horizon_(options.max_readers), next_(options.first_xid), xmax_(next_) {}

  const mvcckit::AtomicU64<Policy>& completions() const { return completions_; }

  Xid fill(Snapshot& snapshot) {
    return fill(snapshot, [] {});
  }

  Xid fill(Snapshot& snapshot, auto before_unlocking) {
    const std::lock_guard guard(lock_);
    snapshot.assign(xmin(), xmax_, running_);
    before_unlocking();
    return xmin();
  }

  std::optional<Xid> begin() {
    const std::lock_guard guard(lock_);
    return running_.emplace_back(next_++);
  }

  void finish(Xid xid) { finish(Xids{xid}); }
  void finish(const Xids& xids) {
    const std::lock_guard guard(lock_);
    for (const Xid xid : xids) {
      std::erase(running_, xid);
      xmax_ = std::max(xmax_, xid + 1);
    }
    completions_.fetch_add(1);
  }

  Xid advance_horizon() { return horizon_.advance(locked_xmin()); }

  auto open_reader() {
    return std::optional(mvcckit::SnapshotCache<ForeignTable, Policy>(*this, *horizon_.open_pin()));
  }

 protected:
  Xid locked_xmin() {
    const std::lock_guard guard(lock_);
    return xmin();
  }

 private:
  Xid xmin() const { return running_.empty() ? xmax_ : std::min(xmax_, running_[0]); }

  mvcckit::Horizon<Policy, Lock> horizon_;
  mvcckit::AtomicU64<Policy> completions_;
  Lock lock_;
  Xids running_;
  Xid next_;
  Xid xmax_;
};

using Word = mvcckit::AtomicU64<Policy>;

struct OwnPin {
  void set(Xid xmin) const { word->store(xmin); }
  void clear() const { word->store(0); }

  Word* word;
};

// The same with pins of its own, for which `Reader` is made. Zero is no pin.
template <class Reader>
class PinningTable : public ForeignTable {
 public:
  using ForeignTable::ForeignTable;

  Xid advance_horizon() {
    Xid oldest = locked_xmin();
    for (const Word& pin : pins_) {
      if (const Xid xid = pin.load(); xid != 0) oldest = std::min(oldest, xid);
    }
    return highest_ = std::max(highest_, oldest);
  }

  auto open_reader() {
    return std::optional<Reader>(std::in_place, *this, OwnPin{&pins_.at(readers_++)});
  }

 private:
  std::array<Word, 3> pins_;
  std::size_t readers_ = 0;
  Xid highest_ = 0;
};

// A C engine's reader, with one handle at a time. It pins a new snapshot under the table's lock.
class RepinningReader {
  struct Unpin {
    void operator()(const ForeignTable::Snapshot* /*snapshot*/) const { pin.clear(); }
    OwnPin pin;
  };

 public:
  using PinnedSnapshot = std::unique_ptr<const ForeignTable::Snapshot, Unpin>;

  RepinningReader(ForeignTable& table, OwnPin pin) : table_(&table), pin_(pin) {}

  PinnedSnapshot snapshot() {
    if (!mvcckit::internal::repin(table_->completions(), then_, *pin_.word, snapshot_.xmin())) {
      MODEL_CHECK(pin_.word->load(std::memory_order_relaxed) == 0);
      table_->fill(snapshot_, [this] {
        then_ = table_->completions().load(std::memory_order_relaxed);
        pin_.word->store(snapshot_.xmin(), std::memory_order_release);
      });
    }
    return {&snapshot_, Unpin{pin_}};
  }

 private:
  ForeignTable* table_;
  OwnPin pin_;
  ForeignTable::Snapshot snapshot_;
  std::uint64_t then_ = 0;
};

using EnginePins = PinningTable<mvcckit::SnapshotCache<ForeignTable, OwnPin>>;
using Repins = PinningTable<RepinningReader>;

// The reader has a cached snapshot, and reuses it while a delete commits and is cleaned up.
template <class Table, unsigned kCount>
struct Reuse : Referee<Table> {
  static constexpr unsigned kThreads = kCount;
  Reuse() : Referee<Table>({.max_readers = 2, .max_running = 1}) {
    this->take(this->set_up_, reader);
  }

  void run(Thread& me, unsigned index) override {
    if (index == 0) this->take(me, reader);
    if (index == 1) this->finish(me, {xid});
    if (index == kThreads - 1) this->clean_up(me);
  }

  Xid xid = this->begin();
  typename Reuse::Reader reader = *this->table_.open_reader();
};

// Two readers build snapshots at once, and either may pin last.
template <class Table>
struct TwoBuilders : Referee<Table> {
  static constexpr unsigned kThreads = 3;
  TwoBuilders() : Referee<Table>({.max_readers = 3, .max_running = 2}) {}

  void run(Thread& me, unsigned index) override {
    if (index == 2) {
      for (const Xid xid : xids) this->finish(me, {xid});
      return this->clean_up(me);
    }
    const auto snapshot = this->take(me, readers[index]);
    if (index == 0) this->clean_up(me);
  }

  Xids xids = {this->begin(), this->begin()};
  typename TwoBuilders::Reader readers[2] = {*this->table_.open_reader(),
                                             *this->table_.open_reader()};
};

// One reader holds two handles, and lets go of the older one first.
template <class Table>
struct SeveralHandles : Referee<Table> {
  static constexpr unsigned kThreads = 2;
  SeveralHandles() : Referee<Table>({.max_readers = 2, .max_running = 2, .csn_slots = 1}) {}

  void run(Thread& me, unsigned index) override {
    if (index == 0) {
      const auto newer = [&] {
        const auto older = this->take(me, reader);
        return this->take(me, reader);
      }();
      this->take(me, reader);
      return;
    }
    for (const Xid xid : xids) {
      this->finish(me, {xid});
      this->clean_up(me);
    }
  }

  Xids xids = {this->begin(), this->begin()};
  typename SeveralHandles::Reader reader = *this->table_.open_reader();
};

// Readers open, read and close while the horizon is computed.
template <class Table>
struct ComingAndGoing : Referee<Table> {
  static constexpr unsigned kThreads = 3;
  ComingAndGoing() : Referee<Table>({.max_readers = 1, .max_running = 1}) {}

  void run(Thread& me, unsigned index) override {
    if (index == 2) {
      this->finish(me, {xid});
      this->clean_up(me);
    } else if (auto reader = this->table_.open_reader()) {
      this->take(me, *reader);
    }
  }

  Xid xid = this->begin();
};

template <class Table>
bool add_all(const std::string& name) {
  return add<Reuse<Table, 2>>(name + "reuse against a committing cleaner",
                              {bounded(1), random(30000)}) &&
         add<Reuse<Table, 3>>(name + "reuse against a commit and a cleaner", {random(50000)}) &&
         add<TwoBuilders<Table>>(name + "two builders", {random(30000)}) &&
         add<SeveralHandles<Table>>(name + "several handles", {bounded(1), random(30000)}) &&
         add<ComingAndGoing<Table>>(name + "readers open and close during horizon",
                                    {random(50000)});
}

const bool added =
    add<Reuse<ForeignTable, 2>>("cache: reuse against a committing cleaner", {bounded(6)}) &&
    add<Reuse<ForeignTable, 3>>("cache: reuse against a commit and a cleaner", {bounded(4)}) &&
    add<TwoBuilders<ForeignTable>>("cache: two builders", {bounded(2)}) &&
    add<SeveralHandles<ForeignTable>>("cache: several handles", {bounded(4)}) &&
    add<Reuse<EnginePins, 2>>("engine's pin: reuse against a committing cleaner", {bounded(3)}) &&
    add<TwoBuilders<EnginePins>>("engine's pin: two first snapshots", {random(20000)}) &&
    add<SeveralHandles<EnginePins>>("engine's pin: several handles", {bounded(2)}) &&
    add<Reuse<Repins, 2>>("repin: reuse against a committing cleaner", {bounded(4)}) &&
    add<Reuse<Repins, 3>>("repin: reuse against a commit and a cleaner", {bounded(2)}) &&
    add_all<TransactionTable>("bitmap: ") && add_all<CsnTable>("csn: ");

}  // namespace
}  // namespace model::cache_model

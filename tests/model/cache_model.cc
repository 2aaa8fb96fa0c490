// The snapshot cache and the horizon, over an engine's own table and over ours.

#include <mutex>
#include <optional>

#include "mvcckit/snapshot_cache.h"
#include "tests/model/referee.h"

namespace model {
namespace {

// A set under a lock, with as much of TransactionTable's interface as the referee needs here.
class ForeignTable {
 public:
  using Snapshot = mvcckit::Snapshot<>;

  explicit ForeignTable(const mvcckit::TableOptions& options)
      : horizon_(options.max_readers), next_(options.first_xid), xmax_(next_) {}

  const mvcckit::AtomicU64<Policy>& completions() const { return completions_; }

  Xid fill(Snapshot& snapshot) {
    const std::lock_guard guard(lock_);
    snapshot.assign(xmin(), xmax_, running_);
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

  Xid advance_horizon() {
    std::unique_lock guard(lock_);
    const Xid oldest = xmin();
    guard.unlock();
    return horizon_.advance(oldest);
  }

  auto open_reader() {
    return std::optional(mvcckit::SnapshotCache<ForeignTable, Policy>(*this, *horizon_.open_pin()));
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
    add_all<TransactionTable>("bitmap: ") && add_all<CsnTable>("csn: ");

}  // namespace
}  // namespace model

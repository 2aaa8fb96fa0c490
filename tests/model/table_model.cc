// The contracts that both tables share.

#include <string>

#include "mvcckit/diagnosis.h"
#include "tests/model/referee.h"

namespace model::table_model {
namespace {

template <class Table>
class TableModel : public Referee<Table> {
 protected:
  TableModel(std::size_t max_running, Xid first_xid)
      : Referee<Table>({2, max_running, first_xid, 1}) {}

  typename Table::Reader reader_ = *this->table_.open_reader();
};

// With two running at most, xid 63 becomes old when this one finishes.
constexpr Xid kAlmostOld = 79;

// The two xids lie in different words.
template <class Table>
struct TwoFinishers : TableModel<Table> {
  static constexpr unsigned kThreads = 3;
  TwoFinishers() : TableModel<Table>(2, 63) {}

  void run(Thread& me, unsigned index) override {
    if (index < 2) return this->finish(me, {xids[index]});
    this->take(me, this->reader_);
  }

  Xids xids = {this->begin(), this->begin()};
};

template <class Table>
struct Batch : TableModel<Table> {
  static constexpr unsigned kThreads = 2;
  Batch() : TableModel<Table>(3, 62) {}

  void run(Thread& me, unsigned index) override {
    if (index == 0) return this->finish(me, {xids[2], xids[0]});
    this->ask_if_running(me, xids[2]);
    this->take(me, this->reader_);
  }

  Xids xids = {this->begin(), this->begin(), this->begin()};
};

// One thread may pause inside `begin` while the other commits. There is room for both, so neither
// may be refused.
template <class Table>
struct Beginners : TableModel<Table> {
  static constexpr unsigned kThreads = 2;
  Beginners() : TableModel<Table>(2, 62) {}

  void run(Thread& me, unsigned index) override {
    if (index == 0) return this->commit(me, 2);
    const Xid xid = this->begin();
    this->ask_if_running(me, xid);
    this->take(me, this->reader_);
    this->finish(me, {xid});
  }
};

// A finish makes room in a full table. With three threads, one may find the room that another has
// made.
template <class Table, unsigned kCount>
struct BeginInAFullTable : TableModel<Table> {
  static constexpr unsigned kThreads = kCount;
  BeginInAFullTable() : TableModel<Table>(2, 61) {}

  void run(Thread& me, unsigned index) override {
    if (index == 0) return this->finish(me, xids);
    for (unsigned i = 0; i < 4 - kThreads; ++i) {
      const auto xid = this->table_.begin();
      MODEL_CHECK(mvcckit::running_count(this->table_) <= 2);
      MODEL_CHECK(!xid || this->table_.is_running(*xid));
    }
  }

  Xids xids = {this->begin(), this->begin()};
};

// A waiter raises a flag and then asks; the finisher finishes and then looks. One must see the
// other.
template <class Table>
struct Waiter : TableModel<Table> {
  static constexpr unsigned kThreads = 2;
  Waiter() : TableModel<Table>(1, 1) {}

  void run(Thread& me, unsigned index) override {
    if (index == 0) {
      this->finish(me, {xid});
      wakes = flag.load() == 1;
    } else {
      flag.store(1);
      sleeps = this->table_.is_running(xid);
    }
  }

  void after() override { MODEL_CHECK(wakes || !sleeps); }

  Xid xid = this->begin();
  mvcckit::AtomicU64<Policy> flag;
  bool wakes = false;
  bool sleeps = false;
};

// The first commit makes the word of xid 63 an old word, and then the xid finishes there.
template <class Table, unsigned kQuestion>
struct GrowingOld : TableModel<Table> {
  static constexpr unsigned kThreads = 2;
  GrowingOld() : TableModel<Table>(2, 63) { this->skip_to(kAlmostOld); }

  void run(Thread& me, unsigned index) override {
    if (index == 0) {
      this->commit(me, 1);
      return this->finish(me, {old});
    }
    if (kQuestion == 0) this->ask_if_running(me, old);
    if (kQuestion == 1) this->clean_up(me);
    this->take(me, this->reader_);
  }

  Xid old = this->begin();
};

// Nothing that a reader calls may wait for a writer, here one with as large a batch as there can
// be.
template <class Table>
struct StalledFinisher : TableModel<Table> {
  static constexpr unsigned kThreads = 2;
  StalledFinisher() : TableModel<Table>(2, 63) { this->skip_to(kAlmostOld + choose(3)); }

  void run(Thread& me, unsigned index) override {
    if (index == 0) {
      const Xids xids = {old, this->begin()};
      return may_stall_during([&] { this->finish(me, xids); });
    }
    this->take(me, this->reader_);
    this->ask_if_running(me, old);
    this->clean_up(me);
    this->take(me, this->reader_);
    resume();
  }

  Xid old = this->begin();
};

// A systematic search tries each stale value of each load, so it is left out where it takes
// minutes.
template <class Table>
bool add_all(const std::string& name, unsigned preemptions) {
  return add<TwoFinishers<Table>>(name + "two finishers and a refresh",
                                  {bounded(preemptions), random(30000)}) &&
         add<Batch<Table>>(name + "a batch across two words",
                           {bounded(preemptions), random(30000)}) &&
         add<Beginners<Table>>(name + "pausing inside begin",
                               {bounded(preemptions), random(30000)}) &&
         add<BeginInAFullTable<Table, 2>>(name + "beginning in a full table",
                                          {bounded(preemptions), random(20000)}) &&
         add<BeginInAFullTable<Table, 3>>(name + "two beginners share new room", {random(50000)}) &&
         add<Waiter<Table>>(name + "waiting for an xid", {bounded(preemptions + 1)}) &&
         add<GrowingOld<Table, 0>>(name + "is_running as an xid grows old", {random(20000)}) &&
         add<GrowingOld<Table, 1>>(name + "horizon as an xid grows old", {random(20000)}) &&
         add<GrowingOld<Table, 2>>(name + "a refresh as an xid grows old", {random(20000)}) &&
         add<StalledFinisher<Table>>(name + "stalled finisher", {random(20000)});
}

const bool added = add_all<TransactionTable>("bitmap: ", 1) && add_all<CsnTable>("csn: ", 0);

}  // namespace
}  // namespace model::table_model

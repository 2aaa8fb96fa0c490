// CsnTable's own protocol: a snapshot is frozen while the ring and the old list are reused.
//
// With one reader and two running xids the ring has 64 entries. An xid is old after 16 finishes, a
// snapshot is frozen after 32 to 40, and the old list is compacted every 41.

#include <algorithm>
#include <map>

#include "tests/model/referee.h"

namespace model {
namespace {

// The writer always has one slow transaction open, which lasts for `kLifetime` others.
template <int kLifetime, std::size_t kSlots = 1>
class Stream : public Execution {
 public:
  static constexpr unsigned kThreads = 2;

 protected:
  void commit(unsigned count) {
    for (; count > 0; --count) {
      const bool is_slow = ++commits_ % kLifetime == 0;
      const Xid xid = is_slow ? slow_ : *table_.begin();
      csns_[xid] = 1 + commits_;
      MODEL_CHECK(table_.finish(xid) == mvcckit::Csn{csns_[xid]});
      if (is_slow) slow_ = *table_.begin();
    }
  }

  bool had_finished(Xid xid, std::uint64_t csn) const {
    return xid == 0 || (csns_.contains(xid) && csns_.at(xid) <= csn);
  }

  void check(const CsnTable::Snapshot& snapshot) const {
    const auto csn = static_cast<std::uint64_t>(snapshot.csn());
    Xids running;
    for (Xid xid = 0; xid < csn + 3; ++xid) {
      if (!had_finished(xid, csn)) running.push_back(xid);
    }
    MODEL_CHECK(snapshot.xmin() == running[0]);
    for (const Xid xid : {running[0], running[0] + 1, snapshot.xmax() - 1}) {
      MODEL_CHECK(snapshot.had_finished(xid) == had_finished(xid, csn));
    }
    std::erase_if(running, [&](Xid xid) { return xid >= snapshot.xmax(); });
    MODEL_CHECK(snapshot.running() == running);
  }

  CsnTable table_{{.max_readers = 1, .max_running = 2, .csn_slots = kSlots}};
  CsnTable::Reader reader_ = *table_.open_reader();
  std::map<Xid, std::uint64_t> csns_;
  Xid slow_ = *table_.begin();
  unsigned commits_ = 0;
};

// The reader stops in the middle of a lookup, and the writer anywhere up to two compactions later.
template <int kLifetime>
struct LookupDuringEviction : Stream<kLifetime> {
  LookupDuringEviction() {
    this->commit(20 + choose(41));
    snapshot = this->reader_.snapshot();
    this->commit(30);
  }

  void thread(unsigned index) override {
    hand_over_after(index == 0 ? 0 : choose(20));
    if (index == 1) return this->check(*snapshot);
    this->commit(choose(60));
    hand_over_after(choose(40));
    this->commit(2);
  }

  CsnTable::PinnedSnapshot snapshot;
};

// The reader stops inside `snapshot`, which finds a cached one, for about as long as it may.
template <std::size_t kSlots>
struct SleepingInsideSnapshot : Stream<19, kSlots> {
  SleepingInsideSnapshot() {
    this->commit(15 + choose(41));
    this->reader_.snapshot().reset();
    this->commit(choose(2));
  }

  void thread(unsigned index) override {
    hand_over_after(index == 0 ? 0 : choose(16));
    if (index == 1) {
      snapshot = this->reader_.snapshot();
      return;
    }
    this->commit(30 + choose(2) * choose(40) + choose(6));
    hand_over_after(choose(30));
    this->commit(12);
  }

  void after() override {
    this->check(*snapshot);
    this->commit(50);
    this->check(*snapshot);
  }

  CsnTable::PinnedSnapshot snapshot;
};

// An xid does not seem to run again as its entry goes, and has its true CSN or none.
struct CsnOfDuringEviction : Stream<19> {
  CsnOfDuringEviction() {
    commit(5 + choose(41));
    finished = choose(2) == 1;
    xid = finished ? csns_.rbegin()->first : slow_;
  }

  void thread(unsigned index) override {
    hand_over_after(index == 0 ? 0 : choose(16));
    if (index == 0) {
      commit(choose(90));
      hand_over_after(choose(40));
      return commit(2);
    }
    MODEL_CHECK(table_.is_running(xid) ? !finished : csns_.contains(xid));
    const mvcckit::Csn csn = table_.csn_of(xid);
    MODEL_CHECK(csn == mvcckit::kNoCsn || csn == mvcckit::Csn{csns_.at(xid)});
  }

  bool finished = false;
  Xid xid = 0;
};

// A finisher overwrites the copy of the state that a reader is in the middle of.
struct StateIsReused : Stream<3> {
  void thread(unsigned index) override { index == 0 ? commit(5) : check(*reader_.snapshot()); }
};

// If the reader finds its snapshot young, the inspection after the next finish finds its slot.
struct OccupyingDuringInspection : Execution {
  static constexpr unsigned kThreads = 2;
  using Slot = mvcckit::internal::CsnSlot<Policy>;

  void thread(unsigned index) override {
    if (index == 0) {
      published.store(2);
      is_found = slot.csn_to_freeze(2) == 1U;
    } else {
      slot.occupy({.csn = 1});
      is_young = published.load() == 1;
    }
  }

  void after() override { MODEL_CHECK(is_found || !is_young); }

  mvcckit::AtomicU64<Policy> published{1};
  Slot::Shared shared;
  Slot slot{shared, nullptr};
  bool is_found = false;
  bool is_young = false;
};

const bool added =
    add<OccupyingDuringInspection>("csn: taking a slot during an inspection", {exhaustive()}) &&
    add<LookupDuringEviction<5>>("csn: a lookup as the ring wraps", {random(5000)}) &&
    add<LookupDuringEviction<19>>("csn: a lookup as the old list wraps", {random(5000)}) &&
    add<SleepingInsideSnapshot<1>>("csn: sleeping inside snapshot", {random(10000)}) &&
    add<SleepingInsideSnapshot<0>>("csn: the same without a slot", {random(5000)}) &&
    add<CsnOfDuringEviction>("csn: csn_of as its entry goes", {random(5000)}) &&
    add<StateIsReused>("csn: the state is reused", {bounded(2), random(30000)});

}  // namespace
}  // namespace model

// The transaction table's own protocol: the log, the window and the old list.
//
// With max_running 1, 2 and 4, a reader is lapped after 1, 2 and 4 missed finishes, a word becomes
// old 8, 16 and 32 xids after its end, and the window has two words.

#include "tests/model/referee.h"

namespace model {
namespace {

class TableModel : public Referee<mvcckit::TransactionTable<Policy, Lock>> {
 protected:
  TableModel(std::size_t max_running, Xid first_xid) : Referee({2, max_running, first_xid}) {}

  // Begins and finishes `count` times, `at_a_time` xids each.
  void commit(Thread& me, int count, std::size_t at_a_time = 1) {
    for (; count > 0; --count) {
      Xids xids(at_a_time);
      for (Xid& xid : xids) xid = begin();
      finish(me, xids);
    }
  }

  Reader reader_ = *table_.open_reader();
};

// The two xids lie in different words.
struct TwoFinishers : TableModel {
  static constexpr unsigned kThreads = 3;
  TwoFinishers() : TableModel(2, 63) {}

  void run(Thread& me, unsigned index) override {
    if (index < 2) return finish(me, {xids[index]});
    take(me, reader_);
  }

  Xids xids = {begin(), begin()};
};

struct Batch : TableModel {
  static constexpr unsigned kThreads = 2;
  Batch() : TableModel(3, 62) {}

  void run(Thread& me, unsigned index) override {
    if (index == 0) return finish(me, {xids[2], xids[0]});
    ask_if_running(me, xids[2]);
    take(me, reader_);
  }

  Xids xids = {begin(), begin(), begin()};
};

// One thread may pause inside `begin` while the other commits. There is room for both, so neither
// may be refused.
struct Beginners : TableModel {
  static constexpr unsigned kThreads = 2;
  Beginners() : TableModel(2, 62) {}

  void run(Thread& me, unsigned index) override {
    if (index == 0) return commit(me, 2);
    const Xid xid = begin();
    ask_if_running(me, xid);
    take(me, reader_);
    finish(me, {xid});
  }
};

// The finish that makes room for xid 64 is also the one that readies its word.
struct BeginIntoANewWord : TableModel {
  static constexpr unsigned kThreads = 2;
  BeginIntoANewWord() : TableModel(2, 61) {}

  void run(Thread& me, unsigned index) override {
    if (index == 0) return finish(me, xids);
    for (int i = 0; i < 2; ++i) {
      if (const auto xid = table_.begin()) MODEL_CHECK(table_.is_running(*xid));
    }
  }

  Xids xids = {begin(), begin()};
};

// A waiter raises a flag and then asks; the finisher finishes and then looks. One must see the
// other.
struct Waiter : TableModel {
  static constexpr unsigned kThreads = 2;
  Waiter() : TableModel(1, 1) {}

  void run(Thread& me, unsigned index) override {
    if (index == 0) {
      finish(me, {xid});
      wakes = flag.load() == 1;
    } else {
      flag.store(1);
      sleeps = table_.is_running(xid);
    }
  }

  void after() override { MODEL_CHECK(wakes || !sleeps); }

  Xid xid = begin();
  mvcckit::AtomicU64<Policy> flag;
  bool wakes = false;
  bool sleeps = false;
};

struct LogWraps : TableModel {
  static constexpr unsigned kThreads = 2;
  LogWraps() : TableModel(1, 62) {}

  void run(Thread& me, unsigned index) override {
    if (index == 0) return commit(me, 3);
    take(me, reader_);
  }
};

// The entry that overwrites the reader's names an xid that could well have been there.
struct LogWrapsPlausibly : TableModel {
  static constexpr unsigned kThreads = 2;
  LogWrapsPlausibly() : TableModel(2, 1) {}

  void run(Thread& me, unsigned index) override {
    if (index == 1) {
      hand_over_after(choose(12));
      take(me, reader_);
      return;
    }
    hand_over_after(0);
    finish(me, xids);
    const Xid slow = begin();
    commit(me, 2);
    hand_over_after(choose(12));
    finish(me, {slow});
  }

  Xids xids = {begin(), begin()};
};

// Word 2 takes the place of word 0, where the reader may have stopped.
struct WindowWraps : TableModel {
  static constexpr unsigned kThreads = 2;
  WindowWraps() : TableModel(4, 62) {}

  void run(Thread& me, unsigned index) override {
    if (index == 0) return commit(me, 17, 4);
    const unsigned question = choose(3);
    if (question == 0) take(me, reader_);
    if (question == 1) ask_if_running(me, 63);
    if (question == 2) clean_up(me);
  }
};

// The first commit moves xid 63 to the old list, and then it finishes there.
template <unsigned kQuestion>
struct GrowingOld : TableModel {
  static constexpr unsigned kThreads = 2;
  GrowingOld() : TableModel(2, 63) { skip_to(79); }

  void run(Thread& me, unsigned index) override {
    if (index == 0) {
      commit(me, 1);
      return finish(me, {old});
    }
    if (kQuestion == 0) ask_if_running(me, old);
    if (kQuestion == 1) clean_up(me);
    take(me, reader_);
  }

  Xid old = begin();
};

// Two old words. The first dies, and two compactions later the second is written over it.
struct OldListWraps : TableModel {
  static constexpr unsigned kThreads = 2;
  OldListWraps() : TableModel(4, 63) { skip_to(161 + choose(4), 2); }

  void run(Thread& me, unsigned index) override {
    if (index == 0) {
      hand_over_after(0);
      finish(me, {old[0]});
      commit(me, 1, 3);
      return commit(me, 1);
    }
    hand_over_after(choose(12));
    const unsigned question = choose(3);
    if (question == 0) take(me, reader_);
    if (question == 1) ask_if_running(me, old[1]);
    if (question == 2) clean_up(me);
  }

  Xids old = {begin(), begin()};
};

// Nothing that a reader calls may wait for a writer, here one with as large a batch as there can
// be.
struct FrozenFinisher : TableModel {
  static constexpr unsigned kThreads = 2;
  FrozenFinisher() : TableModel(2, 63) { skip_to(79 + choose(3)); }

  void run(Thread& me, unsigned index) override {
    if (index == 0) {
      const Xids xids = {old, begin()};
      return may_freeze_during([&] { finish(me, xids); });
    }
    take(me, reader_);
    ask_if_running(me, old);
    clean_up(me);
    take(me, reader_);
    thaw();
  }

  Xid old = begin();
};

const bool added =
    add<TwoFinishers>("table: two finishers and a refresh", {bounded(2), random(100000)}) &&
    add<Batch>("table: a batch across two words", {bounded(2), random(100000)}) &&
    add<Beginners>("table: pausing inside begin", {bounded(2), random(100000)}) &&
    add<BeginIntoANewWord>("table: beginning in a new word", {bounded(3)}) &&
    add<Waiter>("table: waiting for an xid", {bounded(3)}) &&
    add<LogWraps>("table: the log wraps", {bounded(3), random(100000)}) &&
    add<LogWrapsPlausibly>("table: the log wraps onto a plausible xid", {random(100000)}) &&
    add<WindowWraps>("table: the window wraps", {bounded(1), random(10000)}) &&
    add<GrowingOld<0>>("table: is_running as an xid grows old", {bounded(1), random(50000)}) &&
    add<GrowingOld<1>>("table: horizon as an xid grows old", {bounded(1), random(50000)}) &&
    add<GrowingOld<2>>("table: a refresh as an xid grows old", {bounded(2), random(50000)}) &&
    add<OldListWraps>("table: the old list wraps", {bounded(1), random(100000)}) &&
    add<FrozenFinisher>("table: frozen finisher", {bounded(0), random(50000)});

}  // namespace
}  // namespace model

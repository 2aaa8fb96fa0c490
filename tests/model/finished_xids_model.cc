// TransactionTable's own protocol: the log, the window and the old list.
//
// With max_running 1, 2 and 4, a reader is lapped after 1, 2 and 4 missed finishes, a word becomes
// old 8, 16 and 32 xids after its end, and the window has two words.

#include "tests/model/referee.h"

namespace model {
namespace {

class TableModel : public Referee<TransactionTable> {
 protected:
  TableModel(std::size_t max_running, Xid first_xid) : Referee({2, max_running, first_xid}) {}

  Reader reader_ = *table_.open_reader();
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

const bool added =

    add<LogWraps>("bitmap: the log wraps", {bounded(3), random(100000)}) &&
    add<LogWrapsPlausibly>("bitmap: the log wraps onto a plausible xid", {random(100000)}) &&
    add<WindowWraps>("bitmap: the window wraps", {bounded(1), random(10000)}) &&
    add<OldListWraps>("bitmap: the old list wraps", {bounded(1), random(100000)});

}  // namespace
}  // namespace model

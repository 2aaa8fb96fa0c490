// What a CsnTable adds, through the whole table: snapshots that share sheets, and `csn_of`.
//
// With max_running 4 a sheet has four xids, and the directory covers 64. A snapshot shares sheets
// while an xid from the bitmap's previous word still runs.

#include "tests/model/referee.h"

namespace model::csn_model {
namespace {

class Sharing : public Referee<CsnTable> {
 protected:
  Sharing() : Referee({.max_readers = 2, .max_running = 4, .first_xid = 63, .csn_slots = 1}) {
    commit(set_up_, 4 + static_cast<int>(choose(4)));
  }

  Xid oldest_ = begin();
  Reader reader_ = *table_.open_reader();
};

// Folds and the snapshot write the same entries.
struct SharingBesideTwoFinishers : Sharing {
  static constexpr unsigned kThreads = 3;

  void run(Thread& me, unsigned index) override {
    if (index == 0) return commit(me, 4);
    if (index == 1) return finish(me, {recent});
    const Handle first = take(me, reader_);
    take(me, reader_);  // Has no slot, if it differs from the first.
  }

  Xid recent = begin();
};

// The reader stops inside `snapshot`, which may find a cached one, until its sheets are due for
// reuse.
struct SleepingInsideSnapshot : Sharing {
  static constexpr unsigned kThreads = 2;

  SleepingInsideSnapshot() {
    take(set_up_, reader_);
    commit(set_up_, static_cast<int>(choose(2)));
  }

  void run(Thread& me, unsigned index) override {
    hand_over_after(index == 0 ? 0 : choose(50));
    if (index == 1) {
      const Handle handle = take(me, reader_);
      hand_over_after(0);  // The handle asks again when it ends.
      return;
    }
    finish(me, {recent});
    commit(me, 24, 3);
  }

  Xid recent = begin();
};

// An xid has its true CSN or none, as its entry moves from the tail to the history and then goes.
struct CsnOfAsItsEntryGoes : Execution {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    if (index == 0) {
      for (; commits < 8; ++commits) table.finish(*table.begin());
      return;
    }
    const bool had_finished = commits >= 2;
    const mvcckit::Csn csn = table.csn_of(2);
    MODEL_CHECK(csn == mvcckit::kNoCsn || csn == mvcckit::Csn{3});
    // The history has room for four.
    MODEL_CHECK(csn != mvcckit::kNoCsn || !had_finished || commits > 4);
  }

  CsnTable table{{.max_readers = 1, .max_running = 2, .csn_history = 4}};
  int commits = 0;
};

const bool added =
    add<SharingBesideTwoFinishers>("csn: sharing sheets beside two finishers", {random(10000)}) &&
    add<SleepingInsideSnapshot>("csn: sleeping inside snapshot", {random(1000)}) &&
    add<CsnOfAsItsEntryGoes>("csn: csn_of as its entry goes", {random(10000)});

}  // namespace
}  // namespace model::csn_model

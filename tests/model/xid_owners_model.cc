// Whose each xid is. With max_running 4 the ring has 16 notes, and is archived after every 4.

#include <algorithm>

#include "mvcckit/diagnosis.h"
#include "tests/model/referee.h"

namespace model::xid_owners_model {
namespace {

using mvcckit::Owner;

constexpr Owner kDead{7};
constexpr Owner kAlive{8};

// A plain `begin` runs as the first owner appears. An xid that it returns is nobody else's.
struct TurningOn : Execution {
  static constexpr unsigned kThreads = 3;

  void thread(unsigned index) override {
    if (index == 0) kept.push_back(*table.begin());
    if (index == 1) kept.push_back(*table.begin(kAlive));
    if (index == 2) adopted = table.xids_left_by(kDead);
  }

  void after() override {
    MODEL_CHECK(table.xids_left_by(kDead) == adopted);
    MODEL_CHECK(table.xids_left_by(kAlive).size() == 1);
    MODEL_CHECK(table.next_xid() == 3 + adopted.size());
    for (const Xid xid : kept) MODEL_CHECK(std::ranges::count(adopted, xid) == 0);
  }

  TransactionTable table{{.max_readers = 1, .max_running = 4}};
  Xids kept;
  Xids adopted;
};

// A dead owner has left one xid, and another thread goes on for more than a lap of the ring.
class Lapped : public Execution {
 protected:
  Lapped() { commit(choose(16)); }

  void commit(unsigned count) {
    for (; count > 0; --count) {
      // The table may be full for a moment, of an xid that one caller has adopted from another.
      if (const auto xid = table_.begin(Owner{9})) table_.finish(*xid);
    }
  }

  TransactionTable table_{{.max_readers = 1, .max_running = 4}};
  Xid left_ = *table_.begin(kDead);
};

// The stopped caller's xid may be adopted and finished, and then it draws again.
struct StoppedBeginner : Lapped {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    if (index == 0) return may_stall_during([&] { xid = *table_.begin(kAlive); });
    commit(20);
    resume();
  }

  void after() override {
    MODEL_CHECK(table_.xids_left_by(kDead) == Xids{left_});
    MODEL_CHECK(table_.xids_left_by(kAlive) == Xids{xid});
    MODEL_CHECK(mvcckit::running_count(table_) == 2);
  }

  Xid xid = 0;
};

// The note moves to the archive under one who asks.
struct AskingDuringArchiving : Lapped {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    hand_over_after(index == 0 ? 0 : choose(60));
    if (index == 0) return commit(24);
    const std::vector<Owner> owners = table_.owners();
    MODEL_CHECK(std::ranges::count(owners, kDead) == 1 && owners.back() <= Owner{9});
  }
};

// Two threads move the same notes to the archive, whose slots are then reused.
struct RacingToArchive : Lapped {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    hand_over_after(index == 0 ? choose(400) : 0);
    if (index == 0) return commit(12);
    for (std::uint64_t owner = 1; owner <= 3; ++owner) {
      if (owner > 1) table_.finish(slow);
      slow = *table_.begin(Owner{owner});
      commit(12);
    }
  }

  void after() override {
    commit(16);
    MODEL_CHECK(table_.xids_left_by(kDead) == Xids{left_});
    MODEL_CHECK(table_.xids_left_by(Owner{3}) == Xids{slow});
  }

  Xid slow = 0;
};

const bool added =
    add<RacingToArchive>("owners: racing to archive", {random(1500)}) &&
    add<TurningOn>("owners: the first owner appears", {random(30000)}) &&
    add<StoppedBeginner>("owners: a beginner stops for a lap", {random(3000)}) &&
    add<AskingDuringArchiving>("owners: asking as a note is archived", {random(3000)});

}  // namespace
}  // namespace model::xid_owners_model

// A commit log of one word, as xid 70 takes the bit of xid 6, and xid 71 that of xid 7.

#include "mvcckit/commit_log.h"
#include "tests/model/checker.h"

namespace model {
namespace {

// Xid 6 committed and xid 7 aborted. Xid 70 aborts if it gets room, and xid 71 never does.
struct NextLap : Execution {
  static constexpr unsigned kThreads = 3;
  NextLap() { log.mark_aborted(7); }

  void thread(unsigned index) override {
    if (index == 0) log.truncate(64);
    if (index == 1 && log.has_room_for(70)) {
      log.mark_aborted(70);
      marked = true;
    }
    if (index == 2) MODEL_CHECK(!log.aborted(choose(2) == 0 ? 6ULL : 71ULL));
  }

  void after() override { MODEL_CHECK(log.aborted(70) == marked && !log.aborted(7)); }

  mvcckit::CommitLog<Policy> log{{.capacity = 1}};
  bool marked = false;
};

struct Neighbours : Execution {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override { log.mark_aborted(6 + std::uint64_t{index}); }
  void after() override { MODEL_CHECK(log.aborted(6) && log.aborted(7)); }

  mvcckit::CommitLog<Policy> log{{.capacity = 1}};
};

const bool added = add<NextLap>("commit log: a word is reused", {bounded(4)}) &&
                   add<Neighbours>("commit log: two marks in a word", {exhaustive()});

}  // namespace
}  // namespace model

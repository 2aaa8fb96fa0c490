// A commit log whose set moves between its two buffers while it is read.

#include <cstdint>
#include <vector>

#include "mvcckit/commit_log.h"
#include "tests/model/checker.h"

namespace model::commit_log_model {
namespace {

struct SmallLog : Execution {
  static constexpr unsigned kThreads = 2;

  mvcckit::CommitLog<Policy, Lock> log{{.capacity = 128, .max_running = 1}};
};

// Xid 70 has aborted throughout, and xid 71 never does. The second rebuild reuses the buffer.
struct Rebuilding : SmallLog {
  Rebuilding() { log.mark_aborted(70); }

  void thread(unsigned index) override {
    if (index == 1) {
      for (int i = 0; i < 30; ++i) MODEL_CHECK(log.aborted(70) && !log.aborted(71));
      return;
    }
    log.mark_aborted(7);
    log.sweep(8, [] {});
  }

  void after() override { MODEL_CHECK(log.aborted(70) && !log.aborted(7)); }
};

// A list has xid 70 once, and nothing but xid 7 besides.
struct Listing : Rebuilding {
  void thread(unsigned index) override {
    if (index == 0) return Rebuilding::thread(index);
    hand_over_after(3);  // It has found a buffer by then.
    std::vector<std::uint64_t> xids = log.aborted_xids();
    std::erase(xids, std::uint64_t{7});
    MODEL_CHECK(xids.size() == 1 && xids[0] == 70);
  }
};

struct Neighbours : SmallLog {
  void thread(unsigned index) override { log.mark_aborted(6 + std::uint64_t{index}); }
  void after() override { MODEL_CHECK(log.aborted(6) && log.aborted(7)); }
};

const bool added =
    add<Rebuilding>("commit log: a buffer is reused", {random(5000)}) &&
    add<Listing>("commit log: a buffer is reused while it is listed", {random(5000)}) &&
    add<Neighbours>("commit log: two marks in a word", {bounded(2)});

}  // namespace
}  // namespace model::commit_log_model

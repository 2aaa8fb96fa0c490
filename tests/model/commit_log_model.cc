// A commit log whose entries are freed and reused, and whose marks move to a larger level, beside
// callers that mark and ask.

#include <cstdint>
#include <vector>

#include "mvcckit/commit_log.h"
#include "mvcckit/internal/parts/mark_table.h"
#include "tests/model/checker.h"

namespace model::commit_log_model {
namespace {

using Xids = std::vector<std::uint64_t>;
using mvcckit::internal::Marks;

// Groups 0, 3 and 6 have the same home.
class SmallTable : public Execution {
 protected:
  void remove_group(std::uint64_t group, std::uint32_t bits = 1) {
    table_.sweep(++today_, [=](Marks marks) {
      if (marks.first_xid / 64 == group) marks.bits &= ~bits;
      return marks;
    });
  }

  mvcckit::internal::Region region_{4096};
  mvcckit::internal::MarkTable<Policy> table_{region_, 3};
  std::uint32_t today_ = 0;
};

// A mark comes as the sweeper frees its group's entry, which then goes to another group.
struct MarkingAsAnEntryIsReused : SmallTable {
  static constexpr unsigned kThreads = 2;
  MarkingAsAnEntryIsReused() { table_.add(0, 1, 3); }

  void thread(unsigned index) override {
    if (index == 0) {
      MODEL_CHECK(table_.add(0, 2, 3));
      return MODEL_CHECK((table_.bits_of(0) | 1) == 3);
    }
    remove_group(0);
    MODEL_CHECK(table_.add(3, 4, 3));
  }

  void after() override { MODEL_CHECK(table_.bits_of(0) == 2 && table_.bits_of(3) == 4); }
};

// The entry goes to another group with the same mark, and comes back.
struct MarkingAsAnEntryComesBack : SmallTable {
  static constexpr unsigned kThreads = 2;
  MarkingAsAnEntryComesBack() { table_.add(0, 1, 3); }

  void thread(unsigned index) override {
    if (index == 0) return MODEL_CHECK(table_.add(0, 2, 3));
    remove_group(0);
    MODEL_CHECK(table_.add(3, 2, 3));
    remove_group(3, 2);
    MODEL_CHECK(table_.add(0, 4, 3));
  }

  void after() override { MODEL_CHECK(table_.bits_of(0) == 6 && table_.bits_of(3) == 0); }
};

// Group 3 lies beyond its home, and stays while the entry there is freed and taken by group 6.
struct AskingAsAnEntryIsReused : SmallTable {
  static constexpr unsigned kThreads = 2;
  AskingAsAnEntryIsReused() { table_.add(0, 1, 3), table_.add(3, 2, 3); }

  void thread(unsigned index) override {
    if (index == 1) {
      remove_group(0);
      return MODEL_CHECK(table_.add(6, 4, 3));
    }
    MODEL_CHECK(table_.bits_of(0) <= 1 && table_.may_have(3 * 64 + 1) && table_.bits_of(3) == 2);
    table_.for_each(
        [](std::uint64_t group, std::uint64_t bits) { MODEL_CHECK(bits == 1U << group / 3); });
  }
};

// The first level has two entries, so the second group opens the next one.
class SmallLog : public Execution {
 protected:
  SmallLog() { log_.mark_aborted(70); }

  mvcckit::CommitLog<Policy, Lock> log_{{.capacity = 128, .max_running = 14}};
};

struct MarkingAsALevelOpens : SmallLog {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    log_.mark_aborted(index == 0 ? std::uint64_t{71} : std::uint64_t{200});
    MODEL_CHECK(log_.aborted(70) && !log_.aborted(72));
  }

  void after() override { MODEL_CHECK(log_.aborted_xids() == (Xids{70, 71, 200})); }
};

struct SweepingAsALevelOpens : SmallLog {
  static constexpr unsigned kThreads = 3;
  SweepingAsALevelOpens() { log_.mark_aborted(65); }

  void thread(unsigned index) override {
    if (index == 0) log_.mark_aborted(200);
    if (index == 1) log_.sweep(66, [] {});
    for (int i = 0; index == 2 && i < 4; ++i) MODEL_CHECK(log_.aborted(70) && !log_.aborted(6));
  }

  void after() override {
    log_.sweep(66, [] {});
    MODEL_CHECK(log_.aborted_xids() == (Xids{70, 200}));
  }
};

const bool added =
    add<MarkingAsAnEntryComesBack>("commit log: marking as an entry comes back", {bounded(3)}) &&
    add<MarkingAsAnEntryIsReused>("commit log: marking as an entry is reused",
                                  {bounded(2), random(20000)}) &&
    add<AskingAsAnEntryIsReused>("commit log: asking as an entry is reused", {random(20000)}) &&
    add<MarkingAsALevelOpens>("commit log: marking as a level opens", {random(10000)}) &&
    add<SweepingAsALevelOpens>("commit log: sweeping as a level opens", {random(5000)});

}  // namespace
}  // namespace model::commit_log_model

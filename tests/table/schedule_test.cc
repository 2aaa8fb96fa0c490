// The replay must be able to fail.

#include "examples/demo/schedule.h"

#include <gtest/gtest.h>

#include "mvcckit/transaction_table.h"

namespace demo::schedule_test {
namespace {

ReplayResult replay(const std::string& last_lines) {
  std::istringstream schedule("begin 5\nbegin 6\ncommit 6\nsnapshot 0 5:7:5\n" + last_lines);
  return ScheduleReplay<mvcckit::TransactionTable<>>().run(schedule);
}

TEST(ScheduleReplay, FailsOnAnAnswerOrSnapshotThatDiffers) {
  EXPECT_TRUE(replay("check 0 -5 +6").ok());
  EXPECT_FALSE(replay("check 0 +5 +6").ok());
  EXPECT_FALSE(replay("check 0 -5 +6\nsnapshot 1 5:7:").ok());
  EXPECT_FALSE(replay("").ok());
}

TEST(ScheduleReplay, NamesAWrongLine) {
  EXPECT_EQ(replay("commit 6").error, "line 5: no such transaction: commit 6");
  EXPECT_EQ(replay("check 1 +6").error, "line 5: no such snapshot: check 1 +6");
  EXPECT_EQ(replay("fly 5").error, "line 5: unknown event: fly 5");
}

}  // namespace
}  // namespace demo::schedule_test

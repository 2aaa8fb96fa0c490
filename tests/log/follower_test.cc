#include "mvcckit/follower.h"

#include <fstream>
#include <iterator>
#include <map>
#include <set>
#include <sstream>

#include "mvcckit/census.h"
#include "mvcckit/commit_queue.h"
#include "mvcckit/snapshot_import.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit {
namespace {

using Xid = std::uint64_t;
using Xids = std::vector<Xid>;

void no_undo(Xid /*xid*/) {}

MVCCKIT_TYPED_SUITE(FollowerTest, DefaultTables);

TYPED_TEST(FollowerTest, TakesXidsOutOfOrderAndEndsThoseThatNeverAppear) {
  TypeParam table(following({Lsn{100}, 10, {4, 7}}));
  Follower follower(table);
  auto reader = table.open_reader().value();
  follower.appear(13).value();
  follower.appear(11).value();
  follower.commit({15, 7}, Lsn{110}).value();
  follower.abort({11, 11}).value();
  EXPECT_EQ(to_string(*reader.snapshot()), "4:16:4,10,12,13,14");
  EXPECT_EQ(follower.last_lsn(), Lsn{110});

  Xids undone;
  follower.catch_up({Lsn{110}, 20, {18, 7, 13}}, [&](Xid xid) { undone.push_back(xid); }).value();
  EXPECT_EQ(undone, (Xids{14, 12, 10, 4}));
  EXPECT_EQ(to_string(*reader.snapshot()), "13:20:13,18");
  follower.catch_up({Lsn{110}, 20}, no_undo).value();
  EXPECT_EQ(table.advance_horizon(), 20U);
}

TYPED_TEST(FollowerTest, RefusesARecordThatDoesNotFitAndLosesNothing) {
  TypeParam table(following({Lsn{100}, 10}, {.max_running = 4}));
  Follower follower(table);
  const auto bad = [](const char* message) { return Failure(Error::kBadRecord, message); };
  EXPECT_EQ(error_of(follower.appear(9)), bad("xid 9 has already finished"));
  EXPECT_EQ(error_of(follower.commit({10, 9}, Lsn{101})), bad("xid 9 has already finished"));
  EXPECT_EQ(error_of(follower.commit({10}, Lsn{100})), bad("xid 10 commits out of log order"));
  EXPECT_EQ(error_of(follower.commit({10, 10}, Lsn{101})), bad("xid 10 is listed twice"));
  EXPECT_EQ(error_of(follower.commit({10}, Lsn{UINT64_MAX})), bad("xid 10 has a bad LSN"));
  EXPECT_EQ(error_of(follower.catch_up({Lsn{101}, 11}, no_undo)),
            bad("the checkpoint has commits that have not been replayed"));
  EXPECT_EQ(error_of(follower.catch_up({Lsn{100}, 1ULL << 40}, no_undo)),
            bad("xid 1099511627776 is more than 2^28 ahead"));
  EXPECT_EQ(follower.appear(14).error().code, Error::kFull);
  EXPECT_EQ(follower.appear(UINT64_MAX).error().code, Error::kFull);
  EXPECT_EQ(running_xids(table), Xids{10});

  follower.catch_up({Lsn{100}, 5000, {10, 777}}, no_undo).value();
  follower.commit({10, 5000}, Lsn{101}).value();
  EXPECT_EQ(running_xids(table), Xids{777});
}

TYPED_TEST(FollowerTest, IsPromotedUnderItsReadersAndReusesNothing) {
  TypeParam table(following({}));
  Follower follower(table);
  auto reader = table.open_reader().value();
  for (const Owner owner : {kNoOwner, Owner{3}}) {
    EXPECT_EQ(table.begin(owner).error().code, Error::kFollower);
  }
  follower.commit({2}, Lsn{50}).value();
  follower.appear(5).value();
  EXPECT_EQ(table.owners(), std::vector<Owner>{});
  const auto before = reader.snapshot();

  Xids undone;
  EXPECT_EQ(misuse_of([&] { follower.promote(Xids{2}, no_undo); }),
            "promote: xid 2 is not running");
  follower.promote(Xids{4}, [&](Xid xid) { undone.push_back(xid); });
  EXPECT_EQ(undone, (Xids{5, 3, 1}));
  EXPECT_EQ(table.begin(Owner{3}), 6U);
  CommitQueue<> queue;
  queue.enqueue({4, 6}, Lsn{51}).value();
  queue.flushed(table, Lsn{51});
  EXPECT_EQ(to_string(*before), "1:3:1");
  EXPECT_EQ(to_string(*reader.snapshot()), "7:7:");
  EXPECT_EQ(misuse_of([&] { return follower.appear(9); }),
            "Follower: the table is not from `following`, or has been promoted");
}

// The follower hears of no abort, so the two tables count their finished xids differently.
TEST(Follower, StartsFromALivePrimaryAndSharesItsStamps) {
  CsnTable<> primary({.last_lsn = Lsn{0}});
  CommitQueue<> queue;
  std::vector<std::pair<Xid, Lsn>> log;
  const auto enqueue = [&](Xid xid) {
    commit_many(primary, 3);
    queue.enqueue({xid}, log.emplace_back(xid, Lsn{10 * (log.size() + 1)}).second).value();
  };
  const Xid slow = primary.begin().value();
  for (int i = 0; i < 3; ++i) enqueue(primary.begin().value());
  queue.flushed(primary, Lsn{25});
  auto reader = primary.open_reader().value();
  const auto [image, checkpoint] = take_checkpoint(primary, reader);
  EXPECT_EQ(checkpoint.last_lsn, Lsn{20});
  EXPECT_EQ(checkpoint.running, take_checkpoint(primary).running);
  EXPECT_TRUE(checkpoint.had_finished(log[1].first) && !checkpoint.had_finished(log[2].first));
  EXPECT_FALSE(checkpoint.had_finished(slow) || checkpoint.had_finished(primary.next_xid()));
  enqueue(slow);
  enqueue(primary.begin().value());
  queue.flushed(primary, Lsn{50});

  CsnTable<> replica(following(checkpoint));
  auto its_reader = replica.open_reader().value();
  EXPECT_EQ(to_string(*its_reader.snapshot()), to_string(*image));
  for (const auto& [xid, lsn] : std::span(log).subspan(2)) {
    Follower(replica).commit({xid}, lsn).value();
    const auto snapshot = its_reader.snapshot();
    for (const auto& [other, at] : log) {
      EXPECT_EQ(snapshot->had_finished(other), at <= lsn);
      EXPECT_EQ(snapshot->includes(csn_at(at)), at <= lsn);
    }
  }
  EXPECT_EQ(its_reader.snapshot()->csn(), reader.snapshot()->csn());
}

TYPED_TEST(FollowerTest, HoldsThePrimaryBackByFeedbackOrNamesTheReadersThatCleanUpHarms) {
  TypeParam primary({.last_lsn = Lsn{0}});
  CommitQueue<> queue;
  auto slot = std::optional(primary.pin_now().value());
  TypeParam table(following(take_checkpoint(primary)));
  Follower follower(table);
  Census census;
  const auto update_and_clean_up = [&] {
    for (int i = 0; i < 3; ++i) {
      const Xid xid = primary.begin().value();
      queue.enqueue({xid}, Lsn{xid}).value();
      queue.flushed(primary, Lsn{xid});
      follower.commit({xid}, Lsn{xid}).value();
    }
    if (slot) slot->move_to(table.advance_horizon()).value();
    census.take(primary, kNoSsi);
    return follower.readers_harmed_by(census.intact_from());
  };
  update_and_clean_up();
  auto query = table.open_expirable_reader().value();
  auto other = table.open_reader().value();
  const auto snapshot = query.snapshot();
  const std::string text = export_snapshot(table, snapshot);
  EXPECT_EQ(update_and_clean_up(), std::vector<ReaderId>{});
  EXPECT_TRUE(census.needs(3, 4));

  slot.reset();
  EXPECT_EQ(update_and_clean_up(), std::vector{query.id()});
  table.expire(query.id());
  const auto current = other.snapshot();
  EXPECT_EQ(follower.readers_harmed_by(census.intact_from()), std::vector<ReaderId>{});
  EXPECT_FALSE(snapshot.read([](const auto&) {}));
  EXPECT_EQ(import_snapshot(table, other, text).error().code, Error::kHorizonPassed);
}

TYPED_TEST(FollowerTest, CleanUpDoesNotHarmACurrentSnapshotBesideAnOldXid) {
  TypeParam table(following({Lsn{1}, 10, {2}}));
  auto reader = table.open_reader().value();
  const auto snapshot = reader.snapshot();
  EXPECT_EQ(Follower(table).readers_harmed_by(10).size(), 0U);
  Follower(table).commit({10}, Lsn{2}).value();
  EXPECT_EQ(Follower(table).readers_harmed_by(11).size(), 1U);
}

// Replays tests/data/standby.txt. Like PostgreSQL, it leaves aborted rows in place.
template <class Table>
class StandbyReplay {
 public:
  void run(const std::string& line) {
    std::istringstream words(line);
    std::string event;
    Xid first = 0;
    words >> event >> first;
    if (event == "check") return check(*snapshots_.at(first), words);
    Xids rest{std::istream_iterator<Xid>(words), {}};
    if (event == "start") {
      table_.emplace(following({Lsn{first}, rest[0], {rest.begin() + 1, rest.end()}}));
      reader_ = table_->open_reader();
    } else if (event == "write" || event == "prepare") {
      Follower(*table_).appear(first).value();
    } else if (event == "commit") {
      Follower(*table_).commit(rest, Lsn{first}).value();
      for (const Xid xid : rest) stamps_[xid] = csn_at(Lsn{first});
    } else if (event == "abort") {
      rest.push_back(first);
      aborted_.insert(rest.begin(), rest.end());
      Follower(*table_).abort(rest).value();
    } else if (event == "running") {
      // Xids that have not appeared have no rows here, and PostgreSQL does not show them either.
      for (Xid xid = table_->next_xid(); xid < rest[0]; ++xid) aborted_.insert(xid);
      Follower(*table_).catch_up({Lsn{}, rest[0]}, [&](Xid xid) { aborted_.insert(xid); }).value();
    } else if (event == "snapshot") {
      snapshots_[first] = reader_->snapshot();
    } else if (event == "release") {
      snapshots_.erase(first);
    } else {
      ASSERT_EQ(event, "end");
      EXPECT_EQ(table_->advance_horizon(), first);
    }
  }

  std::size_t answers = 0;

 private:
  void check(const typename Table::Snapshot& snapshot, std::istringstream& words) {
    char sign = 0;
    for (Xid xid = 0; words >> sign >> xid; ++answers) {
      ASSERT_EQ(snapshot.had_finished(xid) && !aborted_.contains(xid), sign == '+') << xid;
      if constexpr (requires { snapshot.csn(); }) {
        ASSERT_TRUE(!stamps_.contains(xid) || snapshot.includes(stamps_[xid]) == (sign == '+'));
      }
    }
  }

  std::optional<Table> table_;
  std::optional<typename Table::Reader> reader_;
  std::map<Xid, typename Table::PinnedSnapshot> snapshots_;
  std::set<Xid> aborted_;
  std::map<Xid, Csn> stamps_;
};

TYPED_TEST(FollowerTest, AnswersAsARealPostgresStandbyDid) {
  StandbyReplay<TypeParam> replay;
  std::ifstream file("tests/data/standby.txt");
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with('#')) replay.run(line);
    ASSERT_FALSE(this->HasFailure()) << line;
  }
  EXPECT_EQ(replay.answers, 13137U);
}

}  // namespace
}  // namespace mvcckit

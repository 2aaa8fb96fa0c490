#include "mvcckit/follower.h"

#include <fstream>
#include <iterator>
#include <map>
#include <random>
#include <set>
#include <sstream>

#include "mvcckit/census.h"
#include "mvcckit/commit_queue.h"
#include "mvcckit/internal/base/prepared_record.h"
#include "mvcckit/snapshot_import.h"
#include "tests/support/interruptions.h"
#include "tests/support/processes.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::follower_test {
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

void must_not_undo(Xid xid) { ADD_FAILURE() << "told to undo xid " << xid; }

Failure missed_commit() {
  return {Error::kBadRecord, "the checkpoint has commits that have not been replayed"};
}

// Commits `count` new xids on a primary, and returns them.
Xids commit_at(auto& primary, Lsn lsn, std::size_t count = 1) {
  Xids xids(count);
  for (Xid& xid : xids) xid = primary.begin().value();
  CommitQueue<> queue({.capacity = count});
  queue.enqueue(xids, lsn).value();
  queue.flushed(primary, lsn);
  return xids;
}

// Each commit is missed in turn, and then none. The follower is past the checkpoint, by commits and
// by aborts with and without a record. Commits of 70 xids are batches.
TYPED_TEST(FollowerTest, TellsAMissedCommitFromAnAbortWithoutARecord) {
  constexpr std::uint64_t kCommits = 12;
  constexpr std::uint64_t kBeforeCheckpoint = 9;
  for (std::uint64_t missed = 1; missed <= kCommits; ++missed) {
    std::mt19937_64 random(missed);
    TypeParam primary({.max_running = 256, .last_lsn = Lsn{0}});
    TypeParam table(following({}, {.max_running = 256}));
    auto reader = primary.open_reader().value();
    Follower follower(table);
    LogCheckpoint checkpoint;
    Xids unlogged;
    for (std::size_t i = 1; i <= kCommits; ++i) {
      const Xid aborted = primary.begin().value();
      primary.finish_aborted(aborted);
      if (i % 2 == 0) follower.abort({aborted}).value();
      if (i % 2 != 0 && i <= kBeforeCheckpoint) unlogged.insert(unlogged.begin(), aborted);
      const Xids xids = commit_at(primary, Lsn{10 * i}, random() % 4 == 0 ? 70 : 1 + i % 3);
      if (i != missed) follower.commit(xids, Lsn{10 * i}).value();
      if (i != kBeforeCheckpoint) continue;
      checkpoint =
          missed % 2 == 0 ? take_checkpoint(primary) : take_checkpoint(primary, reader).second;
    }
    Xids undone;
    const Result<> result = follower.catch_up(checkpoint, [&](Xid xid) { undone.push_back(xid); });
    EXPECT_EQ(result.has_value(), missed > kBeforeCheckpoint) << missed;
    EXPECT_EQ(undone, missed > kBeforeCheckpoint ? unlogged : Xids{}) << missed;
    EXPECT_EQ(error_of(follower.catch_up(take_checkpoint(primary), must_not_undo)),
              missed_commit());
  }
}

TYPED_TEST(FollowerTest, CarriesTheTallyThroughRecoveryAndPromotion) {
  TypeParam primary({.last_lsn = Lsn{5}});
  TypeParam table(following(take_checkpoint(primary)));
  Follower(table).commit(commit_at(primary, Lsn{10}, 3), Lsn{10}).value();
  TypeParam heir(following(take_checkpoint(primary)));
  Follower(heir).commit(commit_at(primary, Lsn{20}, 2), Lsn{20}).value();
  Follower(heir).promote(no_undo);
  Follower(table).commit(commit_at(heir, Lsn{30}), Lsn{30}).value();
  const LogCheckpoint checkpoint = take_checkpoint(heir);
  EXPECT_EQ(checkpoint.tally->since, Lsn{5});
  EXPECT_EQ(checkpoint.tally->xids, 6U);
  EXPECT_EQ(error_of(Follower(table).catch_up(checkpoint, must_not_undo)), missed_commit());
}

TYPED_TEST(FollowerTest, ChecksTheFirstTallyOfAPrimaryThatHasRestartedByItself) {
  TypeParam table(following({}));
  Follower follower(table);
  follower.commit({1}, Lsn{1}).value();
  TypeParam primary({.first_xid = 2, .last_lsn = Lsn{1}});
  const Xids missed = commit_at(primary, Lsn{2});
  follower.commit(commit_at(primary, Lsn{3}), Lsn{3}).value();
  EXPECT_EQ(error_of(follower.catch_up(take_checkpoint(primary), must_not_undo)), missed_commit());
  EXPECT_EQ(running_xids(table), missed);
}

// The replayer is killed before each of its steps in turn, and another takes over.
TEST(Follower, AdoptsANewSinceWhereverAReplayerIsKilled) {
  bool was_killed = true;
  for (int step = 0; was_killed; ++step) {
    SharedPart<TransactionTable<InterruptedPolicy>> table(following({}, {.max_running = 8}));
    Follower follower(*table);
    const LogCheckpoint before{Lsn{10}, 3, {}, CommitTally{Lsn{5}, 2}};
    follower.commit({1, 2}, Lsn{10}).value();
    follower.catch_up(before, must_not_undo).value();
    const auto replay = [&] {
      if (follower.last_lsn() < Lsn{20}) follower.commit({3}, Lsn{20}).value();
      follower.catch_up({Lsn{20}, 4, {}, CommitTally{Lsn{10}, 1}}, must_not_undo).value();
    };
    Child replayer([&] { return interrupt_at(step, replay, [] { raise(SIGKILL); }), 0; });
    was_killed = replayer.wait() == Child::kKilled;
    if (step % 2 == 0) follower.catch_up(before, must_not_undo).value();
    replay();
    follower.commit({5}, Lsn{40}).value();
    ASSERT_EQ(error_of(follower.catch_up({Lsn{40}, 6, {}, CommitTally{Lsn{10}, 3}}, must_not_undo)),
              missed_commit())
        << "step " << step;
    ASSERT_TRUE(follower.catch_up({Lsn{40}, 6, {}, CommitTally{Lsn{10}, 2}}, no_undo));
  }
}

TYPED_TEST(FollowerTest, EndsNoXidAtACheckpointThatIsTooOldToCheck) {
  constexpr std::uint64_t kWindow = 16384;
  for (const std::uint64_t later : {std::uint64_t{0}, kWindow - 1, kWindow, kWindow + 5}) {
    TypeParam table(following({Lsn{10}, 3, {1}, CommitTally{Lsn{0}, 1}}, {.max_running = 4}));
    Follower follower(table);
    follower.catch_up({Lsn{9}, 3, {}, CommitTally{Lsn{0}, 0}}, must_not_undo).value();
    for (Xid xid = 3; xid <= 3 + later; ++xid) follower.commit({xid}, Lsn{10 * xid}).value();
    EXPECT_FALSE(follower.commit(Xids(9, 1), Lsn{5}));  // It leaves no trace in the counts.
    follower.catch_up({Lsn{30}, 4, {}, CommitTally{Lsn{0}, 2}}, no_undo).value();
    EXPECT_EQ(table.is_running(1), later >= kWindow) << later;
  }
}

TYPED_TEST(FollowerTest, UndoesNothingAtACheckpointThatDoesNotFit) {
  TypeParam table(following({Lsn{1}, 10, {4, 7}}, {.max_running = 3}));
  Follower follower(table);
  EXPECT_EQ(error_of(follower.catch_up({Lsn{1}, 20, {7, 12, 15}}, must_not_undo)).first,
            Error::kFull);
  EXPECT_EQ(running_xids(table), (Xids{4, 7}));
  follower.catch_up({Lsn{1}, 20, {7, 12, 19}}, no_undo).value();
  EXPECT_EQ(running_xids(table), (Xids{7, 12, 19}));
}

// A flipped bit may leave a checkpoint plausible, but no call takes it for a misuse.
TYPED_TEST(FollowerTest, TakesOrRefusesACheckpointWithAnyBitFlipped) {
  const TableOptions small{.max_readers = 1, .max_running = 64, .csn_history = 4};
  for (std::size_t bit = 0; bit < std::size_t{6} * 64; ++bit) {
    Xids words = {9, 100, 40, 41, 3, 50};
    words[bit / 64] ^= Xid{1} << bit % 64;
    const LogCheckpoint damaged{
        Lsn{words[0]}, words[1], {words[2], words[3]}, CommitTally{Lsn{words[4]}, words[5]}};
    const Result<TableOptions> options = checked(following(damaged, small));
    if (options) {
      TypeParam first(*options);
      Follower(first).promote(no_undo);
      commit_many(first, 200);
    }
    if (words[1] > 10'000 && words[1] < 1U << 29) continue;  // Passing so many xids is slow.
    TypeParam table(following({Lsn{9}, 100, {39, 40, 41}, CommitTally{Lsn{3}, 50}}, small));
    const Result<> result = Follower(table).catch_up(damaged, no_undo);
    EXPECT_TRUE(options || error_of(result) == error_of(options)) << bit;
    EXPECT_TRUE(result || running_count(table) == 3) << bit;
  }
}

TYPED_TEST(FollowerTest, ACleanUpRecordFromTooFarAheadHarmsNoLaterReader) {
  TypeParam table(following({Lsn{1}, 10}));
  EXPECT_EQ(Follower(table).readers_harmed_by(UINT64_MAX).size(), 0U);
  EXPECT_TRUE(table.pin_at(10));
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
  const auto record_of = [](Xid xid) {
    return internal::PreparedRecord{7, true, {xid}}.to_bytes();
  };
  EXPECT_EQ(error_of(follower.prepare(record_of(2))).second, "xid 2 has already finished");
  EXPECT_EQ(follower.prepare("junk").error().code, Error::kBadRecord);
  EXPECT_TRUE(follower.prepare(record_of(4)) && follower.prepare(record_of(4)));
  EXPECT_EQ(Follower(table).promote([&](Xid xid) { undone.push_back(xid); }),
            std::vector{record_of(4)});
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
    return follower.readers_harmed_by(census.drops_below());
  };
  update_and_clean_up();
  auto query = table.open_expirable_reader().value();
  auto other = table.open_reader().value();
  const auto snapshot = query.snapshot();
  const std::string text = export_snapshot(table, snapshot);
  EXPECT_EQ(update_and_clean_up(), std::vector<ReaderId>{});
  EXPECT_TRUE(census.needs(CreatedBy(3), ReplacedBy(4)));

  slot.reset();
  EXPECT_EQ(update_and_clean_up(), std::vector{query.id()});
  table.expire(query.id());
  const auto current = other.snapshot();
  EXPECT_EQ(follower.readers_harmed_by(census.drops_below()), std::vector<ReaderId>{});
  EXPECT_FALSE(snapshot.read([](const auto&) {}));
  EXPECT_EQ(import_snapshot(table, other, text).error().code, Error::kHorizonPassed);
}

TYPED_TEST(FollowerTest, FeedbackSparesEveryReaderBesideAnOldXidAndAnEarlierCensus) {
  TypeParam primary({.last_lsn = Lsn{0}});
  CommitQueue<> queue;
  const auto commit = [&] {
    const Xid xid = primary.begin().value();
    queue.enqueue({xid}, Lsn{xid}).value();
    queue.flushed(primary, Lsn{xid});
    return xid;
  };
  const Xid old = primary.begin().value();
  commit();
  Census census;
  census.take(primary, kNoSsi);
  const auto slot = primary.pin_now().value();
  TypeParam table(following(take_checkpoint(primary)));
  Follower follower(table);
  auto reader = table.open_reader().value();
  const auto snapshot = reader.snapshot();
  const Xid later = commit();
  follower.commit({later}, Lsn{later}).value();

  census.take(primary, kNoSsi);
  EXPECT_EQ(census.drops_below(), old);
  EXPECT_EQ(census.intact_from(), later);
  EXPECT_EQ(follower.readers_harmed_by(census.drops_below()), std::vector<ReaderId>{});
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

TEST(Checkpoint, IsAMisuseWithAnotherTablesReader) {
  TransactionTable<> table({.last_lsn = Lsn{0}});
  TransactionTable<> other({.last_lsn = Lsn{0}});
  auto reader = other.open_reader().value();
  EXPECT_EQ(misuse_of([&] { return take_checkpoint(table, reader); }),
            "take_checkpoint: the reader belongs to another table or horizon");
}

}  // namespace
}  // namespace mvcckit::follower_test

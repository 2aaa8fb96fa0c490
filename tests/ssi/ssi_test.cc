// Whom SSI refuses, and why.

#include "mvcckit/ssi.h"

#include <cmath>
#include <future>

#include "tests/ssi/by_hand.h"
#include "tests/support/counting.h"
#include "tests/support/support.h"

namespace mvcckit::ssi_test {
namespace {

using namespace std::chrono_literals;

TEST_F(SsiTest, WriteSkewFailsTheSecondToValidateAndItsRetrySucceeds) {
  T a(ssi, 1), b(ssi, 2);
  a.session.lock_range(kTable, {0, 9});
  ASSERT_TRUE(a.write(5) && b.miss(a, 5) && b.write(6) && a.commit());
  EXPECT_FALSE(b.commit());
  EXPECT_EQ(b.why(), "? -k6-> 2 -k5-> 1");
  EXPECT_EQ(b.session.conflict()->in.lock, Granularity::kRange);
  EXPECT_EQ(b.session.conflict()->out->lock, std::nullopt);
  EXPECT_FALSE(b.write(7));
  b.session.abort();

  T retry(ssi, 3);
  retry.read(5);
  EXPECT_TRUE(retry.write(6) && retry.commit());
}

TEST_F(SsiTest, AnAbortedTransactionFailsNobody) {
  T a(ssi, 1), b(ssi, 2);
  a.read(6);
  ASSERT_TRUE(a.write(5) && b.miss(a, 5) && b.write(6));
  a.session.abort();
  b.read(7);
  overwrite(ssi, 3, 7);
  EXPECT_TRUE(b.miss(a, 5) && b.commit());
}

// Such a reader would have missed the write, had it looked at that key.
TEST_F(SsiTest, AReaderThatLocksAPageAfterAWriteDoesNotPrecedeThatWriter) {
  for (const bool writes_again : {false, true}) {
    Ssi<int> fresh;
    T earlier(fresh, 1), writer(fresh, 2), later(fresh, 3);
    earlier.session.lock_page(kTable, PageId{7});
    writer.read(1);
    writer.session.add_xid(2);
    ASSERT_TRUE(writer.session.wrote(kTable, 5, PageId{7}));
    later.session.lock_page(kTable, PageId{7});
    ASSERT_TRUE(!writes_again || writer.session.wrote(kTable, 6, PageId{7}));
    later.session.add_xid(3);
    ASSERT_TRUE(later.session.wrote(kTable, 1, PageId{8}) && writer.commit());
    EXPECT_EQ(later.commit(), !writes_again);
  }
}

// PostgreSQL fails the pivot whenever the far side commits first.
TEST_F(SsiTest, AChainFailsOnlyIfItsNearSideCommitsBetweenTheOthers) {
  for (std::string order = "fnp"; !HasFailure();) {
    Ssi<int> fresh;
    T near(fresh, 1), pivot(fresh, 2), far(fresh, 3);
    near.read(1);
    pivot.read(2);
    ASSERT_TRUE(near.write(0) && pivot.write(1) && far.write(2));
    for (const char who : order) {
      EXPECT_EQ((who == 'n'   ? near
                 : who == 'p' ? pivot
                              : far)
                    .commit(),
                order != "fnp" || who != 'p')
          << order;
    }
    if (!std::ranges::next_permutation(order).found) break;
  }
}

TEST_F(SsiTest, AReaderFailsThePivotOnlyIfItSawTheFarSide) {
  for (const bool declared : {false, true}) {
    for (const bool saw_far_side : {false, true}) {
      Ssi<int> fresh;
      T pivot(fresh, 2), before(fresh, 1, declared);
      pivot.read(2);
      overwrite(fresh, 3, 2);
      T after(fresh, 1, declared);
      T& reader = saw_far_side ? after : before;
      reader.read(1);
      EXPECT_TRUE(reader.commit());
      EXPECT_EQ(pivot.write(1) && pivot.commit(), !saw_far_side);
    }
  }
}

TEST_F(SsiTest, TheNearSideFailsIfThePivotHasCommitted) {
  T pivot = begin_pivot();
  T reader(ssi, 1, kReadOnly);
  ASSERT_TRUE(pivot.write(1) && pivot.commit());
  EXPECT_FALSE(reader.session.is_safe());
  EXPECT_FALSE(reader.miss(pivot, 1));
  EXPECT_EQ(reader.why(), "1 -k1-> ?");
  EXPECT_FALSE(reader.commit());
}

// Both have found the key free, and the second is about to report a duplicate.
TEST_F(SsiTest, ATransactionCanLearnBeforeItValidatesThatItWillBeRefused) {
  T first(ssi, 1);
  T second(ssi, 2);
  first.read(1);
  second.read(1);
  ASSERT_TRUE(first.write(1) && second.write(1));
  EXPECT_TRUE(second.session.may_validate());
  EXPECT_TRUE(first.session.may_validate());
  ASSERT_TRUE(first.commit());
  EXPECT_FALSE(second.session.conflict());
  EXPECT_FALSE(second.session.may_validate());
  EXPECT_EQ(second.why(), "1 -k1-> 2 -k1-> 1");
}

TEST_F(SsiTest, MissingAPreparedTransactionIsNoReasonToFail) {
  T prepared(ssi, 1);
  prepared.read(9);
  ASSERT_TRUE(prepared.write(1) && prepared.session.validate());
  for (std::uint64_t name = 2; name < 5; ++name) {
    T later(ssi, name);
    EXPECT_TRUE(later.miss(prepared, 1) && later.write(2) && later.commit());
  }
  prepared.session.commit();
}

TEST_F(SsiTest, APreparedPivotIsNeverTheVictim) {
  T pivot(ssi, 2);
  pivot.read(2);
  ASSERT_TRUE(pivot.write(1) && pivot.session.validate());
  T before(ssi, 4), far(ssi, 3);
  ASSERT_TRUE(far.write(2));
  T between(ssi, 5);
  ASSERT_TRUE(far.commit());
  T after(ssi, 1);
  EXPECT_TRUE(before.miss(pivot, 1) && before.commit());
  EXPECT_TRUE(between.miss(pivot, 1) && between.commit());
  EXPECT_FALSE(after.miss(pivot, 1));
  EXPECT_EQ(after.why(), "1 -k1-> 2");
  pivot.session.commit();
}

// The clock stands still between a `finish` and its `commit`, so only one of two snapshots with the
// same time may have it.
TEST_F(SsiTest, SnapshotsOnEitherSideOfAFinishAreNotTakenForEqual) {
  for (const std::string reader_is : {"first", "first and a writer", "second"}) {
    Ssi<int> fresh;
    T far(fresh, 3), slow(fresh, 4);
    ASSERT_TRUE(far.write(2) && far.session.validate() && slow.write(8) && slow.session.validate());
    T pivot(fresh, 2), reader(fresh, 1);  // Only the reader sees `far`.
    ASSERT_TRUE(pivot.miss(far, 2));
    if (reader_is == "second") {
      EXPECT_TRUE(pivot.write(1) && pivot.commit());
      EXPECT_FALSE(reader.miss(pivot, 1));
    } else {
      reader.read(1);
      EXPECT_TRUE(reader_is == "first" || (reader.miss(slow, 8) && reader.write(9)));
      EXPECT_TRUE(reader.commit());
      EXPECT_FALSE(pivot.write(1)) << reader_is;
    }
    for (T* prepared : {&far, &slow}) prepared->session.commit();
  }
}

TEST_F(SsiTest, ASlowBeginFailsOnlyReadersThatMayHaveSeenTheFarSide) {
  T before(ssi, 4), far(ssi, 3), pivot(ssi, 2);
  std::optional<T> after;
  pivot.session.abort();
  pivot.session.begin({2}, [&] {
    EXPECT_TRUE(far.write(2) && far.commit());
    after.emplace(ssi, 1);
    overwrite(ssi, 5, 7);
  });
  ASSERT_TRUE(pivot.miss(far, 2) && pivot.write(1) && pivot.commit());
  EXPECT_TRUE(before.miss(pivot, 1));
  EXPECT_FALSE(after->miss(pivot, 1));
}

TEST_F(SsiTest, WhatADeclaredReaderSawCountsEvenIfItRollsBack) {
  T pivot = begin_pivot();
  T(ssi, 1, kReadOnly).read(1);
  EXPECT_FALSE(pivot.write(1));
}

TEST_F(SsiTest, WhatADeclaredReaderSawCountsEvenIfItFailsLater) {
  T pivot(ssi, 2), other_pivot(ssi, 4);
  for (T* each : {&pivot, &other_pivot}) each->read(2);
  overwrite(ssi, 3, 2);
  T reader(ssi, 1, kReadOnly);
  reader.read(1);
  ASSERT_TRUE(other_pivot.write(5) && other_pivot.commit() && !reader.miss(other_pivot, 5));
  reader.session.abort();
  EXPECT_FALSE(pivot.write(1));
}

TEST_F(SsiTest, ABeginThatThrowsBeginsNothing) {
  auto session = ssi.open_session().value();
  EXPECT_THROW(session.begin({}, []() -> int { throw std::bad_alloc(); }), std::bad_alloc);
  overwrite(ssi, 1, 1);
  EXPECT_EQ(ssi.sweep(), 0U);
  EXPECT_EQ(session.begin({}, [] { return 5; }), 5);
}

TEST_F(SsiTest, ASubxidStandsForItsTransactionAndOtherXidsForNobody) {
  T a(ssi, 1), b(ssi, 2);
  a.read(6);
  ASSERT_TRUE(a.write(4));
  a.session.add_xid(10);
  ASSERT_TRUE(a.write(5) && a.commit() && b.write(6));
  EXPECT_TRUE(b.session.missed(2, kTable, 6) && b.session.missed(77, kTable, 5));
  EXPECT_FALSE(b.session.missed(10, kTable, 5));
}

TEST_F(SsiTest, AWriteThatWasRolledBackConflictsWithNobody) {
  for (const std::string reader_comes : {"before", "between", "commits first", "after"}) {
    for (const bool rolls_back : {false, true}) {
      Ssi<int> fresh;
      T a(fresh, 1), b(fresh, 2);
      a.read(6);
      ASSERT_TRUE(a.write(4) && b.write(6));
      if (reader_comes == "before") b.read(5);
      a.session.add_xid(10);
      ASSERT_TRUE(a.write(5));
      const auto miss = [&] { return b.read(5), b.session.missed(10, kTable, 5); };
      ASSERT_TRUE(reader_comes == "before" || reader_comes == "after" || miss());
      int commits = reader_comes == "commits first" && b.commit();
      if (rolls_back) a.session.roll_back_to(10);
      ASSERT_TRUE(reader_comes != "after" || miss());
      EXPECT_EQ(a.session.xids().size(), rolls_back ? 1U : 2U);
      commits += a.commit();
      commits += reader_comes != "commits first" && b.commit();
      EXPECT_EQ(commits, rolls_back ? 2 : 1) << reader_comes;
    }
  }
}

TEST_F(SsiTest, ARollbackKeepsItsReadsAndTheConflictsOfEarlierWrites) {
  for (const bool early_write_first : {false, true}) {
    Ssi<int> fresh;
    T a(fresh, 1), b(fresh, 2);
    ASSERT_TRUE(a.write(4));
    a.session.add_xid(10);
    a.read(6);
    ASSERT_TRUE(a.write(5) && (!early_write_first || b.miss(a, 4)));
    ASSERT_TRUE(b.session.missed(10, kTable, 5) && (early_write_first || b.miss(a, 4)));
    a.session.roll_back_to(10);
    ASSERT_TRUE(b.write(6) && b.commit());
    EXPECT_FALSE(a.commit());
    EXPECT_EQ(a.why(), early_write_first ? "2 -k4-> 1 -k6-> 2" : "2 -k?-> 1 -k6-> 2");
  }
}

TEST_F(SsiTest, AWriteWithoutAPageMeetsTheReadersOfPages) {
  T a(ssi, 1), b(ssi, 2);
  for (T* each : {&a, &b}) {
    for (int key = 0; key < 9; ++key) each->session.lock_tuple(kTable, key, PageId{7});
  }
  ASSERT_TRUE(a.write(0) && a.commit());
  EXPECT_FALSE(b.write(1));
}

// Each write skew here needs a call out of order, which SSI cannot see until the writer is missed.
TEST_F(SsiTest, ASnapshotThatLacksAnEarlierCommitIsRefused) {
  for (const bool is_forgotten : {false, true}) {
    Ssi<int> fresh;
    T first(fresh, 1);
    first.read(2);
    ASSERT_TRUE(first.write(1) && first.commit());
    EXPECT_TRUE(!is_forgotten || fresh.sweep() == 0);
    T late(fresh, 2);
    EXPECT_FALSE(late.miss(first, 1));
    EXPECT_EQ(late.cause(), FailureCause::kStaleSnapshot);
  }
}

TEST_F(SsiTest, AnXidThatItHasForgottenCountsAsAConflictUnlessTheCallsAreInOrder) {
  Ssi<int> small({.memory_budget = 100'000});  // It remembers 992 xids.
  auto session = small.open_session().value();
  const auto passes = [&](std::uint64_t xid, bool is_in_order) {
    session.begin({.is_in_order = is_in_order}, [] {});
    const bool has_passed = session.missed(xid, kTable, 1);
    EXPECT_TRUE(has_passed || session.conflict()->cause == FailureCause::kStaleSnapshot);
    return session.abort(), has_passed;
  };
  // The odd xids are not serializable.
  for (std::uint64_t xid = 2; xid < 20'000; xid += 2) {
    overwrite(small, xid, 1);
    ASSERT_FALSE(passes(2, /*is_in_order=*/false)) << xid;
    ASSERT_TRUE(passes(xid - 1, /*is_in_order=*/false)) << xid;
    ASSERT_TRUE(passes(1, /*is_in_order=*/true)) << xid;
  }
  for (std::uint64_t xid = 19'100; xid < 20'000; ++xid) ASSERT_EQ(passes(xid, true), xid % 2 == 1);
}

TEST_F(SsiTest, ASafeSnapshotThatLacksTheLastRewoundCommitIsRefused) {
  T pivot = begin_pivot();
  ASSERT_TRUE(pivot.write(1) && pivot.commit());
  T stale(ssi, 1, kReadOnly);
  EXPECT_TRUE(stale.session.is_safe());
  EXPECT_FALSE(stale.miss(pivot, 1));
  EXPECT_EQ(stale.cause(), FailureCause::kStaleSnapshot);
}

TEST_F(SsiTest, XidsThatHaveNoRoomStillConflict) {
  for (const bool is_missed_first : {false, true}) {
    Ssi<int> small({.memory_budget = 0});
    T a(small, 1), b(small, 2);
    a.read(6);
    b.read(5);
    ASSERT_TRUE(b.write(6) && a.write(4));
    for (std::uint64_t xid = 100; xid < 200; ++xid) a.session.add_xid(xid);
    ASSERT_TRUE(is_missed_first || a.commit());
    const bool has_passed = b.session.missed(199, kTable, 5);
    ASSERT_TRUE(!is_missed_first || a.commit());
    EXPECT_FALSE(has_passed && b.commit());
  }
}

// It stands for the handle of a snapshot that may lack a writer of which SSI has no trace.
struct Unusual {
  std::optional<internal::SnapshotOrigin> origin() const {
    return internal::SnapshotOrigin{kind, 50};
  }
  internal::SnapshotOrigin::Kind kind;
};

TEST_F(SsiTest, XidsThatHaveNoRoomVouchForNoOtherXid) {
  for (const auto kind :
       {internal::SnapshotOrigin::kImported, internal::SnapshotOrigin::kInDoubt}) {
    Ssi<int> small({.memory_budget = 0});
    auto session = small.open_session().value();
    session.begin({}, [=] { return Unusual{kind}; });
    for (std::uint64_t xid = 100; xid < 200; ++xid) session.add_xid(xid);
    EXPECT_FALSE(session.missed(7, kTable, 1));
  }
}

TEST_F(SsiTest, TheLastOfManyWritesUnderARangeStillConflicts) {
  T reader(ssi, 1), other(ssi, 2), bulk(ssi, 3);
  other.session.lock_range(kTable, {0, 200});
  reader.session.lock_range(kTable, {200, 250});
  bulk.read(-1);
  for (int key = 0; key <= 200; ++key) ASSERT_TRUE(bulk.write(key));
  ASSERT_TRUE(reader.write(-1) && reader.commit());
  EXPECT_FALSE(bulk.commit());
}

TEST_F(SsiTest, CountersKeepTheFailuresThatCoarseningCausedApart) {
  Ssi<int> coarse({.max_locks_per_relation = 2});
  for (const int reads : {1, 3}) {
    const auto name = 10 * static_cast<std::uint64_t>(reads);
    T a(coarse, name), b(coarse, name + 1);
    for (int key = 0; key < reads; ++key) a.read(key), b.read(100 + key);
    ASSERT_TRUE(a.write(reads == 1 ? 100 : 50) && b.write(reads == 1 ? 0 : 60) && a.commit());
    EXPECT_FALSE(b.commit() || b.commit());
    EXPECT_EQ(b.cause(), reads == 1 ? FailureCause::kExact : FailureCause::kPromotedLock);
  }
  const SsiCounters counters = coarse.counters();
  EXPECT_EQ(counters.failures(FailureCause::kExact), 1U);
  EXPECT_EQ(counters.failures(FailureCause::kPromotedLock), 1U);
  EXPECT_EQ(counters.failures(), 2U);
  EXPECT_EQ(counters.promotions, 2U);
  EXPECT_EQ(counters.budget_promotions + counters.summaries, 0U);
}

TEST_F(SsiTest, TruncatingARelationWritesAllOfIt) {
  T truncate(ssi, 1), b(ssi, 2);
  b.read(5);
  truncate.session.lock_relation(RelationId{2});
  truncate.session.add_xid(1);
  ASSERT_TRUE(truncate.session.wrote(kTable) && truncate.commit());
  b.session.add_xid(2);
  EXPECT_FALSE(b.session.wrote(RelationId{2}, 6, kNoPage));
  EXPECT_EQ(b.why(), "1 -k6-> 2 -k?-> 1");
}

TEST(Ssi, AReaderStopsPayingOnceTheOlderWritersHaveGone) {
  Ssi<int, CountingPolicy> ssi({});
  using T = Transaction<decltype(ssi)::Session>;
  T older(ssi, 1), reader(ssi, 2, true), other_reader(ssi, 3, true);
  other_reader.read(1);
  reader.read(1);
  EXPECT_EQ(shared_accesses_of([&] { reader.read(1); }), 0U);
  EXPECT_FALSE(reader.session.is_safe());
  ASSERT_TRUE(older.write(1) && older.commit());
  T younger(ssi, 4);
  reader.read(2);  // Notices.
  EXPECT_EQ(shared_accesses_of([&] { EXPECT_TRUE(reader.miss(older, 3)); }), 0U);
  EXPECT_TRUE(other_reader.miss(older, 1));  // Notices too.
  EXPECT_EQ(ssi.sweep(), 0U);
  EXPECT_FALSE(younger.session.is_safe());
}

TEST_F(SsiTest, ADeferrableTransactionWaitsAndReplacesASpoiltSnapshot) {
  T pivot(ssi, 1);
  pivot.read(2);
  overwrite(ssi, 2, 2);
  auto session = ssi.open_session().value();
  EXPECT_FALSE(session.begin_deferrable(2ms, [] { return 0; }));
  EXPECT_FALSE(session.begin_deferrable(std::chrono::hours::min(), [] { return 0; }));
  EXPECT_FALSE(session.begin_deferrable(std::nan("") * 1s, [] { return 0; }));

  std::promise<void> first_taken;
  std::jthread writer([&] {
    first_taken.get_future().wait();
    EXPECT_TRUE(pivot.write(1) && pivot.commit());
  });
  int snapshots = 0;
  const auto snapshot = session.begin_deferrable(std::chrono::hours::max(), [&] {
    if (snapshots == 0) first_taken.set_value();
    return ++snapshots;
  });
  EXPECT_GE(snapshot, 2);
  EXPECT_TRUE(session.is_safe());
}

TEST_F(SsiTest, FinishedTransactionsGoOnceNothingOverlapsThem) {
  T old(ssi, 1), finished(ssi, 2), reader(ssi, 3);
  finished.read(1);
  reader.read(3);
  ASSERT_TRUE(finished.write(2) && finished.commit() && reader.commit());
  EXPECT_EQ(ssi.sweep(), 3U);
  T young(ssi, 4);
  old.session.abort();
  EXPECT_EQ(ssi.sweep(), 0U);
}

TEST_F(SsiTest, ASummarisedTransactionStillConflictsButFailsNoInnocent) {
  Ssi<int> small({.memory_budget = 5000});
  T skewed(small, 1), only_reads(small, 2), first(small, 3);
  first.read(1);
  ASSERT_TRUE(first.write(2) && first.commit());
  for (int i = 10; i < 1000; ++i) {
    T other(small, static_cast<std::uint64_t>(i));
    other.read(i);
    ASSERT_TRUE(other.write(-i) && other.commit());
  }
  EXPECT_LE(small.counters().bytes_in_use, 5000U);
  EXPECT_TRUE(only_reads.miss(first, 2) && only_reads.commit());
  EXPECT_TRUE(skewed.miss(first, 2));
  EXPECT_FALSE(skewed.write(1));
  EXPECT_EQ(skewed.why(), "? -k1-> 1 -k2-> ?");
  EXPECT_GT(small.counters().summaries, 1000U);
  EXPECT_EQ(small.counters().failures(FailureCause::kSummary), 1U);
}

TEST_F(SsiTest, ASummarisedPivotStillFailsItsNearSide) {
  Ssi<int> small({.memory_budget = 0});
  T pivot(small, 2);
  pivot.read(2);
  overwrite(small, 3, 2);
  T reader(small, 1);
  for (std::uint64_t name = 10; name < 500; ++name) {
    if (name == 20) {
      ASSERT_TRUE(pivot.write(1) && pivot.commit());
    }
    overwrite(small, name, 9);
  }
  EXPECT_FALSE(reader.miss(pivot, 1));
  EXPECT_EQ(reader.cause(), FailureCause::kSummary);
}

TEST_F(SsiTest, CallsOutOfOrderAreMisuse) {
  T writer(ssi, 1), reader(ssi, 2, kReadOnly);
  Ssi<int>::Session& session = writer.session;
  EXPECT_EQ(misuse_of([&] { session.begin({}, [] {}); }),
            "begin: the session's last transaction has not ended");
  EXPECT_EQ(misuse_of([&] { return session.wrote(kTable, 1, kNoPage); }),
            "wrote: call add_xid before the first write");
  EXPECT_EQ(misuse_of([&] { reader.write(1); }), "add_xid: the transaction is read-only");
  EXPECT_EQ(misuse_of([&] { session.commit(); }), "commit: the transaction has not validated");
  ASSERT_TRUE(writer.write(1));
  EXPECT_EQ(misuse_of([&] { session.add_xid(1); }), "add_xid: 1 is not new");
  EXPECT_EQ(misuse_of([&] { session.roll_back_to(7); }),
            "roll_back_to: 7 is not the transaction's");
  EXPECT_EQ(misuse_of([&] { return session.prepared_record(); }),
            "prepared_record: the transaction has not validated");
  ASSERT_TRUE(session.validate());
  EXPECT_EQ(misuse_of([&] { writer.write(2); }), "wrote: the transaction has validated");
  session.commit();
  EXPECT_EQ(misuse_of([&] { writer.read(1); }), "a read lock: the session has no transaction");
}

}  // namespace
}  // namespace mvcckit::ssi_test

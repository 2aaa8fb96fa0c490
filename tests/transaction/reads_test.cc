// What a transaction sees, and the slips by which a write skew could commit.

#include <map>
#include <optional>
#include <string>

#include "mvcckit/catalog_cache.h"
#include "tests/support/support.h"
#include "tests/transaction/engine.h"

namespace mvcckit::transaction_tests {

namespace {

class Reads : public testing::Test, public Engine<> {
 protected:
  void commit(int key) {
    Transaction writer = begin(3);
    EXPECT_TRUE(write(writer, key) && writer.commit());
  }
};

TEST_F(Reads, OfAStatementLeaveOutItsOwnWritesEvenAfterASavepoint) {
  Transaction transaction = begin(0);
  const auto sees = [&](int key) {
    return transaction.sees({rows[key][0].xid, rows[key][0].step}, kRows, key);
  };
  ASSERT_TRUE(write(transaction, 1));
  static_cast<void>(transaction.savepoint());
  EXPECT_FALSE(sees(1));
  ASSERT_TRUE(transaction.begin_statement() && write(transaction, 2));
  EXPECT_TRUE(sees(1));
  EXPECT_FALSE(sees(2));
  EXPECT_NE(read(transaction, 2), 0U);
}

TEST_F(Reads, AtReadCommittedHaveANewSnapshotInEachStatementAndNoneBetween) {
  Transaction transaction = begin(0, kReadCommitted);
  commit(1);
  EXPECT_EQ(read(transaction, 1), 0U);
  transaction.end_statement();
  EXPECT_TRUE(is_at_rest());
  ASSERT_TRUE(transaction.begin_statement());
  EXPECT_EQ(read(transaction, 1), 1U);
}

TEST_F(Reads, WithoutALockAreReported) {
  for (int key = 1; key <= 3; ++key) commit(key);
  Transaction transaction = begin(0);
  const auto look = [&](int key) {
    return misuse_of([&] { return transaction.sees(rows[key][0].xid, kRows, key); });
  };
  const std::string unlocked = "sees: the transaction is serializable, and has not locked the key";
  EXPECT_EQ(look(1), unlocked);
  transaction.lock_tuple(kRows, 1);
  transaction.lock_range(kRows, {2, 3});
  EXPECT_EQ(look(1), "no misuse");
  EXPECT_EQ(look(2), "no misuse");
  EXPECT_EQ(look(3), unlocked);
  EXPECT_NE(misuse_of([&] { return transaction.snapshot().xmin(); }), "no misuse");
}

TEST(ManyLocks, AreNotTakenForMissingOnceTheSessionHasForgottenThem) {
  Engine<> engine({.locks = {.max_locks_per_relation = 100'000}});
  for (const bool are_ranges : {false, true}) {
    auto transaction = engine.begin(0);
    for (int key = 0; key < 20'000; key += 4) {
      are_ranges ? transaction.lock_range(kRows, {key, key + 1})
                 : transaction.lock_tuple(kRows, key);
    }
    EXPECT_EQ(misuse_of([&] { return transaction.sees(0, kRows, 0); }), "no misuse");
  }
}

TEST_F(Reads, OfADescendingRangeStopAPhantom) {
  Transaction a = begin(0), b = begin(1);
  for (Transaction* each : {&a, &b}) each->lock_range(kRows, {9, 0});
  EXPECT_TRUE(write(a, 9) && write(b, 0) && a.commit());
  EXPECT_FALSE(b.commit());
}

TEST(Stamps, ThatASerializableTransactionMissesRefuseItUnlessItIsSafe) {
  Engine<Whole> engine;
  auto a = engine.begin(0), b = engine.begin(1);
  engine.read(a, 2);
  ASSERT_TRUE(engine.write(a, 1));
  static_cast<void>(a.savepoint());
  ASSERT_TRUE(engine.write(a, 3) && a.commit());
  b.lock_tuple(kRows, 1);
  EXPECT_FALSE(b.sees(a.csn(), kRows, 1));
  EXPECT_EQ(engine.put(b, 2), WriteStatus::kRefused);
  EXPECT_EQ(engine.connection(1).conflict()->cause, FailureCause::kStamp);
  b.abort();

  auto safe = engine.begin(1, kSerializable, {.read_only = true});
  auto later = engine.begin(0);
  ASSERT_TRUE(engine.write(later, 1) && later.commit());
  EXPECT_TRUE(safe.sees(a.csn(), kRows, 1));
  EXPECT_FALSE(safe.sees(later.csn(), kRows, 1));
  EXPECT_TRUE(safe.commit());
}

TEST(Marks, HideAnAbortedVersionUntilASweepRemovesIt) {
  Engine<Whole> engine;
  {
    Whole::Transaction writer(engine.connection(0), kSerializable, nullptr);
    ASSERT_TRUE(engine.write(writer, 1));
  }
  auto reader = engine.begin(0);
  EXPECT_EQ(engine.read(reader, 1), 0U);
  EXPECT_TRUE(engine.write(reader, 1) && reader.commit());
  engine.manager.sweep([&] { engine.rows[1].erase(engine.rows[1].begin()); });
  EXPECT_EQ(engine.manager.commit_log().aborted_xids(), Xids{});
}

// The catalog is the engine's row 0, and an entry's value is its writer.
class Catalog : public Reads {
 protected:
  Catalog() { commit(0); }

  std::optional<Xid> find(Transaction& transaction) {
    return cache.find(transaction, 0, [&](auto sees) -> std::optional<Xid> {
      for (const Version& version : std::views::reverse(rows[0])) {
        if (sees(version.xid)) return version.xid;
      }
      return std::nullopt;
    });
  }

  std::optional<Xid> find_latest() {
    Transaction lookup = begin(2, kReadCommitted);
    return find(lookup);
  }

  bool alter(Transaction& transaction) {
    CatalogCache<int, Xid> theirs(ring);
    return theirs.write(transaction, 0, [&](Xid xid) {
      return rows[0].push_back({xid, 0}), true;
    }) == WriteStatus::kOk;
  }

  CatalogRing<> ring;
  CatalogCache<int, Xid> cache{ring};
};

TEST_F(Catalog, IsCachedAndFollowsEachSnapshotAndItsOwnChanges) {
  Transaction old = begin(0, kRepeatableRead), change = begin(1, kRepeatableRead);
  EXPECT_TRUE(find(old) == 1U && find_latest() == 1U);
  EXPECT_EQ(cache.misses(), 1U);
  const Savepoint before = change.savepoint();
  ASSERT_TRUE(alter(change));
  EXPECT_EQ(find(change), 2U);
  EXPECT_EQ(find_latest(), 1U);
  change.roll_back_to(before);
  EXPECT_EQ(find(change), 1U);
  ASSERT_TRUE(alter(change) && change.commit());
  EXPECT_EQ(find(old), 1U);
  EXPECT_EQ(find_latest(), 3U);
  const std::uint64_t misses = cache.misses();
  EXPECT_EQ(find_latest(), 3U);
  EXPECT_EQ(cache.misses(), misses);
  EXPECT_EQ(find(old), 1U);
}

TEST_F(Catalog, IsNotFooledByAMessageThatIsLostInAReset) {
  EXPECT_EQ(find_latest(), 1U);
  Transaction change = begin(1);
  ASSERT_TRUE(alter(change));
  for (int key = 1; key < 300; ++key) cache.changed(key);
  EXPECT_EQ(find_latest(), 1U);
  ASSERT_TRUE(change.commit());
  EXPECT_EQ(find_latest(), 2U);
}

TEST_F(Catalog, KeepsNothingFromALoadThatLooksElsewhere) {
  Transaction lookup = begin(0, kRepeatableRead), change = begin(1);
  const auto nested = [&](auto sees) {
    EXPECT_TRUE(sees(rows[0][0].xid) && alter(change));
    return cache.find(lookup, 1, [](auto /*sees*/) { return std::optional<Xid>(1); });
  };
  EXPECT_EQ(cache.find(lookup, 0, nested), 1U);
  ASSERT_TRUE(change.commit());
  EXPECT_EQ(find_latest(), 2U);
  EXPECT_EQ(cache.find(lookup, 1, [](auto /*sees*/) { return std::optional<Xid>(); }),
            std::nullopt);
}

TEST_F(Catalog, LetsNoRowCommitBesideAConstraintThatItBreaks) {
  for (const bool looks_first : {false, true}) {
    const std::optional<Xid> cached = find_latest();
    Transaction insert = begin(0), constrain = begin(1);
    if (looks_first) find(insert);
    constrain.lock_relation(kRows);
    ASSERT_TRUE(alter(constrain) && constrain.commit());
    if (!looks_first) {
      EXPECT_EQ(find(insert), cached);
    }
    EXPECT_FALSE(write(insert, 5) && insert.commit());
  }
}

}  // namespace

}  // namespace mvcckit::transaction_tests

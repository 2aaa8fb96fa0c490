// Transactions that go beyond one session: imported starts, workers, and recovery after a restart.

#include "absl/strings/escaping.h"
#include "mvcckit/internal/base/prepared_record.h"
#include "mvcckit/ssi.h"
#include "tests/ssi/by_hand.h"
#include "tests/support/support.h"

namespace mvcckit::handover_test {
namespace {

using namespace std::chrono_literals;

class Import : public SsiTest {
 protected:
  T importer_of(T& exporter, std::uint64_t name, bool read_only = false) {
    T importer(ssi, name);
    importer.session.abort();
    importer.session.begin_at(exporter.session.export_start(), {name, read_only}).value();
    return importer;
  }
};

TEST_F(Import, AWriterThatCommittedSinceTheExportIsConcurrent) {
  for (const int written : {2, 3}) {
    const auto name = 10 * static_cast<std::uint64_t>(written);
    T exporter(ssi, name), writer(ssi, name + 1);
    writer.read(2);
    ASSERT_TRUE(writer.write(1) && writer.commit());
    T importer = importer_of(exporter, name + 2);
    ASSERT_TRUE(exporter.commit());
    ssi.sweep();
    EXPECT_TRUE(importer.miss(writer, 1));
    EXPECT_EQ(importer.write(written) && importer.commit(), written == 3);
  }
}

TEST_F(Import, AReaderHasTheAnomalyOfItsExportersSnapshot) {
  T pivot(ssi, 2);
  pivot.read(2);
  T before(ssi, 10);
  overwrite(ssi, 3, 2);
  T after(ssi, 11);
  ASSERT_TRUE(pivot.write(1) && pivot.commit());
  EXPECT_TRUE(importer_of(before, 12, kReadOnly).miss(pivot, 1));
  EXPECT_FALSE(importer_of(after, 13, kReadOnly).miss(pivot, 1));
}

TEST_F(Import, IsRefusedOnceTheExporterHasEndedOrIfOnlyItIsReadOnly) {
  T exporter(ssi, 1, kReadOnly);
  const auto start = exporter.session.export_start();
  auto session = ssi.open_session().value();
  EXPECT_EQ(error_of(session.begin_at(start)).first, Error::kBadSnapshot);
  ASSERT_TRUE(session.begin_at(start, {.read_only = true}));
  EXPECT_TRUE(session.is_safe());
  session.abort();
  ASSERT_TRUE(exporter.commit());
  exporter.session.begin({.read_only = true}, [] {});
  EXPECT_EQ(error_of(session.begin_at(start, {.read_only = true})),
            Failure(Error::kHorizonPassed, "the exporting transaction has ended"));
}

using Workers = SsiTest;

TEST_F(Workers, ReadForTheirTransactionOnOtherThreads) {
  for (const int written : {150, 999}) {
    const auto name = static_cast<std::uint64_t>(written);
    T leader(ssi, name), other(ssi, name + 1);
    other.read(-1);
    std::vector<Ssi<int>::Worker> workers;
    while (workers.size() < 3) workers.push_back(leader.session.add_worker().value());
    run_threads(workers.size(), [&](std::size_t thread) {
      auto worker = std::move(workers.at(thread));
      for (int key = 0; key < 60; ++key)
        worker.lock_tuple(kTable, static_cast<int>(thread) * 60 + key);
    });
    ASSERT_TRUE(leader.write(-1) && leader.write(5) && leader.commit());
    EXPECT_EQ(other.write(written) && other.commit(), written == 999);
  }
  EXPECT_EQ(ssi.sweep(), 0U);
}

TEST_F(Workers, PassTheirRefusalOnAndMustEndFirst) {
  T leader(ssi, 1), other(ssi, 2);
  other.read(1);
  ASSERT_TRUE(leader.write(1) && other.write(2) && other.commit());
  {
    auto worker = leader.session.add_worker().value();
    EXPECT_TRUE(worker.missed(2, kTable, 2));  // It does not know the session's writes.
    EXPECT_EQ(misuse_of([&] { return leader.commit(); }),
              "validate: a worker of the transaction is still alive");
  }
  EXPECT_FALSE(leader.commit());
  EXPECT_EQ(leader.why(), "2 -k1-> 1 -k2-> ?");
  EXPECT_EQ(ssi.counters().failures(), 1U);
}

TEST_F(Workers, AreRefusedAtOnceForAWriterThatIsPlacedBeforeTheirSnapshot) {
  T pivot = begin_pivot();
  T leader(ssi, 1, kReadOnly);
  ASSERT_TRUE(pivot.write(1) && pivot.commit());
  EXPECT_FALSE(leader.session.add_worker().value().missed(2, kTable, 1));
  EXPECT_FALSE(leader.commit());
  EXPECT_EQ(ssi.counters().failures(), 1U);
}

TEST_F(Workers, ThatWereRefusedKeepTheirTransactionFromBecomingSafe) {
  T pivot = begin_pivot();
  T leader(ssi, 1, kReadOnly);
  ASSERT_TRUE(pivot.write(1) && pivot.session.validate());
  auto worker = leader.session.add_worker().value();
  EXPECT_FALSE(worker.missed(2, kTable, 1));
  pivot.session.abort();
  EXPECT_FALSE(leader.session.is_safe());
}

TEST_F(Workers, TakeThePlaceOfASessionUntilTheTransactionEnds) {
  Ssi<int> small({.max_holders = 2});
  T leader(small, 1);
  auto worker = leader.session.add_worker();
  EXPECT_TRUE(worker && !leader.session.add_worker());
  worker.reset();
  EXPECT_TRUE(!small.open_session() && leader.session.add_worker());
  ASSERT_TRUE(leader.commit());
  EXPECT_TRUE(small.open_session());
}

class Restart : public SsiTest {
 protected:
  // Transaction 7 writes key 1 under the xids 7 and 9, and prepares.
  static std::string record_of(bool reads) {
    Ssi<int> before;
    T prepared(before, 7);
    if (reads) prepared.read(2);
    prepared.session.add_xid(7);
    prepared.session.add_xid(9);
    EXPECT_TRUE(prepared.session.wrote(kTable, 1, kNoPage) && prepared.session.validate());
    const std::string record = prepared.session.prepared_record();
    prepared.session.abort();
    return record;
  }

  Ssi<int>::Session recovered = ssi.open_session().value();
};

// A writer would close a write skew. A reader would have the read-only anomaly, if a transaction
// overwrote key 2 and committed before the restart.
TEST_F(Restart, RefusesWhoeverMissesAPreparedTransactionThatHadRead) {
  ASSERT_TRUE(recovered.recover(record_of(true)));
  EXPECT_EQ(recovered.prepared_record(), record_of(true));
  T writer(ssi, 20), reader(ssi, 21, kReadOnly), elsewhere(ssi, 22), overlapping(ssi, 23);
  EXPECT_FALSE(writer.session.missed(7, kTable, 1));
  EXPECT_FALSE(reader.session.is_safe() || reader.session.missed(9, kTable, 1));
  EXPECT_EQ(reader.cause(), FailureCause::kInDoubt);
  EXPECT_EQ(reader.why(), "21 -k1-> 7");
  EXPECT_TRUE(elsewhere.write(2) && elsewhere.commit());
  EXPECT_FALSE(ssi.open_session()->begin_deferrable(1ms, [] { return 0; }));

  recovered.commit();
  EXPECT_FALSE(overlapping.session.missed(7, kTable, 1));
  for (T* each : {&writer, &reader, &overlapping}) each->session.abort();
  EXPECT_TRUE(T(ssi, 24, kReadOnly).session.is_safe());
  EXPECT_EQ(ssi.sweep(), 0U);
}

TEST_F(Restart, LetsOthersPassAPreparedTransactionThatOnlyWrote) {
  ASSERT_TRUE(recovered.recover(record_of(false)));
  T later(ssi, 20);
  EXPECT_TRUE(later.session.missed(9, kTable, 1) && later.write(2) && later.commit());
  recovered.commit();
}

TEST_F(Restart, TakesATransactionWithoutARecordAtItsWorstUntilItAborts) {
  recovered.recover_in_doubt(std::vector<std::uint64_t>{7, 9});
  EXPECT_FALSE(T(ssi, 20).session.missed(9, kTable, 1));
  recovered.abort();
  EXPECT_TRUE(T(ssi, 21).session.missed(9, kTable, 1));
  EXPECT_EQ(misuse_of([&] { return recovered.recover(record_of(true)); }),
            "recover: a transaction has begun on this Ssi");
}

TEST_F(Restart, RefusesARecordThatRepeatsAnXidAndChangesNothing) {
  using Xids = std::vector<std::uint64_t>;
  const auto listing = [](const Xids& xids) {
    return internal::PreparedRecord{1, true, xids}.to_bytes();
  };
  const Failure twice(Error::kBadRecord, "xid 9 is recovered twice");
  EXPECT_EQ(error_of(recovered.recover(listing({9, 9}))), twice);
  ASSERT_TRUE(recovered.recover(record_of(true)));
  auto second = ssi.open_session().value();
  EXPECT_EQ(error_of(second.recover(record_of(true))).first, Error::kBadRecord);
  EXPECT_EQ(error_of(second.recover(listing({8, 9}))), twice);
  EXPECT_EQ(misuse_of([&] { second.recover_in_doubt(Xids{8, 9}); }),
            "recover_in_doubt: xid 9 is recovered twice");
  ASSERT_TRUE(second.recover(listing({8})));
  second.abort();
  EXPECT_FALSE(T(ssi, 20).session.missed(9, kTable, 1));
  recovered.commit();
  EXPECT_TRUE(T(ssi, 21, kReadOnly).session.is_safe());
  EXPECT_EQ(ssi.sweep(), 0U);
}

// Every later release must read these bytes.
TEST_F(Restart, ReadsARecordOfVersionOne) {
  const std::string stored = record_of(true);
  ASSERT_EQ(absl::BytesToHexString(stored),
            "6d766363505245500100000000000000070000000000000001000000000000000200000000000000"
            "07000000000000000900000000000000be2ca49debac32f4");
  ASSERT_TRUE(recovered.recover(stored));
  EXPECT_EQ(std::vector(recovered.xids().begin(), recovered.xids().end()),
            (std::vector<std::uint64_t>{7, 9}));
  recovered.abort();
}

TEST_F(Restart, ReportsEveryDamagedRecord) {
  const std::string record = record_of(true);
  for (std::size_t bit = 0; bit < 8 * record.size(); ++bit) {
    std::string damaged = record;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ 1 << bit % 8);
    EXPECT_EQ(error_of(recovered.recover(damaged)).first,
              bit / 64 == 1 ? Error::kWrongVersion : Error::kBadRecord);
    EXPECT_EQ(error_of(recovered.recover(record.substr(0, bit / 8))).first, Error::kBadRecord);
  }
  EXPECT_EQ(error_of(recovered.recover(record + "\n")).second,
            "the bytes are no prepared transaction's record: its length of 65 bytes is wrong");
  ASSERT_TRUE(recovered.recover(record));
  recovered.abort();
}

}  // namespace
}  // namespace mvcckit::handover_test

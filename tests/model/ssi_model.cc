// SSI, under an engine that has no latches.

#include <array>
#include <bit>
#include <optional>

#include "mvcckit/ssi.h"
#include "tests/model/checker.h"

namespace model::ssi_model {
namespace {

using Word = mvcckit::AtomicU64<Policy>;
using Ssi = mvcckit::Ssi<unsigned, Policy>;

constexpr mvcckit::RelationId kTable{1};

enum class Clock { kOwn, kTables };

// As much of a table as SSI needs for a clock.
struct Commits {
  struct Moment {
    std::uint64_t rank;
  };

  const Commits& core() const { return *this; }
  Moment now() const { return {static_cast<std::uint64_t>(std::popcount(bits.load()))}; }
  static std::uint64_t identity() { return 1; }

  Word bits;
};

// Transaction n has xid n, and may write key n. A snapshot has a bit for each that had committed.
class Engine : public Execution {
  Commits committed_;

 protected:
  explicit Engine(Clock clock = Clock::kOwn)
      : ssi_({.max_holders = 4,
              .memory_budget = 0,
              .table = clock == Clock::kTables ? &committed_ : nullptr}) {}

  class Transaction {
   public:
    Transaction(Engine& engine, unsigned id, bool read_only = false,
                std::memory_order order = std::memory_order_seq_cst)
        : session(engine.ssi_.open_session().value()),
          engine_(engine),
          id_(id),
          snapshot_(
              session.begin({id, read_only}, [&] { return engine.committed_.bits.load(order); })) {}

    // It has yet to begin, on the exporter's snapshot.
    Transaction(const Transaction& exporter, unsigned id)
        : session(exporter.engine_.ssi_.open_session().value()),
          engine_(exporter.engine_),
          id_(id),
          snapshot_(exporter.snapshot_) {}

    bool sees(unsigned key) const { return (snapshot_ >> key & 1) != 0; }

    // The key must be locked.
    bool fetch(unsigned key) {
      return engine_.written_.at(key).load() == 0 || sees(key) ||
             session.missed(std::uint64_t{key}, kTable, key);
    }

    bool read(unsigned key) { return session.lock_tuple(kTable, key), fetch(key); }

    bool write(bool probe_first = false) {
      session.add_xid(std::uint64_t{id_});
      if (probe_first && !session.wrote(kTable, id_, mvcckit::kNoPage)) return false;
      engine_.written_.at(id_).store(1);
      return probe_first || session.wrote(kTable, id_, mvcckit::kNoPage);
    }

    bool commit() { return session.validate() && (finish(), true); }

    void finish() {
      if (!session.xids().empty()) engine_.committed_.bits.fetch_add(1U << id_);
      session.commit();
    }

    Ssi::Session session;

   private:
    Engine& engine_;
    unsigned id_;
    std::uint64_t snapshot_;
  };

  Ssi ssi_;

 private:
  std::array<Word, 4> written_;
};

enum class Skew { kTuple, kEmptyRange, kSwept, kProbeFirst };

// Each reads what the other writes. One commits without seeing the other, and only one.
template <Skew kSkew, Clock kClock = Clock::kOwn>
struct WriteSkew : Engine {
  static constexpr unsigned kThreads = 2;
  WriteSkew() : Engine(kClock) {}

  void thread(unsigned me) override {
    const unsigned other = 1 - me;
    {
      // Only SSI's clock keeps this snapshot from being stale.
      Transaction transaction(*this, me, false, std::memory_order_acquire);
      kSkew == Skew::kEmptyRange ? transaction.session.lock_range(kTable, {other, other + 1})
                                 : void(transaction.session.lock_tuple(kTable, other));
      const bool committed = transaction.fetch(other) &&
                             transaction.write(kSkew == Skew::kProbeFirst) && transaction.commit();
      blind_commits += committed && !transaction.sees(other);
    }
    if (kSkew == Skew::kSwept) ssi_.sweep();
  }

  void after() override { MODEL_CHECK(blind_commits == 1 && ssi_.sweep() == 0); }

  int blind_commits = 0;
};

// The pivot, 1, reads what 2 writes. Nobody may see 2 and miss 1 if 1 commits without seeing 2.
template <bool kDeclared, Clock kClock>
struct ReadOnlyAnomaly : Engine {
  static constexpr unsigned kThreads = 3;
  ReadOnlyAnomaly() : Engine(kClock) {}

  void thread(unsigned me) override {
    Transaction transaction(*this, me, me == 0 && kDeclared);
    if (me == 2) {
      MODEL_CHECK((transaction.write() && transaction.commit()) || pivot_validating);
    } else if (me == 1) {
      const bool wrote = transaction.read(2) && transaction.write();
      pivot_validating = true;
      pivot_missed = wrote && transaction.commit() && !transaction.sees(2);
    } else {
      reader_between = transaction.read(1) && transaction.read(2) && transaction.commit() &&
                       transaction.sees(2) && !transaction.sees(1);
    }
  }

  void after() override { MODEL_CHECK(!(pivot_missed && reader_between)); }

  bool pivot_validating = false;
  bool pivot_missed = false;
  bool reader_between = false;
};

// The pivot has missed a commit, so no snapshot that lacks the pivot is safe.
struct SafeSnapshot : Engine {
  static constexpr unsigned kThreads = 2;
  SafeSnapshot() {
    Transaction far(*this, 2);
    MODEL_CHECK(pivot.read(2) && far.write() && far.commit() && pivot.write());
  }

  void thread(unsigned me) override {
    if (me == 1) return MODEL_CHECK(pivot.commit());
    Transaction reader(*this, 0, true, std::memory_order_acquire);
    MODEL_CHECK(reader.sees(1) || !reader.session.is_safe());
  }

  Transaction pivot{*this, 1};
};

// The same pivot ends without a commit. If recovery may commit it, nobody may read past it.
template <bool kAborts>
struct PivotInDoubt : SafeSnapshot {
  PivotInDoubt() { MODEL_CHECK(pivot.session.validate()); }

  void thread(unsigned me) override {
    if (me == 1) return kAborts ? pivot.session.abort() : pivot.session.leave_in_doubt();
    Transaction reader(*this, 0, choose(2) == 1);
    MODEL_CHECK(!(reader.read(2) && reader.read(1) && reader.commit()));
  }
};

// A census asks for the oldest transaction that must report its misses, as the pivot commits.
struct CensusBesideAPivot : SafeSnapshot {
  void thread(unsigned me) override {
    if (me == 1) return MODEL_CHECK(pivot.commit());
    MODEL_CHECK(ssi_.serial_times().oldest < began);
  }

  Transaction reader{*this, 0, true};
  std::uint64_t began = ssi_.serial_times().now;
};

// No census may leave out a transaction whose snapshot is older than it.
struct CensusBesideABegin : Engine {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned me) override {
    if (me == 0) return session.begin({}, [&] { is_earlier = has_passed.load() == 0; });
    has_passed.store(1);
    times = ssi_.serial_times();
  }

  void after() override { MODEL_CHECK(!is_earlier || times.oldest < times.now); }

  Ssi::Session session = ssi_.open_session().value();
  Word has_passed;
  bool is_earlier = false;
  mvcckit::internal::SerialTimes times{};
};

// The pivot has validated, and finishes at any time. The far side then pins it. Nobody may see the
// far side and miss the pivot.
template <Clock kClock>
struct PinBesideAFinish : Engine {
  static constexpr unsigned kThreads = 3;
  PinBesideAFinish() : Engine(kClock) {
    MODEL_CHECK(pivot.read(2) && pivot.write() && pivot.session.validate() && far.write());
  }

  void thread(unsigned me) override {
    if (me == 1) return pivot.finish();
    if (me == 2) return MODEL_CHECK(far.commit());
    Transaction reader(*this, 0);
    const bool commits = reader.read(1) && reader.read(2) && reader.commit();
    MODEL_CHECK(!(commits && reader.sees(2) && !reader.sees(1)));
  }

  Transaction pivot{*this, 1};
  Transaction far{*this, 2};
};

// A cycle of four: the reader misses the pivot, which precedes the pinner, which precedes the far
// side, which the reader sees. Only a pin before the far side would let all of them commit.
class CycleOfFour : public Engine {
 protected:
  CycleOfFour() { MODEL_CHECK(pivot.read(2) && pivot.write() && pinner.read(3) && far.write()); }

  void after() override {
    has_reader_passed &= reader->sees(1) || reader->read(1);
    MODEL_CHECK(
        !(has_pinner_committed && has_reader_passed && !reader->sees(1) && reader->commit()));
  }

  void commit_far_side_and_begin_reader() {
    ssi_.serial_times();  // A tick, which leaves room for a place before the far side.
    MODEL_CHECK(far.commit());
    reader.emplace(*this, 0, /*read_only=*/true);
  }

  Transaction pivot{*this, 1};
  Transaction pinner{*this, 2};
  Transaction far{*this, 3};
  std::optional<Transaction> reader;
  bool has_reader_passed = true;
  bool has_pinner_committed = false;
};

// The pinner reads the clock, and pins only after the reader has missed the pivot or the pivot has
// committed.
template <bool kMissesFirst>
struct LatePin : CycleOfFour {
  static constexpr unsigned kThreads = 2;
  LatePin() { MODEL_CHECK(pivot.session.validate() && pinner.write()); }

  void thread(unsigned me) override {
    if (me == 0) return void(has_pinner_committed = pinner.commit());
    commit_far_side_and_begin_reader();
    kMissesFirst ? void(has_reader_passed = reader->read(1)) : pivot.finish();
  }

  void after() override {
    if (kMissesFirst) pivot.finish();
    CycleOfFour::after();
  }
};

// The reader misses the pivot after that has read the clock, and before it has validated.
struct PinAfterAnEarlyMiss : CycleOfFour {
  static constexpr unsigned kThreads = 2;
  PinAfterAnEarlyMiss() {
    MODEL_CHECK(Transaction(*this, 0).read(1));
  }  // So that it is not the first.

  void thread(unsigned me) override {
    if (me == 0) return MODEL_CHECK(pivot.session.validate());
    commit_far_side_and_begin_reader();
    has_reader_passed = reader->read(1);
  }

  void after() override {
    has_pinner_committed = pinner.write() && pinner.commit();
    pivot.finish();
    CycleOfFour::after();
  }
};

// The pivot has missed a commit, and validates as a reader that has seen that commit misses it. On
// SSI's own clock, another reader has missed it first.
template <Clock kClock>
struct MissBesideAValidation : Engine {
  static constexpr unsigned kThreads = 2;
  MissBesideAValidation() : Engine(kClock) {
    Transaction far(*this, 2);
    MODEL_CHECK(pivot.read(2) && far.write() && far.commit() && pivot.write());
    if (kClock == Clock::kOwn) MODEL_CHECK(Transaction(*this, 3).read(1));
  }

  void thread(unsigned me) override {
    if (me == 1) return void(commits += pivot.commit());
    Transaction reader(*this, 0, choose(2) == 1);
    const bool has_committed = reader.read(1) && reader.commit();
    commits += has_committed && !reader.sees(1);
  }

  void after() override { MODEL_CHECK(commits < 2); }

  Transaction pivot{*this, 1};
  int commits = 0;
};

// Each has read what the other has written, and both validate at once.
template <Clock kClock>
struct TwoValidations : Engine {
  static constexpr unsigned kThreads = 2;
  TwoValidations() : Engine(kClock) {
    MODEL_CHECK(both[0].read(1) && both[0].write() && both[1].read(0) && both[1].write());
  }

  void thread(unsigned me) override { commits += both.at(me).commit(); }
  void after() override { MODEL_CHECK(commits == 1); }

  std::array<Transaction, 2> both{{{*this, 0}, {*this, 1}}};
  int commits = 0;
};

// Each reads what the next writes.
template <Clock kClock>
struct RingOfThree : Engine {
  static constexpr unsigned kThreads = 3;
  RingOfThree() : Engine(kClock) {}

  void thread(unsigned me) override {
    const unsigned next = (me + 1) % 3;
    Transaction transaction(*this, me);
    const bool committed = transaction.read(next) && transaction.write() && transaction.commit();
    blind_commits += committed && !transaction.sees(next);
  }

  void after() override { MODEL_CHECK(blind_commits < 3 && blind_commits > 0); }

  int blind_commits = 0;
};

// The importer joins in a slot that a scan has passed, and the exporter leaves one that it has not.
// The importer has a write skew with 2, which only 2's remnant and place can show.
struct ImportBesideASweep : Engine {
  static constexpr unsigned kThreads = 2;
  ImportBesideASweep() {
    placeholder.reset();
    importer.emplace(exporter, 1);
    Transaction writer(*this, 2);
    MODEL_CHECK(writer.read(1) && writer.write() && writer.commit());
  }

  void thread(unsigned me) override {
    if (me == 1) return void(ssi_.sweep());
    MODEL_CHECK(importer->session.begin_at(start).has_value());
    exporter.session.abort();
  }

  void after() override { MODEL_CHECK(importer->read(2) && !importer->write()); }

  std::optional<Ssi::Session> placeholder = ssi_.open_session();
  Transaction exporter{*this, 0};
  Ssi::Start start = exporter.session.export_start();
  std::optional<Transaction> importer;
};

// The exporter may end first, and its remnants be forgotten.
struct ImportBesideAnEnd : ImportBesideASweep {
  void thread(unsigned me) override {
    if (me == 0) return void(has_begun = importer->session.begin_at(start).has_value());
    exporter.session.abort();
    has_forgotten = ssi_.sweep() == 0;
  }

  void after() override { MODEL_CHECK(!(has_begun && has_forgotten)); }

  bool has_begun = false;
  bool has_forgotten = false;
};

// The first race, with a reader's scan. The importer can still become a pivot before its snapshot.
struct ImportBesideASafetyScan : Engine {
  static constexpr unsigned kThreads = 2;
  ImportBesideASafetyScan() {
    placeholder.reset();
    importer.emplace(exporter, 1);
  }

  void thread(unsigned me) override {
    if (me == 1) return MODEL_CHECK(!Transaction(*this, 2, true).session.is_safe());
    MODEL_CHECK(importer->session.begin_at(start).has_value());
    exporter.session.abort();
  }

  std::optional<Ssi::Session> placeholder = ssi_.open_session();
  Transaction exporter{*this, 0};
  Ssi::Start start = exporter.session.export_start();
  std::optional<Transaction> importer;
};

// 1 writes what 0 has read, and misses a subxid of 0 as that rolls back. Both commit, unless 1 also
// misses the write that 0 keeps.
template <bool kMissesKeptWrite>
struct Rollback : Engine {
  static constexpr unsigned kThreads = 2;
  Rollback() {
    MODEL_CHECK(first.read(1) && first.write() && second.write());
    first.session.add_xid(9);
  }

  void thread(unsigned me) override {
    if (me == 0) return first.session.roll_back_to(9);
    MODEL_CHECK(second.session.missed(9, kTable, 9) && (!kMissesKeptWrite || second.read(0)));
    MODEL_CHECK(second.commit());
  }

  void after() override { MODEL_CHECK(first.commit() == !kMissesKeptWrite); }

  Transaction first{*this, 0};
  Transaction second{*this, 1};
};

const bool added =
    add<WriteSkew<Skew::kTuple>>("ssi: write skew", {bounded(1), random(10000)}) &&
    add<WriteSkew<Skew::kEmptyRange>>("ssi: write skew on an empty range",
                                      {bounded(1), random(10000)}) &&
    add<WriteSkew<Skew::kTuple, Clock::kTables>>("ssi: write skew on a table's clock",
                                                 {bounded(1), random(10000)}) &&
    add<WriteSkew<Skew::kSwept>>("ssi: write skew and sweeps", {bounded(1), random(20000)}) &&
    add<WriteSkew<Skew::kProbeFirst>>("wrong ssi: probe before the write can be found",
                                      {random(10000)}, Expect::kCaught) &&
    add<SafeSnapshot>("ssi: a safe snapshot beside a pivot", {bounded(2)}) &&
    add<PivotInDoubt<false>>("ssi: a pivot is left in doubt", {bounded(1), random(10000)}) &&
    add<PivotInDoubt<true>>("wrong ssi: a pivot in doubt is aborted", {bounded(2)},
                            Expect::kCaught) &&
    add<CensusBesideAPivot>("ssi: a census beside a pivot", {bounded(2)}) &&
    add<CensusBesideABegin>("ssi: a census beside a begin", {bounded(3)}) &&
    add<ReadOnlyAnomaly<false, Clock::kOwn>>("ssi: the read-only anomaly", {random(10000)}) &&
    add<ReadOnlyAnomaly<true, Clock::kOwn>>("ssi: the same, declared read-only", {random(10000)}) &&
    add<ReadOnlyAnomaly<true, Clock::kTables>>("ssi: the same, on a table's clock",
                                               {random(10000)}) &&
    add<RingOfThree<Clock::kOwn>>("ssi: a ring of three", {random(10000)}) &&
    add<RingOfThree<Clock::kTables>>("ssi: a ring on a table's clock", {random(10000)}) &&
    add<PinBesideAFinish<Clock::kOwn>>("ssi: a pin beside a finish", {random(20000)}) &&
    add<PinBesideAFinish<Clock::kTables>>("ssi: a pin on a table's clock", {random(20000)}) &&
    add<LatePin<true>>("ssi: a late pin beside a miss", {bounded(1)}) &&
    add<LatePin<false>>("ssi: a late pin beside a commit", {bounded(2)}) &&
    add<PinAfterAnEarlyMiss>("ssi: a pin after an early miss", {bounded(1)}) &&
    add<MissBesideAValidation<Clock::kOwn>>("ssi: a miss beside a validation",
                                            {bounded(1), random(10000)}) &&
    add<MissBesideAValidation<Clock::kTables>>("ssi: a miss on a table's clock",
                                               {bounded(1), random(10000)}) &&
    add<TwoValidations<Clock::kOwn>>("ssi: two validations at once", {bounded(2), random(10000)}) &&
    add<TwoValidations<Clock::kTables>>("ssi: two on a table's clock",
                                        {bounded(1), random(10000)}) &&
    add<ImportBesideASweep>("ssi: an import beside a sweep", {bounded(2)}) &&
    add<ImportBesideAnEnd>("ssi: an import as the exporter ends", {bounded(2)}) &&
    add<ImportBesideASafetyScan>("ssi: an import beside a reader's scan", {bounded(2)}) &&
    add<Rollback<false>>("ssi: a miss as its subxid rolls back", {bounded(3)}) &&
    add<Rollback<true>>("ssi: the same, and a miss that stands", {bounded(3)});

}  // namespace
}  // namespace model::ssi_model

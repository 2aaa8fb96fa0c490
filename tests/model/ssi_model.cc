// SSI, under an engine that has no latches.

#include <array>
#include <optional>

#include "mvcckit/ssi.h"
#include "tests/model/checker.h"

namespace model::ssi_model {
namespace {

using Word = mvcckit::AtomicU64<Policy>;
using Ssi = mvcckit::Ssi<unsigned, Policy, Lock>;

constexpr mvcckit::RelationId kTable{1};

// Transaction n has xid n, and may write key n. A snapshot has a bit for each that had committed.
class Engine : public Execution {
 protected:
  explicit Engine(std::size_t budget = 1 << 20)
      : ssi_({.max_holders = 3, .partitions = 1, .memory_budget = budget}) {}

  class Transaction {
   public:
    Transaction(Engine& engine, unsigned id, bool read_only = false,
                std::memory_order order = std::memory_order_seq_cst)
        : session(engine.ssi_.open_session().value()),
          engine_(engine),
          id_(id),
          snapshot_(session.begin({id, read_only}, [&] { return engine.committed_.load(order); })) {
    }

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

    bool commit() {
      if (!session.validate()) return false;
      engine_.committed_.fetch_add(1U << id_);
      session.commit();
      return true;
    }

    Ssi::Session session;

   private:
    Engine& engine_;
    unsigned id_;
    std::uint64_t snapshot_;
  };

  Ssi ssi_;

 private:
  Word committed_;
  std::array<Word, 3> written_;
};

enum class Skew { kTuple, kEmptyRange, kNoBudget, kSwept, kProbeFirst };

// Each reads what the other writes. One commits without seeing the other, and only one.
template <Skew kSkew>
struct WriteSkew : Engine {
  static constexpr unsigned kThreads = 2;
  WriteSkew() : Engine(kSkew == Skew::kNoBudget ? 0 : 1 << 20) {}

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
template <bool kDeclared>
struct ReadOnlyAnomaly : Engine {
  static constexpr unsigned kThreads = 3;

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

// A reader finds its own snapshot unsafe as it begins. No census may leave it out.
struct CensusBesideAnUnsafeBegin : Execution {
  static constexpr unsigned kThreads = 2;
  CensusBesideAnUnsafeBegin() { clock.open(0); }

  void thread(unsigned me) override {
    if (me == 1) {
      clock.tick();
      oldest = clock.unsafe_horizon();
      return;
    }
    early = clock.enter(0, /*read_only=*/true);
    clock.mark_unsafe(0);
    clock.entered(0);
  }

  void after() override { MODEL_CHECK(oldest <= early); }

  mvcckit::internal::SerialClock<Policy> clock{1};
  std::uint64_t early = 0;
  std::uint64_t oldest = 0;
};

// Each reads what the next writes.
template <std::size_t kBudget>
struct RingOfThree : Engine {
  static constexpr unsigned kThreads = 3;
  RingOfThree() : Engine(kBudget) {}

  void thread(unsigned me) override {
    const unsigned next = (me + 1) % 3;
    Transaction transaction(*this, me);
    const bool committed = transaction.read(next) && transaction.write() && transaction.commit();
    blind_commits += committed && !transaction.sees(next);
  }

  void after() override { MODEL_CHECK(blind_commits < 3 && (blind_commits > 0 || kBudget == 0)); }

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

// The same race, with a reader's scan. The importer can still become a pivot before its snapshot.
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
    add<WriteSkew<Skew::kTuple>>("ssi: write skew", {bounded(2)}) &&
    add<WriteSkew<Skew::kEmptyRange>>("ssi: write skew on an empty range", {bounded(2)}) &&
    add<WriteSkew<Skew::kNoBudget>>("ssi: write skew with no memory",
                                    {bounded(1), random(10000)}) &&
    add<WriteSkew<Skew::kSwept>>("ssi: write skew and sweeps", {bounded(1), random(20000)}) &&
    add<WriteSkew<Skew::kProbeFirst>>("wrong ssi: probe before the write can be found",
                                      {bounded(2)}, Expect::kCaught) &&
    add<SafeSnapshot>("ssi: a safe snapshot beside a pivot", {bounded(2)}) &&
    add<PivotInDoubt<false>>("ssi: a pivot is left in doubt", {bounded(2)}) &&
    add<PivotInDoubt<true>>("wrong ssi: a pivot in doubt is aborted", {bounded(2)},
                            Expect::kCaught) &&
    add<CensusBesideAPivot>("ssi: a census beside a pivot", {bounded(2)}) &&
    add<CensusBesideAnUnsafeBegin>("ssi: a census beside an unsafe begin", {bounded(3)}) &&
    add<ReadOnlyAnomaly<false>>("ssi: the read-only anomaly", {random(30000)}) &&
    add<ReadOnlyAnomaly<true>>("ssi: the same, declared read-only", {random(30000)}) &&
    add<RingOfThree<1 << 20>>("ssi: a ring of three", {random(30000)}) &&
    add<RingOfThree<0>>("ssi: the same, with deadlines for edges", {random(10000)}) &&
    add<ImportBesideASweep>("ssi: an import beside a sweep", {bounded(2)}) &&
    add<ImportBesideASafetyScan>("ssi: an import beside a reader's scan", {bounded(2)}) &&
    add<Rollback<false>>("ssi: a miss as its subxid rolls back", {bounded(3)}) &&
    add<Rollback<true>>("ssi: the same, and a miss that stands", {bounded(3)});

}  // namespace
}  // namespace model::ssi_model

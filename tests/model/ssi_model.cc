// SSI and its locks, under an engine that has no latches.

#include <array>
#include <optional>

#include "mvcckit/predicate_locks.h"
#include "mvcckit/ssi.h"
#include "tests/model/checker.h"

namespace model {
namespace {

using mvcckit::PageId;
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

// Each reads what the next writes.
struct RingOfThree : Engine {
  static constexpr unsigned kThreads = 3;

  void thread(unsigned me) override {
    const unsigned next = (me + 1) % 3;
    Transaction transaction(*this, me);
    const bool committed = transaction.read(next) && transaction.write() && transaction.commit();
    blind_commits += committed && !transaction.sees(next);
  }

  void after() override { MODEL_CHECK(blind_commits == 1 || blind_commits == 2); }

  int blind_commits = 0;
};

class LockModel : public Execution {
 protected:
  bool is_locked(unsigned key, PageId page) {
    bool found = false;
    locks_.probe(kTable, key, page, 0, [&](const mvcckit::FoundLock&) { found = true; });
    return found;
  }

  using Locks = mvcckit::PredicateLocks<unsigned, Policy, Lock>;
  Locks locks_{{.max_holders = 1, .partitions = 1, .max_tuples_per_page = 1}};
  Locks::Holder holder_ = locks_.open_holder().value();
};

// A tuple's lock becomes a page's, a relation's and a stamp.
struct Promotion : LockModel {
  static constexpr unsigned kThreads = 2;
  Promotion() { holder_.lock_tuple(kTable, 1, PageId{1}); }

  void thread(unsigned me) override {
    if (me == 1) return MODEL_CHECK(is_locked(1, PageId{1}));
    holder_.lock_tuple(kTable, 2, PageId{1});
    holder_.lock_relation(kTable);
    holder_.retire(5, 0);
  }
};

struct SplitAsTheHolderRetires : LockModel {
  static constexpr unsigned kThreads = 2;
  SplitAsTheHolderRetires() { holder_.lock_page(kTable, PageId{1}); }

  void thread(unsigned me) override {
    if (me == 0) return holder_.retire(5, 0);
    locks_.split_page(kTable, PageId{1}, PageId{2});
    locks_.split_page(kTable, PageId{2}, PageId{3});
    MODEL_CHECK(is_locked(1, PageId{3}));
  }

  void after() override {
    locks_.forget_up_to(5);
    MODEL_CHECK(locks_.sweep() == 0);
  }
};

const bool added =
    add<Promotion>("locks: a probe during promotion", {bounded(3)}) &&
    add<SplitAsTheHolderRetires>("locks: splits as the holder retires", {bounded(3)}) &&
    add<WriteSkew<Skew::kTuple>>("ssi: write skew", {bounded(2)}) &&
    add<WriteSkew<Skew::kEmptyRange>>("ssi: write skew on an empty range", {bounded(2)}) &&
    add<WriteSkew<Skew::kNoBudget>>("ssi: write skew with no memory", {bounded(2)}) &&
    add<WriteSkew<Skew::kSwept>>("ssi: write skew and sweeps", {bounded(1), random(20000)}) &&
    add<WriteSkew<Skew::kProbeFirst>>("wrong ssi: probe before the write can be found",
                                      {bounded(2)}, Expect::kCaught) &&
    add<SafeSnapshot>("ssi: a safe snapshot beside a pivot", {bounded(2)}) &&
    add<ReadOnlyAnomaly<false>>("ssi: the read-only anomaly", {random(30000)}) &&
    add<ReadOnlyAnomaly<true>>("ssi: the same, declared read-only", {random(30000)}) &&
    add<RingOfThree>("ssi: a ring of three", {random(30000)});

}  // namespace
}  // namespace model

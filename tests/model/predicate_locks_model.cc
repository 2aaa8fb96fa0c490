// Predicate locks that get coarser or are copied while a writer looks for them.

#include "mvcckit/predicate_locks.h"
#include "tests/model/checker.h"

namespace model::predicate_locks_model {
namespace {

using mvcckit::kNoPage;
using mvcckit::PageId;

constexpr mvcckit::RelationId kTable{1};

class LockModel : public Execution {
 protected:
  explicit LockModel(std::size_t budget = 1 << 20)
      : locks_({.max_holders = 2,
                .partitions = 2,
                .max_tuples_per_page = 1,
                .memory_budget = budget}) {}

  bool is_locked(unsigned key, PageId page) {
    bool found = false;
    locks_.probe(kTable, key, page, 0, [&](const mvcckit::FoundLock&) { found = true; });
    return found;
  }

  using Locks = mvcckit::PredicateLocks<unsigned, Policy, Lock>;
  Locks locks_;
  Locks::Holder holder_ = locks_.open_holder().value();
};

// A tuple's lock becomes a page's, a relation's and a remnant.
template <PageId kNamed>
struct Promotion : LockModel {
  static constexpr unsigned kThreads = 2;
  Promotion() { holder_.lock_tuple(kTable, 1, PageId{1}); }

  void thread(unsigned me) override {
    if (me == 1) return MODEL_CHECK(is_locked(1, kNamed));
    holder_.lock_tuple(kTable, 2, PageId{1});
    holder_.lock_relation(kTable);
    holder_.retire(5, 0);
  }
};

// A split takes its locks in the order of their addresses, which differs between executions. So a
// systematic search could not replay one.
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

// Without latches, the writer meets a relation's first range, or the reader finds the write.
struct FirstRange : LockModel {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned me) override {
    if (me == 0) {
      holder_.lock_range(kTable, {1, 3});
      is_found |= row.load() != 0;
    } else {
      row.store(1);
      is_found |= is_locked(1, kNoPage);
    }
  }

  void after() override { MODEL_CHECK(is_found); }

  mvcckit::AtomicU64<Policy> row;
  bool is_found = false;
};

// A range becomes one with longer ranges, at depths that were not in use.
struct RangesMerge : LockModel {
  static constexpr unsigned kThreads = 2;
  RangesMerge() { holder_.lock_range(kTable, {1, 3}); }

  void thread(unsigned me) override {
    if (me == 1) return MODEL_CHECK(is_locked(1, kNoPage));
    holder_.lock_range(kTable, {3, 300});
    holder_.lock_range(kTable, {.low = 300});
    holder_.retire(5, 0);
  }
};

// The other holder needs memory, and takes it from this one as that adds a lock and retires.
struct Relief : LockModel {
  static constexpr unsigned kThreads = 3;
  Relief() : LockModel(kBudget) {
    for (unsigned key = 0; key < kKeys; ++key) holder_.lock_tuple(kTable, key);
    MODEL_CHECK(locks_.counters().budget_promotions == 0);
  }

  void thread(unsigned me) override {
    if (me == 0) return MODEL_CHECK(is_locked(1, kNoPage));
    if (me == 1) {
      holder_.lock_tuple(kTable, 999);
      return holder_.retire(5, 0);
    }
    other_.lock_relation(mvcckit::RelationId{2});
  }

  void after() override {
    MODEL_CHECK(is_locked(1, kNoPage) && is_locked(999, kNoPage));
    other_.release();
    locks_.forget_up_to(5);
    MODEL_CHECK(locks_.sweep() == 0);
  }

  static constexpr std::size_t kBudget = 1500;
  static constexpr unsigned kKeys = 7;
  Locks::Holder other_ = locks_.open_holder().value();
};

const bool added =
    add<Promotion<PageId{1}>>("locks: a probe during promotion", {bounded(3)}) &&
    add<Promotion<kNoPage>>("locks: the same, without a page", {bounded(2)}) &&
    add<SplitAsTheHolderRetires>("locks: splits as the holder retires", {random(20000)}) &&
    add<FirstRange>("locks: a write beside the first range", {bounded(3)}) &&
    add<RangesMerge>("locks: a probe as ranges merge", {bounded(3)}) &&
    add<Relief>("locks: one holder coarsens another", {bounded(1), random(10000)});

}  // namespace
}  // namespace model::predicate_locks_model

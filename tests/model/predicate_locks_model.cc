// Predicate locks that retire, spill, merge or are copied while a writer looks for them.

#include <algorithm>

#include "mvcckit/predicate_locks.h"
#include "tests/model/checker.h"

namespace model::predicate_locks_model {
namespace {

using mvcckit::kNoPage;
using mvcckit::PageId;

constexpr mvcckit::RelationId kTable{1};

// The table is one root with eight leaves, each of seven ways.
class LockModel : public Execution {
 protected:
  using Locks = mvcckit::PredicateLocks<unsigned, Policy>;

  // Whether a write meets a holder, or a remnant from `time` on.
  bool is_locked(unsigned key, PageId page = kNoPage, std::uint64_t time = 1) {
    bool found = false;
    locks_.probe(kTable, key, page, time - 1, [&](const mvcckit::FoundLock&) { found = true; });
    return found;
  }

  // The other holder locks so many keys, from 100 on.
  void fill(unsigned count) {
    for (unsigned key = 0; key < count; ++key) other_.lock_tuple(kTable, 100 + key);
  }

  Locks locks_{{.max_holders = 2, .max_tuples_per_page = 1, .memory_budget = 0}};
  Locks::Holder holder_ = locks_.open_holder().value();
  Locks::Holder other_ = locks_.open_holder().value();
};

// A tuple is locked through its page alone, which becomes a remnant.
template <PageId kNamed>
struct Promotion : LockModel {
  static constexpr unsigned kThreads = 2;
  Promotion() {
    for (const unsigned key : {2U, 1U}) holder_.lock_tuple(kTable, key, PageId{1});
  }

  void thread(unsigned me) override {
    if (me == 1) return MODEL_CHECK(is_locked(1, kNamed, 5));
    holder_.retire(5, 0);
    holder_.lock_page(kTable, PageId{2});
    holder_.release();
  }
};

struct SplitAsTheHolderRetires : LockModel {
  static constexpr unsigned kThreads = 2;
  SplitAsTheHolderRetires() { holder_.lock_page(kTable, PageId{1}); }

  void thread(unsigned me) override {
    if (me == 0) return holder_.retire(5, 0);
    locks_.split_page(kTable, PageId{1}, PageId{2});
    locks_.split_page(kTable, PageId{2}, PageId{3});
    MODEL_CHECK(is_locked(1, PageId{3}, 5));
  }

  void after() override {
    MODEL_CHECK(is_locked(1, PageId{3}, 5));
    locks_.forget_up_to(5);
    MODEL_CHECK(locks_.sweep() == 0);
  }
};

// Without latches, the writer meets the lock or the reader finds the write. The root may be full,
// and the lock may be a relation's first range.
template <unsigned kOthers, bool kIsRange>
struct LockBesideAWrite : LockModel {
  static constexpr unsigned kThreads = 2;
  LockBesideAWrite() { fill(kOthers); }

  void thread(unsigned me) override {
    if (me == 0) {
      kIsRange ? holder_.lock_range(kTable, {1, 3}) : void(holder_.lock_tuple(kTable, 1));
      is_found |= row.load() != 0;
    } else {
      row.store(1);
      is_found |= is_locked(1);
    }
  }

  void after() override { MODEL_CHECK(is_found); }

  mvcckit::AtomicU64<Policy> row;
  bool is_found = false;
};

// A search finds a leaf empty and closes its gate, as a lock goes there.
struct GateCloses : LockModel {
  static constexpr unsigned kThreads = 2;
  GateCloses() {
    fill(7);
    holder_.lock_tuple(kTable, 1);
    holder_.release();
  }

  void thread(unsigned me) override {
    me == 0 ? void(holder_.lock_tuple(kTable, 1)) : void(is_locked(1));
  }
  void after() override { MODEL_CHECK(is_locked(1)); }
};

// The latest remnant is in the lower or the higher of two ways, which merge as a search passes. A
// holder tries way 1 first, and way 0 last.
template <unsigned kLatest>
struct MergeBesideASearch : LockModel {
  static constexpr unsigned kThreads = 2;
  MergeBesideASearch() {
    for (unsigned count = 1; count <= 7; ++count) {
      holder_.lock_tuple(kTable, 1);
      holder_.retire(count % 7 == kLatest ? 9 : 5, 0);
    }
  }

  void thread(unsigned me) override {
    if (me == 0) return holder_.lock_tuple(kTable, 1), holder_.release();
    std::uint64_t latest = 0;
    locks_.probe(kTable, 1U, kNoPage, 0, [&](const mvcckit::FoundLock& lock) {
      latest = std::max(latest, lock.retired_at);
    });
    MODEL_CHECK(latest == 9);
  }
};

// A range's remnant is the oldest of its leaf, and goes to the floor as a search passes.
struct Eviction : LockModel {
  static constexpr unsigned kThreads = 2;
  Eviction() {
    for (unsigned key = 0; key < 7; ++key) other_.lock_tuple(mvcckit::RelationId{2}, key);
    for (unsigned key = 0; key < 7; ++key) {
      holder_.lock_range(kTable, {key, key + 1});
      holder_.retire(5 + key, 0);
    }
  }

  void thread(unsigned me) override {
    me == 0 ? holder_.lock_range(kTable, {9, 10}) : MODEL_CHECK(is_locked(0, kNoPage, 5));
  }

  void after() override { MODEL_CHECK(locks_.counters().summaries == 1); }
};

const bool added =
    add<Promotion<PageId{1}>>("locks: a probe as a page retires", {bounded(2)}) &&
    add<Promotion<kNoPage>>("locks: the same, without a page", {bounded(2)}) &&
    add<SplitAsTheHolderRetires>("locks: splits as the holder retires", {bounded(2)}) &&
    add<LockBesideAWrite<0, false>>("locks: a write beside a lock", {bounded(2)}) &&
    add<LockBesideAWrite<0, true>>("locks: the same, a first range", {bounded(2)}) &&
    add<LockBesideAWrite<7, false>>("locks: the same, in a leaf", {bounded(2)}) &&
    add<GateCloses>("locks: a gate closes as it opens", {bounded(2)}) &&
    add<MergeBesideASearch<0>>("locks: remnants merge beside a search", {bounded(2)}) &&
    add<MergeBesideASearch<1>>("locks: the same, the later one higher", {bounded(2)}) &&
    add<Eviction>("locks: an eviction beside a search", {bounded(2)});

}  // namespace
}  // namespace model::predicate_locks_model

// Predicate locks and SSI when memory runs out, at each allocation of each call in turn.

#include "mvcckit/ssi.h"

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "mvcckit/predicate_locks.h"
#include "tests/support/heap.h"
#include "tests/support/support.h"

namespace mvcckit::ssi_test {
namespace {

// It has no move, so that whatever shuffles keys about allocates.
struct Key {
  Key(std::uint64_t number) : digits(1, number) {}
  Key(const Key&) = default;
  Key& operator=(const Key&) = default;
  bool operator<(const Key& other) const { return digits < other.digits; }

  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const Key& key) {  // NOLINT(readability-identifier-naming)
    return Hash::combine(std::move(hash), key.digits);
  }

  std::vector<std::uint64_t> digits;
};

constexpr RelationId kTable{1};
constexpr RelationId kIndex{2};
constexpr RelationId kHeir{3};

using Locks = PredicateLocks<Key>;

// Whether a write finds the holder.
bool meets(Locks& locks, const Locks::Holder& holder, RelationId relation, const Key& key,
           PageId page = kNoPage) {
  bool found = false;
  expect_to_need_no_memory([&] {
    locks.probe(relation, key, page, 0,
                [&](const FoundLock& lock) { found |= lock.holder == holder.index(); });
  });
  return found;
}

// The first holder takes many locks, and the others crowd onto a few of them.
void lock_and_release(Shortage& shortage, std::size_t budget, bool repeats) {
  const auto attempt = [&](auto call) {
    if (shortage.survives(call)) return true;
    if (repeats) call();
    return repeats;
  };
  constexpr std::size_t kHolders = 7;
  std::optional<Locks> locks;
  const PredicateLockOptions options{kHolders, 5, 40, budget};
  while (!shortage.survives([&] { locks.emplace(options); })) {
  }
  std::vector<std::optional<Locks::Holder>> holders(kHolders);
  std::vector<std::function<bool()>> promises;
  for (auto& holder : holders) {
    while (!shortage.survives([&] { holder = locks->open_holder(); })) {
    }
    const auto promise = [&](RelationId relation, std::uint64_t key, PageId page) {
      promises.emplace_back(
          [=, &locks, &holder] { return meets(*locks, *holder, relation, key, page); });
    };
    for (std::uint64_t i = 0; i < (&holder == holders.data() ? 48 : 2); ++i) {
      const PageId page{i < 6 ? 0 : i / 2};
      if (attempt([&] { holder->lock_tuple(kTable, i, page); })) promise(kTable, i, page);
      const std::uint64_t low = i * 7 % 40;
      if (i < 12 && attempt([&] { holder->lock_range(kIndex, {low, low + 4}); })) {
        promise(kIndex, low + 3, kNoPage);
      }
    }
    if (attempt([&] { holder->lock_page(kIndex, PageId{1}); }) &&
        attempt([&] { locks->split_page(kIndex, PageId{1}, PageId{2}); })) {
      promise(kIndex, 99, PageId{2});
    }
    if (attempt([&] { holder->lock_relation(RelationId{9}); }) &&
        attempt([&] { locks->drop_relation(RelationId{9}, kHeir); })) {
      promise(kHeir, 99, kNoPage);
    }
  }
  for (const auto& is_kept : promises) EXPECT_TRUE(is_kept());

  expect_to_need_no_memory([&] {
    holders[0]->retire(1, 0);
    holders[1]->release();
    holders.clear();
    locks->forget_up_to(1);
    EXPECT_EQ(locks->sweep(), 0U);
  });
}

TEST(OutOfMemory, LosesNoPredicateLockAndLeavesNoneBehind) {
  for (const std::size_t budget : {std::size_t{1} << 26, std::size_t{1} << 15}) {
    for (const bool repeats : {false, true}) {
      at_each_allocation(100,
                         [&](Shortage& shortage) { lock_and_release(shortage, budget, repeats); });
    }
  }
}

// Each transaction reads every key and writes one, so at most one may commit. The engine is
// careless, and goes on after an exception. `reads_first` decides whether the reader or the writer
// finds a dependency.
void skew(Shortage& shortage, bool reads_first, std::size_t count) {
  Ssi<Key> ssi({.max_holders = count});
  std::vector<std::optional<Ssi<Key>::Session>> sessions(count);
  const auto each = [&](auto step) {
    for (std::size_t me = 0; me < count; ++me) shortage.survives([&] { step(*sessions[me], me); });
  };
  for (auto& session : sessions) {
    while (!shortage.survives([&] { session = ssi.open_session(); })) {
    }
    session->begin({}, [] {});
  }
  // The keys are made beforehand, so that only the library's allocations fail.
  std::vector<Key> keys;
  for (std::uint64_t key = 0; key < count; ++key) keys.emplace_back(key);
  const KeyRange<Key> all{0, count};

  const auto read = [&](auto& session, std::size_t me) {
    me % 2 == 0 ? session.lock_range(kTable, all) : session.lock_relation(kTable);
    for (std::size_t other = 0; other < count && !reads_first; ++other) {
      static_cast<void>(session.missed(std::uint64_t{100} + other, kTable, keys[other]));
    }
  };
  if (reads_first) each(read);
  each([&](auto& session, std::size_t me) { session.add_xid(std::uint64_t{100} + me); });
  each([&](auto& session, std::size_t me) {
    static_cast<void>(session.wrote(kTable, keys[me], kNoPage));
  });
  if (!reads_first) each(read);

  int commits = 0;
  for (auto& session : sessions) {
    bool is_valid = false;
    if (!shortage.survives([&] { is_valid = session->validate(); })) is_valid = session->validate();
    EXPECT_EQ(session->conflict().has_value(), !is_valid);
    commits += is_valid;
    expect_to_need_no_memory([&] { is_valid ? session->commit() : session->abort(); });
  }
  EXPECT_LE(commits, 1);
  EXPECT_TRUE(commits == 1 || (count == 2 && shortage.has_come()));
  expect_to_need_no_memory([&] { EXPECT_EQ(ssi.sweep(), 0U); });

  for (std::uint64_t xid = 1; auto& session : sessions) {
    session->begin({}, [] {});
    session->lock_range(kTable, all);
    session->add_xid(xid++);
    ASSERT_TRUE(session->wrote(kTable, keys[0], kNoPage) && session->validate());
    session->commit();
  }
}

TEST(OutOfMemory, LetsNoWriteSkewCommitAndLeavesSsiUsable) {
  for (const std::size_t count : {2U, 10U}) {
    for (const bool reads_first : {true, false}) {
      at_each_allocation(15, [&](Shortage& shortage) { skew(shortage, reads_first, count); });
    }
  }
}

TEST(OutOfMemory, DoesNotStopASessionWithManyNeighboursFromBeingDestroyed) {
  Ssi<Key> ssi;
  std::vector<Ssi<Key>::Session> sessions;
  for (std::uint64_t xid = 1; xid <= 20; ++xid) {
    auto& session = sessions.emplace_back(ssi.open_session().value());
    session.begin({}, [] {});
    session.lock_range(kTable, {0, 9});
    session.add_xid(xid);
    ASSERT_TRUE(session.wrote(kTable, 1, kNoPage));
  }
  expect_to_need_no_memory([&] { sessions.clear(); });
  EXPECT_EQ(ssi.sweep(), 0U);
}

}  // namespace
}  // namespace mvcckit::ssi_test

// Readers, handles, pins and members that outlive their process, their view or their claim.

#include <pthread.h>
#include <sys/syscall.h>

#include <functional>
#include <memory>
#include <optional>

#include "mvcckit/horizon.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/snapshot_cache.h"
#include "mvcckit/subscriber_registry.h"
#include "tests/support/processes.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

// What `madvise` returns without doing anything, as on a host that cannot wipe a page.
static std::optional<int> idle_madvise;

extern "C" int madvise(void* address, std::size_t bytes, int advice) noexcept {
  if (idle_madvise) return *idle_madvise;
  return static_cast<int>(syscall(SYS_madvise, address, bytes, advice));
}

namespace mvcckit::lifetime_test {
namespace {

using Xid = std::uint64_t;
using Owners = std::vector<Owner>;
using Ring = InvalidationRing<int, 8>;
using Registry = SubscriberRegistry<Ring>;

constexpr Owner kMe{1};

TableOptions small() { return {.max_readers = 2, .max_running = 16}; }

// A snapshot in which one xid runs, and which in a CsnTable looks that xid up in a shared page.
template <class Table>
struct Reading {
  explicit Reading(Table& table) : reader(table.open_reader(kMe).value()) {
    const Xid first = table.begin().value();
    const Xid second = table.begin().value();
    commit_many(table, 80);
    running = table.begin().value();
    commit_many(table, 15);
    snapshot = reader.snapshot();
    table.finish({first, second, running});
  }

  typename Table::Reader reader;
  typename Table::PinnedSnapshot snapshot;
  Xid running = 0;
};

// Whether a child finds that each use is a misuse that names the fork.
bool is_refused_in_a_child(const std::vector<std::function<void()>>& uses) {
  return Child([&] {
           return !std::ranges::all_of(uses, [](const auto& use) {
             return misuse_of(std::cref(use))
                 .ends_with("was used in a child of the process that opened it");
           });
         }).wait() == 0;
}

void destroy_in_a_child(auto&... handles) {
  EXPECT_EQ(Child([&] { return (handles.reset(), ..., 0); }).wait(), 0);
}

TEST(EnginePin, IsLeftAloneByAChild) {
  struct Engine {
    using Snapshot = int;
    const AtomicU64<>& completions() const { return count; }
    static Xid fill(Snapshot& /*snapshot*/) { return 5; }
    AtomicU64<> count;
  } engine;
  struct OwnPin {
    void set(Xid xmin) const { *word = xmin; }
    void clear() const { *word = 0; }
    Xid* word;
  };
  Xid pin = 0;
  SnapshotCache cache(engine, OwnPin{&pin});
  auto handle = cache.snapshot();
  EXPECT_TRUE(is_refused_in_a_child({[&] { static_cast<void>(cache.snapshot()); }}));
  EXPECT_EQ(Child([&] { return handle.reset(), static_cast<int>(pin) - 5; }).wait(), 0);
}

MVCCKIT_TYPED_SUITE(Lifetime, DefaultTables);

TYPED_TEST(Lifetime, AChildReleasesNothingOfItsParents) {
  SharedPart<TypeParam> table(small());
  auto reading = std::make_unique<Reading<TypeParam>>(*table);
  std::optional pin = table->pin_at(50).value();
  destroy_in_a_child(reading, pin);
  commit_many(*table, 3000);
  EXPECT_FALSE(table->open_reader());
  EXPECT_EQ(table->advance_horizon(), 1U);
  EXPECT_FALSE(reading->snapshot->had_finished(reading->running));
  reading.reset();
  EXPECT_EQ(table->advance_horizon(), 50U);
}

TYPED_TEST(Lifetime, AChildUsesOnlyWhatItHasOpened) {
  SharedPart<TypeParam> table({.max_readers = 3, .max_running = 16});
  Reading reading(*table);
  auto pin = table->pin_at(50).value();
  EXPECT_TRUE(is_refused_in_a_child({[&] { static_cast<void>(reading.reader.snapshot()); },
                                     [&] { static_cast<void>(*reading.snapshot); },
                                     [&] { static_cast<void>(pin.move_to(60)); }}));
  EXPECT_EQ(Child([&] { return !table->open_reader()->snapshot()->had_finished(1); }).wait(), 0);
  EXPECT_TRUE(table->open_reader());
}

TYPED_TEST(Lifetime, AChildHasItsOwnCopyOfATableOnTheHeap) {
  TypeParam table(small());
  Reading reading(table);
  const auto in_child = [&] {
    reading.snapshot = reading.reader.snapshot();
    return table.advance_horizon() != table.next_xid();
  };
  EXPECT_EQ(Child(in_child).wait(), 0);
  EXPECT_EQ(table.advance_horizon(), 1U);
}

TEST(Lifetime, OfAPinOrMemberEndsAtAFork) {
  SharedPart<Horizon<>> horizon(1);
  SharedPart<Registry> registry(1);
  const Ring ring{};
  std::optional pin = horizon->open_pin(kMe);
  std::optional member = registry->join(ring, kMe);
  pin->set(5);
  EXPECT_TRUE(is_refused_in_a_child({[&] { pin->set(6); }, [&] { pin->clear(); },
                                     [&] { member->drain([](int) {}, [] {}); },
                                     [&] { static_cast<void>(member->poll({})); },
                                     [&] { static_cast<void>(member->wait_until_woken({})); }}));
  destroy_in_a_child(pin, member);
  EXPECT_EQ(horizon->advance(9), 5U);
  EXPECT_EQ(registry->owners(), Owners{kMe});
}

TEST(Lifetime, AChildLeavesItsParentsTransactionRunning) {
  using Manager = TransactionManager<TransactionTable<>>;
  SharedPart<Manager> manager({.table = {.max_readers = 1, .max_running = 4}});
  auto connection = manager->connect().value();
  std::optional<Manager::Transaction> transaction;
  transaction.emplace(connection, Isolation::kRepeatableRead, [](Xid) {});
  ASSERT_EQ(transaction->write([](Xid) { return true; }), WriteStatus::kOk);
  Child child([&] {
    const std::string refusal = "a connection was used in a child of the process that opened it";
    const bool is_refused = misuse_of([&] { return transaction->commit(); }) == refusal &&
                            misuse_of([&] { transaction->abort(); }) == refusal;
    transaction.reset();
    return !is_refused;
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_TRUE(manager->table().is_running(1));
  EXPECT_TRUE(transaction->commit());
}

// A fork handler from start-up destroys this pin in each child, as a connection pool's would.
std::optional<Pin<>> pooled;
const int handler_error = pthread_atfork(nullptr, nullptr, [] { pooled.reset(); });

// If `spawn` runs no handler, the child destroys the pin after it has opened one of its own.
bool a_pin_outlasts_a_child_of(pid_t (*spawn)()) {
  SharedPart<Horizon<>> horizon(2);
  pooled = horizon->open_pin();
  pooled->set(5);
  const pid_t child = checked(spawn(), "spawn");
  if (child == 0) {
    horizon->open_pin()->set(3);
    pooled.reset();
    _exit(0);
  }
  int status = 1;
  waitpid(child, &status, 0);
  const bool is_kept = horizon->advance(9) == 5;
  pooled.reset();
  return status == 0 && is_kept && horizon->advance(9) == 9;
}

TEST(Lifetime, AChildReleasesNothingHoweverItWasMadeAndWhateverTheHost) {
  ASSERT_EQ(handler_error, 0);
  const std::pair<const char*, pid_t (*)()> ways[] = {
      {"fork", fork},
#if __GLIBC__ == 2 && __GLIBC_MINOR__ >= 34
      {"_Fork", _Fork},
#endif
      {"clone", [] { return static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0L, 0L, 0L, 0L)); }}};
  const std::pair<const char*, std::optional<int>> hosts[] = {
      {"real", std::nullopt}, {"refused", -1}, {"ignored", 0}};
  for (const auto& way : ways) {
    for (const auto& host : hosts) {
      Child parent([&] {
        idle_madvise = host.second;
        return !a_pin_outlasts_a_child_of(way.second);
      });
      EXPECT_EQ(parent.wait(), 0) << way.first << ", and madvise is " << host.first;
    }
  }
}

TYPED_TEST(Lifetime, AReaderOrPinKeepsItsViewAlive) {
  SharedPart<TypeParam> table(small());
  auto view = table.attach();
  const std::weak_ptr<TypeParam> watched = view;
  std::optional reader = view->open_reader();
  std::optional pin = view->pin_at(1).value();
  view.reset();
  const Xid xid = table->begin().value();
  EXPECT_FALSE(reader->snapshot()->had_finished(xid));
  reader.reset();
  ASSERT_FALSE(watched.expired());
  EXPECT_TRUE(pin->move_to(2));
  pin.reset();
  EXPECT_TRUE(watched.expired());
}

TEST(Lifetime, OfWhatCameFromAnyOtherViewDoesNotEndWithIt) {
  SharedPart<Horizon<>> horizon;
  SharedPart<Registry> registry;
  SharedPart<Ring> ring;
  auto pin = horizon.attach()->pin_at(1).value();
  auto member = registry.attach()->join(*ring.attach()).value();
  ring->publish(7);
  EXPECT_TRUE(pin.move_to(3));
  EXPECT_EQ(horizon->advance(9), 3U);
  int message = 0;
  EXPECT_EQ(member.poll({&message, 1}).count, 1U);
}

// The newcomers have the same slots, and even the same owner.
TYPED_TEST(Lifetime, AReclaimedReaderIsRefusedAndHarmsNoNewcomer) {
  TypeParam table(small());
  auto reclaimed = std::make_unique<Reading<TypeParam>>(table);
  std::optional pin = table.pin_at(1, kMe).value();
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(table.reclaim(kMe), 2U);
    EXPECT_EQ(misuse_of([&] { return reclaimed->reader.snapshot(); }),
              "a reader was used after its owner had been reclaimed");
    EXPECT_EQ(misuse_of([&] { return pin->move_to(1); }),
              "a pin was used after its owner had been reclaimed");
    EXPECT_EQ(table.advance_horizon(), table.next_xid());

    const Xid xmin = table.next_xid();
    auto newcomer = std::make_unique<Reading<TypeParam>>(table);
    std::optional new_pin = table.pin_at(table.next_xid(), kMe).value();
    reclaimed.reset();
    pin.reset();
    commit_many(table, 64 * 50 - 98);
    EXPECT_FALSE(table.open_reader());
    EXPECT_EQ(table.advance_horizon(), xmin);
    EXPECT_FALSE(newcomer->snapshot->had_finished(newcomer->running));
    reclaimed = std::move(newcomer);
    pin = std::move(new_pin);
  }
}

TEST(Lifetime, AReclaimedMemberIsRefusedAndHarmsNoNewcomer) {
  Ring ring;
  Registry registry(1);
  std::optional reclaimed = registry.join(ring, kMe);
  registry.reclaim(kMe);
  auto newcomer = registry.join(ring, kMe).value();
  ring.publish(1);
  EXPECT_EQ(misuse_of([&] { reclaimed->drain([](int) { FAIL(); }, [] {}); }),
            "a member was used after its owner had been reclaimed");
  reclaimed.reset();
  EXPECT_EQ(registry.wake_laggard(ring, 0), kMe);
  EXPECT_TRUE(newcomer.wait_until_woken({}));
}

TEST(Lifetime, AReclaimedCsnSnapshotNeverAnswersFromAReusedPage) {
  CsnTable<> table(small());
  const Reading reading(table);
  table.reclaim(kMe);
  const Xid busy[] = {table.begin().value(), table.begin().value()};
  commit_many(table, 3000);
  EXPECT_EQ(misuse_of([&] { return reading.snapshot->had_finished(reading.running); }),
            "a snapshot was used after its handle had gone or its owner had been reclaimed");
  table.finish(busy);
}

}  // namespace
}  // namespace mvcckit::lifetime_test

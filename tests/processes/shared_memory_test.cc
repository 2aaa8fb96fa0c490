#include "mvcckit/shared_memory.h"

#include <algorithm>
#include <chrono>

#include "mvcckit/commit_log.h"
#include "mvcckit/horizon.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/snapshot_import.h"
#include "mvcckit/snapshot_text.h"
#include "mvcckit/subscriber_registry.h"
#include "mvcckit/waiters.h"
#include "tests/support/counting.h"
#include "tests/support/processes.h"
#include "tests/support/support.h"
#include "tests/support/tables.h"

namespace mvcckit::shared_memory_test {
namespace {

using namespace std::chrono_literals;
using Xid = std::uint64_t;
using Ring = MultiProducerRing<Xid, 8>;
using Table = TransactionTable<>;

TableOptions small() { return {.max_readers = 3, .max_running = 4}; }

MVCCKIT_TYPED_SUITE(SharedTable, Tables);

TYPED_TEST(SharedTable, IsOneTableAtTwoAddresses) {
  SharedPart<TypeParam> table({.max_readers = 2, .max_running = 4, .first_xid = 1000});
  const Xid old = table->begin().value();
  commit_many(*table, 10);
  auto first = table->open_reader().value();
  auto frozen = first.snapshot();

  // It need not know where the table started.
  const auto other =
      attach_to<TypeParam>(table.file().map(), {.max_readers = 2, .max_running = 4}).value();
  auto second = other->open_reader().value();
  EXPECT_FALSE(table->open_reader());
  commit_many(*other, 1000);
  EXPECT_EQ(to_string(*second.snapshot()), "1000:2011:1000");
  other->finish(old);
  EXPECT_EQ(to_string(*frozen), "1000:1011:1000");
  EXPECT_TRUE(import_snapshot(*other, second, export_snapshot(*table, frozen)));
  EXPECT_EQ(other->advance_horizon(), 1000U);
  frozen.reset();
  EXPECT_EQ(other->advance_horizon(), 2011U);
}

TYPED_TEST(SharedTable, CountsEveryCommitOfThreeProcesses) {
  SharedPart<TypeParam> table(small());
  const auto work = [&] {
    const auto view = table.attach();
    auto reader = view->open_reader().value();
    for (int i = 0; i < 20000; ++i) {
      const Xid xid = view->begin().value();
      const auto before = reader.snapshot();
      view->finish(xid);
      if (before->had_finished(xid) || !reader.snapshot()->had_finished(xid)) return 1;
      if (i % 16 == 0 && view->advance_horizon() > before->xmin()) return 2;
    }
    return 0;
  };
  Child first(work);
  Child second(work);
  EXPECT_EQ(work(), 0);
  EXPECT_EQ(first.wait(), 0);
  EXPECT_EQ(second.wait(), 0);
  EXPECT_EQ(table->advance_horizon(), 60001U);
}

TYPED_TEST(SharedTable, IsNewWhateverTheMemoryHeldAndOutlivesItsCreator) {
  SharedFile file(shared_bytes<TypeParam>(small()) + 1);
  const std::span<std::byte> memory = file.map();
  std::ranges::fill(memory, std::byte{0xa5});
  commit_many(*create_in<TypeParam>(memory, small()).value(), 5000);
  const auto table = attach_to<TypeParam>(file.map(), small()).value();
  EXPECT_EQ(to_string(*table->open_reader()->snapshot()), "5001:5001:");
  EXPECT_EQ(memory.back(), std::byte{0xa5});
}

TYPED_TEST(SharedTable, IsNotWrittenByAttaching) {
  SharedPart<TypeParam> table(small());
  EXPECT_TRUE(attach_to<TypeParam>(table.file().map(PROT_READ), small()));
}

TYPED_TEST(SharedTable, IgnoresTheClosingOfAReaderFromBeforeARebuild) {
  SharedPart<TypeParam> old_table({.max_readers = 1});
  auto stale = old_table->open_reader(Owner{1});
  const auto table = create_in<TypeParam>(old_table.file().map(), {.max_readers = 1}).value();
  auto reader = table->open_reader(Owner{2}).value();
  const auto snapshot = reader.snapshot();
  stale.reset();
  commit_many(*table, 10);
  EXPECT_EQ(table->advance_horizon(), 1U);
}

TEST(SharedMemory, HasAHorizonAtTwoAddresses) {
  SharedPart<Horizon<>> horizon(2);
  horizon->advance(5);
  const auto other = horizon.attach();
  EXPECT_FALSE(other->pin_at(4));
  const auto pin = other->pin_at(7);
  EXPECT_EQ(horizon->advance(9), 7U);
}

TEST(SharedMemory, GivesAHorizonAndARegistry128SlotsByDefault) {
  EXPECT_EQ(shared_bytes<Horizon<>>(), shared_bytes<Horizon<>>(128));
  EXPECT_EQ(shared_bytes<SubscriberRegistry<Ring>>(), shared_bytes<SubscriberRegistry<Ring>>(128));
  EXPECT_TRUE(SharedPart<Horizon<>>().attach()->open_pin());
}

TEST(SharedMemory, LetsASubscriberAndACommitLogReadFromAReadOnlyMapping) {
  SharedPart<Ring> ring;
  const auto mapped = attach_read_only<Ring>(ring.file().map(PROT_READ)).value();
  auto subscriber = mapped->subscribe();
  ring->publish(42);
  std::vector<Xid> got;
  subscriber.drain([&](Xid message) { got.push_back(message); }, [] { ADD_FAILURE(); });
  EXPECT_EQ(got, std::vector<Xid>{42});

  SharedPart<CommitLog<>> log({.capacity = 64});
  log->mark_aborted(501);
  EXPECT_TRUE(attach_read_only<CommitLog<>>(log.file().map(PROT_READ), {64}).value()->aborted(501));
}

template <class Ring>
void expect_every_use_to_work_read_only() {
  SharedPart<Ring> ring;
  const auto view = attach_read_only<Ring>(ring.file().map(PROT_READ)).value();
  SubscriberRegistry<Ring> registry(1);
  auto subscriber = view->subscribe();
  auto member = registry.join(*view, Owner{7}).value();
  ring->publish(42);
  EXPECT_TRUE(MessageWaiters().wait(subscriber, 0s));
  EXPECT_EQ(registry.wake_laggard(*view, 0), Owner{7});
  Xid message = 0;
  EXPECT_EQ(subscriber.poll({&message, 1}).count, 1U);
  ring->reset_subscribers();
  EXPECT_TRUE(member.poll({&message, 1}).reset);
  subscriber.drain([](Xid) { ADD_FAILURE(); }, [] {});
  EXPECT_EQ(subscriber.resets(), 1U);
  EXPECT_EQ(subscriber.lag(), 0U);
}

TEST(SharedMemory, LetsEveryConstMemberWorkThroughAReadOnlyView) {
  expect_every_use_to_work_read_only<Ring>();
  expect_every_use_to_work_read_only<InvalidationRing<Xid, 8>>();

  SharedPart<CommitLog<>> log({.capacity = 64});
  const auto view = attach_read_only<CommitLog<>>(log.file().map(PROT_READ), {64}).value();
  log->mark_aborted(501);
  log->mark_aborted(7);
  const Snapshot<> snapshot = parse_snapshot("600:600:").value();
  EXPECT_TRUE(view->aborted(7));
  EXPECT_TRUE(view->visible(snapshot, 8) && !view->visible(snapshot, 7));
  EXPECT_TRUE(view->has_room_for(8) && !view->has_room_for(64));
  EXPECT_EQ(view->aborted_xids(), (std::vector<Xid>{7, 501}));
}

TEST(SharedMemory, WakesWaitersInAnotherProcess) {
  SharedPart<Table> table(small());
  SharedPart<Ring> ring;
  SharedPart<XidWaiters> xid_waiters;
  SharedPart<MessageWaiters> message_waiters;
  SharedPart<SubscriberRegistry<Ring>> registry(1);
  const Xid xid = table->begin().value();
  auto subscriber = ring->subscribe();
  Child child([&] {
    const auto view = registry.attach();
    auto member = view->join(*ring, Owner{7}).value();
    const bool woken = xid_waiters.attach()->wait(*table, xid, 100s) &&
                       message_waiters.attach()->wait(subscriber, 100s) &&
                       member.wait_until_woken(100s);
    return woken ? 0 : 1;
  });
  std::this_thread::sleep_for(50ms);
  table->finish(xid);
  xid_waiters->notify(xid);
  do {
    std::this_thread::sleep_for(50ms);
    ring->publish(1);
    message_waiters->notify();
  } while (registry->wake_laggard(*ring, 1) != Owner{7});
  EXPECT_EQ(child.wait(), 0);
}

TEST(SharedMemory, RefusesMemoryThatIsMisalignedOrTooSmall) {
  const std::size_t bytes = shared_bytes<Table>(small());
  SharedFile file(bytes + 64);
  const std::span<std::byte> memory = file.map();
  const Failure misaligned(Error::kMisaligned, "the memory starts 64 bytes past a multiple of 128");
  const auto too_small = [&](std::size_t size) {
    return Failure(Error::kTooSmall, "the memory has " + std::to_string(size) +
                                         " bytes, but needs " + std::to_string(bytes));
  };
  ASSERT_TRUE(create_in<Table>(memory.first(bytes), small()));
  EXPECT_EQ(error_of(create_in<Table>(memory.subspan(64), small())), misaligned);
  EXPECT_EQ(error_of(attach_to<Table>(memory.subspan(64), small())), misaligned);
  for (const std::size_t size : {std::size_t{0}, bytes - 1}) {
    EXPECT_EQ(error_of(create_in<Table>(memory.first(size), small())), too_small(size));
    EXPECT_EQ(error_of(attach_to<Table>(memory.first(size), small())), too_small(size));
  }
  EXPECT_EQ(error_of(attach_to<Table>({}, small())), too_small(0));
  EXPECT_EQ(error_of(create_in<Table>(memory, {3, 4, 1, 3, {5}})).first, Error::kBadRecord);
  EXPECT_TRUE(attach_to<Table>(memory, small())) << "a refusal changed the memory";
}

TEST(SharedMemory, RefusesMemoryThatIsBlankOrOfAnotherVersion) {
  SharedFile file(shared_bytes<Ring>());
  const std::span<std::byte> memory = file.map();
  EXPECT_EQ(error_of(attach_to<Ring>(memory)),
            Failure(Error::kNotCreated, "nothing has been created in this memory"));
  ASSERT_TRUE(create_in<Ring>(memory));
  memory[4] = std::byte{8};
  EXPECT_EQ(error_of(attach_to<Ring>(memory)),
            Failure(Error::kWrongVersion, "the layout version is 8 in the memory, but 11 here"));
}

template <class Part>
std::string wrong_parameter(SharedFile& file, const internal::OptionsOf<Part>& options = {}) {
  const Failure failure = error_of(attach_to<Part>(file.map(), options));
  EXPECT_EQ(failure.first, Error::kWrongParameter);
  return failure.second;
}

TEST(SharedMemory, NamesTheParameterThatDiffers) {
  SharedPart<CsnTable<>> table(small());
  SharedFile& file = table.file();
  EXPECT_EQ(wrong_parameter<Table>(file, small()),
            "the part is CsnTable in the memory, but TransactionTable here");
  EXPECT_EQ(wrong_parameter<CsnTable<>>(file, {.max_readers = 900, .max_running = 4}),
            "max_readers is 3 in the memory, but 900 here");
  EXPECT_EQ(wrong_parameter<CsnTable<>>(file, {.max_readers = 3, .max_running = 3}),
            "max_running is 4 in the memory, but 3 here");
  EXPECT_EQ(wrong_parameter<CsnTable<>>(file, {.max_readers = 3, .max_running = 4, .csn_slots = 0}),
            "csn_slots is 3 in the memory, but 0 here");
  EXPECT_EQ(wrong_parameter<CsnTable<MutexPolicy>>(file, small()),
            "the size of the policy's cell is 8 in the memory, but 16 here");
  EXPECT_EQ(
      wrong_parameter<CsnTable<>>(file, {.max_readers = 3, .max_running = 4, .csn_history = 4}),
      "csn_history is 131072 in the memory, but 4 here");
  EXPECT_EQ((wrong_parameter<CsnTable<DefaultPolicy, CountingLock>>(file, small())),
            "the size of the lock is " + std::to_string(sizeof(internal::PartLock<DefaultLock>)) +
                " in the memory, but 1 here");

  SharedPart<Ring> ring;
  EXPECT_EQ((wrong_parameter<MultiProducerRing<int, 8>>(ring.file())),
            "the size of a message is 8 in the memory, but 4 here");
  EXPECT_EQ((wrong_parameter<MultiProducerRing<Xid, 7>>(ring.file())),
            "Capacity is 8 in the memory, but 7 here");
}

TEST(Region, MeasuresWhatItWouldPlaceAndRefusesMore) {
  const auto place = [](internal::Region& region) {
    region.place<std::uint64_t>(17);
    return region.reserve<char>(1);
  };
  std::uint64_t bytes = 0;
  internal::Region measuring = internal::Region::measuring(bytes);
  EXPECT_EQ(place(measuring), nullptr);
  ASSERT_EQ(bytes, 3 * kSharedAlignment);

  internal::Region region(static_cast<std::size_t>(bytes));
  EXPECT_NE(place(region), nullptr);
  EXPECT_EQ(misuse_of([&] { region.reserve<char>(1); }),
            "a part has outgrown the memory that it measured");
}

TEST(SharedMemory, GivesTheTrueSizeOfTheLargestTableOrRefusesIt) {
  const TableOptions largest{
      .max_readers = 1 << 20, .max_running = 1 << 22, .csn_slots = 16, .csn_history = 1 << 27};
  std::size_t bytes = 0;
  const std::string misuse =
      misuse_of([&] { bytes = shared_bytes<CsnTable<MutexPolicy>>(largest); });
  if (sizeof(std::size_t) == 8) {
    EXPECT_GT(bytes, std::uint64_t{1} << 32);
  } else {
    EXPECT_TRUE(misuse.starts_with("a part: the size in bytes is")) << misuse;
  }
}

// If this fails, the layout has changed: raise kLayoutVersion, and then update the figures.
TEST(SharedMemory, KeepsTheSizesOfLayoutVersion11) {
  const std::vector<std::size_t> sizes = {shared_bytes<Table>(),
                                          shared_bytes<CsnTable<>>(),
                                          shared_bytes<Horizon<>>(10),
                                          shared_bytes<Ring>(),
                                          shared_bytes<InvalidationRing<Xid, 100>>(),
                                          shared_bytes<CommitLog<>>(),
                                          shared_bytes<SubscriberRegistry<Ring>>(10),
                                          shared_bytes<XidWaiters>(),
                                          shared_bytes<MessageWaiters>()};
  EXPECT_EQ(internal::kLayoutVersion, 11U);
  // With AArch64's larger mutex, the locks of a table's two batch buffers take a second line.
  const std::size_t more = sizeof(pthread_mutex_t) > 40 ? 128 : 0;
  EXPECT_EQ(sizes, (std::vector<std::size_t>{17728384 + more, 27460864 + more, 1792, 640, 1280,
                                             35129600, 1664, 4352, 384}));
}

}  // namespace
}  // namespace mvcckit::shared_memory_test

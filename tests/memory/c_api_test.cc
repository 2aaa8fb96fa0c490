// The C interface when memory runs out, at each allocation of each call in turn.

#include "mvcckit/c_api.h"

#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "tests/support/heap.h"

namespace mvcckit::c_api_test {
namespace {

// Makes a call that may run out of memory once, and then makes it again.
void insist(Shortage& shortage, auto call) {
  mvcckit_status status = MVCCKIT_OK;
  EXPECT_TRUE(shortage.survives([&] { status = call(); }));
  if (status == MVCCKIT_NO_MEMORY) status = call();
  EXPECT_EQ(status, MVCCKIT_OK) << mvcckit_message();
}

TEST(OutOfMemory, IsAStatusInCAndTakesNoSlot) {
  constexpr std::size_t kBytes = 1 << 20;
  const std::unique_ptr<void, decltype(&std::free)> memory(
      std::aligned_alloc(MVCCKIT_SHARED_ALIGNMENT, kBytes), std::free);
  at_each_allocation(10, [&](Shortage& shortage) {
    const mvcckit_table_options options{true, 1, 1, 0, nullptr, 0, nullptr};
    mvcckit_table* table = nullptr;
    mvcckit_reader* reader = nullptr;
    mvcckit_snapshot* snapshot = nullptr;
    insist(shortage, [&] { return mvcckit_table_create(memory.get(), kBytes, &options, &table); });
    insist(shortage, [&] { return mvcckit_reader_open(table, 1, &reader); });
    insist(shortage, [&] { return mvcckit_reader_snapshot(reader, &snapshot); });
    mvcckit_snapshot_release(snapshot);
    insist(shortage, [&] { return mvcckit_reader_reserve(reader, 20); });
    expect_to_need_no_memory([&] {
      for (int i = 0; i < 20; ++i)
        EXPECT_EQ(mvcckit_reader_snapshot(reader, &snapshot), MVCCKIT_OK);
    });
    EXPECT_FALSE(mvcckit_snapshot_had_finished(snapshot, 1));
    mvcckit_reader_close(reader);
    mvcckit_table_close(table);

    const mvcckit_ring_options sizes{8, 4, 1};
    mvcckit_ring* ring = nullptr;
    mvcckit_subscriber* subscriber = nullptr;
    insist(shortage, [&] { return mvcckit_ring_create(memory.get(), kBytes, &sizes, &ring); });
    insist(shortage, [&] { return mvcckit_subscriber_open(ring, 1, &subscriber); });
    mvcckit_subscriber_close(subscriber);
    mvcckit_ring_close(ring);
  });
}

// `create(memory, bytes)` creates a part and closes its view.
void expect_a_failure_to_write_nothing(auto create) {
  constexpr std::size_t kBytes = 1 << 20;
  const std::unique_ptr<void, decltype(&std::free)> memory(
      std::aligned_alloc(MVCCKIT_SHARED_ALIGNMENT, kBytes), std::free);
  std::memset(memory.get(), 0xa5, kBytes);
  const std::vector<unsigned char> before(kBytes, 0xa5);
  at_each_allocation(3, [&](Shortage& shortage) {
    mvcckit_status status = MVCCKIT_OK;
    EXPECT_TRUE(shortage.survives([&] { status = create(memory.get(), kBytes); }));
    EXPECT_EQ(status, shortage.has_come() ? MVCCKIT_NO_MEMORY : MVCCKIT_OK);
    EXPECT_EQ(std::memcmp(memory.get(), before.data(), kBytes) == 0, shortage.has_come());
  });
}

TEST(OutOfMemory, LeavesTheMemoryOfAPartAsItWas) {
  for (const bool with_csns : {false, true}) {
    expect_a_failure_to_write_nothing([&](void* memory, std::size_t bytes) {
      const std::uint64_t in_doubt[] = {5, 100000};
      const mvcckit_table_options options{with_csns, 1, 2, 100001, in_doubt, 2, nullptr};
      mvcckit_table* table = nullptr;
      const mvcckit_status status = mvcckit_table_create(memory, bytes, &options, &table);
      mvcckit_table_close(table);
      return status;
    });
  }
  expect_a_failure_to_write_nothing([](void* memory, std::size_t bytes) {
    const mvcckit_ring_options options{8, 4, 1};
    mvcckit_ring* ring = nullptr;
    const mvcckit_status status = mvcckit_ring_create(memory, bytes, &options, &ring);
    mvcckit_ring_close(ring);
    return status;
  });
}

TEST(OutOfMemory, CannotHappenToAFlatSnapshot) {
  std::array<std::uint32_t, 500> xids{};
  for (std::uint32_t i = 0; i < xids.size(); ++i) xids[i] = i * i * i;
  std::array<std::uint64_t, 1024> memory{};
  std::array<std::uint64_t, 8> mask{1};
  auto* const flat = reinterpret_cast<mvcckit_flat32*>(memory.data());
  EXPECT_EQ(bytes_allocated_by([&] {
              EXPECT_EQ(mvcckit_flat32_create(flat, sizeof memory, 0, 1 << 30, xids.data(),
                                              xids.size(), nullptr, 0),
                        MVCCKIT_OK);
              mvcckit_flat32_had_finished_each(flat, xids.data(), xids.size(), mask.data());
            }),
            0U);
  EXPECT_EQ(mask, decltype(mask)());
}

}  // namespace
}  // namespace mvcckit::c_api_test

// Single lookups, batches and verdicts of each kind of snapshot, against a plain set. Batches go
// through the vector kernel wherever the processor has one.

#include "tests/support/lookups.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <set>

#include "mvcckit/flat_snapshot.h"
#include "mvcckit/internal/snapshot/vector_kernel.h"
#include "mvcckit/snapshot.h"
#include "tests/support/support.h"

namespace mvcckit::lookups_test {
namespace {

MVCCKIT_TYPED_SUITE(LookupsTest, XidTypes);

// A cluster, perhaps with outliers on either side, at a place where some arithmetic wraps.
template <class Xid>
Truth<Xid> make_up(std::mt19937& random) {
  const auto one_of = [&](std::initializer_list<std::uint64_t> values) {
    return static_cast<Xid>(values.begin()[random() % values.size()]);
  };
  const Xid before = one_of({0, 0, 5, 1'000'000, sizeof(Xid) == 8 ? 1ULL << 33 : 1ULL << 29});
  const Xid width = one_of({0, 1, 64, 300, 5000});
  const Xid after = one_of({0, 0, 70, 1'000'000});
  const Xid edge = one_of({1ULL << 34, 1ULL << 31, 1ULL << 32, 1ULL << 63, ~0ULL - (1ULL << 35)});
  Truth<Xid> truth;
  truth.xmin =
      random() % 8 == 0 ? one_of({0, 3}) : edge - std::min<Xid>(before, 1 << 29) - width / 2;
  truth.xmax = truth.xmin + before + width + after;
  const auto add = [&](Xid from, Xid span, Xid count) {
    for (; span > 0 && count > 0; --count) truth.running.insert(from + Xid(random() % span));
  };
  add(truth.xmin, 1, truth.xmin != truth.xmax && random() % 4 != 0);
  add(truth.xmin, before, one_of({0, 2, 80}));
  add(truth.xmin + before, width, width / one_of({1, 6, 100}));
  add(truth.xmax - after, after, one_of({0, 0, 3}));
  return truth;
}

TYPED_TEST(LookupsTest, ASnapshotAndACopyOfAFlatOneAnswerAsTheirLists) {
  using Xid = TypeParam;
  using Flat = FlatSnapshot<Xid>;
  std::mt19937 random(1);
  Snapshot<Xid> snapshot;
  std::size_t decided_pages = 0;
  for (int round = 0; round < 300 && !testing::Test::HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const Truth<Xid> truth = make_up<Xid>(random);
    std::vector<Xid> listed(truth.running.begin(), truth.running.end());
    listed.push_back(truth.xmax + 1);
    std::ranges::shuffle(listed, random);
    const auto xids = std::span(listed).first(listed.size() / 3);
    const auto subxids = std::span(listed).subspan(xids.size());
    snapshot.assign(truth.xmin, truth.xmax, xids, subxids);
    decided_pages += expect_answers(snapshot, truth, random);

    std::vector<std::uint64_t> memory(Flat::bytes_for(listed.size()) / 8, ~std::uint64_t{0});
    const auto bytes = Flat::create(std::as_writable_bytes(std::span(memory)), truth.xmin,
                                    truth.xmax, xids, subxids)
                           .bytes();
    ASSERT_LE(bytes.size(), 8 * memory.size());
    std::vector<std::uint64_t> copy(bytes.size() / 8);
    std::memcpy(copy.data(), bytes.data(), bytes.size());
    std::ranges::fill(memory, 0);
    decided_pages += expect_answers(Flat::at(copy.data()), truth, random);
  }
  EXPECT_GT(decided_pages, 1000U);
}

TEST(FlatSnapshot, IsRightWhenItsClusterWrapsAround64Bits) {
  const Truth<std::uint64_t> truth{1, ~0ULL - 9, {1, 2, 3, 1ULL << 40, ~0ULL - 12}};
  const std::vector<std::uint64_t> xids(truth.running.begin(), truth.running.end());
  std::vector<std::byte> memory(FlatSnapshot<>::bytes_for(xids.size()));
  const auto& flat = FlatSnapshot<>::create(memory, truth.xmin, truth.xmax, xids);
  for (const std::uint64_t xid : xids) EXPECT_FALSE(flat.had_finished(xid)) << xid;
  EXPECT_TRUE(flat.had_finished(4));
}

TYPED_TEST(LookupsTest, AnEmptySnapshotHasNothingFinished) {
  std::mt19937 random(1);
  expect_answers(Snapshot<TypeParam>(), Truth<TypeParam>(), random);
}

TYPED_TEST(LookupsTest, APageIsDecidedAlsoBehindALongTransaction) {
  Snapshot<TypeParam> snapshot;
  snapshot.assign(10, 900'100, {10, 900'000, 900'070, 900'071});
  EXPECT_EQ(snapshot.had_finished_between(1, 9), Verdict::kAll);
  EXPECT_EQ(snapshot.had_finished_between(1, 10), Verdict::kAskEach);
  EXPECT_EQ(snapshot.had_finished_between(11, 899'999), Verdict::kAll);
  EXPECT_EQ(snapshot.had_finished_between(11, 900'000), Verdict::kAskEach);
  EXPECT_EQ(snapshot.had_finished_between(900'001, 900'069), Verdict::kAll);
  EXPECT_EQ(snapshot.had_finished_between(900'070, 900'070), Verdict::kNone);
  EXPECT_EQ(snapshot.had_finished_between(900'072, 900'100), Verdict::kAskEach);
  EXPECT_EQ(snapshot.had_finished_between(900'100, 999'999), Verdict::kNone);
  EXPECT_EQ(misuse_of([&] { return snapshot.had_finished_between(5, 4); }),
            "had_finished_between: the greatest xid 4 precedes the least 5");
}

TYPED_TEST(LookupsTest, AFlatSnapshotRefusesWrongMemoryAndLists) {
  using Flat = FlatSnapshot<TypeParam>;
  static_assert(std::is_trivially_copyable_v<Flat> && !std::is_copy_constructible_v<Flat>);
  alignas(8) std::array<std::byte, Flat::bytes_for(1) + 8> memory;
  const std::vector<TypeParam> xids = {9};
  const auto create = [&](std::size_t offset, TypeParam xmin) {
    return misuse_of([&] { Flat::create(std::span(memory).subspan(offset), xmin, 20, xids); });
  };
  EXPECT_EQ(create(8, 9), "no misuse");
  EXPECT_EQ(create(2, 9), "FlatSnapshot: the memory is null, or not aligned for a uint64_t");
  EXPECT_EQ(create(16, 9), "FlatSnapshot: the memory has " + std::to_string(memory.size() - 16) +
                               " bytes, but needs " + std::to_string(memory.size() - 8));
  EXPECT_EQ(create(8, 10), "FlatSnapshot: running xid 9 precedes xmin 10");
  EXPECT_FALSE(Flat::at(&memory[8]).had_finished(9));

  const std::span<const TypeParam> odd(xids.data(), SIZE_MAX - 1);
  static_assert(Flat::bytes_for(SIZE_MAX - 1) > PTRDIFF_MAX);
  EXPECT_NE(misuse_of([&] { Flat::create(memory, 9, 20, odd, odd.first(2)); }), "no misuse");
  EXPECT_NE(misuse_of([&] { Flat::at(&memory[8]).had_finished(odd, {}); }), "no misuse");
}

#ifdef MVCCKIT_INTERNAL_VECTORS
// The tests above would also pass if the kernel left every xid to single lookups.
TYPED_TEST(LookupsTest, TheKernelDecidesOldAndRecentXidsItself) {
  if (!internal::has_vectors()) GTEST_SKIP() << "this processor has no vector kernel";
  const std::array<std::uint64_t, 2> running = {0x8000'0000'0f0f'1235, 0};
  const internal::VectorKernel<TypeParam> kernel{100, 164, {100, 1, running.data()}, 0, 0};
  std::vector<TypeParam> xids;
  for (TypeParam xid = 36; xid < 228; ++xid) xids.push_back(xid);
  std::array<std::uint64_t, 3> finished{};
  std::array<std::uint64_t, 3> undecided{};
  EXPECT_FALSE(kernel.look_up(xids.data(), xids.size(), finished.data(), undecided.data()));
  EXPECT_EQ(finished, (std::array{~std::uint64_t{0}, ~running[0], std::uint64_t{0}}));
}
#endif

}  // namespace
}  // namespace mvcckit::lookups_test

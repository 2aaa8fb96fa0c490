#include "mvcckit/snapshot_cache.h"

#include <atomic>
#include <random>

#include "examples/connection_array.h"
#include "tests/support/support.h"

namespace mvcckit::snapshot_cache_test {
namespace {

using examples::ConnectionArray;

MVCCKIT_TYPED_SUITE(SnapshotCacheTest, Policies);

constexpr std::uint64_t kNearWrap = (std::uint64_t{1} << 32) - 100;

TYPED_TEST(SnapshotCacheTest, ReusesUntilSomethingFinishes) {
  ConnectionArray<TypeParam> engine(2, 10);
  auto cache = engine.open_cache().value();
  const std::uint32_t xid = engine.begin(0);
  const auto first = cache.snapshot();
  engine.begin(1);
  EXPECT_EQ(&*cache.snapshot(), &*first);
  EXPECT_EQ(cache.hits(), 1U);
  EXPECT_EQ(cache.rebuilds(), 1U);
  engine.finish(0);
  EXPECT_TRUE(cache.snapshot()->had_finished(xid));
  EXPECT_FALSE(first->had_finished(xid));
  EXPECT_EQ(cache.rebuilds(), 2U);
}

TYPED_TEST(SnapshotCacheTest, AnswersAsARebuiltSnapshotAfterEveryStepAcrossAWrap) {
  ConnectionArray<TypeParam> engine(5, kNearWrap);
  auto cache = engine.open_cache().value();
  std::mt19937 random(1);
  for (int step = 0; step < 1000; ++step) {
    const std::size_t connection = random() % 5;
    if (random() % 2 == 0) {
      engine.begin(connection);
    } else {
      engine.finish(connection, random() % 3);
    }
    Snapshot<std::uint32_t> rebuilt;
    const std::uint64_t xmin = engine.fill(rebuilt);
    const auto cached = cache.snapshot();
    ASSERT_EQ(cached->xmin(), rebuilt.xmin());
    ASSERT_EQ(cached->xmax(), rebuilt.xmax());
    ASSERT_EQ(cached->running(), rebuilt.running());
    ASSERT_EQ(engine.advance_horizon(), xmin);
  }
  EXPECT_GT(engine.advance_horizon(), kNearWrap + 100);
  EXPECT_GT(cache.hits(), 400U);
}

// The least that an engine can be: its own snapshot type, and a std::atomic for a counter.
struct TinyEngine {
  struct Snapshot {
    std::uint64_t xmin = 0;
  };

  const std::atomic<std::uint64_t>& completions() const { return finished; }
  std::uint64_t fill(Snapshot& snapshot) const {
    if (broken) internal::misuse("broken");
    return snapshot.xmin = finished;
  }

  std::atomic<std::uint64_t> finished = 0;
  bool broken = false;
};

class Handles : public testing::Test {
 protected:
  using Cache = SnapshotCache<TinyEngine>;

  std::uint64_t advance_horizon() { return pins.advance(engine.finished); }

  TinyEngine engine;
  Horizon<> pins{1};
  std::optional<Cache> cache{std::in_place, engine, *pins.open_pin()};
};

TEST_F(Handles, PinTheOldestOfThemWhateverTheOrderOfRelease) {
  std::vector<Cache::PinnedSnapshot> handles(8);
  std::vector<std::uint64_t> taken_at(handles.size());
  std::mt19937 random(1);
  for (int step = 0; step < 20000; ++step) {
    const std::size_t which = random() % handles.size();
    engine.finished += random() % 2;
    if (random() % 5 < 2) {
      handles[which] = cache->snapshot();
      taken_at[which] = engine.finished;
    } else {
      handles[which].reset();
    }
    std::uint64_t oldest = engine.finished;
    for (std::size_t i = 0; i < handles.size(); ++i) {
      if (!handles[i]) continue;
      ASSERT_EQ(handles[i]->xmin, taken_at[i]);
      oldest = std::min(oldest, taken_at[i]);
    }
    ASSERT_EQ(advance_horizon(), oldest);
  }
}

TEST_F(Handles, SurviveAMoveOfTheirCache) {
  engine.finished = 3;
  auto handle = cache->snapshot();
  const Cache moved = std::move(*cache);
  engine.finished = 8;
  EXPECT_EQ(handle->xmin, 3U);
  EXPECT_EQ(advance_horizon(), 3U);
  handle.reset();
  EXPECT_EQ(advance_horizon(), 8U);
  EXPECT_EQ(misuse_of([&] { return cache->snapshot(); }),
            "a reader was used after it had been moved from");
  EXPECT_EQ(misuse_of([&] { return handle->xmin; }), "an empty snapshot handle was dereferenced");
}

TEST_F(Handles, AFillThatThrowsLeavesNoPinAndNoHalfSnapshot) {
  auto older = cache->snapshot();
  engine.finished = 5;
  engine.broken = true;
  EXPECT_EQ(misuse_of([&] { return cache->snapshot(); }), "broken");
  older.reset();
  EXPECT_EQ(advance_horizon(), 5U);
  engine.broken = false;
  EXPECT_EQ(cache->snapshot()->xmin, 5U);
}

TEST_F(Handles, AnXminThatWrapsIsReported) {
  engine.finished = 0xffffffff;
  EXPECT_EQ(cache->snapshot()->xmin, 0xffffffff);
  engine.finished = 3;
  EXPECT_EQ(misuse_of([&] { return cache->snapshot(); }),
            "fill returned xmin 3 after 4294967295; it must not go back or wrap");
}

TEST_F(Handles, KeepTheirSnapshotWhenTheCacheIsInvalidated) {
  const auto before = cache->snapshot();
  cache->invalidate();
  EXPECT_NE(&*cache->snapshot(), &*before);
  EXPECT_EQ(cache->snapshot()->xmin, 0U);
  EXPECT_EQ(cache->rebuilds(), 2U);
}

// It notes each value that it is given, and zero for `clear`.
struct NotingPin {
  void set(std::uint64_t xmin) {
    values->push_back(xmin);
    if (commits_meanwhile-- > 0) ++engine->finished;
  }
  void clear() const { values->push_back(0); }

  std::vector<std::uint64_t>* values;
  TinyEngine* engine;
  int commits_meanwhile = 0;
};

TEST(EnginePin, FollowsTheOldestHandleAndNeverGetsAVeryOldXmin) {
  using Values = std::vector<std::uint64_t>;
  TinyEngine engine;
  Values values;
  SnapshotCache cache(engine, NotingPin{&values, &engine});
  engine.finished = 5;
  auto first = cache.snapshot();
  engine.finished = 6;
  auto second = cache.snapshot();
  EXPECT_EQ(std::exchange(values, {}), Values{5});
  first.reset();
  second.reset();
  EXPECT_EQ(cache.snapshot()->xmin, 6U);
  EXPECT_EQ(std::exchange(values, {}), (Values{6, 0, 6, 0}));
  engine.finished = 7;
  EXPECT_EQ(cache.snapshot()->xmin, 7U);
  EXPECT_EQ(std::exchange(values, {}), (Values{6, 7, 0}));
  engine.finished = 70'000;
  EXPECT_EQ(cache.snapshot()->xmin, 70'000U);
  EXPECT_EQ(values, (Values{70'000, 0}));
  EXPECT_EQ(cache.hits(), 1U);
}

TEST(EnginePin, AFirstSnapshotIsMadeAgainIfACommitCameBeforeItsPin) {
  TinyEngine engine;
  std::vector<std::uint64_t> values;
  SnapshotCache<TinyEngine, NotingPin> cache(engine, {&values, &engine, 1});
  engine.finished = 5;
  EXPECT_EQ(cache.snapshot()->xmin, 6U);
  EXPECT_EQ(values, (std::vector<std::uint64_t>{5, 6, 0}));
}

using HandlesDeathTest = Handles;

TEST_F(HandlesDeathTest, MustNotOutliveTheirCache) {
  const auto handle = cache->snapshot();
  EXPECT_DEATH(cache.reset(), "a reader was destroyed before its snapshot handles");
}

}  // namespace
}  // namespace mvcckit::snapshot_cache_test

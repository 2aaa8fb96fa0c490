// Whether the three caches that predicate locks keep in front of their hash tables pay their way.

#include <cstdint>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "benchmarks/harness/harness.h"
#include "mvcckit/internal/predicate_locks/lock_index.h"
#include "mvcckit/internal/predicate_locks/small_first.h"
#include "mvcckit/predicate_locks.h"

namespace bench::lock_cache_benchmark {
namespace {

using mvcckit::RelationId;
using mvcckit::internal::Point;
using mvcckit::internal::Readers;

constexpr std::uint64_t kItems = 4096;
constexpr RelationId kRelation{16384};

// A turn that calls `operation` on kItems numbers, none of which it has had before.
Turn turn(const char* contender, auto operation) {
  return {contender, [operation, next = std::uint64_t{0}]() mutable {
            for (const std::uint64_t end = next + kItems; next != end; ++next) {
              operation(next);
              benchmark::ClobberMemory();
            }
          }};
}

// A short transaction's lock enters an empty partition, and leaves it again. The cache has a
// std::unordered_map behind it, but races abseil's map.
void partition(benchmark::State& state) {
  mvcckit::internal::NewestFirstMap<Point, Readers> cached;
  absl::flat_hash_map<Point, Readers> plain;
  const auto with = [&](std::uint64_t key) {
    const Point point{kRelation, key};
    cached.find_or_add(point, [](const Readers& readers) { return readers.empty(); }).add(1);
    benchmark::ClobberMemory();
    cached.find(point)->remove(1, {});
    cached.erase(point);
  };
  const auto without = [&](std::uint64_t key) {
    const Point point{kRelation, key};
    plain[point].add(1);
    benchmark::ClobberMemory();
    const auto found = plain.find(point);
    found->second.remove(1, {});
    plain.erase(found);
  };
  take_turns(state, "LockCache", kItems, {turn("cached", with), turn("uncached", without)});
}

// A holder notes four tuples, and releases them.
void tuples(benchmark::State& state) {
  mvcckit::internal::SmallFirstSet<std::uint64_t> cached;
  absl::flat_hash_set<std::uint64_t> plain;
  const auto release = [](std::uint64_t tuple) { benchmark::DoNotOptimize(tuple); };
  const auto with = [&](std::uint64_t first) {
    for (std::uint64_t tuple = first; tuple != first + 4; ++tuple) {
      if (!cached.contains(tuple)) cached.insert(tuple);
    }
    cached.drain(release);
  };
  const auto without = [&](std::uint64_t first) {
    for (std::uint64_t tuple = first; tuple != first + 4; ++tuple) plain.insert(tuple);
    for (const std::uint64_t tuple : plain) release(tuple);
    plain.clear();
  };
  take_turns(state, "LockCache", kItems, {turn("cached", with), turn("uncached", without)});
}

// Covered reads alternate between two relations. Ids that are 1,024 apart share a line of the
// holder's cache, so that each read goes to the std::unordered_map behind it.
void relations(benchmark::State& state) {
  mvcckit::PredicateLocks<std::uint64_t> locks;
  auto holder = locks.open_holder().value();
  for (const std::uint64_t id : {0U, 1U, 1024U}) holder.lock_relation(RelationId{id});
  const auto read = [&holder](std::uint64_t apart) {
    return [&holder, apart](std::uint64_t key) {
      benchmark::DoNotOptimize(holder.lock_tuple(RelationId{key % 2 * apart}, key));
    };
  };
  take_turns(state, "LockCache", kItems, {turn("cached", read(1)), turn("uncached", read(1024))});
}

const bool registered = at_start([] {
  add("LockCache/turns/partition", partition);
  add("LockCache/turns/tuples", tuples);
  add("LockCache/turns/relations", relations);
});

}  // namespace
}  // namespace bench::lock_cache_benchmark

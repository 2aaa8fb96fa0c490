// Many threads on an engine's own table, and on one xid set.

#ifndef MVCCKIT_TESTS_STRESS_CACHE_STRESS_H_
#define MVCCKIT_TESTS_STRESS_CACHE_STRESS_H_

#include <cstdint>
#include <latch>
#include <vector>

#include "examples/connection_array.h"
#include "mvcckit/xid_set.h"
#include "tests/support/support.h"

namespace mvcckit {

// The horizon never passes a live snapshot, whose answers never change.
template <class Policy>
void stress_cache(std::size_t threads, int steps) {
  examples::ConnectionArray<Policy> engine(threads, 1);
  run_threads(threads, [&](std::size_t me) {
    auto cache = engine.open_cache().value();
    for (int i = 0; i < steps; ++i) {
      const std::uint32_t xid = engine.begin(me);
      const auto during = cache.snapshot();
      engine.finish(me);
      ASSERT_TRUE(cache.snapshot()->had_finished(xid));
      ASSERT_FALSE(during->had_finished(xid));
      ASSERT_LE(engine.advance_horizon(), during->xmin());
    }
  });
}

// Threads that race to build the hash set all get right answers.
inline void stress_lazy_hash(std::size_t threads, std::uint64_t rounds) {
  XidSet<> set;
  std::vector<std::uint64_t> xids(3000);
  std::uint64_t time = 0;
  for (std::uint64_t round = 0; round < rounds; ++round) {
    for (std::uint64_t& xid : xids) xid = time += 1000003;
    set.assign(xids);
    std::latch start(static_cast<std::ptrdiff_t>(threads));
    run_threads(threads, [&](std::size_t me) {
      start.arrive_and_wait();
      for (std::size_t i = me; i < xids.size(); i += 61) {
        ASSERT_TRUE(set.contains(xids[i]));
        ASSERT_FALSE(set.contains(xids[i] - 1));
      }
    });
  }
}

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_STRESS_CACHE_STRESS_H_

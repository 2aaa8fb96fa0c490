// What every benchmark program needs, with or without Google Benchmark.

#ifndef MVCCKIT_BENCHMARKS_HARNESS_BASICS_H_
#define MVCCKIT_BENCHMARKS_HARNESS_BASICS_H_

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace bench {

// Ends the process unless `condition` holds: a wrong answer has no speed.
inline void require(bool condition, const char* what) {
  if (condition) [[likely]] {
    return;
  }
  std::fprintf(stderr, "benchmark failed: %s\n", what);
  std::abort();
}

// Cheap enough to call inside a timed loop.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint32_t below(std::size_t limit) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<std::uint32_t>((state_ >> 32) * limit >> 32);
  }

 private:
  std::uint64_t state_;
};

}  // namespace bench

#endif  // MVCCKIT_BENCHMARKS_HARNESS_BASICS_H_

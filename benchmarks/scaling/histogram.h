// Counts durations in buckets that are at most a sixteenth wide.

#ifndef MVCCKIT_BENCHMARKS_SCALING_HISTOGRAM_H_
#define MVCCKIT_BENCHMARKS_SCALING_HISTOGRAM_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>

namespace bench {

class Histogram {
 public:
  void add(std::uint64_t value) {
    const auto shift = static_cast<std::size_t>(std::bit_width(value / (2 * kSteps)));
    ++counts_[shift * kSteps + static_cast<std::size_t>(value >> shift)];
    greatest_ = std::max(greatest_, value);
  }

  void add(const Histogram& other) {
    std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus());
    greatest_ = std::max(greatest_, other.greatest_);
  }

  std::uint64_t greatest() const { return greatest_; }

  // The top of the bucket that reaches `percent` of the values.
  std::uint64_t percentile(std::uint64_t percent) const {
    const std::uint64_t wanted = (std::reduce(counts_.begin(), counts_.end()) * percent + 99) / 100;
    std::size_t bucket = 0;
    for (std::uint64_t seen = counts_[0]; seen < wanted;) seen += counts_[++bucket];
    const std::size_t shift = std::max<std::size_t>(bucket / kSteps, 1) - 1;
    return std::min((std::uint64_t{bucket - shift * kSteps + 1} << shift) - 1, greatest_);
  }

 private:
  static constexpr std::size_t kSteps = 16;  // For each doubling.

  std::array<std::uint64_t, 64 * kSteps> counts_{};
  std::uint64_t greatest_ = 0;
};

}  // namespace bench

#endif  // MVCCKIT_BENCHMARKS_SCALING_HISTOGRAM_H_

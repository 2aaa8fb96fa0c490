// One block of memory for all of a component's shared state.
//
// The block holds no pointers. A component is a view of it: it creates its arrays one after another
// and keeps their addresses on its own side.

#ifndef MVCCKIT_INTERNAL_REGION_H_
#define MVCCKIT_INTERNAL_REGION_H_

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "mvcckit/atomic_u64.h"

namespace mvcckit::internal {

// A `T` on cache lines of its own.
template <class T>
struct alignas(kPadding) Padded {
  T value{};
};

class Region {
 public:
  // What `create<T>(count)` takes from a region.
  template <class T>
  static constexpr std::size_t bytes_for(std::size_t count = 1) {
    return (count * sizeof(T) + kPadding - 1) / kPadding * kPadding;
  }

  // `bytes` is the sum of `bytes_for` over all later calls of `create` and `reserve`.
  explicit Region(std::size_t bytes)
      : lines_(std::make_unique_for_overwrite<Line[]>(bytes / kPadding)) {}

  // Room for an array of numbers. The system need not back it with memory until it is written.
  template <class T>
  T* reserve(std::size_t count) {
    static_assert(alignof(T) <= kPadding);
    T* const first = reinterpret_cast<T*>(lines_.get() + lines_used_);
    lines_used_ += bytes_for<T>(count) / kPadding;
    return first;
  }

  // Value-initialises an array that starts on a cache line and lives as long as the region.
  template <class T>
  std::span<T> create(std::size_t count = 1) {
    T* const first = reserve<T>(count);
    std::uninitialized_value_construct_n(first, count);
    if constexpr (!std::is_trivially_destructible_v<T>) {
      owners_.emplace_back(first, [count](T* array) { std::destroy_n(array, count); });
    }
    return {first, count};
  }

 private:
  struct alignas(kPadding) Line {
    std::byte bytes[kPadding];
  };

  std::unique_ptr<Line[]> lines_;
  std::size_t lines_used_ = 0;
  std::vector<std::shared_ptr<void>> owners_;  // An engine's lock may have a destructor.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_REGION_H_

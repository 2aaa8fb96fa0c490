// How far apart to keep words that different threads write.

#ifndef MVCCKIT_INTERNAL_BASE_PADDING_H_
#define MVCCKIT_INTERNAL_BASE_PADDING_H_

#include <cstddef>

namespace mvcckit::internal {

// Two x86 cache lines, which the prefetcher moves as a pair. It is a constant, so that no layout
// depends on compiler flags.
inline constexpr std::size_t kPadding = 128;

// A `T` on cache lines of its own.
template <class T>
struct alignas(kPadding) Padded {
  T value{};
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_PADDING_H_

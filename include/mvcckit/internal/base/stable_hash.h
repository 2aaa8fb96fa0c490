// A hash of numbers that is the same in every binary.
//
// absl::Hash has a seed for each copy of abseil, and a plug-in may have its own copy. So a
// container that two binaries can reach must not use it.

#ifndef MVCCKIT_INTERNAL_BASE_STABLE_HASH_H_
#define MVCCKIT_INTERNAL_BASE_STABLE_HASH_H_

#include <cstddef>
#include <cstdint>
#include <utility>

namespace mvcckit::internal {

// No two numbers have the same result.
constexpr std::uint64_t scramble(std::uint64_t number) {
  number = (number ^ number >> 32) * 0xd6e8feb86659fd93U;
  return number ^ number >> 32;
}

// For integers and enumerations, and pairs of them.
struct StableHash {
  template <class Number>
  std::size_t operator()(Number number) const {
    return static_cast<std::size_t>(scramble(static_cast<std::uint64_t>(number)));
  }

  template <class First, class Second>
  std::size_t operator()(const std::pair<First, Second>& pair) const {
    return (*this)(static_cast<std::uint64_t>(pair.first) * 0x100000001b3U +
                   static_cast<std::uint64_t>(pair.second));
  }
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_STABLE_HASH_H_

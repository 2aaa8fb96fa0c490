// Shared words: how far apart they lie, how one names its lap or only rises, and a hash that every
// binary agrees on.

#ifndef MVCCKIT_INTERNAL_BASE_WORDS_H_
#define MVCCKIT_INTERNAL_BASE_WORDS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace mvcckit::internal {

// Two x86 cache lines, which the prefetcher moves as a pair. It is a constant, so that no layout
// depends on compiler flags.
inline constexpr std::size_t kPadding = 128;

// A `T` on cache lines of its own.
template <class T>
struct alignas(kPadding) Padded {
  T value{};
};

// A word in a ring, with its lap above `kBits` bits of payload. Whoever reads such a word can tell
// by itself whether it is the wanted one, and a late compare-exchange on it fails. Laps wrap
// around.
template <int kBits>
struct LapWord {
  static constexpr std::uint64_t kPayload = (std::uint64_t{1} << kBits) - 1;

  static constexpr std::uint64_t pack(std::uint64_t lap, std::uint64_t payload = 0) {
    return lap << kBits | payload;
  }
  static constexpr std::uint64_t lap(std::uint64_t word) { return word >> kBits; }
  static constexpr std::uint64_t payload(std::uint64_t word) { return word & kPayload; }

  // The payload if the word has that lap, and otherwise more than kPayload.
  static constexpr std::uint64_t payload_in(std::uint64_t word, std::uint64_t lap) {
    return word ^ pack(lap);
  }
  static constexpr bool has_lap(std::uint64_t word, std::uint64_t lap) {
    return payload_in(word, lap) >> kBits == 0;
  }

  // Negative if the word is from an earlier lap.
  static constexpr std::int64_t laps_after(std::uint64_t word, std::uint64_t lap) {
    return static_cast<std::int64_t>(word - pack(lap)) >> kBits;
  }
};

// Makes the atomic `word` at least `least`. Lock-free.
void raise(auto& word, std::uint64_t least) {
  std::uint64_t seen = word.load(std::memory_order_relaxed);
  // Pairs with the acquire in `acquired`.
  while (seen < least && !word.compare_exchange_weak(seen, least, std::memory_order_release)) {
  }
}

// Loads the atomic `word`, and with it all that its writer had seen.
std::uint64_t acquired(const auto& word) {
  // Pairs with the release in `raise`, and with those that name this function.
  return word.load(std::memory_order_acquire);
}

// No two numbers have the same result.
constexpr std::uint64_t scramble(std::uint64_t number) {
  number = (number ^ number >> 32) * 0xd6e8feb86659fd93U;
  return number ^ number >> 32;
}

// For integers and enumerations, and pairs of them. absl::Hash has a seed for each copy of abseil,
// and a plug-in may have its own copy. So a container that two binaries can reach uses this.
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

#endif  // MVCCKIT_INTERNAL_BASE_WORDS_H_

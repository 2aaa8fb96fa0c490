// The first bytes of a key, in a form whose order is the keys' order.
//
// Every key between two bounds starts with the bytes that the bounds have in common. Those bytes
// are the range's cell, and their number is its depth. So a write need only look in one cell at
// each depth, and ranges of distant keys lie in different cells. A key whose order is unknown has
// no bytes, and then a relation is one cell.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_KEY_PREFIX_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_KEY_PREFIX_H_

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "mvcckit/internal/base/words.h"
#include "mvcckit/misuse.h"

namespace mvcckit::internal {

// An integer that fits in one word of eight bytes.
template <class T>
concept WordKey = std::is_integral_v<T> && sizeof(T) <= 8;

// How many words of eight bytes a type fills. Zero if its order is unknown.
template <class T>
inline constexpr std::size_t kPrefixWords = WordKey<T> ? 1 : 0;

inline constexpr std::size_t kMostPrefixWords = 7;
template <>
inline constexpr std::size_t kPrefixWords<std::string> = kMostPrefixWords;
template <>
inline constexpr std::size_t kPrefixWords<std::string_view> = kMostPrefixWords;

template <class... Parts>
inline constexpr std::size_t kPrefixWords<std::tuple<Parts...>> =
    (... && (kPrefixWords<std::remove_cvref_t<Parts>> != 0))
        ? std::min(kMostPrefixWords,
                   (std::size_t{0} + ... + kPrefixWords<std::remove_cvref_t<Parts>>))
        : 0;
template <class First, class Second>
inline constexpr std::size_t kPrefixWords<std::pair<First, Second>> =
    kPrefixWords<std::tuple<First, Second>>;

template <class T>
concept HasSortPrefix = requires(const T& key) { key.sort_prefix(); };

template <HasSortPrefix T>
inline constexpr std::size_t kPrefixWords<T> =
    kPrefixWords<std::remove_cvref_t<decltype(std::declval<const T&>().sort_prefix())>>;

template <class Key>
class KeyPrefix {
  static constexpr std::size_t kWords = kPrefixWords<Key>;
  static_assert(kWords != 0 || !HasSortPrefix<Key>,
                "mvcckit: sort_prefix() must return an integer, a string, or a tuple of those");

 public:
  static constexpr std::size_t kMaxDepth = 8 * kWords;

  explicit KeyPrefix(const auto& key) {
    if constexpr (kWords != 0) append(key, 0);
  }

  // The depth of the range from this key to a later one.
  std::size_t depth_with(const KeyPrefix& high) const {
    const auto [mine, theirs] = std::ranges::mismatch(words_, high.words_);
    if (mine == words_.end()) return kMaxDepth;
    if (*theirs < *mine) misuse("lock_range: sort_prefix() does not have the order of the keys");
    return static_cast<std::size_t>(8 * (mine - words_.begin()) +
                                    std::countl_zero(*mine ^ *theirs) / 8);
  }

  // A hash of `seed` and the first `depth` bytes. At depth zero it is `seed`.
  std::uint64_t cell(std::uint64_t seed, std::size_t depth) const {
    for (const std::uint64_t word : words_) {
      if (depth == 0) break;
      const std::size_t bytes = std::min<std::size_t>(depth, 8);
      seed = scramble(seed) + (word >> (64 - 8 * bytes));
      depth -= bytes;
    }
    return seed;
  }

 private:
  // Each writes from word `at` on, and returns the next word that is free.

  template <class T>
  std::size_t append(const T& part, std::size_t at) {
    if (at == kWords) return at;
    if constexpr (HasSortPrefix<T>) {
      append(part.sort_prefix(), at);
      return kWords;  // Keys with one prefix may differ, so what follows would be out of order.
    } else if constexpr (std::is_integral_v<T>) {
      words_[at] = static_cast<std::uint64_t>(+part) ^ std::uint64_t{std::is_signed_v<T>} << 63;
      return at + 1;
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      return append_text(part, at);
    } else {
      std::apply([&](const auto&... parts) { ((at = append(parts, at)), ...); }, part);
      return at;
    }
  }

  std::size_t append_text(std::string_view text, std::size_t at) {
    for (std::size_t i = 0; i < std::min(text.size(), 8 * (kWords - at)); ++i) {
      words_[at + i / 8] |= std::uint64_t{static_cast<unsigned char>(text[i])} << (56 - i % 8 * 8);
    }
    return kWords;
  }

  std::array<std::uint64_t, kWords> words_{};
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_KEY_PREFIX_H_

// The first 120 bytes of a key, as a number whose order is the keys' order, and a key's hash.
//
// A *cell* is all the prefixes that agree up to some hexadecimal digit, and the number of digits is
// its *depth*. A range is locked in one or two cells that are about as wide as it is, each with the
// *offsets* that it covers: the next 32 bits of its bounds. So a write looks in one cell at each
// depth that is in use, however long a start the keys have in common.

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
#include <vector>

#include "mvcckit/internal/predicate_locks/target.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

// An integer that fits in one word of eight bytes, or an enumeration with the order of one.
template <class T>
concept WordKey = sizeof(T) <= 8 && (std::is_integral_v<T> || (std::is_enum_v<T> && !requires(T a) { operator<(a, a); } && !requires(T a) { operator<=>(a, a); }));

// As a number without a sign, in the same order.
template <WordKey T>
constexpr std::uint64_t word_of(T key) {
  if constexpr (std::is_enum_v<T>) {
    return word_of(static_cast<std::underlying_type_t<T>>(key));
  } else {
    return static_cast<std::uint64_t>(+key) ^ std::uint64_t{std::is_signed_v<T>} << 63;
  }
}

template <class T>
concept Byte = std::same_as<T, unsigned char> || std::same_as<T, std::byte>;

// Bytes that compare as memcmp does.
template <class T>
inline constexpr bool kIsText = std::same_as<T, std::string> || std::same_as<T, std::string_view>;
template <Byte T, std::size_t kSize>
inline constexpr bool kIsText<std::array<T, kSize>> = true;
template <Byte T>
inline constexpr bool kIsText<std::vector<T>> = true;

std::string_view text_of(const auto& text) {
  return {reinterpret_cast<const char*>(text.data()), text.size()};
}

template <class T>
concept HasSortPrefix = requires(const T& key) { key.sort_prefix(); };

inline constexpr std::size_t kMostPrefixWords = 15;

// What the library knows of a type's order.
template <class T>
struct KeyShape {
  static constexpr std::size_t kWords = WordKey<T> ? 1 : 0;  // Zero if the order is unknown.
  static constexpr bool kIsWhole = WordKey<T>;               // Whether no two keys have one prefix.
  static constexpr bool kIsPlain = WordKey<T>;  // Whether it is only integers and strings.
};

template <class T>
  requires kIsText<T>
struct KeyShape<T> {
  static constexpr std::size_t kWords = kMostPrefixWords;
  static constexpr bool kIsWhole = false;
  static constexpr bool kIsPlain = true;
};

template <class... Parts>
struct KeyShape<std::tuple<Parts...>> {
  static constexpr std::size_t kSum =
      (std::size_t{0} + ... + KeyShape<std::remove_cvref_t<Parts>>::kWords);
  static constexpr std::size_t kWords = (... && (KeyShape<std::remove_cvref_t<Parts>>::kWords != 0))
                                            ? std::min(kMostPrefixWords, kSum)
                                            : 0;
  static constexpr bool kIsWhole =
      kWords == kSum && (... && KeyShape<std::remove_cvref_t<Parts>>::kIsWhole);
  static constexpr bool kIsPlain = (... && KeyShape<std::remove_cvref_t<Parts>>::kIsPlain);
};

template <class First, class Second>
struct KeyShape<std::pair<First, Second>> : KeyShape<std::tuple<First, Second>> {};

template <class T, std::size_t kSize>
  requires(!Byte<T>)
struct KeyShape<std::array<T, kSize>> : KeyShape<T> {
  static constexpr std::size_t kWords = std::min(kMostPrefixWords, kSize* KeyShape<T>::kWords);
  static constexpr bool kIsWhole = KeyShape<T>::kIsWhole && kWords == kSize * KeyShape<T>::kWords;
};

template <HasSortPrefix T>
struct KeyShape<T> {
  static constexpr std::size_t kWords =
      KeyShape<std::remove_cvref_t<decltype(std::declval<const T&>().sort_prefix())>>::kWords;
  static_assert(kWords != 0,
                "mvcckit: sort_prefix() must return an integer, a string, or a tuple of those");
  static constexpr bool kIsWhole = false;
  static constexpr bool kIsPlain = false;
};

// Up to eight bytes of `text` from `at` on, with the first as the highest.
inline std::uint64_t word_at(std::string_view text, std::size_t at) {
  std::uint64_t word = 0;
  const auto byte = [&](std::size_t i) {
    return std::uint64_t{static_cast<unsigned char>(text[at + i])} << (56 - 8 * i);
  };
  if (at + 8 <= text.size())
    return byte(0) | byte(1) | byte(2) | byte(3) | byte(4) | byte(5) | byte(6) | byte(7);
  for (std::size_t i = 0; at + i < text.size(); ++i) word |= byte(i);
  return word;
}

// For a key whose order is known. It is the same in every process. Keys with one `sort_prefix` have
// one hash.
template <class T>
std::uint64_t stable_hash(const T& key) {
  std::uint64_t hash = 0;
  if constexpr (HasSortPrefix<T>) {
    hash = stable_hash(key.sort_prefix());
  } else if constexpr (WordKey<T>) {
    hash = word_of(key);
  } else if constexpr (kIsText<T>) {
    const std::string_view text = text_of(key);
    hash = Target::mix(1, text.size());
    for (std::size_t at = 0; at < text.size(); at += 8)
      hash = Target::mix(hash, scramble(word_at(text, at)));
  } else {
    std::apply(
        [&](const auto&... parts) {
          ((hash = Target::mix(hash + 1, scramble(stable_hash(parts)))), ...);
        },
        key);
  }
  return hash;
}

template <class Key>
class KeyPrefix {
  static constexpr std::size_t kWords = std::max<std::size_t>(KeyShape<Key>::kWords, 1);

 public:
  static constexpr std::size_t kDepths = 16 * KeyShape<Key>::kWords;

  // The least prefix, or the greatest.
  KeyPrefix() = default;
  static KeyPrefix greatest() { return KeyPrefix().filled(0, true); }

  explicit KeyPrefix(const KeyView<Key>& key) {
    if constexpr (kDepths != 0) append(key, /*is_last=*/true);
  }

  bool operator<(const KeyPrefix& other) const { return words_ < other.words_; }

  // Whether a prefix lies between this one and a later one.
  bool is_apart_from(KeyPrefix later) const { return later.step(false) && *this < later; }

  // Each leaves out the bound's own key, if the prefix can tell that from its neighbours. False if
  // no key is left.
  bool exclude_as_low() { return !KeyShape<Key>::kIsWhole || step(true); }
  bool exclude_as_high() { return !is_least_ || step(false); }

  // The cell of this prefix at a depth, with the prefix's offset in it.
  [[gnu::always_inline]] Target cell(RelationId relation, std::size_t depth) const {
    const std::size_t at = kWords == 1 ? 0 : depth / 16;
    const std::size_t used = depth % 16 * 4;  // Bits of that word.
    auto seed = static_cast<std::uint64_t>(relation);
    for (std::size_t i = 0; i < at; ++i) seed = Target::mix(scramble(seed), words_[i]);
    Target target = Target::of(
        Target::kCell, seed, (words_[at] >> 1 >> (63 - used)) + (depth + 1) * 0xd6e8feb86659fd93U);
    const std::uint64_t next = at + 1 < kWords ? words_[at + 1] : 0;
    target.offset =
        static_cast<std::uint32_t>((words_[at] << used | next >> 1 >> (63 - used)) >> 32);
    return target;
  }

  // Calls lock(depth, cell, Offsets) for cells that together cover the prefixes from this to
  // `high`. Each is `wider` digits wider than it need be, at most four.
  //
  // Offsets round a bound outwards. That adds little to a range between two similar strings, but
  // would make "from 1,000 on" start at zero, and "from 42/order/990 to 43/order/010" take all
  // orders of both. So a bound is rounded inwards, and the rest gets cells of its own, if it is an
  // integer, is much longer than the other, or agrees with the other after the offsets.
  void cover(RelationId relation, const KeyPrefix& high, std::size_t wider,
             const auto& lock) const {
    const std::size_t next = depth_with(high) + 8;
    const bool both =
        KeyShape<Key>::kIsWhole ||
        (next < kDepths && cell(relation, next).offset == high.cell(relation, next).offset);
    cover(relation, high, wider, both || bits_ >= high.bits_ + 32, both || high.bits_ >= bits_ + 32,
          lock);
  }

 private:
  // Of the narrowest cells of which two can hold the prefixes from this to `high`.
  std::size_t depth_with(const KeyPrefix& high) const {
    std::size_t at = 0;
    while (at + 1 < kWords && words_[at] == high.words_[at]) ++at;
    return 16 * at +
           static_cast<std::size_t>(std::countl_zero((high.words_[at] - words_[at]) | 1)) / 4;
  }

  void cover(RelationId relation, const KeyPrefix& high, std::size_t wider, bool refines_low,
             bool refines_high, const auto& lock) const {
    const std::size_t narrowest = depth_with(high);
    const std::size_t depth = narrowest - std::min(narrowest, wider);
    const std::size_t at = depth / 16;
    const std::size_t end = 4 * depth + 32;  // Of the offsets.
    const Target first = cell(relation, depth);
    const bool is_one_cell = (words_[at] ^ high.words_[at]) >> 1 >> (63 - depth % 16 * 4) == 0;
    std::int64_t from = first.offset;
    std::int64_t to = high.cell(relation, depth).offset;
    if (refines_low && end < bits_ && filled(end, false) < *this) {
      cover(relation, filled(end, true), wider, true, false, lock);
      ++from;
    }
    if (refines_high && end < high.bits_ && high < high.filled(end, true)) {
      high.filled(end, false).cover(relation, high, wider, false, true, lock);
      --to;
    }
    const auto lock_in = [&](const Target& its_cell, std::int64_t low, std::int64_t top) {
      if (low <= top)
        lock(depth, its_cell,
             Offsets{static_cast<std::uint32_t>(low), static_cast<std::uint32_t>(top)});
    };
    if (is_one_cell) return lock_in(first, from, to);
    lock_in(first, from, UINT32_MAX);
    lock_in(high.cell(relation, depth), 0, to);
  }

  // With every bit from `bit` on set or clear.
  KeyPrefix filled(std::size_t bit, bool is_set) const {
    KeyPrefix copy = *this;
    for (std::size_t at = bit / 64; at < kWords; ++at) {
      const std::uint64_t mask = kNever >> (at == bit / 64 ? bit % 64 : 0);
      copy.words_[at] = is_set ? words_[at] | mask : words_[at] & ~mask;
    }
    return copy;
  }

  // Adds or subtracts one. False if that wraps around.
  bool step(bool is_up) {
    for (std::size_t at = kWords; at > 0; --at) {
      if (is_up ? ++words_[at - 1] != 0 : words_[at - 1]-- != 0) return true;
    }
    return false;
  }

  // Each part starts a new word. False if no more may follow.
  template <class T>
  [[gnu::always_inline]] bool append(const T& part, bool is_last) {
    const std::size_t at = (bits_ + 63) / 64;
    if (at >= kWords) return is_least_ = false;
    if constexpr (HasSortPrefix<T>) {
      append(part.sort_prefix(), true);
      return is_least_ =
                 false;  // Keys with one prefix may differ, so what follows would be out of order.
    } else if constexpr (WordKey<T>) {
      words_[at] = word_of(part);
      bits_ = 64 * (at + 1);
      return true;
    } else if constexpr (kIsText<T>) {
      return append_text(text_of(part), at, is_last);
    } else {
      return std::apply(
          [&](const auto&... parts) {
            std::size_t left = sizeof...(parts);
            return (... && append(parts, is_last && --left == 0));
          },
          part);
    }
  }

  // A zero byte ends a text that other parts follow. So if such a text has one, the prefix stops
  // there, and comes after all the keys whose text ends there.
  bool append_text(std::string_view text, std::size_t at, bool is_last) {
    const std::size_t zero = is_last ? text.npos : text.find('\0');
    const std::string_view kept = text.substr(0, std::min(zero, 8 * (kWords - at)));
    for (std::size_t i = 0; 8 * i < kept.size(); ++i) words_[at + i] = word_at(kept, 8 * i);
    bits_ = 64 * at + 8 * (kept.size() + !is_last);
    if (zero == kept.size()) *this = filled(bits_, true);
    return is_least_ = kept.size() == text.size() && !text.ends_with('\0');
  }

  std::array<std::uint64_t, kWords> words_{};
  std::size_t bits_ = 0;  // How many came from the key.
  bool is_least_ = true;  // Whether no lesser key has this prefix.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_KEY_PREFIX_H_

// What confines a transaction's place in the serial order, and why.

#ifndef MVCCKIT_INTERNAL_SSI_BOUNDS_H_
#define MVCCKIT_INTERNAL_SSI_BOUNDS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "mvcckit/conflict.h"
#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/key_prefix.h"
#include "mvcckit/internal/predicate_locks/target.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

template <class Key>
struct Link {
  Dependency<Key> dependency{};
  FailureCause cause = FailureCause::kExact;
};

// A time that a place must be before or after. The link is empty if the reason is not known.
template <class Key>
struct Bound {
  std::uint64_t time = 0;
  std::optional<Link<Key>> link = std::nullopt;
};

// A link that one transaction leaves for another, which cannot know it. It only explains a refusal.
// Several may write it at once, so it has a checksum, which also ties it to the occasion `about`.
// Only a key that is an integer fits.
template <class Key, class Policy>
class Note {
 public:
  void write(std::uint64_t about, const Link<Key>& link) {
    const Dependency<Key>& what = link.dependency;
    Words words = {what.reader.value_or(0), what.writer.value_or(0),
                   static_cast<std::uint64_t>(what.relation)};
    words[kFlags] = static_cast<std::uint64_t>(link.cause) << 4 |
                    (what.lock ? static_cast<std::uint64_t>(*what.lock) + 1 : 0) << 1;
    if constexpr (WordKey<Key>) {
      words[kKey] = what.key ? static_cast<std::uint64_t>(*what.key) : 0;
      words[kFlags] |= what.key.has_value();
    }
    words[kFlags] |= checksum(about, words);
    for (std::size_t i = 0; i < words.size(); ++i) words_[i].publish(words[i]);
  }

  std::optional<Link<Key>> read(std::uint64_t about) const {
    Words words;
    std::ranges::transform(words_, words.begin(), [](const auto& word) { return word.get(); });
    const std::uint64_t flags = words[kFlags];
    if ((flags & ~kFlagBits) != checksum(about, words)) return std::nullopt;
    Link<Key> link{{words[0], words[1], RelationId{words[2]}, {}, {}},
                   static_cast<FailureCause>(flags >> 4 & 7)};
    if (const std::uint64_t lock = flags >> 1 & 7)
      link.dependency.lock = static_cast<Granularity>(lock - 1);
    if constexpr (WordKey<Key>) {
      if ((flags & 1) != 0) link.dependency.key = static_cast<Key>(words[kKey]);
    }
    return link;
  }

 private:
  static constexpr std::size_t kKey = 3;
  static constexpr std::size_t kFlags = 4;  // Whether it has a key, the lock and the cause.
  static constexpr std::uint64_t kFlagBits = 0xff;
  using Words = std::array<std::uint64_t, 5>;

  static std::uint64_t checksum(std::uint64_t sum, Words words) {
    words[kFlags] &= kFlagBits;
    for (const std::uint64_t word : words) sum = (sum + word + 1) * 0x9e3779b97f4a7c15U;
    return scramble(sum) & ~kFlagBits;
  }

  std::array<OrderedWord<Policy>, 5> words_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_BOUNDS_H_

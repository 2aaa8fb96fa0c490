// The ranges of one relation that one holder knows that it has locked, as prefixes. No two touch.
//
// It is a cache. Past 257 ranges it starts afresh, so its size has a limit, and no call is long.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_KNOWN_RANGES_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_KNOWN_RANGES_H_

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

namespace mvcckit::internal {

template <class Prefix>
class KnownRanges {
 public:
  // Both ends are in it.
  struct Span {
    bool has(const Span& other) const { return !(other.low < low) && !(high < other.high); }

    Prefix low;
    Prefix high;
  };

  bool is_empty() const { return spans_.empty(); }
  bool has_forgotten() const { return has_forgotten_; }

  void clear() {
    spans_.clear();
    has_forgotten_ = false;
  }

  bool has(const Prefix& key) const {
    const auto first =
        std::ranges::partition_point(spans_, [&](const Span& each) { return each.high < key; });
    return first != spans_.end() && !(key < first->low);
  }

  // Those that touch `span`, or with `all` every one. It makes room for `replace`.
  std::span<const Span> touching(const Span& span, bool all) {
    if (spans_.size() == kMost) spans_.clear(), has_forgotten_ = true;
    if (spans_.size() == spans_.capacity()) spans_.reserve(std::min(2 * spans_.size() + 1, kMost));
    if (all || spans_.empty()) return spans_;
    const auto first = std::ranges::partition_point(
        spans_, [&](const Span& each) { return each.high.is_apart_from(span.low); });
    return {first, std::partition_point(first, spans_.end(), [&](const Span& each) {
              return !span.high.is_apart_from(each.low);
            })};
  }

  // `old` is the last result of `touching`, and lies within `span`.
  void replace(std::span<const Span> old, const Span& span) {
    const auto first = spans_.begin() + (old.data() - spans_.data());
    spans_.insert(spans_.erase(first, first + std::ssize(old)), span);
  }

 private:
  static constexpr std::size_t kMost = 257;  // One more than a relation has by default.

  std::vector<Span> spans_;
  bool has_forgotten_ = false;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_KNOWN_RANGES_H_

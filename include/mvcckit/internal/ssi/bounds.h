// What confines a transaction's place in the serial order, and why. These are plain values, and
// serial_order.h uses them.

#ifndef MVCCKIT_INTERNAL_SSI_BOUNDS_H_
#define MVCCKIT_INTERNAL_SSI_BOUNDS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "mvcckit/conflict.h"
#include "mvcckit/internal/predicate_locks/budget.h"
#include "mvcckit/internal/predicate_locks/partitions.h"

namespace mvcckit::internal {

template <class Key>
struct Link {
  // What it takes once it is shared.
  std::size_t bytes(std::size_t declared) const {
    return heap_bytes(sizeof(Link) + 16) + bytes_owned(dependency.key, declared);
  }

  void rests_on(FailureCause other) { cause = std::max(cause, other); }

  Dependency<Key> dependency;
  std::size_t level;  // It stands for as long as the writer's xid with this index does.
  FailureCause cause;
};

// A link is allocated once and then shared, so that `commit` and `abort` need no memory.
template <class Key>
using SharedLink = std::shared_ptr<const Link<Key>>;

template <class Key>
SharedLink<Key> shared(const SharedLink<Key>& link) {
  return link;
}
template <class Key>
SharedLink<Key> shared(const Link<Key>& link) {
  return std::make_shared<const Link<Key>>(link);
}

// What a validated writer means to those who do not see it.
template <class Key>
struct Placement {
  std::optional<std::uint64_t> name;
  std::uint64_t earliest = 0;  // Its place is after this.
  // Unless it is kNever, the place may be as early as this, although the `finish` is later.
  std::uint64_t rewound_to = kNever;
  SharedLink<Key> rewound_by = nullptr;
  FailureCause cause = FailureCause::kExact;
};

template <class Key>
struct Bound {
  std::uint64_t time = 0;
  SharedLink<Key> link;
};

// The time that a writer's place must be after, as it is now and as it would be after a rollback.
template <class Key>
class LowerBound {
 public:
  const Bound<Key>& now() const { return top_; }

  void clear() {
    top_.time = 0;
    if (below_.capacity() != 0) below_ = std::vector<Bound<Key>>();
  }

  void open_level(std::size_t level) { below_.resize(level, top_); }

  void raise(std::uint64_t time, std::size_t level, const auto& link) {
    if (time <= (level < below_.size() ? below_[level] : top_).time) return;
    const Bound<Key> bound{time, shared(link)};
    for (; level < below_.size() && below_[level].time < time; ++level) below_[level] = bound;
    if (top_.time < time) top_ = bound;
  }

  // Forgets what the writes at `level` and above have added.
  void roll_back(std::size_t level) {
    if (level == 0) return clear();
    top_ = below_[level - 1];
    below_.resize(level - 1);
  }

 private:
  Bound<Key> top_;
  std::vector<Bound<Key>> below_;  // For each lower level, from the writes up to that level.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_BOUNDS_H_

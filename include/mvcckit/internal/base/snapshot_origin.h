// What SSI can learn from a snapshot handle of this library, without depending on its type.

#ifndef MVCCKIT_INTERNAL_BASE_SNAPSHOT_ORIGIN_H_
#define MVCCKIT_INTERNAL_BASE_SNAPSHOT_ORIGIN_H_

#include <cstdint>

namespace mvcckit::internal {

// A handle overloads `unknown_below_in` for this tag.
struct SnapshotOrigin {};

// What `unknown_below` gives for a follower's snapshot, whose writers SSI never hears of.
inline constexpr std::uint64_t kOnAFollower = UINT64_MAX - 1;

// An xid below the result that the snapshot lacks may have been written before the snapshot was
// asked for: it is in doubt after a restart, or the snapshot is imported. Zero if there is none, or
// if `taken` is not one of our handles, or a Result or optional of one.
template <class Taken>
std::uint64_t unknown_below(const Taken& taken) {
  if constexpr (requires { unknown_below_in(SnapshotOrigin(), taken); }) {
    return unknown_below_in(SnapshotOrigin(), taken);
  } else if constexpr (requires {
                         taken.has_value(), unknown_below_in(SnapshotOrigin(), *taken);
                       }) {
    return taken.has_value() ? unknown_below(*taken) : 0;
  } else {
    return 0;
  }
}

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_SNAPSHOT_ORIGIN_H_

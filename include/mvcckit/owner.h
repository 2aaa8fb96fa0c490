// Who a reader, pin or subscriber belongs to, so that its slot can be reclaimed when that one dies.

#ifndef MVCCKIT_OWNER_H_
#define MVCCKIT_OWNER_H_

#include <cstdint>
#include <limits>

namespace mvcckit {

// Any number up to kNoOwner that the engine chooses, such as a process id. Many slots may have one
// owner. Reclaim a dead owner's slots before its number is used again.
enum class Owner : std::uint64_t {};

// For a slot that is never reclaimed.
inline constexpr Owner kNoOwner{std::numeric_limits<std::uint64_t>::max() - 1};

}  // namespace mvcckit

#endif  // MVCCKIT_OWNER_H_

// Who a reader, pin or subscriber belongs to, so that its slot can be reclaimed if that owner dies.

#ifndef MVCCKIT_OWNER_H_
#define MVCCKIT_OWNER_H_

#include <cstdint>
#include <limits>

namespace mvcckit {

// Names the process to which a reader, pin or xid belongs. The engine chooses any number below
// kLeftPrepared, such as a process id, but a table's `begin` takes only numbers below 2^32 - 1.
// Many slots may have the same owner. Reclaim a dead owner's slots before its number is used again.
enum class Owner : std::uint64_t {};

// Stands for no owner. A slot that is claimed with it is never reclaimed.
inline constexpr Owner kNoOwner{std::numeric_limits<std::uint64_t>::max() - 1};

// The owner to which `Ssi::reclaim` gives the sessions of a dead owner's prepared transactions.
inline constexpr Owner kLeftPrepared{std::numeric_limits<std::uint64_t>::max() - 2};

}  // namespace mvcckit

#endif  // MVCCKIT_OWNER_H_

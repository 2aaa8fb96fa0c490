// Transaction ids and their order.
//
// A 64-bit xid never wraps. A 32-bit xid lies on a circle, as in PostgreSQL: it precedes the
// 2^31 - 1 values after it, so xids that are compared must be less than 2^31 apart. No value is
// reserved; an engine with special xids (frozen, invalid) tests for them first.
//
// A call that takes a 64-bit xid accepts a 64-bit integer or a literal. The reference shows such a
// parameter as `Xid64`, and the compiler calls it `internal::WideXid`. Passing a 32-bit xid there
// does not compile, so widen it first. The functions below are wait-free.

#ifndef MVCCKIT_XID_H_
#define MVCCKIT_XID_H_

#include <concepts>
#include <cstdint>
#include <optional>

#include "mvcckit/internal/base/arguments.h"

namespace mvcckit {

// The types that an xid can have.
template <class Xid>
concept XidType = std::same_as<Xid, std::uint64_t> || std::same_as<Xid, std::uint32_t>;
MVCCKIT_INTERNAL_EXPLAINED(XidArgument, XidType, "Xid must be std::uint64_t or std::uint32_t")

// Returns whether `a` was handed out before `b`. Two 32-bit xids must be less than 2^31 apart.
template <internal::XidArgument Xid>
[[nodiscard]] constexpr bool xid_precedes(Xid a, Xid b) noexcept {
  if constexpr (std::same_as<Xid, std::uint32_t>) {
    return static_cast<std::int32_t>(a - b) < 0;
  } else {
    return a < b;
  }
}

// Returns the 64-bit xid nearest to `recent` whose low half is `xid`. The result lies from 2^31
// before `recent` to less than 2^31 after it, and is zero if it would be negative. `recent` is
// typically a table's `next_xid()` or a snapshot's xmax.
[[nodiscard]] constexpr std::uint64_t widen_xid(std::uint32_t xid,
                                                internal::WideXid recent) noexcept {
  const std::int64_t ahead = static_cast<std::int32_t>(xid - static_cast<std::uint32_t>(recent));
  const std::uint64_t wide = recent + static_cast<std::uint64_t>(ahead);
  return ahead < 0 && wide > recent ? 0 : wide;
}

// Returns the last 64-bit xid before `next_xid` whose low half is `xid`, so the result is at most
// 2^32 before `next_xid`. Returns nothing if there is no such xid.
[[nodiscard]] constexpr std::optional<std::uint64_t> widen_past_xid(
    std::uint32_t xid, internal::WideXid next_xid) noexcept {
  if (next_xid <= xid) return std::nullopt;
  return next_xid - 1 - static_cast<std::uint32_t>(next_xid - 1 - xid);
}

}  // namespace mvcckit

#endif  // MVCCKIT_XID_H_

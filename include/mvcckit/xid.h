// Transaction ids and their order.
//
// A 64-bit xid never wraps. A 32-bit xid lies on a circle, as in PostgreSQL: it precedes the
// 2^31 - 1 values after it, so xids that are compared must be less than 2^31 apart. No value is
// reserved; an engine with special xids (frozen, invalid) tests for them first.

#ifndef MVCCKIT_XID_H_
#define MVCCKIT_XID_H_

#include <concepts>
#include <cstdint>

namespace mvcckit {

template <class Xid>
concept XidType = std::same_as<Xid, std::uint64_t> || std::same_as<Xid, std::uint32_t>;

// Whether `a` was handed out before `b`.
template <XidType Xid>
[[nodiscard]] constexpr bool xid_precedes(Xid a, Xid b) noexcept {
  if constexpr (std::same_as<Xid, std::uint32_t>) {
    return static_cast<std::int32_t>(a - b) < 0;
  } else {
    return a < b;
  }
}

}  // namespace mvcckit

#endif  // MVCCKIT_XID_H_

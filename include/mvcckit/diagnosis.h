// What runs in a table, and who holds its horizon back: for a status view, an alert, or the
// clean-up after a dead process.
//
//   if (auto holder = horizon_holder(table); holder && holder->lag > 1'000'000) warn(*holder);
//
// These take no lock and no reader slot, and write nothing shared. They are exact while the table
// stands still. Otherwise an xid that begins or finishes during the call may count or not.

#ifndef MVCCKIT_DIAGNOSIS_H_
#define MVCCKIT_DIAGNOSIS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "mvcckit/owner.h"
#include "mvcckit/pin.h"
#include "mvcckit/table.h"

namespace mvcckit {

namespace internal {

struct Inspector {
  static const auto& finished(const auto& table) { return table.finished(); }
  static const auto& pins(const auto& table) { return table.pins(); }
};

}  // namespace internal

// O(1).
[[nodiscard]] std::size_t running_count(const internal::AnyTable auto& table) {
  const std::uint64_t next = table.next_xid();
  const std::uint64_t finished = internal::Inspector::finished(table).count();
  return static_cast<std::size_t>(next - std::min(next, finished));
}

[[nodiscard]] std::optional<std::uint64_t> oldest_running(const internal::AnyTable auto& table) {
  const std::uint64_t oldest = internal::Inspector::finished(table).oldest_unfinished();
  return oldest < table.next_xid() ? std::optional(oldest) : std::nullopt;
}

// Oldest first. One that no live process has noted may have only just begun: docs/shared_memory.md
// says how to tell it from a dead one's.
[[nodiscard]] std::vector<std::uint64_t> running_xids(const internal::AnyTable auto& table) {
  const std::uint64_t next = table.next_xid();
  std::vector<std::uint64_t> xids;
  std::uint64_t xid = internal::Inspector::finished(table).list_running(xids);
  for (; xid < next; ++xid) xids.push_back(xid);
  return xids;
}

struct HorizonHolder {
  std::uint64_t xid = 0;           // Where the horizon stops.
  std::uint64_t lag = 0;           // From there to `next_xid()`.
  std::optional<Owner> pin_owner;  // Of the reader or pin there. None if `xid` is still running.
};

// None if the horizon could reach `next_xid()`. Linear in `max_readers`.
[[nodiscard]] std::optional<HorizonHolder> horizon_holder(const internal::AnyTable auto& table) {
  HorizonHolder holder;
  holder.xid = internal::Inspector::finished(table).oldest_unfinished();
  const std::optional<PinInfo> pin = internal::Inspector::pins(table).oldest();
  if (pin && pin->xid < holder.xid) holder = {pin->xid, 0, pin->owner};
  const std::uint64_t next = table.next_xid();
  if (holder.xid >= next) return std::nullopt;
  holder.lag = next - holder.xid;
  return holder;
}

}  // namespace mvcckit

#endif  // MVCCKIT_DIAGNOSIS_H_

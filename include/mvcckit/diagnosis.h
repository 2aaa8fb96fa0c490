// What runs in a table, and who holds its horizon back: for a status view or an alert.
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

namespace mvcckit {

// In table.h, which includes this header. `table` below is a TransactionTable or a CsnTable.
template <class Stamps, class Policy, class Lock>
class TableBase;

// Subxids count too.
template <class... Parts>
[[nodiscard]] std::size_t running_count(const TableBase<Parts...>& table) {
  const std::uint64_t next = table.next_xid();
  const std::uint64_t csn = table.finished_.frontier().csn;
  return static_cast<std::size_t>(next - std::min(next, csn));
}

template <class... Parts>
[[nodiscard]] std::optional<std::uint64_t> oldest_running(const TableBase<Parts...>& table) {
  const std::uint64_t oldest = table.finished_.oldest_unfinished();
  return oldest < table.next_xid() ? std::optional(oldest) : std::nullopt;
}

// Oldest first.
template <class... Parts>
[[nodiscard]] std::vector<std::uint64_t> running_xids(const TableBase<Parts...>& table) {
  const std::uint64_t next = table.next_xid();
  std::vector<std::uint64_t> xids;
  std::uint64_t xid = table.finished_.list_running(xids);
  for (; xid < next; ++xid) xids.push_back(xid);
  return xids;
}

struct HorizonHolder {
  std::uint64_t xid = 0;           // Where the horizon stops.
  std::uint64_t lag = 0;           // From there to `next_xid()`.
  std::optional<Owner> pin_owner;  // Of the reader or pin there. None if `xid` is still running.
};

// None if the horizon could reach `next_xid()`. Linear in `max_readers`.
template <class... Parts>
[[nodiscard]] std::optional<HorizonHolder> horizon_holder(const TableBase<Parts...>& table) {
  HorizonHolder holder;
  holder.xid = table.finished_.oldest_unfinished();
  const std::optional<PinInfo> pin = table.pins_.oldest();
  if (pin && pin->xid < holder.xid) holder = {pin->xid, 0, pin->owner};
  const std::uint64_t next = table.next_xid();
  if (holder.xid >= next) return std::nullopt;
  holder.lag = next - holder.xid;
  return holder;
}

}  // namespace mvcckit

#endif  // MVCCKIT_DIAGNOSIS_H_

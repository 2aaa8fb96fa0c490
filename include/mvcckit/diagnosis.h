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
  std::optional<Owner> pin_owner;  // Of the reader or pin there, if that has an owner.
  bool is_running = false;         // Whether `xid` itself holds it, and no reader or pin.
};

// None if the horizon could reach `next_xid()`. Linear in `max_readers`.
template <class... Parts>
[[nodiscard]] std::optional<HorizonHolder> horizon_holder(const TableBase<Parts...>& table) {
  HorizonHolder holder{table.finished_.oldest_unfinished(), 0, std::nullopt, true};
  const std::optional<PinInfo> pin = table.pins_.oldest();
  if (pin && pin->xid < holder.xid) holder = {pin->xid, 0, pin->owner};
  const std::uint64_t next = table.next_xid();
  if (holder.xid >= next) return std::nullopt;
  holder.lag = next - holder.xid;
  return holder;
}

// Where `advance_horizon` would move the horizon now. It is only for people to read: an import or a
// pin may still reach back before it, so clean-up must not use it.
template <class... Parts>
[[nodiscard]] std::uint64_t possible_horizon(const TableBase<Parts...>& table) {
  const std::uint64_t next = table.next_xid();
  const std::optional<HorizonHolder> holder = horizon_holder(table);
  return holder ? holder->xid : next;
}

}  // namespace mvcckit

#endif  // MVCCKIT_DIAGNOSIS_H_

// What runs in a table, and who holds its horizon back: for a status view or an alert.
//
//   for (const ReaderState& reader : state_of(table).readers) {
//     if (reader.age > 1'000'000) table.expire(reader.id);
//   }
//
// These take no lock and no reader slot, and write nothing shared. They are exact while the table
// stands still. Otherwise an xid that begins or finishes during the call may count or not.

#ifndef MVCCKIT_DIAGNOSIS_H_
#define MVCCKIT_DIAGNOSIS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "mvcckit/internal/horizon/pin_word.h"
#include "mvcckit/internal/horizon/roster.h"
#include "mvcckit/internal/table/inside.h"
#include "mvcckit/owner.h"
#include "mvcckit/pin.h"
#include "mvcckit/reader_id.h"
#include "mvcckit/snapshot.h"

namespace mvcckit {

// In table.h, which includes this header. `table` below is a TransactionTable or a CsnTable.
template <class Stamps, class Policy, class Lock>
class TableBase;

// Subxids count too.
template <class... Parts>
[[nodiscard]] std::size_t running_count(const TableBase<Parts...>& table) {
  const std::uint64_t next = table.next_xid();
  const std::uint64_t csn = internal::Inside::finished(table).frontier().csn;
  return static_cast<std::size_t>(next - std::min(next, csn));
}

template <class... Parts>
[[nodiscard]] std::optional<std::uint64_t> oldest_running(const TableBase<Parts...>& table) {
  const std::uint64_t oldest = internal::Inside::finished(table).oldest_unfinished();
  return oldest < table.next_xid() ? std::optional(oldest) : std::nullopt;
}

// Oldest first.
template <class... Parts>
[[nodiscard]] std::vector<std::uint64_t> running_xids(const TableBase<Parts...>& table) {
  const std::uint64_t next = table.next_xid();
  Snapshot<> now;
  internal::Inside::finished(table).copy_to(now);
  std::vector<std::uint64_t> xids = now.running();
  for (std::uint64_t xid = now.xmax(); xid < next; ++xid) xids.push_back(xid);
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
  HorizonHolder holder{internal::Inside::finished(table).oldest_unfinished(), 0, std::nullopt,
                       true};
  const std::optional<PinInfo> pin = internal::Inside::readers(table).oldest();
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

// One reader or standing pin.
struct ReaderState {
  ReaderId id{};
  ReaderKind kind{};
  std::optional<Owner> owner;  // None if it was opened without one.

  // The xmin of the reader's oldest snapshot, or the pin's xid. None if the reader has no handle.
  std::optional<std::uint64_t> xmin;

  // How many xids have finished since the reader's oldest snapshot was taken, or zero if it has
  // none. For a standing pin, how many have begun since its xid.
  std::uint64_t age = 0;
};

// How much of one capacity is in use.
struct Usage {
  std::size_t used = 0;
  std::size_t limit = 0;
};

struct TableState {
  std::vector<ReaderState> readers;    // With the standing pins. The greatest age comes first.
  std::vector<std::uint64_t> running;  // Oldest first.
  std::uint64_t next_xid = 0;
  std::uint64_t horizon = 0;  // Where the last round of clean-up has left it.
  Usage max_readers;
  Usage max_running;
};

// Returns all that a monitor can know of a table. Linear in `max_readers` and the running xids.
template <class... Parts>
[[nodiscard]] TableState state_of(const TableBase<Parts...>& table) {
  const auto& readers = internal::Inside::readers(table);
  const auto& finished = internal::Inside::finished(table);
  TableState state{{}, running_xids(table), table.next_xid(), readers.last(), {}, {}};
  const std::uint64_t csn = finished.frontier().csn;
  readers.for_each([&](std::size_t index, const internal::PinView& pin, const auto* roster) {
    const std::optional<Owner> owner = readers.slots()[index].owner();
    if (!owner) return;
    ReaderState& reader = state.readers.emplace_back(ReaderState{pin.id, pin.kind, {}, {}, 0});
    if (owner != kNoOwner) reader.owner = owner;
    if (pin.xid == internal::kUnpinned) return;
    reader.xmin = pin.xid;
    reader.age = roster != nullptr ? csn - std::min(csn, roster->oldest(/*with_unfinished=*/false))
                                   : state.next_xid - std::min(state.next_xid, pin.xid);
  });
  std::ranges::stable_sort(state.readers, std::greater(), &ReaderState::age);
  state.max_readers = {state.readers.size(), readers.slots().size()};
  state.max_running = {state.running.size(), finished.sizes().max_running};
  return state;
}

}  // namespace mvcckit

#endif  // MVCCKIT_DIAGNOSIS_H_

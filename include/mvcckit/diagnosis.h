// What runs in a table, and who holds its horizon back: for a status view or an alert.
//
//   for (const ReaderState& reader : state_of(table).readers) {
//     if (reader.age > 1'000'000) table.expire(reader.id);
//   }
//
// Each function takes a TransactionTable or a CsnTable, and is safe from many threads at once. The
// functions take no lock and no slot, and write nothing shared. They are exact while the table
// stands still. Otherwise an xid that begins or finishes during the call may count or not.

#ifndef MVCCKIT_DIAGNOSIS_H_
#define MVCCKIT_DIAGNOSIS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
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

// Defined in table.h, which includes this header.
template <class Csns, class Policy, class Lock>
class TableBase;

// Returns how many xids are running, subxids included. Lock-free.
template <class... Parts>
[[nodiscard]] std::size_t running_count(const TableBase<Parts...>& table) {
  const std::uint64_t next = table.next_xid();
  const std::uint64_t rank = internal::Inside::finished(table).frontier().rank;
  return static_cast<std::size_t>(next - std::min(next, rank));
}

// Returns the oldest running xid, or nothing if no xid is running. Lock-free.
template <class... Parts>
[[nodiscard]] std::optional<std::uint64_t> oldest_running(const TableBase<Parts...>& table) {
  const std::uint64_t oldest = internal::Inside::finished(table).oldest_unfinished();
  return oldest < table.next_xid() ? std::optional(oldest) : std::nullopt;
}

// Returns the running xids, subxids included, oldest first. Lock-free, apart from allocation.
template <class... Parts>
[[nodiscard]] std::vector<std::uint64_t> running_xids(const TableBase<Parts...>& table) {
  const std::uint64_t next = table.next_xid();
  Snapshot<> now;
  internal::Inside::finished(table).copy_to(now);
  std::vector<std::uint64_t> xids = now.running();
  for (std::uint64_t xid = now.xmax(); xid < next; ++xid) xids.push_back(xid);
  return xids;
}

// What holds a table's horizon back: a running xid, a reader or a standing pin.
struct HorizonHolder {
  // The xid at which the horizon stops.
  std::uint64_t xid = 0;

  // How far `xid` is behind the table's `next_xid()`.
  std::uint64_t lag = 0;

  // The owner of the reader or standing pin at `xid`. Empty if that has no owner, or if
  // `is_running` is true.
  std::optional<Owner> pin_owner;

  // True if the horizon stops because `xid` is running, and false if a reader or pin stops it
  // sooner.
  bool is_running = false;
};

// Returns what holds the horizon back the most, or nothing if the horizon could reach `next_xid()`.
// Linear in `max_readers`. Lock-free.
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

// Returns where `advance_horizon` would move the horizon now. The result is only for monitoring. An
// import or a standing pin may still reach back before it, so clean-up must not use it. Linear in
// `max_readers`. Lock-free.
template <class... Parts>
[[nodiscard]] std::uint64_t possible_horizon(const TableBase<Parts...>& table) {
  const std::uint64_t next = table.next_xid();
  const std::optional<HorizonHolder> holder = horizon_holder(table);
  return holder ? holder->xid : next;
}

// What a monitor can know of one reader or standing pin.
struct ReaderState {
  // The id of the reader or pin, which the table's `expire` takes.
  ReaderId id{};

  // Whether this is a standing pin or a reader, and which kind of reader.
  ReaderKind kind{};

  // The owner. Empty if the reader or pin was opened without an owner.
  std::optional<Owner> owner;

  // The xmin of the reader's oldest snapshot, or the pin's xid. Empty if the reader has no handle.
  std::optional<std::uint64_t> xmin;

  // How many xids have finished since the reader's oldest snapshot was taken, or zero if it has
  // none. For a standing pin or a restored snapshot, how many have begun since `xmin`.
  std::uint64_t age = 0;
};

// How much of one capacity is in use.
struct Usage {
  // How many are in use.
  std::size_t used = 0;

  // How many the table has room for.
  std::size_t limit = 0;
};

// What `state_of` reports about a table.
struct TableState {
  // The open readers and standing pins. The greatest `age` comes first.
  std::vector<ReaderState> readers;

  // The running xids, oldest first.
  std::vector<std::uint64_t> running;

  // The xid that `begin` hands out next.
  std::uint64_t next_xid = 0;

  // The horizon, as the last `advance_horizon` or census left it.
  std::uint64_t horizon = 0;

  // How many readers and standing pins are open, and the limit.
  Usage max_readers;

  // How many xids are running, and the limit.
  Usage max_running;
};

// Returns all that a monitor can know of a table. Linear in `max_readers` and the running xids.
// Lock-free, apart from allocation.
template <class... Parts>
[[nodiscard]] TableState state_of(const TableBase<Parts...>& table) {
  const auto& readers = internal::Inside::readers(table);
  const auto& finished = internal::Inside::finished(table);
  TableState state{{}, running_xids(table), table.next_xid(), readers.last(), {}, {}};
  const std::uint64_t rank = finished.frontier().rank;
  readers.for_each([&](std::size_t index, const internal::PinView& pin, const auto* roster) {
    const std::optional<Owner> owner = readers.slots()[index].owner();
    if (!owner) return;
    ReaderState& reader = state.readers.emplace_back(ReaderState{pin.id, pin.kind, {}, {}, 0});
    if (owner != kNoOwner) reader.owner = owner;
    if (pin.xid == internal::kUnpinned) return;
    reader.xmin = pin.xid;
    const std::uint64_t oldest = roster != nullptr ? roster->oldest(/*with_unfinished=*/false) : 0;
    reader.age = oldest != 0 ? rank - std::min(rank, oldest)
                             : state.next_xid - std::min(state.next_xid, pin.xid);
  });
  std::ranges::sort(state.readers, [](const ReaderState& a, const ReaderState& b) {
    return a.age != b.age ? a.age > b.age : a.id < b.id;
  });
  state.max_readers = {state.readers.size(), readers.slots().size()};
  state.max_running = {state.running.size(), finished.sizes().max_running};
  return state;
}

}  // namespace mvcckit

#endif  // MVCCKIT_DIAGNOSIS_H_

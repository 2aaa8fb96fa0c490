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

#include "mvcckit/internal/table/table_core.h"
#include "mvcckit/owner.h"
#include "mvcckit/pin.h"
#include "mvcckit/reader_id.h"

namespace mvcckit {

// Returns how many xids are running, subxids included. Lock-free.
[[nodiscard]] std::size_t running_count(const internal::HasCore auto& table) {
  const std::uint64_t next = table.core().next_xid();
  const std::uint64_t rank = table.core().now().rank;
  return static_cast<std::size_t>(next - std::min(next, rank));
}

// Returns the oldest running xid, or nothing if no xid is running. Lock-free.
[[nodiscard]] std::optional<std::uint64_t> oldest_running(const internal::HasCore auto& table) {
  const std::uint64_t oldest = table.core().oldest_unfinished();
  return oldest < table.core().next_xid() ? std::optional(oldest) : std::nullopt;
}

// Returns the running xids, subxids included, oldest first. Lock-free, apart from allocation.
[[nodiscard]] std::vector<std::uint64_t> running_xids(const internal::HasCore auto& table) {
  return table.core().running_xids();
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
// Linear in the peak of readers. Lock-free.
[[nodiscard]] std::optional<HorizonHolder> horizon_holder(const internal::HasCore auto& table) {
  HorizonHolder holder{table.core().oldest_unfinished(), 0, std::nullopt, true};
  const std::optional<PinInfo> pin = table.core().oldest_pin();
  if (pin && pin->xid < holder.xid) holder = {pin->xid, 0, pin->owner};
  const std::uint64_t next = table.core().next_xid();
  if (holder.xid >= next) return std::nullopt;
  holder.lag = next - holder.xid;
  return holder;
}

// Returns where `advance_horizon` would move the horizon now. The result is only for monitoring. An
// import or a standing pin may still reach back before it, so clean-up must not use it. Linear in
// the peak of readers. Lock-free.
[[nodiscard]] std::uint64_t possible_horizon(const internal::HasCore auto& table) {
  const std::uint64_t next = table.core().next_xid();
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

  // How many xids have finished since the reader's oldest snapshot was taken or the read pin was
  // held, or zero if it holds nothing. For a standing pin or a restored snapshot, how many have
  // begun since `xmin`.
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

// Returns all that a monitor can know of a table. Linear in the peak of readers and the running
// xids. Lock-free, apart from allocation.
[[nodiscard]] TableState state_of(const internal::HasCore auto& table) {
  const auto& core = table.core();
  TableState state{{}, core.running_xids(), core.next_xid(), core.horizon(), {}, {}};
  const std::uint64_t rank = core.now().rank;
  core.for_each_pin([&](const internal::PinState& pin) {
    ReaderState& reader = state.readers.emplace_back(ReaderState{pin.id, pin.kind, {}, pin.xid, 0});
    if (pin.owner != kNoOwner) reader.owner = pin.owner;
    if (!pin.xid) return;
    reader.age = pin.rank != 0 ? rank - std::min(rank, pin.rank)
                               : state.next_xid - std::min(state.next_xid, *pin.xid);
  });
  std::ranges::sort(state.readers, [](const ReaderState& a, const ReaderState& b) {
    return a.age != b.age ? a.age > b.age : a.id < b.id;
  });
  state.max_readers = {state.readers.size(), core.max_readers()};
  state.max_running = {state.running.size(), core.max_running()};
  return state;
}

}  // namespace mvcckit

#endif  // MVCCKIT_DIAGNOSIS_H_

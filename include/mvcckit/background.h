// Long work that writes and reads only its own data, such as a checkpoint or a vacuum, and that
// must not hold up the clean-up of all other data.
//
//   const std::uint64_t xid = table.begin_background().value();  // if the work writes
//   auto reader = table.open_background_reader().value();
//   auto snapshot = reader.snapshot();
//   snapshot.for_own_data().had_finished(row.xid);
//
//   const Horizons horizons = table.advance_horizons();          // the cleaner
//   clean_up_below(is_the_works_own(relation) ? horizons.full : horizons.main);
//
// The work's *own data* is whatever the engine cleans up only below the full horizon, or by a
// census. `advance_horizon`, a census and every other part count background work like any other.
//
// A replica and a restarted table do not know which xids were background xids. So an engine whose
// replicas replay its clean-up, or that restores snapshots after a restart, uses the full horizon.

#ifndef MVCCKIT_BACKGROUND_H_
#define MVCCKIT_BACKGROUND_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/table_reader.h"

namespace mvcckit {

// What a table's `advance_horizons` returns. No field ever goes back, and each is at most the next.
struct Horizons {
  // The horizon that counts background work too, as `advance_horizon` returns it.
  std::uint64_t full = 0;

  // The horizon for data that no background work writes or reads. Every xid below it, other than a
  // background xid, has finished in every live or future snapshot of an ordinary reader.
  std::uint64_t main = 0;

  // Every xid below this one has finished, other than a background xid.
  std::uint64_t oldest_running = 0;
};

template <class Reader>
class BackgroundReader;

// A handle on a snapshot of a BackgroundReader. It holds back only the full horizon, so it is no
// PinnedSnapshot, and code that takes one of those does not compile with it. It belongs to its
// reader's thread, can be moved, and must not outlive its reader. `Reader` is the table's plain
// reader type. Programs name this class as `Table::BackgroundSnapshot`. Members are wait-free.
template <class Reader>
class [[nodiscard]] BackgroundSnapshot {
 public:
  // Returns the `const Table::Snapshot&`, for reading data that is cleaned up only below the full
  // horizon. Other data may lack the versions that it sees. It is a misuse if the handle is empty.
  const auto& for_own_data() const MVCCKIT_INTERNAL_LIFETIME_BOUND { return *handle_; }

  // Lets go of the snapshot, and leaves the handle empty.
  void reset() { handle_.reset(); }

 private:
  friend class BackgroundReader<Reader>;

  explicit BackgroundSnapshot(typename Reader::PinnedSnapshot handle)
      : handle_(std::move(handle)) {}

  typename Reader::PinnedSnapshot handle_;
};

// A source of snapshots that do not hold the main horizon back, from a table's
// `open_background_reader`. It belongs to one thread at a time, can be moved, and must not outlive
// a table on the heap. `Reader` is the table's plain reader type. Programs name this class as
// `Table::BackgroundReader`.
template <class Reader>
class BackgroundReader {
 public:
  // Returns a handle on a snapshot that includes every `finish` that returned before this call.
  // Lock-free, apart from allocation.
  BackgroundSnapshot<Reader> snapshot() { return BackgroundSnapshot<Reader>(reader_.snapshot()); }

  // Acts as a plain reader's `reserve` does.
  void reserve(std::size_t handles = 1) { reader_.reserve(handles); }

 private:
  template <class, class, class>
  friend class internal::TableCore;

  explicit BackgroundReader(Reader reader) : reader_(std::move(reader)) {}

  Reader reader_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_BACKGROUND_H_

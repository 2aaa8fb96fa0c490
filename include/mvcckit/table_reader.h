// One connection's source of a table's snapshots.
//
//   auto reader = table.open_reader().value();
//   auto snapshot = reader.snapshot();
//   snapshot->had_finished(xid);

#ifndef MVCCKIT_TABLE_READER_H_
#define MVCCKIT_TABLE_READER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "mvcckit/internal/horizon/held_snapshots.h"
#include "mvcckit/internal/table/reader.h"
#include "mvcckit/pinned_snapshot.h"

namespace mvcckit {

namespace internal {
template <class Csns, class Source, class Lock>
class TableCore;
}  // namespace internal

template <class Reader>
class ExpirableReader;
template <class Reader>
class ExpirableSnapshot;

// The reader of both tables, from `open_reader`. Programs name it as `Table::Reader`, and `Source`
// is an internal type.
//
// A reader belongs to one thread at a time. It can be moved, and using it after a move is a misuse.
// It must outlive its handles, and must not outlive a table on the heap. Destroying it releases its
// slot, and is lock-free.
//
// After `a = std::move(b)`, the old handles of `a` may live until `b` is destroyed, which is all
// that `b` is then fit for. So a struct that holds a reader and then its handle can be assigned
// member by member.
template <class Source>
class TableReader {
  using State = internal::Reader<Source>;

 public:
  // The handle that `snapshot` returns.
  using PinnedSnapshot =
      mvcckit::PinnedSnapshot<typename Source::Snapshot, typename Source::Policy>;

  // Returns a handle on a snapshot that includes every `finish` that returned before this call. Any
  // number of handles may be alive. Wait-free if no xid has finished since the reader's last
  // snapshot. Otherwise it is lock-free, apart from allocation while the reader's memory still
  // grows; see `reserve`.
  [[gnu::always_inline]] PinnedSnapshot snapshot() { return state_->snapshot(); }

  // Allocates all that the reader can need while at most `handles` of its handles are alive, the
  // new one included, so that `snapshot` can no longer fail. Each handle takes about 20 bytes of
  // address space for each of `max_running`, of which it touches only what the load needs. It is a
  // misuse if the reader has a handle, or unless `handles` is from 1 to 2^20.
  void reserve(std::size_t handles = 1) { state_->reserve(handles); }

  // Makes the next `snapshot` build a new snapshot, even if no xid has finished. Handles that are
  // alive keep their answers. Wait-free.
  void invalidate() { state_->invalidate(); }

  // Returns how many calls of `snapshot` reused the last snapshot. Wait-free.
  [[nodiscard]] std::uint64_t hits() const { return state_->hits(); }

  // Returns how many snapshots the reader has built. Wait-free.
  [[nodiscard]] std::uint64_t rebuilds() const { return state_->rebuilds(); }

 private:
  template <class, class, class>
  friend class internal::TableCore;
  friend class ExpirableReader<TableReader>;
  friend class ExpirableSnapshot<TableReader>;

  explicit TableReader(std::unique_ptr<State> state) : state_(std::move(state)) {}

  internal::ConnectionState<State> state_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TABLE_READER_H_

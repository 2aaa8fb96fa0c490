// Hands out xids, finishes them, and gives readers snapshots without a lock.
//
//   TransactionTable<> table({.max_readers = 128});
//   auto reader = table.open_reader();   // one for each connection
//   auto xid = table.begin();
//   table.finish(*xid);                  // commit or abort
//   auto snapshot = reader->snapshot();  // snapshot->had_finished(*xid)
//
// table.h has the members and their contracts. A snapshot is a private bitmap of the running xids,
// so lookups touch no shared memory, and taking one costs a bit for each recent xid.

#ifndef MVCCKIT_TRANSACTION_TABLE_H_
#define MVCCKIT_TRANSACTION_TABLE_H_

#include <optional>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/bitmap_table/bitmap_source.h"
#include "mvcckit/internal/bitmap_table/no_csns.h"
#include "mvcckit/lock.h"
#include "mvcckit/owner.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/snapshot_cache.h"
#include "mvcckit/table.h"

namespace mvcckit {

template <internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class TransactionTable;

// The class behind `TransactionTable::Reader`, which is the name that programs use. It appears in
// compilers' messages. `Policy` is the table's.
template <class Policy>
class TransactionTableReader : public SnapshotCache<const internal::BitmapSource<Policy>, Policy> {
  template <internal::PolicyArgument, internal::LockArgument>
  friend class TransactionTable;

  TransactionTableReader(const internal::BitmapSource<Policy>& source, Pin<Policy> pin,
                         const internal::Enrolment<Policy>& enrolment)
      : TransactionTableReader::SnapshotCache(source, std::move(pin), enrolment) {}
};

// A table whose snapshots are private copies of the running xids. Every member is safe from many
// threads at once, and processes can share a table. It cannot be copied or moved. It is a misuse to
// destroy a table on the heap before its readers and pins. `Policy` chooses the 64-bit atomics, and
// `Lock` is the type of the locks that a few rare steps take.
template <internal::PolicyArgument Policy, internal::LockArgument Lock>
class TransactionTable : public TableBase<internal::NoCsns, Policy, Lock> {
 public:
  // One connection's source of snapshots. Its `snapshot()` returns a handle, and is wait-free if no
  // xid has finished since the reader's last snapshot. Otherwise that call is lock-free, apart from
  // allocation while the reader's memory still grows. A reader belongs to one thread at a time, and
  // can be moved. It must outlive its handles, and must not outlive a table on the heap. Destroying
  // it releases its slot.
  using Reader = TransactionTableReader<Policy>;

  // The handle that a reader's `snapshot()` returns.
  using PinnedSnapshot = typename Reader::PinnedSnapshot;

  // The snapshot to which a handle points. It can be copied, but a copy holds nothing back.
  using Snapshot = mvcckit::Snapshot<>;

  // A reader whose snapshots `expire` can take away.
  using ExpirableReader = mvcckit::ExpirableReader<Reader>;

  // The handle that an expirable reader's `snapshot()` returns.
  using ExpirableSnapshot = mvcckit::ExpirableSnapshot<Reader>;

  // Makes a table on the heap. To make one in shared memory, use `create_in`.
  explicit TransactionTable(const TableOptions& options = {})
      : TransactionTable(internal::Region(TransactionTable::bytes_for(options)), options) {}
  // A part cannot be copied or moved. `volatile` keeps `TransactionTable part({})` from being
  // ambiguous.
  TransactionTable(const volatile TransactionTable&) = delete;

  // Returns a new reader, or nothing while `max_readers` readers and pins are open. If `owner`
  // dies, `reclaim` closes the reader. Lock-free, apart from allocation.
  [[nodiscard]] std::optional<Reader> open_reader(Owner owner = kNoOwner) {
    return this->template open<Reader>(owner, ReaderKind::kReader, make_reader());
  }

  // Returns a new expirable reader, and otherwise acts as `open_reader` does.
  [[nodiscard]] std::optional<ExpirableReader> open_expirable_reader(Owner owner = kNoOwner) {
    return this->template open_expirable<Reader>(owner, make_reader());
  }

 private:
  friend struct internal::Sharing<TransactionTable>;

  static internal::Layout layout(const TableOptions& options) {
    return TransactionTable::layout_as("TransactionTable", options);
  }

  TransactionTable(internal::Region region, const TableOptions& options)
      : TransactionTable::TableBase(std::move(region), options, internal::TableStart(options)) {}

  auto make_reader() {
    return [this](auto& pin, const auto& enrolment) {
      return Reader(source_, std::move(pin), enrolment);
    };
  }

  internal::BitmapSource<Policy> source_{this->finished()};
};

}  // namespace mvcckit

#endif  // MVCCKIT_TRANSACTION_TABLE_H_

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

#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/expirable_reader.h"
#include "mvcckit/internal/shared_memory/placer.h"
#include "mvcckit/lock.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/table.h"
#include "mvcckit/table_reader.h"

namespace mvcckit {

// The type of `TransactionTable::Reader`, which is the name that programs use. `Policy` is the
// table's.
template <class Policy>
using TransactionTableReader = TableReader<internal::BitmapSource<Policy>>;

// A table whose snapshots are private copies of the running xids. Every member is safe from many
// threads at once, and processes can share a table. It cannot be copied or moved. It is a misuse to
// destroy a table on the heap before its readers and pins. `Policy` chooses the 64-bit atomics, and
// `Lock` is the type of the locks that a few rare steps take.
template <internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class TransactionTable
    : public TableBase<internal::NoCsns, internal::BitmapSource<Policy>, Policy, Lock> {
 public:
  // One connection's source of snapshots, from `open_reader`.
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
      : TransactionTable(internal::Placer<TransactionTable>::on_heap(options), options) {}
  // A part cannot be copied or moved. `volatile` keeps `TransactionTable part({})` from being
  // ambiguous.
  TransactionTable(const volatile TransactionTable&) = delete;

 private:
  friend struct internal::Placer<TransactionTable>;

  static internal::Layout layout(const TableOptions& options) {
    return TransactionTable::layout_as("TransactionTable", options);
  }

  TransactionTable(internal::Region&& region, const TableOptions& options)
      : TransactionTable::TableBase(std::move(region), options) {}
};

}  // namespace mvcckit

#endif  // MVCCKIT_TRANSACTION_TABLE_H_

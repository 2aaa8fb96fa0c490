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
#include "mvcckit/internal/bitmap_table/no_stamps.h"
#include "mvcckit/lock.h"
#include "mvcckit/owner.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/snapshot_cache.h"
#include "mvcckit/table.h"

namespace mvcckit {

template <internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class TransactionTable;

// TransactionTable::Reader, under any lock. It is a class so that compilers call it by this name.
template <class Policy>
class TransactionTableReader : public SnapshotCache<const internal::BitmapSource<Policy>, Policy> {
  template <internal::PolicyArgument, internal::LockArgument>
  friend class TransactionTable;

  TransactionTableReader(const internal::BitmapSource<Policy>& source, Pin<Policy> pin,
                         const internal::Enrolment<Policy>& enrolment)
      : TransactionTableReader::SnapshotCache(source, std::move(pin), enrolment) {}
};

template <internal::PolicyArgument Policy, internal::LockArgument Lock>
class TransactionTable : public TableBase<internal::NoStamps, Policy, Lock> {
 public:
  // One connection's source of snapshots: `snapshot()`, `hits()` and `rebuilds()`. `snapshot` is
  // wait-free if nothing has finished since the last one, and otherwise lock-free, apart from
  // allocation while the reader's memory still grows. A reader must not outlive a table on the
  // heap.
  using Reader = TransactionTableReader<Policy>;
  using PinnedSnapshot = typename Reader::PinnedSnapshot;
  using Snapshot = mvcckit::Snapshot<>;
  using ExpirableReader = mvcckit::ExpirableReader<Reader>;
  using ExpirableSnapshot = mvcckit::ExpirableSnapshot<Reader>;

  explicit TransactionTable(const TableOptions& options = {})
      : TransactionTable(internal::Region(TransactionTable::bytes_for(options)), options) {}
  // A part cannot be copied or moved. `volatile` keeps `TransactionTable part({})` from being
  // ambiguous.
  TransactionTable(const volatile TransactionTable&) = delete;

  // A reader, or none while `max_readers` are open. Lock-free, apart from allocation.
  [[nodiscard]] std::optional<Reader> open_reader(Owner owner = kNoOwner) {
    return this->template open<Reader>(owner, ReaderKind::kReader, make_reader());
  }

  // The same for a reader that `expire` can stop.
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

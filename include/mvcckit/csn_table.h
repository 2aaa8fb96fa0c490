// A transaction table that gives each commit a commit sequence number, and whose snapshots stay
// cheap beside many thousands of writers.
//
//   CsnTable<> table({.max_readers = 128});
//   const Csn csn = table.finish(*table.begin());  // may be stamped on the rows
//   auto snapshot = reader->snapshot();            // snapshot->includes(csn)
//
// It has every member and contract in table.h, as TransactionTable does, and `finish` returns the
// CSN. Its memory is fixed. No old transaction or snapshot, even one whose thread sleeps, changes
// an answer or slows a writer.

#ifndef MVCCKIT_CSN_TABLE_H_
#define MVCCKIT_CSN_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/csn_snapshot.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/csn_table/csn_source.h"
#include "mvcckit/internal/csn_table/kept_csns.h"
#include "mvcckit/lock.h"
#include "mvcckit/owner.h"
#include "mvcckit/snapshot_cache.h"
#include "mvcckit/table.h"

namespace mvcckit {

template <internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class CsnTable;

// The class behind `CsnTable::Reader`, which is the name that programs use. It appears in
// compilers' messages. `Policy` is the table's.
template <class Policy>
class CsnTableReader : public SnapshotCache<const internal::CsnSource<Policy>, Policy> {
  template <internal::PolicyArgument, internal::LockArgument>
  friend class CsnTable;

  CsnTableReader(const internal::CsnSource<Policy>& source, Pin<Policy> pin,
                 const internal::Enrolment<Policy>& enrolment)
      : CsnTableReader::SnapshotCache(source, std::move(pin), enrolment) {}
};

// A table that numbers its commits and aborts with CSNs. Every member is safe from many threads at
// once, and processes can share a table. It cannot be copied or moved. It is a misuse to destroy a
// table on the heap before its readers and pins. `Policy` chooses the 64-bit atomics, and `Lock` is
// the type of the locks that a few rare steps take.
template <internal::PolicyArgument Policy, internal::LockArgument Lock>
class CsnTable : public TableBase<internal::KeptCsns<Policy, Lock>, Policy, Lock> {
 public:
  // One connection's source of snapshots, with the contract of `TransactionTable::Reader`. Beside
  // more than about a thousand running xids, its `snapshot()` copies only the oldest of them, and
  // shares the table's memory for the rest. It copies them all if the reader already has handles on
  // `csn_slots` different snapshots that share, or if old snapshots hold all of that memory.
  using Reader = CsnTableReader<Policy>;

  // The handle that a reader's `snapshot()` returns.
  using PinnedSnapshot = typename Reader::PinnedSnapshot;

  // The snapshot to which a handle points. It cannot be copied.
  using Snapshot = CsnSnapshot<Policy>;

  // A reader whose snapshots `expire` can take away.
  using ExpirableReader = mvcckit::ExpirableReader<Reader>;

  // The handle that an expirable reader's `snapshot()` returns.
  using ExpirableSnapshot = mvcckit::ExpirableSnapshot<Reader>;

  // Makes a table on the heap. To make one in shared memory, use `create_in`.
  explicit CsnTable(const TableOptions& options = {})
      : CsnTable(internal::Region(CsnTable::bytes_for(options)), options) {}
  // A part cannot be copied or moved. `volatile` keeps `CsnTable part({})` from being ambiguous.
  CsnTable(const volatile CsnTable&) = delete;

  // Returns a new reader, or nothing while `max_readers` readers and pins are open. If `owner`
  // dies, `reclaim` closes the reader. Lock-free, apart from allocation.
  [[nodiscard]] std::optional<Reader> open_reader(Owner owner = kNoOwner) {
    return this->template open<Reader>(owner, ReaderKind::kReader, make_reader(/*shares=*/true));
  }

  // Returns a new expirable reader, and otherwise acts as `open_reader` does. The reader's
  // snapshots always copy the running xids, so that an expired snapshot keeps none of the table's
  // memory.
  [[nodiscard]] std::optional<ExpirableReader> open_expirable_reader(Owner owner = kNoOwner) {
    return this->template open_expirable<Reader>(owner, make_reader(/*shares=*/false));
  }

  // Returns a stamp for the rows of `xid`, or kNoCsn if it has none to give. Every live or future
  // snapshot `includes` the stamp exactly if `xid` had finished in that snapshot.
  //
  // The stamp is the xid's CSN while the table remembers it, which is usually until `csn_history`
  // later xids have begun. After that the result is kAncientCsn if the xid is below the horizon, as
  // `advance_horizon` last left it. Otherwise, and until the xid has finished, the result is
  // kNoCsn: leave the xid on the row, and ask `had_finished`. A table that follows a log remembers
  // no CSNs, since `csn_at` gives them. Lock-free.
  [[nodiscard]] Csn csn_of(internal::WideXid xid) const {
    const std::optional<std::uint64_t> found = this->finished().find(xid);
    if (!found) return kNoCsn;
    const std::uint64_t csn = this->follows_log() ? 0
                              : *found != 0       ? *found
                                                  : this->csns().history().csn_of(xid);
    return csn == 0 && xid < this->pins().last() ? kAncientCsn : Csn{csn};
  }

 private:
  friend struct internal::Sharing<CsnTable>;

  static internal::Layout layout(const TableOptions& options) {
    internal::Layout layout = CsnTable::layout_as("CsnTable", options);
    layout.parameters.push_back({"csn_slots", options.csn_slots});
    layout.parameters.push_back({"csn_history", options.csn_history});
    return layout;
  }

  using Sources = std::vector<internal::CsnSource<Policy>>;

  static Sources room_for_sources(const TableOptions& options) {
    Sources room;
    room.reserve(2 * options.max_readers);
    return room;
  }

  // It allocates before it writes to the region, so that a failure leaves the memory as it was.
  CsnTable(internal::Region region, const TableOptions& options)
      : CsnTable(std::move(region), options, room_for_sources(options)) {}

  CsnTable(internal::Region region, const TableOptions& options, Sources room)
      : CsnTable::TableBase(std::move(region), options, internal::TableStart(options)),
        sources_(std::move(room)) {
    for (std::size_t i = 0; i < 2 * options.max_readers; ++i) {
      sources_.emplace_back(this->finished(), this->csns().sheets(), i, this->birth());
    }
  }

  auto make_reader(bool shares) {
    return [this, shares](auto& pin, const auto& enrolment) {
      internal::CsnSource<Policy>& source = sources_[this->pins().word_number(pin)];
      source.start(shares);
      return Reader(source, std::move(pin), enrolment);
    };
  }

  Sources sources_;  // One for each pin word.
};

}  // namespace mvcckit

#endif  // MVCCKIT_CSN_TABLE_H_

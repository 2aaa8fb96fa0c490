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
#include "mvcckit/internal/base/wide_xid.h"
#include "mvcckit/internal/csn_table/csn_source.h"
#include "mvcckit/internal/csn_table/csn_stamps.h"
#include "mvcckit/lock.h"
#include "mvcckit/owner.h"
#include "mvcckit/snapshot_cache.h"
#include "mvcckit/table.h"

namespace mvcckit {

template <internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class CsnTable;

// CsnTable::Reader, under any lock. It is a class so that compilers call it by this name.
template <class Policy>
class CsnTableReader : public SnapshotCache<const internal::CsnSource<Policy>, Policy> {
  template <internal::PolicyArgument, internal::LockArgument>
  friend class CsnTable;

  CsnTableReader(const internal::CsnSource<Policy>& source, Pin<Policy> pin,
                 const internal::Enrolment<Policy>& enrolment)
      : CsnTableReader::SnapshotCache(source, std::move(pin), enrolment) {}
};

template <internal::PolicyArgument Policy, internal::LockArgument Lock>
class CsnTable : public TableBase<internal::CsnStamps<Policy, Lock>, Policy, Lock> {
 public:
  // As TransactionTable's. Beside many writers `snapshot` copies only the oldest running xids, and
  // shares the rest. It copies them all if the reader's other handles share `csn_slots` different
  // snapshots already.
  using Reader = CsnTableReader<Policy>;
  using PinnedSnapshot = typename Reader::PinnedSnapshot;
  using Snapshot = CsnSnapshot<Policy>;
  using ExpirableReader = mvcckit::ExpirableReader<Reader>;
  using ExpirableSnapshot = mvcckit::ExpirableSnapshot<Reader>;

  explicit CsnTable(const TableOptions& options = {})
      : CsnTable(internal::Region(CsnTable::bytes_for(options)), options) {}
  // A part cannot be copied or moved. `volatile` keeps `CsnTable part({})` from being ambiguous.
  CsnTable(const volatile CsnTable&) = delete;

  // A reader, or none while `max_readers` are open. Lock-free, apart from allocation.
  [[nodiscard]] std::optional<Reader> open_reader(Owner owner = kNoOwner) {
    return this->template open<Reader>(owner, ReaderKind::kReader, make_reader(/*shares=*/true));
  }

  // The same for a reader that `expire` can stop. Its snapshots always copy the running xids, so
  // that an expired one keeps none of the table's memory.
  [[nodiscard]] std::optional<ExpirableReader> open_expirable_reader(Owner owner = kNoOwner) {
    return this->template open_expirable<Reader>(owner, make_reader(/*shares=*/false));
  }

  // A stamp for the rows of `xid`, which every live or future snapshot `includes` exactly if the
  // xid had finished. It is the CSN while the table still has that. Once the entry is gone, it is
  // kAncientCsn if the xid precedes the horizon.
  // Otherwise, and until the xid has finished, it is kNoCsn: ask `had_finished`. A table that
  // follows a log keeps no entries, since `csn_at` gives the CSN. Lock-free.
  [[nodiscard]] Csn csn_of(internal::WideXid xid) const {
    const std::optional<std::uint64_t> found = this->finished().find(xid);
    if (!found) return kNoCsn;
    const std::uint64_t csn = this->follows_log() ? 0
                              : *found != 0       ? *found
                                                  : this->stamps().history().csn_of(xid);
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

  CsnTable(internal::Region region, const TableOptions& options)
      : CsnTable::TableBase(std::move(region), options, internal::TableStart(options)) {
    sources_.reserve(2 * options.max_readers);
    for (std::size_t i = 0; i < 2 * options.max_readers; ++i) {
      sources_.emplace_back(this->finished(), this->stamps().pages(), i, this->birth());
    }
  }

  auto make_reader(bool shares) {
    return [this, shares](auto& pin, const auto& enrolment) {
      internal::CsnSource<Policy>& source = sources_[this->pins().seat_of(pin)];
      source.start(shares);
      return Reader(source, std::move(pin), enrolment);
    };
  }

  std::vector<internal::CsnSource<Policy>> sources_;  // One for each seat.
};

}  // namespace mvcckit

#endif  // MVCCKIT_CSN_TABLE_H_

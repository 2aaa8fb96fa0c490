// One reader of a table: its snapshots, its roster, its expiry and its imports. table_reader.h and
// expirable_reader.h have the contracts.
//
// `Source` writes the table's kind of snapshot, and BitmapSource shows its interface.

#ifndef MVCCKIT_INTERNAL_TABLE_READER_H_
#define MVCCKIT_INTERNAL_TABLE_READER_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/ssi_seam.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/commit_path/finished_xids.h"
#include "mvcckit/internal/horizon/held_snapshots.h"
#include "mvcckit/internal/snapshot/snapshot_builder.h"
#include "mvcckit/internal/table/roster.h"
#include "mvcckit/pin.h"
#include "mvcckit/pinned_snapshot.h"
#include "mvcckit/reader_id.h"
#include "mvcckit/result.h"
#include "mvcckit/snapshot.h"

namespace mvcckit::internal {

// A table's first own xid is the first that it handed out itself. An earlier xid that runs was
// begun before a restart, or on a primary. A follower has no own xid yet.
inline constexpr std::uint64_t kNoOwnXid = std::numeric_limits<std::uint64_t>::max();

// A snapshot that a table gave before, or is said to have given.
struct PastSnapshot {
  const Snapshot<>& xids;
  std::uint64_t csn;  // Zero if it is not known.
  bool is_foreign;    // See SnapshotBounds.
};

// Writes the snapshots of one TransactionTable reader, which are private copies of the bitmap.
template <class TablePolicy>
class BitmapSource {
 public:
  using Policy = TablePolicy;
  using Snapshot = mvcckit::Snapshot<>;

  BitmapSource(const FinishedXids<Policy>& finished, const auto& /*csns*/, const auto& /*birth*/,
               std::size_t /*pin_number*/, ReaderKind /*kind*/)
      : finished_(&finished) {}

  const FinishedXids<Policy>& finished() const { return *finished_; }

  // Writes the table's present state, sets `watch`, and returns xmin. `watch` is that of the
  // snapshot which is overwritten, or else the first watch. Lock-free.
  [[gnu::flatten]] std::uint64_t fill(Snapshot& snapshot, FrontierWatch<Policy>& watch) const {
    const FinishedXids<Policy>& finished = *finished_;
    SnapshotBuilder::build(snapshot, [&](SnapshotBuilder& builder) {
      Moment frontier = finished.fill(builder, watch.frontier);
      watch = finished.watch(frontier);
      return frontier.xmax;
    });
    return snapshot.xmin();
  }

  // Makes `snapshot` one that `fill` gave before. `running` is ascending.
  static void restore(Snapshot& snapshot, std::uint64_t xmax,
                      std::span<const std::uint64_t> running, std::uint64_t /*csn*/) {
    SnapshotBuilder::restore(snapshot, xmax, running);
  }

  // Gives back whatever `snapshot` has of the table's memory.
  static void vacate(Snapshot& /*snapshot*/) {}

 private:
  const FinishedXids<Policy>* finished_;
};

template <class Source>
class alignas(kPadding) Reader final
    : public HeldSnapshots<typename Source::Snapshot, typename Source::Policy> {
  using Policy = typename Source::Policy;
  using Held = HeldSnapshots<typename Source::Snapshot, Policy>;
  using Entry = typename Held::Entry;

 public:
  using Handle = typename Held::Handle;

  Reader(const Source& source, Pin<Policy> given, const RosterWriter<Policy>& roster,
         const AtomicU64<Policy>& first_own_xid, OriginReports::Finder reports)
      : Held(std::move(given)),
        watch_(source.finished().first_watch()),
        source_(source),
        roster_(roster),
        first_own_xid_(&first_own_xid),
        reports_(reports) {
    this->start_with(entries_.first());
  }

  ~Reader() {
    if (has_handles() || this->word_if_mine() == nullptr) return;
    set_out_of_bounds(this->newest().snapshot, false);
    Source::vacate(this->newest().snapshot);
  }

  [[gnu::always_inline]] Handle snapshot() {
    const AtomicU64<Policy>& entry = *watch_.word;
    const std::uint64_t value = watch_.value;
    if (entry.load(std::memory_order_relaxed) != value) {
      this->count_newest();  // A refresh sets the pin anyway.
      return refresh();
    }
    // Pin first: once the entry is seen unchanged, it is too late to stop the horizon.
    Entry& cached = this->hold_newest();
    // Pairs with the table's `finish`, and follows the pin's store in the seq_cst order.
    if (entry.load(std::memory_order_seq_cst) != value) return refresh();
    ++hits_;
    report_origin();
    return this->handle_on(cached);
  }

  void invalidate() { watch_ = source_.finished().first_watch(); }
  std::uint64_t hits() const { return hits_; }
  std::uint64_t rebuilds() const { return rebuilds_; }
  bool has_handles() const { return entries_.has_handles(); }

  // The state that the newest snapshot shows.
  const Moment& moment() const { return watch_.frontier; }

  // If the reader has been expired, this leaves its snapshots behind and lets it take new ones.
  void revive(ReaderId id) {
    auto& mine = this->word();
    if (!mine.is_expired()) return;
    invalidate();
    this->detach_all();
    mine.badge(id, ReaderKind::kExpirable);
  }

  // For this and `is_foreign`, `handle` is a reader's and is not empty.
  static bool is_expired(const Handle& handle) {
    const Entry& entry = *Held::entry_of(handle);
    const auto* const mine = entry.owner->word_if_mine();
    return mine == nullptr || mine->is_expired() || entry.is_detached();
  }

  static bool is_foreign(const Handle& handle) {
    Entry& entry = *Held::entry_of(handle);
    return entry.is_imported && listed(entry).is_foreign;
  }

  // `slots` is the ReaderSlots that has this reader.
  Result<Handle> adopt(auto& slots, const PastSnapshot& past) {
    const std::uint64_t xmax = past.xids.xmax();
    const std::vector<std::uint64_t> running = past.xids.running();
    if (past.xids.xmin() != (running.empty() ? xmax : running.front())) {
      return make_error(
          Error::kBadSnapshot,
          "the snapshot is not from this table: its xmin is neither a running xid nor xmax");
    }
    const Handle now = snapshot();
    if (xmax > now->xmax()) return not_finished_here(xmax - 1);
    for (const std::uint64_t xid : now->running()) {
      if (past.xids.had_finished(xid)) return not_finished_here(xid);
    }

    const SnapshotBounds bounds{past.is_foreign ? 0 : xmax - running.size(), past.xids.xmin(),
                                xmax};
    Handle handle = this->insert_older(bounds.xmin);
    Listed& entry = listed(*this->entry_of(handle));
    entry.is_foreign = bounds.is_foreign();
    std::optional<Error> error =
        slots.admit(this->pin(), bounds, [&] { roster_.list(entry.listing, bounds); });
    if (error) return *std::move(error);
    source_.restore(entry.snapshot, xmax, running, past.csn);
    reports_().add(*origin_of(entry));
    return handle;
  }

  std::optional<SnapshotOrigin> origin_of(const Entry& entry) const override {
    const std::uint64_t first = first_own_xid_->load(std::memory_order_relaxed);
    if (first == kNoOwnXid) return SnapshotOrigin{SnapshotOrigin::kFollower};
    if (entry.is_imported) return SnapshotOrigin{SnapshotOrigin::kImported};
    if (entry.xmin < first) return SnapshotOrigin{SnapshotOrigin::kInDoubt, first};
    return SnapshotOrigin();
  }

 private:
  struct Note {
    Listing listing;
    bool is_foreign = false;  // It means nothing unless the snapshot is imported.
  };
  struct Listed : Note, Entry {};  // In this order, since a snapshot is long.

  static Listed& listed(Entry& entry) { return static_cast<Listed&>(entry); }

  Entry& new_entry() override { return entries_.add(); }

  void let_go(Entry& entry) override {
    roster_.unlist(listed(entry).listing, [this](auto visit) {
      for (Entry* other = &this->newest(); other != nullptr; other = other->older) {
        visit(listed(*other).listing);
      }
    });
    Source::vacate(entry.snapshot);
  }

  // Takes over the handle that has been counted. Out of line, so that `snapshot` is small.
  [[gnu::noinline]] Handle refresh() {
    Handle handle = this->replace_newest([this](Entry& entry, bool is_reused) {
      if (!is_reused) invalidate();
      auto& mine = this->word();
      roster_.open();
      mine.hold(std::min(mine.own(), entry.xmin));
      const std::uint64_t xmin = undo_on_throw([&] { return source_.fill(entry.snapshot, watch_); },
                                               [this] { invalidate(); });
      roster_.list(listed(entry).listing, {moment().rank, xmin, moment().xmax});
      return xmin;
    });
    ++rebuilds_;
    report_origin();
    return handle;
  }

  // Once one new snapshot has been ordinary, all later ones are: xmin only rises, and a promotion
  // is final.
  void report_origin() {
    if (!is_ordinary_) [[unlikely]] {
      find_and_report_origin();
    }
  }

  [[gnu::noinline]] void find_and_report_origin() noexcept {
    const SnapshotOrigin origin = *origin_of(this->newest());
    is_ordinary_ = origin.kind == SnapshotOrigin::kOrdinary;
    if (!is_ordinary_) reports_().add(origin);
  }

  bool is_ordinary_ = false;
  std::uint64_t hits_ = 0;
  FrontierWatch<Policy> watch_;
  std::uint64_t rebuilds_ = 0;
  Source source_;
  RosterWriter<Policy> roster_;
  const AtomicU64<Policy>* first_own_xid_;
  OriginReports::Finder reports_;
  EntryPool<Listed> entries_;  // Last, since it is long.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TABLE_READER_H_

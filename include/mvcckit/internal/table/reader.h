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
#include "mvcckit/misuse.h"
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

  // Both write the table's present state, and set `frontier`. They are lock-free.

  // Starts from the snapshot of `frontier`, if there is one. If it returns false, `build` must
  // follow.
  [[gnu::always_inline]] bool update(Snapshot& snapshot, Frontier<Policy>& frontier) const {
    return finished_->update(snapshot, frontier);
  }

  // If it throws, `frontier` is that of no snapshot.
  void build(Snapshot& snapshot, Frontier<Policy>& frontier) const {
    if (!finished_->update_slowly(snapshot, frontier)) finished_->copy_to(snapshot, frontier);
  }

  // Makes `snapshot` one that `build` gave before. `running` is ascending.
  static void restore(Snapshot& snapshot, std::uint64_t xmax,
                      std::span<const std::uint64_t> running, std::uint64_t /*csn*/) {
    SnapshotBuilder::restore(snapshot, xmax, running);
  }

  // Lets `update` and `build` write `snapshot` without an allocation.
  void reserve(Snapshot& snapshot) const { finished_->reserve(snapshot); }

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
         const AtomicU64<Policy>& first_own_xid, std::uint64_t table, OriginReports::Finder reports)
      : Held(std::move(given)),
        frontier_(source.finished().no_frontier()),
        source_(source),
        roster_(roster),
        first_own_xid_(&first_own_xid),
        table_(table),
        reports_(reports) {
    this->start_with(entries_.first());
  }

  ~Reader() {
    if (has_handles() || !this->is_mine()) return;
    set_out_of_bounds(this->newest().snapshot, false);
    Source::vacate(this->newest().snapshot);
  }

  [[gnu::always_inline]] Handle snapshot() {
    const AtomicU64<Policy>& entry = *frontier_.watch.cursor.entry;
    if (entry.load(std::memory_order_relaxed) != frontier_.watch.value) [[unlikely]] {
      return this->handle_on(update());
    }
    Entry& cached = this->newest();
    if (!this->is_idle() || !is_ordinary_) [[unlikely]] {
      return this->handle_on(reuse());
    }
    // Pin first: once the entry is seen unchanged, it is too late to stop the horizon.
    this->count_first(cached);
    this->unchecked_word().hold(cached.xmin);
    if (!is_current(entry)) [[unlikely]] {
      return this->handle_on(refresh());
    }
    ++hits_;
    return this->handle_on(cached);
  }

  // Moving a snapshot's words would pull them from under the threads that are asking it.
  void reserve(std::size_t handles) {
    check_range("reserve", "handles", handles, 1, kMaxSlots);
    if (has_handles()) misuse("reserve: the reader has a snapshot handle");
    entries_.for_each([this](Entry& entry) {
      set_out_of_bounds(entry.snapshot, false);
      source_.reserve(entry.snapshot);
      set_out_of_bounds(entry.snapshot, true);
    });
    is_reserved_ = true;
    for (std::size_t count = entries_.size(); count < handles; ++count) this->add_spare();
  }

  void invalidate() { frontier_ = source_.finished().no_frontier(); }
  std::uint64_t hits() const { return hits_; }
  std::uint64_t rebuilds() const { return rebuilds_; }
  bool has_handles() const { return entries_.has_handles(); }

  // The state that the newest snapshot shows.
  const Moment& moment() const { return frontier_.moment; }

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
    return !entry.owner->is_mine() || entry.owner->word().is_expired() || entry.is_detached();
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
    if (first == kNoOwnXid) return SnapshotOrigin{SnapshotOrigin::kFollower, 0, table_};
    if (entry.is_imported) return SnapshotOrigin{SnapshotOrigin::kImported, 0, table_};
    const std::uint64_t rank =
        entry.newer == nullptr && !entry.is_detached() ? moment().rank : SnapshotOrigin::kNoRank;
    if (entry.xmin < first) return SnapshotOrigin{SnapshotOrigin::kInDoubt, first, table_, rank};
    return SnapshotOrigin{SnapshotOrigin::kOrdinary, 0, table_, rank};
  }

 private:
  struct Note {
    Listing listing;
    bool is_foreign = false;  // It means nothing unless the snapshot is imported.
  };
  struct Listed : Note, Entry {};  // In this order, since a snapshot is long.

  static Listed& listed(Entry& entry) { return static_cast<Listed&>(entry); }

  // An import may add an entry, which a later snapshot then reuses.
  Entry& new_entry() override {
    Entry& entry = entries_.add();
    if (is_reserved_)
      undo_on_throw([&] { source_.reserve(entry.snapshot); }, [this] { entries_.take_back(); });
    return entry;
  }

  void let_go(Entry& entry) override {
    roster_.unlist(listed(entry).listing, [this](auto visit) {
      for (Entry* other = &this->newest(); other != nullptr; other = other->older) {
        visit(listed(*other).listing);
      }
    });
    Source::vacate(entry.snapshot);
  }

  bool is_current(const AtomicU64<Policy>& entry) const {
    // Pairs with the table's `finish`, and follows the pin's store in the seq_cst order.
    return entry.load(std::memory_order_seq_cst) == frontier_.watch.value;
  }

  // These are the other courses of `snapshot`, and each returns an entry with a handle counted.

  [[gnu::noinline]] Entry& reuse() {
    Entry& cached = this->hold_newest();
    if (!is_current(*frontier_.watch.cursor.entry)) return refresh();
    ++hits_;
    report_origin();
    return cached;
  }

  // The usual course of `refresh`, for an idle reader.
  [[gnu::noinline]] Entry& update() {
    Entry& entry = this->newest();
    if (!this->is_idle() || !is_ordinary_ || !listed(entry).listing.has_place()) [[unlikely]] {
      this->count_newest();
      return refresh();
    }
    this->count_first(entry);
    roster_.open_alone();
    this->unchecked_word().hold(entry.xmin);
    return source_.update(entry.snapshot, frontier_) ? conclude(entry) : rebuild(entry);
  }

  [[gnu::noinline]] Entry& rebuild(Entry& entry) {
    undo_on_throw([&] { source_.build(entry.snapshot, frontier_); }, [&] { this->release(entry); });
    return conclude(entry);
  }

  [[gnu::always_inline]] Entry& conclude(Entry& entry) {
    const std::uint64_t xmin = entry.xmin = entry.snapshot.xmin();
    roster_.list_alone(listed(entry).listing, {moment().rank, xmin, moment().xmax});
    this->unchecked_word().raise(xmin);
    ++rebuilds_;
    return entry;
  }

  // Takes over a handle that has been counted.
  [[gnu::noinline]] Entry& refresh() {
    Entry& fresh = this->replace_newest([this](Entry& entry, bool is_reused) {
      if (!is_reused) invalidate();
      auto& mine = this->word();
      roster_.open();
      // A pin that covers other snapshots is older, and stays.
      mine.hold(entry.is_alone() ? entry.xmin : mine.own());
      if (!source_.update(entry.snapshot, frontier_)) source_.build(entry.snapshot, frontier_);
      const std::uint64_t xmin = entry.snapshot.xmin();
      roster_.list(listed(entry).listing, {moment().rank, xmin, moment().xmax});
      return xmin;
    });
    ++rebuilds_;
    report_origin();
    return fresh;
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
  bool is_reserved_ = false;
  std::uint64_t hits_ = 0;
  Frontier<Policy> frontier_;
  std::uint64_t rebuilds_ = 0;
  Source source_;
  RosterWriter<Policy> roster_;
  const AtomicU64<Policy>* first_own_xid_;
  std::uint64_t table_;  // Its identity.
  OriginReports::Finder reports_;
  EntryPool<Listed> entries_;  // Last, since it is long.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TABLE_READER_H_

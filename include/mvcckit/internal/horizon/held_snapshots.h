// One reader's snapshots, how many handles each has, and the pin that covers them all.
//
// The newest is kept for reuse even without a handle; an older one lives only while it has some.
// So the pin is set exactly while the oldest has a handle, and is then at its xmin. Every operation
// but an import is O(1), and retired snapshots keep their memory for later ones. A snapshot
// without a handle is out of bounds for AddressSanitizer. Not thread-safe.

#ifndef MVCCKIT_INTERNAL_HORIZON_HELD_SNAPSHOTS_H_
#define MVCCKIT_INTERNAL_HORIZON_HELD_SNAPSHOTS_H_

#include <algorithm>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <utility>

#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/snapshot_origin.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/horizon/pin_word.h"
#include "mvcckit/internal/horizon/reader_pin.h"
#include "mvcckit/internal/horizon/roster.h"
#include "mvcckit/misuse.h"

namespace mvcckit::internal {

// A snapshot that has a share in some table overloads `retire` to give it back.
struct NoMoreHandles {};
void retire(NoMoreHandles /*tag*/, const auto& /*snapshot*/) {}

template <class SnapshotType, class PolicyOrPin>
class HeldSnapshots {
 public:
  struct Entry {
    // A detached entry is a ring of its own, so `release` leaves the others and the pin alone.
    bool is_detached() const { return older == this; }

    std::size_t handles = 0;
    Entry* older = nullptr;
    Entry* newer = nullptr;
    HeldSnapshots* owner = nullptr;
    std::uint64_t xmin = 0;
    bool is_imported = false;
    bool is_foreign = false;  // See SnapshotBounds.
    Listing listing;
    SnapshotType snapshot;
  };

  using Pin = typename ReaderPin<PolicyOrPin>::Given;

  explicit HeldSnapshots(Pin pin) : pin_(std::move(pin)) { first_.owner = this; }
  HeldSnapshots(const HeldSnapshots&) = delete;
  HeldSnapshots& operator=(const HeldSnapshots&) = delete;

  // Inlined into a std::optional, it draws a false warning from GCC.
  [[gnu::noinline]] ~HeldSnapshots() {
    if (has_borrowers()) misuse("a reader was destroyed before its snapshot handles");
    set_out_of_bounds(first_.snapshot, false);
    for (const auto& other : others_) set_out_of_bounds(other.value.snapshot, false);
    if (pin_.word_if_mine() != nullptr) retire(NoMoreHandles(), newest_->snapshot);
  }

  void check_process() const { pin_.check_process(); }

  // Counts a handle on the newest snapshot. The pin then covers it and any later one.
  Entry& hold_newest() {
    auto& word = pin_.word();
    const bool pinned = any_handles();
    Entry& newest = count_newest();
    if (!pinned) word.hold(newest.xmin);
    return newest;
  }

  // The same, but it leaves the pin to `set_xmin`.
  Entry& count_newest() {
    ++newest_->handles;
    set_out_of_bounds(newest_->snapshot, false);
    return *newest_;
  }

  // Trades that handle for the only one on a newest entry, which the caller may then overwrite.
  Entry& unshare_newest() {
    Entry& shared = *newest_;
    if (shared.handles == 1) return shared;
    Entry& fresh = make_entry(shared.xmin, &shared, nullptr);
    --shared.handles;
    shared.newer = newest_ = &fresh;
    return fresh;
  }

  // For a table's reader, before it overwrites the newest entry. The pin then covers the result.
  void open_roster() {
    auto& word = pin_.word();
    pin_.roster().open();
    word.hold(std::min(word.own(), newest_->xmin));
  }

  // Makes an entry with one handle, in its place by xmin. The caller then makes the pin cover
  // that. The newest entry has a handle and no earlier xmin.
  Entry& insert_older(const SnapshotBounds& bounds) {
    const std::uint64_t xmin = bounds.xmin;
    Entry* newer = newest_;
    while (newer->older != nullptr && newer->older->xmin > xmin) newer = newer->older;
    Entry& entry = make_entry(xmin, newer->older, newer);
    entry.is_imported = true;
    entry.is_foreign = bounds.is_foreign();
    if (entry.older != nullptr) entry.older->newer = &entry;
    newer->older = &entry;
    return entry;
  }

  void set_xmin(Entry& newest, std::uint64_t xmin) {
    if (xmin < newest.xmin) {
      misuse("fill returned xmin %" PRIu64 " after %" PRIu64 "; it must not go back or wrap", xmin,
             newest.xmin);
    }
    check_pinnable(xmin);
    newest.xmin = xmin;
    if (newest.older == nullptr) pin_.word().raise(xmin);
  }

  void release(Entry& entry) {
    if (--entry.handles != 0) return;
    auto* const word = pin_.word_if_mine();
    Entry* const older = entry.older;
    Entry* const newer = entry.newer;
    if (newer != nullptr) {
      newer->older = older;
      if (older != nullptr) older->newer = newer;
      entry.older = std::exchange(spare_, &entry);
      if (word != nullptr) {
        unlist(entry);
        retire(NoMoreHandles(), entry.snapshot);
      }
    }
    set_out_of_bounds(entry.snapshot, true);
    if (older != nullptr || word == nullptr) return;
    newer != nullptr && newer->handles != 0 ? word->raise(newer->xmin) : word->clear();
  }

  // Lets go of every snapshot that has a handle, though the handles stay. The newest entry then has
  // no snapshot.
  void detach_all() {
    if (!any_handles()) return;
    count_newest();
    undo_on_throw([this] { unshare_newest().handles = 0; }, [this] { --newest_->handles; });
    while (Entry* const entry = newest_->older) {
      newest_->older = entry->older;
      entry->older = entry->newer = entry;
      unlist(*entry);
    }
    pin_.word().clear();
  }

  // See snapshot_origin.h.
  std::uint64_t unknown_below(const Entry& entry) const {
    const std::uint64_t first = pin_.first_own_xid();
    if (entry.is_imported && first != kOnAFollower) return UINT64_MAX;
    return entry.xmin < first ? first : 0;
  }

  bool any_handles() const { return newest_->handles != 0 || newest_->older != nullptr; }

  // The same, with the handles of detached entries.
  bool has_borrowers() const {
    return first_.handles != 0 ||
           std::ranges::any_of(others_, [](const auto& other) { return other.value.handles != 0; });
  }

  Pin& pin() { return pin_.given(); }
  ReaderPin<PolicyOrPin>& reader_pin() { return pin_; }

 private:
  void unlist([[maybe_unused]] Entry& entry) {
    if constexpr (requires { pin_.roster(); }) {
      pin_.roster().unlist(entry.listing, [this](auto visit) {
        for (const Entry* other = newest_; other != nullptr; other = other->older)
          visit(other->listing);
      });
    }
  }

  Entry& make_entry(std::uint64_t xmin, Entry* older, Entry* newer) {
    Entry& entry = spare_ ? *std::exchange(spare_, spare_->older) : others_.emplace_front().value;
    entry.handles = 1;
    entry.older = older;
    entry.newer = newer;
    entry.owner = this;
    entry.xmin = xmin;
    entry.is_imported = entry.is_foreign = false;
    set_out_of_bounds(entry.snapshot, false);
    return entry;
  }

  ReaderPin<PolicyOrPin> pin_;
  Entry* newest_ = &first_;
  Entry* spare_ = nullptr;  // Linked through `older`.
  Entry first_;             // In place, which spares most readers a cache miss.
  std::forward_list<Padded<Entry>> others_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_HORIZON_HELD_SNAPSHOTS_H_

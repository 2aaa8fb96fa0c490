// One reader's snapshots, how many handles each has, and the pin that covers them all.
//
// The newest is kept for reuse even without a handle; an older one lives only while it has some.
// So the pin is set exactly while the oldest has a handle, and is then at its xmin. Every operation
// is O(1), and retired snapshots keep their memory for later ones. Not thread-safe.

#ifndef MVCCKIT_INTERNAL_HELD_SNAPSHOTS_H_
#define MVCCKIT_INTERNAL_HELD_SNAPSHOTS_H_

#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <utility>

#include "mvcckit/horizon.h"
#include "mvcckit/internal/region.h"
#include "mvcckit/misuse.h"

namespace mvcckit::internal {

// A snapshot that has a share in some table overloads `retire` to give it back.
struct NoMoreHandles {};
void retire(NoMoreHandles /*tag*/, const auto& /*snapshot*/) {}

template <class SnapshotType, class Policy>
class HeldSnapshots {
  using Pin = typename Horizon<Policy>::Pin;

 public:
  struct Entry {
    std::size_t handles = 0;
    Entry* older = nullptr;
    Entry* newer = nullptr;
    HeldSnapshots* owner = nullptr;
    std::uint64_t xmin = 0;
    SnapshotType snapshot;
  };

  explicit HeldSnapshots(Pin pin) : pin_(std::move(pin)) { first_.owner = this; }
  HeldSnapshots(const HeldSnapshots&) = delete;
  HeldSnapshots& operator=(const HeldSnapshots&) = delete;

  ~HeldSnapshots() {
    if (any_handles()) misuse("a reader was destroyed before its snapshot handles");
  }

  // Counts a handle on the newest snapshot. The pin then covers it and any later one.
  Entry& hold_newest() {
    Entry& newest = *newest_;
    const bool pinned = any_handles();
    ++newest.handles;
    if (!pinned) pin_.hold(newest.xmin);
    return newest;
  }

  // Trades that handle for the only one on a newest entry, which the caller may then overwrite.
  Entry& unshare_newest() {
    Entry& shared = *newest_;
    if (shared.handles == 1) return shared;
    Entry& fresh = spare_ ? *std::exchange(spare_, spare_->older) : others_.emplace_front().value;
    fresh.handles = 1;
    fresh.older = &shared;
    fresh.newer = nullptr;
    fresh.owner = this;
    fresh.xmin = shared.xmin;
    --shared.handles;
    shared.newer = newest_ = &fresh;
    return fresh;
  }

  void set_xmin(Entry& newest, std::uint64_t xmin) {
    if (xmin < newest.xmin) {
      misuse("fill returned xmin %" PRIu64 " after %" PRIu64 "; it must not go back or wrap", xmin,
             newest.xmin);
    }
    Pin::check_xid(xmin);
    newest.xmin = xmin;
    if (newest.older == nullptr) pin_.raise(xmin);
  }

  void release(Entry& entry) {
    if (--entry.handles != 0) return;
    Entry* const older = entry.older;
    Entry* const newer = entry.newer;
    if (newer != nullptr) {
      newer->older = older;
      if (older != nullptr) older->newer = newer;
      entry.older = std::exchange(spare_, &entry);
      retire(NoMoreHandles(), entry.snapshot);
    }
    if (older != nullptr) return;
    newer != nullptr && newer->handles != 0 ? pin_.raise(newer->xmin) : pin_.raise_fully();
  }

  bool any_handles() const { return newest_->handles != 0 || newest_->older != nullptr; }

 private:
  Pin pin_;
  Entry* newest_ = &first_;
  Entry* spare_ = nullptr;  // Linked through `older`.
  Entry first_;             // In place, which spares most readers a cache miss.
  std::forward_list<Padded<Entry>> others_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_HELD_SNAPSHOTS_H_

// One reader's snapshots, how many handles each has, and the pin that covers them all.
//
// The newest is kept for reuse even without a handle; an older one lives only while it has some.
// So the pin is set exactly while the oldest has a handle, and is then at its xmin. Every operation
// is O(1), and retired snapshots keep their memory for later ones. Not thread-safe.

#ifndef MVCCKIT_INTERNAL_HELD_SNAPSHOTS_H_
#define MVCCKIT_INTERNAL_HELD_SNAPSHOTS_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/horizon.h"
#include "mvcckit/misuse.h"

namespace mvcckit::internal {

template <class SnapshotType, class Policy>
class HeldSnapshots {
  using Pin = typename Horizon<Policy>::Pin;

 public:
  struct alignas(kPadding) Entry {
    HeldSnapshots* owner = nullptr;
    typename std::list<Entry>::iterator position;
    std::size_t handles = 0;
    std::uint64_t xmin = 0;
    SnapshotType snapshot;
  };

  explicit HeldSnapshots(Pin pin) : pin_(std::move(pin)) { append(); }
  HeldSnapshots(const HeldSnapshots&) = delete;
  HeldSnapshots& operator=(const HeldSnapshots&) = delete;

  ~HeldSnapshots() {
    if (held_.front().handles != 0) misuse("a reader was destroyed before its snapshot handles");
  }

  // Counts a handle on the newest snapshot. The pin then covers it and any later one.
  Entry& hold_newest() {
    Entry& newest = held_.back();
    if (held_.front().handles == 0) pin_.set(newest.xmin);
    ++newest.handles;
    return newest;
  }

  // Trades that handle for the only one on a newest entry, which the caller may then overwrite.
  Entry& unshare_newest() {
    Entry& shared = held_.back();
    if (shared.handles == 1) return shared;
    Entry& fresh = append();
    fresh.xmin = shared.xmin;
    fresh.handles = 1;
    --shared.handles;
    return fresh;
  }

  void set_xmin(Entry& newest, std::uint64_t xmin) {
    newest.xmin = xmin;
    if (&newest == &held_.front()) pin_.raise(xmin);
  }

  void release(Entry& entry) {
    if (--entry.handles != 0) return;
    if (&entry != &held_.back()) spare_.splice(spare_.begin(), held_, entry.position);
    const Entry& oldest = held_.front();
    if (oldest.handles == 0) {
      pin_.clear();
    } else {
      pin_.raise(oldest.xmin);
    }
  }

 private:
  Entry& append() {
    if (spare_.empty()) {
      spare_.emplace_front().owner = this;
      spare_.front().position = spare_.begin();
    }
    held_.splice(held_.end(), spare_, spare_.begin());
    return held_.back();
  }

  Pin pin_;
  std::list<Entry> held_;  // Oldest first, and never empty.
  std::list<Entry> spare_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_HELD_SNAPSHOTS_H_

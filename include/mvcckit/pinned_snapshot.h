// The handle that a SnapshotCache or a table's reader returns.
//
//   auto snapshot = reader.snapshot();
//   snapshot->had_finished(xid);

#ifndef MVCCKIT_PINNED_SNAPSHOT_H_
#define MVCCKIT_PINNED_SNAPSHOT_H_

#include <memory>
#include <optional>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/internal/base/ssi_seam.h"
#include "mvcckit/internal/horizon/held_snapshots.h"
#include "mvcckit/misuse.h"

namespace mvcckit {

// A handle on a snapshot, which acts as a pointer and holds the horizon back while it lives. The
// snapshot's answers never change. A handle belongs to the thread of its cache or reader, but many
// threads may ask the snapshot at once. It can be moved, and survives a move of its cache, but must
// not outlive the cache. A handle is empty after default construction, a move or `reset`.
// `SnapshotType` is the snapshot's type, and `PolicyOrPin` is the cache's, or the table's policy.
// Members are wait-free.
template <class SnapshotType, internal::PinArgument PolicyOrPin = DefaultPolicy>
class [[nodiscard]] PinnedSnapshot {
 public:
  // An empty handle, as after a move or `reset`. Dereferencing one is a misuse.
  PinnedSnapshot() = default;

  // Returns the snapshot. It is a misuse if the handle is empty. The reference is good only while
  // this handle holds the snapshot. After `auto& s = *cache.snapshot();` Clang warns, and
  // AddressSanitizer reports a use of `s`. LeakSanitizer cannot follow the pointers of a snapshot
  // that no handle holds, so a program that never destroys its readers needs
  // `LSAN_OPTIONS=use_poisoned=1`.
  const SnapshotType& operator*() const MVCCKIT_INTERNAL_LIFETIME_BOUND {
    if (entry_ == nullptr) internal::misuse("an empty snapshot handle was dereferenced");
    entry_->owner->check_process();
    return entry_->snapshot;
  }

  // Returns a pointer to the snapshot, on the same terms as `operator*`.
  const SnapshotType* operator->() const MVCCKIT_INTERNAL_LIFETIME_BOUND {
    return std::addressof(**this);
  }

  // Returns whether the handle holds a snapshot.
  explicit operator bool() const { return entry_ != nullptr; }

  // Lets go of the snapshot, and leaves the handle empty.
  void reset() { entry_.reset(); }

  // For the library's own parts. An empty handle has no origin.
  std::optional<internal::SnapshotOrigin> origin() const {
    if (entry_ == nullptr) return std::nullopt;
    return entry_->owner->origin_of(*entry_);
  }

 private:
  friend class internal::HeldSnapshots<SnapshotType, PolicyOrPin>;
  using Entry = typename internal::HeldSnapshots<SnapshotType, PolicyOrPin>::Entry;

  struct Release {
    void operator()(Entry* entry) const { entry->owner->release(*entry); }
  };

  explicit PinnedSnapshot(Entry& entry) : entry_(&entry) {}

  std::unique_ptr<Entry, Release> entry_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_PINNED_SNAPSHOT_H_

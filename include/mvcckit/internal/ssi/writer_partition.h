// One part of SSI's map from an xid to its transaction, or after the commit to its placement.
//
// Committed writers stay until every snapshot has them. At the budget the older ones are summarised
// as a range of xids.

#ifndef MVCCKIT_INTERNAL_SSI_WRITER_PARTITION_H_
#define MVCCKIT_INTERNAL_SSI_WRITER_PARTITION_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "mvcckit/internal/base/padding.h"
#include "mvcckit/internal/predicate_locks/partitions.h"
#include "mvcckit/internal/predicate_locks/small_first.h"
#include "mvcckit/internal/ssi/serial_order.h"

namespace mvcckit::internal {

template <class Key, class Policy, class Lock>
class alignas(kPadding) WriterPartition {
 public:
  struct Writer {
    bool empty() const { return committed == 0; }
    void clear() { *this = {}; }

    Participant<Key, Lock>* running = nullptr;
    std::uint64_t committed = 0;  // A tick, or kNever while it runs.
    Placement<Key> placement;
  };

  // With the cause that a rewound writer keeps, and its count of references.
  static constexpr std::size_t kBytesPerWriter =
      kBytesPerEntry<NewestFirstMap<std::uint64_t, Writer>> + sizeof(Dependency<Key>) + 32;

  explicit WriterPartition(const Sweeper<Policy>& sweeper) : sweeper_(sweeper) {}

  // False if `xid` is here already.
  bool add(std::uint64_t xid, Participant<Key, Lock>& participant) {
    const std::lock_guard guard(lock_);
    Writer& writer = writers_.find_or_add(
        xid, [this](const Writer& other) { return other.committed <= sweeper_.forgotten(); });
    if (!writer.empty()) return false;
    writer.running = &participant;
    writer.committed = kNever;
    return true;
  }

  void commit(std::uint64_t xid, std::uint64_t tick, const Placement<Key>& placement) {
    const std::lock_guard guard(lock_);
    *writers_.find(xid) = {nullptr, tick, placement};
    newest_ = std::max(newest_, tick);
    if (sweeper_.is_due()) sweep_locked();
  }

  void abort(std::uint64_t xid) {
    const std::lock_guard guard(lock_);
    writers_.find(xid)->clear();
    writers_.erase(xid);
  }

  // With the lock held, calls `visit` on the writer; or on null, if it may be a summarised one that
  // committed after `since`. An xid that is neither is not a serializable transaction's.
  void find(std::uint64_t xid, std::uint64_t since, auto visit) {
    const std::lock_guard guard(lock_);
    if (const Writer* const writer = writers_.find(xid); writer != nullptr && !writer->empty()) {
      visit(writer);
    } else if (summary_.committed > since && summary_.first_xid <= xid &&
               xid <= summary_.last_xid) {
      visit(nullptr);
    }
  }

  // Returns how many entries are left.
  std::size_t sweep() {
    const std::lock_guard guard(lock_);
    sweep_locked();
    return writers_.size() + (summary_.committed != 0);
  }

 private:
  struct Summary {
    std::uint64_t first_xid = kNever;
    std::uint64_t last_xid = 0;
    std::uint64_t committed = 0;
  };

  [[gnu::noinline]] void sweep_locked() {
    sweeper_.sweep(newest_, [this](std::uint64_t cutoff, bool summarise) {
      if (!summarise && summary_.committed <= cutoff) summary_ = {};
      writers_.sweep([&](std::uint64_t xid, Writer& writer) {
        if (writer.committed > cutoff) return;
        if (summarise) {
          summary_ = {std::min(summary_.first_xid, xid), std::max(summary_.last_xid, xid),
                      std::max(summary_.committed, writer.committed)};
        }
        writer.clear();
      });
      return writers_.size();
    });
  }

  Lock lock_;
  std::uint64_t newest_ = 0;
  NewestFirstMap<std::uint64_t, Writer> writers_;
  Sweeper<Policy> sweeper_;
  Summary summary_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_WRITER_PARTITION_H_

// WiredTiger's transaction table. An id costs one addition, and a commit is one store to the
// session's own slot. A snapshot scans every slot under a shared lock, which only the search for
// the horizon takes exclusively, and sorts what it finds.
//
// The scan is not one instant, so two snapshots need not be nested. ours.h has the interface.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_WIREDTIGER_TABLE_H_
#define MVCCKIT_BENCHMARKS_RIVALS_WIREDTIGER_TABLE_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "benchmarks/rivals/host.h"
#include "benchmarks/rivals/locks.h"

namespace rivals {

template <class Host = RealHost>
class WiredTigerTable {
  using Word = typename Host::template Atomic<std::uint64_t>;
  static constexpr std::uint64_t kNone = std::numeric_limits<std::uint64_t>::max();
  static constexpr std::uint64_t kDrawing = 0;

  struct alignas(64) Slot {
    std::uint64_t settled_id() const {
      for (;; Host::Futex::pause()) {
        if (const std::uint64_t seen = id.load(); seen != kDrawing) return seen;
      }
    }

    Word id{kNone};
    Word pinned{kNone};
  };

 public:
  explicit WiredTigerTable(std::size_t connections) : slots_(connections) {}

  class Connection {
   public:
    Connection(WiredTigerTable& table, std::size_t index)
        : table_(table), slot_(table.slots_[index]) {}

    std::uint64_t begin() {
      slot_.id.store(kDrawing, std::memory_order_relaxed);
      const std::uint64_t id = table_.next_id_.fetch_add(1);
      slot_.id.store(id, std::memory_order_release);
      return id;
    }

    void commit() { slot_.id.store(kNone, std::memory_order_release); }

    std::uint64_t take_snapshot() {
      std::shared_lock guard(table_.scan_lock_);
      oldest_ = end_ = table_.next_id_.load();
      running_.clear();
      for (const Slot& slot : table_.slots_) {
        const std::uint64_t id = slot.settled_id();
        if (id >= end_) continue;
        running_.push_back(id);
        oldest_ = std::min(oldest_, id);
      }
      slot_.pinned.store(oldest_, std::memory_order_relaxed);
      guard.unlock();
      std::ranges::sort(running_);
      return oldest_;
    }

    void drop_snapshot() { slot_.pinned.store(kNone, std::memory_order_release); }

    bool had_finished(std::uint64_t id) const {
      return id < oldest_ || (id < end_ && !std::ranges::binary_search(running_, id));
    }

   private:
    WiredTigerTable& table_;
    Slot& slot_;
    std::uint64_t oldest_ = 0;
    std::uint64_t end_ = 0;
    std::vector<std::uint64_t> running_;
  };

  // WiredTiger first scans under the shared lock too, which is left out in its favour.
  std::uint64_t advance_horizon() {
    const std::lock_guard guard(scan_lock_);
    std::uint64_t oldest = next_id_.load();
    for (const Slot& slot : slots_) {
      oldest = std::min({oldest, slot.settled_id(), slot.pinned.load()});
    }
    return oldest;
  }

 private:
  std::vector<Slot> slots_;
  SharedLock<Host> scan_lock_;
  alignas(128) Word next_id_{1};
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_WIREDTIGER_TABLE_H_

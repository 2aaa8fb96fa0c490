// PostgreSQL's transaction table since version 14, without what is not about snapshots.
//
// A snapshot scans a dense array of 32-bit xids under a shared lock, unless the count of
// completions is unchanged. A commit that finds the lock taken joins a list, whose first member
// clears the xids of all. ours.h has the interface that every table here shares.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_POSTGRES_TABLE_H_
#define MVCCKIT_BENCHMARKS_RIVALS_POSTGRES_TABLE_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <utility>
#include <vector>

#include "benchmarks/rivals/host.h"
#include "benchmarks/rivals/locks.h"
#include "benchmarks/rivals/simd_scan.h"
#include "mvcckit/xid.h"

namespace rivals {

template <class Host = RealHost>
class PostgresTable {
  using Xid = std::uint32_t;
  template <class T>
  using Atomic = typename Host::template Atomic<T>;

 public:
  explicit PostgresTable(std::size_t connections) : xids_(connections), xmins_(connections) {}

  class Connection {
   public:
    Connection(PostgresTable& table, std::size_t index)
        : table_(table),
          my_xid_(table.xids_[index]),
          my_xmin_(table.xmins_[index].xid),
          running_(table.xids_.size()) {}

    std::uint64_t begin() {
      const std::lock_guard guard(table_.xid_lock_);
      Host::write(table_.last_xid_);
      if (++table_.last_xid_ == kNone) ++table_.last_xid_;
      my_xid_.store(table_.last_xid_, std::memory_order_relaxed);
      return xid_ = table_.last_xid_;
    }

    void commit() {
      if (!table_.array_lock_.try_lock()) return table_.clear_in_group(my_xid_, xid_);
      table_.clear(my_xid_, xid_);
      table_.array_lock_.unlock();
    }

    std::uint64_t take_snapshot() {
      const std::shared_lock guard(table_.array_lock_);
      Host::read(table_.completions_);
      if (completions_ != table_.completions_) rebuild();
      my_xmin_.store(xmin_, std::memory_order_relaxed);
      return xmin_;
    }

    // If it is a new one, calls on_change(xmin, xmax, running) once the lock is free.
    void take_snapshot(auto on_change) {
      const std::uint64_t before = completions_;
      take_snapshot();
      if (completions_ != before) on_change(xmin_, xmax_, std::span(running_).first(count_));
    }

    void drop_snapshot() { my_xmin_.store(kNone, std::memory_order_relaxed); }

    // Benchmarks end long before xids wrap around.
    bool had_finished(std::uint64_t xid) const {
      using Scan = SimdScan<Xid, /*kTuned=*/true>;
      return xid < xmin_ || (xid < xmax_ && !Scan::search({running_.data(), count_}, xid));
    }

   private:
    void rebuild() {
      const Xid xmax = table_.xmax_;
      Xid xmin = xmax;
      Xid* out = running_.data();
      for (const Atomic<Xid>& slot : table_.xids_) {
        const Xid xid = slot.load(std::memory_order_relaxed);
        if (xid == kNone) {
          asm volatile("");  // Keeps this a branch of its own, and the only one for an idle slot.
          continue;
        }
        if (!mvcckit::xid_precedes(xid, xmax)) continue;
        if (mvcckit::xid_precedes(xid, xmin)) xmin = xid;
        *out++ = xid;
      }
      xmin_ = xmin;
      xmax_ = xmax;
      count_ = static_cast<std::size_t>(out - running_.data());
      completions_ = table_.completions_;
    }

    PostgresTable& table_;
    Atomic<Xid>& my_xid_;
    Atomic<Xid>& my_xmin_;
    std::uint64_t completions_ = 0;
    Xid xid_ = kNone;
    Xid xmin_ = 0;
    Xid xmax_ = 0;
    std::size_t count_ = 0;
    std::vector<Xid> running_;
  };

  std::uint64_t advance_horizon() {
    const std::shared_lock guard(array_lock_);
    Host::read(xmax_);
    Xid oldest = xmax_;
    const auto lower = [&](const Atomic<Xid>& slot) {
      const Xid xid = slot.load(std::memory_order_relaxed);
      if (xid != kNone && mvcckit::xid_precedes(xid, oldest)) oldest = xid;
    };
    for (const Atomic<Xid>& slot : xids_) lower(slot);
    for (const Xmin& xmin : xmins_) lower(xmin.xid);
    return oldest;
  }

  // These two are for setting up, while nothing else runs.
  std::uint64_t next_xid() const { return last_xid_ + 1; }
  bool is_running(std::uint64_t xid) const {
    return std::count(xids_.begin(), xids_.end(), xid) != 0;
  }

 private:
  static constexpr Xid kNone = 0;

  struct alignas(128) Xmin {
    Atomic<Xid> xid;
  };

  struct alignas(128) Member {
    Atomic<Xid>& slot;
    Xid xid;
    Member* next = nullptr;
    Gate<Host> cleared = {};
  };

  void clear(Atomic<Xid>& slot, Xid xid) {
    slot.store(kNone, std::memory_order_relaxed);
    Host::write(completions_);
    if (mvcckit::xid_precedes(xmax_, xid + 1)) xmax_ = xid + 1;
    ++completions_;
  }

  [[gnu::noinline]] void clear_in_group(Atomic<Xid>& slot, Xid xid) {
    Member me{slot, xid};
    Host::write(me);
    Member* next = group_.load(std::memory_order_relaxed);
    do {
      me.next = next;
    } while (!group_.compare_exchange_weak(next, &me));
    if (next != nullptr) return me.cleared.wait();

    array_lock_.lock();
    Member* member = group_.exchange(nullptr);
    for (const Member* one = member; one != nullptr; one = one->next) {
      Host::read(*one);
      clear(one->slot, one->xid);
    }
    array_lock_.unlock();
    while (member != &me) std::exchange(member, member->next)->cleared.open();
  }

  SharedLock<Host> xid_lock_;
  Xid last_xid_ = 0;
  SharedLock<Host> array_lock_;
  Xid xmax_ = 1;
  std::uint64_t completions_ = 1;
  alignas(128) Atomic<Member*> group_{nullptr};
  alignas(128) std::vector<Atomic<Xid>> xids_;
  std::vector<Xmin> xmins_;
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_POSTGRES_TABLE_H_

// The members and contracts that TransactionTable and CsnTable share. Both hand out xids, finish
// them, and give readers snapshots without a lock.
//
// A snapshot includes every `finish` that returned before it was asked for, and all or none of any
// one `finish`. Any two snapshots are nested, so all readers agree on one commit order. What a
// thread wrote before `finish` is visible to whoever learns from the table that the xid finished.
// xmax is one past the highest finished xid, so `begin` never changes a snapshot.
//
// An xid belongs to no thread or reader. A subtransaction is one more xid, which finishes with its
// parent, or earlier if it aborts. Every member of the table is safe from many threads at once.

#ifndef MVCCKIT_TABLE_H_
#define MVCCKIT_TABLE_H_

#include <algorithm>
#include <atomic>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <mutex>
#include <optional>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/horizon.h"
#include "mvcckit/internal/region.h"
#include "mvcckit/lock.h"
#include "mvcckit/misuse.h"
#include "mvcckit/table_options.h"

namespace mvcckit::internal {

// `Finished` keeps track of which xids have finished.
template <class Finished, class Policy, class Lock>
class TableBase {
 public:
  // The size of the one block that holds all shared state. It never grows.
  [[nodiscard]] static std::size_t shared_bytes(const TableOptions& options) {
    const char* const where = "TableOptions";
    check_range(where, "max_readers", options.max_readers, 1, Horizon<Policy>::kMaxPins);
    check_range(where, "max_running", options.max_running, 1, std::uint64_t{1} << 22);
    check_range(where, "first_xid", options.first_xid, 0, std::uint64_t{1} << 63);
    return Region::bytes_for<AtomicU64<Policy>>() + Region::bytes_for<Lock>() +
           Region::bytes_for<std::uint64_t>(options.max_running) + Finished::bytes_for(options) +
           Horizon<Policy>::bytes_for(options.max_readers);
  }

  // The next xid, or none while `max_running` are unfinished. Lock-free.
  [[nodiscard]] std::optional<std::uint64_t> begin() {
    // An xid runs from the moment that it is counted, so there is no registration to race with.
    for (;;) {
      std::uint64_t xid = next_xid();
      const std::uint64_t finished = finished_.count();
      // Not a difference: if `xid` is stale, `finished` may have passed it.
      if (xid >= finished + max_running()) return std::nullopt;
      // Pairs with the acquire in `next_xid`.
      if (next_xid_->compare_exchange_weak(xid, xid + 1, std::memory_order_release)) return xid;
    }
  }

  // Commits or aborts `xid`. It is a misuse unless `xid` is running. Blocks on the table's lock.
  // Returns nothing from a TransactionTable, and the CSN from a CsnTable.
  auto finish(std::uint64_t xid) {
    return finish_checked(std::span<const std::uint64_t, 1>(&xid, 1));
  }

  // Finishes a transaction and its subtransactions in one instant. Any order will do. It is a
  // misuse unless each is running and listed once. They share one CSN, or kNoCsn for no xids.
  auto finish(std::span<const std::uint64_t> xids) {
    if (xids.size() > max_running()) {
      misuse("finish: %zu xids, but max_running is %zu", xids.size(), max_running());
    }
    return xids.empty() ? decltype(finish_checked(xids))() : finish_checked(xids);
  }

  auto finish(std::initializer_list<std::uint64_t> xids) { return finish(std::span(xids)); }

  // Whether `xid` has begun and not finished. Once a snapshot or this call has shown it finished,
  // both always do. This and `finish` take part in the seq_cst order. Lock-free.
  [[nodiscard]] bool is_running(std::uint64_t xid) const {
    return xid < next_xid() && !finished_.contains(xid);
  }

  // The xid that `begin` hands out next. Wait-free.
  [[nodiscard]] std::uint64_t next_xid() const {
    // Pairs with the release in `begin`: who sees an xid begun sees the finishes that made room.
    return next_xid_->load(std::memory_order_acquire);
  }

  // Every xid below the result has finished, and every live or future snapshot says so. It never
  // goes back. With nothing running and no handle alive it is `next_xid()`. Lock-free, and linear
  // in `max_readers`.
  [[nodiscard]] std::uint64_t horizon() const {
    return horizon_.advance(finished_.oldest_unfinished());
  }

 protected:
  explicit TableBase(const TableOptions& options)
      : region_(shared_bytes(options)),
        next_xid_(region_.create<AtomicU64<Policy>>().data()),
        lock_(region_.create<Lock>().data()),
        batch_(region_.create<std::uint64_t>(options.max_running)),
        horizon_(region_, options.max_readers, options.first_xid),
        finished_(region_, options, horizon_) {
    next_xid_->store(options.first_xid, std::memory_order_relaxed);
  }

  const Finished& finished() const { return finished_; }
  Horizon<Policy>& pins() const { return horizon_; }

 private:
  // Unlocks the table first.
  [[noreturn]] void refuse(std::uint64_t xid, const char* why) {
    lock_->unlock();
    misuse("finish: xid %" PRIu64 " %s", xid, why);
  }

  std::size_t max_running() const { return batch_.size(); }

  template <std::size_t Extent>
  auto finish_checked(std::span<const std::uint64_t, Extent> xids) {
    lock_->lock();
    if constexpr (Extent != 1) xids = ascending(xids);
    // Only an xid from xmax on needs a look at the line that every `begin` writes.
    const std::uint64_t last = xids.back();
    if (last >= finished_.writer_xmax() && last >= next_xid_->load(std::memory_order_relaxed)) {
      refuse(last, "has not begun");
    }
    for (const std::uint64_t xid : xids) {
      if (finished_.writer_contains(xid)) refuse(xid, "has already finished");
    }
    const std::lock_guard unlock(*lock_, std::adopt_lock);
    return finished_.add(xids);
  }

  std::span<const std::uint64_t> ascending(std::span<const std::uint64_t> xids) {
    if (!std::is_sorted(xids.begin(), xids.end())) {
      std::sort(batch_.begin(), std::copy(xids.begin(), xids.end(), batch_.begin()));
      xids = batch_.first(xids.size());
    }
    const auto twice = std::adjacent_find(xids.begin(), xids.end());
    if (twice != xids.end()) refuse(*twice, "is listed twice");
    return xids;
  }

  Region region_;
  AtomicU64<Policy>* next_xid_;
  Lock* lock_;
  std::span<std::uint64_t> batch_;  // Room to sort one `finish`, under the lock.
  mutable Horizon<Policy> horizon_;
  Finished finished_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_TABLE_H_

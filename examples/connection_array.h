// An engine that keeps its own transaction table, and borrows only the snapshot cache and the
// horizon. The table is PostgreSQL's: an array of connections with 32-bit xids, under one lock.

#ifndef MVCCKIT_EXAMPLES_CONNECTION_ARRAY_H_
#define MVCCKIT_EXAMPLES_CONNECTION_ARRAY_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/horizon.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/snapshot_cache.h"

namespace examples {

template <mvcckit::AtomicU64Policy Policy = mvcckit::DefaultPolicy>
class ConnectionArray {
 public:
  // Rows and snapshots carry the low 32 bits of an xid. The horizon counts in all 64.
  using Xid = std::uint32_t;

  ConnectionArray(std::size_t connections, std::uint64_t first_xid)
      : horizon_(connections), connections_(connections), next_xid_(first_xid), xmax_(first_xid) {}

  // Starts the connection's transaction or, if it has one, a subtransaction.
  Xid begin(std::size_t connection) {
    const std::lock_guard guard(mutex_);
    connections_[connection].push_back(next_xid_);
    return static_cast<Xid>(next_xid_++);
  }

  // Ends the connection's xids from `depth` on: 0 for a commit or abort, more for a savepoint.
  void finish(std::size_t connection, std::size_t depth = 0) {
    const std::lock_guard guard(mutex_);
    std::vector<std::uint64_t>& xids = connections_[connection];
    if (depth >= xids.size()) return;
    xmax_ = std::max(xmax_, xids.back() + 1);
    xids.resize(depth);
    completions_.fetch_add(1);
  }

  std::uint64_t advance_horizon() {
    std::shared_lock guard(mutex_);
    const std::uint64_t oldest = xmin();
    guard.unlock();
    return horizon_.advance(oldest);
  }

  // One for each connection.
  auto open_cache() {
    std::optional<mvcckit::SnapshotCache<ConnectionArray, Policy>> cache;
    if (auto pin = horizon_.open_pin()) cache.emplace(*this, std::move(*pin));
    return cache;
  }

  // The three members that make this class a mvcckit::SnapshotSource.

  using Snapshot = mvcckit::Snapshot<Xid>;

  const mvcckit::AtomicU64<Policy>& completions() const { return completions_; }

  std::uint64_t fill(Snapshot& snapshot) const {
    thread_local std::vector<Xid> running;
    running.clear();
    std::shared_lock guard(mutex_);
    for (const std::vector<std::uint64_t>& xids : connections_) {
      for (const std::uint64_t xid : xids) running.push_back(static_cast<Xid>(xid));
    }
    const std::uint64_t oldest = xmin();
    const std::uint64_t xmax = xmax_;
    guard.unlock();
    snapshot.assign(static_cast<Xid>(oldest), static_cast<Xid>(xmax), running);
    return oldest;
  }

 private:
  std::uint64_t xmin() const {
    std::uint64_t oldest = xmax_;
    for (const std::vector<std::uint64_t>& xids : connections_) {
      if (!xids.empty()) oldest = std::min(oldest, xids.front());
    }
    return oldest;
  }

  mvcckit::Horizon<Policy> horizon_;
  mvcckit::AtomicU64<Policy> completions_;
  mutable std::shared_mutex mutex_;
  std::vector<std::vector<std::uint64_t>> connections_;  // Each one's xid, then its subxids.
  std::uint64_t next_xid_;
  std::uint64_t xmax_;
};

}  // namespace examples

#endif  // MVCCKIT_EXAMPLES_CONNECTION_ARRAY_H_

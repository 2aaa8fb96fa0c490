// An engine keeps its own table of transactions, and takes its lock only for a new snapshot.

#include "mvcckit/snapshot_cache.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "examples/tutorial/check.h"
#include "mvcckit/horizon.h"
#include "mvcckit/snapshot.h"

struct Table {
  std::uint64_t begin() {
    const std::lock_guard guard(mutex);
    return running.emplace_back(next_xid++);
  }

  void finish(std::uint64_t xid) {
    const std::lock_guard guard(mutex);
    std::erase(running, xid);
    xmax = std::max(xmax, xid + 1);
    finished.fetch_add(1);
  }

  std::uint64_t xmin() {
    const std::lock_guard guard(mutex);
    return running.empty() ? xmax : std::min(running.front(), xmax);
  }

  // The three members that a cache needs.
  using Snapshot = mvcckit::Snapshot<>;
  const std::atomic<std::uint64_t>& completions() const { return finished; }
  std::uint64_t fill(Snapshot& snapshot) {
    const std::lock_guard guard(mutex);
    snapshot.assign(xmin(), xmax, running);
    return snapshot.xmin();
  }

  std::recursive_mutex mutex;
  std::vector<std::uint64_t> running;
  std::uint64_t next_xid = 1, xmax = 1;
  std::atomic<std::uint64_t> finished = 0;
};

int main() {
  Table table;
  mvcckit::Horizon<> horizon;
  mvcckit::SnapshotCache cache(table, horizon.open_pin().value());  // One for each connection.
  const std::uint64_t xid = table.begin();
  auto before = cache.snapshot();
  CHECK(!cache.snapshot()->had_finished(xid) && cache.hits() == 1);  // That one took no lock.

  table.finish(xid);
  CHECK(cache.snapshot()->had_finished(xid));
  CHECK(horizon.advance(table.xmin()) == xid);  // `before` holds clean-up back.
  before.reset();
  CHECK(horizon.advance(table.xmin()) == xid + 1);
}

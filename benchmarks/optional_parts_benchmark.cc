// What each optional part adds to a commit, a publish or a lookup, while nobody waits or dies.

#include <cstdint>
#include <vector>

#include "benchmarks/harness/harness.h"
#include "mvcckit/commit_log.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/robust_lock.h"
#include "mvcckit/transaction_table.h"
#include "mvcckit/waiters.h"

namespace bench {
namespace {

template <class Lock, bool kNotifies>
struct Commit {
  Commit(std::size_t /*argument*/, std::size_t /*threads*/) {}

  void run(benchmark::State& state) {
    for (auto _ : state) {
      const std::uint64_t xid = table.begin().value();
      static_cast<void>(table.finish(xid));
      if (kNotifies) waiters.notify(xid);
    }
    state.SetItemsProcessed(state.iterations());
  }

  mvcckit::TransactionTable<mvcckit::DefaultPolicy, Lock> table;
  mvcckit::XidWaiters waiters;
};

template <bool kNotifies>
void publish(benchmark::State& state) {
  mvcckit::InvalidationRing<std::uint64_t, 256> ring;
  mvcckit::MessageWaiters waiters;
  for (auto _ : state) {
    ring.publish(1);
    if (kNotifies) waiters.notify();
  }
  state.SetItemsProcessed(state.iterations());
}

// Random rows of the last 65,536 xids, one in a hundred of which aborted.
template <bool kAsksTheLog>
void look_up(benchmark::State& state) {
  constexpr std::size_t kXids = 65536;
  mvcckit::TransactionTable<> table;
  mvcckit::CommitLog<> log({.capacity = 2 * kXids});
  Random random(1);
  for (std::size_t i = 0; i < kXids; ++i) {
    const std::uint64_t xid = table.begin().value();
    if (random.below(100) == 0) log.mark_aborted(xid);
    table.finish(xid);
  }
  std::vector<std::uint64_t> rows(kXids);
  for (std::uint64_t& xid : rows) xid = 1 + random.below(kXids);
  auto reader = table.open_reader().value();
  const auto handle = reader.snapshot();
  const auto& snapshot = *handle;
  while (state.KeepRunningBatch(kXids)) {
    std::size_t seen = 0;
    for (const auto xid : rows) {
      seen += kAsksTheLog ? log.visible(snapshot, xid) : snapshot.had_finished(xid);
    }
    require((seen < kXids) == kAsksTheLog, "wrong count of visible rows");
  }
  state.SetItemsProcessed(state.iterations());
}

const bool registered = at_start([] {
  add_contended<Commit<mvcckit::DefaultLock, false>>("OptionalCommit/plain", 0);
  add_contended<Commit<mvcckit::DefaultLock, true>>("OptionalCommit/xid_waiters", 0);
  add_contended<Commit<mvcckit::RobustLock, false>>("OptionalCommit/robust_lock", 0);
  add("OptionalPublish/plain/8_bytes", publish<false>);
  add("OptionalPublish/message_waiters/8_bytes", publish<true>);
  add("OptionalLookup/plain/65536", look_up<false>);
  add("OptionalLookup/commit_log/65536", look_up<true>);
});

}  // namespace
}  // namespace bench

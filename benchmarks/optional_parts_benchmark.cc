// What each optional part adds to a commit, a publish or a lookup, while nobody waits or dies.

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

#include "benchmarks/harness/harness.h"
#include "mvcckit/commit_log.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/shared_memory.h"
#include "mvcckit/transaction_table.h"
#include "mvcckit/waiters.h"

namespace bench::optional_parts_benchmark {
namespace {

enum class Extra { kNone, kWaiters, kSharedMemory, kOwnerInSharedMemory };

template <Extra kExtra>
class Commit {
  using Table = mvcckit::TransactionTable<>;

 public:
  Commit(std::size_t /*argument*/, std::size_t /*threads*/) {
    if (kExtra < Extra::kSharedMemory) {
      table_ = std::make_shared<Table>();
      return;
    }
    const std::size_t bytes = mvcckit::shared_bytes<Table>();
    memory_.reset(static_cast<std::byte*>(std::aligned_alloc(mvcckit::kSharedAlignment, bytes)));
    table_ = mvcckit::create_in<Table>({memory_.get(), bytes}).value();
  }

  void run(benchmark::State& state) {
    constexpr auto kOwner =
        kExtra == Extra::kOwnerInSharedMemory ? mvcckit::Owner{1} : mvcckit::kNoOwner;
    repeat(state, [&, &table = *table_] {
      const std::uint64_t xid = table.begin(kOwner).value();
      table.finish(xid);
      if (kExtra == Extra::kWaiters) waiters_.notify(xid);
    });
  }

 private:
  std::unique_ptr<std::byte, void (*)(void*)> memory_{nullptr, std::free};
  std::shared_ptr<Table> table_;
  mvcckit::XidWaiters waiters_;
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
  add_contended<Commit<Extra::kNone>>("OptionalCommit/plain", 0);
  add_contended<Commit<Extra::kWaiters>>("OptionalCommit/xid_waiters", 0);
  add_contended<Commit<Extra::kSharedMemory>>("OptionalCommit/shared_memory", 0);
  add_contended<Commit<Extra::kOwnerInSharedMemory>>("OptionalCommit/and_an_owner", 0);
  add("OptionalPublish/plain/8_bytes", publish<false>);
  add("OptionalPublish/message_waiters/8_bytes", publish<true>);
  add("OptionalLookup/plain/65536", look_up<false>);
  add("OptionalLookup/commit_log/65536", look_up<true>);
});

}  // namespace
}  // namespace bench::optional_parts_benchmark

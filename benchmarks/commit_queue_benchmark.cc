// Commits that wait for a log, and a follower that replays them.

#include <cstddef>
#include <cstdint>

#include "benchmarks/harness/harness.h"
#include "benchmarks/rivals/host.h"
#include "benchmarks/scaling/logged_commits.h"
#include "mvcckit/follower.h"

namespace bench::commit_queue_benchmark {
namespace {

// The argument is the time of a flush, in microseconds.
template <template <class> class Log>
class Committers {
 public:
  Committers(std::size_t flush_time, std::size_t threads)
      : trial_(threads, 1e3 * static_cast<double>(flush_time)) {}

  void run(benchmark::State& state) {
    repeat(state, [this, thread = static_cast<std::size_t>(state.thread_index())] {
      trial_.open(thread);
      trial_.close(thread);
    });
  }

 private:
  LoggedCommits<rivals::RealHost, Log> trial_;
};

// One commit and then a snapshot, beside 100 running xids.
template <bool kFollows>
void commit_and_look(benchmark::State& state) {
  mvcckit::TransactionTable<> table(kFollows ? mvcckit::following({}) : mvcckit::TableOptions());
  auto reader = table.open_reader().value();
  std::uint64_t xid = 1;
  for (int i = 0; i < 100 && !kFollows; ++i) require(table.begin().has_value(), "no xid");
  for (auto _ : state) {
    if constexpr (kFollows) {
      mvcckit::Follower follower(table);
      require(follower.appear(xid + 100) && follower.commit({&xid, 1}, mvcckit::Lsn{xid}),
              "refused");
    } else {
      require(table.begin().has_value(), "no xid");
      table.finish(xid);
    }
    require(reader.snapshot()->xmin() == ++xid, "wrong snapshot");
  }
  state.SetItemsProcessed(state.iterations());
}

const bool registered = at_start([] {
  for (const std::int64_t flush_time : {0, 20}) {
    add_contended<Committers<OurCommitQueue>>("LoggedCommit/mvcckit", flush_time);
    add_contended<Committers<MutexAndCondvar>>("LoggedCommit/mutex_and_condvar", flush_time);
  }
  add("Replay/follower/100", commit_and_look<true>);
  add("Replay/primary/100", commit_and_look<false>);
});

}  // namespace
}  // namespace bench::commit_queue_benchmark

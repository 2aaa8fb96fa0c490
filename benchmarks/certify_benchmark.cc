// Our SSI against PostgreSQL's algorithm. Both run on our table, in an engine whose row is one xid.

#include <array>
#include <atomic>
#include <deque>
#include <string>

#include "benchmarks/harness/harness.h"
#include "benchmarks/rivals/postgres_ssi.h"
#include "mvcckit/ssi.h"
#include "mvcckit/transaction_table.h"

namespace bench::certify_benchmark {
namespace {

using Table = mvcckit::TransactionTable<>;

constexpr mvcckit::RelationId kRows{1};
constexpr std::uint64_t kScan = rivals::PostgresSsi::kKeysPerPage;  // So both lock the same keys.

enum class Load {
  kTuples,     // A transaction reads and writes two keys of its own.
  kRanges,     // It also scans eight.
  kConflicts,  // It scans eight of 256 keys that all share, and writes one.
};

// Each thread keeps `open` transactions open, and always ends the oldest.
template <class Ssi, bool kHasOwnClock, Load kLoad>
class Certify {
 public:
  Certify(std::size_t open, std::size_t threads)
      : open_(open),
        table_({.max_readers = open * threads}),
        ssi_({.max_holders = open * threads, .table = kHasOwnClock ? nullptr : &table_}) {
    for (std::uint64_t i = 0; i < open * threads; ++i) {
      clients_.push_back({table_.open_reader().value(), ssi_.open_session().value(), i << 40});
    }
  }

  // Only commits count as operations.
  void run(benchmark::State& state) {
    const auto thread = static_cast<std::size_t>(state.thread_index());
    Random random(thread + 1);
    std::size_t turns = 0;
    double commits = 0;
    repeat(state, [&] {
      for (bool has_committed = false; !has_committed;) {
        Client& client = clients_[thread * open_ + turns++ % open_];
        has_committed = end(client);
        begin(client, random);
      }
      ++commits;
    });
    for (std::size_t i = 0; i < open_; ++i) commits += end(clients_[thread * open_ + i]);
    const double failures = 100 - 100 * commits / static_cast<double>(turns);
    require(kLoad == Load::kConflicts || failures == 0, "a false conflict");
    if (kLoad != Load::kConflicts) return;
    state.counters["Certify, failures in 100"] = {failures, benchmark::Counter::kAvgThreads};
  }

 private:
  struct alignas(128) Client {
    Table::Reader reader;
    typename Ssi::Session session;
    std::uint64_t key;
    std::uint64_t xid = 0;
    std::atomic<std::uint64_t>* row = nullptr;  // The shared one that it has written.
    std::uint64_t overwritten = 0;
    bool has_failed = false;
    Table::PinnedSnapshot snapshot = {};
  };

  void begin(Client& me, Random& random) {
    me.snapshot = me.session.begin({.is_in_order = true}, [&] { return me.reader.snapshot(); });
    me.session.add_xid(me.xid = table_.begin().value());
    me.has_failed = !(kLoad == Load::kConflicts ? share_keys(me, random) : use_own_keys(me));
  }

  static bool use_own_keys(Client& me) {
    const std::uint64_t key = me.key += 2 * kScan;
    if (kLoad == Load::kRanges) me.session.lock_range(kRows, {key + kScan, key + 2 * kScan});
    me.session.lock_tuple(kRows, key);
    me.session.lock_tuple(kRows, key + 1);
    return me.session.wrote(kRows, key, mvcckit::kNoPage) &&
           me.session.wrote(kRows, key + 1, mvcckit::kNoPage);
  }

  bool share_keys(Client& me, Random& random) {
    const std::uint64_t first = random.below(rows_.size() / kScan) * kScan;
    me.session.lock_range(kRows, {first, first + kScan});
    for (std::uint64_t key = first; key < first + kScan; ++key) {
      const std::uint64_t writer = rows_[static_cast<std::size_t>(key)];
      if (!me.snapshot->had_finished(writer) && !me.session.missed(writer, kRows, key))
        return false;
    }
    const std::size_t key = random.below(rows_.size());
    me.overwritten = rows_[key];
    if (!me.snapshot->had_finished(me.overwritten) ||
        !rows_[key].compare_exchange_strong(me.overwritten, me.xid)) {
      return false;
    }
    me.row = &rows_[key];
    return me.session.wrote(kRows, key, mvcckit::kNoPage);
  }

  // Returns whether a transaction has committed.
  bool end(Client& me) {
    if (!me.snapshot) return false;
    const bool commits = !me.has_failed && me.session.validate();
    if (!commits && me.row != nullptr) *me.row = me.overwritten;
    me.row = nullptr;
    me.snapshot.reset();
    table_.finish(me.xid);
    commits ? me.session.commit() : me.session.abort();
    return commits;
  }

  std::size_t open_;
  Table table_;
  Ssi ssi_;
  std::deque<Client> clients_;
  alignas(128) std::array<std::atomic<std::uint64_t>, 256> rows_{};
};

template <class Ssi, bool kHasOwnClock = false>
void add_contender(const std::string& name) {
  for (const int open : {1, 8}) {
    add_contended<Certify<Ssi, kHasOwnClock, Load::kTuples>>("Certify/" + name + "/tuples", open);
    add_contended<Certify<Ssi, kHasOwnClock, Load::kRanges>>("Certify/" + name + "/ranges", open);
  }
  for (const int open : {8, 256}) {
    add_contended<Certify<Ssi, kHasOwnClock, Load::kConflicts>>("Certify/" + name + "/conflicts",
                                                                open);
  }
}

const bool registered = at_start([] {
  add_contender<mvcckit::Ssi<std::uint64_t>>("mvcckit");
  add_contender<mvcckit::Ssi<std::uint64_t>, true>("own_clock");
  add_contender<rivals::PostgresSsi>("postgres");
});

}  // namespace
}  // namespace bench::certify_benchmark

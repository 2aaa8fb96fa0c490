// What SSI costs beside old and large transactions: time, memory and needless failures.

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "benchmarks/harness/harness.h"
#include "mvcckit/shared_memory.h"
#include "mvcckit/ssi.h"
#include "mvcckit/transaction_table.h"

namespace bench::budget_benchmark {
namespace {

using Key = std::uint64_t;
using Ssi = mvcckit::Ssi<Key>;
using Counters = benchmark::UserCounters;

constexpr mvcckit::RelationId kRelation{1};

// An Ssi in memory of its own, whose pages can be counted.
class WeighedSsi {
 public:
  explicit WeighedSsi(const mvcckit::PredicateLockOptions& options)
      : size_(mvcckit::shared_bytes<Ssi>(options)),
        memory_(mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) {
    require(memory_ != MAP_FAILED, "no memory");
    ssi_ = mvcckit::create_in<Ssi>({static_cast<std::byte*>(memory_), size_}, options).value();
  }
  WeighedSsi(const WeighedSsi&) = delete;
  ~WeighedSsi() { munmap(memory_, size_); }

  Ssi* operator->() const { return ssi_.get(); }

  double touched_bytes() const {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    std::vector<unsigned char> is_resident(size_ / page + 1);
    require(mincore(memory_, size_, is_resident.data()) == 0, "mincore has failed");
    return static_cast<double>(std::ranges::count(is_resident, 1)) * static_cast<double>(page);
  }

 private:
  std::size_t size_;
  void* memory_;
  std::shared_ptr<Ssi> ssi_;
};

double heap_bytes() {
  const auto heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
}

// Transactions that read one new key and write another, with a budget of 4 MiB.
class Stream {
 public:
  Stream(bool old_is_open, int earlier) {
    if (old_is_open) old_.begin({}, [] {});
    run(earlier);
    kibibytes_ = ssi_.touched_bytes() / 1024;
  }

  void run(int transactions) {
    for (; transactions > 0; --transactions) step();
  }

  double kibibytes() const { return kibibytes_; }

 private:
  void step() {
    const auto snapshot =
        session_.begin({.is_in_order = true}, [this] { return reader_.snapshot(); });
    session_.lock_tuple(kRelation, ++key_);
    const std::uint64_t xid = table_.begin().value();
    session_.add_xid(xid);
    require(session_.wrote(kRelation, ++key_, mvcckit::kNoPage) && session_.validate(), "conflict");
    table_.finish(xid);
    session_.commit();
  }

  mvcckit::TransactionTable<> table_;
  mvcckit::TransactionTable<>::Reader reader_ = table_.open_reader().value();
  WeighedSsi ssi_{{.memory_budget = 4 << 20, .table = &table_}};
  Ssi::Session session_ = ssi_->open_session().value();
  Ssi::Session old_ = ssi_->open_session().value();
  Key key_ = 0;
  double kibibytes_ = 0;
};

void beside_old(benchmark::State& state) {
  constexpr int kTurn = 10'000;
  Stream none(false, kTurn);
  Stream early(true, kTurn);
  static Stream late(true, 1'000'000);
  take_turns(state, "BesideOld", kTurn,
             {{"none_open", [&] { none.run(kTurn); }},
              {"after_10000", [&] { early.run(kTurn); }},
              {"after_a_million", [&] { late.run(kTurn); }}});
  state.counters["BesideOld, KiB/none_open"] = none.kibibytes();
  state.counters["BesideOld, KiB/after_10000"] = early.kibibytes();
  state.counters["BesideOld, KiB/after_a_million"] = late.kibibytes();
}

// 1,000 transactions at once. No two have a key in common, so every failure is needless.
template <class Session>
class Crowd {
 public:
  static constexpr Key kSize = 1000;

  explicit Crowd(auto& ssi) {
    while (sessions_.size() < kSize)
      sessions_.emplace_back(ssi->open_session().value()).begin({}, [] {});
  }

  void each(auto step) {
    for (Key i = 0; Session& session : sessions_) step(session, i++);
  }

  // Each writes key_of(its number), and then all try to commit.
  double failures(auto key_of) {
    each([&](Session& session, Key i) {
      session.add_xid(i);
      static_cast<void>(session.wrote(kRelation, key_of(i), mvcckit::kNoPage));
    });
    double count = 0;
    each([&](Session& session, Key) {
      session.validate() ? session.commit() : (++count, session.abort());
    });
    return count;
  }

 private:
  std::vector<Session> sessions_;
};

// Each transaction reads `locks` keys at the default budget. Its keys lie together, or among the
// others'.
Counters overload(Key locks, bool is_scattered) {
  const auto key_of = [&](Key session, Key nth) {
    return is_scattered ? nth * 1000 + session : session * locks + nth;
  };
  const double before = heap_bytes();
  const WeighedSsi ssi({.max_holders = 1000, .max_locks_per_relation = SIZE_MAX});
  Crowd<Ssi::Session> crowd(ssi);
  for (Key first = 0; first < locks; first += 50) {
    crowd.each([&](auto& session, Key i) {
      for (Key nth = first; nth < first + 50; ++nth) session.lock_tuple(kRelation, key_of(i, nth));
    });
  }
  const double bytes = ssi.touched_bytes() + heap_bytes() - before;
  const std::string layout = is_scattered ? "/scattered" : "/together";
  return {
      {"Overload, failures of 1000" + layout, crowd.failures([&](Key i) { return key_of(i, 1); })},
      {"Overload, MiB" + layout, bytes / (1 << 20)},
      {"Overload, bytes a key" + layout, bytes / static_cast<double>(1000 * locks)}};
}

// Each transaction scans `width` orders of one tenant, next to those of the one before, and writes
// its first or last.
Counters string_ranges(Key width) {
  const auto order = [](Key number) { return absl::StrFormat("tenant/0042/order/%06d", number); };
  const auto ssi = std::make_unique<mvcckit::Ssi<std::string>>(
      mvcckit::PredicateLockOptions{.max_holders = 1000});
  Crowd<mvcckit::Ssi<std::string>::Session> crowd(ssi);
  crowd.each([&](auto& session, Key i) {
    session.lock_range(kRelation, {order(i * width), order((i + 1) * width)});
  });
  return {{"StringRanges, failures of 1000/mvcckit",
           crowd.failures([&](Key i) { return order(i * width + i % 2 * (width - 1)); })}};
}

// One transaction takes many tuple locks and commits. After each 1,000 of them another runs whole.
Counters longest_call(Key locks) {
  Ssi ssi({.max_locks_per_relation = SIZE_MAX});
  Ssi::Session large = ssi.open_session().value();
  Ssi::Session small = ssi.open_session().value();
  const auto time = [](double& longest, const auto& call) {
    const auto start = std::chrono::steady_clock::now();
    call();
    longest = std::max(
        longest, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
                     .count());
  };
  double own = 0;
  double others = 0;
  large.begin({}, [] {});
  for (Key key = 0; key < locks; ++key) {
    time(own, [&] { large.lock_tuple(kRelation, key); });
    if (key % 1000 != 0) continue;
    time(others, [&] {
      small.begin({}, [] {});
      small.lock_tuple(kRelation, locks + key);
      small.add_xid(key);
      require(small.wrote(kRelation, locks + key, mvcckit::kNoPage) && small.validate(),
              "conflict");
      small.commit();
    });
  }
  time(own, [&] { require(large.validate(), "conflict"), large.commit(); });
  return {{"LongestCall, ms/its_own", own}, {"LongestCall, ms/another", others}};
}

// One run serves all repetitions.
void add_once(const std::string& name, Key row, Counters (*measure)(Key)) {
  const auto body = [=, found = Counters()](benchmark::State& state) mutable {
    for (auto _ : state) {
      if (found.empty()) found = measure(row);
    }
    state.counters = found;
  };
  add(name + "/mvcckit/" + std::to_string(row), body, 1);
}

const bool registered = at_start([] {
  add("BesideOld/turns/4MiB", beside_old);
  for (const Key locks : {50U, 250U, 1000U, 2000U, 2500U, 6000U}) {
    add_once("Overload", locks, [](Key count) {
      Counters both = overload(count, false);
      both.merge(overload(count, true));
      return both;
    });
  }
  for (const Key width : {3U, 50U, 917U}) add_once("StringRanges", width, string_ranges);
  add_once("LongestCall", 2'000'000, longest_call);
});

}  // namespace
}  // namespace bench::budget_benchmark

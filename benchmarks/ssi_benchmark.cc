// What the serializable level adds to repeatable read, in time and in memory.

#include <malloc.h>

#include <algorithm>
#include <barrier>
#include <optional>
#include <string>
#include <vector>

#include "benchmarks/harness/harness.h"
#include "examples/store/store.h"
#include "mvcckit/ssi.h"

namespace bench::ssi_benchmark {
namespace {

using mvcckit::PageId;
using store::Key;
using store::Level;
using store::Value;
using store::Xid;

constexpr mvcckit::RelationId kRelation{1};
constexpr Key kRows = 400'000;

// A connection to an engine that has no rows.
struct Bare {
  explicit Bare(const mvcckit::PredicateLockOptions& options = {}) : ssi(options) {}

  auto begin(store::Ssi::Session& in) {
    return in.begin({}, [this] { return reader.snapshot(); });
  }

  mvcckit::TransactionTable<> table;
  mvcckit::TransactionTable<>::Reader reader = table.open_reader().value();
  store::Ssi ssi;
  store::Ssi::Session session = ssi.open_session().value();
};

// The store's rows, which have no pages.
struct Tree {
  static PageId page_of(Key /*key*/) { return mvcckit::kNoPage; }

  Tree() {
    for (Key key = 0; key < kRows; ++key) rows.write(0, key, 1, [](Xid) { return true; });
  }
  void scan(auto sees, auto visit) const { rows.scan(0, kRows, sees, visit); }

  store::Rows<Key, Value> rows;
};

// As little as a scan can do: a visibility check on each element of an array.
struct Array {
  static PageId page_of(Key key) { return PageId{static_cast<std::uint64_t>(key) / 128}; }

  void scan(auto sees, auto visit) const {
    for (Key key = 0; const auto& [xid, value] : rows) {
      if (sees(xid, key)) visit(key, value);
      ++key;
    }
  }

  std::vector<std::pair<Xid, Value>> rows{kRows, {0, 1}};
};

// Flattened, or the compiler would inline the visibility check at only one level.
[[gnu::flatten, gnu::noinline]] void add_up(const auto& rows, const mvcckit::Snapshot<>& snapshot,
                                            auto lock, auto missed) {
  Value sum = 0;
  const auto visit = [&](Key key, Value value) {
    lock(key);
    sum += value;
  };
  rows.scan([&](Xid writer,
                Key key) { return snapshot.had_finished(writer) || (missed(key, writer), false); },
            visit);
  require(sum == kRows, "wrong sum");
}

void scan_repeatably(Bare& engine, const auto& rows) {
  add_up(rows, *engine.reader.snapshot(), [](Key) {}, [](Key, Xid) {});
}

// Locks every row one by one, and leaves the promotion to the library.
template <class Rows>
void scan_serializably(Bare& engine, const Rows& rows) {
  store::Ssi::Session& session = engine.session;
  const auto snapshot = engine.begin(session);
  add_up(
      rows, *snapshot,
      [cursor = session.cursor(kRelation)](Key key) mutable {
        cursor.lock_tuple(key, Rows::page_of(key));
      },
      [&](Key key, Xid writer) { require(session.missed(writer, kRelation, key), "conflict"); });
  require(session.validate(), "conflict");
  session.commit();
}

template <class Rows>
void scan(benchmark::State& state) {
  static const Rows rows;
  Bare engine;
  scan_repeatably(engine, rows);  // Or the first turn would warm the cache for the second.
  take_turns(state, "Scan", kRows,
             {{"repeatable_read", [&] { scan_repeatably(engine, rows); }},
              {"serializable", [&] { scan_serializably(engine, rows); }}});
}

// On the store, each transaction reads and then updates two of its thread's keys.
template <bool kTableEach>
class Transfers {
 public:
  Transfers(std::size_t keys, std::size_t threads)
      : keys_(keys), all_done_(static_cast<std::ptrdiff_t>(threads), CleanUp{&store_}) {
    for (std::size_t thread = 0; thread < threads; ++thread) {
      store::Connection<>& connection = connections_.emplace_back(store_.connect().value());
      const std::string name = kTableEach ? std::to_string(thread) : "all";
      connection.define_table(name, 0);
      tables_.push_back(connection.table(name).value());
      store::Transaction fill(connection, Level::kRepeatableRead);
      for (Key key = first_key(thread); key < first_key(thread + 1); ++key) {
        fill.put(tables_.back(), key, 0);
      }
      fill.commit();
    }
  }

  void run(benchmark::State& state) {
    const auto thread = static_cast<std::size_t>(state.thread_index());
    Random random(thread + 1);
    const auto turn = [&](Level level) {
      for (int i = 0; i < kTurn; ++i) transfer(thread, level, random);
      all_done_.arrive_and_wait();
    };
    turn(Level::kSerializable);  // Grows the chains of versions, for both levels.
    take_turns(state, "Transfer", kTurn,
               {{"repeatable_read", [&] { turn(Level::kRepeatableRead); }},
                {"serializable", [&] { turn(Level::kSerializable); }}});
  }

 private:
  static constexpr int kTurn = 5000;

  struct CleanUp {
    void operator()() const noexcept { store->clean_up(); }
    store::Store<>* store;
  };

  Key first_key(std::size_t thread) const { return static_cast<Key>(thread * keys_); }

  void transfer(std::size_t thread, Level level, Random& random) {
    const store::Table& table = tables_[thread];
    store::Transaction transaction(connections_[thread], level);
    for (int i = 0; i < 2; ++i) {
      const Key key = first_key(thread) + random.below(keys_);
      transaction.put(table, key, transaction.get(table, key).value() + 1);
    }
    require(transaction.commit() == store::Status::kOk, "conflict");
  }

  std::size_t keys_;
  store::Store<> store_;
  std::barrier<CleanUp> all_done_;
  std::vector<store::Connection<>> connections_;
  std::vector<store::Table> tables_;
};

std::size_t heap_bytes() {
  const auto heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

// Transactions that read one new key and write another, with a budget of 4 MiB.
class Stream {
 public:
  Stream(bool old_is_open, int earlier) {
    if (old_is_open) old_.begin({}, [] {});
    run(earlier);
    bytes_ = heap_bytes() - bytes_;
  }

  void run(int transactions) {
    for (; transactions > 0; --transactions) step();
  }

  double kibibytes() const { return static_cast<double>(bytes_) / 1024; }

 private:
  void step() {
    store::Ssi::Session& session = engine_.session;
    const auto snapshot = engine_.begin(session);
    session.lock_tuple(kRelation, ++key_);
    const Xid xid = engine_.table.begin().value();
    session.add_xid(xid);
    require(session.wrote(kRelation, ++key_, mvcckit::kNoPage) && session.validate(), "conflict");
    engine_.table.finish(xid);
    session.commit();
  }

  Bare engine_{{.memory_budget = 4 << 20}};
  store::Ssi::Session old_ = engine_.ssi.open_session().value();
  Key key_ = 0;
  std::size_t bytes_ = heap_bytes();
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

// 1,000 transactions at once, at the default budget. Each reads `locks` keys that no other does,
// and writes one of them, so every failure is needless. Its keys lie together, or among the
// others'.
benchmark::UserCounters overload(Key locks, bool is_scattered) {
  constexpr Key kSessions = 1000;
  const auto key_of = [&](Key session, Key nth) {
    return is_scattered ? nth * kSessions + session : session * locks + nth;
  };
  const std::size_t before = heap_bytes();
  store::Ssi ssi({.max_holders = kSessions, .max_locks_per_relation = SIZE_MAX});
  std::vector<store::Ssi::Session> sessions;
  while (auto session = ssi.open_session()) sessions.push_back(*std::move(session));
  std::size_t peak = 0;
  const auto each = [&](auto step) {
    for (Key i = 0; auto& session : sessions) step(session, i++);
    peak = std::max(peak, heap_bytes() - before);
  };
  each([](auto& session, Key) { session.begin({}, [] {}); });
  for (Key first = 0; first < locks; first += 50) {
    each([&](auto& session, Key i) {
      for (Key nth = first; nth < first + 50; ++nth) session.lock_tuple(kRelation, key_of(i, nth));
    });
  }
  each([&](auto& session, Key i) {
    session.add_xid(static_cast<Xid>(i));
    static_cast<void>(session.wrote(kRelation, key_of(i, 1), mvcckit::kNoPage));
  });
  each([](auto& session, Key) { session.validate() ? session.commit() : session.abort(); });
  const std::string layout = is_scattered ? "/scattered" : "/together";
  const auto bytes = static_cast<double>(peak);
  return {{"Overload, failures of 1000" + layout, static_cast<double>(ssi.counters().failures())},
          {"Overload, MiB" + layout, bytes / (1 << 20)},
          {"Overload, bytes a key" + layout, bytes / static_cast<double>(kSessions * locks)}};
}

// It is not timed, so one run serves all repetitions.
void add_overload(Key locks) {
  const auto body = [locks, found = benchmark::UserCounters()](benchmark::State& state) mutable {
    for (auto _ : state) {
      if (!found.empty()) continue;
      found = overload(locks, false);
      found.merge(overload(locks, true));
    }
    state.counters = found;
  };
  add("Overload/mvcckit/" + std::to_string(locks), body, 1);
}

const bool registered = at_start([] {
  add("Scan/turns/tree", scan<Tree>);
  add("Scan/turns/array", scan<Array>);
  for (const int keys : {1000, 10'000}) {
    add_contended<Transfers<false>>("Transfer/turns/one_table", keys);
    add_contended<Transfers<true>>("Transfer/turns/a_table_each", keys);
  }
  add("BesideOld/turns/4MiB", beside_old);
  for (const Key locks : {50, 250, 500, 600, 700, 1000, 2500, 6000}) add_overload(locks);
});

}  // namespace
}  // namespace bench::ssi_benchmark

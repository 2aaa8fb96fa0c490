// What the serializable level adds to repeatable read, in time.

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
  auto begin(store::Ssi::Session& in) {
    return in.begin({}, [this] { return reader.snapshot(); });
  }

  mvcckit::TransactionTable<> table;
  mvcckit::TransactionTable<>::Reader reader = table.open_reader().value();
  store::Ssi ssi{{.table = &table}};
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

const bool registered = at_start([] {
  add("Scan/turns/tree", scan<Tree>);
  add("Scan/turns/array", scan<Array>);
  for (const int keys : {1000, 10'000}) {
    add_contended<Transfers<false>>("Transfer/turns/one_table", keys);
    add_contended<Transfers<true>>("Transfer/turns/a_table_each", keys);
  }
});

}  // namespace
}  // namespace bench::ssi_benchmark

// Random transactions on an engine that uses all of SSI: every kind of lock, keys that move between
// pages, read-only transactions, and pauses inside `begin` and between validation and commit.

#ifndef MVCCKIT_TESTS_STRESS_SSI_STRESS_H_
#define MVCCKIT_TESTS_STRESS_SSI_STRESS_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <random>
#include <vector>

#include "mvcckit/ssi.h"
#include "mvcckit/transaction_table.h"
#include "tests/stress/history.h"
#include "tests/support/support.h"

namespace mvcckit {

template <class Policy = DefaultPolicy>
class PagedEngine {
 public:
  PagedEngine(std::size_t clients, PredicateLockOptions options)
      : table_({.max_readers = clients, .max_running = clients}),
        ssi_((options.max_holders = clients, options)) {
    for (std::size_t i = 0; i < clients; ++i) {
      clients_.push_back({table_.open_reader().value(), ssi_.open_session().value()});
    }
  }

  // Each client has a thread.
  History run_threads(std::uint32_t seed, int steps) {
    mvcckit::run_threads(clients_.size(), [&](std::size_t i) {
      std::minstd_rand random(seed + static_cast<std::uint32_t>(i) + 1);
      const auto pause = [&] {
        if (random() % 8 == 0) std::this_thread::yield();
      };
      for (int step = 0; step < steps; ++step, pause()) advance(clients_[i], random, pause);
    });
    return end();
  }

  // On this thread, and the same for the same seed. Some clients are much slower than others.
  History run_interleaved(std::uint32_t seed, int steps) {
    std::minstd_rand random(seed + 1);
    std::function<void()> step = [&] {
      Client& client = clients_[random() % (1 + random() % clients_.size())];
      if (std::exchange(client.busy, true)) return;
      advance(client, random, [&] {
        for (auto others = random() % 8; others > 4; --others) step();
      });
      client.busy = false;
    };
    for (; steps > 0; --steps) step();
    return end();
  }

 private:
  static constexpr int kKeys = 12;
  static constexpr std::size_t kPages = 4;
  static constexpr RelationId kRelation{7};

  enum class Phase { kIdle, kRunning, kValidated, kFinished };

  struct Client {
    typename TransactionTable<Policy>::Reader reader;
    typename Ssi<int, Policy>::Session session;
    typename TransactionTable<Policy>::PinnedSnapshot snapshot = {};
    Phase phase = Phase::kIdle;
    bool read_only = false;
    bool busy = false;
    std::optional<std::uint64_t> xid = {};
    History::Transaction current = {};
    std::vector<History::Transaction> committed = {};
  };

  struct Row {
    std::atomic<std::size_t> page = 0;
    std::vector<std::uint64_t> writers;  // Under the page's latch.
  };

  void advance(Client& me, std::minstd_rand& random, auto pause) {
    const auto roll = random() % 100;
    if (me.phase == Phase::kIdle) {
      me.read_only = roll < 25;
      me.snapshot = me.session.begin({.read_only = me.read_only}, [&] {
        pause();
        auto snapshot = me.reader.snapshot();
        pause();
        return snapshot;
      });
      me.phase = Phase::kRunning;
    } else if (me.phase == Phase::kValidated) {
      if (roll < 2) return abort(me);
      if (me.xid) table_.finish(*me.xid);
      me.phase = Phase::kFinished;
    } else if (me.phase == Phase::kFinished) {
      commit(me);
    } else if (!work(me, roll, random)) {
      EXPECT_FALSE(me.read_only && !me.session.conflict());
      abort(me);
    }
  }

  // False if the transaction must abort.
  bool work(Client& me, std::uint_fast32_t roll, std::minstd_rand& random) {
    const int key = static_cast<int>(random() % kKeys);
    if (roll < 2) return ssi_.sweep(), true;
    if (roll < 8) return move(key, random() % kPages), true;
    if (roll < 30) {
      const bool valid = me.session.validate();
      EXPECT_TRUE(valid || !me.read_only);
      if (valid) me.phase = Phase::kValidated;
      return valid;
    }
    if (roll < 55 && !me.read_only) return write(me, key);
    if (roll < 90) return read(me, key, /*lock=*/true);
    const int last = std::min(key + 2, kKeys - 1);
    me.session.lock_range(kRelation, {key, last, true, true});
    for (int each = key; each <= last; ++each) {
      if (!read(me, each, /*lock=*/false)) return false;
    }
    return true;
  }

  Row& row(int key) { return rows_.at(static_cast<std::size_t>(key)); }

  std::unique_lock<std::mutex> latch(int key) {
    for (;;) {
      const std::size_t page = row(key).page;
      std::unique_lock guard(latches_[page]);
      if (row(key).page == page) return guard;
    }
  }

  void move(int key, std::size_t to) {
    const std::size_t from = row(key).page;
    if (from == to) return;
    const std::scoped_lock guard(latches_[from], latches_[to]);
    if (row(key).page != from) return;
    ssi_.split_page(kRelation, PageId{from}, PageId{to});
    row(key).page = to;
  }

  bool read(Client& me, int key, bool lock) {
    const auto guard = latch(key);
    if (lock) me.session.lock_tuple(kRelation, key, PageId{row(key).page.load()});
    if (me.current.writes.contains(key)) return true;
    auto writer = row(key).writers.rbegin();
    for (; writer != row(key).writers.rend() && !me.snapshot->had_finished(*writer); ++writer) {
      if (!me.session.missed(*writer, kRelation, key)) return false;
    }
    me.current.reads.emplace_back(key, writer == row(key).writers.rend() ? 0 : *writer);
    return true;
  }

  bool write(Client& me, int key) {
    if (!me.xid) {
      me.xid = table_.begin();
      me.session.add_xid(me.xid.value());
    }
    if (me.current.writes.contains(key)) return true;
    const auto guard = latch(key);
    std::vector<std::uint64_t>& writers = row(key).writers;
    if (!writers.empty() && !me.snapshot->had_finished(writers.back())) return false;
    writers.push_back(*me.xid);
    me.current.writes.insert(key);
    return me.session.wrote(kRelation, key, PageId{row(key).page.load()});
  }

  void commit(Client& me) {
    me.session.commit();
    me.current.id = me.xid ? *me.xid : next_reader_id_.fetch_add(1, std::memory_order_relaxed);
    me.committed.push_back(me.current);
    forget(me);
  }

  void abort(Client& me) {
    for (const int key : me.current.writes) {
      const auto guard = latch(key);
      row(key).writers.pop_back();
    }
    if (me.xid) table_.finish(*me.xid);
    me.session.abort();
    forget(me);
  }

  static void forget(Client& me) {
    me.snapshot.reset();
    me.xid.reset();
    me.current = {};
    me.phase = Phase::kIdle;
  }

  History end() {
    History history;
    for (Client& client : clients_) {
      client.phase == Phase::kFinished ? commit(client) : abort(client);
      history.committed.insert(history.committed.end(), client.committed.begin(),
                               client.committed.end());
    }
    EXPECT_EQ(ssi_.sweep(), 0U);
    return history;
  }

  TransactionTable<Policy> table_;
  Ssi<int, Policy> ssi_;
  std::vector<Client> clients_;
  std::array<std::mutex, kPages> latches_;
  std::array<Row, kKeys> rows_;
  std::atomic<std::uint32_t> next_reader_id_ = 1U << 30;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_STRESS_SSI_STRESS_H_

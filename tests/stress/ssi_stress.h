// Random transactions on an engine that uses all of SSI: every kind of lock, keys that move between
// pages, read-only transactions, savepoints, imported snapshots, workers, and pauses inside `begin`
// and between validation and commit.

#ifndef MVCCKIT_TESTS_STRESS_SSI_STRESS_H_
#define MVCCKIT_TESTS_STRESS_SSI_STRESS_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "mvcckit/snapshot_import.h"
#include "mvcckit/ssi.h"
#include "mvcckit/transaction_table.h"
#include "tests/stress/history.h"
#include "tests/support/support.h"

namespace mvcckit {

template <class Policy = DefaultPolicy>
class PagedEngine {
 public:
  PagedEngine(std::size_t clients, PredicateLockOptions options, bool has_own_clock)
      : table_({.max_readers = clients, .max_running = kMostXids * clients}),
        ssi_((options.max_holders = 2 * clients, options.table = has_own_clock ? nullptr : &table_,
              options)) {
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

 private:
  static constexpr int kKeys = 12;
  static constexpr std::size_t kPages = 4;
  static constexpr std::size_t kMostXids = 4;
  static constexpr RelationId kRelation{7};

  enum class Phase { kIdle, kRunning, kValidated, kFinished };

  struct Client {
    typename TransactionTable<Policy>::Reader reader;
    typename Ssi<int, Policy>::Session session;
    typename TransactionTable<Policy>::PinnedSnapshot snapshot = {};
    Phase phase = Phase::kIdle;
    bool read_only = false;
    bool needs_xid = true;
    std::vector<std::uint64_t> xids = {};
    History::Transaction current = {};
    std::vector<History::Transaction> committed = {};
  };

  struct Version {
    std::uint64_t xid;
    std::uint64_t id;  // The transaction's first xid.
  };

  struct Row {
    std::atomic<std::size_t> page = 0;
    std::vector<Version> versions;  // Under the page's latch.
  };

  void advance(Client& me, std::minstd_rand& random, auto pause) {
    const auto roll = random() % 100;
    if (me.phase == Phase::kIdle) {
      me.read_only = roll < 25;
      if (roll % 4 == 0) return begin_on_export(me, pause);
      me.snapshot = me.session.begin({.read_only = me.read_only}, [&] {
        pause();
        auto snapshot = me.reader.snapshot();
        pause();
        return snapshot;
      });
      me.phase = Phase::kRunning;
    } else if (me.phase == Phase::kValidated) {
      if (roll < 2) return abort(me);
      table_.finish(me.xids);
      me.phase = Phase::kFinished;
    } else if (me.phase == Phase::kFinished) {
      commit(me);
    } else if (!work(me, roll, random)) {
      EXPECT_FALSE(me.read_only && me.session.validate());
      abort(me);
    }
  }

  void begin_on_export(Client& me, auto pause) {
    std::unique_lock guard(export_mutex_);
    const auto from = export_;
    guard.unlock();
    if (!from) return;
    auto snapshot = import_snapshot(table_, me.reader, from->first);
    pause();
    if (!snapshot || !me.session.begin_at(from->second, {.read_only = me.read_only})) return;
    me.snapshot = *std::move(snapshot);
    me.phase = Phase::kRunning;
  }

  void offer_export(Client& me) {
    const std::lock_guard guard(export_mutex_);
    export_.emplace(export_snapshot(table_, me.snapshot), me.session.export_start());
  }

  // False if the transaction must abort.
  bool work(Client& me, std::uint_fast32_t roll, std::minstd_rand& random) {
    const int key = static_cast<int>(random() % kKeys);
    if (roll < 2) return ssi_.sweep(), true;
    if (roll < 8) return move(key, random() % kPages), true;
    if (roll < 11) return offer_export(me), true;
    if (roll < 15) return me.needs_xid |= me.xids.size() < kMostXids, true;
    if (roll < 19 && !me.xids.empty()) {
      me.session.roll_back_to(me.xids.back());
      return undo_newest_xid(me), true;
    }
    if (roll < 36) {
      const bool valid = me.session.validate();
      EXPECT_TRUE(valid || !me.read_only);
      if (valid) me.phase = Phase::kValidated;
      return valid;
    }
    if (roll < 60 && !me.read_only) return write(me, key, /*names_page=*/roll % 8 != 0);
    if (roll < 85) return read(me, me.session, key, /*lock=*/true);
    if (roll < 90) {
      auto worker = me.session.add_worker().value();
      return read(me, worker, key, /*lock=*/true);
    }
    const int last = std::min(key + 2, kKeys - 1);
    me.session.lock_range(kRelation, {key, last, true, true});
    for (int each = key; each <= last; ++each) {
      if (!read(me, me.session, each, /*lock=*/false)) return false;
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

  bool read(Client& me, auto& session_or_worker, int key, bool lock) {
    const auto guard = latch(key);
    if (lock) session_or_worker.lock_tuple(kRelation, key, PageId{row(key).page.load()});
    if (me.current.writes.contains(key)) return true;
    const std::vector<Version>& versions = row(key).versions;
    auto version = versions.rbegin();
    for (; version != versions.rend() && !me.snapshot->had_finished(version->xid); ++version) {
      if (!session_or_worker.missed(version->xid, kRelation, key)) return false;
    }
    me.current.reads.emplace_back(key, version == versions.rend() ? 0 : version->id);
    return true;
  }

  bool write(Client& me, int key, bool names_page) {
    if (std::exchange(me.needs_xid, false)) {
      me.session.add_xid(me.xids.emplace_back(table_.begin().value()));
    }
    if (me.current.writes.contains(key)) return true;
    const auto guard = latch(key);
    std::vector<Version>& versions = row(key).versions;
    if (!versions.empty() && !me.snapshot->had_finished(versions.back().xid)) return false;
    versions.push_back({me.xids.back(), me.xids.front()});
    me.current.writes.insert(key);
    return me.session.wrote(kRelation, key, names_page ? PageId{row(key).page.load()} : kNoPage);
  }

  void undo_newest_xid(Client& me) {
    std::erase_if(me.current.writes, [&](int key) {
      const auto guard = latch(key);
      std::vector<Version>& versions = row(key).versions;
      return versions.back().xid == me.xids.back() && (versions.pop_back(), true);
    });
    table_.finish(me.xids.back());
    me.xids.pop_back();
    me.needs_xid = true;
  }

  void commit(Client& me) {
    me.session.commit();
    me.current.id = !me.xids.empty() ? me.xids.front()
                                     : next_reader_id_.fetch_add(1, std::memory_order_relaxed);
    me.committed.push_back(me.current);
    forget(me);
  }

  void abort(Client& me) {
    while (!me.xids.empty()) undo_newest_xid(me);
    me.session.abort();
    forget(me);
  }

  static void forget(Client& me) {
    me.snapshot.reset();
    me.xids.clear();
    me.needs_xid = true;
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
  std::mutex export_mutex_;
  std::optional<std::pair<std::string, typename Ssi<int, Policy>::Start>> export_;
  std::array<std::mutex, kPages> latches_;
  std::array<Row, kKeys> rows_;
  std::atomic<std::uint32_t> next_reader_id_ = 1U << 30;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_STRESS_SSI_STRESS_H_

// Processes that share a table and a ring, and the clean-up after one of them has been killed.

#ifndef MVCCKIT_TESTS_PROCESSES_CLUSTER_H_
#define MVCCKIT_TESTS_PROCESSES_CLUSTER_H_

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <thread>
#include <vector>

#include "mvcckit/diagnosis.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/robust_lock.h"
#include "mvcckit/snapshot_import.h"
#include "mvcckit/subscriber_registry.h"
#include "mvcckit/waiters.h"
#include "tests/support/processes.h"

namespace mvcckit {

inline void require(bool condition, const char* what) {
  if (!condition) throw std::logic_error(what);
}

template <class Table>
class Cluster {
  using Xid = std::uint64_t;

 public:
  static constexpr std::size_t kWorkers = 3;
  static constexpr int kStopped = 0;
  static constexpr int kToldToRebuild = 3;

  struct Aftermath {
    bool table_needs_rebuild = false;
    bool ring_was_abandoned = false;
    std::size_t reclaimed = 0;
    std::size_t aborted = 0;
  };

  // The life of one worker. Returns one of the statuses above.
  int work(std::size_t me) {
    const auto table = table_.attach();
    const auto ring = ring_.attach();
    const auto registry = registry_.attach();
    auto reader = table->open_reader(Owner{me}).value();
    auto importer = table->open_reader(Owner{me}).value();
    auto member = registry->join(*ring, Owner{me}).value();
    Worker& worker = board_.workers[me];
    while (!board_.stop) {
      std::array<Xid, kBatch> xids{};
      worker.xids = kBeginning;
      for (Xid& xid : xids) xid = table->begin().value();
      for (std::size_t i = 0; i < kBatch; ++i) worker.claims[i] = xids[i];
      worker.xids = xids.front() << 32 | xids.back();

      auto snapshot = reader.snapshot();
      check_whole_transactions(*snapshot);
      const auto copy = import_snapshot(*table, importer, to_string(*snapshot)).value();
      snapshot.reset();

      if (!table->finish(xids)) return kToldToRebuild;
      // The clean-up resets the subscribers, which stands in for these messages too.
      if (!ring->publish(batch_of(xids.front()))) board_.ring_was_abandoned = true;
      waiters_->notify(xids);
      require(table->horizon() <= copy->xmin(), "the horizon passed a live snapshot");
      registry->wake_laggard(*ring, kCapacity / 2);
      drain_whole_batches(member);
      if (++worker.rounds % 64 == 0) wait_for_the_oldest(*table);
    }
    return kStopped;
  }

  // What an engine does, while the others go on.
  Aftermath clean_up_after(std::size_t dead) {
    Aftermath aftermath;
    aftermath.reclaimed = table_->reclaim(Owner{dead}) + registry_->reclaim(Owner{dead});
    check_whole_transactions(*table_->open_reader()->snapshot());
    aftermath.table_needs_rebuild = table_->needs_rebuild();
    if (aftermath.table_needs_rebuild) return aftermath;

    const std::vector<Xid> orphans = orphans_of(dead);
    aftermath.aborted = orphans.size();
    require(bool(table_->finish(orphans)), "a rebuild was asked for without a death");
    waiters_->notify(orphans);
    const bool abandoned = !ring_->publish(batch_of(0));
    require(abandoned || !board_.ring_was_abandoned, "the ring mended itself");
    aftermath.ring_was_abandoned = abandoned;
    ring_->reset_subscribers();
    require(bool(ring_->publish(batch_of(0))), "a reset did not mend the ring");
    return aftermath;
  }

  void wait_until_all_work() const {
    for (const Worker& worker : board_.workers) {
      while (worker.rounds == 0) std::this_thread::yield();
    }
  }

  // Returns once the survivors have committed, and the horizon has passed all that the dead left.
  void wait_for_progress(std::size_t dead) {
    const Xid next = table_->next_xid();
    for (std::size_t index = 0; index < kWorkers; ++index) {
      const std::uint64_t rounds = board_.workers[index].rounds;
      while (index != dead && board_.workers[index].rounds == rounds) std::this_thread::yield();
    }
    while (table_->horizon() < next) std::this_thread::yield();
    board_.stop = true;
  }

  void require_nothing_left() {
    require(!horizon_holder(*table_), "something still holds the horizon back");
    std::vector<typename Table::Reader> readers;
    while (auto reader = table_->open_reader()) readers.push_back(*std::move(reader));
    require(readers.size() == 2 * kWorkers + 1, "a reader slot has leaked");
  }

 private:
  static constexpr std::size_t kBatch = 8;
  static constexpr std::size_t kCapacity = 64;
  static constexpr std::uint64_t kBeginning = 0;

  // Four copies of an xid, and the message's place in its batch.
  using Message = std::array<Xid, 5>;
  using Ring = MultiProducerRing<Message, kCapacity, DefaultPolicy, RobustLock>;

  // The engine's own shared state. Zero is where each member starts.
  struct Worker {
    std::atomic<std::uint64_t> xids;  // The first and last of a transaction, or kBeginning.
    std::array<std::atomic<Xid>, kBatch> claims;
    std::atomic<std::uint64_t> rounds;
  };
  struct Board {
    std::array<Worker, kWorkers> workers;
    std::atomic<bool> ring_was_abandoned;
    std::atomic<bool> stop;
  };

  static std::array<Message, kBatch> batch_of(Xid xid) {
    std::array<Message, kBatch> batch{};
    for (std::size_t i = 0; i < kBatch; ++i) batch[i] = {xid, xid, xid, xid, i};
    return batch;
  }

  static void drain_whole_batches(auto& member) {
    Message expected{};
    const auto on_message = [&](const Message& message) {
      if (expected.back() == 0) expected = batch_of(message.front()).front();
      require(message == expected, "half a message, or half a batch");
      expected.back() = (expected.back() + 1) % kBatch;
    };
    member.drain(on_message, [&] { expected = {}; });
    require(expected.back() == 0, "half a batch");
  }

  void check_whole_transactions(const auto& snapshot) const {
    for (const Worker& worker : board_.workers) {
      const std::uint64_t xids = worker.xids;
      require(snapshot.had_finished(xids >> 32) == snapshot.had_finished(xids & 0xffffffff),
              "half a transaction");
    }
  }

  void wait_for_the_oldest(Table& table) {
    // Only so that some die as waiters or as notifiers.
    const Xid xid = oldest_running(table).value_or(0);
    static_cast<void>(waiters_->wait(table, xid, std::chrono::microseconds(200)));
  }

  // A worker may die before it has claimed its xids, so these are all that no survivor claims.
  std::vector<Xid> orphans_of(std::size_t dead) const {
    std::vector<Xid> xids = running_xids(*table_);
    for (std::size_t index = 0; index < kWorkers; ++index) {
      if (index == dead) continue;
      while (board_.workers[index].xids == kBeginning) std::this_thread::yield();
      for (const auto& claim : board_.workers[index].claims) std::erase(xids, claim.load());
    }
    std::erase_if(xids, [&](Xid xid) { return !table_->is_running(xid); });
    return xids;
  }

  SharedPart<Table> table_{{.max_readers = 2 * kWorkers + 1, .max_running = kWorkers * kBatch}};
  SharedPart<Ring> ring_;
  SharedPart<SubscriberRegistry<Ring>> registry_{kWorkers};
  SharedPart<XidWaiters> waiters_;
  SharedFile board_file_{sizeof(Board)};
  Board& board_ = *new (board_file_.map().data()) Board();
};

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_PROCESSES_CLUSTER_H_

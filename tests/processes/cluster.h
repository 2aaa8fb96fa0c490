// Processes that share a table and a ring, and the clean-up after one of them has been killed.

#ifndef MVCCKIT_TESTS_PROCESSES_CLUSTER_H_
#define MVCCKIT_TESTS_PROCESSES_CLUSTER_H_

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "mvcckit/diagnosis.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/snapshot_import.h"
#include "mvcckit/subscriber_registry.h"
#include "mvcckit/waiters.h"
#include "tests/support/processes.h"

namespace mvcckit {

inline void require(bool condition, const char* what) {
  if (!condition) throw std::logic_error(what);
}

// What a worker is doing.
enum Call {
  kOther,
  kBegin,
  kSnapshot,
  kImport,
  kFinish,
  kPublish,
  kNotify,
  kHorizon,
  kWake,
  kDrain,
  kWait
};
inline constexpr std::array kCallNames = {"elsewhere",    "begin",   "snapshot", "import_snapshot",
                                          "finish",       "publish", "notify",   "horizon",
                                          "wake_laggard", "drain",   "wait"};

// Every part has its default policy and lock.
template <class Table>
class Cluster {
  using Xid = std::uint64_t;

 public:
  static constexpr std::size_t kWorkers = 3;

  struct Aftermath {
    Call died_in = kOther;
    std::size_t reclaimed = 0;
    std::size_t aborted = 0;
  };

  // The life of one worker.
  int work(std::size_t me) {
    const auto table = table_.attach();
    const auto ring = ring_.attach();
    const auto registry = registry_.attach();
    auto reader = table->open_reader(Owner{me}).value();
    auto importer = table->open_reader(Owner{me}).value();
    auto member = registry->join(*ring, Owner{me}).value();
    Worker& worker = board_.workers[me];
    const auto in = [&](Call call, auto action) {
      worker.call = call;
      const absl::Cleanup returned = [&] { worker.call = kOther; };
      return action();
    };
    while (!board_.stop) {
      // One xid, a group or a batch.
      std::vector<Xid> xids(std::array<std::size_t, 4>{1, 1, 3, kMostXids}[worker.rounds % 4]);
      for (Xid& xid : xids) xid = in(kBegin, [&] { return table->begin(Owner{me}); }).value();
      worker.xids = xids.front() << 32 | xids.back();

      auto snapshot = in(kSnapshot, [&] { return reader.snapshot(); });
      check_whole_transactions(*snapshot);
      const std::string text = export_snapshot(*table, snapshot);
      const auto copy =
          in(kImport, [&] { return import_snapshot(*table, importer, text); }).value();
      snapshot.reset();

      in(kFinish, [&] { table->finish(xids); });
      in(kPublish, [&] { ring->publish(batch_of(xids.front())); });
      in(kNotify, [&] { waiters_->notify(xids); });
      require(in(kHorizon, [&] { return table->advance_horizon(); }) <= copy->xmin(),
              "the horizon passed a live snapshot");
      in(kWake, [&] { registry->wake_laggard(*ring, kCapacity / 2); });
      in(kDrain, [&] { drain_whole_batches(member); });
      if (++worker.rounds % 64 == 0) in(kWait, [&] { wait_for_the_oldest(*table); });
    }
    return 0;
  }

  // What an engine does, while the others go on.
  Aftermath clean_up_after(std::size_t dead) {
    const std::size_t reclaimed = table_->reclaim(Owner{dead}) + registry_->reclaim(Owner{dead});
    const std::vector<Xid> orphans = table_->xids_left_by(Owner{dead});
    check_whole_transactions(*table_->open_reader()->snapshot());
    table_->finish(orphans);
    waiters_->notify(orphans);
    return {board_.workers[dead].call, reclaimed, orphans.size()};
  }

  void wait_until_all_work() const {
    for (const Worker& worker : board_.workers) {
      while (worker.rounds == 0) std::this_thread::yield();
    }
  }

  // Returns once each survivor has committed again.
  void wait_for_progress(std::size_t dead) const {
    for (std::size_t index = 0; index < kWorkers; ++index) {
      const std::uint64_t rounds = board_.workers[index].rounds;
      while (index != dead && board_.workers[index].rounds == rounds) std::this_thread::yield();
    }
  }

  // Stops the survivors once the horizon has passed all that the dead worker left.
  void stop() {
    const Xid next = table_->next_xid();
    while (table_->advance_horizon() < next) std::this_thread::yield();
    board_.stop = true;
  }

  void require_nothing_left() {
    require(table_->owners().empty() && registry_->owners().empty(), "an owner is still listed");
    require(!horizon_holder(*table_), "something still holds the horizon back");
    std::vector<typename Table::Reader> readers;
    while (auto reader = table_->open_reader()) readers.push_back(*std::move(reader));
    require(readers.size() == 2 * kWorkers + 1, "a reader slot has leaked");
  }

 private:
  static constexpr std::size_t kBatch = 8;
  static constexpr std::size_t kCapacity = 64;
  static constexpr std::size_t kMostXids = 65;
  // Each worker may also have drawn an xid that another has adopted.
  static constexpr std::size_t kRoom = kWorkers * (kMostXids + 2);

  // Four copies of an xid, and the message's place in its batch.
  using Message = std::array<Xid, 5>;
  using Ring = MultiProducerRing<Message, kCapacity>;

  // The engine's own shared state. Zero is where each member starts.
  struct Worker {
    std::atomic<std::uint64_t> xids;  // The first and last of a transaction.
    std::atomic<Call> call;
    std::atomic<std::uint64_t> rounds;
  };
  struct Board {
    std::array<Worker, kWorkers> workers;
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

  SharedPart<Table> table_{{.max_readers = 2 * kWorkers + 1, .max_running = kRoom}};
  SharedPart<Ring> ring_;
  SharedPart<SubscriberRegistry<Ring>> registry_{kWorkers};
  SharedPart<XidWaiters> waiters_;
  SharedFile board_file_{sizeof(Board)};
  Board& board_ = *new (board_file_.map().data()) Board();
};

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_PROCESSES_CLUSTER_H_

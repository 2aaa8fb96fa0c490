// A node with its threads, and the supervisor that cleans up after those that are killed.

#ifndef MVCCKIT_TESTS_SIMULATION_SERVER_H_
#define MVCCKIT_TESTS_SIMULATION_SERVER_H_

#include <algorithm>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "mvcckit/internal/base/prepared_record.h"
#include "tests/simulation/background.h"
#include "tests/simulation/cleaner.h"
#include "tests/simulation/client.h"
#include "tests/simulation/node.h"
#include "tests/simulation/replay.h"

namespace simulation {

template <class Table>
class Server {
 public:
  Server(Database& database, const mvcckit::TableOptions& options, Rows rows)
      : node(database, options, std::move(rows)) {}

  void open(std::size_t clients) {
    for (std::size_t i = 0; i < clients; ++i) add_client(mix_.kills != 0 && one_in(2));
    for (std::size_t i = 0; i < mix_.cleaners; ++i) add_cleaner(i);
    add_monitor();
    if (!mix_.has_background) return;
    for (const auto work : {run_background_xid<Table>, hold_background_snapshot<Table>}) {
      spawn(node.processes.front(), "background worker", [=, this] {
        for (; !database_.is_closing; sleep(below(mix_.pause))) work(node);
      });
    }
  }

  // A thread that restores one of these snapshots as soon as it can, and reads under it.
  void carry(const std::vector<SnapshotText>& stored) {
    if (stored.empty()) return;
    spawn(node.processes.front(), "historian", [=, this] {
      const mvcckit::Owner owner{1000};
      auto reader = node.table.open_reader(owner);
      try {
        if (reader)
          Cursors<Table>(node, node.processes.front(), owner, *reader).carry_one_of(stored);
      } catch (const std::bad_alloc&) {
        count("failed allocation");
      }
    });
  }

  // A primary's threads that flush the log and save images.
  void start_log_writers() {
    const auto repeat = [this](const char* name, Time pause, auto work) {
      spawn(node.processes.front(), name, [=, this] {
        for (; !database_.is_closing; sleep(below(pause))) work();
      });
    };
    repeat("flusher", mix_.pause, [this] { static_cast<void>(node.flush(0)); });
    repeat("checkpointer", 4 * mix_.pause, [this] {
      std::optional<Image> image = node.take_image();
      // Few images have sequels, so those stay longer.
      if (!image || (image->sequels.size() < database_.image.sequels.size() && !one_in(16))) return;
      database_.image = *std::move(image);
    });
  }

  // A replica's thread, which takes the place of any earlier one.
  void start_replay() {
    stop_replay();
    spawn(*(replayer_ = &node.processes.emplace_back()), "replayer", [this] {
      // Beside a gap the follower's answers are wrong, and only its `catch_up` is judged.
      const auto stop_readers = [this] {
        for (Process& process : node.processes) process.is_dead |= &process != replayer_;
      };
      for (; !database_.is_closing; sleep(below(mix_.pause))) {
        while (!replay->is_done()) replay->apply_next(mix_.dropped_records, stop_readers);
      }
    });
  }

  void stop_replay() {
    if (replayer_ != nullptr) replayer_->is_dead = true;
  }

  // Kills a process wherever it is, and starts another in its place.
  void kill_one() {
    if (node.processes.front().is_dead) return;
    if (mix_.terminations != 0 && one_in(3)) {
      count("killed monitor");
      monitor_->is_dead = true;
      return add_monitor();
    }
    if (one_in(4)) {
      const std::size_t index = below(mix_.cleaners);
      cleaners_[index]->is_dead = true;
      return add_cleaner(index);
    }
    if (replayer_ != nullptr && !replayer_->is_dead && one_in(3)) return start_replay();
    Client<Table>& client = *any_of(clients_);
    if (!client.is_worker() || client.process().is_dead) return;
    trace("kills owner %d", static_cast<int>(client.owner()));
    count("killed worker");
    client.process().is_dead = true;
    sleep(below(mix_.pause));
    if (clean_up_after(client) && !node.processes.front().is_dead) add_client(/*is_worker=*/true);
  }

  bool is_idle() const {
    return std::ranges::all_of(node.processes, [](auto& p) { return p.is_dead || p.threads == 0; });
  }

  Node<Table> node;
  std::optional<Replay<Table>> replay;

 private:
  // It ends stuck transactions, and first finishes what an earlier monitor has died in.
  void add_monitor() {
    spawn(*(monitor_ = &node.processes.emplace_back()), "monitor", [this] {
      require(node.manager.reclaim(mvcckit::Owner{2000}, node.undoer()),
              "nobody has a commit in the queue");
      for (; !database_.is_closing; sleep(below(mix_.pause))) {
        if (one_in(mix_.terminations)) terminate(*any_of(clients_));
      }
    });
  }

  void terminate(const Client<Table>& client) {
    using enum mvcckit::Termination;
    const std::optional<mvcckit::ReaderId> id = client.id();
    Story* const story = client.story();
    if (!id) return;
    const mvcckit::Termination result = node.manager.terminate(*id, node.undoer());
    if ((result != kEnded && result != kAsked) || story == nullptr || client.story() != story ||
        client.id() != id)
      return;
    count(result == kEnded ? Event("terminated while idle") : Event("terminated in a statement"));
    story->is_terminated = true;
    if (result == kAsked || story->has_committed()) return;
    require(story->xids.empty() && std::ranges::count(state_of(node.table).readers, *id,
                                                      &mvcckit::ReaderState::id) == 0,
            "a terminated connection holds something");
  }

  void add_client(bool is_worker) {
    Process& process = is_worker ? node.processes.emplace_back() : node.processes.front();
    clients_.emplace_back(node, process, mvcckit::Owner(clients_.size() + 1));
  }

  void add_cleaner(std::size_t index) {
    cleaners_[index] = &node.processes.emplace_back();
    spawn(*cleaners_[index], "cleaner", [=, this] { Cleaner<Table>(node).run(index == 0); });
  }

  // The steps of docs/guide/processes.md. False if the log fails first.
  bool clean_up_after(Client<Table>& dead) {
    Story* const story = dead.story();
    if (mix_.has_log && !node.table.is_follower() && !settle_log(story)) return false;
    const auto its_expirables = [&](Time Expirable::* time) {
      for (Expirable& one : node.expirables) {
        if (one.owner == dead.owner()) one.*time = std::min(one.*time, now());
      }
    };
    its_expirables(&Expirable::closing_from);
    if (story != nullptr && story->has_committed() && !mix_.has_log && !story->xids.empty()) {
      // Without a log, the decision to commit counts as a durable record.
      if (node.table.is_running(story->xids[0])) node.table.finish(story->xids);
    }
    require(node.manager.reclaim(dead.owner(), node.undoer()),
            "a dead owner's commit waits after the flush");
    its_expirables(&Expirable::closed_at);
    require(std::ranges::count(node.manager.owners(), dead.owner()) == 0,
            "a dead owner keeps a reader");
    if (story == nullptr || story->has_committed() || dead.first_xid() == kNever ||
        !node.table.is_running(dead.first_xid()))
      return true;

    // It had taken its prepared record, which may not have reached the log.
    count("prepared transaction of the dead");
    story->is_aborting = true;
    auto connection = node.connect_in_the_end();
    bool is_decided = false;
    for (const std::string& record : node.manager.prepared()) {
      const auto xids = mvcckit::internal::PreparedRecord::from_bytes(record).value().xids;
      if (xids[0] != dead.first_xid()) continue;
      wait_until([&] {
        if (!connection.is_open()) connection = node.connect_in_the_end();
        auto found = Node<Table>::Transaction::recover(connection, record, node.undoer());
        if (!found)
          return require(found.error().code == mvcckit::Error::kExpired,
                         found.error().message.c_str()),
                 false;
        is_decided = found->abort_prepared(
            [&] { return !mix_.has_log || node.flush(database_.append({Record::kAbort, xids})); });
        return true;
      });
      return is_decided;
    }
    fail("a dead owner's xid runs on");
  }

  bool settle_log(const Story* story) {
    for (std::size_t i = 0; i < database_.log.size(); ++i) {
      if (database_.log[i].kind != Record::kReserved || database_.log[i].story != story) continue;
      count("withdrawn commit");
      node.manager.withdraw(database_.lsn_after(i + 1));
      database_.log[i].kind = Record::kVoid;
    }
    return node.flush(database_.log.size());
  }

  Database& database_ = node.database;
  const Mix& mix_ = node.mix;
  std::deque<Client<Table>> clients_;
  Process* monitor_ = nullptr;
  std::map<std::size_t, Process*> cleaners_;
  Process* replayer_ = nullptr;
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_SERVER_H_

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

  // Restores the prepared transactions, and returns the threads' work that ends them.
  std::vector<std::function<void()>> recover_prepared() {
    std::vector<std::function<void()>> decisions;
    for (Story* const story : node.model.prepared()) {
      Recovered& found = recovered_.emplace_back(node);
      found.transaction.recover(found.session, *story);
      if (one_in(mix_.repeated_records)) {
        Ssi::Session session = node.ssi.open_session().value();
        require(!session.recover(story->prepared_record), "a transaction is recovered twice");
      }
      decisions.emplace_back([this, &found] {
        sleep(below(4 * mix_.pause));
        one_in(3) ? found.transaction.abort() : found.transaction.commit();
      });
    }
    return decisions;
  }

  // Kills a process wherever it is, and starts another in its place.
  void kill_one() {
    if (node.processes.front().is_dead) return;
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
  struct Recovered {
    explicit Recovered(Node<Table>& its_node)
        : session(its_node.ssi.open_session().value()), transaction(its_node) {}

    Ssi::Session session;
    Transaction<Table> transaction;
  };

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
    node.table.reclaim(dead.owner());
    its_expirables(&Expirable::closed_at);

    const Xids left = node.table.xids_left_by(dead.owner());
    for (const Xid xid : left) {
      const Story* const its = node.model.story_of(xid);
      require(its == nullptr || its == story, "a dead owner is given another's xid");
      // Without a log, the decision to commit counts as a durable record.
      if (its != nullptr && its->has_committed() && !mix_.has_log) continue;
      node.model.undo(xid);
      node.undo(xid);
    }
    if (one_in(2)) reclaim_sessions(dead.owner());  // Too early, so it may leave a transaction.
    node.table.finish(left);
    reclaim_sessions(dead.owner());
    reclaim_sessions(mvcckit::kLeftPrepared);
    require(std::ranges::count(node.ssi.owners(), dead.owner()) == 0,
            "a dead owner keeps a session");
    return true;
  }

  void reclaim_sessions(mvcckit::Owner dead) {
    const std::size_t closed =
        node.ssi.reclaim(dead, [&](Xid xid) { return node.table.is_running(xid); });
    if (closed != 0) count("reclaimed session");
  }

  // The supervisor aborts a dead worker's prepared transaction.
  bool settle_log(Story* story) {
    for (std::size_t i = 0; i < database_.log.size(); ++i) {
      if (database_.log[i].kind != Record::kReserved || database_.log[i].story != story) continue;
      count("withdrawn commit");
      node.queue.withdraw(database_.lsn_after(i + 1));
      database_.log[i].kind = Record::kVoid;
    }
    if (story != nullptr && !story->prepared_record.empty() && !story->has_committed()) {
      story->is_aborting = true;
      database_.append({Record::kAbort, story->xids});
    }
    return node.flush(database_.log.size());
  }

  Database& database_ = node.database;
  const Mix& mix_ = node.mix;
  std::deque<Client<Table>> clients_;
  std::deque<Recovered> recovered_;
  std::map<std::size_t, Process*> cleaners_;
  Process* replayer_ = nullptr;
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_SERVER_H_

// One run: it starts a primary and a replica, brings them bad luck, and then lets them settle.

#ifndef MVCCKIT_TESTS_SIMULATION_DIRECTOR_H_
#define MVCCKIT_TESTS_SIMULATION_DIRECTOR_H_

#include <algorithm>
#include <cinttypes>
#include <cstddef>
#include <new>
#include <utility>

#include "mvcckit/diagnosis.h"
#include "tests/simulation/server.h"

namespace simulation {

// A server that crashes runs no destructor, so none is ever destroyed.
template <class Table>
class Director {
 public:
  void run() {
    trace("%zu clients, %d keys, max_running %zu, log %d, replica %d", mix_.clients, mix_.keys,
          mix_.table.max_running, mix_.has_log, mix_.has_replica);
    start();
    while (now() < mix_.duration || database_.has_failed) {
      sleep(below(mix_.duration / 12));
      if (database_.has_failed || one_in(mix_.crashes)) {
        crash();
      } else if (one_in(mix_.kills)) {
        (replica_ != nullptr && one_in(3) ? replica_ : primary_)->kill_one();
      }
      if (replica_ != nullptr && (replica_->replay->has_given_up() || one_in(mix_.lost_replicas)))
        drop_replica();
      if (replica_ == nullptr && mix_.has_replica) start_replica();
    }
    settle();
  }

 private:
  void start() {
    mvcckit::TableOptions options = mix_.table;
    if (mix_.has_log) options.last_lsn = mvcckit::Lsn{0};
    primary_ = new Server<Table>(database_, options, {});
    if (mix_.has_log) {
      database_.image.checkpoint = take_checkpoint(primary_->node.table);
      primary_->start_log_writers();
    }
    primary_->open(mix_.clients);
  }

  // A follower at `image`, with as much room as its replay has turned out to need.
  Server<Table>* start_follower(const Image& image, std::size_t clients) {
    mvcckit::TableOptions options = mix_.table;
    for (;; follower_room_ *= 2) {
      options.max_running = follower_room_;
      if (mvcckit::checked(following(image.checkpoint, options))) break;
    }
    trace("starts a follower at xid %" PRIu64, image.checkpoint.next_xid);
    auto* const server =
        new Server<Table>(database_, following(image.checkpoint, options), image.rows);
    server->replay.emplace(server->node, image);
    offer_stored_snapshots(server->node, image.checkpoint.next_xid);
    server->carry(image.sequels);
    server->open(clients);
    return server;
  }

  void offer_stored_snapshots(Node<Table>& node, Xid first_xid) const {
    std::ranges::copy_if(database_.stored, std::back_inserter(node.restorable),
                         [=](const SnapshotText& one) { return one.view.xmax <= first_xid; });
  }

  void start_replica() {
    Node<Table>& node = primary_->node;
    std::optional<typename Table::StandingPin> pin;
    if (mix_.replays_clean_up && mix_.has_feedback) {
      auto opened = node.table.pin_now();
      if (!opened) return;
      pin = *std::move(opened);
    }
    const Time pinned_at = now();
    // An older image would need the clean-up records of an earlier primary.
    const auto image = mix_.replays_clean_up ? node.take_image() : database_.image;
    if (!image) return;
    replica_ = start_follower(*image, 1 + mix_.clients / 2);
    replica_->start_replay();
    if (!pin) return;
    replica_->replay->feedback_since = pinned_at;
    auto* const slot = new auto(std::move(pin));
    spawn(node.processes.front(), "feedback", [this, slot, replica = replica_] {
      for (; replica_ == replica && !database_.is_closing; sleep(below(mix_.pause))) {
        (*slot)->move_to(replica->node.table.advance_horizon()).value();
      }
      replica->replay->feedback_since = kNever;
      slot->reset();
    });
  }

  void drop_replica() {
    if (replica_->replay->is_full()) follower_room_ *= 2;
    std::exchange(replica_, nullptr)->node.crash();
  }

  void crash() {
    trace("crashes the primary");
    primary_->node.crash();
    if (!mix_.has_log) return restart_in_place();

    // Some records that were not flushed reach the disk all the same.
    std::deque<Record>& log = database_.log;
    std::size_t end = database_.durable;
    while (end < log.size() && log[end].kind != Record::kReserved && !one_in(3)) ++end;
    log.resize(end, {Record::kVoid});
    database_.durable = end;
    database_.has_failed = false;
    database_.model.lose_commits_after(std::uint64_t(database_.lsn_after(end)));

    if (replica_ != nullptr && one_in(2)) {
      replica_->stop_replay();
      if (promote(*replica_)) {
        replica_ = nullptr;
        return count("failover");
      }
      drop_replica();
    }
    if (replica_ != nullptr && mix_.replays_clean_up) drop_replica();
    // The image may be an earlier primary's, whose rows the clean-up records do not fit.
    database_.image.records_before = end;
    for (;; follower_room_ *= 2) {
      Server<Table>* const server = start_follower(database_.image, mix_.clients);
      if (promote(*server)) return count("restart");
      server->node.crash();
    }
  }

  // Replays the rest of the log, and makes `server` the primary. False if it cannot replay.
  bool promote(Server<Table>& server) {
    Replay<Table>& replay = *server.replay;
    if (replay.has_gap()) return false;
    while (!replay.is_done()) replay.apply_next(0, [] {});
    if (replay.has_given_up()) return false;

    const Xids in_doubt = replay.in_doubt();
    database_.model.restart(in_doubt);
    // The new primary will give these snapshots' xids out again.
    const Xid next = server.node.table.next_xid();
    std::erase_if(database_.stored, [=](const SnapshotText& one) { return one.view.xmax > next; });

    trace("promotes at xid %" PRIu64, next);
    const std::vector<Story*> prepared = database_.model.prepared();
    replay.promote();
    server.node.log_checkpoint_if_due();
    server.start_log_writers();
    take_over(server, prepared);
    return true;
  }

  // Without a log, the rows are the disk, as in docs/guide/restart.md.
  void restart_in_place() {
    Model& model = database_.model;
    mvcckit::TableOptions options = mix_.table;
    for (const Story* const story : model.prepared()) {
      options.in_doubt.insert(options.in_doubt.end(), story->xids.begin(), story->xids.end());
    }
    model.restart(options.in_doubt);
    Rows rows = primary_->node.rows;
    for (auto& [key, chain] : rows) {
      std::erase_if(chain, [&](const Version& one) { return model.story_of(one.xid) == nullptr; });
    }
    options.first_xid = primary_->node.table.next_xid();
    options.last_csn = mvcckit::Csn{options.first_xid + below(3) * 50};
    if (!one_in(4)) options.first_horizon = database_.first_horizon;
    trace("restarts at xid %" PRIu64, options.first_xid);
    count("restart");
    auto* const server = new Server<Table>(database_, options, std::move(rows));
    offer_stored_snapshots(server->node, options.first_xid);
    take_over(*server, model.prepared());
    if (mix_.carries_snapshots) server->carry(server->node.restorable);
    server->open(mix_.clients);
  }

  void take_over(Server<Table>& server, const std::vector<Story*>& prepared) {
    primary_ = &server;
    for (Story* const story : prepared) Transaction<Table>::decide_later(server.node, *story);
  }

  // Once every thread has ended, nothing is held, and clean-up leaves only the present.
  void settle() {
    trace("closes");
    database_.is_closing = true;
    if (replica_ != nullptr) drop_replica();
    wait_until([&] { return primary_->is_idle(); });
    database_.model.check_serial_order();

    Node<Table>& node = primary_->node;
    if (mix_.has_log) require(node.flush(database_.log.size()), "the last flush has failed");
    const mvcckit::TableState state = state_of(node.table);
    require(state.readers.empty() && state.running.empty(), "a reader or an xid is left over");
    require(node.ssi.owners().empty() && node.ssi.sweep() == 0, "an idle Ssi keeps a lock");
    if (node.ssi.counters().summaries != 0) count("summarised remnant");
    if (node.ssi.counters().budget_promotions != 0) count("full lock table");
    require(node.table.advance_horizon() == state.next_xid, "an idle table's horizon is held back");
    for (bool is_clean = false; !is_clean;) {
      try {
        Cleaner<Table>(node).round();
        Cleaner<Table>(node).sweep();
        is_clean = true;
      } catch (const std::bad_alloc&) {
        count("failed allocation");
      }
    }
    require(node.marks.aborted_xids().empty(), "an idle commit log keeps a mark");
    for (Key key = 0; key < mix_.keys; ++key) {
      const Chain& history = database_.model.history(key);
      const bool has_row = !history.empty() && !history.back().is_delete;
      require(node.rows[key] == (has_row ? Chain{history.back()} : Chain()),
              "a row's last versions are not what has committed");
    }
  }

  Database database_;
  const Mix& mix_ = database_.mix;
  Server<Table>* primary_ = nullptr;
  Server<Table>* replica_ = nullptr;
  std::size_t follower_room_ = mix_.table.max_running / one_of({1, 2});
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_DIRECTOR_H_

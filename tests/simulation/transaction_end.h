// How a transaction of the simulated engine prepares, commits or aborts, or is left to others.

#ifndef MVCCKIT_TESTS_SIMULATION_TRANSACTION_END_H_
#define MVCCKIT_TESTS_SIMULATION_TRANSACTION_END_H_

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "tests/simulation/node.h"

namespace simulation {

template <class Table>
class TransactionEnd {
  using Scoped = typename Node<Table>::Transaction;

 public:
  explicit TransactionEnd(Node<Table>& node) : node_(node) {}

  bool is_open() const { return scoped_ && scoped_->is_open(); }
  bool is_prepared() const { return is_open() && is_prepared_; }
  Story* story() const { return story_; }
  Xid first_xid() const { return first_xid_; }  // Or kNever.

  // Starts a thread that recovers a prepared transaction, and decides it.
  static void decide_later(Node<Table>& node, Story& story) {
    spawn(node.processes.front(), "decider", [&] {
      sleep(below(4 * node.mix.pause));
      TransactionEnd found(node);
      found.start(story);
      trace("recovers xid %" PRIu64, story.xids[0]);
      auto connection = node.connect_in_the_end();
      // After a restart without a log, newer prepared transactions may have taken the room.
      wait_until([&] {
        auto taken = Scoped::recover(connection, story.prepared_record, node.undoer());
        if (!taken && taken.error().code == mvcckit::Error::kFull && !node.mix.has_log)
          return false;
        return found.scoped_.emplace(*std::move(taken)).is_open();
      });
      found.is_prepared_ = true;
      count("recovered transaction");
      if (auto other = node.manager.connect(); other && one_in(node.mix.repeated_records)) {
        require(!Scoped::recover(*other, story.prepared_record, node.undoer()),
                "a transaction is recovered twice");
      }
      sleep(below(node.mix.pause));
      one_in(3) ? found.abort() : found.commit();
    });
  }

  // The first phase of a two-phase commit.
  void prepare() {
    if (!validate() || story_->xids.empty()) return;
    if (node_.mix.has_log) node_.log_checkpoint_if_due();
    const auto record = risking_memory([&] { return scoped_->prepared_record(); });
    if (!record) return count("too many prepared");
    story_->prepared_record = *record;
    if (node_.mix.has_log) log_and_flush(Record::kPrepare);
    if (!one_in(4)) return;
    count("prepared transaction left");
    drop();
    decide_later(node_, *std::exchange(story_, nullptr));
  }

  void commit() {
    if (!is_prepared_ && !validate()) return;
    if (node_.mix.has_log && !story_->xids.empty()) return commit_through_log();
    model_.commit(*story_, 0);
    require(without_memory([&] { return scoped_->commit(); }), "a prepared commit has failed");
    story_->acknowledged_at = now();
  }

  void abort() {
    if (!is_open()) return;
    if (story_->prepared_record.empty())
      return one_in(2) ? drop() : without_memory([&] { scoped_->abort(); });
    story_->is_aborting = true;
    const auto store = [&] {
      return node_.mix.has_log ? (log_and_flush(Record::kAbort), true) : true;
    };
    require(scoped_->abort_prepared(store), "a prepared transaction does not abort");
  }

  void drop() {
    without_memory([&] { scoped_.reset(); });
  }

 protected:
  void start(Story& story) {
    drop();
    story_ = &story;
    first_xid_ = kNever;
    is_prepared_ = began_on_follower_ = false;
  }

  // A serializable transaction that may write must be able to meet every writer that it misses.
  void check_later_versions() const {
    if (!story_->is_serializable || options_.read_only || began_on_follower_) return;
    for (const auto& [key, chain] : node_.rows) {
      for (const Version& version : model_.history(key)) {
        require(view_.has(version.xid) || std::ranges::count(chain, version) != 0,
                "a version is gone that a serializable transaction must report");
      }
    }
  }

  Node<Table>& node_;
  Model& model_ = node_.model;
  Story* story_ = nullptr;
  Xid first_xid_ = kNever;
  mvcckit::Isolation isolation_{};
  mvcckit::TransactionOptions options_;
  std::optional<Scoped> scoped_;
  View view_;
  bool began_on_follower_ = false;

 private:
  // For calls that promise to need no memory.
  static decltype(auto) without_memory(const auto& call) noexcept { return risking_memory(call); }

  bool validate() {
    const bool was_terminated = story_->is_terminated;
    is_prepared_ = risking_memory([&] { return scoped_->prepare(); });
    if (!is_prepared_) {
      const mvcckit::WriteStatus failure = scoped_->failure();
      if (failure == mvcckit::WriteStatus::kRefused) count("refusal by SSI");
      if (failure == mvcckit::WriteStatus::kFollower) count("refusal on a follower");
      return false;
    }
    require(!was_terminated, "a terminated transaction prepares");
    require(!began_on_follower_, "a serializable transaction validates on a follower's snapshot");
    if (isolation_ != mvcckit::Isolation::kReadCommitted)
      model_.check_no_lost_update(*story_, view_);
    return true;
  }

  // After a failed flush there is nothing to do but wait for the restart.
  void log_and_flush(Record::Kind kind) {
    node_.log_checkpoint_if_due();
    const std::size_t end =
        node_.database.append({kind, story_->xids, story_->writes, story_->prepared_record});
    if (!node_.flush(end)) wait_until([] { return false; });
  }

  void commit_through_log() {
    Database& database = node_.database;
    node_.log_checkpoint_if_due();
    const std::size_t end = database.append({.kind = Record::kReserved, .story = story_});
    const std::size_t xids = story_->xids.size();
    const std::size_t served_before = node_.xids_served;
    node_.xids_offered += xids;
    const mvcckit::Result<> queued =
        scoped_->enqueue(database.lsn_after(end - 1), node_.mix.lsn_stride, [&] {
          step();
          if (one_in(4 * node_.mix.aborts)) return false;
          database.log[end - 1] = {Record::kCommit, story_->xids, story_->writes};
          model_.commit(*story_, std::uint64_t(database.lsn_after(end)));
          return true;
        });
    if (queued && one_in(8)) return count("enqueued transaction left"), drop();
    if (queued) {
      await_commit(end);
    } else {
      database.log[end - 1].kind = Record::kVoid;
    }
    node_.xids_served += xids;
    if (queued) return;
    require(queued.error().code != mvcckit::Error::kCheckpointDue, "a checkpoint is due twice");
    if (queued.error().code == mvcckit::Error::kFull) {
      count("full queue");
      require(node_.xids_offered - served_before > node_.mix.queue_capacity,
              "the queue is full too soon");
    }
    abort();
  }

  void await_commit(std::size_t end) {
    using enum mvcckit::CommitStatus;
    mvcckit::CommitStatus status = kWaiting;
    wait_until([&] {
      if (one_in(8)) static_cast<void>(node_.flush(one_in(2) ? end : 0));
      return (status = scoped_->await_commit(std::chrono::seconds(0))) != kWaiting;
    });
    if (status == kInDoubt) return count("commit in doubt");
    require(node_.database.durable >= end, "a commit is acknowledged before it is durable");
    story_->acknowledged_at = now();
  }

  bool is_prepared_ = false;
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_TRANSACTION_END_H_

// One transaction of the simulated engine, at any isolation level, with the model's story of it.

#ifndef MVCCKIT_TESTS_SIMULATION_TRANSACTION_H_
#define MVCCKIT_TESTS_SIMULATION_TRANSACTION_H_

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "tests/simulation/node.h"

namespace simulation {

// A member that runs out of memory throws, and the caller then aborts.
template <class Table>
class Transaction {
  using Scoped = typename Node<Table>::Transaction;
  using Reader = typename Table::Reader;

 public:
  explicit Transaction(Node<Table>& node) : node_(node) {}

  bool is_open() const { return scoped_ && scoped_->is_open(); }
  bool is_prepared() const { return is_open() && is_prepared_; }
  Story* story() const { return story_; }

  // Without a session it is not serializable. It may fail to begin.
  void begin(Reader& reader, Ssi::Session* session, mvcckit::Owner owner) {
    const bool is_serializable = session != nullptr && one_in(node_.mix.serializable);
    start(model_.begin(is_serializable));
    options_ = {.read_only = is_serializable && one_in(4), .owner = owner};
    if (!is_serializable && one_in(node_.mix.read_committed)) statement_reader_ = &reader;
    trace("begins: serializable %d, read-only %d, read committed %d", is_serializable,
          options_.read_only, statement_reader_ != nullptr);
    if (is_serializable && !node_.starts.empty() && one_in(4)) return begin_at(reader, *session);
    if (options_.read_only && one_in(3)) return begin_deferrable(reader, *session);
    view_ = node_.judged([&] {
      const typename Scoped::Undo undo = undoer();
      risking_memory([&] {
        is_serializable ? scoped_.emplace(node_.table, reader, *session, undo, options_)
                        : scoped_.emplace(node_.table, reader.snapshot(), undo, options_);
      });
      return view_of(scoped_->snapshot());
    });
    began_on_follower_ = is_serializable && node_.is_replaying;
  }

  void recover(Ssi::Session& session, Story& story) {
    start(story);
    scoped_.emplace(Scoped::recover(node_.table, session, story.prepared_record, undoer()).value());
    is_prepared_ = true;
    count("recovered transaction");
  }

  void read() {
    next_statement();
    const Key key = node_.any_key();
    Key end = key + 1;
    if (story_->is_serializable && one_in(8)) {
      auto worker = risking_memory([&] { return scoped_->add_worker(); });
      if (worker) return lock_and_read(*worker, key, end);
    }
    if (one_in(4)) end = std::min(node_.mix.keys, key + static_cast<Key>(below(4)));
    lock_and_read(*scoped_, key, end);
  }

  void write() {
    if (options_.read_only || node_.write_pauses != 0) return;
    next_statement();
    const Key key = node_.any_key();
    const auto status = node_.with_page_of(key, [&](mvcckit::PageId page) {
      return scoped_->write(kRelation, key, page, [&](Xid xid) { return install(xid, key); });
    });
    if (status == mvcckit::WriteStatus::kFull) count("full table");
    if (status != mvcckit::WriteStatus::kConflict) return;
    count(scoped_->is_refused() ? Event("refusal by SSI") : Event("write conflict"));
    abort();
  }

  // Locks in relations that nobody writes only fill SSI's tables.
  void read_elsewhere() {
    for (std::size_t left = one_of({1, 1, 1, 30}); left > 0; --left) lock_elsewhere();
  }

  void lock_elsewhere() {
    const mvcckit::RelationId relation{static_cast<std::uint32_t>(2 + below(40))};
    risking_memory([&] {
      one_in(2) ? scoped_->lock_tuple(relation, static_cast<Key>(below(100)))
                : scoped_->lock_page(relation, mvcckit::PageId(below(kPages)));
    });
  }

  void use_savepoint() {
    if (savepoints_.empty() || !one_in(3)) return savepoints_.push_back(scoped_->savepoint());
    savepoints_.resize(1 + below(savepoints_.size()));
    count("rollback to a savepoint");
    risking_memory([&] { scoped_->roll_back_to(savepoints_.back()); });
  }

  void export_start() {
    if (!story_->is_serializable || began_on_follower_) return;
    node_.starts.emplace_back(risking_memory([&] { return scoped_->export_start(); }), view_);
  }

  // The first phase of a two-phase commit.
  void prepare() {
    if (!validate() || story_->xids.empty()) return;
    story_->prepared_record = scoped_->prepared_record();
    if (node_.mix.has_log) log_and_flush(Record::kPrepare);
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
    story_->is_aborting = !story_->prepared_record.empty();
    if (story_->is_aborting && node_.mix.has_log) log_and_flush(Record::kAbort);
    without_memory([&] { scoped_->abort(); });
  }

 private:
  // For calls that promise to need no memory.
  static decltype(auto) without_memory(const auto& call) noexcept { return risking_memory(call); }

  void start(Story& story) {
    story_ = &story;
    scoped_.reset();
    statement_reader_ = nullptr;
    savepoints_.clear();
    is_prepared_ = began_on_follower_ = false;
  }

  typename Scoped::Undo undoer() {
    return [this](Xid xid) {
      model_.undo(xid);
      node_.undo(xid);
    };
  }

  void begin_at(Reader& reader, Ssi::Session& session) {
    const auto [from, view] = node_.starts.back();
    const typename Scoped::Undo undo = undoer();
    auto begun = risking_memory([&, &start = from] {
      return Scoped::begin_at(node_.table, reader, session, start, undo, options_);
    });
    if (!begun) return;
    count("transaction on an export");
    scoped_.emplace(*std::move(begun));
    view_ = view;
  }

  void begin_deferrable(Reader& reader, Ssi::Session& session) {
    auto begun = risking_memory([&] {
      return Scoped::begin_deferrable(node_.table, reader, session, std::chrono::milliseconds(1));
    });
    if (!begun) return;
    count("safe snapshot");
    scoped_.emplace(*std::move(begun));
    view_ = view_of(scoped_->snapshot());
    node_.views.add(view_);
    began_on_follower_ = node_.is_replaying;
  }

  void next_statement() {
    if (statement_reader_ == nullptr) return;
    view_ = node_.judged([&] {
      risking_memory([&] { scoped_->set_snapshot(statement_reader_->snapshot()); });
      return view_of(scoped_->snapshot());
    });
  }

  void lock_and_read(auto& reads, Key first, Key end) {
    node_.with_page_of(first, [&](mvcckit::PageId page) {
      if (one_in(16)) return reads.lock_relation(kRelation);
      if (end != first + 1) return reads.lock_range(kRelation, {first, end});
      if (page != mvcckit::kNoPage && one_in(4)) return reads.lock_page(kRelation, page);
      reads.lock_tuple(kRelation, first, page);
    });
    for (Key key = first; key < end; ++key) {
      const Answer answer = node_.read(key, [&](Xid xid) {
        return risking_memory([&] { return reads.sees(xid, kRelation, key); });
      });
      model_.check_read(story_, view_, key, answer);
    }
    check_later_versions();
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

  // The first updater wins.
  bool install(Xid xid, Key key) {
    const Mode mode(Mode::kShortOfMemory, false);
    if (model_.story_of(xid) != story_ && node_.mix.leaves_aborts) {
      node_.marks.has_room_for(xid) ? void(node_.markable.insert(xid)) : count("full commit log");
    }
    model_.add_xid(*story_, xid);
    for (;;) {
      const Chain chain = node_.rows[key];
      const bool is_allowed = may_overwrite(chain);
      if (chain != node_.rows[key]) continue;
      if (!is_allowed) return false;
      node_.rows[key].push_back(model_.write(*story_, key, xid, one_in(node_.mix.deletes)));
      node_.ring.publish({xid, key});
      return true;
    }
  }

  bool may_overwrite(const Chain& chain) const {
    for (const Version& version : std::views::reverse(chain)) {
      const Xid xid = version.xid;
      const bool has_ended = statement_reader_ != nullptr ? !node_.table.is_running(xid)
                                                          : scoped_->snapshot().had_finished(xid);
      if (!node_.marks.aborted(xid)) return has_ended || scoped_->owns(xid);
    }
    return true;
  }

  bool validate() {
    check_later_versions();
    is_prepared_ = risking_memory([&] { return scoped_->prepare(); });
    if (!is_prepared_) {
      count(began_on_follower_ ? Event("refusal on a follower") : Event("refusal by SSI"));
      return false;
    }
    require(!began_on_follower_, "a serializable transaction validates on a follower's snapshot");
    if (statement_reader_ == nullptr) model_.check_no_lost_update(*story_, view_);
    return true;
  }

  // After a failed flush there is nothing to do but wait for the restart.
  void log_and_flush(Record::Kind kind) {
    node_.log_checkpoint_if_due();
    const std::size_t end = node_.database.append({kind, story_->xids, story_->writes});
    if (!node_.flush(end)) wait_until([] { return false; });
  }

  void commit_through_log() {
    Database& database = node_.database;
    node_.log_checkpoint_if_due();
    const std::size_t end = database.append({.kind = Record::kReserved, .story = story_});
    const mvcckit::Lsn lsn = database.lsn_after(end);
    const std::size_t xids = story_->xids.size();
    const std::size_t served_before = node_.xids_served;
    node_.xids_offered += xids;
    const mvcckit::Result<> queued = scoped_->enqueue(node_.queue, lsn, [&] {
      step();
      if (one_in(4 * node_.mix.aborts)) return false;
      database.log[end - 1] = {Record::kCommit, story_->xids, story_->writes};
      model_.commit(*story_, std::uint64_t(lsn));
      return true;
    });
    if (queued) {
      await_commit(end);
    } else {
      database.log[end - 1].kind = Record::kVoid;
    }
    node_.xids_served += xids;
    if (queued) return;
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

  Node<Table>& node_;
  Model& model_ = node_.model;
  Story* story_ = nullptr;
  mvcckit::TransactionOptions options_;
  std::optional<Scoped> scoped_;
  View view_;
  Reader* statement_reader_ = nullptr;  // Set under read committed.
  std::vector<mvcckit::Savepoint> savepoints_;
  bool is_prepared_ = false;
  bool began_on_follower_ = false;
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_TRANSACTION_H_

// One transaction of the simulated engine, at any isolation level, with the model's story of it.

#ifndef MVCCKIT_TESTS_SIMULATION_TRANSACTION_H_
#define MVCCKIT_TESTS_SIMULATION_TRANSACTION_H_

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "tests/simulation/node.h"
#include "tests/simulation/transaction_end.h"

namespace simulation {

// A member that runs out of memory throws, and the caller then aborts.
template <class Table>
class Transaction : public TransactionEnd<Table> {
  using End = TransactionEnd<Table>;
  using Scoped = typename Node<Table>::Transaction;
  using Connection = typename Node<Table>::Manager::Connection;
  using Isolation = mvcckit::Isolation;
  using End::began_on_follower_, End::isolation_, End::model_, End::node_, End::options_,
      End::scoped_, End::story_, End::view_;

 public:
  using End::End;

  // It may fail to begin.
  void begin(Connection& connection, Cache& cache) {
    const bool is_serializable = one_in(node_.mix.serializable);
    this->start(model_.begin(is_serializable));
    cache_ = &cache;
    savepoints_.clear();
    is_idle_ = false;
    options_ = {.read_only = is_serializable && one_in(4)};
    isolation_ = is_serializable                    ? Isolation::kSerializable
                 : one_in(node_.mix.read_committed) ? Isolation::kReadCommitted
                                                    : Isolation::kRepeatableRead;
    trace("begins: isolation %d, read-only %d", static_cast<int>(isolation_), options_.read_only);
    if (is_serializable && !node_.starts.empty() && one_in(4)) return begin_at(connection);
    if (options_.read_only && one_in(3)) return begin_deferrable(connection);
    const mvcckit::Undo undo = node_.undoer(one_in(node_.mix.undoes_steps));
    judge_snapshot(
        [&] { return scoped_.emplace(connection, isolation_, undo, options_).is_open(); });
    began_on_follower_ = is_serializable && node_.is_replaying;
  }

  void go_idle() {
    if (!this->is_open() || this->is_prepared()) return;
    scoped_->end_statement();
    is_idle_ = true;
    sleep(below(node_.mix.pause));
  }

  // False if the transaction has been terminated.
  bool enter_statement() {
    if (!is_idle_ && one_in(3)) return true;
    const auto begin_statement = [this] { return scoped_->begin_statement(); };
    if (isolation_ == Isolation::kReadCommitted ? !judge_snapshot(begin_statement)
                                                : !begin_statement())
      return false;
    is_idle_ = false;
    story_->statement = scoped_->step();
    return true;
  }

  void read() {
    const Key key = node_.any_key();
    Key end = key + 1;
    if (story_->is_serializable && one_in(8)) {
      auto worker = risking_memory([&] { return scoped_->add_worker(); });
      if (worker) return lock_and_read(*worker, key, end);
    }
    if (one_in(4)) end = std::min(node_.mix.keys, key + static_cast<Key>(below(4)));
    lock_and_read(*scoped_, key, end);
  }

  void read_from_cache() {
    const Key key = node_.any_key();
    const std::uint64_t misses = cache_->misses();
    const auto load = [&](auto sees) {
      const Mode mode(Mode::kShortOfMemory, false);
      return std::optional(newest(key, sees));
    };
    const Answer answer = *risking_memory([&] { return cache_->find(*scoped_, key, load); });
    if (cache_->misses() == misses) count("read from a cache");
    model_.check_read(story_, view_, key, answer);
  }

  void write() {
    using enum mvcckit::WriteStatus;
    if (options_.read_only || node_.write_pauses != 0) return;
    const Key key = node_.any_key();
    const auto attempt = [&] {
      return node_.with_page_of(key, [&](mvcckit::PageId page) {
        return scoped_->write(kRelation, key, page, [&](Xid xid) { return install(xid, key); });
      });
    };
    mvcckit::WriteStatus status = attempt();
    while (status == kDeclined && one_in(node_.mix.waits) && wait_for_writer()) {
      status = attempt();
      if (status == kOk) count("repeated write");
    }
    if (status == kOk) return;
    if (status == kTableFull) count("full table");
    if (status == kCommitLogFull) count("full commit log");
    if (status == kRefused) count("refusal by SSI");
    if (status == kDeclined) count("write conflict");
    if (!savepoints_.empty() && one_in(2)) return scoped_->roll_back_to(savepoints_.back());
    if (one_in(2)) return this->abort();
    count("failed write at a commit");
    require(!risking_memory([&] { return scoped_->prepare(); }),
            "a transaction prepares without one of its writes");
  }

  // Locks in relations that nobody writes only fill SSI's tables.
  void read_elsewhere() {
    for (std::size_t left = one_of({1, 1, 1, 30}); left > 0; --left) {
      const mvcckit::RelationId relation{static_cast<std::uint32_t>(2 + below(40))};
      risking_memory([&] {
        one_in(2) ? scoped_->lock_tuple(relation, static_cast<Key>(below(100)))
                  : scoped_->lock_page(relation, mvcckit::PageId(below(kPages)));
      });
    }
  }

  void use_savepoint() {
    if (savepoints_.empty() || one_in(2)) {
      const mvcckit::Savepoint made = risking_memory([&] { return scoped_->savepoint(); });
      return savepoints_.push_back(made);
    }
    savepoints_.resize(1 + below(savepoints_.size()));
    if (one_in(3)) {
      count("released savepoint");
      scoped_->release(savepoints_.back());
      return savepoints_.pop_back();
    }
    count("rollback to a savepoint");
    risking_memory([&] { scoped_->roll_back_to(savepoints_.back()); });
  }

  void export_start() {
    if (!story_->is_serializable || began_on_follower_) return;
    node_.starts.emplace_back(risking_memory([&] { return scoped_->export_start(); }), view_);
  }

 private:
  // `take()` returns whether the transaction has taken a snapshot.
  bool judge_snapshot(const auto& take) {
    const Time asked_at = node_.table.is_follower() ? 0 : now();
    if (!risking_memory(take)) return false;
    view_ = node_.judged([&] { return view_of(scoped_->unreported_snapshot()); }, asked_at);
    return true;
  }

  void begin_at(Connection& connection) {
    const auto [from, view] = node_.starts.back();
    const mvcckit::Undo undo = node_.undoer();
    auto begun = risking_memory([&, &start = from] {
      return Scoped::begin_at(connection, isolation_, start, undo, options_);
    });
    if (!begun) return;
    count("transaction on an export");
    scoped_.emplace(*std::move(begun));
    view_ = view;
  }

  // It polls, as an event loop does.
  void begin_deferrable(Connection& connection) {
    risking_memory([&] { scoped_.emplace(connection, Isolation::kDeferrable, nullptr); });
    for (int polls = 0;
         !risking_memory([&] { return scoped_->await_safe(std::chrono::seconds(0)); }); ++polls) {
      if (polls == 20 || !this->is_open()) return scoped_->abort();
      sleep(below(node_.mix.pause));
    }
    count("safe snapshot");
    view_ = view_of(scoped_->unreported_snapshot());
    node_.views.add(view_);
    began_on_follower_ = node_.is_replaying;
  }

  // Only `sees` tells of an abort.
  Answer newest(Key key, const auto& sees) {
    const Chain chain = node_.rows[key];
    for (const Version& version : std::views::reverse(chain)) {
      if (risking_memory([&] { return sees(mvcckit::Writer(version.xid, version.step)); }))
        return answer_of(version);
    }
    return 0;
  }

  void lock_and_read(auto& reads, Key first, Key end) {
    node_.with_page_of(first, [&](mvcckit::PageId page) {
      if (one_in(16)) return reads.lock_relation(kRelation);
      if (end > first && one_in(8))
        return reads.lock_range(kRelation, {end, first});  // Descending.
      if (end != first + 1) return reads.lock_range(kRelation, {first, end});
      if (page != mvcckit::kNoPage && one_in(4)) return reads.lock_page(kRelation, page);
      reads.lock_tuple(kRelation, first, page);
    });
    for (Key key = first; key < end; ++key) {
      const Answer answer =
          newest(key, [&](mvcckit::Writer writer) { return reads.sees(writer, kRelation, key); });
      model_.check_read(story_, view_, key, answer);
    }
    this->check_later_versions();
  }

  // The first updater wins.
  bool install(Xid xid, Key key) {
    const Mode mode(Mode::kShortOfMemory, false);
    model_.add_xid(*story_, xid);
    this->first_xid_ = story_->xids.front();
    for (;;) {
      const Chain chain = node_.rows[key];
      const bool is_allowed = std::ranges::all_of(chain, [&](const Version& version) {
        return scoped_->may_overwrite(blocker_ = version.xid);
      });
      if (chain != node_.rows[key]) continue;
      if (!is_allowed) return false;
      node_.rows[key].push_back(
          model_.write(*story_, key, xid, scoped_->step(), one_in(node_.mix.deletes)));
      cache_->changed(key);
      return true;
    }
  }

  // True if the write is worth repeating. A deadlock that nobody finds makes the run hang.
  bool wait_for_writer() {
    using enum mvcckit::WaitStatus;
    trace("waits for xid %" PRIu64, blocker_);
    mvcckit::WaitStatus status = kWaiting;
    wait_until([&] {
      if (node_.mix.has_log && node_.database.is_closing) static_cast<void>(node_.flush(0));
      status = risking_memory([&] { return scoped_->wait_for_writer(std::chrono::seconds(0)); });
      return status != kWaiting || node_.awaiting_room != 0;
    });
    const Story* const writer = model_.story_of(blocker_);
    require(status != kNoWriter, "a declined write has nobody to wait for");
    require(status != kCommitted || (writer != nullptr && writer->has_committed()),
            "a waiter is told of a commit that is none");
    require(status != kAborted || writer == nullptr || node_.partly_undone.contains(blocker_),
            "a waiter is told of an abort that is none");
    if (status == kCommitted) count("wait for a commit");
    if (status == kAborted) count("wait for an abort");
    if (status == kInDoubt) count("wait in doubt");
    if (status == kDeadlock) count("deadlock");
    return status == kAborted || (status == kCommitted && isolation_ == Isolation::kReadCommitted);
  }

  Cache* cache_ = nullptr;
  std::vector<mvcckit::Savepoint> savepoints_;
  Xid blocker_ = 0;
  bool is_idle_ = false;
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_TRANSACTION_H_

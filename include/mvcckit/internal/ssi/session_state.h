// One SSI session: how its transactions begin and end, and its workers. ssi.h has the contracts.

#ifndef MVCCKIT_INTERNAL_SSI_SESSION_STATE_H_
#define MVCCKIT_INTERNAL_SSI_SESSION_STATE_H_

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "mvcckit/conflict.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/prepared_record.h"
#include "mvcckit/internal/base/ssi_seam.h"
#include "mvcckit/internal/ssi/reading_state.h"
#include "mvcckit/internal/ssi/serial_order.h"
#include "mvcckit/internal/ssi/writing_state.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/result.h"

namespace mvcckit::internal {

// What a running transaction offers to those that take over its snapshot.
struct ExportedStart {
  std::uint64_t ssi;  // Its identity.
  std::uint32_t seat;
  std::uint64_t ticket;  // The seat has it while the exporter runs, plus one once that is safe.
  SnapshotTimes times;
  bool read_only;
};

template <class Key, class Policy>
class SessionState final : public WritingState<Key, Policy> {
  using Reads = ReadingState<Key, Policy>;
  using Base = WritingState<Key, Policy>;
  using Phase = typename Reads::Phase;
  using Base::before_, Base::conflict_, Base::held_, Base::leader_, Base::name_, Base::phase_,
      Base::shared_, Base::times_, Base::writes_;
  using Base::check_running, Base::recording;

 public:
  using Base::may_write, Base::xids;

  struct TakeBack {
    void operator()(Reads* worker) const { worker->is_lent_.publish(0); }
  };
  using Worker = std::unique_ptr<Reads, TakeBack>;

  SessionState(typename Reads::Shared& shared, typename Reads::Claim claim, Owner owner)
      : Base(shared, std::move(claim)), owner_(owner) {}

  ~SessionState() override {
    if (phase_ == Phase::kValidated && held_.is_mine()) {
      misuse("a session was destroyed between validate and commit or abort");
    }
    abort();
  }

  template <class TakeSnapshot>
  decltype(auto) begin(std::uint64_t name, bool read_only, bool is_in_order,
                       TakeSnapshot& take_snapshot) {
    using Returned = std::invoke_result_t<TakeSnapshot&>;
    // A new snapshot's handle tells the table's time better than a reading before it and one after.
    const bool asks_handle = kHasOrigin<Returned> && is_in_order && shared_.clock.table();
    enter(read_only, is_in_order, asks_handle);
    const auto take = [&]() -> decltype(auto) {
      return undo_on_throw([&]() -> decltype(auto) { return take_snapshot(); }, [this] { end(0); });
    };
    const OriginWatch watch(shared_.origin_reports());
    if constexpr (std::is_void_v<Returned>) {
      take();
      entered(name, watch.origin());
    } else {
      decltype(auto) snapshot = take();
      entered(name, judged(watch.origin_of(snapshot), snapshot));
      return snapshot;
    }
  }

  // These two act as `begin` does, for a caller that takes its snapshot in between. Until the
  // second, the session has no transaction but for `abort`. `handle` is null for the engine's own
  // snapshot.
  void begin_before_snapshot(bool read_only, bool is_in_order) {
    enter(read_only, is_in_order, /*asks_handle=*/false);
    awaited_ = std::exchange(phase_, Phase::kIdle);
  }

  void begin_after_snapshot(const auto& handle) {
    if (awaited_ == Phase::kIdle) misuse("took_snapshot: the session awaits no snapshot");
    held_.check_mine();
    const SnapshotOrigin origin = OriginWatch(shared_.origin_reports()).origin_of(handle);
    if (is_of_another_table(origin))
      misuse("took_snapshot: the snapshot is not from the SSI's table");
    phase_ = std::exchange(awaited_, Phase::kIdle);
    entered(0, judged(origin, handle));
  }

  // Without a tick, writers that begin after the snapshot look like those that began before it.
  void ignore_later_writers() { shared_.clock.pass(times_.late); }

  ExportedStart export_start() {
    check_running("export_start");
    held_.check_mine();
    if (ticket_ == 0) ticket_ = 2 * held_.hand().holder.generation + 2;
    seat().ticket.publish(ticket_ + (phase_ == Phase::kSafe));
    return {shared_.seldom->identity.get(), leader_, ticket_, times_, !may_write()};
  }

  Result<> begin_at(const ExportedStart& from, std::uint64_t name, bool read_only) {
    check_idle("begin_at");
    if (from.read_only && !read_only) {
      return Error{Error::kBadSnapshot,
                   "a writer cannot take over a read-only transaction's start"};
    }
    if (from.ssi != shared_.seldom->identity.get())
      misuse("begin_at: the start is from another Ssi");
    const auto& ticket = shared_.order[from.seat].ticket;
    if (ticket.get() == from.ticket)
      shared_.clock.join(leader_, from.times.early, from.times.late, read_only);
    const std::uint64_t now = ticket.get();
    if (now != from.ticket) shared_.clock.leave(leader_);
    if (now / 2 != from.ticket / 2)
      return Error{Error::kHorizonPassed, "the exporting transaction has ended"};
    start(name,
          now != from.ticket ? Phase::kSafe
          : read_only        ? Phase::kReading
                             : Phase::kWriting,
          from.times);
    return std::monostate();
  }

  Result<> recover(const PreparedRecord& record) {
    check_idle("recover");
    if (shared_.seldom->begun.get() != 0) misuse("recover: a transaction has begun on this Ssi");
    std::vector<std::uint64_t> sorted = record.xids;
    std::ranges::sort(sorted);
    const auto twice = [](std::uint64_t xid) {
      return Error{Error::kBadRecord, "xid " + std::to_string(xid) + " is recovered twice"};
    };
    if (const auto same = std::ranges::adjacent_find(sorted); same != sorted.end())
      return twice(*same);
    // An xid that had no room has no entry to show it, but a repeated record has the same first
    // xid.
    for (std::uint32_t other = 0; !sorted.empty() && other < shared_.locks.seats().in_use();
         ++other) {
      const auto& its = shared_.order[other];
      if (its.standing.get() != 0 && its.first_xid.get() == record.xids.front() + 1)
        return twice(record.xids.front());
    }
    shared_.clock.join(leader_, 0, 0, false);
    start(record.name, Phase::kWriting, {});
    const auto known = undo_on_throw(
        [&] {
          return std::ranges::find_if_not(
              record.xids, [this](std::uint64_t xid) { return this->try_add_xid(xid); });
        },
        [this] { abort(); });
    if (known != record.xids.end()) return abort(), twice(*known);
    // If it has read, it may have been rewound before the restart.
    if (record.has_read) before_ = {1};
    this->take_place();
    phase_ = Phase::kValidated;
    has_read_ = record.has_read;
    return std::monostate();
  }

  PreparedRecord record() const {
    if (phase_ != Phase::kValidated) misuse("prepared_record: the transaction has not validated");
    return {name_,
            has_read_ || held_.entries() != 0 || held_.acquisitions() != first_acquisition_ ||
                this->last_missed_ || !workers_.empty(),
            {xids().begin(), xids().end()}};
  }

  // Null if there is no seat.
  Worker add_worker() {
    check_running("add_worker");
    held_.check_mine();
    auto idle =
        std::ranges::find_if(workers_, [](auto& each) { return each->is_lent_.get() == 0; });
    if (idle == workers_.end()) {
      make_room(workers_);
      auto claim = shared_.locks.seats().owners().claim(owner_);
      if (!claim) return nullptr;
      idle = workers_.insert(workers_.end(), std::make_unique<Reads>(shared_, std::move(claim)));
      Reads& worker = **idle;
      shared_.order[worker.held_.seat()].leader.publish(leader_ + 1);
      worker.leader_ = leader_;
      worker.start_reading(name_, phase_, times_);
    }
    (*idle)->is_lent_.publish(1);
    return Worker(idle->get());
  }

  bool has_workers() const {
    return std::ranges::any_of(workers_, [](auto& each) { return each->is_lent_.get() != 0; });
  }

  // False only if the transaction needs a lock on the key, and surely has none.
  [[gnu::always_inline]] bool may_cover(RelationId relation, const KeyView<Key>& key) {
    return held_.is_quickly_known_locked(relation) || phase_ == Phase::kSafe ||
           recording([&] { return held_.may_cover(relation, key); }) || conflict_ ||
           !workers_.empty();
  }

  void disown() {
    held_.disown();
    for (const auto& worker : workers_) worker->held_.disown();
  }

  const std::optional<Conflict<Key>>& conflict() {
    if (!workers_.empty()) hear_workers();
    return conflict_;
  }

  bool may_validate() {
    check_running("may_validate");
    held_.check_mine();
    if (!conflict()) recording([this] { this->check_room(/*is_final=*/true); });
    if (may_write()) this->refuse_if_stopped();
    return !conflict_;
  }

  bool validate() {
    check_running("validate");
    held_.check_mine();
    check_workers("validate");
    if (!conflict() && may_write()) {
      recording([&] { this->take_place(); });
      this->refuse_if_stopped();
    }
    if (!conflict_) phase_ = Phase::kValidated;
    return !conflict_;
  }

  void commit() {
    if (phase_ != Phase::kValidated) misuse("commit: the transaction has not validated");
    held_.check_mine();
    if (xids().empty()) return end(shared_.clock.after_reader(times_.late));
    const std::uint64_t time = shared_.clock.commit();
    if (time <= times_.late)
      misuse("commit: the Ssi's table has not finished the transaction's xids");
    const auto [latest, placement] = shared_.order.commit(leader_, time);
    shared_.note_commit(placement, time, xids().front());
    for (const std::uint64_t xid : xids()) shared_.committed.add(xid);
    shared_.locks.buckets().allow(time);
    this->retire_xids(0, time, placement.pack(time));
    end(latest, time);
  }

  void abort() {
    if (std::exchange(awaited_, Phase::kIdle) != Phase::kIdle && held_.is_mine())
      shared_.clock.leave(leader_);
    if (phase_ == Phase::kIdle) return;
    // In a child of `fork`, or after a reclaim, the transaction is no longer this session's.
    if (!held_.is_mine()) return void(phase_ = Phase::kIdle);
    check_workers("abort");
    // Its results counted already, and rolling back does not take them from the client.
    if (!may_write() && xids().empty()) return end(shared_.clock.after_reader(times_.late));
    seat().standing.publish(0);
    this->retire_xids(0, 0, std::nullopt);
    end(0);
  }

  // It may yet commit in recovery, so nobody may count on the abort that removes its traces.
  void leave_in_doubt() {
    if (phase_ != Phase::kValidated) misuse("leave_in_doubt: the transaction has not validated");
    if (!xids().empty()) shared_.seldom->stopped.announce(1);
    abort();
  }

 private:
  auto& seat() const { return shared_.order[leader_]; }

  void check_idle(const char* call) const {
    if (phase_ != Phase::kIdle || awaited_ != Phase::kIdle)
      misuse("%s: the session's last transaction has not ended", call);
    held_.check_mine();
  }

  void check_workers(const char* call) const {
    if (has_workers()) {
      misuse("%s: a worker of the transaction is still alive", call);
    }
  }

  [[gnu::noinline]] void hear_workers() {
    for (const auto& worker : workers_) {
      if (conflict_ || worker->is_lent_.get() != 0) continue;
      recording([&] {
        if (worker->conflict_) this->refuse(Conflict<Key>(*worker->conflict_));
        if (worker->before_.time >= before_.time) return;
        before_ = worker->before_;
        this->check_room();
      });
    }
  }

  // Before the snapshot. If it will ask the handle, `early` is only a time in the past for now.
  void enter(bool read_only, bool is_in_order, bool asks_handle) {
    check_idle("begin");
    phase_ = read_only ? Phase::kReading : Phase::kWriting;
    times_.is_in_order = is_in_order;
    times_.last_rewound = read_only && !is_in_order ? shared_.seldom->last_rewound.get() : 0;
    shared_.clock.enter(leader_, shared_.clock.table() ? times_.early : shared_.clock.now(),
                        read_only);
    if (!asks_handle) times_.early = shared_.clock.now();
  }

  // A safe transaction looks up no writer. So its snapshot is asked now whether it is stale, if it
  // can tell.
  template <class Returned>
  SnapshotOrigin judged(SnapshotOrigin origin, [[maybe_unused]] const Returned& snapshot) const {
    if constexpr (kHasOrigin<Returned> && requires {
                    { snapshot->xmin() } -> std::same_as<std::uint64_t>;
                  }) {
      if (times_.last_rewound != 0 && origin.table != 0 &&
          !snapshot->had_finished(times_.last_rewound - 1))
        origin.kind = std::max(origin.kind, SnapshotOrigin::kImported);
    }
    return origin;
  }

  bool is_of_another_table(const SnapshotOrigin& origin) const {
    const TableRef& table = shared_.clock.table();
    return table && origin.table != 0 && origin.table != table.identity();
  }

  void entered(std::uint64_t name, SnapshotOrigin origin) {
    SerialClock<Policy>& clock = shared_.clock;
    if (is_of_another_table(origin)) {
      end(0);
      misuse("begin: the snapshot is not from the Ssi's table");
    }
    if (!clock.table() || origin.rank == SnapshotOrigin::kNoRank) {
      times_.late = clock.now();
    } else if (const std::uint64_t time = clock.time_of(origin.rank); time >= times_.early) {
      times_.early = times_.late = time;
    } else {
      times_.late = times_.early;
      origin.kind = std::max(origin.kind, SnapshotOrigin::kImported);  // It is older than `begin`.
    }
    times_.origin = origin;
    if (origin.kind != SnapshotOrigin::kOrdinary) clock.mark_unsafe(leader_);
    if (shared_.seldom->begun.get() == 0 && origin.kind != SnapshotOrigin::kFollower)
      shared_.seldom->begun.publish(1);
    clock.entered(leader_, times_.early, times_.late, phase_ == Phase::kReading);
    start(name, phase_, times_);
  }

  [[gnu::always_inline]] void start(std::uint64_t name, Phase phase, const SnapshotTimes& times) {
    first_acquisition_ = held_.acquisitions();
    has_read_ = false;
    seat().name.publish(name);
    seat().first_xid.publish(0);
    const std::uint64_t unbounded =
        Standing::kUnbounded | (held_.hand().holder.generation & (Standing::kUnbounded - 1));
    const Standing standing =
        phase == Phase::kWriting
            ? Standing{Standing::kRunning, unbounded}
            : Standing{Standing::kRewound, shared_.clock.after_reader(times.late)};
    seat().standing.publish(standing.word());
    this->start_reading(name, phase, times);
  }

  void has_become_safe() override {
    if (ticket_ != 0) seat().ticket.announce(ticket_ + 1);
    shared_.clock.leave(leader_);
  }

  // Its place is before `latest`, which is zero if it has aborted. A writer has committed at
  // `time`.
  [[gnu::noinline]] void end(std::uint64_t latest, std::uint64_t time = 0) {
    if (std::exchange(ticket_, 0) != 0) seat().ticket.announce(0);
    for (; !workers_.empty(); workers_.pop_back()) {
      Reads& worker = *workers_.back();
      if (worker.conflict_) this->count(worker.conflict_->cause);
      worker.held_.release(latest, name_);
      shared_.order[worker.held_.seat()].leader.publish(0);
    }
    credit_ -= static_cast<std::int64_t>(held_.entries() + 1);
    held_.release(latest, name_, time);
    seat().standing.publish(0);
    shared_.clock.leave(leader_);
    phase_ = Phase::kIdle;
    writes_.clear();
    if (credit_ < 0) move_horizon();
  }

  [[gnu::noinline]] void move_horizon() {
    credit_ = new_credit();
    shared_.clock.pass(times_.late);
    shared_.forget_in_time();
  }

  // So that the scan of the seats costs about half a load for each lock. It varies, or all sessions
  // would scan at about the same time.
  std::int64_t new_credit() const {
    return static_cast<std::int64_t>(Target::mix(1, held_.hand().stamp) %
                                     (128 + 4 * shared_.locks.seats().in_use()));
  }

  Owner owner_;
  Phase awaited_ = Phase::kIdle;  // What the phase will be once the snapshot has been taken.
  bool has_read_ = false;         // Before a restart.
  std::uint64_t first_acquisition_ = 0;
  std::uint64_t ticket_ = 0;
  std::int64_t credit_ = new_credit();  // How many more locks it takes before it moves the horizon.
  std::vector<std::unique_ptr<Reads>> workers_;  // Their locks stay until the transaction ends.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_SESSION_STATE_H_

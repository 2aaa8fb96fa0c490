// One SSI session: how its transactions begin, write and end. ssi.h has the contracts.

#ifndef MVCCKIT_INTERNAL_SSI_SESSION_STATE_H_
#define MVCCKIT_INTERNAL_SSI_SESSION_STATE_H_

#include <algorithm>
#include <atomic>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "mvcckit/conflict.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/ssi_seam.h"
#include "mvcckit/internal/predicate_locks/lock_index.h"
#include "mvcckit/internal/predicate_locks/partitions.h"
#include "mvcckit/internal/ssi/bounds.h"
#include "mvcckit/internal/ssi/prepared_record.h"
#include "mvcckit/internal/ssi/reading_state.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"
#include "mvcckit/result.h"

namespace mvcckit::internal {

// What a running transaction offers to those that take over its snapshot.
template <class Lock>
struct ExportedStart {
  const void* ssi;
  SnapshotTimes times;
  bool read_only;

  Lock
      lock{};  // Guards the rest. While it is open and not safe, the exporter's slot has its times.
  bool is_open = true;
  bool is_safe = false;
};

template <class Key, class Policy, class Lock>
class SessionState final : public ReadingState<Key, Policy, Lock> {
  using Base = ReadingState<Key, Policy, Lock>;
  using Phase = typename Base::Phase;
  using Base::check_running, Base::judge, Base::recording;
  using Base::conflict_, Base::held_, Base::index_, Base::me_, Base::phase_, Base::shared_,
      Base::times_;

 public:
  using Start = ExportedStart<Lock>;

  struct TakeBack {
    void operator()(Base* worker) const {
      const std::lock_guard guard(session->workers_lock_);
      worker->is_lent_ = false;
    }
    SessionState* session;
  };
  using Worker = std::unique_ptr<Base, TakeBack>;

  SessionState(typename Base::Shared& shared, std::uint32_t slot) : Base(shared, slot) {
    shared.clock.open(slot);
  }

  ~SessionState() override {
    if (phase_ == Phase::kValidated) {
      misuse("a session was destroyed between validate and commit or abort");
    }
    abort();
  }

  template <class TakeSnapshot>
  decltype(auto) begin(std::uint64_t name, bool read_only, TakeSnapshot& take_snapshot) {
    check_idle("begin");
    const Phase phase = phase_ = read_only ? Phase::kReading : Phase::kWriting;
    const std::uint64_t early = shared_.clock.enter(index_, read_only);
    const auto take = [&]() -> decltype(auto) {
      return undo_on_throw([&]() -> decltype(auto) { return take_snapshot(); }, [this] { end(); });
    };
    const auto taken = [&](const SnapshotOrigin& origin) {
      if (origin.kind != SnapshotOrigin::kOrdinary) shared_.clock.mark_unsafe(index_);
      if (shared_.begun.load(std::memory_order_relaxed) == 0 &&
          origin.kind != SnapshotOrigin::kFollower) {
        shared_.begun.store(1, std::memory_order_relaxed);
      }
      start(name, phase, {early, shared_.clock.entered(index_), origin});
    };
    const OriginWatch watch(shared_.origin_reports());
    if constexpr (std::is_void_v<std::invoke_result_t<TakeSnapshot&>>) {
      take();
      taken(watch.origin());
    } else {
      decltype(auto) snapshot = take();
      taken(watch.origin_of(snapshot));
      return snapshot;
    }
  }

  // Without a tick, writers that begin after the snapshot look like those that began before it.
  void ignore_later_writers() { shared_.clock.tick(); }

  std::shared_ptr<Start> export_start() {
    check_running("export_start");
    if (start_ == nullptr) {
      start_.reset(new Start{&shared_, times_, phase_ != Phase::kWriting});
      start_->is_safe = phase_ == Phase::kSafe;
    }
    return start_;
  }

  Result<> begin_at(Start& from, std::uint64_t name, bool read_only) {
    check_idle("begin_at");
    if (from.read_only && !read_only) {
      return Error{Error::kBadSnapshot,
                   "a writer cannot take over a read-only transaction's start"};
    }
    std::unique_lock guard(from.lock);
    if (!from.is_open) return Error{Error::kHorizonPassed, "the exporting transaction has ended"};
    if (from.ssi != &shared_) misuse("begin_at: the start is from another Ssi");
    const bool is_safe = from.is_safe;
    if (!is_safe) shared_.clock.join(index_, from.times.early, from.times.late, read_only);
    guard.unlock();
    start(name, is_safe ? Phase::kSafe : read_only ? Phase::kReading : Phase::kWriting, from.times);
    return std::monostate();
  }

  Result<> recover(const PreparedRecord& record) {
    check_idle("recover");
    if (shared_.begun.load(std::memory_order_relaxed) != 0) {
      misuse("recover: a transaction has begun on this Ssi");
    }
    shared_.clock.join(index_, 0, 0, false);
    start(record.name, Phase::kWriting, {});
    const auto known = undo_on_throw(
        [&] {
          const auto refused = std::ranges::find_if_not(
              record.xids, [this](std::uint64_t xid) { return try_add_xid(xid); });
          if (refused == record.xids.end()) judge(me_->validate(!xids_.empty()));
          return refused;
        },
        [this] { abort(); });
    if (known != record.xids.end()) {
      abort();
      return Error{Error::kBadRecord, "xid " + std::to_string(*known) + " is recovered twice"};
    }
    phase_ = Phase::kValidated;
    if (record.has_read && !xids_.empty()) me_->place_before_everything();
    read_before_restart_ = record.has_read;
    return std::monostate();
  }

  PreparedRecord record() const {
    if (phase_ != Phase::kValidated) misuse("prepared_record: the transaction has not validated");
    return {name_,
            read_before_restart_ || held_.acquisitions() != first_acquisition_ ||
                this->last_missed_ || !workers_.empty(),
            xids_};
  }

  // Null if there is no slot.
  Worker add_worker() {
    check_running("add_worker");
    const std::lock_guard guard(workers_lock_);
    auto idle = std::ranges::find_if(workers_, [](auto& each) { return !each->is_lent_; });
    if (idle == workers_.end()) {
      make_room(workers_, workers_.size() + 1);
      std::unique_ptr<Base> worker = shared_.locks.slots().template open<Base>(shared_);
      if (worker == nullptr) return {nullptr, {this}};
      worker->me_ = shared_.seats[worker->held_.slot()].acts_for = me_;
      worker->index_ = index_;
      worker->start_reading(phase_, times_);
      idle = workers_.insert(workers_.end(), std::move(worker));
    }
    (*idle)->is_lent_ = true;
    return {idle->get(), {this}};
  }

  const std::optional<Conflict<Key>>& conflict() {
    if (!workers_.empty()) hear_workers();
    return conflict_;
  }

  std::span<const std::uint64_t> xids() const { return xids_; }

  void add_xid(std::uint64_t xid) {
    check_running("add_xid");
    if (phase_ != Phase::kWriting) misuse("add_xid: the transaction is read-only");
    if (!try_add_xid(xid)) misuse("add_xid: %" PRIu64 " is not new", xid);
  }

  void roll_back_to(std::uint64_t xid) {
    check_running("roll_back_to");
    if (conflict_) return;  // Its `add_xid` may have thrown.
    const auto kept = std::find(xids_.rbegin(), xids_.rend(), xid);
    if (kept == xids_.rend()) misuse("roll_back_to: %" PRIu64 " is not the transaction's", xid);
    const auto level = static_cast<std::size_t>(xids_.rend() - kept) - 1;
    drop_xids_from(level);
    me_->roll_back(level);
  }

  bool wrote(RelationId relation, const KeyView<Key>* key, PageId page) {
    check_running("wrote");
    if (conflict_) return false;
    if (xids_.empty()) misuse("wrote: call add_xid before the first write");
    const auto meet = [&](const FoundLock& lock) {
      if (lock.holder != index_ && !conflict_) follow(lock, relation, key);
    };
    recording([&] {
      key != nullptr ? shared_.locks.probe(relation, *key, page, times_.early, meet)
                     : shared_.locks.probe(relation, times_.early, meet);
      shared_.locks.relieve();
    });
    return !conflict_;
  }

  bool validate() {
    check_running("validate");
    check_workers("validate");
    if (!conflict() && phase_ == Phase::kWriting) {
      recording([&] { judge(me_->validate(!xids_.empty())); });
      this->refuse_if_stopped();
    }
    if (!conflict_) phase_ = Phase::kValidated;
    return !conflict_;
  }

  void commit() {
    if (phase_ != Phase::kValidated) misuse("commit: the transaction has not validated");
    if (xids_.empty()) return commit_reader();
    const std::uint64_t tick = shared_.clock.tick();
    release({me_->commit(tick), name_});
    const Placement<Key>& placement = me_->placement();
    // Before the writer can be summarised, or seem to have gone.
    if (placement.rewound_to != kNever) [[unlikely]] {
      shared_.clock.mark_unsafe(placement.rewound_to, tick);
      shared_.note_rewound(std::ranges::max(xids_));
    }
    for (const std::uint64_t xid : xids_) shared_.writers.of(xid).commit(xid, tick, placement);
    end();
    shared_.locks.relieve_of_remnants();
  }

  void abort() {
    if (phase_ == Phase::kIdle) return;
    check_workers("abort");
    // Its results counted already, and rolling back does not take them from the client.
    if (phase_ != Phase::kWriting && xids_.empty()) return commit_reader();
    me_->abort();
    release({});
    drop_xids_from(0);
    end();
  }

  // It may yet commit in recovery, so nobody may count on the abort that removes its traces.
  void leave_in_doubt() {
    if (phase_ != Phase::kValidated) misuse("leave_in_doubt: the transaction has not validated");
    if (!xids_.empty()) shared_.stopped.store(1, std::memory_order_relaxed);
    abort();
  }

 private:
  void check_idle(const char* call) const {
    if (phase_ != Phase::kIdle) misuse("%s: the session's last transaction has not ended", call);
  }

  // False if SSI has `xid` already.
  bool try_add_xid(std::uint64_t xid) {
    const bool is_new = recording([&] {
      shared_.locks.relieve();
      make_room(xids_, xids_.size() + 1);
      if (!xids_.empty()) me_->open_level(xids_.size());
      return shared_.writers.of(xid).add(xid, *me_, xids_.size());
    });
    if (is_new) xids_.push_back(xid);
    return is_new;
  }

  void check_workers(const char* call) {
    if (workers_.empty()) return;
    const std::lock_guard guard(workers_lock_);
    if (std::ranges::any_of(workers_, [](auto& each) { return each->is_lent_; })) {
      misuse("%s: a worker of the transaction is still alive", call);
    }
  }

  [[gnu::noinline]] void hear_workers() {
    const std::lock_guard guard(workers_lock_);
    for (const auto& worker : workers_) {
      if (!conflict_ && !worker->is_lent_) recording([&] { conflict_ = worker->conflict_; });
    }
  }

  void start(std::uint64_t name, Phase phase, const SnapshotTimes& times) {
    name_ = name;
    first_acquisition_ = held_.acquisitions();
    read_before_restart_ = false;
    me_->begin(name, times.early, times.late, phase != Phase::kWriting);
    this->start_reading(phase, times);
  }

  void has_become_safe() override {
    if (start_ != nullptr) {
      const std::lock_guard guard(start_->lock);
      start_->is_safe = true;
    }
    shared_.clock.leave(index_);
  }

  [[gnu::noinline]] void follow(const FoundLock& lock, RelationId relation,
                                const KeyView<Key>* key) {
    auto* const reader = lock.holder ? shared_.seats[*lock.holder].acts_for : nullptr;
    if (reader == me_) return;
    Link<Key> link = Base::link_on(relation, key, xids_.size() - 1);
    link.dependency.lock = lock.granularity;
    if (lock.is_promoted) link.rests_on(FailureCause::kPromotedLock);
    if (reader != nullptr) return judge(me_->follows(*reader, std::move(link)));
    lock.granularity == Granularity::kPartition ? link.rests_on(FailureCause::kSummary)
                                                : void(link.dependency.reader = lock.name);
    judge(me_->follows(lock.retired_at, std::move(link)));
  }

  void drop_xids_from(std::size_t level) {
    for (; xids_.size() > level; xids_.pop_back()) {
      shared_.writers.of(xids_.back()).abort(xids_.back());
    }
  }

  void release(const Remnant& remnant) {
    held_.release(remnant);
    for (; !workers_.empty(); workers_.pop_back()) workers_.back()->held_.release(remnant);
  }

  void commit_reader() {
    release({times_.late + 1, name_});
    end();
  }

  [[gnu::noinline]] void close_start() {
    const std::shared_ptr<Start> start = std::move(start_);
    const std::lock_guard guard(start->lock);
    start->is_open = false;
  }

  void end() {
    if (start_ != nullptr) close_start();
    shared_.clock.leave(index_);
    phase_ = Phase::kIdle;
    xids_.clear();
    if (xids_.capacity() > 64) xids_ = std::vector<std::uint64_t>();
    shared_.forget_in_time(index_, times_.late);
  }

  std::uint64_t name_ = 0;
  std::uint64_t first_acquisition_ = 0;
  bool read_before_restart_ = false;
  std::vector<std::uint64_t> xids_;  // A write's level is the index of the newest.
  std::shared_ptr<Start> start_;
  std::vector<std::unique_ptr<Base>> workers_;  // Their locks stay until the transaction ends.
  Lock workers_lock_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_SESSION_STATE_H_

// A transaction's way through SSI's parts: the clock, the read locks, the map of writers and the
// serial order. ssi.h has each call's contract.
//
// Others reach a transaction's Participant through a lock table's entry or a writer's, and only
// while they hold that entry's partition. A transaction removes both before the next one begins.

#ifndef MVCCKIT_INTERNAL_SSI_SSI_SESSION_H_
#define MVCCKIT_INTERNAL_SSI_SSI_SESSION_H_

#include <algorithm>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "mvcckit/conflict.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/padding.h"
#include "mvcckit/internal/predicate_locks/held_locks.h"
#include "mvcckit/internal/predicate_locks/lock_table.h"
#include "mvcckit/internal/predicate_locks/partitions.h"
#include "mvcckit/internal/ssi/serial_clock.h"
#include "mvcckit/internal/ssi/serial_order.h"
#include "mvcckit/internal/ssi/writer_partition.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

template <class Key, class Policy, class Lock>
struct SsiShared {
  using Writers = WriterPartition<Key, Policy, Lock>;

  explicit SsiShared(const PredicateLockOptions& options)
      : locks(without_writers_share(options)),
        clock(options.max_holders),
        writers(options.partitions,
                options.memory_budget / 4 / (Writers::kBytesPerWriter + options.heap_bytes_per_key),
                locks.forgotten()),
        participants(options.max_holders) {}

  static PredicateLockOptions without_writers_share(PredicateLockOptions options) {
    options.memory_budget -= options.memory_budget / 4;
    return options;
  }

  void forget_what_nothing_overlaps() { locks.forget_up_to(clock.horizon()); }

  std::size_t sweep() {
    clock.tick();  // The stamps of those that only read may be just after the last tick.
    forget_what_nothing_overlaps();
    std::size_t left = locks.sweep();
    for (Writers& partition : writers) left += partition.sweep();
    return left;
  }

  LockTable<Key, Policy, Lock> locks;
  SerialClock<Policy> clock;
  Partitions<Writers> writers;
  std::vector<Participant<Key, Lock>> participants;
};

template <class Key, class Policy, class Lock>
class alignas(kPadding) SsiSession {
  using Shared = SsiShared<Key, Policy, Lock>;

 public:
  SsiSession(Shared& shared, std::uint32_t slot)
      : held_(shared.locks, slot),
        shared_(shared),
        index_(slot),
        me_(shared.participants[index_]),
        until_forgetting_(1 + index_ / 8) {
    shared.clock.open(index_);
  }
  SsiSession(const SsiSession&) = delete;
  SsiSession& operator=(const SsiSession&) = delete;

  ~SsiSession() {
    if (phase_ == kValidated)
      misuse("a session was destroyed between validate and commit or abort");
    abort();
  }

  template <class TakeSnapshot>
  decltype(auto) begin(std::uint64_t name, bool read_only, TakeSnapshot& take_snapshot) {
    if (phase_ != kIdle) misuse("begin: the session's last transaction has not ended");
    phase_ = read_only ? kReading : kWriting;
    name_ = name;
    conflict_.reset();
    last_missed_.reset();
    early_ = shared_.clock.enter(index_, read_only);
    const auto take = [&]() -> decltype(auto) {
      return undo_on_throw([&]() -> decltype(auto) { return take_snapshot(); }, [this] { end(); });
    };
    if constexpr (std::is_void_v<std::invoke_result_t<TakeSnapshot&>>) {
      take();
      snapshot_taken();
    } else {
      decltype(auto) snapshot = take();
      snapshot_taken();
      return snapshot;
    }
  }

  std::uint64_t epoch() const { return held_.epoch(); }

  Granularity lock_tuple(RelationId relation, const KeyView<Key>& key, PageId page) {
    if (held_.is_quickly_known_locked(relation)) return Granularity::kRelation;
    if (phase_ == kWriting) return recording([&] { return held_.lock_tuple(relation, key, page); });
    return lock_tuple_to_read(relation, key, page);
  }

  void lock(auto action) {
    if (phase_ == kSafe) return;
    check_running("a read lock");
    const std::uint64_t before = held_.acquisitions();
    recording([&] { action(held_); });
    if (phase_ == kReading && held_.acquisitions() != before) look_for_safety(kSlotsPerLook);
  }

  [[gnu::noinline]] bool missed(std::uint64_t xid, RelationId relation, const KeyView<Key>* key) {
    check_running("missed");
    if (phase_ == kReading) look_for_safety(kSlotsPerLook);
    if (phase_ == kSafe || conflict_ || std::exchange(last_missed_, xid) == xid) return !conflict_;
    const auto precede = [&](const typename Shared::Writers::Writer* writer) {
      if (writer == nullptr) {
        // All that is known of a summarised writer is whether some place was before the snapshot.
        const Placement<Key> bound{std::nullopt, early_ + 1, is_unsafe() ? 0 : kNever, nullptr};
        conflict_ = me_.precedes(bound, dependency_on(relation, key));
      } else if (writer->running == nullptr) {
        conflict_ = me_.precedes(writer->placement, dependency_on(relation, key));
      } else if (writer->running != &me_) {
        conflict_ = me_.precedes(*writer->running, dependency_on(relation, key));
      }
    };
    recording([&] { shared_.writers.of(xid).find(xid, early_, precede); });
    return !conflict_;
  }

  void add_xid(std::uint64_t xid) {
    check_running("add_xid");
    if (phase_ != kWriting) misuse("add_xid: the transaction is read-only");
    const bool is_new = recording([&] {
      make_room(xids_, xids_.size() + 1);
      return shared_.writers.of(xid).add(xid, me_);
    });
    if (!is_new) misuse("add_xid: %" PRIu64 " is not new", xid);
    xids_.push_back(xid);
  }

  bool wrote(RelationId relation, const KeyView<Key>* key, PageId page) {
    check_running("wrote");
    if (conflict_) return false;
    if (xids_.empty()) misuse("wrote: call add_xid before the first write");
    const auto meet = [&](const FoundLock& lock) {
      if (lock.holder != index_ && !conflict_) follow(lock, relation, key);
    };
    recording([&] {
      key != nullptr ? shared_.locks.probe(relation, *key, page, early_, meet)
                     : shared_.locks.probe(relation, early_, meet);
    });
    return !conflict_;
  }

  bool validate() {
    check_running("validate");
    if (phase_ == kWriting && !conflict_) {
      recording([&] { conflict_ = me_.validate(!xids_.empty(), shared_.clock); });
    }
    if (!conflict_) phase_ = kValidated;
    return !conflict_;
  }

  void commit() {
    if (phase_ != kValidated) misuse("commit: the transaction has not validated");
    if (xids_.empty()) return commit_reader();
    const std::uint64_t tick = shared_.clock.tick();
    held_.release({me_.commit(tick), name_});
    const Placement<Key>& placement = me_.placement();
    // Before the writer can be summarised, or seem to have gone.
    if (placement.rewound_to != kNever) shared_.clock.mark_unsafe(placement.rewound_to, tick);
    for (const std::uint64_t xid : xids_) shared_.writers.of(xid).commit(xid, tick, placement);
    end();
  }

  void abort() {
    if (phase_ == kIdle) return;
    // Its results counted already, and rolling back does not take them from the client.
    if (phase_ != kWriting && xids_.empty()) return commit_reader();
    me_.abort();
    held_.release({});
    for (const std::uint64_t xid : xids_) shared_.writers.of(xid).abort(xid);
    end();
  }

  const std::optional<Conflict<Key>>& conflict() const { return conflict_; }

  bool check_safety() {
    check_running("is_safe");
    if (phase_ == kReading) look_for_safety(SIZE_MAX);
    return phase_ == kSafe;
  }

  bool is_unsafe() const { return shared_.clock.is_unsafe(index_); }

  // Without a tick, writers that begin after the snapshot look like those that began before it.
  void ignore_later_writers() { shared_.clock.tick(); }

 private:
  enum Phase { kIdle, kWriting, kReading, kSafe, kValidated };  // kWriting only may write.

  // So that a short transaction does not pay for a long list of sessions.
  static constexpr std::size_t kSlotsPerLook = 32;

  static Dependency<Key> dependency_on(RelationId relation, const KeyView<Key>* key) {
    return {{},
            {},
            relation,
            key != nullptr ? std::optional<Key>(std::in_place, *key) : std::nullopt,
            {}};
  }

  // If `action` throws, a read or a write may be missing from the record, so nothing may commit.
  [[gnu::always_inline]] auto recording(const auto& action) {
    return undo_on_throw(action, [this] { conflict_.emplace(); });
  }

  [[gnu::noinline]] Granularity lock_tuple_to_read(RelationId relation, const KeyView<Key>& key,
                                                   PageId page) {
    Granularity cover = Granularity::kRelation;
    lock([&](auto& held) { cover = held.lock_tuple(relation, key, page); });
    return cover;
  }

  void check_running(const char* call) const {
    if (phase_ == kIdle) misuse("%s: the session has no transaction", call);
    if (phase_ == kValidated) misuse("%s: the transaction has validated", call);
  }

  void snapshot_taken() {
    late_ = shared_.clock.entered(index_);
    me_.begin(name_, early_, late_, phase_ == kReading);
    harmless_slots_ = 0;
    if (phase_ == kReading) look_for_safety(kSlotsPerLook);
  }

  [[gnu::noinline]] void follow(const FoundLock& lock, RelationId relation,
                                const KeyView<Key>* key) {
    Dependency<Key> dependency = dependency_on(relation, key);
    dependency.lock = lock.granularity;
    if (lock.holder) {
      conflict_ = me_.follows(shared_.participants[*lock.holder], std::move(dependency));
      return;
    }
    if (lock.granularity != Granularity::kPartition) dependency.reader = lock.name;
    conflict_ = me_.follows(lock.stamp, std::move(dependency));
  }

  // Only a writer with an older snapshot can be placed before this one. A slot that has none now
  // never will, so all looks together are one pass.
  [[gnu::noinline]] void look_for_safety(std::size_t most) {
    SerialClock<Policy>& clock = shared_.clock;
    const std::size_t slots = clock.slots();
    const std::size_t end = harmless_slots_ + std::min(most, slots - harmless_slots_);
    while (harmless_slots_ < end && !clock.may_mark(harmless_slots_, late_)) ++harmless_slots_;
    if (harmless_slots_ < slots || is_unsafe() || conflict_) return;
    phase_ = kSafe;
    held_.release({});
    clock.leave(index_);
  }

  void commit_reader() {
    held_.release({late_ + 1, name_});
    end();
  }

  void end() {
    shared_.clock.leave(index_);
    phase_ = kIdle;
    xids_.clear();
    if (xids_.capacity() > 64) xids_ = std::vector<std::uint64_t>();
    // The scan then costs at most eight loads for each transaction.
    if (--until_forgetting_ != 0) return;
    until_forgetting_ = 8 + shared_.clock.slots() / 8;
    shared_.forget_what_nothing_overlaps();
  }

  HeldLocks<Key, Policy, Lock> held_;
  Phase phase_ = kIdle;
  Shared& shared_;
  std::size_t index_;
  Participant<Key, Lock>& me_;
  std::uint64_t name_ = 0;
  std::uint64_t early_ = 0;
  std::uint64_t late_ = 0;
  std::size_t harmless_slots_ = 0;
  std::size_t until_forgetting_;
  std::vector<std::uint64_t> xids_;
  std::optional<std::uint64_t> last_missed_;
  std::optional<Conflict<Key>> conflict_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_SSI_SESSION_H_

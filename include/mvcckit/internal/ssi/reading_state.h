// The reads of one transaction, as its session makes them or one of its workers. ssi.h has the
// contracts.
//
// A lock in the table or an xid among the writers keeps its transaction from beginning anew, since
// the session removes both before the next one begins.

#ifndef MVCCKIT_INTERNAL_SSI_READING_STATE_H_
#define MVCCKIT_INTERNAL_SSI_READING_STATE_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "mvcckit/conflict.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/ssi_seam.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/held_locks.h"
#include "mvcckit/internal/predicate_locks/partitions.h"
#include "mvcckit/internal/ssi/bounds.h"
#include "mvcckit/internal/ssi/serial_clock.h"
#include "mvcckit/internal/ssi/serial_order.h"
#include "mvcckit/internal/ssi/ssi_shared.h"
#include "mvcckit/internal/ssi/writer_partition.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

// What SSI knows of a transaction's snapshot.
struct SnapshotTimes {
  std::uint64_t early = 0;
  std::uint64_t late = 0;
  SnapshotOrigin origin = {};
};

template <class Key, class Policy, class Lock>
class SessionState;

template <class Key, class Policy, class Lock>
class alignas(kPadding) ReadingState {
 public:
  using Shared = SsiShared<Key, Policy, Lock>;

  ReadingState(Shared& shared, std::uint32_t slot)
      : held_(shared.locks, slot),
        shared_(shared),
        index_(slot),
        me_(&shared.seats[slot].participant) {
    shared.seats[slot].acts_for = me_;
  }
  ReadingState(const ReadingState&) = delete;
  ReadingState& operator=(const ReadingState&) = delete;
  virtual ~ReadingState() = default;

  std::uint64_t epoch() const { return held_.epoch(); }
  bool has_stopped() const { return shared_.has_stopped(); }
  const std::optional<Conflict<Key>>& conflict() const { return conflict_; }
  bool is_unsafe() const { return shared_.clock.is_unsafe(index_); }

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
    // Only a rewound writer can harm a safe transaction, and then its snapshot is stale.
    if (conflict_ || (phase_ == kSafe && xid >= rewound_end_)) return !conflict_;
    if (std::exchange(last_missed_, xid) != xid) {
      recording([&] { precede(xid, relation, key); });
      if (phase_ != kSafe) refuse_if_stopped();
    }
    return !conflict_;
  }

  bool check_safety() {
    check_running("is_safe");
    // The first look may find that it must start over.
    for (int look = 0; look < 2 && phase_ == kReading; ++look) look_for_safety(SIZE_MAX);
    return phase_ == kSafe;
  }

 private:
  friend class SessionState<Key, Policy, Lock>;

  enum Phase { kIdle, kWriting, kReading, kSafe, kValidated };  // kWriting only may write.

  // So that a short transaction does not pay for a long list of sessions.
  static constexpr std::size_t kSlotsPerLook = 32;

  virtual void has_become_safe() {}

  static Link<Key> link_on(RelationId relation, const KeyView<Key>* key, std::size_t level) {
    return {{{},
             {},
             relation,
             key != nullptr ? std::optional<Key>(std::in_place, *key) : std::nullopt,
             {}},
            level,
            FailureCause::kExact};
  }

  void check_running(const char* call) const {
    if (phase_ == kIdle) misuse("%s: the session has no transaction", call);
    if (phase_ == kValidated) misuse("%s: the transaction has validated", call);
  }

  // If `action` throws, a read or a write may be missing from the record, so nothing may commit.
  [[gnu::always_inline]] auto recording(const auto& action) {
    return undo_on_throw(action, [this] { refuse(FailureCause::kException); });
  }

  void refuse(FailureCause cause) {
    conflict_.emplace().cause = cause;
    count_failure();
  }

  // After a look at other transactions, which may have missed one that was left in doubt.
  void refuse_if_stopped() {
    if (!conflict_ && shared_.has_stopped()) refuse(FailureCause::kLeftInDoubt);
  }

  void judge(std::optional<Conflict<Key>>&& found) {
    if (!found) return;
    conflict_ = std::move(found);
    count_failure();
  }

  void count_failure() {
    if (!me_->note_failure()) return;
    const auto cause = static_cast<std::size_t>(conflict_->cause);
    shared_.failures[cause].fetch_add(1, std::memory_order_relaxed);
  }

  [[gnu::noinline]] Granularity lock_tuple_to_read(RelationId relation, const KeyView<Key>& key,
                                                   PageId page) {
    Granularity cover = Granularity::kRelation;
    lock([&](auto& held) { cover = held.lock_tuple(relation, key, page); });
    return cover;
  }

  void precede(std::uint64_t xid, RelationId relation, const KeyView<Key>* key) {
    using enum FailureCause;
    const auto precede_place = [&](const Placement<Key>& placement) {
      judge(me_->precedes(placement, link_on(relation, key, 0)));
    };
    const bool is_imported = times_.origin.kind == SnapshotOrigin::kImported;
    const Trace trace = shared_.writers.of(xid).find(xid, times_.early, [&](const auto& writer) {
      if (phase_ == kSafe || writer.running == me_) return;
      // A census does not take an imported snapshot for a serializable one, so it may have dropped
      // the version of an earlier writer.
      if (is_imported) return precede_place({std::nullopt, 0, 0, nullptr, kStaleSnapshot});
      if (writer.running == nullptr) return precede_place(writer.placement);
      judge(me_->precedes(*writer.running, link_on(relation, key, writer.level)));
    });
    if (trace == Trace::kConcurrent) return shared_.locks.relieve();
    if (trace == Trace::kCommittedBefore || is_imported || xid < times_.origin.first_own_xid) {
      const bool is_stale = trace == Trace::kCommittedBefore || is_imported;
      precede_place({std::nullopt, 0, 0, nullptr, is_stale ? kStaleSnapshot : kInDoubt});
    } else if (trace == Trace::kMaybeSummarised && phase_ != kSafe) {
      // All that is known of a summarised writer is whether some place was before the snapshot.
      precede_place({std::nullopt, times_.early + 1, is_unsafe() ? 0 : kNever, nullptr, kSummary});
    }
  }

  void start_reading(Phase phase, const SnapshotTimes& times) {
    phase_ = phase;
    times_ = times;
    conflict_.reset();
    last_missed_.reset();
    harmless_slots_ = 0;
    rewound_end_ = 0;
    if (times.origin.kind == SnapshotOrigin::kFollower) refuse(FailureCause::kFollower);
    if (phase_ == kReading) look_for_safety(kSlotsPerLook);
  }

  // Only a writer with an older snapshot can be placed before this one. A slot that has none now
  // never will, unless it joins, so all looks together are one pass.
  [[gnu::noinline]] void look_for_safety(std::size_t most) {
    SerialClock<Policy>& clock = shared_.clock;
    if (harmless_slots_ == 0) joins_ = clock.joins();
    const std::size_t slots = clock.slots();
    const std::size_t end = harmless_slots_ + std::min(most, slots - harmless_slots_);
    while (harmless_slots_ < end && !clock.may_mark(harmless_slots_, times_.late)) {
      ++harmless_slots_;
    }
    if (harmless_slots_ < slots || is_unsafe() || conflict_ || shared_.has_stopped()) return;
    if (clock.joins() != joins_) {
      harmless_slots_ = 0;
      return;
    }
    phase_ = kSafe;
    rewound_end_ = shared_.rewound_end.load(std::memory_order_relaxed);
    held_.release({});
    has_become_safe();
  }

  HeldLocks<Key, Policy, Lock> held_;
  Phase phase_ = kIdle;
  bool is_lent_ = false;  // Whether a Worker has it. Its session's lock guards this.
  Shared& shared_;
  std::size_t index_;  // The session's slot, also in a worker.
  Participant<Key, Policy, Lock>* me_;
  SnapshotTimes times_;
  std::size_t harmless_slots_ = 0;
  std::uint64_t joins_ = 0;
  std::uint64_t rewound_end_ = 0;
  std::optional<std::uint64_t> last_missed_;
  std::optional<Conflict<Key>> conflict_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_READING_STATE_H_

// The reads of one transaction, as its session makes them or one of its workers. ssi.h has the
// contracts.

#ifndef MVCCKIT_INTERNAL_SSI_READING_STATE_H_
#define MVCCKIT_INTERNAL_SSI_READING_STATE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "mvcckit/conflict.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/base/ssi_seam.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/held_locks.h"
#include "mvcckit/internal/predicate_locks/target.h"
#include "mvcckit/internal/ssi/bounds.h"
#include "mvcckit/internal/ssi/committed_xids.h"
#include "mvcckit/internal/ssi/serial_order.h"
#include "mvcckit/internal/ssi/ssi_shared.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

// What SSI knows of a transaction's snapshot.
struct SnapshotTimes {
  std::uint64_t early = 0;
  std::uint64_t late = 0;
  SnapshotOrigin origin = {};
  bool is_in_order = false;
  std::uint64_t last_rewound = 0;  // As it was before the snapshot, if a safe transaction will ask.
};

template <class Key, class Policy>
class SessionState;

template <class Key, class Policy>
class alignas(kPadding) ReadingState {
 public:
  using Shared = SsiShared<Key, Policy>;
  using Claim = typename HeldLocks<Key, Policy>::Claim;

  ReadingState(Shared& shared, Claim claim)
      : held_(shared.locks, std::move(claim)), shared_(shared), leader_(held_.seat()) {}
  ReadingState(const ReadingState&) = delete;
  ReadingState& operator=(const ReadingState&) = delete;
  virtual ~ReadingState() = default;

  std::uint64_t epoch() const { return held_.epoch(); }
  bool may_write() const { return phase_ == kWriting; }
  bool has_stopped() const { return shared_.has_stopped(); }
  const std::optional<Conflict<Key>>& conflict() const { return conflict_; }
  bool is_unsafe() const { return shared_.clock.is_unsafe(leader_); }

  [[gnu::always_inline]] Granularity lock_tuple(RelationId relation, const KeyView<Key>& key,
                                                PageId page) {
    if (held_.is_quickly_known_locked(relation)) return Granularity::kRelation;
    if (may_write()) return recording([&] { return held_.lock_tuple(relation, key, page); });
    return lock_tuple_to_read(relation, key, page);
  }

  void lock(auto action) {
    if (phase_ == kSafe) return;
    check_running("a read lock");
    const std::uint64_t before = held_.acquisitions();
    recording([&] { action(held_); });
    if (phase_ == kReading && held_.acquisitions() != before) look_for_safety(kSeatsPerLook);
  }

  [[gnu::noinline]] bool missed(std::uint64_t xid, RelationId relation, const KeyView<Key>* key) {
    check_running("missed");
    if (phase_ == kReading) look_for_safety(kSeatsPerLook);
    if (conflict_ || std::exchange(last_missed_, xid) == xid) return !conflict_;
    // Only a rewound writer can harm a safe transaction, and then its snapshot is stale.
    if (phase_ == kSafe && xid + 1 != times_.last_rewound) return true;
    held_.check_mine();
    recording([&] {
      phase_ == kSafe ? precede({0, 0}, link_on(relation, key, FailureCause::kStaleSnapshot))
                      : find_writer(xid, relation, key);
      if (phase_ != kSafe) check_room();
    });
    if (phase_ != kSafe) refuse_if_stopped();
    return !conflict_;
  }

  [[gnu::noinline]] bool missed_stamp() {
    if (!check_safety() && !conflict_) refuse({.in = {}, .out = {}, .cause = FailureCause::kStamp});
    return !conflict_;
  }

  bool check_safety() {
    check_running("is_safe");
    // The first look may find that it must start over.
    for (int look = 0; look < 2 && phase_ == kReading; ++look) look_for_safety(SIZE_MAX);
    return phase_ == kSafe;
  }

 protected:
  friend class SessionState<Key, Policy>;  // For its workers.

  enum Phase : std::uint8_t { kIdle, kWriting, kReading, kSafe, kValidated };

  // So that a short transaction does not pay for a long list of sessions.
  static constexpr std::size_t kSeatsPerLook = 32;

  virtual void has_become_safe() {}
  virtual void check_room() {}  // Only a session knows what its place must be after.

  static Link<Key> link_on(RelationId relation, const KeyView<Key>* key,
                           FailureCause cause = FailureCause::kExact) {
    return {{{},
             {},
             relation,
             key != nullptr ? std::optional<Key>(std::in_place, *key) : std::nullopt,
             {}},
            cause};
  }

  void check_running(const char* call) const {
    if (phase_ == kIdle) misuse("%s: the session has no transaction", call);
    if (phase_ == kValidated) misuse("%s: the transaction has validated", call);
  }

  // If `action` throws, a read or a write may be missing from the record, so nothing may commit.
  [[gnu::always_inline]] auto recording(const auto& action) {
    return undo_on_throw(
        action, [this] { refuse({.in = {}, .out = {}, .cause = FailureCause::kException}); });
  }

  [[gnu::noinline]] void refuse(Conflict<Key>&& conflict) {
    const FailureCause cause = conflict.cause;
    leader_ == held_.seat() ? count(cause) : shared_.clock.mark_unsafe(leader_);
    conflict_.emplace().cause = cause;  // In case the key's move throws.
    if (cause < FailureCause::kException) conflict_ = std::move(conflict);
  }

  void count(FailureCause cause) {
    if (!std::exchange(is_counted_, true))
      shared_.seldom->failures[static_cast<std::size_t>(cause)].add(1);
  }

  // After a look at other transactions, which may have missed one that was left in doubt.
  void refuse_if_stopped() {
    if (!conflict_ && shared_.has_stopped())
      refuse({.in = {}, .out = {}, .cause = FailureCause::kLeftInDoubt});
  }

  [[gnu::noinline]] Granularity lock_tuple_to_read(RelationId relation, const KeyView<Key>& key,
                                                   PageId page) {
    Granularity cover = Granularity::kRelation;
    lock([&](auto& held) { cover = held.lock_tuple(relation, key, page); });
    return cover;
  }

  void find_writer(std::uint64_t xid, RelationId relation, const KeyView<Key>* key) {
    using enum FailureCause;
    const auto link = [&](FailureCause cause, std::optional<std::uint64_t> writer = std::nullopt) {
      Link<Key> found = link_on(relation, key, cause);
      found.dependency.reader = name_;
      found.dependency.writer = writer;
      return found;
    };
    // A census does not take an imported snapshot for a serializable one, so it may have dropped
    // the version of an earlier writer.
    const bool is_imported = times_.origin.kind == SnapshotOrigin::kImported;
    bool is_found = false;  // Perhaps by another xid's entry, or by a mark.
    bool is_held = false;   // Surely.
    bool is_summarised = false;
    const auto meet = [&](const Trace& trace, const Target& /*target*/) {
      is_held |= trace.holder && trace.has_detail && trace.detail == xid &&
                 (!is_imported || trace.holder->seat == leader_);
      if (trace.holder && trace.holder->seat == leader_) {
        is_found = true;
      } else if (is_imported) {
        return;
      } else if (trace.holder) {
        const std::uint32_t seat = trace.holder->seat;
        const auto its_link = [&](FailureCause cause) {
          return link(trace.has_detail ? cause : kSummary, shared_.order[seat].name.get());
        };
        const auto explain = [&] { shared_.notes[seat].in.write(xid, its_link(kExact)); };
        const auto placement =
            shared_.order.miss(*trace.holder, times_.late, [&] { held_.lock_miss(xid); }, explain);
        if (placement && tightens(*placement)) precede(*placement, its_link(cause_of(*placement)));
        is_found = true;
      } else if (trace.has_detail && !shared_.locks.buckets().has_lapped(times_.early)) {
        const Placement placement = Placement::unpack(trace.detail, trace.time);
        if (tightens(placement)) precede(placement, link(cause_of(placement)));
        is_found = true;
      } else {
        is_summarised = true;
      }
    };
    shared_.locks.find(Target::of(Target::kXid, 0, xid), times_.early, meet);
    shared_.locks.find(Target::of(Target::kAllXids, RelationId{}), times_.early, meet);

    if (follows_into_safety()) return;
    using Committed = CommittedXids<Policy>;
    const auto has_committed = [&] { return shared_.committed.has(xid); };
    if (!is_held && (is_imported || (xid < times_.origin.first_own_xid &&
                                     !(is_found && has_committed() == Committed::kYes)))) {
      precede({0, 0}, link(is_imported ? kStaleSnapshot : kInDoubt));
    } else if (is_summarised) {
      // All that is known of such a writer is whether some place was before the snapshot.
      precede({times_.early + 1, is_unsafe() ? 0 : kNever}, link(kSummary));
    } else if (!is_found) {
      const auto answer = has_committed();
      if (answer == Committed::kYes || (answer == Committed::kForgotten && !times_.is_in_order))
        precede({0, 0}, link(kStaleSnapshot));
    }
  }

  // A worker's session may have become safe first, and has then let the writers' entries go.
  bool follows_into_safety() {
    if (phase_ != kReading || !shared_.clock.has_left(leader_)) return false;
    conflict_.reset();
    become_safe();
    return true;
  }

  // Only a recovered transaction is placed before everything.
  static FailureCause cause_of(const Placement& writer) {
    return writer.rewound_to == 0 ? FailureCause::kInDoubt : FailureCause::kExact;
  }

  bool tightens(const Placement& writer) const {
    return writer.bound_for(times_.late) < before_.time;
  }

  void precede(const Placement& writer, Link<Key>&& link) {
    if (!tightens(writer)) return;
    before_ = {writer.bound_for(times_.late), std::move(link)};
    if (before_.time == 0) refuse_at_snapshot();
  }

  // A writer that it has missed is placed before its snapshot.
  void refuse_at_snapshot() {
    const Link<Key> link = before_.link.value_or(Link<Key>());
    refuse({link.dependency, std::nullopt, link.cause});
  }

  [[gnu::always_inline]] void start_reading(std::uint64_t name, Phase phase,
                                            const SnapshotTimes& times) {
    name_ = name;
    phase_ = phase;
    times_ = times;
    conflict_.reset();
    is_counted_ = false;
    before_.time = kNever;
    last_missed_.reset();
    harmless_seats_ = 0;
    if (times.origin.kind == SnapshotOrigin::kFollower)
      refuse({.in = {}, .out = {}, .cause = FailureCause::kFollower});
    if (phase_ == kReading) look_for_safety(kSeatsPerLook);
  }

  // Only a writer with an older snapshot can be placed before this one. A seat that has none now
  // never will, unless it joins, so all looks together are one pass.
  [[gnu::noinline]] void look_for_safety(std::size_t most) {
    SerialClock<Policy>& clock = shared_.clock;
    if (harmless_seats_ == 0) joins_ = clock.joins();
    const std::uint32_t seats = shared_.locks.seats().in_use();
    const std::size_t end = harmless_seats_ + std::min<std::size_t>(most, seats - harmless_seats_);
    while (harmless_seats_ < end && !clock.may_precede(harmless_seats_, times_.late))
      ++harmless_seats_;
    if (harmless_seats_ < seats || is_unsafe() || conflict_ || shared_.has_stopped()) return;
    clock.joins() == joins_ ? become_safe() : void(harmless_seats_ = 0);
  }

  void become_safe() {
    held_.check_mine();
    phase_ = kSafe;
    held_.release(0, 0);
    has_become_safe();
  }

  HeldLocks<Key, Policy> held_;
  Phase phase_ = kIdle;
  bool is_counted_ = false;  // Whether its refusal is in the counters.
  Shared& shared_;
  std::uint32_t leader_;  // The session's seat, also in a worker.
  std::uint32_t harmless_seats_ = 0;
  std::uint64_t name_ = 0;
  SnapshotTimes times_;
  std::uint64_t joins_ = 0;
  std::optional<std::uint64_t> last_missed_;
  Bound<Key> before_;  // What its place must be before.
  std::optional<Conflict<Key>> conflict_;
  OrderedWord<Policy> is_lent_;  // Whether a Worker has it.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_READING_STATE_H_

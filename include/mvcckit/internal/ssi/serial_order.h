// Gives each transaction a place in a serial order, in SerialClock's time, or finds that it has
// none.
//
// A place is after the transaction's snapshot and no later than its `finish`, which satisfies every
// dependency on what it saw or overwrote. That leaves those from a reader to a writer that it did
// not see. A transaction that only reads is placed at its snapshot. A writer is placed at its
// `finish`, unless it is rewound to just before a validated writer that it did not see.
//
// While neither end of a dependency has a place, it is an edge in both. After that it is only a
// bound on the other's place, so a committed transaction is a few numbers.
// docs/design/correctness.md has the argument.
//
// Each transaction has a lock of its own, and an edge changes only under both of its ends' locks.
// `commit`, `roll_back` and `abort` need no memory. After any other member has thrown, the
// transaction must abort.

#ifndef MVCCKIT_INTERNAL_SSI_SERIAL_ORDER_H_
#define MVCCKIT_INTERNAL_SSI_SERIAL_ORDER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "mvcckit/conflict.h"
#include "mvcckit/internal/predicate_locks/budget.h"
#include "mvcckit/internal/predicate_locks/multi_guard.h"
#include "mvcckit/internal/predicate_locks/partitions.h"
#include "mvcckit/internal/ssi/bounds.h"
#include "mvcckit/internal/ssi/serial_clock.h"

namespace mvcckit::internal {

// One transaction at a time. An argument's transaction must not be able to begin anew during the
// call.
template <class Key, class Policy, class Lock>
class Participant {
  using Refusal = std::optional<Conflict<Key>>;

 public:
  Participant(SerialClock<Policy>& clock, Budget<Policy>& budget)
      : clock_(clock), account_(budget) {}

  // Nobody else can reach it yet.
  void begin(std::uint64_t name, std::uint64_t early, std::uint64_t late, bool read_only) {
    phase_ = Phase::kRunning;
    has_failed_ = false;
    early_ = early;
    late_ = late;
    latest_ = read_only ? late + 1 : kNever;
    placement_ = {name};
    after_.clear();
    before_.time = kNever;
    too_early_ = nullptr;
  }

  // The next four record a dependency, and fill in its names. They return why this transaction
  // cannot commit, if that is now certain.

  Refusal follows(Participant& reader, Link<Key> link) {
    const MultiGuard<Lock> guard(lock_, reader.lock_);
    connect(reader, *this, std::move(link));
    return conflict();
  }

  // The reader has committed, and its place is before `latest`.
  Refusal follows(std::uint64_t latest, Link<Key> link) {
    const std::lock_guard guard(lock_);
    link.dependency.writer = placement_.name;
    must_follow(latest, link.level, link);
    return conflict();
  }

  Refusal precedes(Participant& writer, Link<Key> link) {
    const MultiGuard<Lock> guard(lock_, writer.lock_);
    connect(*this, writer, std::move(link));
    return conflict();
  }

  Refusal precedes(const Placement<Key>& writer, Link<Key> link) {
    const std::lock_guard guard(lock_);
    link.dependency.reader = placement_.name;
    link.dependency.writer = writer.name;
    must_precede(writer, link);
    return conflict();
  }

  // True only the first time in a transaction.
  bool note_failure() {
    const std::lock_guard guard(lock_);
    return !std::exchange(has_failed_, true);
  }

  // Before its xid with this index, from the second on.
  void open_level(std::size_t level) {
    const std::lock_guard guard(lock_);
    after_.open_level(level);
  }

  // Forgets the readers of what it wrote at `level` and above. Nobody can find those xids any more.
  void roll_back(std::size_t level) {
    for (Participant* reader = nullptr; (reader = next_reader(reader, level)) != nullptr;) {
      const MultiGuard<Lock> guard(lock_, reader->lock_);
      const auto edge = readers_.find(reader);
      if (edge != readers_.end() && edge->second->level >= level) disconnect(*reader, *this);
    }
    // Last, since a reader that commits meanwhile turns its edge into a bound.
    const std::lock_guard guard(lock_);
    after_.roll_back(level);
  }

  // Takes a place, or returns why there is none.
  Refusal validate(bool writes) {
    Refusal found;
    with_neighbours([&] {
      // Under the locks, so that whoever has relied on a reader's place began before this tick.
      const std::uint64_t tick = writes ? clock_.tick() : 0;
      for (const auto& [reader, link] : readers_) {
        if (reader->phase_ == Phase::kValidated) {
          must_follow(std::min(reader->latest_, tick), link->level, link);
        }
      }
      if (!has_room()) [[unlikely]] {
        found = conflict();
        return;
      }
      phase_ = Phase::kValidated;
      writes ? place_writer(tick) : void(latest_ = late_ + 1);
      while (!readers_.empty()) settle_reader(tick);
      while (latest_ != kNever && !writers_.empty()) settle_writer(*writers_.begin()->first);
    });
    return found;
  }

  // For a validated writer that may have been rewound before a restart.
  void place_before_everything() {
    const std::lock_guard guard(lock_);
    placement_ = {placement_.name, 0, 0, nullptr, FailureCause::kInDoubt};
    latest_ = 1;
  }

  // The `finish` was before `tick`. Returns a time that the place is before.
  std::uint64_t commit(std::uint64_t tick) {
    leave_neighbours([&] { latest_ = std::min(latest_, tick); });
    return latest_;
  }

  // Final after `commit`.
  const Placement<Key>& placement() const { return placement_; }

  void abort() {
    leave_neighbours([&] { phase_ = Phase::kAborted; });
  }

  void add_to(LockCounters& counters) {
    const std::lock_guard guard(lock_);
    counters.bytes_in_use += edge_bytes_;
  }

 private:
  enum class Phase { kRunning, kValidated, kAborted };
  using Edges = std::map<Participant*, SharedLink<Key>>;

  static void connect(Participant& reader, Participant& writer, Link<Key> link) {
    if (reader.phase_ == Phase::kAborted || writer.phase_ == Phase::kAborted) return;
    link.dependency.reader = reader.placement_.name;
    link.dependency.writer = writer.placement_.name;
    if (writer.phase_ == Phase::kValidated) return reader.must_precede(writer.placement_, link);
    if (reader.latest_ != kNever) return writer.must_follow(reader.latest_, link.level, link);

    const auto edge = reader.writers_.find(&writer);
    if (edge != reader.writers_.end()) {
      // The edge keeps the link that a rollback spares longest, and of those the most certain.
      const Link<Key>& old = *edge->second;
      if (std::pair(link.level, link.cause) >= std::pair(old.level, old.cause)) return;
      const SharedLink<Key> better = shared(link);
      reader.charge(reader.bytes_of(*better) - reader.bytes_of(old));
      edge->second = writer.readers_.at(&reader) = better;
    } else if (reader.account_.budget().allows_more_than(std::min(reader.edges(), writer.edges()) *
                                                         reader.bytes_of(link))) {
      Edges back{{&reader, shared(link)}};
      reader.writers_.emplace(&writer, back.begin()->second);
      reader.charge(reader.bytes_of(*back.begin()->second));
      writer.readers_.merge(back);
    } else {
      link.rests_on(FailureCause::kSummary);
      writer.must_follow(reader.take_deadline(link), link.level, link);
    }
  }

  static void disconnect(Participant& reader, Participant& writer) {
    const auto edge = reader.writers_.extract(&writer);
    writer.readers_.erase(&reader);
    reader.charge(0 - reader.bytes_of(*edge.mapped()));
  }

  // In place of an edge: returns a time that this reader's place will be before. It keeps an
  // earlier deadline, so among transactions that only deadlines confine, the last to take one fits.
  std::uint64_t take_deadline(const Link<Key>& link) {
    if (phase_ == Phase::kValidated) {
      const SharedLink<Key> reason = shared(link);
      const std::uint64_t tick = clock_.tick();
      rewind(tick - 1, tick, reason);
      return tick;
    }
    if (before_.time == kNever) {
      before_ = {clock_.tick(), shared(link)};
      before_cause_ = link.cause;
    }
    return std::max(before_.time, late_ + 1);
  }

  std::size_t edges() const { return readers_.size() + writers_.size(); }

  std::size_t bytes_of(const Link<Key>& link) const {
    return 2 * kNodeBytes<Edges> + link.bytes(account_.budget().bytes_per_key());
  }

  void charge(std::size_t change) { account_.set(edge_bytes_ += change); }

  void must_follow(std::uint64_t time, std::size_t level, const auto& link) {
    if (time > early_) after_.raise(time, level, link);
  }

  void must_precede(const Placement<Key>& writer, const auto& link) {
    if (writer.earliest < before_.time) {
      before_ = {writer.earliest, shared(link)};
      before_cause_ = writer.cause;
    }
    // The snapshot is before the writer's `finish`, but may not be before an earlier place.
    if (writer.rewound_to <= late_ && too_early_ == nullptr) {
      too_early_ = shared(link);
      too_early_by_ = writer.rewound_by;
      too_early_cause_ = writer.cause;
    }
  }

  bool has_room() const { return after_.now().time < before_.time && too_early_ == nullptr; }

  Refusal conflict() const {
    if (has_room()) return std::nullopt;
    if (too_early_ != nullptr) {
      return Conflict<Key>{too_early_->dependency,
                           too_early_by_ ? std::optional(too_early_by_->dependency) : std::nullopt,
                           std::max(too_early_->cause, too_early_cause_)};
    }
    const Link<Key>& in = *after_.now().link;
    return Conflict<Key>{in.dependency, before_.link->dependency,
                         std::max({in.cause, before_.link->cause, before_cause_})};
  }

  // As late as it can be, which leaves the most room for those who do not see it.
  void place_writer(std::uint64_t tick) {
    if (before_.time == kNever) [[likely]] {
      placement_.earliest = tick;
      return;
    }
    // Just before that bound, or at the snapshot if a writer validated before it and finished
    // after.
    placement_.earliest = std::max(before_.time - 1, early_);
    placement_.cause = before_cause_;
    rewind(placement_.earliest, std::max(before_.time, late_ + 1), before_.link);
  }

  void rewind(std::uint64_t to, std::uint64_t latest, const SharedLink<Key>& link) {
    placement_.rewound_to = to;
    placement_.rewound_by = link;
    placement_.cause = std::max(placement_.cause, link->cause);
    latest_ = latest;
  }

  void settle_reader(std::uint64_t tick) {
    const auto& [reader, link] = *readers_.begin();
    if (reader->phase_ == Phase::kRunning) {
      reader->must_precede(placement_, link);
    } else if (reader->latest_ == kNever) {
      // It validated first but may finish second, so it can no longer wait for its `finish`.
      reader->rewind(tick - 1, tick, link);
    }
    disconnect(*reader, *this);
  }

  void settle_writer(Participant& writer) {
    const SharedLink<Key>& link = writers_.at(&writer);
    if (phase_ == Phase::kValidated) writer.must_follow(latest_, link->level, link);
    disconnect(*this, writer);
  }

  // Runs `end`, after which no edge is added, and then removes the edges one at a time. A neighbour
  // that validates meanwhile draws the same bound from an edge that is left.
  void leave_neighbours(auto end) {
    std::unique_lock own(lock_);
    end();
    after_.clear();  // It has memory for each savepoint.
    Participant* other = any_neighbour();
    own.unlock();
    while (other != nullptr) {
      const MultiGuard<Lock> guard(lock_, other->lock_);
      if (writers_.contains(other)) settle_writer(*other);
      if (readers_.contains(other)) disconnect(*other, *this);
      other = any_neighbour();
    }
  }

  Participant* any_neighbour() const {
    const Edges& edges = writers_.empty() ? readers_ : writers_;
    return edges.empty() ? nullptr : edges.begin()->first;
  }

  // The first after `last` whose edge is from `level` or above.
  Participant* next_reader(Participant* last, std::size_t level) {
    const std::lock_guard guard(lock_);
    const auto edge = std::find_if(readers_.upper_bound(last), readers_.end(),
                                   [=](const auto& each) { return each.second->level >= level; });
    return edge == readers_.end() ? nullptr : edge->first;
  }

  // Runs `action` under this lock and that of each transaction with an edge to this one.
  void with_neighbours(auto action) {
    if (const std::lock_guard guard(lock_); edges() == 0) return action();
    with_neighbours_slowly(action);
  }

  [[gnu::noinline]] void with_neighbours_slowly(auto action) {
    // The list only grows, so there are at most as many rounds as sessions.
    for (typename MultiGuard<Lock>::Locks locks = {&lock_};;) {
      const MultiGuard<Lock> guard(locks);
      const std::size_t held = locks.size();
      for (const Edges* edges : {&readers_, &writers_}) {
        for (const auto& [other, link] : *edges) {
          if (!guard.holds(other->lock_)) locks.push_back(&other->lock_);
        }
      }
      if (locks.size() == held) return action();
    }
  }

  Lock lock_;
  Phase phase_ = Phase::kAborted;
  bool has_failed_ = false;
  std::uint64_t early_ = 0;
  std::uint64_t late_ = 0;
  std::uint64_t latest_ = kNever;  // Its place is before this.
  Placement<Key> placement_;
  Edges readers_;  // Those that must come before it.
  Edges writers_;  // Those that must come after it, and are still running.
  LowerBound<Key> after_;
  Bound<Key> before_;
  SharedLink<Key> too_early_;     // A writer that it must precede is before its snapshot.
  SharedLink<Key> too_early_by_;  // Why that writer is there.
  FailureCause before_cause_{};   // What the places of those two writers rest on.
  FailureCause too_early_cause_{};
  SerialClock<Policy>& clock_;
  std::size_t edge_bytes_ = 0;  // Of `writers_`.
  Account<Policy> account_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_SERIAL_ORDER_H_

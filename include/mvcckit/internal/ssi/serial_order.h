// Gives each transaction a place in a serial order, in SerialClock's time, or finds that it has
// none.
//
// A place is after the transaction's snapshot and no later than its `finish`, which satisfies every
// dependency on what it saw or overwrote. That leaves those from a reader to a writer that it did
// not see. A transaction that only reads is placed at its snapshot. A writer is placed at its
// `finish`, unless it is rewound to just before a validated writer that it did not see.
//
// While neither end of a dependency has a place, it is an edge in both. After that it is only a
// bound on the other's place, so a committed transaction is a few numbers. docs/correctness.md has
// the argument.
//
// Each transaction has a lock of its own, and an edge changes only under both of its ends' locks.
// A dependency is allocated once and then shared, so `commit` and `abort` need no memory. After any
// other member has thrown, the transaction must abort.

#ifndef MVCCKIT_INTERNAL_SSI_SERIAL_ORDER_H_
#define MVCCKIT_INTERNAL_SSI_SERIAL_ORDER_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "mvcckit/conflict.h"
#include "mvcckit/internal/base/padding.h"
#include "mvcckit/internal/predicate_locks/partitions.h"
#include "mvcckit/internal/ssi/serial_clock.h"

namespace mvcckit::internal {

// What a validated writer means to those who do not see it.
template <class Key>
struct Placement {
  std::optional<std::uint64_t> name;
  std::uint64_t earliest = 0;  // Its place is after this.
  // Unless it is kNever, the place may be as early as this, although the `finish` is later.
  std::uint64_t rewound_to = kNever;
  std::shared_ptr<const Dependency<Key>> rewound_by;
};

// One transaction at a time. Each member is for the thread that runs it. An argument's transaction
// must not be able to begin anew during the call.
template <class Key, class Lock>
class alignas(kPadding) Participant {
 public:
  // Nobody else can reach it yet.
  void begin(std::uint64_t name, std::uint64_t early, std::uint64_t late, bool read_only) {
    phase_ = Phase::kRunning;
    early_ = early;
    late_ = late;
    latest_ = read_only ? late + 1 : kNever;
    placement_ = {name, 0, kNever, nullptr};
    after_.time = 0;
    before_.time = kNever;
    too_early_ = nullptr;
  }

  // The next four record a dependency, and fill in its names. They return why this transaction
  // cannot commit, if that is now certain.

  std::optional<Conflict<Key>> follows(Participant& reader, Dependency<Key> dependency) {
    const MultiGuard<Lock> guard({&lock_, &reader.lock_});
    link(reader, *this, std::move(dependency));
    return conflict();
  }

  // The reader has committed, and its place is before `latest`.
  std::optional<Conflict<Key>> follows(std::uint64_t latest, Dependency<Key> dependency) {
    const std::lock_guard guard(lock_);
    dependency.writer = placement_.name;
    must_follow(latest, dependency);
    return conflict();
  }

  std::optional<Conflict<Key>> precedes(Participant& writer, Dependency<Key> dependency) {
    const MultiGuard<Lock> guard({&lock_, &writer.lock_});
    link(*this, writer, std::move(dependency));
    return conflict();
  }

  std::optional<Conflict<Key>> precedes(const Placement<Key>& writer, Dependency<Key> dependency) {
    const std::lock_guard guard(lock_);
    dependency.reader = placement_.name;
    dependency.writer = writer.name;
    must_precede(writer, dependency);
    return conflict();
  }

  // Takes a place, or returns why there is none.
  std::optional<Conflict<Key>> validate(bool writes, auto& clock) {
    std::optional<Conflict<Key>> found;
    with_neighbours([&] {
      // Under the locks, so that whoever has relied on a reader's place began before this tick.
      const std::uint64_t tick = writes ? clock.tick() : 0;
      for (const auto& [reader, dependency] : readers_) {
        if (reader->phase_ == Phase::kValidated) {
          must_follow(std::min(reader->latest_, tick), dependency);
        }
      }
      if (!has_room()) [[unlikely]] {
        found = conflict();
        return;
      }
      phase_ = Phase::kValidated;
      writes ? place_writer(tick) : void(latest_ = late_ + 1);
      settle_readers(tick);
      if (latest_ != kNever) settle_writers();
    });
    return found;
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

 private:
  enum class Phase { kRunning, kValidated, kAborted };
  using Cause = std::shared_ptr<const Dependency<Key>>;
  using Edges = std::map<Participant*, Cause>;

  struct Bound {
    std::uint64_t time = 0;
    Cause cause;
  };

  static Cause shared(const Cause& cause) { return cause; }
  static Cause shared(const Dependency<Key>& cause) {
    return std::make_shared<const Dependency<Key>>(cause);
  }

  static void link(Participant& reader, Participant& writer, Dependency<Key> dependency) {
    if (reader.phase_ == Phase::kAborted || writer.phase_ == Phase::kAborted) return;
    dependency.reader = reader.placement_.name;
    dependency.writer = writer.placement_.name;
    if (writer.phase_ == Phase::kValidated) {
      reader.must_precede(writer.placement_, dependency);
    } else if (reader.latest_ != kNever) {
      writer.must_follow(reader.latest_, dependency);
    } else if (!reader.writers_.contains(&writer)) {
      Edges back{{&reader, shared(dependency)}};
      reader.writers_.emplace(&writer, back.begin()->second);
      writer.readers_.merge(back);
    }
  }

  void must_follow(std::uint64_t time, const auto& cause) {
    if (time > std::max(after_.time, early_)) after_ = {time, shared(cause)};
  }

  void must_precede(const Placement<Key>& writer, const auto& cause) {
    if (writer.earliest < before_.time) before_ = {writer.earliest, shared(cause)};
    // The snapshot is before the writer's `finish`, but may not be before an earlier place.
    if (writer.rewound_to <= late_ && too_early_ == nullptr) {
      too_early_ = shared(cause);
      too_early_by_ = writer.rewound_by;
    }
  }

  bool has_room() const { return after_.time < before_.time && too_early_ == nullptr; }

  std::optional<Conflict<Key>> conflict() const {
    if (has_room()) return std::nullopt;
    if (too_early_ == nullptr) return Conflict<Key>{*after_.cause, *before_.cause};
    return Conflict<Key>{*too_early_, too_early_by_ ? std::optional(*too_early_by_) : std::nullopt};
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
    rewind(placement_.earliest, std::max(before_.time, late_ + 1), before_.cause);
  }

  void rewind(std::uint64_t to, std::uint64_t latest, const Cause& cause) {
    placement_.rewound_to = to;
    placement_.rewound_by = cause;
    latest_ = latest;
  }

  void settle_readers(std::uint64_t tick) {
    if (readers_.empty()) return;
    for (const auto& [reader, dependency] : readers_) {
      if (reader->phase_ == Phase::kRunning) {
        reader->must_precede(placement_, dependency);
      } else if (reader->latest_ == kNever) {
        // It validated first but may finish second, so it can no longer wait for its `finish`.
        reader->rewind(tick - 1, tick, dependency);
      }
      reader->writers_.erase(this);
    }
    readers_.clear();
  }

  void settle_writers() {
    if (writers_.empty()) return;
    for (const auto& [writer, dependency] : writers_) {
      writer->must_follow(latest_, dependency);
      writer->readers_.erase(this);
    }
    writers_.clear();
  }

  // Runs `end`, after which no edge is added, and then removes the edges one at a time. A neighbour
  // that validates meanwhile draws the same bound from an edge that is left.
  void leave_neighbours(auto end) {
    std::unique_lock own(lock_);
    end();
    Participant* other = any_neighbour();
    own.unlock();
    while (other != nullptr) {
      const MultiGuard<Lock> guard({&lock_, &other->lock_});
      if (const auto edge = writers_.extract(other)) {
        if (phase_ == Phase::kValidated) other->must_follow(latest_, edge.mapped());
        other->readers_.erase(this);
      }
      if (readers_.erase(other) != 0) other->writers_.erase(this);
      other = any_neighbour();
    }
  }

  Participant* any_neighbour() const {
    const Edges& edges = writers_.empty() ? readers_ : writers_;
    return edges.empty() ? nullptr : edges.begin()->first;
  }

  // Runs `action` under this lock and that of each transaction with an edge to this one.
  void with_neighbours(auto action) {
    if (const std::lock_guard guard(lock_); readers_.empty() && writers_.empty()) return action();
    with_neighbours_slowly(action);
  }

  [[gnu::noinline]] void with_neighbours_slowly(auto action) {
    // The list only grows, so there are at most as many rounds as sessions.
    for (typename MultiGuard<Lock>::Locks locks = {&lock_};;) {
      const MultiGuard<Lock> guard(locks);
      const std::size_t held = locks.size();
      for (const Edges* edges : {&readers_, &writers_}) {
        for (const auto& [other, dependency] : *edges) {
          if (!guard.holds(other->lock_)) locks.push_back(&other->lock_);
        }
      }
      if (locks.size() == held) return action();
    }
  }

  Lock lock_;
  Phase phase_ = Phase::kAborted;
  std::uint64_t early_ = 0;
  std::uint64_t late_ = 0;
  std::uint64_t latest_ = kNever;  // Its place is before this.
  Placement<Key> placement_;
  Edges readers_;  // Those that must come before it.
  Edges writers_;  // Those that must come after it, and are still running.
  Bound after_;
  Bound before_;
  Cause too_early_;     // A writer that it must precede is before its snapshot.
  Cause too_early_by_;  // Why that writer is, unless it has been summarised.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_SERIAL_ORDER_H_

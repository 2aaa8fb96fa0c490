// Gives each transaction a place in a serial order, in SerialClock's time. Every member is
// lock-free.
//
// A place is after the transaction's snapshot and no later than its `finish`, which satisfies every
// dependency on what it saw or overwrote. That leaves those from a reader to a writer that it did
// not see. A transaction that only reads is placed at its snapshot. A writer is placed at its
// `finish`, unless it is rewound to just before a validated writer that it did not see.
//
// A dependency is stored nowhere but in the reader's lock. A writer that validates finds its
// readers by their locks, and *confines* each with one compare-exchange on that reader's Standing.
// docs/design/ssi.md has the argument.

#ifndef MVCCKIT_INTERNAL_SSI_SERIAL_ORDER_H_
#define MVCCKIT_INTERNAL_SSI_SERIAL_ORDER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/seats.h"
#include "mvcckit/internal/predicate_locks/target.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/ssi/serial_clock.h"

namespace mvcckit::internal {

// What a validated writer means to those who do not see it.
struct Placement {
  // The time that the place of such a reader must be before, or zero if there can be no such place.
  // A snapshot is before the writer's `finish`, but may not be before an earlier place.
  std::uint64_t bound_for(std::uint64_t late) const { return rewound_to <= late ? 0 : earliest; }

  // As two distances back from the time of the commit. One that is too long becomes the longest.
  std::uint64_t pack(std::uint64_t time) const {
    const auto back = [=](std::uint64_t to) {
      return std::clamp<std::uint64_t>(time - std::min(to, time), 1, UINT32_MAX);
    };
    return back(earliest) << 32 | (rewound_to == kNever ? 0 : back(rewound_to));
  }
  static Placement unpack(std::uint64_t word, std::uint64_t time) {
    const auto back = [=](std::uint64_t by) {
      return by == UINT32_MAX || by > time ? 1 : time - by;
    };
    return {back(word >> 32), (word & UINT32_MAX) == 0 ? kNever : back(word & UINT32_MAX)};
  }

  std::uint64_t earliest = 0;  // Its place is after this.
  // Unless it is kNever, the place may be as early as this, although the `finish` is later.
  std::uint64_t rewound_to = kNever;
};

// How far a transaction has come, and one time. It fits in a word.
struct Standing {
  enum Stage : std::uint8_t {
    // Its place must be before `time`. If that is zero, it cannot commit.
    kRunning,
    kMissed,      // Somebody has locked one of its xids.
    kValidating,  // It has published its `earliest`, and searches for its readers.

    kValidated,  // Its place is its `finish`. Any other place must be from `time` on.

    // Its place is before `time`.
    kRewound,    // To its `earliest`.
    kPinned,     // To just before `time`, unless its `finish` is earlier.
    kCommitted,  // At its `finish`.
  };

  // A bound from this on is none. Each transaction of a seat starts with another.
  static constexpr std::uint64_t kUnbounded = std::uint64_t{1} << 60;

  static Standing of(std::uint64_t word) { return {static_cast<Stage>(word & 7), word >> 3}; }
  std::uint64_t word() const { return time << 3 | stage; }

  bool is_bounded() const { return time < kUnbounded; }

  // From kValidating on.
  Placement placement(std::uint64_t earliest) const {
    const bool is_rewound = stage == kRewound || (stage == kValidating && is_bounded());
    return {earliest, stage == kPinned ? time - 1 : is_rewound ? earliest : kNever};
  }

  Stage stage;
  std::uint64_t time;
};

template <class Policy>
class SerialOrder {
  using Word = OrderedWord<Policy>;
  using enum Standing::Stage;

 public:
  struct alignas(kPadding) Seat {
    Word standing;
    Word earliest;
    Word name;
    Word leader;     // For a worker's seat, one more than its session's.
    Word first_xid;  // Once it has validated, one more than that, or zero.
    Word ticket;     // While it has exported its start; see SessionState.
  };

  SerialOrder(Region& region, std::size_t count, const Seats<Policy>& seats,
              SerialClock<Policy>& clock)
      : order_(region.place<Seat>(count)), seats_(seats), clock_(clock) {}

  Seat& operator[](std::uint32_t seat) const { return order_[seat]; }

  // The seat of the session for which a holder reads.
  std::uint32_t leader_of(std::uint32_t seat) const {
    const std::uint64_t leader = order_[seat].leader.get();
    return leader != 0 ? static_cast<std::uint32_t>(leader - 1) : seat;
  }

  // The next three do nothing, or nothing wrong, if the holder ends meanwhile. The search that
  // found it then goes on to its remnant.

  // A reader with that `late` has missed `writer`. Returns the writer's placement, if it has one.
  // Otherwise the writer will find the lock that `lock_xid()` takes. The first to tell the writer
  // so calls `explain()`.
  std::optional<Placement> miss(const Holder& writer, std::uint64_t late, const auto& lock_xid,
                                const auto& explain) {
    Seat& seat = order_[writer.seat];
    if (Standing::of(seat.standing.get()).stage < kValidated) lock_xid();
    for (std::uint64_t word = seat.standing.get();;) {
      const Standing standing = Standing::of(word);
      const std::uint64_t earliest = seat.earliest.get();
      if (!seats_.is_live(writer) || standing.time == 0 || standing.stage == kMissed)
        return std::nullopt;
      if (standing.stage == kRunning) {
        explain();
        if (seat.standing.change(word, Standing{kMissed, standing.time}.word()))
          return std::nullopt;
      } else if (standing.stage != kValidated || standing.time > late ||
                 seat.standing.change(word, Standing{kValidated, late + 1}.word())) {
        return standing.placement(earliest);
      }
    }
  }

  // Returns a time that a writer must be after to follow `reader`, or zero if the reader has no
  // place yet. With `would_pin`, a reader that waits for its `finish` counts as `confine` would
  // place it.
  std::uint64_t end_of(const Holder& reader, bool would_pin) const {
    const Standing standing = Standing::of(order_[leader_of(reader.seat)].standing.get());
    if (!seats_.is_live(reader) || standing.stage < (would_pin ? kValidated : kRewound)) return 0;
    return standing.stage == kValidated ? pinned(standing).time : standing.time;
  }

  // Puts `reader` before a writer that is validating, and returns as `end_of` does. Before it
  // lowers the bound of a reader that runs, it calls explain(its leader's seat, the bound).
  std::uint64_t confine(const Holder& reader, const Placement& writer, const auto& explain) {
    const std::uint32_t leader = leader_of(reader.seat);
    Word& its = order_[leader].standing;
    for (std::uint64_t word = its.get();;) {
      const Standing standing = Standing::of(word);
      const std::uint64_t bound = writer.bound_for(clock_.late(leader));
      if (!seats_.is_live(reader)) return 0;
      if (standing.stage > kValidated) return standing.time;
      if (standing.stage == kValidated) {
        // It validated first but may finish second, so it can no longer wait for its `finish`.
        if (const Standing pin = pinned(standing); its.change(word, pin.word())) return pin.time;
        continue;
      }
      if (standing.time <= bound) return 0;
      explain(leader, bound);
      if (its.change(word, Standing{standing.stage, bound}.word())) return 0;
    }
  }

  struct Outcome {
    std::uint64_t latest;  // Its place is before this.
    Placement placement;
  };

  // For a validated writer whose `finish` was before `time`. No pin comes after this.
  Outcome commit(std::uint32_t index, std::uint64_t time) {
    Seat& seat = order_[index];
    std::uint64_t word = seat.standing.get();
    while (Standing::of(word).stage == kValidated &&
           !seat.standing.change(word, Standing{kCommitted, time}.word())) {
    }
    const Standing standing = Standing::of(word);
    if (standing.stage == kValidated || (standing.stage == kPinned && standing.time > time))
      return {time, {seat.earliest.get()}};
    return {std::min(standing.time, time), standing.placement(seat.earliest.get())};
  }

 private:
  // After the snapshot of every reader that has relied on its `finish`. The clock covers those that
  // missed it before it validated.
  Standing pinned(const Standing& validated) const {
    return {kPinned, std::max(clock_.pin(), validated.time) + 1};
  }

  std::span<Seat> order_;
  const Seats<Policy>& seats_;
  SerialClock<Policy>& clock_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_SERIAL_ORDER_H_

// The owners of running xids that have left the ring of notes, in a pool of slots in no order.
//
// The archive takes in one xid at a time, as a Step. Its state names that xid's place in the ring
// and a slot whose own xid has finished, so whoever comes by can complete the step. A slot is
// searched for from the last one on, among a quarter more slots than there are running xids. So a
// step takes constant time on average, and memory follows the load. Every member is lock-free.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_OWNER_ARCHIVE_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_OWNER_ARCHIVE_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/commit_path/step.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

template <class Policy>
class OwnerArchive {
  using Word = AtomicU64<Policy>;

 public:
  // Every place before `place` has been taken in or passed over.
  struct Progress {
    Step<Policy> step;
    std::uint64_t place;
    bool is_taking;  // Whether the note at `place` is being taken in.
  };

  OwnerArchive(Region& region, std::size_t max_running, std::uint64_t first_place)
      : state_(region.place<Word>().data()), slots_(region.place<Slot>(slots_for(max_running))) {
    if (region.is_new()) state_->store(State::pack(first_place), std::memory_order_relaxed);
  }

  // The state has only the low bits of its place, so `recent` supplies the others.
  Progress progress(std::uint64_t recent) const {
    const Step<Policy> step(*state_);
    const auto ahead = static_cast<std::uint64_t>(State::laps_after(step.state(), recent));
    return {step, recent + ahead, (step.state() & kTaking) != 0};
  }

  // Writes the slot of the note that is being taken in.
  void take(const Progress& now, std::uint64_t xid, std::uint32_t owner) const {
    Slot& slot = slots_[index_in(now)];
    // In this order, so that who reads the owner and then the xid finds the xid changed.
    now.step.raise(slot.xid_after, xid + 1);
    now.step.set(slot.owner, owner);
  }

  // Both end the step. No place before `place` is left to take in.
  static void pass_to(const Progress& now, std::uint64_t place) {
    now.step.conclude(State::pack(place, index_in(now)));
  }

  // At most `running` xids in the slots had not finished when the step began.
  void take_next(const Progress& now, std::uint64_t place, std::uint64_t running,
                 auto has_finished) const {
    const std::size_t count = std::min(slots_for(static_cast<std::size_t>(running)), slots_.size());
    for (std::size_t index = index_in(now); now.step.is_due();
         index = index + 1 < count ? index + 1 : 0) {
      const std::uint64_t xid_after = acquired(slots_[index].xid_after);
      if (xid_after == 0 || has_finished(xid_after - 1))
        return now.step.conclude(State::pack(place, kTaking | index));
    }
  }

  // Calls visit(xid, owner) for each slot. The owner is right if the xid had been taken in before.
  void for_each(auto visit) const {
    for (const Slot& slot : slots_) {
      const std::uint32_t owner = Step<Policy>::payload_of(slot.owner);
      const std::uint64_t xid_after = acquired(slot.xid_after);
      if (xid_after == 0) return;
      visit(xid_after - 1, owner);
    }
  }

 private:
  using State =
      LapWord<24>;  // Its lap is a place. Its payload is kTaking or not, and a slot's index.
  static constexpr std::uint64_t kTaking = 1U << 23;

  // The slots that have been used come first.
  struct Slot {
    Word xid_after;  // One more than the xid, or zero.
    Word owner;      // A cell.
  };

  static std::size_t slots_for(std::size_t running) { return running + running / 4 + 1; }
  static std::size_t index_in(const Progress& now) {
    return static_cast<std::size_t>(now.step.state() % kTaking);
  }

  Word* state_;
  std::span<Slot> slots_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_OWNER_ARCHIVE_H_

// SSI's time, and when each running transaction took its snapshot. Every member is lock-free.
//
// A transaction has two times, `early` and `late`. Its snapshot has every writer that committed by
// `early`, and no writer whose place is after `late`. Ticks are kTick apart, which leaves room for
// places between them.
//
// SSI's own clock ticks when a writer validates, which is before its `finish`, and when it commits,
// which is after. A table's clock is its count of finished xids, so SSI only reads it.

#ifndef MVCCKIT_INTERNAL_SSI_SERIAL_CLOCK_H_
#define MVCCKIT_INTERNAL_SSI_SERIAL_CLOCK_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/base/ssi_seam.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/seats.h"
#include "mvcckit/internal/predicate_locks/target.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

template <class Policy>
class SerialClock {
  using Word = OrderedWord<Policy>;

 public:
  static constexpr std::uint64_t kTick = 256;

  SerialClock(Region& region, const Seats<Policy>& seats, std::size_t count, const TableRef& table)
      : slots_(region.place<Slot>(count)),
        own_(region.place<Word>().data()),
        joins_(region.place<Word>().data()),
        seats_(seats),
        table_(table) {
    if (region.is_new()) own_->publish(table_ ? table_.rank() : kTick);
  }

  const TableRef& table() const { return table_; }

  // The time of a snapshot that is taken now, or of the table's snapshot with that rank. It is
  // even.
  [[gnu::always_inline]] std::uint64_t now() const {
    return table_ ? time_of(table_.rank()) : own_->get();
  }
  std::uint64_t time_of(std::uint64_t rank) const {
    const std::uint64_t first = own_->get();
    return rank < first ? 0 : (rank - first + 1) * kTick;
  }

  // A time after every snapshot so far, and before the caller's `finish`.
  std::uint64_t validation() { return table_ ? now() + kTick / 2 : own_->add(kTick); }

  // Every snapshot from this time on has the caller's `finish`, which has returned.
  std::uint64_t commit() { return table_ ? now() : own_->add(kTick); }

  // A place after every snapshot so far, and before the next `validation`.
  std::uint64_t pin() const { return now() + (table_ ? 1 : kTick - 1); }

  // A time after the place of a transaction that only reads. A table's snapshots with one time are
  // equal, so those that only read can come first.
  std::uint64_t after_reader(std::uint64_t late) const { return table_ ? late : late + 1; }

  // Lets the horizon pass the readers that had the time `late`.
  void pass(std::optional<std::uint64_t> late = std::nullopt) {
    if (!table_ && (!late || now() == *late)) own_->add(kTick);
  }

  // Before the snapshot, and before any reading of the clock that will serve as `early`. A scan
  // that misses this call started from an earlier time. `past` is a time that the clock has shown.
  void enter(std::uint32_t seat, std::uint64_t past, bool read_only) {
    Slot& slot = slots_[seat];
    slot.late.publish(kNever);
    slot.unsafe.publish(0);
    slot.began.announce(~(past + read_only));
  }

  void entered(std::uint32_t seat, std::uint64_t early, std::uint64_t late, bool read_only) {
    slots_[seat].began.publish(~(early + read_only));
    slots_[seat].late.publish(late);
  }

  // In place of those two, for a snapshot with the times of an earlier one. The caller must then
  // find that another seat still has those times, unless every transaction so far is refused or
  // recovered. A writer may have marked only that seat, so this one is unsafe.
  void join(std::uint32_t seat, std::uint64_t early, std::uint64_t late, bool read_only) {
    slots_[seat].unsafe.publish(1);
    entered(seat, early, late, read_only);
    joins_->add(1);
  }

  // A scan of the seats can miss both the one that joins and the one that then leaves. It has not
  // if this is the same before and after.
  std::uint64_t joins() const { return joins_->get(); }

  void leave(std::uint32_t seat) { slots_[seat].began.publish(~kNever); }
  bool has_left(std::uint32_t seat) const { return began(slots_[seat]) == kNever; }
  std::uint64_t late(std::uint32_t seat) const { return slots_[seat].late.get(); }

  // No transaction that runs or will run has an `early` before the result. Linear in the seats.
  std::uint64_t horizon() const {
    return oldest([](const Slot& /*slot*/, std::uint64_t /*began*/) { return true; });
  }

  // The same, but it leaves out read-only transactions whose snapshots are safe, even if those have
  // yet to notice.
  std::uint64_t unsafe_horizon() const {
    const std::uint64_t writers =
        oldest([](const Slot& /*slot*/, std::uint64_t time) { return time % 2 == 0; });
    return oldest([=](const Slot& slot, std::uint64_t time) {
      return time % 2 == 0 || slot.late.get() >= writers || slot.unsafe.get() != 0;
    });
  }

  // A writer has committed at `time` but counts as if it had at `place`. That is too early for any
  // snapshot in between, which lacks its writes. Linear in the seats.
  void mark_unsafe(std::uint64_t place, std::uint64_t time) {
    for (Slot& slot : slots_.first(seats_.in_use())) {
      if (began(slot) < time && place <= slot.late.get()) slot.unsafe.publish(1);
    }
  }

  void mark_unsafe(std::uint32_t seat) { slots_[seat].unsafe.publish(1); }
  bool is_unsafe(std::uint32_t seat) const { return slots_[seat].unsafe.get() != 0; }

  // Whether this seat has a transaction that may yet be placed before a reader with that `late`.
  bool may_precede(std::uint32_t seat, std::uint64_t late) const {
    const std::uint64_t time = began(slots_[seat]);
    return time < after_reader(late) && time % 2 == 0;
  }

 private:
  struct alignas(kPadding) Slot {
    // At most `early`, plus one if it is read-only. Its bits are flipped, so that zero is never.
    Word began;
    Word late;
    Word unsafe;
  };

  static std::uint64_t began(const Slot& slot) { return ~slot.began.get(); }

  // The least `began` of the slots for which counts(slot, began) holds, or else the time now.
  std::uint64_t oldest(auto counts) const {
    for (;;) {
      const std::uint64_t joins_before = joins();
      std::uint64_t least = now();
      for (const Slot& slot : slots_.first(seats_.in_use())) {
        const std::uint64_t time = began(slot);
        if (time < least && counts(slot, time)) least = time & ~std::uint64_t{1};
      }
      if (joins() == joins_before) return least;
    }
  }

  std::span<Slot> slots_;
  Word* own_;  // SSI's own clock, or else the table's rank when the Ssi was made.
  Word* joins_;
  const Seats<Policy>& seats_;
  TableRef table_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_SERIAL_CLOCK_H_

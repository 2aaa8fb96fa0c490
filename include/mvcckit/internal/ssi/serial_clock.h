// SSI's time, and when each running transaction took its snapshot.
//
// The clock ticks when a writer validates, which is before its `finish`, and when it commits, which
// is after. A transaction reads it `early`, before it takes its snapshot, and `late`, after. So the
// snapshot has every writer that committed by `early`, and none that validated after `late`.
//
// A tick adds kTick, which leaves room to place transactions between two ticks. An instant at which
// the clock shows n counts as lying between n and n + 1.

#ifndef MVCCKIT_INTERNAL_SSI_SERIAL_CLOCK_H_
#define MVCCKIT_INTERNAL_SSI_SERIAL_CLOCK_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/partitions.h"

namespace mvcckit::internal {

// Members are wait-free unless they say otherwise.
template <class Policy>
class SerialClock {
 public:
  explicit SerialClock(std::size_t slots) : slots_(slots) {}

  // Before the slot's first transaction. Lock-free.
  void open(std::size_t index) {
    std::uint64_t used = slots();
    // Pairs with the load in `slots`: a scan that leaves this slot out precedes its `enter`.
    while (used <= index &&
           !used_.compare_exchange_weak(used, index + 1, std::memory_order_seq_cst)) {
    }
  }

  // One past the last slot that has been opened.
  std::size_t slots() const {
    // Pairs with the update in `open`.
    return static_cast<std::size_t>(used_.load(std::memory_order_seq_cst));
  }

  std::uint64_t tick() {
    // Pairs with the load in `now`: who reads a commit's tick takes a snapshot that has its finish.
    return now_.fetch_add(kTick, std::memory_order_seq_cst) + kTick;
  }

  // Before the snapshot. Returns `early`.
  std::uint64_t enter(std::size_t index, bool read_only) {
    Slot& slot = slots_[index];
    slot.late.store(kNever, std::memory_order_relaxed);
    slot.unsafe.store(0, std::memory_order_relaxed);
    const std::uint64_t at_most_early = now_.load(std::memory_order_relaxed);
    // Pairs with the load in `began`. A scan that misses this store precedes the load below in the
    // seq_cst order, and so does whatever time that scan started from.
    slot.began.store(at_most_early + read_only, std::memory_order_seq_cst);
    return now();
  }

  // After the snapshot. Returns `late`.
  std::uint64_t entered(std::size_t index) {
    const std::uint64_t late = now();
    // Pairs with the load in `is_safe_before`: who sees this time sees the slot's own mark.
    slots_[index].late.store(late, std::memory_order_release);
    return late;
  }

  // In place of `enter` and `entered`, for a snapshot with the times of an earlier one. Another
  // slot must have those times until this returns, unless every transaction so far is refused or
  // recovered. A writer may have marked only that slot, so this one is unsafe.
  void join(std::size_t index, std::uint64_t early, std::uint64_t late, bool read_only) {
    Slot& slot = slots_[index];
    slot.late.store(late, std::memory_order_relaxed);
    slot.unsafe.store(1, std::memory_order_relaxed);
    slot.began.store(early + read_only, std::memory_order_relaxed);
    // Pairs with the load in `joins`.
    joins_.fetch_add(1, std::memory_order_release);
  }

  // A scan of the slots can miss both the one that joins and the one that then leaves. It has not
  // if this is the same before and after.
  std::uint64_t joins() const {
    // Pairs with the update in `join`.
    return joins_.load(std::memory_order_acquire);
  }

  // Makes sure that the clock has ticked since it showed `time`.
  void pass(std::uint64_t time) {
    if (now_.load(std::memory_order_relaxed) == time) tick();
  }

  void leave(std::size_t index) {
    // Pairs with the load in `began`: who sees a writer gone sees what it passed to `mark_unsafe`.
    slots_[index].began.store(kNever, std::memory_order_release);
  }

  // No transaction that runs or will run has an `early` before the result. Lock-free, and linear in
  // the slots.
  std::uint64_t horizon() const {
    return oldest([](const Slot& /*slot*/, std::uint64_t /*began*/) { return true; });
  }

  // The same, but it leaves out read-only transactions whose snapshots are safe, even if those have
  // yet to notice.
  std::uint64_t unsafe_horizon() const {
    const std::uint64_t writers =
        oldest([](const Slot& /*slot*/, std::uint64_t time) { return time % 2 == 0; });
    return oldest([=](const Slot& slot, std::uint64_t time) {
      return time % 2 == 0 || !is_safe_before(slot, writers);
    });
  }

  // A writer has committed at `tick` but counts as if it had at `place`. That is too early for any
  // snapshot in between, which lacks its writes. Linear in the slots.
  void mark_unsafe(std::uint64_t place, std::uint64_t tick) {
    for (Slot& slot : std::span(slots_).first(slots())) {
      if (began(slot) < tick && place <= slot.late.load(std::memory_order_relaxed)) {
        slot.unsafe.store(1, std::memory_order_relaxed);
      }
    }
  }

  void mark_unsafe(std::size_t index) { slots_[index].unsafe.store(1, std::memory_order_relaxed); }

  bool is_unsafe(std::size_t index) const {
    return slots_[index].unsafe.load(std::memory_order_relaxed) != 0;
  }

  // Whether this slot has a transaction that may yet mark a snapshot with that `late` unsafe.
  bool may_mark(std::size_t index, std::uint64_t late) const {
    const std::uint64_t time = began(slots_[index]);
    return time <= late && time % 2 == 0;
  }

 private:
  static constexpr std::uint64_t kTick = 64;

  struct alignas(kPadding) Slot {
    AtomicU64<Policy> began{kNever};  // At most `early`, plus one if it is read-only.
    AtomicU64<Policy> late;
    AtomicU64<Policy> unsafe;
  };

  // Pairs with the update in `tick`.
  std::uint64_t now() const { return now_.load(std::memory_order_seq_cst); }

  static std::uint64_t began(const Slot& slot) {
    // Pairs with the stores in `enter` and `leave`.
    return slot.began.load(std::memory_order_seq_cst);
  }

  // No writer that runs or will run has an `early` before `writers`.
  static bool is_safe_before(const Slot& slot, std::uint64_t writers) {
    // Pairs with the store in `entered`.
    return slot.late.load(std::memory_order_acquire) < writers &&
           slot.unsafe.load(std::memory_order_relaxed) == 0;
  }

  // The least `began` of the slots for which counts(slot, began) holds, or else the time now.
  std::uint64_t oldest(auto counts) const {
    for (;;) {
      const std::uint64_t joins_before = joins();
      std::uint64_t least = now();
      for (const Slot& slot : std::span(slots_).first(slots())) {
        const std::uint64_t time = began(slot);
        if (time < least && counts(slot, time)) least = time & ~std::uint64_t{1};
      }
      if (joins() == joins_before) return least;
    }
  }

  std::vector<Slot> slots_;
  AtomicU64<Policy> used_;
  AtomicU64<Policy> joins_;
  alignas(kPadding) AtomicU64<Policy> now_{kTick};
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_SERIAL_CLOCK_H_

// A set of pins and the horizon that they hold back. horizon.h has the contracts.
//
// A reader pins without the lock, and then checks its snapshot against the table. A pin in the past
// can check nothing, so it shares the lock with `advance`, whose scan could otherwise pass the new
// pin's slot before it is set and reach the old pin's after it is gone.
//
// Each step under the lock leaves the state whole, so it does not matter if a holder dies.

#ifndef MVCCKIT_INTERNAL_HORIZON_PINS_H_
#define MVCCKIT_INTERNAL_HORIZON_PINS_H_

#include <algorithm>
#include <atomic>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/part_lock.h"
#include "mvcckit/internal/base/ssi_seam.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/lock.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/pin.h"
#include "mvcckit/result.h"

namespace mvcckit {
template <internal::PolicyArgument Policy, internal::LockArgument Lock>
class StandingPin;
}  // namespace mvcckit

namespace mvcckit::internal {

// No engine uses this owner for a pin.
inline constexpr Owner kEvicted = kLeftPrepared;

template <class Policy, class Lock>
class Pins {
  using Slot = typename PinSlots<Policy>::Slot;

 public:
  Pins(Region& region, std::size_t count, std::uint64_t first_horizon)
      : shared_(region.place<Shared>().data()), slots_(region, count) {
    if (region.is_new()) shared_->horizon.store(first_horizon, std::memory_order_relaxed);
  }

  std::optional<Pin<Policy>> open(Owner owner) {
    auto slot = slots_.claim(owner);
    if (!slot) return std::nullopt;
    Pin<Policy> pin(std::move(slot));
    // Null if the owner has been reclaimed already, which the pin's first use reports.
    if (PinWord<Policy>* const word = word_of(pin))
      word->badge(id_of(pin), ReaderKind::kStandingPin);
    return pin;
  }

  // Makes `pin` cover `xid` too, unless a version that a later xid replaced may be gone.
  std::optional<Error> lower(Pin<Policy>& pin, std::uint64_t xid) {
    PinWord<Policy>& word = pin.slot_.data("a pin");
    if (xid >= word.own()) return std::nullopt;
    return lower_if(pin, xid, [&] { return xid >= shared_->intact_from; });
  }

  // The same, but `admits()` decides in place of `intact_from`. It runs under the lock.
  std::optional<Error> lower_if(Pin<Policy>& pin, std::uint64_t xid, auto admits) {
    PinWord<Policy>& word = pin.slot_.data("a pin");
    std::unique_lock guard(shared_->lock);
    const std::uint64_t horizon = last();
    const std::uint64_t intact_from = shared_->intact_from;
    if (horizon <= xid && admits()) {
      if (xid < word.own()) word.hold(xid);
      return std::nullopt;
    }
    guard.unlock();
    return make_error(Error::kHorizonPassed, "%s is at %" PRIu64 ", past %" PRIu64,
                      xid < horizon ? "the horizon" : "clean-up",
                      xid < horizon ? horizon : intact_from, xid);
  }

  Result<StandingPin<Policy, Lock>> pin_at(std::uint64_t xid, Owner owner) {
    check_pinnable(xid);
    std::optional<Pin<Policy>> pin = open(owner);
    if (!pin) return all_are_open();
    if (std::optional<Error> error = lower(*pin, xid)) return *std::move(error);
    return StandingPin<Policy, Lock>(*this, *std::move(pin));
  }

  // A pin at `xid`, or at the horizon if that is later.
  Result<StandingPin<Policy, Lock>> pin_from(std::uint64_t xid, Owner owner) {
    std::optional<Pin<Policy>> pin = open(owner);
    if (!pin) return all_are_open();
    PinWord<Policy>& word = pin->slot_.data("a pin");
    const std::lock_guard guard(shared_->lock);
    word.hold(std::max(xid, last()));
    return StandingPin<Policy, Lock>(*this, *std::move(pin));
  }

  // If another caller has the lock, it returns `last()`.
  std::uint64_t advance(std::uint64_t xmin) {
    check_pinnable(xmin);
    const std::unique_lock guard(shared_->lock, std::try_to_lock);
    if (!guard) return acquired(shared_->horizon);
    for (Slot& slot : slots_.in_reach()) xmin = std::min(xmin, slot.data().view().holds());
    return move_to(xmin);
  }

  std::size_t reclaim(Owner dead) {
    slots_.check_reclaimable(dead);
    const std::lock_guard guard(shared_->lock);
    return slots_.reclaim(dead);
  }

  // Acts as `reclaim` does, on one pin that is open and that its holder will not close. If the
  // caller dies, a reclaim of kEvicted finishes the work.
  void evict(ReaderId id, Owner owner) {
    slots_.rename(slot_in(id), owner, kEvicted);
    reclaim(kEvicted);
  }

  static void disown(Pin<Policy>& pin) { pin.slot_.disown(); }

  std::vector<Owner> owners() const { return slots_.owners(); }

  std::optional<PinInfo> oldest() const {
    PinInfo oldest{kUnpinned, std::nullopt};
    for (Slot& slot : slots_.in_reach()) {
      const std::uint64_t xid = slot.data().view().holds();
      if (xid >= oldest.xid) continue;
      if (const std::optional<Owner> owner = slot.owner()) oldest = {xid, owner};
    }
    if (oldest.xid == kUnpinned) return std::nullopt;
    if (oldest.owner == kNoOwner) oldest.owner.reset();
    return PinInfo{std::max(oldest.xid, last()), oldest.owner};
  }

  // The last result of `advance`. Without the lock, it may be an earlier one.
  std::uint64_t last() const { return shared_->horizon.load(std::memory_order_relaxed); }

  // Where the readers of these pins report their snapshots' origins.
  OriginReports::Finder origin_reports() const { return origin_reports_; }

  const PinSlots<Policy>& slots() const { return slots_; }

  bool owns(const Pin<Policy>& pin) const {
    const std::less<const Slot*> less;
    const Slot* const slot = pin.slot_.slot();
    return !less(slot, slots_.all().data()) &&
           less(slot, slots_.all().data() + slots_.all().size());
  }

  // Numbers the pin words, of which each slot has two.
  std::size_t word_number(const Pin<Policy>& pin) const {
    return 2 * index_of(pin) + static_cast<std::size_t>(pin.slot_.tenure() % 2);
  }

  ReaderId id_of(const Pin<Policy>& pin) const {
    return ReaderId{pin.slot_.tenure() * kMaxSlots + index_of(pin)};
  }

 protected:
  struct Shared {
    void share() { lock.share(); }

    AtomicU64<Policy> horizon;
    PartLock<Lock> lock;
    // No clean-up has dropped what this xid or a later one replaced.
    std::uint64_t intact_from = 0;
  };

  // Ends an advance, under the lock. No pin was before `xid`.
  std::uint64_t move_to(std::uint64_t xid) {
    // A reader pins its stale snapshot before it learns that it is stale, so keep a maximum.
    const std::uint64_t horizon = std::max(xid, last());
    // Pairs with `acquired`: a cleaner that takes this result has seen what this caller has.
    shared_->horizon.store(horizon, std::memory_order_release);
    return horizon;
  }

  static auto slot_of(Pin<Policy>&& pin) { return std::move(pin.slot_); }

  static PinWord<Policy>* word_of(Pin<Policy>& pin) {
    return pin.slot_.is_mine() ? &pin.slot_.unchecked_data() : nullptr;
  }

  std::size_t index_of(const Pin<Policy>& pin) const {
    return static_cast<std::size_t>(pin.slot_.slot() - slots_.all().data());
  }

  Shared& shared() const { return *shared_; }

 private:
  Error all_are_open() const {
    return make_error(Error::kFull, "all %zu pins are open", slots_.all().size());
  }

  Shared* shared_;
  PinSlots<Policy> slots_;
  OriginReports::Finder origin_reports_ = OriginReports::of_this_thread;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_HORIZON_PINS_H_

// A hold on the horizon that belongs to no snapshot: a backup's, or a replica's.
//
//   auto pin = table.pin_at(oldest_needed).value();
//   if (!pin.move_to(feedback.xmin)) cancel_the_replicas_queries();
//
// While it lives, the horizon does not pass its xid, and a census keeps every version that this xid
// or a later one replaces. It is movable, belongs to one thread at a
// time, and must not outlive a table or Horizon on the heap.

#ifndef MVCCKIT_STANDING_PIN_H_
#define MVCCKIT_STANDING_PIN_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/wide_xid.h"
#include "mvcckit/internal/horizon/pins.h"
#include "mvcckit/lock.h"
#include "mvcckit/owner.h"
#include "mvcckit/pin.h"
#include "mvcckit/result.h"

namespace mvcckit {

template <internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class StandingPin {
 public:
  // Moves the pin forwards or back. Moving forwards only lets versions go, and always succeeds.
  // Moving back takes the horizon's lock. That fails with kHorizonPassed where `pin_at` would, and
  // the pin then stays where it was.
  Result<> move_to(internal::WideXid xid) {
    if (std::optional<Error> error = pins_->lower(pin_, xid)) return *std::move(error);
    pin_.set(xid);
    return std::monostate();
  }

 private:
  template <internal::PolicyArgument, internal::LockArgument>
  friend class Horizon;
  template <class, class, class>
  friend class TableBase;

  static Result<StandingPin> open(internal::Pins<Policy, Lock>& pins, std::uint64_t xid,
                                  Owner owner) {
    internal::check_pinnable(xid);
    Result<StandingPin> pin = open_unset(pins, owner);
    if (!pin) return pin;
    if (std::optional<Error> error = pins.lower(pin->pin_, xid)) return *std::move(error);
    return pin;
  }

  static Result<StandingPin> open_unset(internal::Pins<Policy, Lock>& pins, Owner owner) {
    std::optional<Pin<Policy>> pin = pins.open(owner);
    if (!pin) {
      return Error{Error::kFull, "all " + std::to_string(pins.slots().size()) + " pins are open"};
    }
    return StandingPin(pins, *std::move(pin));
  }

  StandingPin(internal::Pins<Policy, Lock>& pins, Pin<Policy> pin)
      : pins_(&pins), pin_(std::move(pin)) {}

  internal::Pins<Policy, Lock>* pins_;
  Pin<Policy> pin_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_STANDING_PIN_H_

// A hold on the horizon that belongs to no snapshot: a backup's, or a replica's.
//
//   auto pin = table.pin_at(oldest_needed).value();
//   if (!pin.move_to(feedback.xmin)) cancel_the_replicas_queries();
//
// While the pin lives, the horizon does not pass its xid, and a census keeps every version that
// this xid or a later xid replaces. The pin can be moved, belongs to one thread at a time, and must
// not outlive a table or Horizon on the heap.

#ifndef MVCCKIT_STANDING_PIN_H_
#define MVCCKIT_STANDING_PIN_H_

#include <optional>
#include <utility>
#include <variant>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/horizon/pins.h"
#include "mvcckit/lock.h"
#include "mvcckit/pin.h"
#include "mvcckit/result.h"

namespace mvcckit {

// A pin from the `pin_at` of a table or Horizon, or from a table's `pin_now`. It takes one slot of
// `max_readers` or `max_pins`, and destroying the pin releases the slot. It does not survive a
// restart. `Policy` and `Lock` are those of the table or Horizon.
template <internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class StandingPin {
 public:
  // Moves the pin forwards or back to `xid`. Moving forwards only lets versions go, and always
  // succeeds. So a pin from `pin_now` still keeps only what the snapshots taken after it see.
  // Moving back fails with kHorizonPassed if the horizon or a census has passed `xid`, and the pin
  // then stays where it was. Wait-free forwards, and blocking backwards.
  Result<> move_to(internal::WideXid xid) {
    if (std::optional<Error> error = pins_->lower(pin_, xid)) return *std::move(error);
    pin_.set(xid);
    return std::monostate();
  }

 private:
  friend class internal::Pins<Policy, Lock>;

  StandingPin(internal::Pins<Policy, Lock>& pins, Pin<Policy> pin)
      : pins_(&pins), pin_(std::move(pin)) {}

  internal::Pins<Policy, Lock>* pins_;
  Pin<Policy> pin_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_STANDING_PIN_H_

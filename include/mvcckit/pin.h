// One reader's hold on clean-up: a Pin from a Horizon, or one that the engine has already. A
// SnapshotCache does all that is needed with either.
//
// A Pin is movable, belongs to one thread at a time, and must not outlive a Horizon on the heap.
// `set` and `clear` are wait-free and write only the pin's own cache line; closing it is wait-free
// too. Xids here are 64 bits wide, and the largest value is a misuse.

#ifndef MVCCKIT_PIN_H_
#define MVCCKIT_PIN_H_

#include <concepts>
#include <cstdint>
#include <optional>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/horizon/pin_word.h"
#include "mvcckit/owner.h"

namespace mvcckit {

namespace internal {

template <class SnapshotType, class PolicyOrPin>
class HeldSnapshots;
template <class Policy, class Lock>
class Pins;

}  // namespace internal

// A claimed slot of a Horizon, from `open_pin`. Destroying the pin releases the slot. `Policy` is
// the Horizon's. It is a misuse to set or clear a pin after a move, after its owner has been
// reclaimed, or in a child of `fork`. Members are wait-free.
template <internal::PolicyArgument Policy = DefaultPolicy>
class Pin {
 public:
  // Holds the horizon at `xid`, or where the horizon is if it has passed `xid` already. This
  // protects any snapshot whose xmin is at least `xid` and that a later seq_cst load shows to be
  // current.
  void set(internal::WideXid xid) {
    internal::check_pinnable(xid);
    slot_.data("a pin").hold(xid);
  }

  // Stops holding the horizon back. The pin keeps its slot.
  void clear() { slot_.data("a pin").clear(); }

  // Returns true unless the pin has been moved from.
  explicit operator bool() const { return bool(slot_); }

 private:
  template <class, class>
  friend class internal::Pins;
  template <class, class>
  friend class internal::HeldSnapshots;

  using Claim = typename internal::PinSlots<Policy>::Claim;

  explicit Pin(Claim slot) : slot_(std::move(slot)) {}

  Claim slot_;
};

// A pin that the engine has already, such as a connection's xmin in PostgreSQL, for a cache to use
// in place of a Horizon's. Neither member may throw. In a child of `fork` the cache calls neither,
// and using the cache is a misuse.
//
//   set(xmin)  Keeps clean-up from passing `xmin`, by a store with the default order, or one that a
//              full barrier follows. Clean-up may have passed `xmin` already, by at most 2^16
//              completions before the call; the cache then hands out no snapshot that needs it.
//   clear()    Holds nothing back any more.
//
// The engine's cleaner reads its table's xmin first, and then the pins, with the default order.
template <class Pin>
concept EnginePin = std::move_constructible<Pin> && requires(Pin& pin, std::uint64_t xmin) {
  pin.set(xmin);
  pin.clear();
};

// What a Horizon's `oldest_pin` reports about a pin.
struct PinInfo {
  // The xid at which the pin stops the horizon.
  std::uint64_t xid = 0;

  // The pin's owner. Empty if the pin was opened without an owner.
  std::optional<Owner> owner;
};

}  // namespace mvcckit

#endif  // MVCCKIT_PIN_H_

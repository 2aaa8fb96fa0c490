// The oldest xid that anyone may still need, and the pins that hold it back.
//
//   Horizon<> horizon(max_connections);
//   SnapshotCache<Engine> cache(engine, horizon.open_pin().value());  // for each connection
//   clean_up_below(horizon.advance(engine.current_xmin()));
//
// Every xid below the horizon has finished, and every live or future snapshot says so. It never
// goes back. Every member is safe from many threads at once.
//
// A reader and the cleaner never share a lock. The reader sets its pin and then looks at the
// engine's table; the cleaner looks at the table and then reads the pins. So the cleaner sees the
// pin, or the reader sees a table at least as new as the cleaner's. SnapshotCache does the
// reader's part. The horizon's own lock is for `advance`, `reclaim`, standing pins and imports.

#ifndef MVCCKIT_HORIZON_H_
#define MVCCKIT_HORIZON_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/horizon/pins.h"
#include "mvcckit/internal/shared_memory/owned_slots.h"
#include "mvcckit/internal/shared_memory/placer.h"
#include "mvcckit/lock.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/pin.h"
#include "mvcckit/result.h"
#include "mvcckit/standing_pin.h"

namespace mvcckit {

// The horizon of an engine that keeps its own table, with a fixed number of slots for pins. Every
// member is safe from many threads at once, and processes can share a Horizon. It cannot be copied
// or moved. It is a misuse to destroy a Horizon on the heap before its pins. `Policy` chooses the
// 64-bit atomics, and `Lock` is the type of the lock that the blocking members share.
template <internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class Horizon {
 public:
  // The type of the pins that `open_pin` returns.
  using Pin = mvcckit::Pin<Policy>;

  // The type of the pins that `pin_at` returns.
  using StandingPin = mvcckit::StandingPin<Policy, Lock>;

  // Makes a Horizon on the heap, with room for `max_pins` pins of both kinds together. `max_pins`
  // is from 1 to 2^20, and 128 by default. Each pin takes 128 bytes. The horizon starts at zero, so
  // after a restart `advance` it to where it had been, before any other call.
  explicit Horizon(std::size_t max_pins = internal::kDefaultSlots)
      : Horizon(internal::Placer<Horizon>::on_heap(max_pins), max_pins) {}

  // Returns a new pin that holds nothing back yet, or nothing while `max_pins` pins are open. If
  // `owner` dies, `reclaim` closes the pin. Lock-free.
  [[nodiscard]] std::optional<Pin> open_pin(Owner owner = kNoOwner) { return pins_.open(owner); }

  // Returns a standing pin that keeps the horizon from passing `xid`. It fails with kFull while
  // `max_pins` pins are open, and with kHorizonPassed if the horizon has passed `xid`. Blocking.
  Result<StandingPin> pin_at(internal::WideXid xid, Owner owner = kNoOwner) {
    return pins_.pin_at(xid, owner);
  }

  // Moves the horizon as far towards `xmin` as the pins allow, and returns it. The caller must have
  // read `xmin` under the lock of its table, as a snapshot would: it is the oldest running xid, but
  // at most xmax. Linear in the most pins that have been open at once. Wait-free if `Lock` has
  // `try_lock`: while another caller has the lock, it returns the horizon as it stands.
  std::uint64_t advance(internal::WideXid xmin) { return pins_.advance(xmin); }

  // Closes the pins of a dead owner, and returns how many it closed. It is a misuse if `dead` is
  // kNoOwner. If the owner is alive after all, the next use of such a pin or its cache is a misuse.
  // Blocking.
  std::size_t reclaim(Owner dead) { return pins_.reclaim(dead); }

  // Returns each owner that has a pin, in ascending order and without kNoOwner. Wait-free, apart
  // from allocation.
  [[nodiscard]] std::vector<Owner> owners() const { return pins_.owners(); }

  // Returns the pin that holds the horizon back the most, or nothing if no pin is set. The result
  // is only for monitoring, because pins may move during the call. Wait-free.
  [[nodiscard]] std::optional<PinInfo> oldest_pin() const { return pins_.oldest(); }

  // For the library's own parts.
  internal::Pins<Policy, Lock>& pins() { return pins_; }

 private:
  friend struct internal::Placer<Horizon>;
  using Options = internal::SlotCount;

  static void check(std::size_t max_pins) {
    internal::check_range("Horizon", "max_pins", max_pins, 1, internal::kMaxSlots);
  }

  static internal::Layout layout(std::size_t max_pins) {
    return internal::Layout{"Horizon", {{"max_pins", max_pins}}}
        .with_policy<Policy>()
        .template with_lock<Lock>();
  }

  Horizon(internal::Region region, std::size_t max_pins)
      : region_(std::move(region)), pins_(region_, max_pins, 0) {}

  internal::Region region_;
  internal::Pins<Policy, Lock> pins_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_HORIZON_H_

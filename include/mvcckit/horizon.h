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
#include "mvcckit/internal/base/wide_xid.h"
#include "mvcckit/internal/horizon/pins.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/owned_slots.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/lock.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/pin.h"
#include "mvcckit/result.h"
#include "mvcckit/standing_pin.h"

namespace mvcckit {

namespace internal {
struct Importer;
}  // namespace internal

template <internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class Horizon {
 public:
  using Pin = mvcckit::Pin<Policy>;
  using StandingPin = mvcckit::StandingPin<Policy, Lock>;

  // `max_pins` is from 1 to 2^20, and 128 by default. Each takes 128 bytes. The horizon starts at
  // zero, so after a restart `advance` it to where it had been.
  explicit Horizon(std::size_t max_pins = internal::kDefaultSlots)
      : Horizon(internal::Region(bytes_for(max_pins)), max_pins) {}

  // A pin that holds nothing yet, or none while `max_pins` are open. Lock-free.
  [[nodiscard]] std::optional<Pin> open_pin(Owner owner = kNoOwner) { return pins_.open(owner); }

  // A pin that keeps the horizon from passing `xid`. Fails with kHorizonPassed or kFull.
  Result<StandingPin> pin_at(internal::WideXid xid, Owner owner = kNoOwner) {
    return StandingPin::open(pins_, xid, owner);
  }

  // Returns the horizon, moved as far towards `xmin` as the pins allow. The caller has read `xmin`
  // under the lock of its table, as a snapshot would: the oldest running xid, but at most xmax.
  // Linear in `max_pins`.
  std::uint64_t advance(internal::WideXid xmin) { return pins_.advance(xmin); }

  // Closes the pins of a dead owner, and returns how many. If the owner is alive after all, the
  // next use of such a pin or its cache is a misuse.
  std::size_t reclaim(Owner dead) { return pins_.reclaim(dead); }

  // Each owner that has a pin, in ascending order.
  [[nodiscard]] std::vector<Owner> owners() const { return pins_.owners(); }

  // The pin that holds the horizon back the most, for people to read: pins move during the scan.
  [[nodiscard]] std::optional<PinInfo> oldest_pin() const { return pins_.oldest(); }

 private:
  friend struct internal::Importer;
  friend struct internal::Sharing<Horizon>;
  using Options = internal::SlotCount;

  static std::size_t bytes_for(std::size_t max_pins) {
    internal::check_range("Horizon", "max_pins", max_pins, 1, internal::kMaxSlots);
    return internal::Pins<Policy, Lock>::bytes_for(max_pins);
  }

  static internal::Layout layout(std::size_t max_pins) {
    return internal::Layout{"Horizon", bytes_for(max_pins), {{"max_pins", max_pins}}}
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

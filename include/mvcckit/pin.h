// One reader's hold on a Horizon. A SnapshotCache does all that is needed with it.
//
// A pin is movable, belongs to one thread at a time, and must not outlive what it came from. `set`
// and `clear` are wait-free and write only the pin's own cache line; closing it is wait-free too.
// Xids here are 64 bits wide, and the largest value is a misuse.

#ifndef MVCCKIT_PIN_H_
#define MVCCKIT_PIN_H_

#include <atomic>
#include <cinttypes>
#include <cstdint>
#include <limits>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/shared_memory/owned_slots.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"

namespace mvcckit {

namespace internal {

template <class SnapshotType, class Policy>
class HeldSnapshots;
template <class Policy, class Lock>
class Pins;

// Above every xid, so it holds nothing back.
inline constexpr std::uint64_t kUnpinned = std::numeric_limits<std::uint64_t>::max();

inline void check_pinnable(std::uint64_t xid) {
  if (xid == kUnpinned) misuse("Horizon: %" PRIu64 " is too large to be an xid", xid);
}

template <class Policy>
class PinWord {
 public:
  void hold(std::uint64_t xid) {
    // Pairs with the one in `held`: in the seq_cst order, that load follows this store or precedes
    // the caller's next load.
    xid_.store(xid, std::memory_order_seq_cst);
  }

  // Moves a pin that is set to a later xid. Cheaper than `hold`.
  void raise(std::uint64_t xid) {
    // Pairs with the one in `held`: what was read under the old pin is read before clean-up.
    xid_.store(xid, std::memory_order_release);
  }

  void clear() { raise(kUnpinned); }

  // Pairs with the stores in `hold` and `raise`.
  std::uint64_t held() const { return xid_.load(std::memory_order_seq_cst); }

 private:
  AtomicU64<Policy> xid_{kUnpinned};
};

template <class Policy>
using PinSlots = OwnedSlots<PinWord<Policy>, Policy>;

}  // namespace internal

template <internal::PolicyArgument Policy = DefaultPolicy>
class Pin {
 public:
  // Holds the horizon at `xid`, or where it is if it has passed `xid` already. This protects any
  // snapshot whose xmin is at least `xid` and that a later seq_cst load shows to be current.
  void set(std::uint64_t xid) {
    internal::check_pinnable(xid);
    word().hold(xid);
  }

  void clear() { word().clear(); }

  // False after a move.
  explicit operator bool() const { return slot_ != nullptr; }

 private:
  template <class, class>
  friend class internal::Pins;
  template <class, class>
  friend class internal::HeldSnapshots;

  using Claim = typename internal::PinSlots<Policy>::Claim;

  explicit Pin(Claim slot) : slot_(std::move(slot)) {}

  internal::PinWord<Policy>& word() {
    if (slot_ == nullptr) internal::misuse("a pin was used after it had been moved from");
    return *slot_;
  }

  Claim slot_;
};

// Where a pin is, and whose.
struct PinInfo {
  std::uint64_t xid = 0;
  Owner owner = kNoOwner;
};

}  // namespace mvcckit

#endif  // MVCCKIT_PIN_H_

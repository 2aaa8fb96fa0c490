// The shared word behind a Pin: the xid at which its owner holds the horizon back. The owner writes
// it, and anybody may read it. Every member is wait-free.

#ifndef MVCCKIT_INTERNAL_HORIZON_PIN_WORD_H_
#define MVCCKIT_INTERNAL_HORIZON_PIN_WORD_H_

#include <atomic>
#include <cinttypes>
#include <cstdint>
#include <limits>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/shared_memory/owned_slots.h"
#include "mvcckit/misuse.h"

namespace mvcckit::internal {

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

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_HORIZON_PIN_WORD_H_

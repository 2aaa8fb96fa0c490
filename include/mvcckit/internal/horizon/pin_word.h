// The shared words behind a Pin: the xid at which its owner holds the horizon back, and what kind
// of holder that is. The owner writes them, and anybody may read them or expire the holder. Every
// member is wait-free.

#ifndef MVCCKIT_INTERNAL_HORIZON_PIN_WORD_H_
#define MVCCKIT_INTERNAL_HORIZON_PIN_WORD_H_

#include <atomic>
#include <cinttypes>
#include <cstdint>
#include <limits>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/shared_memory/owned_slots.h"
#include "mvcckit/misuse.h"
#include "mvcckit/reader_id.h"

namespace mvcckit::internal {

// Above every xid, so it holds nothing back.
inline constexpr std::uint64_t kUnpinned = std::numeric_limits<std::uint64_t>::max();

inline void check_pinnable(std::uint64_t xid) {
  if (xid == kUnpinned) misuse("Horizon: %" PRIu64 " is too large to be an xid", xid);
}

constexpr std::size_t slot_in(ReaderId id) {
  return static_cast<std::size_t>(static_cast<std::uint64_t>(id) % kMaxSlots);
}

struct PinView {
  // Where it stops the horizon.
  std::uint64_t holds() const { return kind == ReaderKind::kExpired ? kUnpinned : xid; }

  std::uint64_t xid;
  ReaderKind kind;
  ReaderId id;
};

template <class Policy>
class PinWord {
 public:
  void hold(std::uint64_t xid) {
    // Pairs with the one in `held`: in the seq_cst order, that load follows this store or precedes
    // the caller's next load.
    after_.store(xid + 1, std::memory_order_seq_cst);
  }

  // Moves a pin that is set to a later xid. Cheaper than `hold`.
  void raise(std::uint64_t xid) {
    // Pairs with the one in `held`: what was read under the old pin is read before clean-up.
    after_.store(xid + 1, std::memory_order_release);
  }

  void clear() { raise(kUnpinned); }

  // For OwnedSlots. A holder that is gone counts as expired, under an id that names nobody.
  void reset() {
    clear();
    badge(ReaderId{kUnpinned / kKinds}, ReaderKind::kExpired);
  }

  // Pairs with the stores in `hold` and `raise`.
  std::uint64_t held() const { return after_.load(std::memory_order_seq_cst) - 1; }

  // For the owner.
  std::uint64_t own() const { return after_.load(std::memory_order_relaxed) - 1; }

  // For the owner, while the pin is clear.
  void badge(ReaderId id, ReaderKind kind) {
    // Pairs with the acquire in `view`: who sees it sees what earlier owners read under this pin.
    badge_.store(pack(id, kind), std::memory_order_release);
  }

  // Returns whether the holder is that reader, and has now expired.
  bool expire(ReaderId id) {
    std::uint64_t seen = pack(id, ReaderKind::kExpirable);
    const std::uint64_t expired = pack(id, ReaderKind::kExpired);
    return badge_.compare_exchange_strong(seen, expired, std::memory_order_relaxed) ||
           seen == expired;
  }

  // A cleaner that has passed this pin has seen it expired. So has a reader that has acquired what
  // that cleaner then changed.
  bool is_expired() const {
    return ReaderKind(badge_.load(std::memory_order_relaxed) % kKinds) == ReaderKind::kExpired;
  }

  PinView view() const {
    const std::uint64_t xid = held();
    // Pairs with the release in `badge`.
    const std::uint64_t badge = badge_.load(std::memory_order_acquire);
    return {xid, ReaderKind(badge % kKinds), ReaderId{badge / kKinds}};
  }

 private:
  static constexpr std::uint64_t kKinds = 8;

  static std::uint64_t pack(ReaderId id, ReaderKind kind) {
    return static_cast<std::uint64_t>(id) * kKinds + static_cast<std::uint64_t>(kind);
  }

  AtomicU64<Policy> after_;  // One more than the xid, so that zeros hold nothing back.
  AtomicU64<Policy> badge_;
};

template <class Policy>
using PinSlots = OwnedSlots<PinWord<Policy>, Policy>;

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_HORIZON_PIN_WORD_H_

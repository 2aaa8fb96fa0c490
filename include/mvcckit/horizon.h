// The oldest xid that anyone may still need, and the pins that hold it back.
//
//   Horizon<> horizon(max_connections);
//   SnapshotCache<Engine> cache(engine, horizon.open_pin().value());  // for each connection
//   clean_up_below(horizon.advance(engine.current_xmin()));
//
// Every xid below the horizon has finished, and every live or future snapshot says so. It never
// goes back. Xids here are 64 bits wide; the two largest values are a misuse.
//
// A reader and the cleaner never share a lock. The reader sets its pin and then looks at the
// engine's table; the cleaner looks at the table and then reads the pins. So the cleaner sees the
// pin, or the reader sees a table at least as new as the cleaner's. SnapshotCache does the
// reader's part.

#ifndef MVCCKIT_HORIZON_H_
#define MVCCKIT_HORIZON_H_

#include <algorithm>
#include <atomic>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/region.h"
#include "mvcckit/lock.h"
#include "mvcckit/misuse.h"

namespace mvcckit {

namespace internal {
template <class SnapshotType, class Policy>
class HeldSnapshots;
template <class Finished, class Policy, class Lock>
class TableBase;
template <class Policy>
class CsnCommits;
}  // namespace internal

template <AtomicU64Policy Policy = DefaultPolicy>
class Horizon {
  // A slot holds an xid or one of these, which are above every xid and so hold nothing back.
  static constexpr std::uint64_t kClosed = std::numeric_limits<std::uint64_t>::max();
  static constexpr std::uint64_t kIdle = kClosed - 1;

  struct alignas(internal::kPadding) Slot {
    AtomicU64<Policy> xid{kClosed};
  };

  struct Shared {
    AtomicU64<Policy> horizon;
    AtomicU64<Policy> open_pins;
    AtomicU64<Policy> next_slot;  // Only a hint.
  };

  struct Closer {
    Shared* shared;
    void operator()(Slot* slot) const {
      // Pairs with the one in `load`, as in Pin::raise, and with the claim in `open_pin`.
      slot->xid.store(kClosed, std::memory_order_release);
      shared->open_pins.fetch_sub(1, std::memory_order_relaxed);
    }
  };

 public:
  static constexpr std::size_t kMaxPins = std::size_t{1} << 20;

  // One reader's hold on the horizon. It is movable, belongs to one thread at a time, and must not
  // outlive the horizon. `set` and `clear` are wait-free and write only its own cache line;
  // closing it is lock-free.
  class Pin {
   public:
    // Holds the horizon at `xid`, or where it is if it has passed `xid` already. This protects any
    // snapshot whose xmin is at least `xid` and that a later seq_cst load shows to be current.
    void set(std::uint64_t xid) {
      check_open();
      check_xid(xid);
      hold(xid);
    }

    void clear() {
      check_open();
      raise_fully();
    }

    // False after a move.
    explicit operator bool() const { return slot_ != nullptr; }

   private:
    friend class Horizon;
    template <class, class>
    friend class internal::HeldSnapshots;

    Pin(Slot* slot, Shared* shared) : slot_(slot, Closer{shared}) {}

    static void check_xid(std::uint64_t xid) {
      if (xid >= kIdle) internal::misuse("Horizon: %" PRIu64 " is too large to be an xid", xid);
    }

    void check_open() const {
      if (slot_ == nullptr) internal::misuse("a pin was used after it had been moved from");
    }

    void hold(std::uint64_t xid) {
      // Pairs with the one in `load`: in the seq_cst order, that load follows this store or
      // precedes the caller's next load.
      slot_->xid.store(xid, std::memory_order_seq_cst);
    }

    // Moves a pin that is set to a later xid. Cheaper than `hold`.
    void raise(std::uint64_t xid) {
      // Pairs with the one in `load`: what was read under the old pin is read before clean-up.
      slot_->xid.store(xid, std::memory_order_release);
    }

    void raise_fully() { raise(kIdle); }

    std::unique_ptr<Slot, Closer> slot_;
  };

  // `max_pins` is from 1 to kMaxPins. Each takes 128 bytes.
  explicit Horizon(std::size_t max_pins) {
    internal::check_range("Horizon", "max_pins", max_pins, 1, kMaxPins);
    own_region_ = std::make_unique<internal::Region>(bytes_for(max_pins));
    create(*own_region_, max_pins);
  }

  Horizon(const Horizon&) = delete;
  Horizon& operator=(const Horizon&) = delete;

  ~Horizon() {
    if (const std::uint64_t open = shared_->open_pins.load(std::memory_order_relaxed); open != 0) {
      internal::misuse("a table or horizon was destroyed before %" PRIu64 " of its readers", open);
    }
  }

  // A pin that holds nothing yet, or none while `max_pins` are open. Lock-free.
  [[nodiscard]] std::optional<Pin> open_pin() {
    // Counting first makes a refusal exact: one pass over the slots could miss a vacancy that
    // moves.
    std::uint64_t open = shared_->open_pins.load(std::memory_order_relaxed);
    do {
      if (open == slots_.size()) return std::nullopt;
    } while (!shared_->open_pins.compare_exchange_weak(open, open + 1, std::memory_order_relaxed));

    auto index = static_cast<std::size_t>(shared_->next_slot.load(std::memory_order_relaxed));
    for (;;) {
      Slot& slot = slots_[index];
      index = (index + 1) % slots_.size();
      std::uint64_t closed = kClosed;
      // Pairs with the store in Closer. A cleaner may see only this pin's stores, and must still
      // come after what the slot's last owner read.
      if (slot.xid.compare_exchange_strong(closed, kIdle, std::memory_order_acquire)) {
        shared_->next_slot.store(index, std::memory_order_relaxed);
        return Pin(&slot, shared_);
      }
    }
  }

  // Returns the horizon, moved as far towards `xmin` as the pins allow. The caller has read `xmin`
  // under the lock of its table, as a snapshot would: the oldest running xid, but at most xmax.
  // Lock-free, linear in `max_pins`, and safe from many threads at once.
  std::uint64_t advance(std::uint64_t xmin) {
    Pin::check_xid(xmin);
    std::uint64_t oldest = xmin;
    for (const Slot& slot : slots_) oldest = std::min(oldest, load(slot));
    // A reader pins its stale snapshot before it learns that it is stale, so keep a maximum.
    for (;;) {
      // Pairs with the release below: whoever returns a horizon has seen what justified it.
      std::uint64_t known = shared_->horizon.load(std::memory_order_acquire);
      if (known >= oldest) return known;
      // Pairs with the acquire above.
      if (shared_->horizon.compare_exchange_weak(known, oldest, std::memory_order_release)) {
        return oldest;
      }
    }
  }

 private:
  template <class, class, class>
  friend class internal::TableBase;
  friend class internal::CsnCommits<Policy>;
  template <AtomicU64Policy, Lockable>
  friend class CsnTable;

  std::size_t index_of(const Pin& pin) const {
    return static_cast<std::size_t>(pin.slot_.get() - slots_.data());
  }

  bool is_pinned(std::size_t index) const { return load(slots_[index]) < kIdle; }

  // The greatest result of `advance` so far, or an earlier one.
  std::uint64_t last() const { return shared_->horizon.load(std::memory_order_relaxed); }

  static std::uint64_t load(const Slot& slot) {
    // Pairs with the stores in Pin::hold, Pin::raise and Closer.
    return slot.xid.load(std::memory_order_seq_cst);
  }

  static std::size_t bytes_for(std::size_t max_pins) {
    return internal::Region::bytes_for<Shared>() + internal::Region::bytes_for<Slot>(max_pins);
  }

  // A horizon inside its table's region.
  Horizon(internal::Region& region, std::size_t max_pins, std::uint64_t first_xid) {
    create(region, max_pins);
    shared_->horizon.store(first_xid, std::memory_order_relaxed);
  }

  void create(internal::Region& region, std::size_t max_pins) {
    shared_ = region.create<Shared>().data();
    slots_ = region.create<Slot>(max_pins);
  }

  std::unique_ptr<internal::Region> own_region_;
  Shared* shared_ = nullptr;
  std::span<Slot> slots_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_HORIZON_H_

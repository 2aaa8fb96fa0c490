// A fixed array of slots that owners claim and release, each on cache lines of its own.
//
// Claiming a slot and naming its owner are one step, so a process that dies anywhere in here leaves
// nothing that `reclaim` cannot find. `Data` has a `clear()`, which is called before each release.

#ifndef MVCCKIT_INTERNAL_SHARED_MEMORY_OWNED_SLOTS_H_
#define MVCCKIT_INTERNAL_SHARED_MEMORY_OWNED_SLOTS_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/padding.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"

namespace mvcckit::internal {

inline constexpr std::size_t kMaxSlots = std::size_t{1} << 20;
inline constexpr std::size_t kDefaultSlots = 128;

// The options of a part that takes only a number of slots.
struct SlotCount {
  SlotCount(std::size_t count = kDefaultSlots) : value(count) {}
  operator std::size_t() const { return value; }

  std::size_t value;
};

// Sorts `owners`, and drops the repeats and kNoOwner.
inline std::vector<Owner> distinct_owners(std::vector<Owner> owners) {
  std::erase(owners, kNoOwner);
  std::ranges::sort(owners);
  owners.erase(std::unique(owners.begin(), owners.end()), owners.end());
  return owners;
}

template <class Data, class Policy>
class OwnedSlots {
  static constexpr std::uint64_t kVacant = static_cast<std::uint64_t>(kNoOwner) + 1;

  struct Shared {
    AtomicU64<Policy> releases;
    AtomicU64<Policy> next;  // Only a hint.
  };

 public:
  class alignas(kPadding) Slot : public Data {
   public:
    std::optional<Owner> owner() const {
      const std::uint64_t owner = owner_.load(std::memory_order_relaxed);
      return owner == kVacant ? std::nullopt : std::optional(Owner{owner});
    }

   private:
    friend class OwnedSlots;
    AtomicU64<Policy> owner_{kVacant};
  };

  struct Release {
    void operator()(Slot* slot) const { release(*shared, *slot, owner); }
    Shared* shared = nullptr;
    Owner owner = kNoOwner;
  };
  using Claim = std::unique_ptr<Slot, Release>;

  static std::size_t bytes_for(std::size_t count) {
    return Region::bytes_for<Shared>() + Region::bytes_for<Slot>(count);
  }

  OwnedSlots(Region& region, std::size_t count)
      : shared_(region.place<Shared>().data()),
        slots_(region.place<Slot>(count)),
        is_on_heap_(region.is_on_heap()) {}

  OwnedSlots(const OwnedSlots&) = delete;
  OwnedSlots& operator=(const OwnedSlots&) = delete;

  ~OwnedSlots() {
    if (!is_on_heap_) return;  // The claims may be other processes'.
    std::size_t claims = 0;
    for (const Slot& slot : slots_) claims += slot.owner().has_value();
    if (claims != 0) {
      misuse("a table, horizon or registry was destroyed before %zu of its readers", claims);
    }
  }

  std::span<Slot> all() const { return slots_; }

  std::vector<Owner> owners() const {
    std::vector<Owner> found;
    for (const Slot& slot : slots_) found.push_back(slot.owner().value_or(kNoOwner));
    return distinct_owners(std::move(found));
  }

  // Null while all are taken. Lock-free.
  Claim claim(Owner owner) {
    const auto number = static_cast<std::uint64_t>(owner);
    check_range("a slot", "owner", number, 0, kVacant - 1);
    // One pass could miss a vacancy that moves, so a refusal needs a pass without a release.
    for (;;) {
      // Pairs with the increment in `release`: a slot whose release is counted looks vacant.
      const std::uint64_t releases = shared_->releases.load(std::memory_order_acquire);
      auto index = static_cast<std::size_t>(shared_->next.load(std::memory_order_relaxed));
      for (std::size_t left = slots_.size(); left > 0; --left) {
        Slot& slot = slots_[index];
        index = (index + 1) % slots_.size();
        if (!try_claim(slot, number)) continue;
        shared_->next.store(index, std::memory_order_relaxed);
        return Claim(&slot, Release{shared_, owner});
      }
      if (shared_->releases.load(std::memory_order_relaxed) == releases) return nullptr;
    }
  }

  // Releases the slots of `dead`, and returns how many. If `clear` does anything, two calls for one
  // owner must not overlap.
  std::size_t reclaim(Owner dead) {
    std::size_t count = 0;
    for (Slot& slot : slots_) {
      if (release(*shared_, slot, dead)) ++count;
    }
    return count;
  }

  static void check_reclaimable(Owner owner) {
    if (owner >= kNoOwner) misuse("reclaim: slots without an owner cannot be reclaimed");
  }

 private:
  static bool try_claim(Slot& slot, std::uint64_t owner) {
    // Pairs with the claim below: who sees a claim sees its thread's earlier releases counted.
    while (slot.owner_.load(std::memory_order_acquire) == kVacant) {
      std::uint64_t vacant = kVacant;
      // Pairs with the load above, and with `release`: this owner comes after the last one.
      if (slot.owner_.compare_exchange_weak(vacant, owner, std::memory_order_acq_rel)) return true;
    }
    return false;
  }

  // Leaves another owner's slot alone, as after a mistaken `reclaim`.
  static bool release(Shared& shared, Slot& slot, Owner owner) {
    if (slot.owner() != owner) return false;
    slot.clear();
    auto number = static_cast<std::uint64_t>(owner);
    // Pairs with the claim in `try_claim`.
    const bool done =
        slot.owner_.compare_exchange_strong(number, kVacant, std::memory_order_release);
    // Pairs with the acquire in `claim`.
    shared.releases.fetch_add(1, std::memory_order_release);
    return done;
  }

  Shared* shared_;
  std::span<Slot> slots_;
  bool is_on_heap_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SHARED_MEMORY_OWNED_SLOTS_H_

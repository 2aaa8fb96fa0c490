// A fixed array of slots that owners claim and release, each on cache lines of its own.
//
// Claiming a slot and naming its owner are one step, so a process that dies anywhere in here leaves
// nothing that `reclaim` cannot find. `Data` has a `reset()`, which is called before each release.
//
// No slot beyond the *reach* has ever been claimed, so a scan stops there. The reach doubles when a
// claim finds no vacancy within it, and so follows the most slots that have been taken at once.
//
// An owner that is reclaimed may in fact be alive. Each claim and each reclaim therefore changes
// the slot's tenure, which a claim checks before it touches the slot. A reclaim also moves the slot
// to its other copy of `Data`, so a store that has just passed that check does not affect the next
// owner.

#ifndef MVCCKIT_INTERNAL_SHARED_MEMORY_OWNED_SLOTS_H_
#define MVCCKIT_INTERNAL_SHARED_MEMORY_OWNED_SLOTS_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/shared_memory/process.h"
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
  // A slot holds one more than its owner, so that a vacant slot is all zeros.
  static constexpr std::uint64_t kVacant = 0;
  static std::uint64_t number_of(Owner owner) { return static_cast<std::uint64_t>(owner) + 1; }

  struct Shared {
    AtomicU64<Policy> releases;
    AtomicU64<Policy> next;  // Only a hint.
    AtomicU64<Policy> reach;
  };

 public:
  class alignas(kPadding) Slot {
   public:
    std::optional<Owner> owner() const {
      const std::uint64_t owner = owner_.load(std::memory_order_relaxed);
      return owner == kVacant ? std::nullopt : std::optional(Owner{owner - 1});
    }

    // The copy that is in use. It may be the wrong one unless the caller keeps `reclaim` out.
    Data& data() { return copies_[copy()]; }
    std::size_t copy() const {
      return static_cast<std::size_t>(tenure_.load(std::memory_order_relaxed) % 2);
    }

    std::array<Data, 2>& copies() { return copies_; }
    const std::array<Data, 2>& copies() const { return copies_; }

   private:
    friend class OwnedSlots;
    Data& copy_for(std::uint64_t tenure) { return copies_[static_cast<std::size_t>(tenure % 2)]; }

    AtomicU64<Policy> owner_;
    AtomicU64<Policy> tenure_;  // A claim adds two, and a reclaim one.
    std::array<Data, 2> copies_;
  };

  // One owner's hold on a slot. It is movable, and empty after a move. It keeps a view of shared
  // memory alive. In a child of `fork`, or after a reclaim, it writes nothing shared.
  class Claim {
   public:
    Claim() = default;

    explicit operator bool() const { return slot_ != nullptr; }
    const Slot* slot() const { return slot_.get(); }
    std::uint64_t tenure() const { return terms().tenure; }

    // Whether the slot is still this claim's to write. The claim is not empty.
    bool is_mine() const { return terms().hold_for(*slot_); }

    // The same without a call, but false on a system that makes that impossible.
    bool is_plainly_mine() const {
      return terms().process.is_marked() &&
             slot_->tenure_.load(std::memory_order_relaxed) == tenure();
    }

    // Leaves the slot to whoever is reclaiming it.
    void disown() { slot_.get_deleter().tenure = UINT64_MAX; }

    Data& unchecked_data() const { return *terms().data; }

    // It is a misuse if the slot is not this claim's. `user` is for the message: "a pin".
    Data& data(const char* user) const {
      if (slot_ == nullptr || !is_mine()) [[unlikely]] {
        refuse(user);
      }
      return *terms().data;
    }

    // The part of that check which reads nothing shared.
    void check_process(const char* user) const {
      if (terms().process.is_ancestor()) [[unlikely]] {
        refuse(user);
      }
    }

    [[noreturn, gnu::noinline, gnu::cold]] void refuse(const char* user) const {
      misuse("%s was used %s", user,
             slot_ == nullptr                ? "after it had been moved from"
             : terms().process.is_ancestor() ? "in a child of the process that opened it"
                                             : "after its owner had been reclaimed");
    }

   private:
    friend class OwnedSlots;

    struct Terms {
      bool hold_for(const Slot& slot) const {
        return !process.is_ancestor() && slot.tenure_.load(std::memory_order_relaxed) == tenure;
      }

      void operator()(Slot* slot) const {
        if (!hold_for(*slot) || slot->owner() != owner) return;
        data->reset();
        vacate(*shared, *slot, owner);
      }

      Process process;
      std::uint64_t tenure;
      Data* data;
      Owner owner;
      Shared* shared;
      std::shared_ptr<void> view;
    };

    Claim(Slot& slot, Terms terms) : slot_(&slot, std::move(terms)) {}
    const Terms& terms() const { return slot_.get_deleter(); }

    std::unique_ptr<Slot, Terms> slot_{nullptr, Terms{}};
  };

  // The two names are for a message.
  OwnedSlots(Region& region, std::size_t count, const char* part = "a table, horizon or registry",
             const char* users = "readers")
      : shared_(region.place<Shared>().data()),
        slots_(region.place<Slot>(count)),
        is_on_heap_(region.is_on_heap()),
        view_(region.view()),
        part_(part),
        users_(users) {}

  OwnedSlots(const OwnedSlots&) = delete;
  OwnedSlots& operator=(const OwnedSlots&) = delete;

  ~OwnedSlots() {
    if (!is_on_heap_) return;  // The claims may be other processes'.
    std::size_t claims = 0;
    for (const Slot& slot : in_reach()) claims += slot.owner().has_value();
    if (claims != 0) {
      misuse("%s was destroyed before %zu of its %s", part_, claims, users_);
    }
  }

  std::span<Slot> all() const { return slots_; }

  // The prefix of `all` that has every slot ever claimed.
  std::span<Slot> in_reach() const {
    // Pairs with `extend_reach`. A scan that misses a slot precedes, in the seq_cst order, all that
    // its owner stores there.
    return slots_.first(static_cast<std::size_t>(shared_->reach.load(std::memory_order_seq_cst)));
  }

  std::vector<Owner> owners() const {
    std::vector<Owner> found;
    for (const Slot& slot : in_reach()) found.push_back(slot.owner().value_or(kNoOwner));
    return distinct_owners(std::move(found));
  }

  // Empty while all are taken. Lock-free.
  Claim claim(Owner owner) {
    check_range("a slot", "owner", static_cast<std::uint64_t>(owner), 0,
                static_cast<std::uint64_t>(kNoOwner));
    const Process process = is_on_heap_ ? Process() : Process::current();
    // One pass could miss a vacancy that moves, so a refusal or a longer reach needs a pass without
    // a release.
    for (;;) {
      // Pairs with the increment in `vacate`: a slot whose release is counted looks vacant.
      const std::uint64_t releases = shared_->releases.load(std::memory_order_acquire);
      auto index = static_cast<std::size_t>(shared_->next.load(std::memory_order_relaxed));
      const std::size_t reach = in_reach().size();
      for (std::size_t left = reach; left > 0; --left) {
        if (index >= reach) index = 0;
        Slot& slot = slots_[index++];
        const std::optional<std::uint64_t> tenure = try_claim(slot, owner);
        if (!tenure) continue;
        shared_->next.store(index, std::memory_order_relaxed);
        return Claim(slot,
                     {process, *tenure, &slot.copy_for(*tenure), owner, shared_, view_.lock()});
      }
      if (shared_->releases.load(std::memory_order_relaxed) != releases) continue;
      if (reach == slots_.size()) return Claim();
      extend_reach(reach);
    }
  }

  // Releases the slots of `dead`, and returns how many. If `reset` does anything, two calls for one
  // owner must not overlap.
  std::size_t reclaim(Owner dead) {
    return reclaim(dead, [](std::size_t /*index*/) { return true; });
  }

  // The same for those slots of `dead` for which empty(index) returns true.
  std::size_t reclaim(Owner dead, const auto& empty) {
    std::size_t count = 0;
    for (Slot& slot : in_reach()) {
      if (slot.owner() != dead || !empty(static_cast<std::size_t>(&slot - slots_.data()))) continue;
      if (evict(slot, dead) && vacate(*shared_, slot, dead)) ++count;
    }
    return count;
  }

  // Gives the slots of `dead` to `heir`, who cannot use them, but for whom they can be reclaimed.
  void hand_over(Owner dead, Owner heir) {
    for (Slot& slot : in_reach()) {
      std::uint64_t number = number_of(dead);
      if (evict(slot, dead))
        slot.owner_.compare_exchange_strong(number, number_of(heir), std::memory_order_relaxed);
    }
  }

  // Renames the owner of one slot, whose claim then no longer releases it.
  void rename(std::size_t index, Owner owner, Owner heir) {
    std::uint64_t number = number_of(owner);
    slots_[index].owner_.compare_exchange_strong(number, number_of(heir),
                                                 std::memory_order_relaxed);
  }

  static void check_reclaimable(Owner owner) {
    if (owner >= kNoOwner) misuse("reclaim: slots without an owner cannot be reclaimed");
  }

 private:
  void extend_reach(std::uint64_t seen) {
    shared_->next.store(seen, std::memory_order_relaxed);
    const std::uint64_t doubled = std::clamp<std::uint64_t>(2 * seen, 1, slots_.size());
    // Pairs with the load in `in_reach`.
    shared_->reach.compare_exchange_strong(seen, doubled, std::memory_order_seq_cst);
  }

  // Returns the new tenure, or none if the slot is taken.
  std::optional<std::uint64_t> try_claim(Slot& slot, Owner owner) {
    // Pairs with the claim below: who sees a claim sees its thread's earlier releases counted.
    while (slot.owner_.load(std::memory_order_acquire) == kVacant) {
      std::uint64_t tenure = slot.tenure_.load(std::memory_order_relaxed);
      std::uint64_t vacant = kVacant;
      const std::uint64_t number = number_of(owner);
      // Pairs with the load above, and with `vacate`: this owner comes after the last one.
      if (!slot.owner_.compare_exchange_weak(vacant, number, std::memory_order_acq_rel)) continue;
      // Pairs with both orders in `evict`.
      if (slot.tenure_.compare_exchange_strong(tenure, tenure + 2, std::memory_order_acq_rel)) {
        return tenure + 2;
      }
      // Another owner has come and gone meanwhile, or this one has been reclaimed already.
      vacate(*shared_, slot, owner);
    }
    return std::nullopt;
  }

  // Ends the tenure of `dead`. False if the slot is another owner's. If `dead` is alive it may
  // vacate the slot at any moment, so this resets only the copy that no newcomer can have.
  static bool evict(Slot& slot, Owner dead) {
    for (;;) {
      // Pairs with `try_claim`: who sees a tenure sees its owner, or a later one.
      std::uint64_t tenure = slot.tenure_.load(std::memory_order_acquire);
      if (slot.owner() != dead) return false;
      slot.copy_for(tenure + 1).reset();
      // Pairs with `try_claim`: the next owner's stores come after that reset.
      if (slot.tenure_.compare_exchange_strong(tenure, tenure + 1, std::memory_order_release)) {
        slot.copy_for(tenure).reset();
        return true;
      }
    }
  }

  static bool vacate(Shared& shared, Slot& slot, Owner owner) {
    std::uint64_t number = number_of(owner);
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
  std::weak_ptr<void> view_;
  const char* part_;
  const char* users_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SHARED_MEMORY_OWNED_SLOTS_H_

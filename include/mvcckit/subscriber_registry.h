// Lets a ring's producer wake idle subscribers before they are lapped, as PostgreSQL's sinval does.
//
//   auto member = registry.join(ring, my_pid).value();
//   if (member.wait_until_woken(1s)) member.drain(on_message, on_reset);
//
//   while (auto owner = registry.wake_laggard(ring, Capacity / 2)) ...  // in the producer
//
// The registry lies beside one ring, which does not know of it, so `publish` costs what it did. A
// member reads as a subscriber does, and then notes its position on a cache line of its own. Every
// member function of the registry is safe from many threads at once.

#ifndef MVCCKIT_SUBSCRIBER_REGISTRY_H_
#define MVCCKIT_SUBSCRIBER_REGISTRY_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/futex.h"
#include "mvcckit/internal/base/signal.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/owned_slots.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"

namespace mvcckit {

namespace internal {
template <class Ring, class Policy, class Word>
class BasicSubscriberRegistry;
}  // namespace internal

// `Ring` is an InvalidationRing or a MultiProducerRing. The members are below, where the word that
// threads sleep on is a parameter for the models.
template <class Ring, internal::PolicyArgument Policy = DefaultPolicy>
using SubscriberRegistry = internal::BasicSubscriberRegistry<Ring, Policy, internal::Futex>;

namespace internal {

template <class Ring, class Policy, class Word>
class BasicSubscriberRegistry {
  static_assert(requires { typename Ring::Subscriber; }, "mvcckit: Ring must be one of our rings");

  struct Progress {
    static void clear() {}

    AtomicU64<Policy> position;  // The member writes it.
    AtomicU64<Policy> woken_at;  // The ring's head then. Producers write it.
    Signal<Word> signal;
  };
  using Slots = OwnedSlots<Progress, Policy>;

 public:
  // A registered subscriber. It is movable, belongs to one thread at a time, and must not
  // outlive a ring or registry on the heap.
  class Member {
   public:
    // As in a Subscriber, and wait-free too.

    void drain(auto&& on_message, auto&& on_reset) {
      progress();
      subscriber_.drain(on_message, on_reset);
      note_position();
    }

    PollResult poll(std::span<typename Ring::value_type> out) {
      progress();
      const PollResult result = subscriber_.poll(out);
      note_position();
      return result;
    }

    [[nodiscard]] std::uint64_t lag() const { return subscriber_.lag(); }
    [[nodiscard]] std::uint64_t position() const { return subscriber_.position(); }
    [[nodiscard]] std::uint64_t resets() const { return subscriber_.resets(); }

    // Whether `wake_laggard` chose this member in time, or had done so before. That stands until
    // the member has read as far as the head was then. A timeout of zero only asks.
    [[nodiscard]] bool wait_until_woken(std::chrono::duration<double> timeout) {
      return progress().signal.wait(timeout, [this] {
        // Pairs with the release in `wake_laggard`: a drain then reaches that head.
        return progress().woken_at.load(std::memory_order_acquire) > subscriber_.position();
      });
    }

   private:
    friend class BasicSubscriberRegistry;

    Member(const Ring& ring, typename Slots::Claim slot)
        : subscriber_(ring.subscribe()), slot_(std::move(slot)) {
      progress().woken_at.store(0, std::memory_order_relaxed);
      note_position();
    }

    // Also checks that the slot is still this member's.
    Progress& progress() { return slot_.data("a member"); }

    void note_position() {
      progress().position.store(subscriber_.position(), std::memory_order_relaxed);
    }

    typename Ring::Subscriber subscriber_;
    typename Slots::Claim slot_;
  };

  // `max_members` is from 1 to 2^20, and 128 by default. Each takes 128 bytes.
  explicit BasicSubscriberRegistry(std::size_t max_members = kDefaultSlots)
      : BasicSubscriberRegistry(Region(bytes_for(max_members)), max_members) {}

  // A member at the head, or none while there are `max_members`. Lock-free.
  [[nodiscard]] std::optional<Member> join(const Ring& ring, Owner owner = kNoOwner) {
    auto slot = slots_.claim(owner);
    if (!slot) return std::nullopt;
    return Member(ring, std::move(slot));
  }

  // Wakes the member that lags furthest, if by more than `threshold` messages, and returns its
  // owner, whom the engine may rouse in its own way too. A member that has been woken is passed
  // over until it has caught up; one that is just joining or draining may be woken in vain.
  // Lock-free, and linear in `max_members`, so call it once for many messages.
  std::optional<Owner> wake_laggard(const Ring& ring, std::uint64_t threshold) {
    const std::uint64_t head = ring.subscribe().position();
    if (head <= threshold) return std::nullopt;
    while (std::optional<Laggard> laggard = furthest_before(head - threshold)) {
      auto& [slot, owner, woken_at] = *laggard;
      // Pairs with the acquire in `wait_until_woken`.
      if (slot->woken_at.compare_exchange_strong(woken_at, head, std::memory_order_release)) {
        slot->signal.notify();
        return owner;
      }
    }
    return std::nullopt;
  }

  // Each owner that has a member, in ascending order.
  [[nodiscard]] std::vector<Owner> owners() const { return slots_.owners(); }

  // Removes the members of a dead owner, and returns how many. If the owner is alive after all, the
  // next use of such a member is a misuse.
  std::size_t reclaim(Owner dead) {
    slots_.check_reclaimable(dead);
    return slots_.reclaim(dead);
  }

 private:
  friend struct Sharing<BasicSubscriberRegistry>;
  using Options = SlotCount;

  struct Laggard {
    Progress* slot;
    Owner owner;
    std::uint64_t woken_at;
  };

  static std::size_t bytes_for(std::size_t max_members) {
    check_range("SubscriberRegistry", "max_members", max_members, 1, kMaxSlots);
    return Slots::bytes_for(max_members);
  }

  static Layout layout(std::size_t max_members) {
    return Layout{"SubscriberRegistry", bytes_for(max_members), {{"max_members", max_members}}}
        .with_policy<Policy>();
  }

  BasicSubscriberRegistry(Region region, std::size_t max_members)
      : region_(std::move(region)), slots_(region_, max_members) {}

  std::optional<Laggard> furthest_before(std::uint64_t limit) const {
    std::optional<Laggard> furthest;
    for (auto& slot : slots_.all()) {
      Progress& progress = slot.data();
      const std::uint64_t position = progress.position.load(std::memory_order_relaxed);
      if (position >= limit) continue;
      const std::uint64_t woken_at = progress.woken_at.load(std::memory_order_relaxed);
      const std::optional<Owner> owner = slot.owner();
      if (!owner || woken_at > position) continue;
      furthest = {&progress, *owner, woken_at};
      limit = position;
    }
    return furthest;
  }

  Region region_;
  Slots slots_;
};

}  // namespace internal

}  // namespace mvcckit

#endif  // MVCCKIT_SUBSCRIBER_REGISTRY_H_

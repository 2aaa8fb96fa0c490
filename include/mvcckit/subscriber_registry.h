// Lets a ring's producer wake idle subscribers before they are lapped, as PostgreSQL's sinval does.
//
//   auto member = registry.join(ring, my_pid).value();
//   if (member.wait_until_woken(1s)) member.drain(on_message, on_reset);
//
//   registry.wake_laggards(ring, Capacity / 2, [](Owner woken) { ... });  // in the producer
//
// The registry lies beside one ring, which does not know of it, so `publish` costs no more. A
// member reads as a subscriber does, and then notes its position on a cache line of its own.

#ifndef MVCCKIT_SUBSCRIBER_REGISTRY_H_
#define MVCCKIT_SUBSCRIBER_REGISTRY_H_

#include <atomic>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/futex.h"
#include "mvcckit/internal/base/signal.h"
#include "mvcckit/internal/base/thread_memory.h"
#include "mvcckit/internal/shared_memory/owned_slots.h"
#include "mvcckit/internal/shared_memory/placer.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"

namespace mvcckit {

namespace internal {
template <class Ring, class Policy, class Word>
class BasicSubscriberRegistry;
}  // namespace internal

// A fixed number of slots for one ring's subscribers, so that a producer can see which of them lag.
// `Ring` is an InvalidationRing or a MultiProducerRing, and `Policy` chooses the atomics. Pass the
// same ring to every call. Every function of the registry is safe from many threads at once. The
// registry cannot be copied or moved. Unless it is in shared memory, destroying it before its
// members is a misuse.
template <class Ring, internal::PolicyArgument Policy = DefaultPolicy>
using SubscriberRegistry = internal::BasicSubscriberRegistry<Ring, Policy, internal::Futex>;

namespace internal {

// `Word` is what threads sleep on, and is a parameter for the models.
template <class Ring, class Policy, class Word>
class BasicSubscriberRegistry {
  static_assert(requires { typename Ring::Subscriber; }, "mvcckit: Ring must be one of our rings");

  struct Progress {
    static void reset() {}

    AtomicU64<Policy> position;  // The member writes it.
    AtomicU64<Policy> woken_at;  // The ring's head then. Producers write it.
    Signal<Word> signal;
  };
  using Slots = OwnedSlots<Progress, Policy>;

 public:
  // A subscriber that has a slot in the registry, and releases the slot when it is destroyed. It
  // can be moved but not copied, and belongs to one thread at a time. It must not outlive the ring,
  // or a registry that is not in shared memory.
  //
  // It is a misuse to call `drain`, `poll` or `wait_until_woken` on a member that has been moved
  // from, reclaimed, or inherited through `fork` from a registry in shared memory.
  class Member {
   public:
    // Calls `on_message(const Message&)` for each unread message, in order, or `on_reset()` if
    // messages were lost, as `InvalidationRing::Subscriber::drain` does. Wait-free.
    void drain(auto&& on_message, auto&& on_reset) {
      progress();
      subscriber_.drain(on_message, on_reset);
      note_position();
    }

    // Copies as many unread messages as fit into `out`, or reports a reset, as
    // `InvalidationRing::Subscriber::poll` does. Wait-free.
    PollResult poll(std::span<typename Ring::value_type> out) {
      progress();
      const PollResult result = subscriber_.poll(out);
      note_position();
      return result;
    }

    // Returns how many messages have been published and not read. Wait-free.
    [[nodiscard]] std::uint64_t lag() const { return subscriber_.lag(); }

    // Returns the position of the next message that this member will read. Wait-free.
    [[nodiscard]] std::uint64_t position() const { return subscriber_.position(); }

    // Returns how many resets this member has had. Wait-free.
    [[nodiscard]] std::uint64_t resets() const { return subscriber_.resets(); }

    // Sleeps until `wake_laggard` or `wake_laggards` has chosen this member, and returns true, or
    // returns false after `timeout`. An earlier choice counts too, until the member has read what
    // was published before that choice. With a timeout of zero the call only asks. Blocking.
    [[nodiscard]] bool wait_until_woken(std::chrono::duration<double> timeout) {
      return progress().signal.wait(timeout, [this] {
        // Pairs with the release in `wake`: a drain then reaches that head.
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

  // Makes a registry with `max_members` slots of 128 bytes each. `kDefaultSlots` is 128. It is a
  // misuse unless `max_members` is from 1 to 2^20.
  explicit BasicSubscriberRegistry(std::size_t max_members = kDefaultSlots)
      : BasicSubscriberRegistry(Placer<BasicSubscriberRegistry>::on_heap(max_members),
                                max_members) {}

  // Returns a member that gets the messages published on `ring` from now on, or std::nullopt while
  // there are `max_members` members. `owner` names the caller to `wake_laggard` and `reclaim`.
  // Lock-free.
  [[nodiscard]] std::optional<Member> join(const Ring& ring, Owner owner = kNoOwner) {
    auto slot = slots_.claim(owner);
    if (!slot) return std::nullopt;
    return Member(ring, std::move(slot));
  }

  // Wakes the member that lags furthest, if it lags by more than `threshold` messages. Returns that
  // member's owner, which may be kNoOwner, or std::nullopt if it woke nobody. If the owner sleeps
  // elsewhere, such as on a socket, the engine must signal it too.
  //
  // A woken member is passed over until it has read what was published before it was woken. A
  // member that is just joining or draining may be woken in vain. The call takes time linear in the
  // most members that the registry has had at once, so make it once for many messages. While
  // nothing is published, one thread's further calls find members that lag equally far at once.
  // Lock-free.
  std::optional<Owner> wake_laggard(const Ring& ring, std::uint64_t threshold) {
    const std::uint64_t head = ring.subscribe().position();
    if (head <= threshold) return std::nullopt;
    while (const std::optional<Laggard> laggard = furthest_before(head - threshold, head)) {
      if (wake(*laggard, head)) return laggard->owner;
    }
    return std::nullopt;
  }

  // Wakes every member that `wake_laggard` could choose, in no certain order, and calls
  // `on_woken(owner)` for each. It takes about as long as one call of `wake_laggard`, apart from
  // the wakes themselves. Lock-free, apart from `on_woken`.
  void wake_laggards(const Ring& ring, std::uint64_t threshold,
                     std::invocable<Owner> auto on_woken) {
    const std::uint64_t head = ring.subscribe().position();
    if (head <= threshold) return;
    for (auto& slot : slots_.in_reach()) {
      while (const std::optional<Laggard> laggard = laggard_in(slot, head - threshold)) {
        if (!wake(*laggard, head)) continue;
        on_woken(laggard->owner);
        break;
      }
    }
  }

  // Returns each owner that has a member, except kNoOwner, in ascending order. Wait-free, apart
  // from allocation.
  [[nodiscard]] std::vector<Owner> owners() const { return slots_.owners(); }

  // Removes the members of the owner `dead`, and returns how many. It is a misuse if `dead` is
  // kNoOwner. If the owner is alive after all, its members' next reads are a misuse. Lock-free.
  std::size_t reclaim(Owner dead) {
    slots_.check_reclaimable(dead);
    return slots_.reclaim(dead);
  }

 private:
  friend struct Placer<BasicSubscriberRegistry>;
  using Options = SlotCount;

  struct Laggard {
    Progress* progress;
    Owner owner;
    std::uint64_t position;
    std::uint64_t woken_at;
  };

  struct LastChoice {
    std::uint64_t key = 0;  // Of the registry, plus the ring's head.
    std::uint64_t position = 0;
    std::size_t index = 0;
  };

  static void check(std::size_t max_members) {
    check_range("SubscriberRegistry", "max_members", max_members, 1, kMaxSlots);
  }

  static Layout layout(std::size_t max_members) {
    return Layout{"SubscriberRegistry", {{"max_members", max_members}}}.with_policy<Policy>();
  }

  BasicSubscriberRegistry(Region region, std::size_t max_members)
      : region_(std::move(region)), slots_(region_, max_members) {}

  // The slot's member, if it is before `limit` and has not been woken since it got there.
  static std::optional<Laggard> laggard_in(typename Slots::Slot& slot, std::uint64_t limit) {
    Progress& progress = slot.data();
    const std::uint64_t position = progress.position.load(std::memory_order_relaxed);
    if (position >= limit) return std::nullopt;
    const std::uint64_t woken_at = progress.woken_at.load(std::memory_order_relaxed);
    const std::optional<Owner> owner = slot.owner();
    if (!owner || woken_at > position) return std::nullopt;
    return Laggard{&progress, *owner, position, woken_at};
  }

  // Members only read on, so at one head nobody lags further than the last choice did. Idle members
  // all lag equally far, and a search that goes on from the last choice finds the next of them at
  // once.
  std::optional<Laggard> furthest_before(std::uint64_t limit, std::uint64_t head) const {
    auto&& last = recall<LastChoice, Policy>();
    if (last.key != key_ + head) static_cast<LastChoice&>(last) = {key_ + head, 0, 0};
    const auto slots = slots_.in_reach();
    std::optional<Laggard> furthest;
    for (std::size_t i = 0, index = last.index;
         i < slots.size() && (!furthest || limit > last.position); ++i, ++index) {
      if (index >= slots.size()) index = 0;
      if (const std::optional<Laggard> laggard = laggard_in(slots[index], limit)) {
        furthest = laggard;
        limit = laggard->position;
        last.index = index;
      }
    }
    if (furthest) last.position = limit;
    return furthest;
  }

  // False if another producer has come first.
  static bool wake(const Laggard& laggard, std::uint64_t head) {
    std::uint64_t seen = laggard.woken_at;
    // Pairs with the acquire in `wait_until_woken`.
    if (!laggard.progress->woken_at.compare_exchange_strong(seen, head, std::memory_order_release))
      return false;
    laggard.progress->signal.notify();
    return true;
  }

  Region region_;
  Slots slots_;
  std::uint64_t key_ = fresh_key();
};

}  // namespace internal

}  // namespace mvcckit

#endif  // MVCCKIT_SUBSCRIBER_REGISTRY_H_

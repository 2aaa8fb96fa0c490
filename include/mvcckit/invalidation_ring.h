// Broadcasts cache invalidations from one producer to any number of subscribers.
//
//   InvalidationRing<Message, 4096> ring;
//   auto subscriber = ring.subscribe();
//   ring.publish(message);
//   subscriber.drain([](const Message& m) { /* drop one entry */ }, [] { /* drop them all */ });
//
// The producer does not know its subscribers: it never waits for one, and its cost does not depend
// on their number. A subscriber writes nothing shared. One that is at most `Capacity` messages
// behind gets every message, intact and in order; one that is further behind gets a reset. What the
// producer wrote before publishing is visible to whoever gets that message, or a reset in its
// place.
//
// The ring holds its messages in place and no pointer. docs/guide/caches.md says in which
// order to publish and commit; the two obvious ones both give stale reads.

#ifndef MVCCKIT_INVALIDATION_RING_H_
#define MVCCKIT_INVALIDATION_RING_H_

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <type_traits>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/padding.h"
#include "mvcckit/internal/base/part_lock.h"
#include "mvcckit/internal/ring/message_entry.h"
#include "mvcckit/internal/ring/ring_ends.h"
#include "mvcckit/internal/ring/ring_layout.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/lock.h"

namespace mvcckit {

struct [[nodiscard]] PollResult {
  std::size_t count = 0;
  bool reset = false;  // Messages were lost, and `count` is zero.
};

// One thread publishes at a time. If a producer dies, its `publish` has happened wholly or not at
// all, and another may take over.
template <class Message, std::size_t Capacity, internal::PolicyArgument Policy = DefaultPolicy>
class InvalidationRing {
  static_assert(std::is_trivially_copyable_v<Message>,
                "mvcckit: Message must be trivially copyable");
  static_assert(Capacity > 0, "mvcckit: Capacity must be at least 1");

 public:
  using value_type = Message;

  // A position in the ring. It belongs to one thread at a time and must not outlive the ring. A
  // copy reads on independently. Every member is wait-free.
  class Subscriber {
   public:
    // Calls on_message(const Message&) for everything published before this call, in order. If
    // messages were lost it calls on_reset() in place of the rest, with the subscriber already at
    // the head, so nothing published during a reload is missed. A callback may publish, and may
    // drain again: each message still arrives once, and in order. If a callback throws, the next
    // call starts again from that message or reset.
    template <std::invocable<const Message&> OnMessage, std::invocable OnReset>
    void drain(OnMessage&& on_message, OnReset&& on_reset) {
      const InvalidationRing& ring = *ring_;
      const std::uint64_t head = ring.head_.end();
      // One at a time, so that no message waits in a buffer while a callback moves the cursor.
      for (std::uint64_t at = cursor_.position; at < head; at = cursor_.position) {
        const auto copy = ring.entries_[index(at)].read();
        const auto go_back = [this, at] { cursor_.position = at; };
        if (ring.head_.has_lapped(at, Capacity)) [[unlikely]] {
          cursor_.skip_to(ring.head_);
          return internal::undo_on_throw([&] { on_reset(); }, go_back);
        }
        cursor_.position = at + 1;
        internal::undo_on_throw([&] { on_message(copy.message); }, go_back);
      }
    }

    // Copies into `out`, in order, as much as fits of what was published before this call, or
    // reports a reset and moves to the head. Elements from `count` on may have been overwritten.
    PollResult poll(std::span<Message> out) {
      const InvalidationRing& ring = *ring_;
      const auto count = cursor_.poll(ring.head_, Capacity, out.size(), [&](auto at, auto i) {
        ring.entries_[index(at)].read(out.data() + i);
      });
      return {count.value_or(0), !count};
    }

    // How many messages have been published and not read. More than `Capacity` means a reset.
    [[nodiscard]] std::uint64_t lag() const { return ring_->head_.lag_of(cursor_.position); }

    // How many messages are behind it, read or lost, since the ring was made.
    [[nodiscard]] std::uint64_t position() const { return cursor_.position; }

    [[nodiscard]] std::uint64_t resets() const { return cursor_.resets; }

   private:
    friend class InvalidationRing;

    explicit Subscriber(const InvalidationRing& ring) : ring_(&ring), cursor_{ring.head_.end()} {}

    const InvalidationRing* ring_;
    internal::RingCursor cursor_;
  };

  // Starts at the head. Wait-free, and safe from any thread.
  [[nodiscard]] Subscriber subscribe() const { return Subscriber(*this); }

  // Returns the position after the message. A subscriber whose `position()` has reached that has
  // had the message, or a reset in its place. Wait-free.
  std::uint64_t publish(const Message& message) {
    return publish(std::span(std::addressof(message), 1));
  }

  // The same for several messages, which appear together. More than `Capacity` reset every
  // subscriber.
  std::uint64_t publish(std::span<const Message> messages) {
    return head_.publish(messages.size(), Capacity,
                         [&](auto at, auto i) { entries_[index(at)].write(messages[i]); });
  }

  // Gives every subscriber a reset, in place of messages that a dead process failed to publish. It
  // counts as a publish. Wait-free.
  void reset_subscribers() { head_.lap_everyone(Capacity); }

 private:
  friend struct internal::Sharing<InvalidationRing>;
  using Options = internal::NoOptions;
  static constexpr bool kWorksReadOnly = !Policy::kLoadsWrite;

  static internal::Layout layout(Options /*none*/) {
    return internal::ring_layout<InvalidationRing, Capacity, Policy>("InvalidationRing");
  }

  static std::size_t index(std::uint64_t position) {
    return static_cast<std::size_t>(position % Capacity);
  }

  alignas(internal::kPadding) internal::RingHead<Policy> head_;
  alignas(
      internal::kPadding) std::array<internal::MessageEntry<Message, Policy>, Capacity> entries_;
};

// An InvalidationRing on which any thread may publish. Producers take a lock; subscribers do not.
template <class Message, std::size_t Capacity, internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class MultiProducerRing {
  using Ring = InvalidationRing<Message, Capacity, Policy>;

 public:
  using value_type = Message;
  using Subscriber = typename Ring::Subscriber;

  // Wait-free.
  [[nodiscard]] Subscriber subscribe() const { return ring_.subscribe(); }

  // As in InvalidationRing, but it blocks on other producers.
  std::uint64_t publish(const Message& message) {
    return publish(std::span(std::addressof(message), 1));
  }

  // The same, and no other producer's message comes between these.
  std::uint64_t publish(std::span<const Message> messages) {
    const std::lock_guard guard(lock_);
    return ring_.publish(messages);
  }

  // As in InvalidationRing. Blocks on other producers.
  void reset_subscribers() {
    const std::lock_guard guard(lock_);
    ring_.reset_subscribers();
  }

 private:
  friend class internal::Region;
  friend struct internal::Sharing<MultiProducerRing>;
  using Options = internal::NoOptions;
  static constexpr bool kWorksReadOnly = !Policy::kLoadsWrite;

  static internal::Layout layout(Options /*none*/) {
    return internal::ring_layout<MultiProducerRing, Capacity, Policy>("MultiProducerRing")
        .template with_lock<Lock>();
  }

  void share() { lock_.share(); }

  alignas(internal::kPadding) internal::PartLock<Lock> lock_;
  Ring ring_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_INVALIDATION_RING_H_

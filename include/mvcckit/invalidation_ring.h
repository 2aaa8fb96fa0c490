// Broadcasts cache invalidations from one producer to any number of subscribers.
//
//   InvalidationRing<Message, 4096> ring;
//   auto subscriber = ring.subscribe();
//   ring.publish(message);
//   subscriber.drain([](const Message& m) { /* drop one entry */ }, [] { /* drop them all */ });
//
// The producer does not know its subscribers: it never waits for them, and its cost does not depend
// on their number. A subscriber writes nothing shared. If it is at most `Capacity` messages behind,
// counting a `publish` that is under way, it gets every message, intact and in order. If it is
// further behind, it gets a reset instead, and must drop its whole cache. What the producer wrote
// before publishing is visible to whoever gets that message, or a reset in its place.
//
// A position counts messages since the ring was made, and the head is the position after the newest
// message. docs/guide/caches.md says in which order to publish and commit; the two obvious orders
// both give stale reads.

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
#include "mvcckit/internal/base/part_lock.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/ring/ring_ends.h"
#include "mvcckit/internal/ring/ring_entries.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/lock.h"

namespace mvcckit {

// What a subscriber's `poll` found.
struct [[nodiscard]] PollResult {
  // How many messages were copied, from zero to the size of the buffer.
  std::size_t count = 0;
  // Whether messages were lost. If so, `count` is zero, and the caller must drop its whole cache.
  bool reset = false;
};

// A ring with one producer at a time. `Message` is any trivially copyable type, `Capacity` is how
// many messages the ring keeps, at least 1, and `Policy` chooses the atomics. The messages lie
// inside the object, so allocate a large ring on the heap. The ring holds no pointer, cannot be
// copied or moved, and must outlive its subscribers.
//
// Calls of `publish` and `reset_subscribers` must not overlap, but any thread may subscribe or read
// meanwhile. If a producer dies, its `publish` has happened wholly or not at all, and another
// producer may take over.
template <class Message, std::size_t Capacity, internal::PolicyArgument Policy = DefaultPolicy>
class InvalidationRing {
  static_assert(std::is_trivially_copyable_v<Message>,
                "mvcckit: Message must be trivially copyable");
  static_assert(Capacity > 0, "mvcckit: Capacity must be at least 1");

 public:
  // The type of a message.
  using value_type = Message;

  // One connection's position in the ring. It belongs to one thread at a time, needs no closing,
  // and must not outlive the ring. It can be copied and moved, and a copy reads on independently.
  // Every member is wait-free.
  class Subscriber {
   public:
    // Calls `on_message(const Message&)` for each unread message that was published before this
    // call, in order. If messages were lost, it calls `on_reset()` in place of the rest. The
    // subscriber is at the head by then, so it misses nothing that is published during a reload.
    //
    // A callback may publish, and may drain again: each message still arrives once, and in order.
    // If a callback throws, the next call starts again from that message or reset.
    template <std::invocable<const Message&> OnMessage, std::invocable OnReset>
    void drain(OnMessage&& on_message, OnReset&& on_reset) {
      const InvalidationRing& ring = *ring_;
      const std::uint64_t head = ring.head_.end();
      // One at a time, so that no message waits in a buffer while a callback moves the position.
      for (std::uint64_t at = tail_.position; at < head; at = tail_.position) {
        const auto copy = ring.entries_[index(at)].read();
        const auto go_back = [this, at] { tail_.position = at; };
        if (ring.head_.has_lapped(at, Capacity)) [[unlikely]] {
          tail_.skip_to(ring.head_);
          return internal::undo_on_throw([&] { on_reset(); }, go_back);
        }
        tail_.position = at + 1;
        internal::undo_on_throw([&] { on_message(copy.message); }, go_back);
      }
    }

    // Copies unread messages into `out`, in order, as many as fit, and returns their count. If
    // messages were lost, it moves to the head and reports a reset instead. Elements of `out`
    // beyond the count may have been overwritten.
    PollResult poll(std::span<Message> out) {
      const InvalidationRing& ring = *ring_;
      const auto count = tail_.poll(ring.head_, Capacity, out.size(), [&](auto at, auto i) {
        ring.entries_[index(at)].read(out.data() + i);
      });
      return {count.value_or(0), !count};
    }

    // Returns how many messages have been published and not read. If they are more than `Capacity`,
    // the next read gives a reset.
    [[nodiscard]] std::uint64_t lag() const { return ring_->head_.lag_of(tail_.position); }

    // Returns the position of the next message that this subscriber will read.
    [[nodiscard]] std::uint64_t position() const { return tail_.position; }

    // Returns how many resets this subscriber has had.
    [[nodiscard]] std::uint64_t resets() const { return tail_.resets; }

   private:
    friend class InvalidationRing;

    explicit Subscriber(const InvalidationRing& ring) : ring_(&ring), tail_{ring.head_.end()} {}

    const InvalidationRing* ring_;
    internal::RingTail tail_;
  };

  // Returns a subscriber that gets the messages published from now on. Wait-free.
  [[nodiscard]] Subscriber subscribe() const { return Subscriber(*this); }

  // Publishes `message`, and returns the position after it. A subscriber whose `position()` has
  // reached the result has had the message, or a reset in its place. Wait-free.
  std::uint64_t publish(const Message& message) {
    return publish(std::span(std::addressof(message), 1));
  }

  // Publishes `messages`, which become visible together, and returns the position after them.
  // Publishing more than `Capacity` at once resets every subscriber. Wait-free.
  std::uint64_t publish(std::span<const Message> messages) {
    return head_.publish(messages.size(), Capacity,
                         [&](auto at, auto i) { entries_[index(at)].write(messages[i]); });
  }

  // Gives every subscriber a reset, in place of messages that a dead process failed to publish. It
  // must not overlap a `publish`. Wait-free.
  void reset_subscribers() { head_.lap_everyone(Capacity); }

  // For the library's own parts.
  void announce(const Message& message) {
    publish(message);
    head_.announce();
  }

 private:
  friend struct internal::Placer<InvalidationRing>;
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

// An InvalidationRing on which any thread may publish. Producers take a `Lock`, and subscribers do
// not. The other template parameters are InvalidationRing's. Every member is safe from many threads
// at once. The ring cannot be copied or moved, and must outlive its subscribers.
template <class Message, std::size_t Capacity, internal::PolicyArgument Policy = DefaultPolicy,
          internal::LockArgument Lock = DefaultLock>
class MultiProducerRing {
  using Ring = InvalidationRing<Message, Capacity, Policy>;

 public:
  // The type of a message.
  using value_type = Message;

  // One connection's position in the ring:
  // `InvalidationRing<Message, Capacity, Policy>::Subscriber`.
  using Subscriber = typename Ring::Subscriber;

  // Returns a subscriber that gets the messages published from now on. Wait-free.
  [[nodiscard]] Subscriber subscribe() const { return ring_.subscribe(); }

  // Publishes `message`, and returns the position after it. Blocking, but only on other producers.
  std::uint64_t publish(const Message& message) {
    return publish(std::span(std::addressof(message), 1));
  }

  // Publishes `messages` together, with no other producer's message between them, and returns the
  // position after them. Publishing more than `Capacity` at once resets every subscriber. Blocking,
  // but only on other producers.
  std::uint64_t publish(std::span<const Message> messages) {
    const std::lock_guard guard(lock_);
    return ring_.publish(messages);
  }

  // Gives every subscriber a reset, in place of messages that a dead process failed to publish.
  // Blocking, but only on other producers.
  void reset_subscribers() {
    const std::lock_guard guard(lock_);
    ring_.reset_subscribers();
  }

  // For the library's own parts.
  void announce(const Message& message) {
    const std::lock_guard guard(lock_);
    ring_.announce(message);
  }

 private:
  friend class internal::Region;
  friend struct internal::Placer<MultiProducerRing>;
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

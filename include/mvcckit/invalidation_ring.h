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
// The ring holds its messages in place and no pointer. docs/adoption.md says in which
// order to publish and commit; the two obvious ones both give stale reads.

#ifndef MVCCKIT_INVALIDATION_RING_H_
#define MVCCKIT_INVALIDATION_RING_H_

#include <algorithm>
#include <array>
#include <atomic>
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
#include "mvcckit/internal/ring/message_slot.h"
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
      const std::uint64_t head = ring.load_head();
      // One at a time, so that no message waits in a buffer while a callback moves the cursor.
      for (std::uint64_t at = cursor_; at < head; at = cursor_) {
        const auto copy = ring.slots_[index(at)].read();
        const auto go_back = [this, at] { cursor_ = at; };
        if (ring.lapped(at)) [[unlikely]] {
          skip_to_head();
          return internal::undo_on_throw([&] { on_reset(); }, go_back);
        }
        cursor_ = at + 1;
        internal::undo_on_throw([&] { on_message(copy.message); }, go_back);
      }
    }

    // Copies into `out`, in order, as much as fits of what was published before this call, or
    // reports a reset and moves to the head. Elements from `count` on may have been overwritten.
    PollResult poll(std::span<Message> out) {
      const InvalidationRing& ring = *ring_;
      const std::uint64_t first = cursor_;
      const std::uint64_t unread = ring.load_head() - first;
      if (unread == 0) return {};
      const auto count =
          static_cast<std::size_t>(std::min<std::uint64_t>({unread, out.size(), Capacity}));
      for (std::size_t i = 0; i < count; ++i) ring.slots_[index(first + i)].read(out.data() + i);
      if (ring.lapped(first)) [[unlikely]] {
        skip_to_head();
        return {0, true};
      }
      cursor_ = first + count;
      return {count, false};
    }

    // How many messages have been published and not read. More than `Capacity` means a reset.
    [[nodiscard]] std::uint64_t lag() const {
      return ring_->head_.load(std::memory_order_relaxed) - cursor_;
    }

    // How many messages are behind it, read or lost, since the ring was made.
    [[nodiscard]] std::uint64_t position() const { return cursor_; }

    [[nodiscard]] std::uint64_t resets() const { return resets_; }

   private:
    friend class InvalidationRing;

    explicit Subscriber(const InvalidationRing& ring) : ring_(&ring), cursor_(ring.load_head()) {}

    void skip_to_head() {
      cursor_ = ring_->load_head();
      ++resets_;
    }

    const InvalidationRing* ring_;
    std::uint64_t cursor_;
    std::uint64_t resets_ = 0;
  };

  // Starts at the head. Wait-free, and safe from any thread.
  [[nodiscard]] Subscriber subscribe() const { return Subscriber(*this); }

  // Wait-free.
  void publish(const Message& message) { publish(std::span(std::addressof(message), 1)); }

  // The messages appear together. More than `Capacity` reset every subscriber. Wait-free.
  void publish(std::span<const Message> messages) {
    std::uint64_t position = head_.load(std::memory_order_relaxed);
    // It is past the head only if a producer has died. Its claim stands, because it may have
    // overwritten older messages. If it meant to reset the subscribers, that is completed here.
    const std::uint64_t claimed = claimed_.load(std::memory_order_relaxed);
    if (claimed - position > Capacity) position = claimed;
    const std::uint64_t end = position + messages.size();
    claimed_.store(std::max(claimed, end), std::memory_order_relaxed);
    if (messages.size() <= Capacity) {
      for (const Message& message : messages) slots_[index(position++)].write(message);
    }
    store_head(end);
  }

  // Gives every subscriber a reset, in place of messages that a dead process failed to publish. It
  // counts as a publish. Wait-free.
  void reset_subscribers() {
    const std::uint64_t end = claimed_.load(std::memory_order_relaxed) + Capacity + 1;
    claimed_.store(end, std::memory_order_relaxed);
    store_head(end);
  }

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

  // Whether what was just read from `position` on may be from a later lap. If any word was, its
  // acquire has made that lap's claim visible.
  bool lapped(std::uint64_t position) const {
    return claimed_.load(std::memory_order_relaxed) - position > Capacity;
  }

  // Pairs with the release in `store_head`.
  std::uint64_t load_head() const { return head_.load(std::memory_order_acquire); }

  // Pairs with the acquire in `load_head`.
  void store_head(std::uint64_t head) { head_.store(head, std::memory_order_release); }

  alignas(internal::kPadding) AtomicU64<Policy> head_;  // Messages before it are complete.
  AtomicU64<Policy> claimed_;                           // Messages before it may be being written.
  alignas(internal::kPadding) std::array<internal::MessageSlot<Message, Policy>, Capacity> slots_;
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

  // Blocks on other producers.
  void publish(const Message& message) { publish(std::span(std::addressof(message), 1)); }

  // The same, and no other producer's message comes between these.
  void publish(std::span<const Message> messages) {
    const std::lock_guard guard(lock_);
    ring_.publish(messages);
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

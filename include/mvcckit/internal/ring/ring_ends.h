// The protocol of a ring, apart from its entries: where the producer is, and where a subscriber is.
// A position counts the messages since the ring was made. invalidation_ring.h has the contract.

#ifndef MVCCKIT_INTERNAL_RING_RING_ENDS_H_
#define MVCCKIT_INTERNAL_RING_RING_ENDS_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "mvcckit/atomic_u64.h"

namespace mvcckit::internal {

// One thread publishes at a time. Every member is wait-free.
template <class Policy>
class RingHead {
 public:
  // A static ring would otherwise be made at compile time, when its cells cannot check the host.
  constexpr RingHead() { check_host<Policy>(); }

  // Calls write(position, i) for each of `count` messages if they fit, and returns the new head.
  std::uint64_t publish(std::size_t count, std::size_t capacity, auto write) {
    std::uint64_t position = head_.load(std::memory_order_relaxed);
    // It is past the head only if a producer has died. Its claim stands, because it may have
    // overwritten older messages. If it meant to reset the subscribers, that is completed here.
    const std::uint64_t claimed = claimed_.load(std::memory_order_relaxed);
    if (claimed - position > capacity) position = claimed;
    const std::uint64_t end = position + std::min<std::uint64_t>(count, capacity + kMostSkipped);
    claimed_.store(std::max(claimed, end), std::memory_order_relaxed);
    if (count <= capacity) {
      for (std::size_t i = 0; i < count; ++i) write(position + i, i);
    }
    advance_to(end);
    return end;
  }

  void lap_everyone(std::size_t capacity) {
    const std::uint64_t end = claimed_.load(std::memory_order_relaxed) + capacity + 1;
    claimed_.store(end, std::memory_order_relaxed);
    advance_to(end);
  }

  // Whether what was just read from `position` on may be from a later lap. If any word was, its
  // acquire has made that lap's claim visible.
  bool has_lapped(std::uint64_t position, std::size_t capacity) const {
    return claimed_.load(std::memory_order_relaxed) - position > capacity;
  }

  // Pairs with the release in `advance_to`, and with `announce`.
  std::uint64_t end() const { return head_.load(std::memory_order_seq_cst); }

  // Puts the last `publish` in the seq_cst order, and must not overlap another.
  void announce() {
    const std::uint64_t head = head_.load(std::memory_order_relaxed);
    // Pairs with `end`.
    head_.store(head, std::memory_order_seq_cst);
  }

  std::uint64_t lag_of(std::uint64_t position) const {
    return head_.load(std::memory_order_relaxed) - position;
  }

 private:
  // So that no count, such as a negative one from C, makes the positions wrap around.
  static constexpr std::uint64_t kMostSkipped = std::uint64_t{1} << 31;

  // Pairs with the acquire in `end`.
  void advance_to(std::uint64_t head) { head_.store(head, std::memory_order_release); }

  AtomicU64<Policy> head_;     // Messages before it are complete.
  AtomicU64<Policy> claimed_;  // Messages before it may be being written.
};

struct RingTail {
  // Calls read(position, i) for at most `room` messages, and returns how many. After a reset it
  // returns nothing.
  std::optional<std::size_t> poll(const auto& head, std::size_t capacity, std::size_t room,
                                  auto read) {
    const std::uint64_t first = position;
    const std::uint64_t unread = head.end() - first;
    if (unread == 0) return 0;
    const auto count = static_cast<std::size_t>(std::min<std::uint64_t>({unread, room, capacity}));
    for (std::size_t i = 0; i < count; ++i) read(first + i, i);
    if (head.has_lapped(first, capacity)) [[unlikely]] {
      skip_to(head);
      return std::nullopt;
    }
    position = first + count;
    return count;
  }

  void skip_to(const auto& head) {
    position = head.end();
    ++resets;
  }

  std::uint64_t position;
  std::uint64_t resets = 0;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_RING_RING_ENDS_H_

// Hands out xids with one atomic addition, and never more than there is room for.
//
// One word holds the end of a block of xids that fit, and a count that reaches kFull when the block
// is used up. A draw beyond that gives nothing and changes no answer. Its caller opens the next
// block or is refused, and puts the count back either way. A follower's counter is closed: its
// count starts at kClosed, and no block is opened. Every member is lock-free.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_XID_COUNTER_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_XID_COUNTER_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/thread_memory.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

// Unlike an empty std::optional, it costs `begin` no instruction.
inline constexpr std::uint64_t kNoXid = ~std::uint64_t{0};

template <class Policy>
class XidCounter {
  using Word = AtomicU64<Policy>;

 public:
  XidCounter(Region& region, std::uint64_t first, bool is_closed = false)
      : word_(region.place<Word>().data()), anchor_(region.place<Word>().data()) {
    if (!region.is_new()) return;
    word_->store(pack(first, 0, is_closed), std::memory_order_relaxed);
    anchor_->store(first, std::memory_order_relaxed);
  }

  // The next xid, or kNoXid if the block is used up.
  [[gnu::always_inline]] std::uint64_t try_draw() const {
    // Pairs with the release in `announce`.
    const std::uint64_t word = word_->fetch_add(1, std::memory_order_acquire);
    if (count_in(word) >= kFull) [[unlikely]] {
      return kNoXid;
    }
    const std::uint64_t xid = end_in(word) - (kFull - count_in(word));
    if (xid == kNoXid) __builtin_unreachable();
    auto&& last = recall<Drawn, Policy>();
    last.key = key_;
    last.xid = xid;
    return xid;
  }

  // Follows a `try_draw` that gave no xid. False if the next xid is `limit()` or more. The limit
  // never falls.
  bool open_block(auto limit) const {
    for (;;) {
      // Pairs with the release in `replace`, so that `limit` is at least what made the last block.
      const std::uint64_t word = word_->load(std::memory_order_acquire);
      if (count_in(word) < kFull) return true;
      const bool is_closed = count_in(word) >= kClosed;
      const std::uint64_t next = next_in(word);
      const std::uint64_t room = is_closed ? 0 : std::min(limit() - next, kFull);
      if (replace(word, next, room, is_closed)) return room != 0;
    }
  }

  std::uint64_t next() const {
    // Pairs with the release in `replace`: who sees an xid begun sees the finishes that made
    // room for it.
    return next_in(word_->load(std::memory_order_acquire));
  }

  // Whether the calling thread has drawn `xid` or a later one. It spares that thread a look at
  // `next`, whose cache line every `begin` takes away.
  bool has_drawn(std::uint64_t xid) const {
    const auto& last = recall<Drawn, Policy>();
    return last.key == key_ && xid <= last.xid;
  }

  // Returns the next xid. Whoever draws that or a later one sees what the caller has seen.
  std::uint64_t announce() const {
    // Pairs with the acquire in `draw`.
    return next_in(word_->fetch_add(0, std::memory_order_release));
  }

  bool is_closed() const { return count_in(word_->load(std::memory_order_relaxed)) >= kClosed; }

  // For the one thread that drives a closed counter: makes `next` the next xid.
  void move_to(std::uint64_t next, bool stays_closed) const {
    while (!replace(word_->load(std::memory_order_relaxed), next, 0, stays_closed)) {
    }
  }

 private:
  struct Drawn {
    std::uint64_t key = 0;
    std::uint64_t xid = 0;
  };

  static constexpr int kCountBits = 20;
  static constexpr std::uint64_t kFull = 1U << (kCountBits - 1);
  static constexpr std::uint64_t kClosed = kFull + kFull / 2;

  static std::uint64_t pack(std::uint64_t next, std::uint64_t room, bool is_closed) {
    return (next + room) << kCountBits | (is_closed ? kClosed : kFull - room);
  }

  static std::uint64_t count_in(std::uint64_t word) { return word % (2 * kFull); }

  // The word has only the low bits of the block's end, and the anchor is near enough for the rest.
  std::uint64_t end_in(std::uint64_t word) const {
    const std::uint64_t anchor = anchor_->load(std::memory_order_relaxed);
    const auto past = static_cast<std::int64_t>(word - (anchor << kCountBits)) >> kCountBits;
    return anchor + static_cast<std::uint64_t>(past);
  }

  std::uint64_t next_in(std::uint64_t word) const {
    return end_in(word) - (kFull - std::min(count_in(word), kFull));
  }

  bool replace(std::uint64_t word, std::uint64_t next, std::uint64_t room, bool is_closed) const {
    if ((next ^ anchor_->load(std::memory_order_relaxed)) >> 32 != 0) {
      anchor_->store(next, std::memory_order_relaxed);
    }
    // Pairs with the acquires in `next` and `open_block`.
    return word_->compare_exchange_weak(word, pack(next, room, is_closed),
                                        std::memory_order_release);
  }

  Word* word_;
  Word* anchor_;  // A recent xid.
  std::uint64_t key_ = fresh_key();
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_XID_COUNTER_H_

// A MultiProducerRing whose message size and capacity are known only at run time. It lies in the
// caller's memory, and has what a SubscriberRegistry needs of a ring.

#ifndef MVCCKIT_INTERNAL_C_API_SIZED_RING_H_
#define MVCCKIT_INTERNAL_C_API_SIZED_RING_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/part_lock.h"
#include "mvcckit/internal/ring/ring_ends.h"
#include "mvcckit/internal/ring/ring_entries.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/lock.h"
#include "mvcckit/misuse.h"

namespace mvcckit::internal {

class SizedRing {
  using Word = AtomicU64<DefaultPolicy>;
  using Head = RingHead<DefaultPolicy>;
  using Lock = PartLock<DefaultLock>;

 public:
  using value_type = std::byte;

  struct Options {
    std::size_t words() const { return (message_size + 7) / 8; }

    std::size_t message_size;
    std::size_t capacity;
  };

  class Subscriber {
   public:
    explicit Subscriber(const SizedRing& ring)
        : ring_(&ring), head_(ring.head_), tail_{head_->end()} {}

    // The result counts messages, and not bytes.
    PollResult poll(std::span<std::byte> out) {
      const std::size_t size = ring_->message_size();
      const auto count = tail_.poll(
          *head_, ring_->options_.capacity, out.size() / size,
          [&](auto at, auto i) { read_message(ring_->entry(at), &out[i * size], size); });
      return {count.value_or(0), !count};
    }

    std::uint64_t lag() const { return head_->lag_of(tail_.position); }
    std::uint64_t position() const { return tail_.position; }

   private:
    const SizedRing* ring_;
    const Head* head_;
    RingTail tail_;
  };

  Subscriber subscribe() const { return Subscriber(*this); }
  std::size_t message_size() const { return options_.message_size; }

  std::uint64_t publish(const std::byte* messages, std::size_t count) noexcept {
    const std::lock_guard guard(*lock_);
    return head_->publish(count, options_.capacity, [&](auto at, auto i) {
      write_message(entry(at), messages + i * message_size(), message_size());
    });
  }

  void reset_subscribers() noexcept {
    const std::lock_guard guard(*lock_);
    head_->lap_everyone(options_.capacity);
  }

 private:
  friend struct Placer<SizedRing>;

  static void check(const Options& options) {
    check_range("a ring", "message_size", options.message_size, 1, 1024);
    check_range("a ring", "capacity", options.capacity, 1, 1 << 20);
    if (!std::has_single_bit(options.capacity)) {
      misuse("a ring: capacity is %zu, which is no power of two", options.capacity);
    }
  }

  static Layout layout(const Options& options) {
    return Layout{"a ring for C",
                  {{"message_size", options.message_size}, {"capacity", options.capacity}}}
        .with_policy<DefaultPolicy>()
        .with_lock<DefaultLock>();
  }

  SizedRing(Region region, const Options& options)
      : options_(options),
        lock_(region.place<Lock>().data()),
        head_(region.place<Head>().data()),
        words_(region.place<Word>(options.capacity * options.words()).data()) {}

  Word* entry(std::uint64_t position) const {
    return words_ +
           (static_cast<std::size_t>(position) & (options_.capacity - 1)) * options_.words();
  }

  Options options_;
  Lock* lock_;
  Head* head_;
  Word* words_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_C_API_SIZED_RING_H_

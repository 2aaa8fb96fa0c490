// A value of any size that is replaced as a whole, and whose editions have rising numbers.
//
// A writer fills a spare buffer and then makes it the latest, unless a later edition has been
// published meanwhile. Readers are lock-free. Writers wait for each other only on request, and only
// while three are under way.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_EDITIONS_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_EDITIONS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/shared_memory/buffers.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

template <class Policy>
class Editions {
  static constexpr std::size_t kBuffers = 4;

 public:
  template <class Lock>
  using Writers = BufferWriters<Policy, Lock, kBuffers>;

  // The creator publishes a first edition, from 1 on, before anybody reads.
  Editions(Region& region, std::size_t capacity)
      : latest_(region.place<AtomicU64<Policy>>().data()), buffers_(region, capacity) {}

  const Buffers<Policy, kBuffers>& buffers() const { return buffers_; }
  static std::uint64_t number_of(const Buffer<Policy>& buffer) { return buffer.label() / kBuffers; }

  // The reader checks `is_intact` before it acts on what it has read.
  Buffer<Policy> latest() const {
    // Pairs with the release in `publish`.
    return buffers_[latest_->load(std::memory_order_acquire)];
  }

  // Publishes `edition`, unless that or a later one is there already. `write(draft)` starts the
  // draft under that edition, fills it from the latest, and returns the buffer; or it returns none
  // to be called again. Unless `waits` is set, this gives up if it would have to wait or repeat.
  template <class Lock>
  void advance(const Writers<Lock>& writers, std::uint64_t edition, bool waits, auto write) const {
    std::uint64_t label = latest_->load(std::memory_order_relaxed);
    for (bool tries = true; tries && label / kBuffers < edition; tries = waits) {
      auto draft = writers.take(label + 1, kBuffers - 1, waits);
      // Only a buffer's writer can make it the latest, so this one stays spare if it is now.
      label = latest_->load(std::memory_order_relaxed);
      if (!draft || label % kBuffers == draft->index() || label / kBuffers >= edition) continue;
      if (const std::optional<Buffer<Policy>> buffer = write(*draft)) return publish(*buffer);
    }
  }

 private:
  void publish(const Buffer<Policy>& buffer) const {
    std::uint64_t label = latest_->load(std::memory_order_relaxed);
    // Pairs with the acquire in `latest`.
    while (label / kBuffers < number_of(buffer) &&
           !latest_->compare_exchange_weak(label, buffer.label(), std::memory_order_release)) {
    }
  }

  AtomicU64<Policy>* latest_;  // A label.
  Buffers<Policy, kBuffers> buffers_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_EDITIONS_H_

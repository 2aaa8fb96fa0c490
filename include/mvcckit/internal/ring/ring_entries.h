// How a ring's messages lie in memory. A message is kept as atomic words, so that reading it while
// it is overwritten is no data race. Such a read may mix two messages; the ring detects that
// afterwards.

#ifndef MVCCKIT_INTERNAL_RING_RING_ENTRIES_H_
#define MVCCKIT_INTERNAL_RING_RING_ENTRIES_H_

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/borrows.h"
#include "mvcckit/internal/shared_memory/layout.h"

namespace mvcckit::internal {

template <class Policy>
[[gnu::always_inline]] inline void write_message(AtomicU64<Policy>* words, const void* message,
                                                 std::size_t size) {
  const auto write = [=](std::size_t i, std::size_t bytes) {
    std::uint64_t word = 0;
    std::memcpy(&word, static_cast<const std::byte*>(message) + 8 * i, bytes);
    // Pairs with the acquire in `read_message`: who sees this word sees the ring's claim on the
    // entry.
    words[i].store(word, std::memory_order_release);
  };
  const std::size_t whole = size / 8;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < whole; ++i) write(i, 8);
  if (size % 8 != 0) write(whole, size % 8);
}

template <class Policy>
[[gnu::always_inline]] inline void read_message(const AtomicU64<Policy>* words, void* message,
                                                std::size_t size) {
  const auto read = [=](std::size_t i, std::size_t bytes) {
    // Pairs with the release in `write_message`.
    const std::uint64_t word = words[i].load(std::memory_order_acquire);
    std::memcpy(static_cast<std::byte*>(message) + 8 * i, &word, bytes);
  };
  const std::size_t whole = size / 8;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < whole; ++i) read(i, 8);
  if (size % 8 != 0) read(whole, size % 8);
}

template <class Message, class Policy>
class MessageEntry {
 public:
  void write(const Message& message) {
    write_message(words_.data(), std::addressof(message), sizeof(Message));
  }

  // In a struct, because a message may be an array. It need not have a default constructor.
  struct Copy {
    Message message;
  };

  Copy read() const {
    std::array<std::byte, sizeof(Copy)> bytes;
    read(&bytes);
    return std::bit_cast<Copy>(bytes);
  }

  void read(void* message) const { read_message(words_.data(), message, sizeof(Message)); }

 private:
  std::array<AtomicU64<Policy>, (sizeof(Message) + 7) / 8> words_;
};

// What two processes must agree on to share a ring of either kind.
template <class Ring, std::size_t Capacity, class Policy>
Layout ring_layout(const char* name) {
  static_assert(OwnsItsBytes<typename Ring::value_type>,
                "mvcckit: a Message in shared memory must not be a pointer, view or span");
  const std::size_t message = sizeof(typename Ring::value_type);
  return Layout{name, {{"the size of a message", message}, {"Capacity", Capacity}}}
      .with_policy<Policy>();
}

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_RING_RING_ENTRIES_H_

// A message kept as atomic words, so that reading it while it is overwritten is no data race.
// Such a read may mix two messages; the ring detects that afterwards.

#ifndef MVCCKIT_INTERNAL_RING_MESSAGE_SLOT_H_
#define MVCCKIT_INTERNAL_RING_MESSAGE_SLOT_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

#include "mvcckit/atomic_u64.h"

namespace mvcckit::internal {

template <class Message, class Policy>
class MessageSlot {
 public:
  void write(const Message& message) {
    const auto* from = reinterpret_cast<const std::byte*>(std::addressof(message));
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kWords; ++i) {
      std::uint64_t word = 0;
      std::memcpy(&word, from + 8 * i, bytes_in(i));
      // Pairs with the acquire in `read`: who sees this word sees the ring's claim on the slot.
      words_[i].store(word, std::memory_order_release);
    }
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

  void read(void* message) const {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kWords; ++i) {
      // Pairs with the release in `write`.
      const std::uint64_t word = words_[i].load(std::memory_order_acquire);
      std::memcpy(static_cast<std::byte*>(message) + 8 * i, &word, bytes_in(i));
    }
  }

 private:
  static constexpr std::size_t kWords = (sizeof(Message) + 7) / 8;

  static constexpr std::size_t bytes_in(std::size_t word) {
    return sizeof(Message) % 8 != 0 && word == kWords - 1 ? sizeof(Message) % 8 : 8;
  }

  std::array<AtomicU64<Policy>, kWords> words_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_RING_MESSAGE_SLOT_H_

// Arrays of words that one writer at a time fills from the start, while any number of readers read.
//
// A writer locks a buffer, gives it a new label, and fills it. A reader that was led to a buffer by
// its label reads, and then checks that the label is still there. Nothing depends on a buffer until
// its writer has published the label, so a writer may stop or die anywhere. A buffer's memory is
// untouched until a writer needs it.
//
// Buffers is the readers' side, which does not depend on the type of the lock, and BufferWriters is
// the writers' side.

#ifndef MVCCKIT_INTERNAL_SHARED_MEMORY_BUFFERS_H_
#define MVCCKIT_INTERNAL_SHARED_MEMORY_BUFFERS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/futex.h"
#include "mvcckit/internal/base/part_lock.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/misuse.h"

namespace mvcckit::internal {

// A view of one buffer under one label. The label, modulo the number of buffers, is its index.
template <class Policy>
class Buffer {
 public:
  Buffer(AtomicU64<Policy>* words, std::uint64_t label) : words_(words), label_(label) {}

  std::uint64_t label() const { return label_; }

  // Whether all that has been read so far was written under this label.
  bool is_intact() const { return words_[0].load(std::memory_order_relaxed) == label_; }

  std::uint64_t operator[](std::size_t index) const {
    // Pairs with the release in `set`: who sees a later writer's word sees its label.
    return words_[index + 1].load(std::memory_order_acquire);
  }

  // The index of the first key that is at least `key`, among `count` pairs of a key and a value
  // that lie in ascending order from `first` on. It is written out, because std::lower_bound
  // requires an order that a reader may not see.
  std::size_t lower_bound(std::size_t first, std::size_t count, std::uint64_t key) const {
    while (count > 0) {
      const std::size_t middle = first + count / 2 * 2;
      const bool is_less = (*this)[middle] < key;
      if (is_less) first = middle + 2;
      count = is_less ? (count - 1) / 2 : count / 2;
    }
    return first;
  }

  // For the writer.
  void set(std::size_t index, std::uint64_t value) const {
    // Pairs with the acquire in `operator[]`.
    words_[index + 1].store(value, std::memory_order_release);
  }

 private:
  AtomicU64<Policy>* words_;
  std::uint64_t label_;
};

template <class Policy, std::size_t kCount>
class Buffers {
  using Word = AtomicU64<Policy>;

 public:
  Buffers(Region& region, std::size_t capacity)
      : capacity_(capacity),
        stride_(static_cast<std::size_t>(Region::padded<Word>(capacity + 1))),
        first_(region.reserve<std::byte>(kCount * stride_)) {}

  std::size_t capacity() const { return capacity_; }
  Word* words(std::uint64_t label) const {
    return reinterpret_cast<Word*>(first_ + label % kCount * stride_);
  }
  Buffer<Policy> operator[](std::uint64_t label) const { return {words(label), label}; }

 private:
  std::size_t capacity_;
  std::size_t stride_;  // Bytes.
  std::byte* first_;
};

template <class Policy, class Lock, std::size_t kCount>
class BufferWriters {
  struct alignas(kPadding) Guard {
    void share() { lock.share(); }

    PartLock<Lock> lock;
    std::size_t constructed = 0;  // Words, with the label.
    std::uint64_t uses = 0;
  };

 public:
  // The right to write one buffer.
  class Draft {
   public:
    std::size_t index() const { return index_; }

    // A number that no earlier writer of this buffer got.
    std::uint64_t next_use() { return ++guard().uses; }

    // Labels the buffer, and makes room for `size` words. It may be called again.
    Buffer<Policy> start(std::uint64_t edition, std::size_t size) {
      const Buffers<Policy, kCount>& buffers = writers_->buffers_;
      AtomicU64<Policy>* const words = buffers.words(index_);
      if (std::size_t& constructed = guard().constructed; size >= constructed) [[unlikely]] {
        if (size > buffers.capacity()) misuse("a table was used after it had reported a misuse");
        std::uninitialized_value_construct(words + constructed, words + size + 1);
        constructed = size + 1;
      }
      const std::uint64_t label = edition * kCount + index_;
      words[0].store(label, std::memory_order_relaxed);
      return {words, label};
    }

   private:
    friend class BufferWriters;
    Draft(const BufferWriters& writers, std::size_t index)
        : writers_(&writers), index_(index), lock_(guard().lock, std::adopt_lock) {}
    Guard& guard() const { return writers_->guards_[index_]; }

    const BufferWriters* writers_;
    std::size_t index_;
    std::unique_lock<PartLock<Lock>> lock_;
  };

  BufferWriters(Region& region, const Buffers<Policy, kCount>& buffers)
      : buffers_(buffers), guards_(region.place<Guard>(kCount)), is_on_heap_(region.is_on_heap()) {}
  BufferWriters(const BufferWriters&) = delete;
  BufferWriters& operator=(const BufferWriters&) = delete;

  ~BufferWriters() {
    for (std::size_t i = 0; is_on_heap_ && i < kCount; ++i) {
      std::destroy_n(buffers_.words(i), guards_[i].constructed);
    }
  }

  // The first of `count` buffers, from that of `label` on, that nobody else is writing. If there is
  // none and `waits` is set, it naps until any one is free.
  std::optional<Draft> take(std::uint64_t label, std::size_t count, bool waits) const {
    for (int spins = Futex::kSpins;; Futex::back_off(spins)) {
      for (std::size_t i = 0; i < count; ++i) {
        const auto index = static_cast<std::size_t>((label + i) % kCount);
        if (guards_[index].lock.try_lock()) return Draft(*this, index);
      }
      if (!waits) return std::nullopt;
    }
  }

 private:
  Buffers<Policy, kCount> buffers_;
  std::span<Guard> guards_;
  bool is_on_heap_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SHARED_MEMORY_BUFFERS_H_

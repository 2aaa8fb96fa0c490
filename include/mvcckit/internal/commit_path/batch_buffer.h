// The xids of a `finish` that are too many for the finish log, whose entry then names a buffer.
//
// One writer at a time gives a buffer a new label, and fills it. A reader that an entry has led
// here reads, and then checks that the label is still there. Nothing depends on the buffer until
// that entry is filled, so a writer may die anywhere.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_BATCH_BUFFER_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_BATCH_BUFFER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/futex.h"
#include "mvcckit/internal/base/part_lock.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

template <class Policy>
class BatchBuffer {
  using Word = AtomicU64<Policy>;

 public:
  // There are two, so that one stopped writer holds up nobody. A label's lowest bit says which.
  BatchBuffer(Region& region, std::size_t capacity, std::uint32_t index)
      : words_(region.place<Word>(kXids + capacity).data()) {
    if (region.is_new()) words_[kLabel].store(index, std::memory_order_relaxed);
  }

  // Returns the new label.
  std::uint32_t write(std::span<const std::uint64_t> xids, std::uint64_t log_csn) const {
    const std::uint32_t mine = label() + 2;
    words_[kLabel].store(mine, std::memory_order_relaxed);
    set(kCount, xids.size());
    set(kLogCsn, log_csn);
    for (std::size_t i = 0; i < xids.size(); ++i) set(kXids + i, xids[i]);
    return mine;
  }

  // That of all that the caller has read here so far, or a later one.
  std::uint32_t label() const {
    return static_cast<std::uint32_t>(words_[kLabel].load(std::memory_order_relaxed));
  }

  std::size_t count() const { return static_cast<std::size_t>(acquired(words_[kCount])); }
  std::uint64_t log_csn() const { return acquired(words_[kLogCsn]); }
  std::uint64_t xid(std::size_t index) const { return acquired(words_[kXids + index]); }

 private:
  enum : std::size_t { kLabel, kCount, kLogCsn, kXids };

  void set(std::size_t index, std::uint64_t value) const {
    // Pairs with `acquired`: who sees a later writer's word sees its label.
    words_[index].store(value, std::memory_order_release);
  }

  Word* words_;
};

// Decides who may write which batch buffer.
template <class Lock>
class BatchLocks {
 public:
  struct Turn {
    std::unique_lock<PartLock<Lock>> guard;
    std::size_t index;
    std::uint64_t* sorting_room;  // For as many xids as the buffer takes.
  };

  BatchLocks(Region& region, std::size_t capacity)
      : locks_(region.place<PartLock<Lock>>(2).data()),
        room_(region.reserve<std::uint64_t>(2 * capacity)),
        capacity_(capacity) {}

  // Waits until either buffer is free. Each waiter polls for itself, since any other may stop.
  Turn take() const {
    for (BackOff back_off;; back_off()) {
      for (std::size_t i = 0; i < 2; ++i) {
        if (std::unique_lock guard(locks_[i], std::try_to_lock); guard)
          return {std::move(guard), i, room_ + i * capacity_};
      }
    }
  }

 private:
  PartLock<Lock>* locks_;  // One for each buffer.
  std::uint64_t* room_;
  std::size_t capacity_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_BATCH_BUFFER_H_

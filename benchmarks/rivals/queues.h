// Other ways to broadcast invalidations. Each is made for a number of readers, and has
// `publish(message)`, `publish(messages)` and `drain(reader, on_message, on_reset)`.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_QUEUES_H_
#define MVCCKIT_BENCHMARKS_RIVALS_QUEUES_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/lockfree/spsc_queue.hpp>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <vector>

#include "benchmarks/rivals/locks.h"

namespace rivals {

struct Message {
  std::uint64_t key;
  std::uint64_t xid;
};

inline constexpr std::size_t kQueueSize = 4096;

enum class SinvalKind {
  kSharedLock,  // Before PostgreSQL 9.2: every read takes a shared lock and a spinlock.
  kReaderLock,  // A proposal of the time: a lock for each reader replaces both.
  kFlags,  // Since 9.2: as the first, but a flag that every send sets lets an idle read skip it.
};

// PostgreSQL's shared invalidation queue.
template <SinvalKind kKind>
class Sinval {
 public:
  explicit Sinval(std::size_t readers) : readers_(readers) {}

  // Before the first publish. Returns the reader's index.
  std::size_t add_reader() {
    readers_ = std::vector<Reader>(readers_.size() + 1);
    return readers_.size() - 1;
  }

  void publish(const Message& message) { insert({&message, 1}); }

  void publish(std::span<const Message> messages) {
    for (std::size_t at = 0; at < messages.size(); at += kWriteQuantum) {
      insert(messages.subspan(at, std::min(kWriteQuantum, messages.size() - at)));
    }
  }

  void drain(std::size_t index, auto on_message, auto on_reset) {
    Reader& reader = readers_[index];
    Batch batch;
    for (std::size_t count = batch.size(); count == batch.size();) {
      if (kKind == SinvalKind::kFlags && !reader.has_messages.load(std::memory_order_relaxed))
        break;
      if (!read(reader, batch, count)) return on_reset();
      for (std::size_t i = 0; i < count; ++i) on_message(batch[i]);
    }
  }

 private:
  using Batch = std::array<Message, 32>;
  static constexpr std::size_t kWriteQuantum = 64;  // Messages under one lock.

  struct alignas(kKind == SinvalKind::kReaderLock ? 128 : 8) Reader {
    std::uint64_t next = 0;
    bool lapped = false;
    std::atomic<bool> has_messages = false;
    SpinLock<> lock;
  };

  void insert(std::span<const Message> messages) {
    const std::lock_guard guard(write_lock_);
    std::uint64_t end = end_.load(std::memory_order_relaxed);
    if (end + messages.size() - oldest_ > clean_up_at_) clean_up(end + messages.size());
    for (const Message& message : messages) messages_[end++ % kQueueSize] = message;
    {
      const std::lock_guard end_guard(end_lock_);
      end_.store(end, std::memory_order_release);
    }
    if constexpr (kKind == SinvalKind::kFlags) {
      for (Reader& reader : readers_) reader.has_messages.store(true, std::memory_order_relaxed);
    }
  }

  bool read(Reader& reader, Batch& batch, std::size_t& count) {
    if constexpr (kKind == SinvalKind::kReaderLock) {
      const std::lock_guard guard(reader.lock);
      return copy(reader, end_.load(std::memory_order_acquire), batch, count);
    } else {
      const std::shared_lock guard(read_lock_);
      if (kKind == SinvalKind::kFlags) reader.has_messages.store(false, std::memory_order_relaxed);
      end_lock_.lock();
      const std::uint64_t end = end_.load(std::memory_order_relaxed);
      end_lock_.unlock();
      return copy(reader, end, batch, count);
    }
  }

  bool copy(Reader& reader, std::uint64_t end, Batch& batch, std::size_t& count) {
    if (reader.lapped) {
      reader.lapped = false;
      reader.next = end;
      return false;
    }
    const std::uint64_t next = reader.next;
    const auto size = static_cast<std::size_t>(std::min<std::uint64_t>(batch.size(), end - next));
    for (std::size_t i = 0; i < size; ++i) batch[i] = messages_[(next + i) % kQueueSize];
    count = size;
    reader.next = next + size;
    if (next + size < end) reader.has_messages.store(true, std::memory_order_relaxed);
    return true;
  }

  // Makes room for the messages before `end`.
  void clean_up(std::uint64_t end) {
    const std::lock_guard guard(read_lock_);
    oldest_ = end_.load(std::memory_order_relaxed);
    for (Reader& reader : readers_) {
      std::unique_lock reader_guard(reader.lock, std::defer_lock);
      if (kKind == SinvalKind::kReaderLock) reader_guard.lock();
      if (end - reader.next > kQueueSize) reader.lapped = true;
      if (!reader.lapped) oldest_ = std::min(oldest_, reader.next);
    }
    clean_up_at_ = std::max<std::uint64_t>(kQueueSize / 2, (end - oldest_) / 256 * 256 + 256);
  }

  SharedLock<> write_lock_;
  SharedLock<> read_lock_;
  SpinLock<> end_lock_;
  std::atomic<std::uint64_t> end_ = 0;
  std::uint64_t oldest_ = 0;
  std::uint64_t clean_up_at_ = kQueueSize / 2;
  alignas(128) std::vector<Reader> readers_;
  alignas(128) std::array<Message, kQueueSize> messages_{};
};

// A single-producer queue for each reader. One thread publishes at a time.
class BoostQueues {
 public:
  explicit BoostQueues(std::size_t readers) : readers_(readers) {}

  void publish(const Message& message) {
    for (Reader& reader : readers_) {
      if (!reader.queue.push(message)) reader.lapped.store(true, std::memory_order_release);
    }
  }

  void publish(std::span<const Message> messages) {
    for (Reader& reader : readers_) {
      if (reader.queue.push(messages.data(), messages.size()) == messages.size()) continue;
      reader.lapped.store(true, std::memory_order_release);
    }
  }

  void drain(std::size_t index, auto on_message, auto on_reset) {
    Reader& reader = readers_[index];
    reader.queue.consume_all(on_message);
    if (reader.lapped.load(std::memory_order_relaxed) && reader.lapped.exchange(false)) on_reset();
  }

 private:
  struct alignas(128) Reader {
    std::atomic<bool> lapped = false;
    boost::lockfree::spsc_queue<Message, boost::lockfree::capacity<kQueueSize - 1>> queue;
  };

  std::vector<Reader> readers_;
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_QUEUES_H_

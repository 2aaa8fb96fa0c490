// What the partitioned tables of predicate locks and of SSI's writers have in common.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_PARTITIONS_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_PARTITIONS_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "mvcckit/atomic_u64.h"

namespace mvcckit::internal {

// Decides when a partition drops its stamped entries, and which.
//
// A sweep is due after about as many insertions as it has entries to look at, so it costs O(1) for
// each. It drops the stamps that nobody needs any more. If the partition is still near its limit,
// the older ones go too, and the partition keeps a summary of them.
template <class Policy>
class Sweeper {
 public:
  // Nobody needs a stamp up to `forgotten`.
  Sweeper(std::size_t limit, const AtomicU64<Policy>& forgotten)
      : limit_(limit), forgotten_(&forgotten) {}

  std::size_t limit() const { return limit_; }
  std::uint64_t forgotten() const { return forgotten_->load(std::memory_order_relaxed); }

  // Counts an insertion of at most two entries. True if the caller must sweep.
  bool is_due() { return --insertions_left_ == 0; }

  // `drop(cutoff, summarise)` drops the stamps up to `cutoff`, and returns the size that is left.
  // No stamp is above `newest`.
  template <class Drop>
  void sweep(std::uint64_t newest, Drop drop) {
    const std::uint64_t forgotten = this->forgotten();
    std::size_t size = drop(forgotten, false);
    cutoff_ = std::min(std::max(cutoff_, forgotten), newest);
    for (bool all = false; size > limit_ - limit_ / 4 && !all; all = cutoff_ == newest) {
      cutoff_ = newest - (newest - cutoff_) / 2;
      size = drop(cutoff_, true);
    }
    // Entries that have no stamp yet cannot be dropped, and may be past the limit.
    const std::size_t room = size >= limit_ ? size : std::min(size + 64, limit_ - size);
    insertions_left_ = std::max<std::size_t>(room / 2, 1);
  }

 private:
  std::size_t limit_;
  std::size_t insertions_left_ = 1;
  std::uint64_t cutoff_ = 0;
  const AtomicU64<Policy>* forgotten_;
};

// What one entry of an abseil map can cost. A hash table that has just doubled is 39% full, and
// while it doubles the old one is there too.
template <class Map>
inline constexpr std::size_t kBytesPerEntry = 4 * (sizeof(typename Map::value_type) + 1);

// A fixed number of partitions that share a budget equally. Each gets at least 256 entries, if
// there are that many.
template <class Partition>
class Partitions {
 public:
  template <class Policy>
  Partitions(std::size_t most, std::size_t entries, const AtomicU64<Policy>& forgotten)
      : count_(std::clamp<std::size_t>(entries / 256, 1, most)),
        all_(make(std::vector(count_, Sweeper<Policy>(entries / count_, forgotten)))) {}

  Partition& of(std::uint64_t word) {
    // Fibonacci hashing, which is unrelated to the hash inside a partition.
    const std::uint64_t fraction = word * 0x9e3779b97f4a7c15U >> 32;
    return all_[static_cast<std::size_t>(fraction * count_ >> 32)];
  }

  auto begin() { return all_.begin(); }
  auto end() { return all_.end(); }

 private:
  static std::vector<Partition> make(const auto& sweepers) {
    return std::vector<Partition>(sweepers.begin(), sweepers.end());
  }

  std::size_t count_;
  std::vector<Partition> all_;
};

// Holds any number of locks. It takes them in the order of their addresses, so two of these never
// deadlock.
template <class Lock>
class MultiGuard {
 public:
  using Locks = absl::InlinedVector<Lock*, 8>;

  // A lock may be listed twice.
  explicit MultiGuard(Locks locks) : locks_(std::move(locks)) {
    std::ranges::sort(locks_);
    locks_.erase(std::unique(locks_.begin(), locks_.end()), locks_.end());
    for (Lock* lock : locks_) lock->lock();
  }
  MultiGuard(const MultiGuard&) = delete;
  MultiGuard& operator=(const MultiGuard&) = delete;
  ~MultiGuard() {
    for (Lock* lock : locks_) lock->unlock();
  }

  bool holds(Lock& lock) const { return std::ranges::binary_search(locks_, &lock); }

 private:
  Locks locks_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_PARTITIONS_H_

// The memory budget of the predicate locks and SSI: one total, which every user charges by need.
//
// Nothing is refused here. Whoever has added to the total asks `is_short`, and relief.h then takes
// memory back. That succeeds because what cannot be taken back has a limit: `share` for each
// holder's locks, for its copies and for its dependencies, and `remnants_floor` for each partition.
// The last eighth of the budget is for the empty partitions, and for what is not charged yet.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_BUDGET_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_BUDGET_H_

#include <algorithm>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

// What a common allocator takes for a block.
constexpr std::size_t heap_bytes(std::size_t size) { return (size + 8 + 15) / 16 * 16; }

// What a node of a std::map takes.
template <class Map>
inline constexpr std::size_t kNodeBytes =
    heap_bytes(4 * sizeof(void*) + sizeof(typename Map::value_type));

// What a key owns. `declared` is the option `heap_bytes_per_key`.
template <class Key>
std::size_t bytes_owned(const std::optional<Key>& key, std::size_t declared) {
  if constexpr (std::same_as<Key, std::string>) {
    return key && key->capacity() > std::string().capacity() ? heap_bytes(key->capacity() + 1) : 0;
  } else {
    return key ? declared : 0;
  }
}

// Every member is wait-free.
template <class Policy>
class Budget {
 public:
  explicit Budget(const PredicateLockOptions& options)
      : bytes_(options.memory_budget),
        partitions_(std::clamp<std::size_t>(bytes_ >> 16, 1, options.partitions)),
        share_(bytes_ / 8 / options.max_holders),
        slack_(bytes_ / 64 / (kKinds * partitions_ + 2 * options.max_holders)),
        bytes_per_key_(options.heap_bytes_per_key) {}

  // How many partitions each kind of entry has.
  std::size_t partitions() const { return partitions_; }
  std::size_t share() const { return share_; }
  std::size_t remnants_floor() const { return bytes_ / 4 / (kKinds * partitions_); }
  std::size_t slack() const { return slack_; }
  std::size_t bytes_per_key() const { return bytes_per_key_; }

  // Reads a word that is seldom written. A race can leave it wrong until the next `change`.
  bool is_short() const { return is_short_.load(std::memory_order_relaxed) != 0; }

  // Relief goes a little further than it must, so that its search pays for many locks.
  bool is_relieved() const { return used() <= limit() - bytes_ / 256; }

  // Whether a holder that has `bytes` of copies or of dependencies may have more.
  bool allows_more_than(std::size_t bytes) const { return bytes < share_ || used() < bytes_ / 4; }

  // Returns `is_short`.
  [[gnu::noinline]] bool change(std::uint64_t from, std::uint64_t to) {
    const bool is_over =
        used_.fetch_add(to - from, std::memory_order_relaxed) + to - from > limit();
    if (is_over != is_short()) is_short_.store(is_over, std::memory_order_relaxed);
    return is_over;
  }

  // Nobody needs a remnant up to this one.
  std::uint64_t forgotten() const { return forgotten_.load(std::memory_order_relaxed); }
  void forget_up_to(std::uint64_t time) { forgotten_.store(time, std::memory_order_relaxed); }

 private:
  // Tuples, pages, relations and SSI's writers, and twice as many for ranges.
  static constexpr std::size_t kKinds = 6;

  std::size_t limit() const { return bytes_ - bytes_ / 8; }
  std::uint64_t used() const { return used_.load(std::memory_order_relaxed); }

  std::size_t bytes_;
  std::size_t partitions_;
  std::size_t share_;
  std::size_t slack_;
  std::size_t bytes_per_key_;
  AtomicU64<Policy> is_short_;
  alignas(kPadding) AtomicU64<Policy> used_;
  alignas(kPadding) AtomicU64<Policy> forgotten_;
};

// One user's part of the total. It passes on only large changes, so a steady load shares no word.
// Not thread-safe.
template <class Policy>
class Account {
 public:
  explicit Account(Budget<Policy>& budget) : budget_(budget) {}
  Account(const Account&) = delete;
  Account& operator=(const Account&) = delete;
  ~Account() {
    if (charged_ != 0) budget_.change(charged_, 0);
  }

  Budget<Policy>& budget() const { return budget_; }

  void set(std::size_t bytes) {
    if (bytes + budget_.slack() - charged_ > 2 * budget_.slack()) [[unlikely]] {
      budget_.change(std::exchange(charged_, bytes), bytes);
    }
  }

 private:
  Budget<Policy>& budget_;
  std::size_t charged_ = 0;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_BUDGET_H_

// What the partitions of predicate locks and of SSI's writers have in common: a lock, a part of the
// budget, and entries that a finished transaction leaves with a remnant.
//
// A remnant goes when nobody needs it any more. If memory is short, older remnants go sooner, and
// the partition keeps one summary of them.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_PARTITIONS_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_PARTITIONS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <mutex>
#include <numeric>
#include <vector>

#include "mvcckit/internal/predicate_locks/budget.h"

namespace mvcckit::internal {

inline constexpr std::uint64_t kNever = std::numeric_limits<std::uint64_t>::max();

// One pass over a partition's remnants.
struct Sweep {
  // Whether the remnant goes. If so, it calls `summarise` unless nobody needs the remnant.
  bool drops(std::uint64_t remnant, auto summarise) {
    if (remnant > cutoff) {
      oldest_kept = std::min(oldest_kept, remnant);
    } else if (remnant > forgotten) {
      summarise();
      ++summarised;
    }
    return remnant <= cutoff;
  }

  std::uint64_t forgotten;
  std::uint64_t cutoff;
  std::uint64_t oldest_kept = kNever;
  std::uint64_t summarised = 0;
};

struct PartitionLoad {
  std::size_t entries;   // With the summary, if there is one.
  std::size_t remnants;  // How many entries may go with their remnants.
  std::size_t bytes;
};

// Its public members take the lock, and need no memory.
template <class Policy, class Lock>
class Partition {
 public:
  Partition(const Partition&) = delete;
  Partition& operator=(const Partition&) = delete;
  virtual ~Partition() = default;

  // Drops the remnants that nobody needs, and returns how many entries are left.
  std::size_t sweep() {
    const std::lock_guard guard(lock_);
    drop_up_to(0);
    return load().entries;
  }

  // Drops the older half of the remnants, if that is worth a pass. False if it is not.
  bool give_back(bool may_summarise) {
    const std::lock_guard guard(lock_);
    const auto [entries, remnants, bytes] = load();
    if (remnants == 0 || remnants < entries / 8) return false;
    const std::uint64_t cutoff = std::midpoint(oldest_remnant_, newest_remnant_);
    if (cutoff > budget().forgotten() &&
        (!may_summarise || bytes / entries * remnants <= budget().remnants_floor())) {
      return false;
    }
    drop_up_to(cutoff);
    return true;
  }

  void add_to(LockCounters& counters) {
    const std::lock_guard guard(lock_);
    counters.bytes_in_use += load().bytes;
    counters.summaries += summarised_;
  }

 protected:
  explicit Partition(Budget<Policy>& budget) : account_(budget) {}

  virtual PartitionLoad load() const = 0;
  virtual void drop(Sweep& sweep) = 0;

  Lock& lock() { return lock_; }
  Budget<Policy>& budget() const { return account_.budget(); }
  void charge(std::size_t bytes) { account_.set(bytes); }
  std::uint64_t newest_remnant() const { return newest_remnant_; }

  void note_remnant(std::uint64_t remnant) {
    newest_remnant_ = std::max(newest_remnant_, remnant);
    oldest_remnant_ = std::min(oldest_remnant_, remnant);
  }

  // A sweep is due after about as many insertions as it has entries to look at.
  void note_insertion() {
    if (--insertions_left_ == 0) [[unlikely]] {
      sweep_if_useful();
    }
  }

 private:
  [[gnu::noinline]] void sweep_if_useful() {
    if (oldest_remnant_ <= budget().forgotten()) drop_up_to(0);
    insertions_left_ = static_cast<std::uint32_t>(32 + load().entries / 2);
  }

  void drop_up_to(std::uint64_t cutoff) {
    const std::uint64_t forgotten = budget().forgotten();
    Sweep sweep{forgotten, std::max(forgotten, cutoff)};
    drop(sweep);
    oldest_remnant_ = sweep.oldest_kept;
    summarised_ += sweep.summarised;
    charge(load().bytes);
  }

  Lock lock_;
  std::uint32_t insertions_left_ = 32;
  std::uint64_t newest_remnant_ = 0;
  std::uint64_t oldest_remnant_ = kNever;  // Or earlier.
  Account<Policy> account_;
  std::uint64_t summarised_ = 0;
};

// A number below `count`, by Fibonacci hashing, which is unrelated to the hash inside a partition.
inline std::size_t spread(std::uint64_t word, std::size_t count) {
  const std::uint64_t fraction = word * 0x9e3779b97f4a7c15U >> 32;
  return static_cast<std::size_t>(fraction * count >> 32);
}

// `count` objects that cannot be moved, each made from `argument`.
template <class T>
std::vector<T> make_each(std::size_t count, auto& argument) {
  const std::vector arguments(count, std::ref(argument));
  return std::vector<T>(arguments.begin(), arguments.end());
}

template <class Kind>
class Partitions {
 public:
  Partitions(std::size_t count, auto& budget)
      : count_(count), all_(make_each<Kind>(count, budget)) {}

  Kind& of(std::uint64_t word) { return all_[spread(word, count_)]; }
  auto begin() { return all_.begin(); }
  auto end() { return all_.end(); }

 private:
  std::size_t count_;
  std::vector<Kind> all_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_PARTITIONS_H_

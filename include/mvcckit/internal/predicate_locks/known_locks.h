// Targets that one holder knows that it has locked, so that a covered read touches nothing shared.
// For a page that is not locked, it counts the locked tuples instead.
//
// It is a cache. Once three quarters of `kMost` slots are in use it starts afresh, so its size has
// a limit, and no call is long.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_KNOWN_LOCKS_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_KNOWN_LOCKS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "mvcckit/internal/predicate_locks/target.h"

namespace mvcckit::internal {

inline constexpr std::uint64_t kKnownLocked = 0xfff;  // Above any count.

template <std::size_t kMost>
class KnownLocks {
 public:
  // Zero if the target is not known.
  std::uint64_t get(const Target& target) const {
    return slots_[slot_for(target.hash)] & kKnownLocked;
  }

  // `value` is from 1 to kKnownLocked. Call `make_room` first.
  void set(const Target& target, std::uint64_t value) {
    std::uint64_t& slot = slots_[slot_for(target.hash)];
    room_ -= slot == 0;
    slot = (target.hash & ~kKnownLocked) | value;
  }

  // For one more target. False if it has had to forget all others. If it throws, nothing has
  // changed.
  bool make_room() { return room_ != 0 || grow(); }

  void clear() {
    if (room_ == kLeast / 2 && mask_ == kLeast - 1) return;
    // In two halves, since GCC fills more than that with a slow string instruction.
    std::fill_n(slots_.data(), kLeast / 2, 0);
    std::fill_n(slots_.data() + kLeast / 2, kLeast / 2, 0);
    mask_ = kLeast - 1;
    room_ = kLeast / 2;
  }

 private:
  static constexpr std::size_t kLeast = 16;

  std::size_t slot_for(std::uint64_t hash) const {
    auto slot = static_cast<std::size_t>(hash >> 40) & mask_;
    while (slots_[slot] != 0 && (slots_[slot] ^ hash) > kKnownLocked) slot = (slot + 1) & mask_;
    return slot;
  }

  [[gnu::noinline]] bool grow() {
    const std::size_t old = mask_ + 1;
    const std::size_t size = std::min(4 * old, kMost);
    const std::size_t kept = old < size ? old : 0;
    // The old slots wait beyond the new ones.
    if (slots_.size() < size + kept) slots_.resize(size + kept);
    std::copy_n(slots_.data(), kept, slots_.data() + size);
    std::fill_n(slots_.data(), size, 0);
    mask_ = size - 1;
    room_ = size == kMost ? size / 4 * 3 : size / 2;
    for (const std::uint64_t slot : std::span(slots_).subspan(size, kept)) {
      if (slot != 0) slots_[slot_for(slot)] = slot, --room_;
    }
    return kept != 0;
  }

  std::vector<std::uint64_t> slots_ = std::vector<std::uint64_t>(kLeast);  // Up to `mask_`.
  std::size_t mask_ = kLeast - 1;
  std::size_t room_ = kLeast / 2;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_KNOWN_LOCKS_H_

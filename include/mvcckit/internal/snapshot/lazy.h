// A value that the first of many concurrent readers builds, and that nobody waits for.
//
// It is an index over data kept elsewhere, so a copy or a move starts unbuilt.

#ifndef MVCCKIT_INTERNAL_SNAPSHOT_LAZY_H_
#define MVCCKIT_INTERNAL_SNAPSHOT_LAZY_H_

#include <atomic>
#include <cstdint>

namespace mvcckit::internal {

template <class Value, class State = std::atomic<std::uint32_t>>
class Lazy {
 public:
  Lazy() = default;
  Lazy(const Lazy& /*other*/) noexcept {}
  Lazy& operator=(const Lazy& /*other*/) noexcept {
    invalidate();
    return *this;
  }

  // The value, or null if it is not built yet. Wait-free.
  const Value* get() const {
    // Pairs with the release in `try_build`.
    return state_.load(std::memory_order_acquire) == kBuilt ? &value_ : nullptr;
  }

  // Calls `build` on what the last build left, and returns the value. Returns null at once if
  // another thread came first. If `build` throws, the value stays unbuilt until `invalidate`.
  template <class Build>
  const Value* try_build(Build build) const {
    std::uint32_t state = state_.load(std::memory_order_relaxed);
    if (state != kUnbuilt ||
        !state_.compare_exchange_strong(state, kBuilding, std::memory_order_relaxed,
                                        std::memory_order_relaxed)) {
      return nullptr;
    }
    build(value_);
    // Pairs with the acquire in `get`.
    state_.store(kBuilt, std::memory_order_release);
    return &value_;
  }

  // Needs exclusive access. Keeps the value's memory for the next build.
  void invalidate() { state_.store(kUnbuilt, std::memory_order_relaxed); }

 private:
  static constexpr std::uint32_t kUnbuilt = 0;
  static constexpr std::uint32_t kBuilding = 1;
  static constexpr std::uint32_t kBuilt = 2;

  mutable State state_{kUnbuilt};
  mutable Value value_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SNAPSHOT_LAZY_H_

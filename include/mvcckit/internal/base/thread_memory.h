// What a thread remembers from one call to the next, to spare itself a look at shared words.
//
// A thread has one `T` for all objects, so each `T` holds a key that names its object. Whatever it
// says under that key must be true for any thread, and for good.

#ifndef MVCCKIT_INTERNAL_BASE_THREAD_MEMORY_H_
#define MVCCKIT_INTERNAL_BASE_THREAD_MEMORY_H_

#include <atomic>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include "mvcckit/internal/base/words.h"

namespace mvcckit::internal {

// A number that looks random, and that another call returns only by a chance of 2^-64. An address
// would not do for a key, since another object may come to have it.
inline std::uint64_t fresh_key() {
  // A plug-in may have its own count at another address, and starts it again if it is reloaded.
  static std::atomic<std::size_t> calls{0};
  const auto now =
      static_cast<std::uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count());
  const std::uint64_t origin = scramble(scramble(reinterpret_cast<std::uintptr_t>(&calls)) + now);
  return scramble(origin + calls.fetch_add(1, std::memory_order_relaxed));
}

template <class T>
constinit inline thread_local T memory_of_this_thread{};

// A copy of `home` that is written back when it goes.
template <class T>
class Borrowed : public T {
 public:
  explicit Borrowed(T& home) : T(home), home_(home) {}
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() { home_ = *this; }

 private:
  T& home_;
};

// Returns the calling thread's `T`, for `auto&&`. Any cell but the standard one may switch to
// another fiber of the thread, and so the caller then works on a copy. A policy can instead give
// each of up to 128 fibers a `T` of its own.
template <class T, class Policy>
decltype(auto) recall() {
  if constexpr (requires { Policy::fiber_number(); }) {
    static T of_fibers[128];
    return static_cast<T&>(of_fibers[Policy::fiber_number()]);
  } else if constexpr (std::same_as<typename Policy::Cell, std::atomic<std::uint64_t>>) {
    return static_cast<T&>(memory_of_this_thread<T>);
  } else {
    return Borrowed<T>(memory_of_this_thread<T>);
  }
}

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_THREAD_MEMORY_H_

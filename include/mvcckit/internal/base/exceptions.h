// What the library does when an allocation, a key or a callback throws. It also builds without
// exceptions.

#ifndef MVCCKIT_INTERNAL_BASE_EXCEPTIONS_H_
#define MVCCKIT_INTERNAL_BASE_EXCEPTIONS_H_

#include <cstddef>
#include <exception>
#include <new>

namespace mvcckit::internal {

// Acts as `operator new` does when it fails.
[[noreturn]] inline void out_of_memory() {
#ifdef __cpp_exceptions
  throw std::bad_alloc();
#else
  std::terminate();
#endif
}

// Returns `action()`. If that throws, it calls `undo` and passes the exception on.
[[gnu::always_inline]] inline decltype(auto) undo_on_throw(const auto& action,
                                                           [[maybe_unused]] const auto& undo) {
#ifdef __cpp_exceptions
  try {
    return action();
  } catch (...) {
    undo();
    throw;
  }
#else
  return action();
#endif
}

// For work that only saves time or memory, and that changes nothing if it runs out of memory.
void if_memory_allows(auto action) {
#ifdef __cpp_exceptions
  try {
    action();
  } catch (const std::bad_alloc&) {
    return;
  }
#else
  action();
#endif
}

// Lets `vector` grow to `size` elements without an allocation. Unlike `reserve`, it takes amortised
// constant time for each element.
void make_room(auto& vector, std::size_t size) {
  if (size > vector.capacity()) [[unlikely]] {
    vector.reserve(size + vector.size());
  }
}

// The same for one more element.
[[gnu::always_inline]] inline void make_room(auto& vector) {
  if (vector.size() == vector.capacity()) [[unlikely]] {
    vector.reserve(2 * vector.size() + 1);
  }
}

// Returns what `action` does. If that throws and `is_excused()`, it returns `instead()`.
auto unless_excused(const auto& action, [[maybe_unused]] const auto& is_excused,
                    [[maybe_unused]] const auto& instead) -> decltype(action()) {
#ifdef __cpp_exceptions
  try {
    return action();
  } catch (const std::exception&) {
    if (!is_excused()) throw;
    return instead();
  }
#else
  return action();
#endif
}

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_EXCEPTIONS_H_

// What helps compilers, AddressSanitizer and the simulation to find faults. None of it costs a
// normal build anything.

#ifndef MVCCKIT_INTERNAL_BASE_CHECKERS_H_
#define MVCCKIT_INTERNAL_BASE_CHECKERS_H_

#include <cstddef>
#include <memory>

// Marks a member function whose result refers into the object, so that Clang warns if that object
// is a temporary.
#if __has_cpp_attribute(clang::lifetimebound)
#define MVCCKIT_INTERNAL_LIFETIME_BOUND [[clang::lifetimebound]]
#else
#define MVCCKIT_INTERNAL_LIFETIME_BOUND
#endif

// Its macros do nothing without the sanitizer.
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

namespace mvcckit::internal {

// While `object` is out of bounds, AddressSanitizer reports any access to it.
template <class T>
void set_out_of_bounds([[maybe_unused]] const T& object, [[maybe_unused]] bool is_out) {
#ifdef ASAN_POISON_MEMORY_REGION
  is_out ? ASAN_POISON_MEMORY_REGION(std::addressof(object), sizeof(T))
         : ASAN_UNPOISON_MEMORY_REGION(std::addressof(object), sizeof(T));
#endif
}

// Lets the simulation shrink a private capacity, so that its overflow is common. It returns
// `usual`, unless the policy has a `shrink`, which gives a fixed number from 1 to `usual`.
template <class Policy>
constexpr std::size_t shrunk(std::size_t usual) {
  if constexpr (requires { Policy::shrink(usual); }) {
    return Policy::shrink(usual);
  } else {
    return usual;
  }
}

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_CHECKERS_H_

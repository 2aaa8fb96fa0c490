// Lets the simulation shrink a private capacity, so that its overflow is common.

#ifndef MVCCKIT_INTERNAL_BASE_SHRUNK_H_
#define MVCCKIT_INTERNAL_BASE_SHRUNK_H_

#include <cstddef>

namespace mvcckit::internal {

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

#endif  // MVCCKIT_INTERNAL_BASE_SHRUNK_H_

// What two processes must agree on to share a part.
//
// A part that can be shared befriends Sharing, and has a type `Options` and a function
// `static Layout layout(const Options&)`. Either it has a constructor from a Region and its
// options, or it takes no options and holds all its state in place.

#ifndef MVCCKIT_INTERNAL_SHARED_MEMORY_LAYOUT_H_
#define MVCCKIT_INTERNAL_SHARED_MEMORY_LAYOUT_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <shared_mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/part_lock.h"

namespace mvcckit::internal {

template <class Part>
struct Sharing;

struct NoOptions {};

template <class T, class... Others>
inline constexpr bool kIsOneOf = (std::same_as<T, Others> || ...);

struct Layout {
  struct Parameter {
    const char* name;
    std::uint64_t value;
  };

  template <class Policy>
  Layout with_policy() && {
    check_host<Policy>();
    parameters.push_back({"the size of the policy's cell", sizeof(AtomicU64<Policy>)});
    return std::move(*this);
  }

  template <class Lock>
  Layout with_lock() && {
    static_assert(!kIsOneOf<Lock, std::mutex, std::recursive_mutex, std::timed_mutex,
                            std::recursive_timed_mutex, std::shared_mutex, std::shared_timed_mutex>,
                  "mvcckit: the standard mutexes do not work across processes");
    parameters.push_back({"the size of the lock", sizeof(PartLock<Lock>)});
    return std::move(*this);
  }

  std::string_view name;
  std::size_t bytes;
  std::vector<Parameter> parameters;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SHARED_MEMORY_LAYOUT_H_

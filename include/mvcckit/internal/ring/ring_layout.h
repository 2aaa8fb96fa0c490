// What two processes must agree on to share a ring of either kind.

#ifndef MVCCKIT_INTERNAL_RING_RING_LAYOUT_H_
#define MVCCKIT_INTERNAL_RING_RING_LAYOUT_H_

#include <cstddef>

#include "mvcckit/internal/base/borrows.h"
#include "mvcckit/internal/shared_memory/layout.h"

namespace mvcckit::internal {

template <class Ring, std::size_t Capacity, class Policy>
Layout ring_layout(const char* name) {
  static_assert(OwnsItsBytes<typename Ring::value_type>,
                "mvcckit: a Message in shared memory must not be a pointer, view or span");
  const std::size_t message = sizeof(typename Ring::value_type);
  return Layout{name, sizeof(Ring), {{"the size of a message", message}, {"Capacity", Capacity}}}
      .with_policy<Policy>();
}

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_RING_RING_LAYOUT_H_

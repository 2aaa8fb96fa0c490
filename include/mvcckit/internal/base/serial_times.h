// What a census can learn from an Ssi, without depending on its type.

#ifndef MVCCKIT_INTERNAL_BASE_SERIAL_TIMES_H_
#define MVCCKIT_INTERNAL_BASE_SERIAL_TIMES_H_

#include <cstdint>

namespace mvcckit::internal {

// An Ssi overloads `serial_times_of(SerialTimes::Tag, ssi)`. Both times are in its clock.
struct SerialTimes {
  struct Tag {};

  std::uint64_t now;  // A transaction that begins from then on takes its snapshot after the call.
  std::uint64_t oldest;  // No transaction that must still report missed writers began earlier.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_SERIAL_TIMES_H_

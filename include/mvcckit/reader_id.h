// How a monitor tells a table's readers and standing pins apart. These are plain values.

#ifndef MVCCKIT_READER_ID_H_
#define MVCCKIT_READER_ID_H_

#include <cstdint>

namespace mvcckit {

// Names one reader or standing pin of a table, in every process. A reader or pin that is opened
// later gets another id.
enum class ReaderId : std::uint64_t {};

// What takes up one of a table's `max_readers` slots.
enum class ReaderKind {
  kStandingPin,  // A pin from `pin_at` or `pin_now`.
  kReader,       // A reader from `open_reader`. It is never expired.
  kExpirable,    // A reader from `open_expirable_reader`.
  kExpired,      // An expirable reader that has been expired. It holds nothing back.
  kBackground,   // A reader from `open_background_reader`. It holds back only the full horizon.
  kReadPin,      // A pin from `open_read_pin`.
};

}  // namespace mvcckit

#endif  // MVCCKIT_READER_ID_H_

// A place in the engine's write-ahead log, and the CSN that goes with it.

#ifndef MVCCKIT_LSN_H_
#define MVCCKIT_LSN_H_

#include <cstdint>

namespace mvcckit {

enum class Csn : std::uint64_t;  // In csn_snapshot.h.

// A log sequence number: any number below 2^63 that rises along the log, such as the offset at
// which a record ends. No two commits have the same LSN, and Lsn{0} comes before every record.
enum class Lsn : std::uint64_t {};

// Returns the stamp for the rows of the commit at `lsn`, in a CsnTable that follows a log. It is
// the same on the primary, on its followers and after a restart. If a database has stamps from
// before it followed a log, pass the highest as `last_csn`, and add a constant to the LSNs so that
// they start above it.
[[nodiscard]] constexpr Csn csn_at(Lsn lsn) { return Csn{static_cast<std::uint64_t>(lsn) + 1}; }

namespace internal {

// The inverse of `csn_at`.
constexpr Lsn lsn_of(Csn csn) { return Lsn{static_cast<std::uint64_t>(csn) - 1}; }

}  // namespace internal

}  // namespace mvcckit

#endif  // MVCCKIT_LSN_H_

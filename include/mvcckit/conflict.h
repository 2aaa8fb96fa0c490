// Why SSI refused a transaction, and how often it has. These are plain values.

#ifndef MVCCKIT_CONFLICT_H_
#define MVCCKIT_CONFLICT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>

#include "mvcckit/predicate_lock_types.h"

namespace mvcckit {

// `reader` did not see what `writer` wrote, so in a serial order it must come first.
template <class Key>
struct Dependency {
  // The names that they began with. One that has been summarised has none.
  std::optional<std::uint64_t> reader;
  std::optional<std::uint64_t> writer;

  // What was written. No key means all of the relation.
  RelationId relation;
  std::optional<Key> key;

  // The lock that the write met. None if the read came second, and the engine reported the writer.
  std::optional<Granularity> lock;
};

// What a refusal rests on. If several apply, it is the last of them in this list.
enum class FailureCause {
  kExact,          // Only what the transactions locked, missed and wrote.
  kPromotedLock,   // A lock that the library made coarser, so the refusal may be needless.
  kSummary,        // Something that was summarised to save memory. It may be needless too.
  kInDoubt,        // A missed writer that was prepared before a restart.
  kStaleSnapshot,  // A missed writer that may have committed before `begin`: the engine's mistake.
  kException,      // A call has thrown.
  kFollower,       // The snapshot is a follower's, where nothing is serializable.
};

// A dangerous structure: two dependencies in a row, into and out of a pivot. The refused
// transaction is `in.reader` or the pivot, and the others have validated or only read. After a call
// that has thrown, it has no names and no key.
template <class Key>
struct Conflict {
  Dependency<Key> in;
  std::optional<Dependency<Key>> out;  // None if it is not known, as for a summarised pivot.
  FailureCause cause = FailureCause::kExact;
};

struct SsiCounters : LockCounters {
  // How many transactions have been refused, for one cause or in all.
  [[nodiscard]] std::uint64_t failures(FailureCause cause) const {
    return by_cause.at(static_cast<std::size_t>(cause));
  }
  [[nodiscard]] std::uint64_t failures() const {
    return std::accumulate(by_cause.begin(), by_cause.end(), std::uint64_t{0});
  }

  static constexpr std::size_t kCauses = 7;
  std::array<std::uint64_t, kCauses> by_cause{};
};

}  // namespace mvcckit

#endif  // MVCCKIT_CONFLICT_H_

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

// Stands for the relation of a Dependency of which SSI knows nothing but the transactions.
inline constexpr RelationId kUnknownRelation{~std::uint64_t{0}};

// An rw-antidependency: `reader` did not see what `writer` wrote, so the reader must come first in
// a serial order. `Key` is the Ssi's type of key. What the refused transaction did itself is always
// known. The rest is best effort.
template <class Key>
struct Dependency {
  // The `name` with which the reader began. It is empty if SSI no longer knows the name, as when
  // the reader had locked a range and has committed.
  std::optional<std::uint64_t> reader;

  // The `name` with which the writer began. It is empty if the writer had committed before the
  // reader missed it.
  std::optional<std::uint64_t> writer;

  // The relation that was written, or kUnknownRelation.
  RelationId relation = kUnknownRelation;

  // The key that was written. It is empty if the write was to all of the relation. It may also be
  // empty if only the other transaction has named the key, and then always is unless the key is an
  // integer.
  std::optional<Key> key;

  // The kind of lock that the write met. It is empty if the read came after the write, and the
  // engine reported the writer as missed.
  std::optional<Granularity> lock;
};

// The grounds for a refusal. If several causes apply, SSI reports the last in this list.
enum class FailureCause {
  // The refusal rests only on what the transactions locked, missed and wrote.
  kExact,
  // The refusal rests on a promoted lock, or on one that SSI knows only roughly, so it may be
  // needless. A higher threshold or budget in
  // PredicateLockOptions may avoid it.
  kPromotedLock,
  // The refusal rests on entries that were summarised to save memory, so it may be needless. A
  // higher `memory_budget` may avoid it.
  kSummary,
  // The transaction missed a writer that was prepared before a restart. Retry once that writer has
  // ended.
  kInDoubt,
  // The transaction may have missed a writer that committed before `begin`. The engine used an old
  // or imported snapshot, or called the session's `commit` before the table's `finish`, or the
  // missed xid is too old for SSI to tell; see `BeginOptions::is_in_order`.
  kStaleSnapshot,
  // One of the transaction's calls has thrown.
  kException,
  // The snapshot is from a follower, where no transaction is serializable.
  kFollower,
  // A validated writer has been left in doubt, as after a failed flush. Retry after the restart.
  kLeftInDoubt,

  // The transaction has missed a version that has a stamp, which does not tell SSI its writer.
  kStamp,
};

// The reason for a refusal, which is a dangerous structure: two rw-antidependencies in a row, into
// and out of a pivot. The refused transaction is `in.reader` or the pivot, and the other
// transactions have validated or only read. If the cause is kException or a later one,
// only `cause` has a meaning.
template <class Key>
struct Conflict {
  // The rw-antidependency whose writer is the pivot.
  Dependency<Key> in;

  // The rw-antidependency whose reader is the pivot. It is empty if SSI does not know it, as when
  // the pivot is not the refused transaction.
  std::optional<Dependency<Key>> out;

  // The grounds for the refusal.
  FailureCause cause = FailureCause::kExact;
};

// The counters that `Ssi::counters` returns.
struct SsiCounters : LockCounters {
  // Returns how many transactions have been refused for `cause`, or for any cause if none is given.
  [[nodiscard]] std::uint64_t failures(FailureCause cause) const {
    return by_cause.at(static_cast<std::size_t>(cause));
  }
  [[nodiscard]] std::uint64_t failures() const {
    return std::accumulate(by_cause.begin(), by_cause.end(), std::uint64_t{0});
  }

  // The number of values of FailureCause.
  static constexpr std::size_t kCauses = 9;

  // The number of refused transactions for each cause, indexed by the value of the FailureCause.
  std::array<std::uint64_t, kCauses> by_cause{};
};

}  // namespace mvcckit

#endif  // MVCCKIT_CONFLICT_H_

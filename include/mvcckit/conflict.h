// Why SSI refused a transaction. These are plain values.

#ifndef MVCCKIT_CONFLICT_H_
#define MVCCKIT_CONFLICT_H_

#include <cstdint>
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

// A dangerous structure: two dependencies in a row, into and out of a pivot. The refused
// transaction is `in.reader` or the pivot, and the others have validated or only read. After a call
// that has thrown, it has no names and no key.
template <class Key>
struct Conflict {
  Dependency<Key> in;
  std::optional<Dependency<Key>> out;  // None if the pivot has been summarised.
};

}  // namespace mvcckit

#endif  // MVCCKIT_CONFLICT_H_

// What a lock is on, and what a search for that finds. These are plain values.
//
// Every process and binary computes the same hashes. Nothing depends on a hash's low 12 bits, which
// known_locks.h uses for a count.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_TARGET_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_TARGET_H_

#include <cstdint>
#include <optional>

#include "mvcckit/internal/base/words.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

inline constexpr std::uint64_t kNever = ~std::uint64_t{0};

struct Target {
  enum Kind : std::uint8_t {
    // These have entries in the LockTree.
    kTuple,
    kPage,
    kCell,  // Of ranges; see key_prefix.h.
    kRelation,
    kMiss,  // SSI's lock on the xid of a writer that a reader has missed.
    kXid,   // SSI's entry for a writer.
    // These are marks in the Seats.
    kAnyPart,
    kAnyPage,
    kAllLocks,
    kAllXids,
  };

  static Target of(Kind kind, std::uint64_t within, std::uint64_t what = 0) {
    return {mix((within * 16 + kind) * 0x9e3779b97f4a7c15U + (within >> 60), what), 0, kind};
  }
  static Target of(Kind kind, RelationId relation, std::uint64_t what = 0) {
    const auto number = static_cast<std::uint64_t>(relation);
    return kind >= kAnyPart ? Target{number, 0, kind} : of(kind, number, what);
  }

  static constexpr std::uint64_t mix(std::uint64_t seed, std::uint64_t number) {
    return scramble((seed + number) * 0xbf58476d1ce4e5b9U);
  }

  Granularity granularity() const {
    using enum Granularity;
    return kind == Target::kTuple                      ? Granularity::kTuple
           : kind == Target::kPage || kind == kAnyPage ? Granularity::kPage
           : kind == kCell                             ? kRange
           : kind == kAllLocks                         ? kPartition
                                                       : Granularity::kRelation;
  }

  bool operator==(const Target&) const = default;

  std::uint64_t hash;    // For a mark, the relation.
  std::uint32_t offset;  // Of a written key in its cell.
  Kind kind;
  bool has_any_offset = false;
};

// The offsets in a cell that a range covers.
struct Offsets {
  static Offsets of(std::uint64_t word) {
    return {static_cast<std::uint32_t>(word >> 32), static_cast<std::uint32_t>(word)};
  }
  std::uint64_t word() const { return std::uint64_t{first} << 32 | last; }
  bool has(std::uint32_t offset) const { return first <= offset && offset <= last; }

  std::uint32_t first;
  std::uint32_t last;
};

// Where an entry lies in the Buckets: eight times its bucket, plus its way.
enum class Place : std::uint32_t {};
inline constexpr Place kNoRoom{~0U};
inline constexpr Place kHadAlready{~1U};

// One transaction's use of a seat. It ends when the seat's generation moves on.
struct Holder {
  std::uint32_t seat;
  std::uint64_t generation;
};

// A held lock, or what a retired lock has left.
struct Trace {
  std::optional<Holder> holder = std::nullopt;
  std::uint64_t time = 0;    // Of a remnant. It may be later than the true time, but never earlier.
  std::uint64_t detail = 0;  // What the holder left with its remnant, or a held xid. Zero if none.
  bool has_detail = false;
  bool is_promoted = false;
  bool is_summary = false;  // It stands for remnants that had no room, on any target.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_TARGET_H_

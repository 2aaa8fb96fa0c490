// The snapshots that one reader of a table holds, listed where a census can read them.
//
// A snapshot is known by its CSN, which is the number of xids that had finished. The roster has a
// place for each of kPlaces snapshots. It is also *open* from some CSN on while the reader builds a
// snapshot, or holds one that has no place: the reader may then hold any snapshot from there on.
//
// The roster counts only while the reader's pin is set. The reader opens it, stores its pin with
// seq_cst, and then looks at the table. A census looks at the table, loads the pin with seq_cst,
// and then reads the roster. So a snapshot that the census misses is at least as new as the census.
// Every member is wait-free.

#ifndef MVCCKIT_INTERNAL_HORIZON_ROSTER_H_
#define MVCCKIT_INTERNAL_HORIZON_ROSTER_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/padding.h"

namespace mvcckit::internal {

inline constexpr std::uint64_t kUnlisted = std::numeric_limits<std::uint64_t>::max();

struct SnapshotBounds {
  std::uint64_t csn;
  std::uint64_t xmin;
  std::uint64_t xmax;
};

template <class Policy>
class alignas(kPadding) Roster {
 public:
  static constexpr std::size_t kPlaces = 15;

  // Calls visit(SnapshotBounds) for each listed snapshot. Returns the CSN from which the roster is
  // open, or kUnlisted.
  std::uint64_t read(auto visit) const {
    const std::uint64_t open_from = get(open_from_);
    const auto used = static_cast<std::size_t>(get(used_));
    for (std::size_t i = 0; i < used; ++i) {
      const Place& place = places_[i];
      const SnapshotBounds bounds{get(place.csn), get(place.xmin), get(place.xmax)};
      if (bounds.csn != kUnlisted && bounds.csn == get(place.csn)) visit(bounds);
    }
    return open_from;
  }

  // The CSN of the oldest snapshot that the reader holds, or has cached, or kUnlisted.
  std::uint64_t oldest() const {
    std::uint64_t csn = kUnlisted;
    const std::uint64_t open_from = read([&](const auto& one) { csn = std::min(csn, one.csn); });
    return get(used_) == kPlaces ? std::min(csn, open_from) : csn;
  }

 private:
  template <class>
  friend class RosterWriter;

  struct Place {
    AtomicU64<Policy> csn;
    AtomicU64<Policy> xmin;
    AtomicU64<Policy> xmax;
  };

  static std::uint64_t get(const AtomicU64<Policy>& word) {
    // Pairs with the release in `set`: who sees one word change sees every earlier change.
    return word.load(std::memory_order_acquire);
  }

  static void set(AtomicU64<Policy>& word, std::uint64_t value) {
    // Pairs with the acquire in `get`: what the reader read under a snapshot comes before clean-up.
    word.store(value, std::memory_order_release);
  }

  AtomicU64<Policy> open_from_;
  AtomicU64<Policy> used_;  // Later places are free, whatever they hold.
  std::array<Place, kPlaces> places_;
};

// Where one snapshot stands in its reader's roster: the index of a place, or one of these.
enum class RosterPlace : std::uint8_t { kOverflow = 254, kNone = 255 };

// The reader's side.
template <class Policy>
class RosterWriter {
  using Shared = Roster<Policy>;

 public:
  // The last reader here may have died.
  void start(Shared& roster) {
    roster_ = &roster;
    Shared::set(roster.used_, 0);
    Shared::set(roster.open_from_, kUnlisted);
  }

  // Comes before a new snapshot is built. The next `list` ends it.
  void open() { Shared::set(roster_->open_from_, std::min(newest_, overflow_from_)); }

  // Lists a snapshot instead of the one at `place`, if there is one.
  void list(RosterPlace& place, const SnapshotBounds& bounds) {
    newest_ = std::max(newest_, bounds.csn);
    if (place >= RosterPlace::kOverflow) take(place);
    if (place == RosterPlace::kOverflow) [[unlikely]] {
      overflow_from_ = std::min(overflow_from_, bounds.csn);
    } else {
      auto& words = roster_->places_[static_cast<std::size_t>(place)];
      Shared::set(words.csn, kUnlisted);
      Shared::set(words.xmin, bounds.xmin);
      Shared::set(words.xmax, bounds.xmax);
      Shared::set(words.csn, bounds.csn);
    }
    Shared::set(roster_->open_from_, overflow_from_);
  }

  void unlist(RosterPlace& place) {
    if (place < RosterPlace::kOverflow) [[likely]] {
      Shared::set(roster_->places_[static_cast<std::size_t>(place)].csn, kUnlisted);
      taken_ ^= 1U << static_cast<unsigned>(place);
    } else if (place == RosterPlace::kOverflow) {
      leave_overflow();
      Shared::set(roster_->open_from_, overflow_from_);
    }
    place = RosterPlace::kNone;
  }

 private:
  void take(RosterPlace& place) {
    if (place == RosterPlace::kOverflow) [[unlikely]] {
      leave_overflow();
    }
    const auto index = static_cast<std::uint32_t>(std::countr_one(taken_));
    if (index >= used_) [[unlikely]] {
      if (index == Shared::kPlaces) {
        place = RosterPlace::kOverflow;
        ++overflowed_;
        return;
      }
      Shared::set(roster_->places_[index].csn, kUnlisted);
      Shared::set(roster_->used_, ++used_);
    }
    place = static_cast<RosterPlace>(index);
    taken_ |= 1U << index;
  }

  void leave_overflow() {
    if (--overflowed_ == 0) overflow_from_ = kUnlisted;
  }

  Shared* roster_ = nullptr;
  std::uint64_t newest_ = 0;  // A CSN.
  std::uint64_t overflow_from_ = kUnlisted;
  std::size_t overflowed_ = 0;
  std::uint32_t taken_ = 0;  // A bit for each place.
  std::uint32_t used_ = 0;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_HORIZON_ROSTER_H_

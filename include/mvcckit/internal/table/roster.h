// The snapshots that one reader of a table holds, listed where a census can read them.
//
// A snapshot is known by its rank, which is the number of xids that had finished. The roster has a
// place for each of kPlaces snapshots. It is also *open* from some rank on while the reader builds
// a snapshot, or holds one that has no place: the reader may then hold any snapshot from there on.
//
// The roster counts only while the reader's pin is set. The reader opens it, stores its pin with
// seq_cst, and then looks at the table. A census looks at the table, loads the pin with seq_cst,
// and then reads the roster. So a snapshot that the census misses is at least as new as the census.
// Every member is wait-free.

#ifndef MVCCKIT_INTERNAL_TABLE_ROSTER_H_
#define MVCCKIT_INTERNAL_TABLE_ROSTER_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/internal/base/words.h"

namespace mvcckit::internal {

inline constexpr std::uint64_t kUnlisted = std::numeric_limits<std::uint64_t>::max();

struct SnapshotBounds {
  // A snapshot from before a restart need not be nested with this table's, because replay may end
  // aborts in another order. So it has no rank, and only its xmin says what it needs.
  bool is_foreign() const { return rank == 0 && xmax != 0; }

  std::uint64_t rank;
  std::uint64_t xmin;
  std::uint64_t xmax;
};

template <class Policy>
class alignas(kPadding) Roster {
 public:
  static constexpr std::size_t kPlaces = 14;  // The roster then fills three lines.

  // Calls visit(SnapshotBounds) for each listed snapshot, and returns the open range. Its rank is
  // kUnlisted if the roster is not open. No snapshot in it has a lesser xmin, or a greater xmax.
  // Each bound may come from another snapshot, so an older rank implies no older xmin.
  SnapshotBounds read(auto visit) const {
    // The range comes first: later bounds leave out a snapshot that has taken a place meanwhile.
    const SnapshotBounds open{get(open_from_), get(open_xmin_), get(open_xmax_)};
    const auto used = static_cast<std::size_t>(get(used_));
    for (std::size_t i = 0; i < used; ++i) {
      const Place& place = places_[i];
      const SnapshotBounds bounds{get(place.rank), get(place.xmin), get(place.xmax)};
      if (bounds.rank != kUnlisted && bounds.rank == get(place.rank)) visit(bounds);
    }
    return open;
  }

  // At most the rank of each snapshot that the reader holds or has cached, or kUnlisted.
  // `with_unfinished` adds one that is being built, which makes an idle reader look old for a
  // moment.
  std::uint64_t oldest(bool with_unfinished) const {
    std::uint64_t rank = kUnlisted;
    const SnapshotBounds open = read([&](const auto& one) { rank = std::min(rank, one.rank); });
    return with_unfinished || open.xmax != kUnlisted ? std::min(rank, open.rank) : rank;
  }

 private:
  template <class>
  friend class RosterWriter;

  struct Place {
    AtomicU64<Policy> rank;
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
  AtomicU64<Policy> open_xmin_;
  AtomicU64<Policy> open_xmax_;
  AtomicU64<Policy> used_;  // Later places are free, whatever they hold.
  std::array<Place, kPlaces> places_;
};

// Where one snapshot stands in its reader's roster.
struct Listing {
  static constexpr std::uint32_t kOverflow = 254;
  static constexpr std::uint32_t kNone = 255;

  bool has_place() const { return place < kOverflow; }

  std::uint32_t place = kNone;  // An index, or one of the above.
  SnapshotBounds bounds{};      // Only in the overflow.
};

// The reader's side.
template <class Policy>
class RosterWriter {
  using Shared = Roster<Policy>;

 public:
  // The last reader here may have died.
  void start(Shared& roster) {
    roster_ = &roster;
    Shared::set(roster.used_, 0);
    Shared::set(roster.open_xmin_, 0);
    Shared::set(roster.open_xmax_, kUnlisted);
    Shared::set(roster.open_from_, kUnlisted);
  }

  // Comes before a new snapshot is built. The next `list` ends it.
  void open() {
    if (overflow_.count != 0) Shared::set(roster_->open_xmax_, kUnlisted);
    Shared::set(roster_->open_from_, std::min(newest_, overflow_.rank));
  }

  // For a read pin, which lists nothing and may read whatever is the newest from `rank` on.
  void open_from(std::uint64_t rank) { Shared::set(roster_->open_from_, rank); }

  // These act as `open` and `list`, for a reader whose only snapshot has a place.
  void open_alone() { Shared::set(roster_->open_from_, newest_); }
  void list_alone(const Listing& listing, SnapshotBounds bounds) {
    newest_ = bounds.rank;
    Shared& roster = *roster_;
    write(roster.places_[listing.place], bounds);
    Shared::set(roster.open_from_, kUnlisted);
  }

  // Lists a snapshot instead of the one that `listing` had, if any.
  void list(Listing& listing, SnapshotBounds bounds) {
    newest_ = std::max(newest_, bounds.rank);
    if (!listing.has_place()) take_place(listing);
    if (listing.place == Listing::kOverflow) [[unlikely]] {
      listing.bounds = bounds;
      overflow_.cover(bounds);
    } else {
      write(roster_->places_[listing.place], bounds);
    }
    if (overflow_.count != 0) [[unlikely]] {
      publish_overflow();
    }
    Shared::set(roster_->open_from_, overflow_.rank);
  }

  // for_each_other(visit) calls visit(Listing) for the reader's other snapshots.
  void unlist(Listing& listing, auto for_each_other) {
    const std::uint32_t place = std::exchange(listing.place, Listing::kNone);
    if (place < Listing::kOverflow) [[likely]] {
      Shared::set(roster_->places_[place].rank, kUnlisted);
      taken_ ^= 1U << place;
    } else if (place == Listing::kOverflow) {
      leave_overflow();
      narrow_overflow(for_each_other);
    }
  }

 private:
  // The snapshots that have no place.
  struct Overflow {
    void cover(const SnapshotBounds& one) {
      rank = std::min(rank, one.rank);
      xmin = std::min(xmin, one.xmin);
      xmax = std::max(xmax, one.xmax);
    }

    std::size_t count = 0;
    std::size_t departures = 0;  // Since the bounds were exact.
    std::uint64_t rank = kUnlisted;
    std::uint64_t xmin = kUnlisted;
    std::uint64_t xmax = 0;
  };

  static void write(typename Shared::Place& place, SnapshotBounds bounds) {
    Shared::set(place.rank, kUnlisted);
    Shared::set(place.xmin, bounds.xmin);
    Shared::set(place.xmax, bounds.xmax);
    Shared::set(place.rank, bounds.rank);
  }

  void publish_overflow() {
    Shared::set(roster_->open_xmin_, overflow_.xmin);
    Shared::set(roster_->open_xmax_, overflow_.xmax);
  }

  void take_place(Listing& listing) {
    if (listing.place == Listing::kOverflow) [[unlikely]] {
      leave_overflow();
    }
    listing.place = static_cast<std::uint32_t>(std::countr_one(taken_));
    if (listing.place >= used_) [[unlikely]] {
      if (listing.place == shrunk<Policy>(Shared::kPlaces)) {
        listing.place = Listing::kOverflow;
        ++overflow_.count;
        return;
      }
      Shared::set(roster_->places_[listing.place].rank, kUnlisted);
      Shared::set(roster_->used_, ++used_);
    }
    taken_ |= 1U << listing.place;
  }

  void leave_overflow() {
    if (--overflow_.count != 0) return;
    overflow_ = {};
    Shared::set(roster_->open_xmax_, kUnlisted);
  }

  // It looks at the others only so often that each departure pays for a few.
  [[gnu::noinline]] void narrow_overflow(auto for_each_other) {
    if (overflow_.count != 0 && ++overflow_.departures > overflow_.count / shrunk<Policy>(16)) {
      overflow_ = {overflow_.count};
      for_each_other([this](const Listing& other) {
        if (other.place == Listing::kOverflow) overflow_.cover(other.bounds);
      });
      publish_overflow();
    }
    Shared::set(roster_->open_from_, overflow_.rank);
  }

  Shared* roster_ = nullptr;
  std::uint64_t newest_ = 0;  // A rank.
  std::uint32_t taken_ = 0;   // A bit for each place.
  std::uint32_t used_ = 0;
  Overflow overflow_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TABLE_ROSTER_H_

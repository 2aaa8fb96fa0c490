// Whose each running xid is, so that those of a dead process can be found.
//
// A recent xid has a note in a ring, which is written once in a lap, by a compare-exchange. Before
// a note is overwritten it moves to an archive, if its xid still runs. A running xid without a note
// is one whose `begin` has not returned. Anybody may adopt or abandon it by writing the note first.
// Nothing here is written until the first `begin` that names an owner. Every member is lock-free.
// docs/design/commit_path.md has the design.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_XID_OWNERS_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_XID_OWNERS_H_

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/commit_path/finished_xids.h"
#include "mvcckit/internal/commit_path/owner_archive.h"
#include "mvcckit/internal/commit_path/xid_counter.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"

namespace mvcckit::internal {

template <class Policy, class Committer>
class XidOwners {
  using Word = AtomicU64<Policy>;

 public:
  static bool can_own(Owner owner) { return static_cast<std::uint64_t>(owner) < kNobody; }
  static void check(Owner owner) {
    check_range("begin", "owner", static_cast<std::uint64_t>(owner), 0, kNobody - 1);
  }

  XidOwners(Region& region, const FinishedXids<Policy>& finished, const XidCounter<Policy>& counter,
            const Committer& committer)
      : first_(region.place<Word>().data()),
        size_(finished.sizes().owner_ring),
        ring_(region.place<Word>(finished.sizes().owner_ring).data()),
        archive_(region, finished.sizes().max_running, size_),
        finished_(finished),
        counter_(counter),
        committer_(committer) {
    if (region.is_new()) first_->store(kOff, std::memory_order_relaxed);
  }

  // Whether a `begin` that has drawn its xid must call `note`.
  bool is_on() const { return first_->load(std::memory_order_relaxed) != kOff; }

  // Comes before the draw of an xid that has an owner. Returns the first xid that gets a note.
  std::uint64_t turn_on() const {
    for (;;) {
      // Pairs with the release below: a draw after this gives the first xid or a later one.
      // Blind spot "load buffering": the checker never lets that draw come first.
      std::uint64_t first = first_->load(std::memory_order_acquire);
      if (first < kStarting) return first;
      const std::uint64_t next = first == kOff ? kStarting : counter_.announce();
      // Pairs with the acquire above. Blind spot "load buffering", as there.
      first_->compare_exchange_weak(first, next, std::memory_order_release);
    }
  }

  // False if another caller has adopted or abandoned `xid`, which is then no longer this caller's.
  [[gnu::always_inline]] bool note(std::uint64_t xid, Owner owner) const {
    const std::uint64_t first = turn_on();
    if (xid < first) return true;
    const std::uint64_t place = xid - first + size_;
    // Ahead of need, so that other callers seldom find the ring full.
    if ((place & (size_ / 4 - 1)) == 0) archive_to(place - size_ / 2);
    return try_note(place, std::min(static_cast<std::uint64_t>(owner), kNobody));
  }

  // The owner of each of `xids`, or kNoOwner. They are ascending, and were running after this
  // call's caller began. One that has since finished may get kNoOwner. If an xid has no note yet,
  // `adopter` becomes its owner; or, if that is kNoOwner, the xid is finished.
  std::vector<Owner> owners_of(std::span<const std::uint64_t> xids, Owner adopter) const {
    std::vector<Owner> owners(xids.size(), kNoOwner);
    if (!is_on()) return owners;
    const std::uint64_t first = turn_on();
    const std::uint64_t archived = archive_.progress(counter_.next() - first + size_).place;
    std::vector<bool> has_left(xids.size(), true);
    for (std::size_t i = 0; i < xids.size(); ++i) {
      if (xids[i] < first) continue;
      const std::uint64_t place = xids[i] - first + size_;
      if (place < archived) continue;
      const std::uint64_t note = settle(
          place, xids[i], adopter == kNoOwner ? kAbandoned : static_cast<std::uint64_t>(adopter));
      has_left[i] = !Note::has_lap(note, lap_of(place));
      if (!has_left[i]) owners[i] = owner_in(note);
    }
    archive_.for_each([&](std::uint64_t xid, std::uint32_t owner) {
      const auto i = static_cast<std::size_t>(std::ranges::lower_bound(xids, xid) - xids.begin());
      if (i < xids.size() && xids[i] == xid && has_left[i]) owners[i] = Owner{owner};
    });
    return owners;
  }

 private:
  using Note = LapWord<33>;  // Its payload is an owner, or one of these.
  static constexpr std::uint64_t kNobody = UINT32_MAX;
  static constexpr std::uint64_t kAbandoned = kNobody + 1;  // Whoever finds this finishes the xid.
  static constexpr std::uint64_t kOff = std::numeric_limits<std::uint64_t>::max();
  static constexpr std::uint64_t kStarting = kOff - 1;

  // An xid's place counts from the ring's size at the first xid, so that a cell of zero is empty.
  Word& cell(std::uint64_t place) const { return ring_[place & (size_ - 1)]; }
  std::uint64_t lap_of(std::uint64_t place) const { return place >> std::countr_zero(size_); }
  static Owner owner_in(std::uint64_t note) {
    return Note::payload(note) >= kNobody ? kNoOwner : Owner{Note::payload(note)};
  }

  // False if the place has a note already, or has left the ring.
  bool try_note(std::uint64_t place, std::uint64_t payload) const {
    std::uint64_t note = cell(place).load(std::memory_order_relaxed);
    if (Note::laps_after(note, lap_of(place)) >= 0) return false;
    if (place >= archive_.progress(place).place + size_) archive_to(place - size_ / 2);
    const std::uint64_t mine = Note::pack(lap_of(place), payload);
    // Pairs with `acquired`: who finds a note overwritten sees it in the archive.
    while (!cell(place).compare_exchange_weak(note, mine, std::memory_order_release)) {
      if (Note::laps_after(note, lap_of(place)) >= 0) return false;
    }
    return true;
  }

  // Returns the word of a place that has been drawn, after giving it `payload` if it had no note.
  std::uint64_t settle(std::uint64_t place, std::uint64_t xid, std::uint64_t payload) const {
    try_note(place, payload);
    const std::uint64_t note = acquired(cell(place));
    if (note == Note::pack(lap_of(place), kAbandoned))
      committer_.try_finish({&xid, 1}, {.may_race = true});
    return note;
  }

  // Moves the archive to the place `end`. An xid on the way that has no note would be lost, so it
  // is abandoned.
  [[gnu::noinline]] void archive_to(std::uint64_t end) const {
    const std::uint64_t offset = turn_on() - size_;  // From a place to its xid.
    const auto has_finished = [this](std::uint64_t xid) { return finished_.find(xid).has_value(); };
    for (;;) {
      const auto now = archive_.progress(end);
      std::uint64_t place = now.place;
      if (place >= end) return;
      if (now.is_taking) {
        archive_.take(now, place + offset, static_cast<std::uint32_t>(acquired(cell(place))));
        ++place;
      }
      const std::uint64_t last = std::min(end, now.place + size_);
      while ((place = finished_.next_unfolded(place + offset) - offset) < last) {
        const std::uint64_t note = settle(place, place + offset, kAbandoned);
        if (owner_in(note) != kNoOwner && !has_finished(place + offset)) break;
        ++place;
      }
      if (place >= last) {
        archive_.pass_to(now, last);
      } else {
        const std::uint64_t rank = finished_.now().rank;
        archive_.take_next(now, place, counter_.next() - rank, has_finished);
      }
    }
  }

  Word* first_;  // The first xid that gets a note, or kOff or kStarting.
  std::uint64_t size_;
  Word* ring_;
  OwnerArchive<Policy> archive_;
  const FinishedXids<Policy>& finished_;
  const XidCounter<Policy>& counter_;
  const Committer& committer_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_XID_OWNERS_H_

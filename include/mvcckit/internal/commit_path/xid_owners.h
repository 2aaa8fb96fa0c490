// Whose each running xid is, so that those of a dead process can be found.
//
// A recent xid has a note in a ring, which is written once in a lap, by a compare-exchange. Before
// a note is overwritten it moves to an archive, if its xid still runs. A running xid without a note
// is one whose `begin` has not returned. Anybody may adopt it by writing the note first. Nothing
// here is written until the first `begin` that names an owner. docs/design/commit_path.md has the
// design.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_XID_OWNERS_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_XID_OWNERS_H_

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/commit_path/editions.h"
#include "mvcckit/internal/commit_path/finished_xids.h"
#include "mvcckit/internal/commit_path/xid_counter.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"

namespace mvcckit::internal {

template <class Policy, class Lock, class Committer>
class XidOwners {
  using Word = AtomicU64<Policy>;
  using Writers = typename Editions<Policy>::template Writers<Lock>;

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
        archives_(region, 2 * finished.sizes().max_running + 1),
        writers_(region, archives_.buffers()),
        finished_(finished),
        counter_(counter),
        committer_(committer) {
    if (!region.is_new()) return;
    first_->store(kOff, std::memory_order_relaxed);
    archives_.advance(writers_, size_, true, [&](auto& draft) {
      Buffer<Policy> empty = draft.start(size_, 1);
      empty.set(0, 0);
      return empty;
    });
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

  // False if another caller has adopted `xid`, which is then no longer this caller's.
  [[gnu::noinline]] bool note(std::uint64_t xid, Owner owner) const {
    const std::uint64_t first = turn_on();
    if (xid < first) return true;
    const std::uint64_t place = xid - first + size_;
    // Ahead of need, so that other callers seldom find the ring full.
    if (place % (size_ / 4) == 0) archive(place - size_ / 2, owner, /*waits=*/false);
    return try_note(place, owner);
  }

  // The owner of `xid`, which was running after this call began, or kNoOwner. It may be wrong for
  // one that has since finished. If the xid has no note yet, `adopter` becomes its owner; or, if
  // that is kNoOwner, the xid is finished.
  Owner owner_of(std::uint64_t xid, Owner adopter) const {
    if (!is_on()) return kNoOwner;
    const std::uint64_t first = turn_on();
    if (xid < first) return kNoOwner;
    const std::uint64_t place = xid - first + size_;
    for (;;) {
      Buffer<Policy> archive = archives_.latest();
      if (place < Editions<Policy>::number_of(archive)) {
        const auto count = static_cast<std::size_t>(archive[0]);
        if (!archive.is_intact()) continue;
        const std::uint64_t found = find(archive, count, xid);
        if (archive.is_intact()) return owner_in(found);
        continue;
      }
      const std::uint64_t note = cell(place).load(std::memory_order_relaxed);
      if (laps_after(place, note) == 0) return owner_in(note);
      if (laps_after(place, note) > 0) continue;
      if (try_note(place, adopter) && adopter == kNoOwner) discard(xid);
    }
  }

 private:
  using Note = LapWord<32>;  // Its payload is an owner, or kNobody.
  static constexpr std::uint64_t kNobody = Note::kPayload;
  static constexpr std::uint64_t kOff = std::numeric_limits<std::uint64_t>::max();
  static constexpr std::uint64_t kStarting = kOff - 1;

  // An xid's place counts from the ring's size at the first xid, so that a cell of zero is empty.
  // An archive's edition is the first place that it does not cover.
  Word& cell(std::uint64_t place) const { return ring_[place & (size_ - 1)]; }
  std::uint64_t lap_of(std::uint64_t place) const { return place >> std::countr_zero(size_); }
  std::int64_t laps_after(std::uint64_t place, std::uint64_t note) const {
    return Note::laps_after(note, lap_of(place));
  }
  static Owner owner_in(std::uint64_t note) {
    return Note::payload(note) == kNobody ? kNoOwner : Owner{Note::payload(note)};
  }

  bool try_note(std::uint64_t place, Owner owner) const {
    while (place >= Editions<Policy>::number_of(archives_.latest()) + size_) {
      archive(place - size_ / 2, owner, /*waits=*/true);
    }
    const std::uint64_t mine =
        Note::pack(lap_of(place), std::min(static_cast<std::uint64_t>(owner), kNobody));
    std::uint64_t note = cell(place).load(std::memory_order_relaxed);
    while (laps_after(place, note) < 0) {
      if (cell(place).compare_exchange_weak(note, mine, std::memory_order_relaxed)) return true;
    }
    return false;
  }

  // Finishes an xid that this caller has adopted.
  void discard(std::uint64_t xid) const {
    if (!finished_.find(xid)) committer_.finish(xid);
  }

  // Moves the archive towards the place `end`. An xid on the way that has no note would be lost, so
  // `adopter` takes it and finishes it.
  [[gnu::noinline]] void archive(std::uint64_t end, Owner adopter, bool waits) const {
    const std::uint64_t offset = turn_on() - size_;  // From a place to its xid.
    const std::uint64_t start = Editions<Policy>::number_of(archives_.latest());
    end = std::min(end, start + size_);
    if (end <= start) return;
    for (std::uint64_t place = start; place < end; ++place) {
      if (!finished_.is_folded(place + offset) && try_note(place, adopter)) discard(place + offset);
    }
    // The baseline then has at most `max_running` of the xids that have begun as running.
    committer_.settle();
    archives_.advance(writers_, end, waits, [&](auto& draft) { return write(draft, end, offset); });
  }

  // An archive holds a count, and then that many pairs in the order of their keys. A key is xid
  // / 32. Its value has an owner in the high half, and in the low half a bit for each xid of that
  // owner.
  static std::uint64_t bit_in_pair(std::uint64_t xid) { return bit_of(xid % 32); }

  static std::uint64_t find(const Buffer<Policy>& archive, std::size_t count, std::uint64_t xid) {
    for (std::size_t at = archive.lower_bound(1, count, xid / 32);
         at < 2 * count && archive[at] == xid / 32; at += 2) {
      if (const std::uint64_t value = archive[at + 1]; value & bit_in_pair(xid)) return value >> 32;
    }
    return kNobody;
  }

  std::optional<Buffer<Policy>> write(auto& draft, std::uint64_t end, std::uint64_t offset) const {
    Buffer<Policy> from = archives_.latest();
    const std::uint64_t start = Editions<Policy>::number_of(from);
    const auto count = static_cast<std::size_t>(from[0]);
    if (!from.is_intact() || start >= end) return std::nullopt;
    const std::size_t most =
        std::min(count + static_cast<std::size_t>(end - start), finished_.sizes().max_running);
    Buffer<Policy> out = draft.start(end, 2 * most + 1);
    std::size_t kept = 0;
    const auto keep = [&](std::uint64_t key, std::uint64_t value) {
      value &= finished_.unfolded(key / 2) >> (key % 2 * 32) | kNobody << 32;
      if (value >> 32 == kNobody || (value & kNobody) == 0) return;
      for (std::size_t at = 2 * kept; at > 0 && out[at - 1] == key; at -= 2) {
        if (out[at] >> 32 == value >> 32) return out.set(at, out[at] | value);
      }
      if (kept == most) return;
      out.set(2 * kept + 1, key);
      out.set(2 * ++kept, value);
    };
    for (std::size_t i = 0; i < count; ++i) keep(from[2 * i + 1], from[2 * i + 2]);
    for (std::uint64_t place = start; place < end; ++place) {
      if (finished_.is_folded(place + offset)) continue;
      const std::uint64_t note = cell(place).load(std::memory_order_relaxed);
      if (laps_after(place, note) != 0) return std::nullopt;
      keep((place + offset) / 32, note << 32 | bit_in_pair(place + offset));
    }
    out.set(0, kept);
    return from.is_intact() ? std::optional(out) : std::nullopt;
  }

  Word* first_;  // The first xid that gets a note, or kOff or kStarting.
  std::uint64_t size_;
  Word* ring_;
  Editions<Policy> archives_;
  Writers writers_;
  const FinishedXids<Policy>& finished_;
  const XidCounter<Policy>& counter_;
  const Committer& committer_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_XID_OWNERS_H_

// The buckets of a LockTree, and all that happens within one. Every member is lock-free, and each
// change is to one word, so a caller may stop or die anywhere.
//
// A bucket has seven *ways*. Each has an *entry*, and a second word, its *detail*. An entry's bits
// are:
//
//   63..24  the stamp of its holder (see seats.h), or for a remnant the low bits of its time
//   23      whether it is held
//   22      whether it was promoted
//   21      for a held entry, whether it is a copy; for a remnant, whether its detail is valid
//   20..0   a tag, from its target's kind and hash
//
// Only its holder writes a held entry, unless that is an orphan. Nothing removes a remnant: once
// its time is forgotten, its way counts as free.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_BUCKETS_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_BUCKETS_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/predicate_locks/seats.h"
#include "mvcckit/internal/predicate_locks/target.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

// What one holder remembers between its calls.
struct Hand {
  Holder holder{};
  std::uint64_t stamp = 0;
  std::uint64_t forgotten = 0;  // Perhaps out of date.
  std::uint32_t way = 0;        // In which it looks for an orphan.
  bool may_have = false;        // As if each of its requests said so.
  std::vector<Place> entries = {};
  std::size_t share = 0;  // With more entries, it leaves the last way of each leaf to others.
};

// How a holder asks for an entry.
struct Request {
  Target target;
  std::uint64_t detail = 0;  // A range's Offsets, or an xid.
  bool is_promoted = false;
  bool may_have = false;   // Whether to look for an entry that serves already.
  bool may_yield = false;  // Whether it has a coarser lock to fall back on.
};

template <class Policy>
class Buckets {
  using Word = OrderedWord<Policy>;

 public:
  static constexpr std::uint32_t kWays = 7;
  static constexpr std::size_t kBytesPerWay = 2 * sizeof(Word);
  static constexpr std::size_t kBytes = (kWays + 1) * kBytesPerWay;

  Buckets(Region& region, std::size_t count, Seats<Policy>& seats)
      : lines_(region.place<Line>(count).data()),
        details_(region.place<std::array<Word, kWays + 1>>(count).data()),
        ceiling_(region.place<Word>().data()),
        forgotten_(region.place<Word>().data()),
        seats_(seats) {}

  // A word for the tree's use. In a leaf it is the *floor*: the latest time of the remnants that
  // had to go.
  Word& header(std::size_t index) const { return lines_[index].header; }

  void prefetch(std::size_t index) const { __builtin_prefetch(lines_ + index); }

  // Nobody needs a remnant up to this time.
  Word& forgotten() const { return *forgotten_; }

  // Call it before any remnant gets `time`, whether through `retire` or as an orphan.
  void allow(std::uint64_t time) { ceiling_->raise(time | kCeilingStep); }

  // Whether a remnant from after `since` may be found with a later time than its own.
  bool has_lapped(std::uint64_t since) const { return ceiling_->get() >= since + (kLap - 1); }

  // The entry for a holder's request, and that for a copy of the reader that `trace` shows.
  static std::uint64_t entry_for(const Hand& hand, const Request& request) {
    return held(hand.stamp, request.target) | (request.is_promoted ? kPromoted : 0);
  }
  std::uint64_t entry_for(const Trace& trace, const Request& request) const {
    return (request.is_promoted ? kPromoted : 0) |
           (trace.holder ? held(seats_.stamp(*trace.holder), request.target) | kExtra
                         : trace.time << kStampShift | tag_of(request.target));
  }

  // Tries one way alone. A target always has the same, so that it leaves no trail of forgotten
  // remnants.
  [[gnu::always_inline]] Place try_put(std::size_t index, const Hand& hand,
                                       const Request& request) {
    const std::uint32_t way = (static_cast<std::uint32_t>(request.target.hash) >> 16) * kWays >> 16;
    Word& word = lines_[index].entries[way];
    std::uint64_t old = word.get();
    if (request.may_have || hand.may_have || !is_free(old, hand.forgotten) ||
        !word.change(old, entry_for(hand, request))) [[unlikely]] {
      return kNoRoom;
    }
    return describe(index, way, request);
  }

  // Tries every way, and sets `crowd` to the number of entries with the same tag.
  Place put(std::size_t index, bool is_leaf, const Hand& hand, const Request& request,
            std::uint64_t entry, std::uint32_t& crowd) {
    Line& line = lines_[index];
    const bool may_have = request.may_have || hand.may_have;
    for (;;) {
      Seen seen;
      crowd = 0;
#pragma GCC unroll 7
      for (std::uint32_t way = 0; way < kWays; ++way) {
        seen[way] = line.entries[way].get();
        crowd += ((seen[way] ^ entry) & kTag) == 0;
      }
      for (std::uint32_t way = 0; may_have && crowd != 0 && way < kWays; ++way) {
        if (seen[way] == entry && serves(details_[index][way], request)) return kHadAlready;
      }
      const auto* const unused =
          std::find_if(seen.data(), seen.data() + kWays,
                       [&](std::uint64_t each) { return is_free(each, hand.forgotten); });
      auto taken = static_cast<std::uint32_t>(unused - seen.data());
      const bool yields = request.may_yield && hand.entries.size() > hand.share;
      if (is_leaf && yields && is_nearly_full(line, seen)) return kNoRoom;
      if (taken == kNoWay && crowd >= 2 && (entry & kKinds) == kPointKind)
        taken = merge(line, seen, entry & kTag);
      if (taken == kNoWay && is_leaf) taken = evict(line, seen, hand);
      if (taken != kNoWay) {
        if (line.entries[taken].change(seen[taken], entry)) return describe(index, taken, request);
      } else if (is_leaf && !is_held(entry)) {
        line.header.raise(time_of(entry));
        return kHadAlready;
      } else if (settle(line.entries[hand.way]) == seen[hand.way]) {
        // That one look for an orphan keeps them from filling a bucket for good.
        return kNoRoom;
      }
    }
  }

  // Makes the caller's entry a remnant, or frees it if `time` is zero. A range keeps its Offsets,
  // and any other entry keeps `detail`.
  [[gnu::always_inline]] void retire(Place place, std::uint64_t time,
                                     std::optional<std::uint64_t> detail) {
    const std::size_t index = static_cast<std::uint32_t>(place) / 8;
    const std::uint32_t way = static_cast<std::uint32_t>(place) % 8;
    Word& word = lines_[index].entries[way];
    if (time == 0) return word.publish(0);
    std::uint64_t entry = remnant_of(word.get(), time);
    if (detail && (entry & kKinds) != kRangeKind) {
      details_[index][way].publish(*detail);
      entry |= kExtra;
    }
    word.publish(entry);
  }

  // The same for a copy that another has made for the holder with that stamp, if that lies there.
  void retire_copy(Place place, std::uint64_t stamp, std::uint64_t time) {
    Word& word = lines_[static_cast<std::uint32_t>(place) / 8]
                     .entries[static_cast<std::uint32_t>(place) % 8];
    std::uint64_t entry = word.get();
    if ((entry & ~(kPromoted | kTag)) == (stamp << kStampShift | kHeld | kExtra))
      word.change(entry, remnant_of(entry, time));
  }

  // Whether `visit` may find something. With a hand, that leaves out its own entries.
  [[gnu::always_inline]] bool may_have(std::size_t index, const Target& target) const {
    return has_any(index, tag_of(target),
                   [](std::uint64_t differs) { return (differs & kTag) == 0; });
  }
  [[gnu::always_inline]] bool may_have(std::size_t index, const Target& target,
                                       const Hand& mine) const {
    // That is, it has the tag and differs in another bit.
    return has_any(index, held(mine.stamp, target), [](std::uint64_t differs) {
      return std::rotr(differs, kTagBits) - 1 < kNever >> kTagBits;
    });
  }

  // Calls action(Trace) as LockTree::find does, from the lowest way up. Returns whether it has seen
  // a held entry of any target.
  bool visit(std::size_t index, const Target& target, std::uint64_t since,
             const auto& action) const {
    const std::uint64_t tag = tag_of(target);
    const bool has_offset = target.kind == Target::kCell && !target.has_any_offset;
    const std::uint32_t offset = target.offset;
    const Word* detail = details_[index].data();
    std::uint64_t all = 0;
    for (Word& word : lines_[index].entries) {
      std::uint64_t entry = word.get();
      all |= entry;
      for (; (entry & kTag) == tag && (!has_offset || Offsets::of(detail->get()).has(offset));
           entry = word.get()) {
        if (is_held(entry) ? visit_holder(word, *detail, entry, since, action)
                           : visit_remnant(word, *detail, entry, since, action))
          break;
      }
      ++detail;
    }
    return is_held(all);
  }

  // An entry is needed if it is held, or is a remnant that is not forgotten.
  std::size_t needed(std::size_t index) const {
    return static_cast<std::size_t>(std::ranges::count_if(
        lines_[index].entries, [this](Word& word) { return is_needed(word); }));
  }
  bool is_empty(std::size_t index) const {
    return std::ranges::none_of(lines_[index].entries,
                                [this](Word& word) { return is_needed(word); });
  }

 private:
  struct alignas(64) Line {
    Word header;
    std::array<Word, kWays> entries;
  };
  using Seen = std::array<std::uint64_t, kWays>;
  static constexpr std::uint32_t kNoWay = kWays;

  static constexpr int kTagBits = 21;
  static constexpr std::uint64_t kTag = (1 << kTagBits) - 1;
  static constexpr std::uint64_t kExtra = 1 << 21;
  static constexpr std::uint64_t kPromoted = 1 << 22;
  static constexpr std::uint64_t kHeld = 1 << 23;
  static constexpr int kStampShift = 64 - kStampBits;

  // The lowest bits of a tag.
  static constexpr std::uint64_t kPointKind = 1;
  static constexpr std::uint64_t kRangeKind = 2;
  static constexpr std::uint64_t kXidKind = 3;
  static constexpr std::uint64_t kKinds = 3;

  static constexpr std::uint64_t kLap = std::uint64_t{1} << kStampBits;
  static constexpr std::uint64_t kCeilingStep = (1 << 20) - 1;  // So that it is seldom written.

  static std::uint64_t tag_of(const Target& target) {
    const std::uint64_t kind = target.kind == Target::kCell  ? kRangeKind
                               : target.kind == Target::kXid ? kXidKind
                                                             : kPointKind;
    return (target.hash >> 10 & kTag & ~kKinds) | kind;
  }

  static std::uint64_t held(std::uint64_t stamp, const Target& target) {
    return stamp << kStampShift | kHeld | tag_of(target);
  }

  static bool is_held(std::uint64_t entry) { return (entry & kHeld) != 0; }

  // The latest time with the remnant's bits, of those that have been allowed.
  std::uint64_t time_of(std::uint64_t remnant) const {
    const std::uint64_t ceiling = ceiling_->get();
    return ceiling - ((ceiling - (remnant >> kStampShift)) & (kLap - 1));
  }

  bool is_free(std::uint64_t entry, std::uint64_t forgotten) const {
    return !is_held(entry) && (entry == 0 || time_of(entry) <= forgotten);
  }

  static std::uint64_t remnant_of(std::uint64_t entry, std::uint64_t time) {
    return time == 0 ? 0 : time << kStampShift | (entry & (kPromoted | kTag));
  }

  // Loads an entry, and turns an orphan into a remnant. That counts as promoted, since its time may
  // be too late.
  std::uint64_t settle(Word& word) const {
    std::uint64_t entry = word.get();
    while (is_held(entry)) {
      const Holder holder = seats_.holder_at(entry >> kStampShift);
      if (seats_.stamp(holder) == entry >> kStampShift) break;
      const std::uint64_t remnant = remnant_of(entry | kPromoted, seats_.latest(holder.seat));
      if (word.change(entry, remnant)) return remnant;
    }
    return entry;
  }

  bool is_needed(Word& word) const { return !is_free(settle(word), forgotten_->get()); }

  [[gnu::always_inline]] Place describe(std::size_t index, std::uint32_t way,
                                        const Request& request) {
    if (request.target.kind == Target::kCell) details_[index][way].announce(request.detail);
    if (request.target.kind == Target::kXid) details_[index][way].publish(request.detail);
    return Place{static_cast<std::uint32_t>(8 * index + way)};
  }

  // Whether at most one way is not held.
  bool is_nearly_full(Line& leaf, const Seen& seen) const {
    constexpr std::ptrdiff_t kEnough = kWays - 1;
    const auto stays_held = [this](Word& word) { return is_held(settle(word)); };
    return std::ranges::count_if(seen, is_held) >= kEnough &&
           std::ranges::count_if(leaf.entries, stays_held) >= kEnough;
  }

  // For the caller's own entry with the request's tag. A range grows to take in one that overlaps
  // it.
  static bool serves(Word& detail, const Request& request) {
    if (request.target.kind != Target::kCell) return request.target.kind != Target::kXid;
    const Offsets has = Offsets::of(detail.get());
    const Offsets wants = Offsets::of(request.detail);
    if (has.last < wants.first || wants.last < has.first) return false;
    const Offsets both{std::min(has.first, wants.first), std::max(has.last, wants.last)};
    if (both.word() != has.word()) detail.announce(both.word());
    return true;
  }

  // Of two remnants with one tag only the later time matters. It goes to the higher way, which a
  // search reads last, and the lower way is returned.
  std::uint32_t merge(Line& line, Seen& seen, std::uint64_t tag) const {
    std::uint32_t lower = kNoWay;
    for (std::uint32_t way = 0; way < kWays; ++way) {
      if ((seen[way] & (kHeld | kTag)) != tag) continue;
      if (lower == kNoWay) {
        lower = way;
      } else if (time_of(seen[lower]) <= time_of(seen[way]) ||
                 line.entries[way].change(seen[way], seen[lower] & ~kExtra)) {
        return lower;
      }
    }
    return kNoWay;
  }

  // Returns the way of a leaf's oldest remnant, which the floor now stands for.
  std::uint32_t evict(Line& leaf, Seen& seen, const Hand& hand) const {
    std::uint32_t oldest = kNoWay;
    std::uint64_t least = kNever;
    for (std::uint32_t way = 0; way < kWays; ++way) {
      seen[way] = settle(leaf.entries[way]);
      const std::uint64_t time = is_held(seen[way]) ? kNever
                                 : seen[way] == 0   ? 0
                                                    : time_of(seen[way]);
      if (time < least) oldest = way, least = time;
    }
    if (oldest != kNoWay && least > hand.forgotten) {
      leaf.header.raise(least);
      seats_.count(hand.holder.seat, Seats<Policy>::kSummaries);
    }
    return oldest;
  }

  [[gnu::always_inline]] bool has_any(std::size_t index, std::uint64_t wanted,
                                      const auto& matches) const {
    const Line& line = lines_[index];
#pragma GCC unroll 7
    for (std::uint32_t way = 0; way < kWays; ++way) {
      if (matches(line.entries[way].get() ^ wanted)) [[unlikely]] {
        return true;
      }
    }
    return false;
  }

  // Both return false if the entry has changed meanwhile.

  bool visit_holder(Word& word, const Word& detail, std::uint64_t entry, std::uint64_t since,
                    const auto& action) const {
    const Holder holder = seats_.holder_at(entry >> kStampShift);
    if (seats_.stamp(holder) != entry >> kStampShift) return settle(word), false;
    if (const std::uint64_t time = seats_.lapped(holder.seat); time > since)
      action(Trace{.time = time, .is_summary = true});
    const bool has_detail = (entry & kKinds) == kXidKind;
    action(Trace{holder, 0, has_detail ? detail.get() : 0, has_detail, (entry & kPromoted) != 0});
    return word.get() == entry && seats_.is_live(holder);
  }

  bool visit_remnant(const Word& word, const Word& detail, std::uint64_t entry, std::uint64_t since,
                     const auto& action) const {
    const std::uint64_t time = time_of(entry);
    if (time <= since) return true;
    const bool has_detail = (entry & kExtra) != 0;
    const Trace trace{std::nullopt, time, has_detail ? detail.get() : 0, has_detail,
                      (entry & kPromoted) != 0};
    if (word.get() != entry) return false;
    action(trace);
    return true;
  }

  Line* lines_;
  std::array<Word, kWays + 1>* details_;  // Apart, so that tuple locks touch none of their pages.
  Word* ceiling_;                         // No remnant has a later time.
  Word* forgotten_;
  Seats<Policy>& seats_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_BUCKETS_H_

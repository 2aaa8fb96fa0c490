// The xids whose commits wait for the log, each with its commit's LSN, in no certain order.
//
// An entry is free once it is void or its commit has finished, whatever the other entries hold. A
// writer draws a turn for an entry, and fills its four words in order if it is free. Each word
// names the entry's lap and is filled once in a lap, by a compare-exchange. Anybody may make an
// unfinished entry void, and its writer then draws again. So nobody waits for a writer, dead or
// alive.
//
// Turns only say where to try. They start again from the front after each flush, so the entries
// in use stay there, and a scan reads only as far as they reach. Every member is lock-free.
//
// In each call, `done` is an LSN up to which the caller has seen every commit finished.

#ifndef MVCCKIT_INTERNAL_PARTS_QUEUED_XIDS_H_
#define MVCCKIT_INTERNAL_PARTS_QUEUED_XIDS_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/parts/lsn_floors.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

struct QueuedXid {
  std::uint64_t lsn;
  std::uint64_t xid;
};

template <class Policy>
class QueuedXids {
  using Word = AtomicU64<Policy>;
  using Floors = LsnFloors<Policy>;
  using Half = LapWord<32>;
  using Entry = std::array<Word, 4>;  // The halves of the LSN and of the xid, low ones first.

 public:
  QueuedXids(Region& region, std::size_t capacity)
      : next_(region.place<Word>().data()),
        reach_(region.place<Word>().data()),
        entries_(region.place<Entry>(capacity)),
        floors_(region, capacity) {}

  // False if the xids do not fit beside those that wait, and those that other calls are adding.
  // Some of them may then have been added. `done()` returns the latest such LSN.
  //
  // It makes others' entries void only at its first draw and when the turns first run out. So two
  // calls cannot undo each other for ever.
  bool add(std::uint64_t lsn, std::span<const std::uint64_t> xids, auto done) const {
    if (xids.size() > entries_.size()) return false;
    bool has_run_out = false;
    for (bool is_first = true; !xids.empty(); is_first = false) {
      const std::size_t count = xids.size();
      const std::uint64_t first = next_->fetch_add(count, std::memory_order_relaxed);
      const std::uint64_t freed = done();
      if (first + count > entries_.size()) [[unlikely]] {
        const Use use = survey(freed, /*voids=*/!has_run_out);
        has_run_out = true;
        // A second look shows that those entries were all taken at one time.
        if (use.taken + count > entries_.size() && use == survey(done(), /*voids=*/false))
          return false;
        next_->store(0, std::memory_order_relaxed);
        continue;
      }
      for (Entry& entry : entries_.subspan(static_cast<std::size_t>(first), count)) {
        const Seen seen = look(entry, freed, /*voids=*/is_first);
        if (seen.state == State::kFree && fill(entry, seen.lap + 1, {lsn, xids.front()})) {
          floors_.forget(index_of(entry));
          xids = xids.subspan(1);
        }
      }
    }
    return true;
  }

  // Makes the entries with that LSN void.
  void remove(std::uint64_t lsn) const {
    for (Entry& entry : in_reach()) {
      const Seen seen = read(entry, 0);
      if (seen.state == State::kWaiting && seen.queued.lsn == lsn) {
        replace(entry[3], seen.lap, seen.lap, kVoid);
        floors_.forget(index_of(entry));
      }
    }
  }

  // Calls visit(QueuedXid) for each entry after `done` and up to `until` that was added before the
  // call. It misses one only if the caller has then seen its commit finished.
  void scan(std::uint64_t done, std::uint64_t until, auto visit) const {
    const auto scan_some = [&](std::span<Entry> some) {
      std::uint64_t least = Floors::kNoneWaits;
      for (const Entry& entry : some) {
        const Seen seen = read(entry, done);
        if (seen.state != State::kWaiting) continue;
        least = std::min(least, seen.queued.lsn);
        if (seen.queued.lsn <= until) visit(seen.queued);
      }
      return least;
    };
    const std::span<Entry> entries = in_reach();
    if (entries.size() <= Floors::stretch()) return void(scan_some(entries));
    for (std::size_t index = 0; index < entries.size(); index += Floors::stretch()) {
      if (floors_.at(index) > until) continue;
      floors_.find(index, [&] {
        return scan_some(
            entries.subspan(index, std::min(Floors::stretch(), entries.size() - index)));
      });
    }
  }

  // Sends the next writers to the front if there is room, and shortens the scans if the load has
  // fallen.
  void rewind(std::uint64_t done) const {
    const std::uint64_t drawn = next_->load(std::memory_order_relaxed);
    const std::span<Entry> front = entries_.first(std::min(entries_.size(), Floors::stretch()));
    const auto first_free = std::ranges::find_if(
        front, [done](const Entry& entry) { return read(entry, done).state != State::kWaiting; });
    if (first_free != front.end()) next_->store(index_of(*first_free), std::memory_order_relaxed);
    while (halve_reach(done, drawn)) {
    }
  }

 private:
  enum class State { kFree, kUnfinished, kWaiting };

  struct Seen {
    State state;
    std::uint32_t lap;
    QueuedXid queued;
  };

  struct Use {
    bool operator==(const Use&) const = default;

    std::uint64_t taken = 0;  // Entries.
    std::uint64_t laps = 0;   // Of all entries together.
  };

  static constexpr std::uint32_t kVoid = 0xffffffff;  // As the high half of an xid.

  // The reach is a power of two that no waiting entry lies beyond. Its word has the exponent, then
  // kHalving, and then a count of changes.
  static constexpr std::uint64_t kHalving = 32;
  static std::uint64_t exponent_in(std::uint64_t reach) { return reach % kHalving; }
  static std::uint64_t changed(std::uint64_t reach, std::uint64_t low_bits) {
    return (reach | (2 * kHalving - 1)) + 1 + low_bits;
  }

  static std::uint64_t load(const Word& word) {
    // Pairs with `exchange`: who finds an entry reused or out of reach sees its commit finished.
    // A writer claims an entry and then loads the reach, while `halve_reach` marks the reach and
    // then loads the entries. In the seq_cst order, one of them sees the other.
    return word.load(std::memory_order_seq_cst);
  }

  static bool exchange(Word& word, std::uint64_t& seen, std::uint64_t to) {
    // Pairs with `load`.
    return word.compare_exchange_strong(seen, to, std::memory_order_seq_cst);
  }

  std::size_t index_of(const Entry& entry) const {
    return static_cast<std::size_t>(&entry - entries_.data());
  }

  std::span<Entry> up_to(std::uint64_t exponent) const {
    return entries_.first(std::min(std::size_t{1} << exponent, entries_.size()));
  }
  std::span<Entry> in_reach() const { return up_to(exponent_in(load(*reach_))); }

  // Brings a claimed entry into reach, and calls off a halving that may have missed it.
  void extend_reach(const Entry& entry) const {
    const auto needed = static_cast<std::uint64_t>(std::bit_width(index_of(entry)));
    std::uint64_t reach = load(*reach_);
    while (needed + ((reach & kHalving) != 0 ? 1 : 0) > exponent_in(reach) &&
           !exchange(*reach_, reach, changed(reach, std::max(needed, exponent_in(reach))))) {
    }
  }

  // False unless the upper half is free, and the latest turns were in the lowest quarter.
  bool halve_reach(std::uint64_t done, std::uint64_t drawn) const {
    std::uint64_t reach = load(*reach_);
    const std::uint64_t exponent = exponent_in(reach);
    if (exponent < 2 || drawn > std::uint64_t{1} << (exponent - 2)) return false;
    const std::size_t half = up_to(exponent - 1).size();
    for (std::size_t index = half; half >= Floors::stretch() && index < up_to(exponent).size();
         index += Floors::stretch()) {
      if (const std::uint64_t floor = floors_.at(index);
          floor > done && floor != Floors::kNoneWaits)
        return false;
    }
    if ((reach & kHalving) == 0) {
      if (!exchange(*reach_, reach, reach | kHalving)) return false;
      reach |= kHalving;
    }
    for (Entry& entry : up_to(exponent).subspan(half)) {
      if (look(entry, done, /*voids=*/true).state != State::kFree) return false;
    }
    return exchange(*reach_, reach, changed(reach, exponent - 1));
  }

  // Gives a word `lap` and `half`, if it has the lap `from`.
  static bool replace(Word& word, std::uint32_t from, std::uint32_t lap, std::uint64_t half) {
    for (std::uint64_t seen = load(word); Half::lap(seen) == from;) {
      if (exchange(word, seen, Half::pack(lap, Half::payload(half)))) return true;
    }
    return false;
  }

  bool fill(Entry& entry, std::uint32_t lap, const QueuedXid& queued) const {
    if (!replace(entry[0], lap - 1, lap, queued.lsn)) return false;
    // Before the entry counts, so that `remove` can find whatever a dead writer has left.
    extend_reach(entry);
    return replace(entry[1], lap - 1, lap, queued.lsn >> 32) &&
           replace(entry[2], lap - 1, lap, queued.xid) &&
           replace(entry[3], lap - 1, lap, queued.xid >> 32);
  }

  // An entry of zeros is free, since no commit has the LSN zero.
  static Seen read(const Entry& entry, std::uint64_t done) {
    const std::uint64_t lsn_low = load(entry[0]);
    const std::uint64_t lsn_high = load(entry[1]);
    const std::uint64_t xid_low = load(entry[2]);
    const std::uint64_t xid_high = load(entry[3]);
    const auto lap = static_cast<std::uint32_t>(Half::lap(lsn_low));
    if (Half::lap((lsn_low ^ lsn_high) | (lsn_low ^ xid_low) | (lsn_low ^ xid_high)) != 0)
      return {State::kUnfinished, lap, {}};
    const QueuedXid queued{Half::payload(lsn_low) | lsn_high << 32,
                           Half::payload(xid_low) | xid_high << 32};
    const bool is_free = queued.lsn <= done || queued.xid >> 32 == kVoid;
    return {is_free ? State::kFree : State::kWaiting, lap, queued};
  }

  // Reads an entry. With `voids`, it first makes an unfinished one void.
  static Seen look(Entry& entry, std::uint64_t done, bool voids) {
    const Seen seen = read(entry, done);
    if (seen.state != State::kUnfinished || !voids) [[likely]] {
      return seen;
    }
    for (std::size_t i = 1; i < 4; ++i) replace(entry[i], seen.lap - 1, seen.lap, kVoid);
    return read(entry, done);
  }

  [[gnu::noinline]] Use survey(std::uint64_t done, bool voids) const {
    Use use;
    for (Entry& entry : entries_) {
      const Seen seen = look(entry, done, voids);
      use.taken += seen.state != State::kFree;
      use.laps += seen.lap;
    }
    return use;
  }

  Word* next_;  // The next turn, which is the index of an entry.
  Word* reach_;
  std::span<Entry> entries_;
  Floors floors_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PARTS_QUEUED_XIDS_H_

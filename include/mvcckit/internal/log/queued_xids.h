// The xids whose commits wait for the log, each with its commit's LSN: a ring in no certain order.
//
// A writer draws a ticket for an entry, and fills its four words in turn. Each word names its lap
// and is filled once, by a compare-exchange. An entry that stays unfinished while many later ones
// are drawn is made void, and its writer draws again. So nobody waits for a writer, dead or alive.
//
// The words are relaxed. The engine's log orders an entry before every call that counts on it.
// Every member is lock-free.

#ifndef MVCCKIT_INTERNAL_LOG_QUEUED_XIDS_H_
#define MVCCKIT_INTERNAL_LOG_QUEUED_XIDS_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

struct QueuedXid {
  std::uint64_t lsn;
  std::uint64_t xid;
};

template <class Policy>
class QueuedXids {
  using Word = AtomicU64<Policy>;
  using Entry = std::array<Word, 4>;  // The halves of the LSN and of the xid, low ones first.

 public:
  static std::size_t bytes_for(std::size_t capacity) {
    return 2 * Region::bytes_for<Word>() + Region::bytes_for<Entry>(std::bit_ceil(capacity));
  }

  QueuedXids(Region& region, std::size_t capacity)
      : next_(region.place<Word>().data()),
        tail_(region.place<Word>().data()),
        entries_(region.place<Entry>(std::bit_ceil(capacity))) {}

  // False if the ring is full. Some of the xids may then have been added.
  bool add(std::uint64_t lsn, std::span<const std::uint64_t> xids) const {
    while (!xids.empty()) {
      const std::uint64_t count = xids.size();
      // Only callers that race for the last room draw tickets in vain.
      if (!fits(next_->load(std::memory_order_relaxed), count)) return false;
      const std::uint64_t first = next_->fetch_add(count, std::memory_order_relaxed);
      if (!fits(first, count)) continue;
      for (std::uint64_t ticket = first; ticket < first + count; ++ticket) {
        if (fill(ticket, {lsn, xids.front()})) xids = xids.subspan(1);
      }
    }
    return true;
  }

  // Makes the entries with that LSN void.
  void remove(std::uint64_t lsn) const {
    const auto cancel = [&](std::uint64_t ticket, const QueuedXid& found) {
      if (found.lsn == lsn) replace(ticket, 3, lap_of(ticket), kVoid);
    };
    while (!scan(cancel)) {
    }
  }

  // Calls visit(ticket, QueuedXid) for each entry that is filled throughout the call. It returns
  // false if it may have missed one because entries were released meanwhile.
  bool scan(auto visit) const {
    const std::uint64_t first = tail();
    for (std::uint64_t ticket = first, last = end(first); ticket < last; ++ticket) {
      QueuedXid found{};
      const State state = read(ticket, found);
      if (state == State::kReused) return false;
      if (state == State::kFilled) visit(ticket, found);
    }
    return true;
  }

  // Frees the oldest entries, whose LSNs are at most `lsn`. The caller has seen their xids
  // finished.
  void release(std::uint64_t lsn) const {
    std::uint64_t first = tail();
    const std::uint64_t last = end(first);
    std::uint64_t ticket = first;
    while (ticket < last) {
      QueuedXid found{};
      const State state = read(ticket, found);
      if (state == State::kReused) return;
      if (state == State::kUnfinished) {
        if (last - ticket <= std::min<std::uint64_t>(entries_.size() / 4, 256)) break;
        for (std::size_t i = 0; i < 4; ++i) replace(ticket, i, lap_of(ticket) - 1, kVoid);
        if (read(ticket, found) != State::kVoid) break;
      } else if (state == State::kFilled && found.lsn > lsn) {
        break;
      }
      ++ticket;
    }
    // Pairs with the acquire in `tail`: who does not find these entries sees their xids finished.
    while (first < ticket &&
           !tail_->compare_exchange_weak(first, ticket, std::memory_order_release)) {
    }
  }

 private:
  enum class State { kUnfinished, kFilled, kVoid, kReused };
  static constexpr std::uint32_t kVoid = 0xffffffff;  // As the high half of an xid.

  // Pairs with the release in `release`.
  std::uint64_t tail() const { return tail_->load(std::memory_order_acquire); }

  bool fits(std::uint64_t first, std::uint64_t count) const {
    return first + count <= tail() + entries_.size();
  }

  std::uint64_t end(std::uint64_t first) const {
    return std::clamp<std::uint64_t>(next_->load(std::memory_order_relaxed), first,
                                     first + entries_.size());
  }

  // A word has its lap in the high half. The first lap is 1, so that a word of zero is empty.
  std::uint32_t lap_of(std::uint64_t ticket) const {
    return static_cast<std::uint32_t>((ticket >> std::countr_zero(entries_.size())) + 1);
  }

  Word& word(std::uint64_t ticket, std::size_t index) const {
    return entries_[static_cast<std::size_t>(ticket) & (entries_.size() - 1)][index];
  }

  // Gives a word the ticket's lap and `half`, if it has the lap `from`.
  bool replace(std::uint64_t ticket, std::size_t index, std::uint32_t from,
               std::uint64_t half) const {
    Word& cell = word(ticket, index);
    const std::uint64_t filled = std::uint64_t{lap_of(ticket)} << 32 | (half & 0xffffffff);
    std::uint64_t seen = cell.load(std::memory_order_relaxed);
    while (seen >> 32 == from) {
      if (cell.compare_exchange_weak(seen, filled, std::memory_order_relaxed)) return true;
    }
    return false;
  }

  bool fill(std::uint64_t ticket, const QueuedXid& queued) const {
    const std::uint32_t empty = lap_of(ticket) - 1;
    return replace(ticket, 0, empty, queued.lsn) && replace(ticket, 1, empty, queued.lsn >> 32) &&
           replace(ticket, 2, empty, queued.xid) && replace(ticket, 3, empty, queued.xid >> 32);
  }

  State read(std::uint64_t ticket, QueuedXid& found) const {
    std::array<std::uint64_t, 4> halves{};
    for (std::size_t i = 0; i < 4; ++i) {
      const std::uint64_t value = word(ticket, i).load(std::memory_order_relaxed);
      const auto laps = static_cast<std::int32_t>((value >> 32) - lap_of(ticket));
      if (laps != 0) return laps < 0 ? State::kUnfinished : State::kReused;
      halves[i] = value & 0xffffffff;
    }
    found = {halves[0] | halves[1] << 32, halves[2] | halves[3] << 32};
    return halves[3] == kVoid ? State::kVoid : State::kFilled;
  }

  Word* next_;  // The next ticket.
  Word* tail_;  // The oldest ticket whose entry is in use.
  std::span<Entry> entries_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_LOG_QUEUED_XIDS_H_

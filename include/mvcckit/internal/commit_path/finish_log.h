// The order in which xids finish: a ring of entries, each filled once in a lap by a
// compare-exchange.
//
// The table's state is the result of the entries before the frontier, which is the first empty one.
// An entry's value names its lap, so a reader needs nothing else to trust it, and a writer that
// wakes up late overwrites nothing. A writer fills only entries that are less than the ring's size
// past the baseline. Every member is lock-free. docs/design/commit_path.md has the design.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_FINISH_LOG_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_FINISH_LOG_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/commit_path/batch_buffer.h"
#include "mvcckit/internal/commit_path/table_sizes.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"

namespace mvcckit::internal {

// The table's state before one position of the log.
struct Moment {
  std::uint64_t running() const { return xmax - rank; }  // Of the xids below xmax.

  std::uint64_t position = 0;
  std::uint64_t rank = 0;  // How many xids have finished. It is the CSN, unless there is a log.
  std::uint64_t xmax = 0;
  std::uint64_t log_csn = 0;  // If the table follows a log, the CSN of its last commit. Else zero.
  std::uint64_t committed = 0;  // How many xids have finished with a change of the log CSN.
};

// Why a replay ended.
enum class Stop {
  kEnd,     // It has reached the position that was asked for, or has just passed a batch.
  kEmpty,   // The moment is at the frontier.
  kLapped,  // The baseline has passed the moment, and the entry has been reused.
};

// An xid that a replay has come to.
struct Finished {
  std::uint64_t xid;
  std::uint64_t rank;
  std::uint64_t position;  // Of its `finish`.
  bool has_receipt;        // Set for one xid of a `finish` that holds a receipt.
};

// An entry of the finish log, and the lap in which its user expects it to be filled. It walks over
// entries of single xids, and the ring's end has an entry that stops it.
template <class Policy>
struct LogCursor {
  static constexpr int kLapShift = 35;

  std::uint64_t read() const {
    // Pairs with the compare-exchange in `fill`, and follows the caller's pin or flag in the
    // seq_cst order.
    return entry->load(std::memory_order_seq_cst);
  }

  // What the entry's `value` says.
  bool is_single(std::uint64_t value) const { return value >> 32 == lap >> 32; }
  bool has_lap(std::uint64_t value) const { return (value ^ lap) >> kLapShift == 0; }
  bool is_empty(std::uint64_t value) const { return (lap - 1 - value) >> kLapShift == 0; }

  // False unless the entry is empty, and still has the value `seen`.
  bool fill(std::uint64_t seen, std::uint64_t kind, std::uint64_t payload) const {
    const std::uint64_t filled = lap | kind << 32 | (payload & 0xffffffff);
    // Pairs with the load in `read`. In the seq_cst order it precedes the loads of pins, sheets and
    // an engine's flags that count on it.
    return is_empty(seen) &&
           entry->compare_exchange_strong(seen, filled, std::memory_order_seq_cst);
  }

  AtomicU64<Policy>* entry = nullptr;
  std::uint64_t lap = 0;  // In an entry's top bits.
};

// The entry at the frontier. The table's state is the same for as long as that has `value`.
template <class Policy>
struct FrontierWatch {
  LogCursor<Policy> cursor;
  std::uint64_t value = 0;
};

template <class Policy>
class FinishLog {
  using Word = AtomicU64<Policy>;
  using Xids = std::span<const std::uint64_t>;

 public:
  using Cursor = LogCursor<Policy>;
  using Watch = FrontierWatch<Policy>;

  // An entry has the lap in its top 29 bits, then one of these, then kReceipt, and 32 bits of
  // payload.
  enum Kind : std::uint64_t {
    kXid = 0,    // The low half of an xid.
    kGroup = 2,  // The head of a Group, whose parts follow.
    kBatch = 4,  // The label of a batch buffer.
    kPart = 6,   // 32 bits of a Group. By itself it is a skip.
  };
  static constexpr std::uint64_t kReceipt = 1;

  // Xids that finish at one instant, with a rise of the log CSN or none. The head has their count.
  // In a narrow group it has the rise too, and each xid's low half takes a part. In a wide group,
  // the rise and each xid take two parts.
  struct Group {
    // It is narrow if that is enough for a reader of an entry that is filled at about `at`.
    Group(Xids ascending, std::uint64_t log_rise, const Moment& at)
        : xids(ascending),
          rise(log_rise),
          is_wide(xids.front() + (1U << 30) < at.xmax || rise >> (32 - kRiseShift) != 0) {}

    // One xid needs no head.
    std::uint64_t entries() const {
      return is_wide ? 2 * xids.size() + 3 : xids.size() + (xids.size() > 1 || rise != 0 ? 1 : 0);
    }

    Xids xids;
    std::uint64_t rise;
    bool is_wide;
  };

  // The first position is the ring's size, so that an entry of zero is empty.
  FinishLog(Region& region, const TableSizes& sizes)
      : entries_(region.place<Word>(sizes.log + 1).data()),
        end_(entries_ != nullptr ? entries_ + sizes.log : nullptr),
        mask_(sizes.log - 1),
        lap_unit_(std::uint64_t{1} << Cursor::kLapShift >> std::countr_zero(sizes.log)),
        batches_{{{region, sizes.max_running, 0}, {region, sizes.max_running, 1}}} {
    if (region.is_new()) end_->store(kPart << 32, std::memory_order_relaxed);
  }

  const BatchBuffer<Policy>& batch(std::size_t label) const { return batches_[label % 2]; }

  Cursor cursor_at(std::uint64_t position) const {
    return {entries_ + (position & mask_), (position & ~mask_) * lap_unit_};
  }

  std::size_t index_of(const Cursor& cursor) const {
    return static_cast<std::size_t>(cursor.entry - entries_);
  }

  // Only a hint.
  bool is_filled(std::uint64_t position) const {
    const Cursor cursor = cursor_at(position);
    return cursor.has_lap(cursor.entry->load(std::memory_order_relaxed));
  }

  bool is_at_frontier(const Watch& last) const {
    return last.cursor.is_empty(last.value) && last.cursor.entry != end_;
  }

  // Never matches, since no entry has a skip with a receipt.
  Watch first_watch() const { return {{entries_, 0}, ~std::uint64_t{0}}; }

  // False if the entry was not empty.
  bool fill(std::uint64_t position, std::uint64_t kind, std::uint64_t payload) const {
    const Cursor cursor = cursor_at(position);
    return cursor.fill(cursor.entry->load(std::memory_order_relaxed), kind, payload);
  }

  // Fills the entries from `position` on, the head last. False if one was taken.
  bool fill(std::uint64_t position, const Group& group, std::uint64_t flag) const {
    if (group.entries() == 1) return fill(position, kXid | flag, group.xids[0]);
    bool is_whole = true;
    std::uint64_t next = position + 1;
    const auto add = [&](std::uint64_t number) {
      is_whole &= fill(next++, kPart, number);
      if (group.is_wide) is_whole &= fill(next++, kPart, number >> 32);
    };
    if (group.is_wide) add(group.rise);
    for (const std::uint64_t xid : group.xids) add(xid);
    const std::uint64_t head =
        group.xids.size() | (group.is_wide ? kWide : group.rise << kRiseShift);
    // Otherwise it leaves a skip, so that nobody waits for this entry.
    return fill(position, is_whole ? kGroup | flag : kPart, head) && is_whole;
  }

  // Moves `at` towards `end`, and calls visit(Finished) for each xid on the way. A group may take
  // it beyond `end`. After kLapped, only a part of one `finish` may have been visited.
  [[gnu::always_inline]] Stop replay(Moment& at, std::uint64_t end, auto visit) const {
    for (Watch last; at.position < end;) {
      const Word* const stop = cursor_at(at.position).entry +
                               std::min(end - at.position, mask_ + 1 - (at.position & mask_));
      replay_singles(at, last, visit, [=](const Word* next) { return next != stop; });
      if (last.cursor.entry == stop) continue;
      if (const std::optional<Stop> why = replay_other(at, last, visit)) return *why;
    }
    return Stop::kEnd;
  }

  // Moves `at` to the frontier in the same way, and sets `last`. False if the log has been reused.
  [[gnu::always_inline]] bool replay_tail(Moment& at, Watch& last, auto visit) const {
    for (;;) {
      replay_singles(at, last, visit, [](const Word* /*next*/) { return true; });
      if (last.cursor.entry == end_) continue;
      const std::optional<Stop> why = replay_other(at, last, visit);
      if (why && why != Stop::kEnd) return why == Stop::kEmpty;
    }
  }

 private:
  static constexpr std::uint64_t kWide = 128;  // In a head, above the count.
  static constexpr int kRiseShift = 8;

  static std::uint64_t widen(std::uint64_t value, std::uint64_t origin) {
    return origin + static_cast<std::uint32_t>(value - origin);
  }

  // Passes entries of one xid each, within one lap, while goes_on(entry).
  [[gnu::always_inline]] void replay_singles(Moment& at, Watch& last, auto& visit,
                                             auto goes_on) const {
    Cursor& cursor = last.cursor = cursor_at(at.position);
    const Word* const first = cursor.entry;
    const std::uint64_t origin = at.xmax - (1U << 31);
    std::uint32_t highest = (1U << 31) - 1;
    const auto passed = [&] { return static_cast<std::uint64_t>(cursor.entry - first); };
    for (; goes_on(cursor.entry) && cursor.is_single(last.value = cursor.read()); ++cursor.entry) {
      const auto offset = static_cast<std::uint32_t>(last.value - origin);
      highest = std::max(highest, offset);
      visit(Finished{origin + offset, at.rank + passed() + 1, at.position + passed(), false});
    }
    at.position += passed();
    at.rank += passed();
    at.xmax = origin + highest + 1;
  }

  // Passes the entry at which `replay_singles` has stopped. Returns why the replay ends, if it
  // does.
  [[gnu::always_inline]] std::optional<Stop> replay_other(Moment& at, const Watch& last,
                                                          auto& visit) const {
    if (last.cursor.is_empty(last.value)) [[likely]] {
      return Stop::kEmpty;
    }
    if (!last.cursor.has_lap(last.value)) return Stop::kLapped;
    if (!replay_finish(at, last.value, visit)) return Stop::kLapped;
    return (last.value >> 32 & kPart) == kBatch ? std::optional(Stop::kEnd) : std::nullopt;
  }

  // Moves `at` past the entry `value`. False if its xids have been overwritten.
  [[gnu::noinline]] bool replay_finish(Moment& at, std::uint64_t value, auto visit) const {
    const std::uint64_t kind = value >> 32 & kPart;
    const auto payload = static_cast<std::uint32_t>(value);
    const std::uint64_t origin = at.xmax - (1U << 31);
    std::uint64_t next = at.position + 1;
    bool is_whole = true;
    const auto part = [&] {
      const Cursor cursor = cursor_at(next++);
      const std::uint64_t found = cursor.read() ^ cursor.lap;
      is_whole &= found >> 32 == kPart;
      return found & 0xffffffff;
    };
    const bool is_wide = (payload & kWide) != 0;
    const auto number = [&] {
      const std::uint64_t low = part();
      return is_wide ? low | part() << 32 : widen(low, origin);
    };

    std::size_t count = kind == kXid ? 1 : 0;
    std::uint64_t log_csn = 0;
    if (kind == kGroup) {
      count = payload % kWide;
      log_csn = at.log_csn + (is_wide ? number() : payload >> kRiseShift);
    } else if (kind == kBatch) {
      // A batch has at least one xid, so the first check of its label covers these two words too.
      count = batch(payload).count();
      log_csn = batch(payload).log_csn();
    }
    std::uint64_t xmax = at.xmax;
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint64_t xid = kind == kXid     ? widen(value, origin)
                                : kind == kGroup ? number()
                                                 : batch(payload).xid(i);
      if (!is_whole || (kind == kBatch && batch(payload).label() != payload)) return false;
      xmax = std::max(xmax, xid + 1);
      visit(Finished{xid, at.rank + count, at.position, i == 0 && (value >> 32 & kReceipt) != 0});
    }
    at = {next, at.rank + count, xmax, std::max(at.log_csn, log_csn),
          at.committed + (log_csn > at.log_csn ? count : 0)};
    return true;
  }

  Word* entries_;
  Word* end_;  // Always a skip.
  std::uint64_t mask_;
  std::uint64_t lap_unit_;
  std::array<BatchBuffer<Policy>, 2> batches_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_FINISH_LOG_H_

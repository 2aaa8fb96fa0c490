// The order in which xids finish: a ring of entries, each filled once in a lap by a
// compare-exchange.
//
// The table's state is the result of the entries before the frontier, which is the first empty one.
// An entry's value names its lap, so a reader needs nothing else to trust it, and a writer that
// wakes up late overwrites nothing. A writer fills only entries that are less than the ring's size
// past a baseline. Every member is lock-free. docs/design/commit_path.md has the design.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_FINISH_LOG_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_FINISH_LOG_H_

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/commit_path/table_sizes.h"
#include "mvcckit/internal/shared_memory/buffers.h"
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
  kEnd,     // It has reached the position that was asked for.
  kEmpty,   // The moment is at the frontier.
  kLapped,  // A baseline has passed the moment, and the entry has been reused.
};

// An xid that a replay has come to.
struct Finished {
  std::uint64_t xid;
  std::uint64_t rank;
  std::uint64_t position;  // Of its `finish`.
  bool has_receipt;        // Set for one xid of a `finish` that holds a receipt.
};

// A visitor that clears the bits of one word's xids. A replay passes over most other xids of a
// batch for it, and may then leave the moment's xmax too low.
struct WordVisitor {
  void operator()(const Finished& one) const {
    if (one.xid / 64 == word) bits &= ~bit_of(one.xid);
  }

  std::uint64_t word;
  std::uint64_t& bits;
};

template <class Policy>
class FinishLog {
  using Word = AtomicU64<Policy>;

 public:
  // An entry has the lap in its top 29 bits, then one of these, then kReceipt, and 32 bits of
  // payload.
  enum Kind : std::uint64_t {
    kXid = 0,    // The low half of an xid.
    kGroup = 2,  // A count. That many entries of kPart follow, and their xids finish here. The bits
                 // from kCountBits on are added to the log CSN.
    kBatch = 4,  // The label of a buffer with a count, a new log CSN or zero, and then that many
                 // xids, which finish here.
    kPart = 6,   // The low half of an xid of a group. By itself it is a skip.
  };
  static constexpr std::uint64_t kReceipt = 1;
  static constexpr std::size_t kBatches = 2;
  static constexpr int kCountBits = 7;

  // The first position is the ring's size, so that an entry of zero is empty.
  FinishLog(Region& region, const TableSizes& sizes)
      : entries_(region.place<Word>(sizes.log + 1).data()),
        mask_(sizes.log - 1),
        shift_(std::countr_zero(sizes.log)),
        batches_(region, sizes.max_running + 2) {
    // Stops `pass_others` at the ring's end.
    if (region.is_new()) entries_[sizes.log].store(kPart << 32, std::memory_order_relaxed);
  }

  const Buffers<Policy, kBatches>& batches() const { return batches_; }

  // Whether the low half of `xid` is enough for a reader of an entry that is filled at about `at`.
  static bool is_near(std::uint64_t xid, const Moment& at) {
    return xid < at.xmax + (1U << 30) && at.xmax <= xid + (1U << 30);
  }

  Word& entry(std::uint64_t position) const { return entries_[position & mask_]; }

  // Whether `value`, from the entry of `position`, is still that of the lap before.
  bool is_empty(std::uint64_t position, std::uint64_t value) const {
    return Entry::has_lap(value, (position - mask_ - 1) >> shift_);
  }

  // False if the entry was not empty.
  bool fill(std::uint64_t position, std::uint64_t kind, std::uint64_t payload) const {
    std::uint64_t value = entry(position).load(std::memory_order_relaxed);
    const std::uint64_t filled = lap_bits(position) | kind << 32 | (payload & 0xffffffff);
    // Pairs with the load in `read`. In the seq_cst order it precedes the loads of pins, sheets and
    // an engine's flags that count on it.
    return is_empty(position, value) &&
           entry(position).compare_exchange_strong(value, filled, std::memory_order_seq_cst);
  }

  // Moves `at` towards `end`, and calls visit(Finished) for each xid on the way. A group may take
  // it beyond `end`. After kLapped, only a part of one `finish` may have been visited.
  Stop replay(Moment& at, std::uint64_t end, auto visit) const {
    const std::uint64_t origin = at.xmax - (1U << 31);
    while (at.position < end) {
      const std::uint64_t lap = lap_bits(at.position);
      const std::uint64_t lap_end = std::min(end, (at.position | mask_) + 1);
      for (const Word* next = &entry(at.position); at.position < lap_end; ++next) {
        const std::uint64_t value = read(*next);
        const std::uint64_t kind = (value ^ lap) >> 32;
        if (kind > (kXid | kReceipt)) [[unlikely]] {
          if (kind > (kPart | kReceipt)) {
            return is_empty(at.position, value) ? Stop::kEmpty : Stop::kLapped;
          }
          if (!replay_several(at, value, origin, visit)) return Stop::kLapped;
          break;
        }
        const std::uint64_t xid = widen(value, origin);
        at.xmax = std::max(at.xmax, xid + 1);
        visit(Finished{xid, ++at.rank, at.position++, kind != kXid});
      }
    }
    return Stop::kEnd;
  }

  // A quick replay for the usual `finish`. It passes the entries from `position` on that each
  // finish one xid other than `xid`, within one lap, and returns the position where it stopped. It
  // sets `has_later` if one of those xids is later than `xid`.
  std::uint64_t pass_others(std::uint64_t position, std::uint64_t xid, bool& has_later) const {
    const std::uint64_t lap = lap_bits(position) >> 32;
    const Word* const first = &entry(position);
    const Word* next = first;
    std::uint32_t signs = 0;
    for (;; ++next) {
      const std::uint64_t value = read(*next);
      const auto distance = static_cast<std::uint32_t>(xid - value);
      if (value >> 32 != lap || distance == 0) break;
      signs |= distance;
    }
    has_later = signs >> 31 != 0;
    return position + static_cast<std::uint64_t>(next - first);
  }

 private:
  using Entry = LapWord<35>;

  std::uint64_t lap_bits(std::uint64_t position) const { return Entry::pack(position >> shift_); }

  static std::uint64_t widen(std::uint64_t value, std::uint64_t origin) {
    return origin + static_cast<std::uint32_t>(value - origin);
  }

  static std::uint64_t read(const Word& entry) {
    // Pairs with the compare-exchange in `fill`, and follows the caller's pin or flag in the
    // seq_cst order.
    return entry.load(std::memory_order_seq_cst);
  }

  // Moves `at` past the entry `value`. False if its xids have been overwritten.
  bool replay_several(Moment& at, std::uint64_t value, std::uint64_t origin, auto& visit) const {
    const std::uint64_t kind = value >> 32 & kPart;
    const std::uint64_t payload = value & 0xffffffff;
    Buffer<Policy> batch = batches_[payload];
    // A batch has at least one xid, so the first check of its label covers these two words too.
    const std::uint64_t count = kind == kGroup   ? payload % (1U << kCountBits)
                                : kind == kBatch ? batch[0]
                                                 : 0;
    const std::uint64_t log_csn = kind == kGroup   ? at.log_csn + (payload >> kCountBits)
                                  : kind == kBatch ? batch[1]
                                                   : 0;
    std::uint64_t xmax = at.xmax;
    std::size_t first = 1;
    std::uint64_t last = count;
    if constexpr (std::is_same_v<decltype(visit), WordVisitor&>) {
      if (kind == kBatch) {
        if (!batch.is_intact()) return false;
        // The search looks at every other xid, so the word may start just before what it finds.
        const auto pairs = static_cast<std::size_t>(count / 2);
        first = std::max<std::size_t>(batch.lower_bound(2, pairs, 64 * visit.word) - 2, 1);
        last = std::min<std::uint64_t>(count, first + 64);
      }
    }
    for (std::size_t i = first; i <= last; ++i) {
      std::uint64_t xid = 0;
      if (kind == kGroup) {
        const std::uint64_t part = read(entry(at.position + i));
        if ((part ^ lap_bits(at.position + i)) >> 32 != kPart) return false;
        xid = widen(part, origin);
      } else if (xid = batch[i + 1]; !batch.is_intact()) {
        return false;
      }
      xmax = std::max(xmax, xid + 1);
      visit(Finished{xid, at.rank + count, at.position, i == 1 && (value >> 32 & kReceipt) != 0});
    }
    at = {at.position + 1 + (kind == kGroup ? count : 0), at.rank + count, xmax,
          std::max(at.log_csn, log_csn), at.committed + (log_csn > at.log_csn ? count : 0)};
    return true;
  }

  Word* entries_;
  std::uint64_t mask_;
  int shift_;
  Buffers<Policy, kBatches> batches_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_FINISH_LOG_H_

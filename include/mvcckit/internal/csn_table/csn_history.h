// The CSNs of recently finished xids, for `csn_of`.
//
// Each entry names its xid, so it is right whoever wrote it and however late. It can only be lost:
// to an xid a lap later, or to a fold that was descheduled for a lap. An xid that ran for long goes
// to a second ring, where it does not displace a recent one. Every member is wait-free.

#ifndef MVCCKIT_INTERNAL_CSN_TABLE_CSN_HISTORY_H_
#define MVCCKIT_INTERNAL_CSN_TABLE_CSN_HISTORY_H_

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/table_options.h"

namespace mvcckit::internal {

template <class Policy>
class CsnHistory {
  using Word = AtomicU64<Policy>;

 public:
  CsnHistory(Region& region, const TableOptions& options)
      : recent_(region.place<Word>(size_for(options))),
        late_(region.place<Word>(size_for(options) / 4)),
        shift_(std::countr_zero(late_.size())) {}

  void add(std::uint64_t xid, std::uint64_t csn) const {
    const std::uint64_t age = csn + kBias - xid;
    if (age > Entry::kPayload) return;
    const std::span<Word> ring = csn < xid + late_.size() ? recent_ : late_;
    cell(ring, xid).store(Entry::pack(xid >> shift_, age), std::memory_order_relaxed);
  }

  // Zero if there is no entry.
  std::uint64_t csn_of(std::uint64_t xid) const {
    for (const std::span<Word> ring : {recent_, late_}) {
      const std::uint64_t age =
          Entry::payload_in(cell(ring, xid).load(std::memory_order_relaxed), xid >> shift_);
      if (age != 0 && age <= Entry::kPayload) return xid + age - kBias;
    }
    return 0;
  }

 private:
  using Entry = LapWord<26>;  // Its payload is the CSN less the xid, plus kBias.
  static constexpr std::uint64_t kBias = 1U << 23;  // Above any `max_running`.

  static std::size_t size_for(const TableOptions& options) {
    const std::size_t most = 32 * std::max(options.max_readers, options.max_running);
    return std::bit_ceil(std::min(most, options.csn_history));
  }

  static Word& cell(std::span<Word> ring, std::uint64_t xid) {
    return ring[static_cast<std::size_t>(xid) & (ring.size() - 1)];
  }

  std::span<Word> recent_;
  std::span<Word> late_;
  int shift_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_CSN_TABLE_CSN_HISTORY_H_

// PostgreSQL 17's search: 16 xids a step, with an exit after each, and a last step that overlaps.
// It borrows our compare instructions, so that it is vectorised wherever we are. PostgreSQL checks
// fewer than 16 xids one by one; with `kTuned` they get our branch-free kernel, which is faster.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_SIMD_SCAN_H_
#define MVCCKIT_BENCHMARKS_RIVALS_SIMD_SCAN_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "mvcckit/internal/snapshot/simd.h"

namespace rivals {

template <class Xid, bool kTuned>
class SimdScan {
 public:
  template <class From>
  void assign(std::span<const From> xids) {
    xids_.assign(xids.begin(), xids.end());
  }

  bool contains(std::uint64_t xid) const { return search(xids_, xid); }

  static bool search(std::span<const Xid> xids, std::uint64_t wide) {
    const auto xid = static_cast<Xid>(wide);
    if (xids.size() < kStep) {
      return kTuned ? mvcckit::internal::scan<Xid>(xids, xid)
                    : std::find(xids.begin(), xids.end(), xid) != xids.end();
    }
    const Xid* const last = xids.data() + (xids.size() - kStep);
    for (const Xid* at = xids.data(); at < last; at += kStep) {
      if (step(at, xid)) return true;
    }
    return step(last, xid);
  }

 private:
  static constexpr std::size_t kStep = 16;

  static bool step(const Xid* xids, Xid xid) {
    mvcckit::internal::Matcher<Xid> matcher(xid);
#pragma GCC unroll 16
    for (std::size_t i = 0; i < kStep; i += matcher.kLanes) matcher.compare(xids + i);
    return matcher.matched();
  }

  std::vector<Xid> xids_;
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_SIMD_SCAN_H_

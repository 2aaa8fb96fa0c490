// What every kind of snapshot can decide without a search, and the batch calls that are built on
// that. Each call also takes the snapshot's own lookup, for the xids that remain.

#ifndef MVCCKIT_INTERNAL_SNAPSHOT_WINDOW_H_
#define MVCCKIT_INTERNAL_SNAPSHOT_WINDOW_H_

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <span>

#include "mvcckit/internal/snapshot/simd.h"
#include "mvcckit/internal/snapshot/vector_kernel.h"
#include "mvcckit/internal/snapshot/wide_kernel.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"
#include "mvcckit/misuse.h"
#include "mvcckit/verdict.h"
#include "mvcckit/xid.h"

namespace mvcckit::internal {

// Some of a snapshot's xids from xmin up to xmax. One of these runs exactly if the snapshot's
// bitmap has its bit.
template <class Xid>
struct PlainXids {
  // The xids from the last outlier before a Cluster to the first one after it. `list` has every
  // running xid that the cluster lacks.
  static PlainXids around(const auto& cluster, std::span<const Xid> list, Xid xmin, Xid xmax) {
    if (list.empty()) return {xmin, xmax - xmin};
    if (list.size() > 1 && cluster.words() == 0) return {xmin, 0};
    const XidRange<Xid> outliers =
        list.size() == 1 ? XidRange<Xid>{list[0], 0} : cluster.range_of(list);
    const Xid span = xmax - xmin;
    const Xid after = outliers.first + outliers.extent + 1 - xmin;
    const Xid before = outliers.first - xmin;
    const Xid from =
        after <= span && (cluster.words() == 0 || after <= cluster.first() - xmin) ? after : 0;
    const Xid to = before >= from && before < span ? before : span;
    return {xmin + from, to - from};
  }

  bool contains(Xid xid) const { return xid - first < count; }

  Xid first = 0;
  Xid count = 0;
};

template <class Xid>
class Window {
 public:
  Window(Xid xmin, Xid xmax, PlainXids<Xid> plain, BitmapView<Xid> bitmap)
      : xmin_(xmin), xmax_(xmax), plain_(plain), bitmap_(bitmap) {}

  // With no plain xids.
  Window(Xid xmin, Xid xmax) : Window(xmin, xmax, {xmin, 0}, {}) {}

  void had_finished(std::span<const Xid> xids, std::span<std::uint64_t> mask, auto look_up) const {
#ifdef MVCCKIT_INTERNAL_WIDE_VECTORS
    if constexpr (sizeof(Xid) == 8) {
      if (xids.size() >= 64 && has_wide_vectors()) {
        return use(WideKernel{xmin_, xmax_, plain_.first, plain_.count, bitmap_}, xids, mask,
                   look_up);
      }
    }
#endif
#ifdef MVCCKIT_INTERNAL_VECTORS
    if (xids.size() >= 64 && fits_kernel() && has_vectors())
      return use(kernel(), xids, mask, look_up);
#endif
    fill_mask(xids, mask, look_up);
  }

  Verdict had_finished_between(Xid least, Xid greatest, auto look_up) const {
    if (xid_precedes(greatest, least)) {
      misuse("had_finished_between: the greatest xid %" PRIu64 " precedes the least %" PRIu64,
             std::uint64_t{greatest}, std::uint64_t{least});
    }
    if (least == greatest) return look_up(least) ? Verdict::kAll : Verdict::kNone;
    const bool starts_before = xid_precedes(least, xmin_);
    if (starts_before && xid_precedes(greatest, xmin_)) return Verdict::kAll;
    if (!xid_precedes(least, xmax_)) return Verdict::kNone;
    const bool is_plain =
        plain_.contains(starts_before ? xmin_ : least) && plain_.contains(greatest);
    return is_plain && !bitmap_.any_in({least, greatest - least}) ? Verdict::kAll
                                                                  : Verdict::kAskEach;
  }

 private:
#ifdef MVCCKIT_INTERNAL_VECTORS
  bool fits_kernel() const {
    return (sizeof(Xid) == 4 || xmax_ <= std::uint64_t{1} << 63) && xmax_ - xmin_ <= INT32_MAX;
  }

  VectorKernel<Xid> kernel() const {
    // If there are outliers after the plain xids, the search wraps around.
    const Xid plain_end = plain_.first + plain_.count;
    const Xid search_first = plain_end == xmax_ ? xmin_ : plain_end;
    return {xmin_, xmax_, plain_.count != 0 ? bitmap_ : BitmapView<Xid>{}, search_first,
            static_cast<std::uint32_t>(plain_.first - search_first)};
  }

  static void use(const auto& kernel, std::span<const Xid> xids, std::span<std::uint64_t> mask,
                  auto look_up) {
    check_mask(xids.size(), mask);
    std::array<std::uint64_t, 16> undecided;
    for (std::size_t at = 0; at < xids.size(); at += 64 * undecided.size()) {
      const auto part = xids.subspan(at, std::min(64 * undecided.size(), xids.size() - at));
      std::uint64_t* const words = mask.data() + at / 64;
      if (!kernel.look_up(part.data(), part.size(), words, undecided.data())) continue;
      for (std::size_t word = 0; word * 64 < part.size(); ++word) {
        words[word] |= decide(&part[word * 64], undecided[word], look_up);
      }
    }
  }

  // Looks up each xid whose bit is set.
  static std::uint64_t decide(const Xid* xids, std::uint64_t bits, auto look_up) {
    if (bits == ~std::uint64_t{0}) return bits_of(xids, 64, look_up);
    std::uint64_t finished = 0;
    for (; bits != 0; bits &= bits - 1) {
      finished |= std::uint64_t{look_up(xids[lowest_bit(bits)])} << lowest_bit(bits);
    }
    return finished;
  }
#endif

  Xid xmin_;
  Xid xmax_;
  PlainXids<Xid> plain_;
  BitmapView<Xid> bitmap_;
};

// It is a misuse if `xmax` or a listed xid precedes `xmin`. `call` is for the message.
template <class Xid>
void check_lists(const char* call, Xid xmin, Xid xmax, std::span<const Xid> xids,
                 std::span<const Xid> subxids) {
  const auto check = [&](const char* what, std::span<const Xid> list) {
    for (const Xid xid : list) {
      if (xid_precedes(xid, xmin)) {
        misuse("%s: %s %" PRIu64 " precedes xmin %" PRIu64, call, what, std::uint64_t{xid},
               std::uint64_t{xmin});
      }
    }
  };
  check("xmax", {&xmax, 1});
  check("running xid", xids);
  check("running subxid", subxids);
}

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SNAPSHOT_WINDOW_H_

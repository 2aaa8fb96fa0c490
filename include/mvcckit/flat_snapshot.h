// A snapshot that lies wholly in the caller's memory, for an engine that copies snapshots with
// memcpy, frees them by arena, or leaves by longjmp.
//
//   std::span<std::byte> memory = arena.allocate(FlatSnapshot<>::bytes_for(running.size()));
//   const auto& snapshot = FlatSnapshot<>::create(memory, xmin, xmax, running);
//   if (snapshot.had_finished(row.xid)) ...
//
// It answers as a Snapshot does. It holds no pointer, never allocates and needs no destructor. Its
// bytes mean the same at any address and in any process of the same build, but they are no storage
// format. Members are wait-free, and safe from many threads at once.

#ifndef MVCCKIT_FLAT_SNAPSHOT_H_
#define MVCCKIT_FLAT_SNAPSHOT_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>

#include "mvcckit/internal/base/wide_xid.h"
#include "mvcckit/internal/snapshot/cluster.h"
#include "mvcckit/internal/snapshot/window.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"
#include "mvcckit/misuse.h"
#include "mvcckit/verdict.h"
#include "mvcckit/xid.h"

namespace mvcckit {

// The object is followed in memory by a bitmap of the running xids, and then by the xids that are
// too far from the others for the bitmap. So it is used by reference, and `bytes()` are copied.
template <internal::XidArgument Xid = std::uint64_t>
class alignas(std::uint64_t) FlatSnapshot {
  using Given = internal::Checked<Xid>;
  using GivenSpan = internal::CheckedSpan<Xid>;

 public:
  // How much memory `create` needs for that many xids and subxids together. It is a multiple of 8.
  [[nodiscard]] static constexpr std::size_t bytes_for(std::size_t xids) {
    return size_of(internal::most_cluster_words(xids), xids);
  }

  // Takes the arguments of Snapshot::assign, and writes the snapshot at the start of `memory`. It
  // is also a misuse if `memory` is shorter than `bytes_for`, or not aligned for a std::uint64_t.
  static const FlatSnapshot& create(std::span<std::byte> memory, Given xmin, Given xmax,
                                    GivenSpan xids, GivenSpan subxids = {}) {
    check_alignment(memory.data());
    if (const std::size_t least = bytes_for(xids.size() + subxids.size()); memory.size() < least) {
      internal::misuse("FlatSnapshot: the memory has %zu bytes, but needs %zu", memory.size(),
                       least);
    }
    internal::check_lists<Xid>("FlatSnapshot", xmin, xmax, xids, subxids);
    return *new (memory.data()) FlatSnapshot(xmin, xmax, {xids, subxids});
  }

  // The snapshot in a copy of another one's `bytes()`. It is a misuse unless the copy is aligned
  // for a std::uint64_t.
  [[nodiscard]] static const FlatSnapshot& at(const void* copy) {
    check_alignment(copy);
    return *std::launder(static_cast<const FlatSnapshot*>(copy));
  }

  // All of the snapshot, which is usually much less than `bytes_for`.
  [[nodiscard]] std::span<const std::byte> bytes() const {
    return {reinterpret_cast<const std::byte*>(this), size_of(words_, outliers_)};
  }

  // The rest is as in Snapshot.

  [[nodiscard]] Xid xmin() const { return xmin_; }
  [[nodiscard]] Xid xmax() const { return xmax_; }

  [[nodiscard]] bool had_finished(Given xid) const {
    if (xid_precedes<Xid>(xid, xmin_)) return true;
    if (plain_.contains(xid)) return bitmap().bit(xid) == 0;
    return xid_precedes<Xid>(xid, xmax_) && bitmap().bit(xid) == 0 && !is_outlier(xid);
  }

  void had_finished(GivenSpan xids, std::span<std::uint64_t> mask) const {
    window().had_finished(xids, mask, [this](Xid xid) { return had_finished(xid); });
  }

  [[nodiscard]] Verdict had_finished_between(Given least, Given greatest) const {
    return window().had_finished_between(least, greatest,
                                         [this](Xid xid) { return had_finished(xid); });
  }

 private:
  FlatSnapshot(Xid xmin, Xid xmax, internal::XidLists<Xid> lists) : xmin_(xmin), xmax_(xmax) {
    const internal::Cluster cluster(lists, [=](Xid xid) { return xid - xmin < xmax - xmin; });
    first_ = cluster.words() != 0 ? cluster.first() : xmax;
    words_ = cluster.words();
    auto* const words = reinterpret_cast<std::uint64_t*>(this + 1);
    words[words_] = 0;
    Xid* const outliers = reinterpret_cast<Xid*>(words + words_ + 1);
    cluster.distribute(words, [&](Xid xid) { outliers[outliers_++] = xid; });
    std::sort(outliers, outliers + outliers_);
    const auto range = outliers_ == 0
                           ? internal::XidRange<Xid>{xmin - 1, 0}
                           : internal::range_of_outliers<Xid>({outliers, outliers_}, first_);
    plain_ = internal::PlainXids<Xid>::around(bitmap(), range, xmin, xmax);
  }

  // Private and not deleted, so that the type is trivially copyable.
  FlatSnapshot(const FlatSnapshot&) = default;
  FlatSnapshot& operator=(const FlatSnapshot&) = default;

  static constexpr std::size_t size_of(std::size_t words, std::size_t outliers) {
    return (sizeof(FlatSnapshot) + 8 * (words + 1) + outliers * sizeof(Xid) + 7) / 8 * 8;
  }

  static void check_alignment(const void* memory) {
    if (memory == nullptr ||
        reinterpret_cast<std::uintptr_t>(memory) % alignof(FlatSnapshot) != 0) {
      internal::misuse("FlatSnapshot: the memory is null, or not aligned for a uint64_t");
    }
  }

  internal::BitmapView<Xid> bitmap() const {
    return {first_, words_, reinterpret_cast<const std::uint64_t*>(this + 1)};
  }

  internal::Window<Xid> window() const { return {xmin_, xmax_, plain_, bitmap()}; }

  // There is at least one outlier, since not every xid is plain.
  bool is_outlier(Xid xid) const {
    const Xid* const xids = reinterpret_cast<const Xid*>(bitmap().storage + words_ + 1);
    return xids[internal::last_where(outliers_, [=](std::size_t i) { return xids[i] <= xid; })] ==
           xid;
  }

  Xid xmin_;
  Xid xmax_;
  Xid first_;  // Of the bitmap.
  internal::PlainXids<Xid> plain_;
  std::size_t words_;
  std::size_t outliers_ = 0;
};

}  // namespace mvcckit

#endif  // MVCCKIT_FLAT_SNAPSHOT_H_

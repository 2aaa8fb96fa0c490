// A snapshot that lies wholly in the caller's memory, for an engine that copies snapshots with
// memcpy, frees them by arena, or leaves by longjmp.
//
//   std::span<std::byte> memory = arena.allocate(FlatSnapshot<>::bytes_for(running.size()));
//   const auto& snapshot = FlatSnapshot<>::create(memory, xmin, xmax, running);
//   if (snapshot.had_finished(row.xid)) ...
//
// It answers as a Snapshot does. It holds no pointer, never allocates and needs no destructor. Its
// bytes mean the same at any address and in any process of the same build, but they are not a
// storage format.

#ifndef MVCCKIT_FLAT_SNAPSHOT_H_
#define MVCCKIT_FLAT_SNAPSHOT_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>

#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/snapshot/cluster.h"
#include "mvcckit/internal/snapshot/window.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"
#include "mvcckit/misuse.h"
#include "mvcckit/verdict.h"
#include "mvcckit/xid.h"

namespace mvcckit {

// A snapshot in memory that the caller supplies, and that must outlive every use of the snapshot.
// `Xid` is std::uint64_t, or std::uint32_t for xids that wrap around (see xid.h).
//
// The running xids follow the object in that memory, so the object itself cannot be copied or
// moved. Use it by reference, and copy its `bytes()`. Members are wait-free, and safe from many
// threads at once.
template <internal::XidArgument Xid = std::uint64_t>
class alignas(std::uint64_t) FlatSnapshot {
  using Given = internal::Checked<Xid>;
  using GivenSpan = internal::CheckedSpan<Xid>;

 public:
  // Returns how many bytes `create` needs for `xids` running xids, subxids included. The result is
  // a multiple of 8: about 600, and 16 more for each 64-bit xid or 12 for each 32-bit xid. If no
  // memory could be that large, it is the largest multiple of 8, which `create` refuses.
  [[nodiscard]] static constexpr std::size_t bytes_for(std::size_t xids) {
    if (xids > kMostXids) return SIZE_MAX / 8 * 8;
    return size_of(internal::most_cluster_words(xids), xids);
  }

  // Writes a snapshot at the start of `memory`, and returns it. `xids` and `subxids` list the
  // running xids, in any order. Xids from `xmax` on count as running whether or not they are
  // listed. It is a misuse if `xmax` or a listed xid precedes `xmin`, or if `memory` is shorter
  // than `bytes_for` asks or is not aligned for a std::uint64_t.
  static const FlatSnapshot& create(std::span<std::byte> memory, Given xmin, Given xmax,
                                    GivenSpan xids, GivenSpan subxids = {}) {
    check_alignment(memory.data());
    for (const std::size_t count : {xids.size(), subxids.size()}) {
      internal::check_range("FlatSnapshot", "the number of xids", count, 0, kMostXids / 2);
    }
    if (const std::size_t least = bytes_for(xids.size() + subxids.size()); memory.size() < least) {
      internal::misuse("FlatSnapshot: the memory has %zu bytes, but needs %zu", memory.size(),
                       least);
    }
    internal::check_lists<Xid>("FlatSnapshot", xmin, xmax, xids, subxids);
    return *new (memory.data()) FlatSnapshot(xmin, xmax, {xids, subxids});
  }

  // Returns the snapshot at `copy`, which must point to a copy of a snapshot's `bytes()`. It is a
  // misuse if `copy` is null, or is not aligned for a std::uint64_t.
  [[nodiscard]] static const FlatSnapshot& at(const void* copy) {
    check_alignment(copy);
    return *std::launder(static_cast<const FlatSnapshot*>(copy));
  }

  // Returns the bytes that make up the snapshot. They are usually far fewer than `bytes_for` asks.
  [[nodiscard]] std::span<const std::byte> bytes() const {
    return {reinterpret_cast<const std::byte*>(this), size_of(words_, outliers_)};
  }

  // Returns xmin. Every xid before it had finished.
  [[nodiscard]] Xid xmin() const { return xmin_; }

  // Returns xmax. No xid from it on had finished.
  [[nodiscard]] Xid xmax() const { return xmax_; }

  // Returns whether `xid` had committed or aborted when the snapshot was taken. A running xid that
  // is far from the others is found by binary search.
  [[nodiscard]] bool had_finished(Given xid) const {
    if (xid_precedes<Xid>(xid, xmin_)) return true;
    if (plain_.contains(xid)) return bitmap().bit(xid) == 0;
    return xid_precedes<Xid>(xid, xmax_) && bitmap().bit(xid) == 0 && !is_outlier(xid);
  }

  // Looks up many xids at once. It sets bit `i % 64` of `mask[i / 64]` to `had_finished(xids[i])`,
  // and the last word's spare bits to zero. It is a misuse if `mask` has fewer than
  // `(xids.size() + 63) / 64` words. Further words are left alone.
  void had_finished(GivenSpan xids, std::span<std::uint64_t> mask) const {
    window().had_finished(xids, mask, [this](Xid xid) { return had_finished(xid); });
  }

  // Returns whether all or none of the xids from `least` to `greatest`, both included, had
  // finished. It never searches, so it may return kAskEach although the answers agree, as between
  // two old running xids. It is a misuse if `greatest` precedes `least`.
  [[nodiscard]] Verdict had_finished_between(Given least, Given greatest) const {
    return window().had_finished_between(least, greatest,
                                         [this](Xid xid) { return had_finished(xid); });
  }

 private:
  static constexpr std::size_t kMostXids = PTRDIFF_MAX / sizeof(Xid);

  FlatSnapshot(Xid xmin, Xid xmax, internal::XidLists<Xid> lists) : xmin_(xmin), xmax_(xmax) {
    const internal::Cluster cluster(lists, [=](Xid xid) { return xid - xmin < xmax - xmin; });
    first_ = cluster.words() != 0 ? cluster.first() : xmax;
    words_ = cluster.words();
    auto* const words = reinterpret_cast<std::uint64_t*>(this + 1);
    words[words_] = 0;
    Xid* const outliers = reinterpret_cast<Xid*>(words + words_ + 1);
    cluster.distribute(words, [&](Xid xid) { outliers[outliers_++] = xid; });
    std::sort(outliers, outliers + outliers_);
    plain_ = internal::PlainXids<Xid>::around(cluster, {outliers, outliers_}, xmin, xmax);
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

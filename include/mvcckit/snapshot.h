// A snapshot says which transactions had finished at one instant.
//
//   Snapshot<> snapshot;
//   snapshot.assign(xmin, xmax, running_xids, running_subxids);
//   if (snapshot.had_finished(row.xid)) ...
//
// Finished means committed or aborted: the engine removes or marks an aborted transaction's writes
// before it finishes, and recognises its own xids itself. Every xid before `xmin` had finished,
// none from `xmax` on had, and in between the running set decides.
//
// snapshot_text.h reads and writes a snapshot as text.

#ifndef MVCCKIT_SNAPSHOT_H_
#define MVCCKIT_SNAPSHOT_H_

#include <algorithm>
#include <cinttypes>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/snapshot/cluster.h"
#include "mvcckit/internal/snapshot/far_xids.h"
#include "mvcckit/internal/snapshot/window.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"
#include "mvcckit/misuse.h"
#include "mvcckit/verdict.h"
#include "mvcckit/xid.h"

namespace mvcckit {

namespace internal {
class SnapshotBuilder;
}  // namespace internal

// The members that Snapshot and CsnSnapshot have in common, for code that works with either table.
template <class S>
concept SnapshotView =
    requires(const S& snapshot, decltype(snapshot.xmin()) xid, std::span<const decltype(xid)> xids,
             std::span<std::uint64_t> mask) {
      { snapshot.xmax() } -> std::same_as<decltype(xid)>;
      { snapshot.running() } -> std::same_as<std::vector<decltype(xid)>>;
      { snapshot.had_finished(xid) } -> std::same_as<bool>;
      snapshot.had_finished(xids, mask);
    };

// The set of xids that had finished at one instant. `Xid` is std::uint64_t, or std::uint32_t for
// xids that wrap around (see xid.h).
//
// A snapshot is a plain value, which can be copied and moved. Const members are safe from many
// threads at once. Lookups are wait-free, and allocate nothing. A default-constructed snapshot has
// an xmin and an xmax of zero.
template <internal::XidArgument Xid = std::uint64_t>
class Snapshot {
  using Given = internal::Checked<Xid>;
  using GivenSpan = internal::CheckedSpan<Xid>;

 public:
  // xmin and xmax are zero, as they are after a move.
  Snapshot() = default;
  Snapshot(const Snapshot&) = default;

  // Copies `other`. If memory runs out, this snapshot is unchanged.
  Snapshot& operator=(const Snapshot& other) {
    dense_.make_room_for(other.dense_);
    old_.make_room_for(other.old_);
    far_.make_room_for(other.far_);
    xmin_ = other.xmin_;
    xmax_ = other.xmax_;
    plain_ = other.plain_;
    dense_ = other.dense_;
    old_ = other.old_;
    far_ = other.far_;
    return *this;
  }

  // Takes the contents of `other`, whose xmin and xmax become zero.
  Snapshot(Snapshot&& other) noexcept { *this = std::move(other); }

  // Takes the contents of `other`, whose xmin and xmax become zero.
  Snapshot& operator=(Snapshot&& other) noexcept {
    xmin_ = std::exchange(other.xmin_, 0);
    xmax_ = std::exchange(other.xmax_, 0);
    plain_ = std::exchange(other.plain_, {});
    dense_ = std::exchange(other.dense_, {});
    old_ = std::exchange(other.old_, {});
    far_ = std::exchange(other.far_, {});
    return *this;
  }

  // Replaces the contents, and reuses the memory. `xids` and `subxids` list the running xids, in
  // any order. Xids from `xmax` on count as running whether or not they are listed. It is a misuse
  // if `xmax` or a listed xid precedes `xmin`.
  void assign(Given xmin, Given xmax, GivenSpan xids, GivenSpan subxids = {}) {
    const Xid low = xmin;
    const Xid high = xmax;
    internal::check_lists<Xid>("Snapshot::assign", low, high, xids, subxids);
    const internal::XidLists<Xid> lists = {xids, subxids};
    const internal::Cluster cluster(lists, [=](Xid xid) { return xid - low < high - low; });
    far_.make_room_for(cluster.most_outliers());
    std::uint64_t* const words = dense_.resize(cluster.first(), cluster.words());
    old_.clear();
    far_.clear();
    cluster.distribute(words, [this](Xid xid) { far_.add(xid); });
    far_.order();
    xmin_ = low;
    xmax_ = high;
    plain_ = internal::PlainXids<Xid>::around(cluster, far_.all(), low, high);
  }

  // Does the same for lists in braces.
  void assign(Given xmin, Given xmax, std::initializer_list<Given> xids,
              std::initializer_list<Given> subxids = {}) {
    assign(xmin, xmax, std::vector<Xid>(xids.begin(), xids.end()),
           std::vector<Xid>(subxids.begin(), subxids.end()));
  }

  // Returns xmin. Every xid before it had finished.
  [[nodiscard]] Xid xmin() const { return xmin_; }

  // Returns xmax. No xid from it on had finished.
  [[nodiscard]] Xid xmax() const { return xmax_; }

  // Returns the running xids before xmax, oldest first, in a new vector.
  [[nodiscard]] std::vector<Xid> running() const {
    std::vector<Xid> xids(far_.all().begin(), far_.all().end());
    old_.append_to(xids);
    dense_.append_to(xids, dense_.view().bits_before(xmax_));
    if (!far_.all().empty() || !std::ranges::is_sorted(xids)) internal::put_in_order(xids);
    return xids;
  }

  // Returns whether `xid` had committed or aborted when the snapshot was taken. For an xid before
  // xmin, that takes one comparison.
  [[nodiscard, gnu::always_inline]] bool had_finished(Given xid) const {
    if (xid_precedes<Xid>(xid, xmin_)) return true;
    if (plain_.contains(xid)) [[likely]] {
      return dense_.view().bit(xid) == 0;
    }
    return xid_precedes<Xid>(xid, xmax_) && !runs_outside_bitmap(xid);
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
  friend class internal::SnapshotBuilder;

  bool runs_outside_bitmap(Xid xid) const {
    return far_.all().empty() ? old_.contains(xid) : far_.contains(xid);
  }

  internal::Window<Xid> window() const { return {xmin_, xmax_, plain_, dense_.view()}; }

  Xid xmin_ = 0;
  Xid xmax_ = 0;
  internal::PlainXids<Xid> plain_;
  internal::XidBitmap<Xid> dense_;

  // The running xids outside `dense_`. A table gives them as words, and `assign` as a list.
  internal::SortedWords<Xid> old_;
  internal::FarXids<Xid> far_;
};

// A snapshot that lists only top-level xids, because the engine lost track of some subxids. It is a
// separate type so that every lookup must supply a way to find a subtransaction's parent. A
// subtransaction counts as running while its top-level transaction runs, even if it has aborted.
//
// `Xid`, copying, thread safety and progress are as for Snapshot.
template <internal::XidArgument Xid = std::uint64_t>
class OverflowedSnapshot {
 public:
  // Replaces the contents. `top_level_xids` lists the running top-level xids, in any order. It is a
  // misuse if `xmax` or a listed xid precedes `xmin`.
  void assign(internal::Checked<Xid> xmin, internal::Checked<Xid> xmax,
              internal::CheckedSpan<Xid> top_level_xids) {
    top_level_.assign(xmin, xmax, top_level_xids);
  }

  // Returns xmin. Every xid before it had finished.
  [[nodiscard]] Xid xmin() const { return top_level_.xmin(); }

  // Returns xmax. No xid from it on had finished.
  [[nodiscard]] Xid xmax() const { return top_level_.xmax(); }

  // Returns whether the xid `asked` had finished when the snapshot was taken. `parent_of(xid)` must
  // return a `std::optional<Xid>` with the parent of a subxid, or with nothing for a top-level xid.
  // It is called only for xids from xmin up to, but not including, xmax. It is a misuse if a parent
  // does not precede its child, or looks like the low half of a 64-bit xid.
  template <std::invocable<Xid> ParentOf>
  [[nodiscard]] bool had_finished(internal::Checked<Xid> asked, ParentOf&& parent_of) const {
    Xid xid = asked;
    static_assert(std::same_as<decltype(parent_of(xid)), std::optional<Xid>>,
                  "mvcckit: parent_of must return std::optional<Xid>");
    while (!xid_precedes(xid, xmin())) {
      if (!top_level_.had_finished(xid)) return false;
      const std::optional<Xid> parent = parent_of(xid);
      if (!parent) break;
      if (!xid_precedes(*parent, xid)) {
        internal::misuse("OverflowedSnapshot: parent %" PRIu64 " does not precede xid %" PRIu64,
                         std::uint64_t{*parent}, std::uint64_t{xid});
      }
      if (sizeof(Xid) == 8 && *parent <= UINT32_MAX && xid - *parent > INT32_MAX) {
        internal::misuse("OverflowedSnapshot: parent %" PRIu64 " of xid %" PRIu64
                         " has only 32 bits; use widen_xid",
                         std::uint64_t{*parent}, std::uint64_t{xid});
      }
      xid = *parent;
    }
    return true;
  }

 private:
  Snapshot<Xid> top_level_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_SNAPSHOT_H_

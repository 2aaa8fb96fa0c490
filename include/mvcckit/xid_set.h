// A set of xids that is filled once and then asked many times.
//
//   XidSet<std::uint64_t> set;
//   set.assign(xids);
//   set.contains(xid);
//
// The main cluster of xids becomes a bitmap, where a lookup is one load. Of n xids, that cluster
// has the xids within 2,048 + 32n of a sampled median, so the bitmap takes at most about 8 bytes
// for each xid. The other xids are scanned with SIMD if there are at most `LinearScanCutoff` of
// them, and otherwise go into a hash set. The first lookup that needs the hash set builds it, and
// other lookups scan meanwhile. A copy of the XidSet builds its own hash set.
//
// Memory is linear in the number of xids, and `assign` reuses it. An assignment that runs out of
// memory changes nothing.

#ifndef MVCCKIT_XID_SET_H_
#define MVCCKIT_XID_SET_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/snapshot/cluster.h"
#include "mvcckit/internal/snapshot/lazy.h"
#include "mvcckit/internal/snapshot/simd.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"
#include "mvcckit/xid.h"

namespace mvcckit {

// The default `LinearScanCutoff` of an XidSet: 32 for 64-bit xids, and 64 for 32-bit xids. At about
// that size a hash set overtakes an SSE2 scan; see docs/results/benchmarks.md.
template <internal::XidArgument Xid>
inline constexpr std::size_t kDefaultLinearScanCutoff = 256 / sizeof(Xid);

// A set of xids, which is empty at first. `Xid` is std::uint64_t or std::uint32_t.
// `LinearScanCutoff` is the most xids outside the main cluster that a lookup scans instead of using
// a hash set.
//
// A set is a plain value, which can be copied and moved. Const members are safe from many threads
// at once. Lookups are wait-free, except that the lookup that builds the hash set may allocate. If
// that allocation fails, lookups scan.
template <internal::XidArgument Xid = std::uint64_t,
          std::size_t LinearScanCutoff = kDefaultLinearScanCutoff<Xid>>
class XidSet {
 public:
  XidSet() = default;
  XidSet(const XidSet&) = default;

  // Copies `other`, and reuses this set's memory.
  XidSet& operator=(const XidSet& other) {
    dense_.make_room_for(other.dense_);
    internal::make_room(sparse_, other.sparse_.size());
    dense_ = other.dense_;
    sparse_ = other.sparse_;
    sparse_range_ = other.sparse_range_;
    hash_.invalidate();
    return *this;
  }

  // Takes the xids of `other`, and leaves it empty.
  XidSet(XidSet&& other) noexcept { *this = std::move(other); }

  // Takes the xids of `other`, and leaves it empty.
  XidSet& operator=(XidSet&& other) noexcept {
    dense_ = std::exchange(other.dense_, {});
    sparse_ = std::exchange(other.sparse_, {});
    sparse_range_ = std::exchange(other.sparse_range_, {});
    hash_.invalidate();
    return *this;
  }

  // Replaces the contents with `xids`, which may be in any order and may repeat. It takes linear
  // time.
  void assign(internal::CheckedSpan<Xid> xids) {
    const internal::XidLists<Xid> lists = {xids};
    const internal::Cluster cluster(lists, [](Xid) { return true; });
    internal::make_room(sparse_, cluster.most_outliers());
    std::uint64_t* const words = dense_.resize(cluster.first(), cluster.words());
    sparse_.clear();
    cluster.distribute(words, [this](Xid xid) { sparse_.push_back(xid); });
    sparse_range_ = cluster.range_of(sparse_);
    hash_.invalidate();
  }

  // Does the same for a list in braces.
  void assign(std::initializer_list<internal::Checked<Xid>> xids) {
    assign(std::vector<Xid>(xids.begin(), xids.end()));
  }

  // Returns whether `xid` is in the set.
  [[nodiscard]] bool contains(internal::Checked<Xid> xid) const {
    return sparse_range_.covers(xid) ? sparse_contains(xid) : dense_.view().bit(xid) != 0;
  }

  // Looks up many xids at once. It sets bit `i % 64` of `mask[i / 64]` to `contains(xids[i])`, and
  // the last word's spare bits to zero. It is a misuse if `mask` has fewer than
  // `(xids.size() + 63) / 64` words. Further words are left alone.
  void contains(internal::CheckedSpan<Xid> xids, std::span<std::uint64_t> mask) const {
    const auto dense = dense_.view();
    if (dense.words == 0) {
      internal::fill_mask<Xid>(xids, mask, [&](Xid xid) { return sparse_contains(xid); });
    } else {
      internal::fill_mask<Xid>(xids, mask, [=, this, range = sparse_range_](Xid xid) {
        return range.covers(xid) ? outlier_bit(xid) : dense.bit(xid);
      });
    }
  }

  // Returns the xids in the set, oldest first and each once.
  [[nodiscard]] std::vector<Xid> to_vector() const {
    std::vector<Xid> xids = sparse_;
    dense_.append_to(xids);
    internal::put_in_order(xids);
    return xids;
  }

 private:
  using Hash = absl::flat_hash_set<Xid, internal::StableHash>;

  // Out of line, to leave the registers to the bitmap's loop.
  [[gnu::noinline, gnu::cold]] std::uint64_t outlier_bit(Xid xid) const {
    return sparse_contains(xid);
  }

  bool sparse_contains(Xid xid) const {
    if (sparse_.size() <= LinearScanCutoff) return internal::scan<Xid>(sparse_, xid);
    const Hash* hash = hash_.get();
    return hash != nullptr ? hash->contains(xid) : build_hash_or_scan(xid);
  }

  [[gnu::noinline]] bool build_hash_or_scan(Xid xid) const {
    const Hash* built = nullptr;
    internal::if_memory_allows(
        [&] { built = hash_.try_build([this](Hash& hash) { fill(hash); }); });
    return built != nullptr ? built->contains(xid) : internal::scan<Xid>(sparse_, xid);
  }

  // An abseil table is left broken if it fails to grow, so only its constructor may allocate.
  void fill(Hash& hash) const {
    // In a fuller table many lookups probe twice, at random. A tiny one may grow to shed
    // tombstones.
    const std::size_t buckets = std::max<std::size_t>(sparse_.size() * 7 / 2, 32);
    if (hash.capacity() < buckets) hash = Hash(buckets);
    hash.erase(hash.begin(), hash.end());  // Unlike `clear`, this keeps the memory.
    hash.insert(sparse_.begin(), sparse_.end());
  }

  internal::XidRange<Xid> sparse_range_;  // Covers no xid in `dense_`, and all the others.
  internal::XidBitmap<Xid> dense_;
  std::vector<Xid> sparse_;
  internal::Lazy<Hash> hash_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_XID_SET_H_

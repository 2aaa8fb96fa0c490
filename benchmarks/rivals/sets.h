// Other ways to hold a set of xids. Each has `assign`, which reuses memory, and `contains`.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_SETS_H_
#define MVCCKIT_BENCHMARKS_RIVALS_SETS_H_

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "benchmarks/rivals/simd_scan.h"

namespace rivals {

// InnoDB's read view. Its input is sorted already.
class SortedVector {
 public:
  void assign(std::span<const std::uint64_t> xids) { xids_.assign(xids.begin(), xids.end()); }
  bool contains(std::uint64_t xid) const {
    return std::binary_search(xids_.begin(), xids_.end(), xid);
  }

 private:
  std::vector<std::uint64_t> xids_;
};

// With room for `kRoom` times its xids. More makes lookups faster, and building slower.
template <class Set, std::size_t kRoom>
class HashSet {
 public:
  void assign(std::span<const typename Set::value_type> xids) {
    set_.clear();
    set_.reserve(kRoom * xids.size());
    set_.insert(xids.begin(), xids.end());
  }
  bool contains(typename Set::value_type xid) const { return set_.contains(xid); }

 private:
  Set set_;
};

template <class Xid, std::size_t kRoom>
using AbseilSet = HashSet<absl::flat_hash_set<Xid>, kRoom>;
template <class Xid, std::size_t kRoom>
using BoostSet = HashSet<boost::unordered_flat_set<Xid>, kRoom>;

// A snapshot around one of the sets.
template <class Set>
class Snapshot {
 public:
  void assign(std::uint64_t xmin, std::uint64_t xmax, std::span<const std::uint64_t> xids) {
    xmin_ = xmin;
    xmax_ = xmax;
    running_.assign(xids);
  }

  bool had_finished(std::uint64_t xid) const {
    return xid < xmin_ || (xid < xmax_ && !running_.contains(xid));
  }

 private:
  std::uint64_t xmin_ = 0;
  std::uint64_t xmax_ = 0;
  Set running_;
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_SETS_H_

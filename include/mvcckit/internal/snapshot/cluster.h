// Divides xids into their main cluster, which becomes a bitmap, and the outliers. It allocates
// nothing, and takes linear time.

#ifndef MVCCKIT_INTERNAL_SNAPSHOT_CLUSTER_H_
#define MVCCKIT_INTERNAL_SNAPSHOT_CLUSTER_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "mvcckit/internal/snapshot/xid_bitmap.h"

namespace mvcckit::internal {

template <class Xid>
using XidLists = std::initializer_list<std::span<const Xid>>;

template <class Xid>
void sort_oldest_first(std::span<Xid> xids) {
  if (xids.empty()) return;
  // Cutting the circle opposite one member keeps the order total, however far apart they are.
  const Xid cut = sizeof(Xid) == 4 ? xids[0] + (Xid{1} << 31) : 0;
  std::sort(xids.begin(), xids.end(), [=](Xid a, Xid b) { return a - cut < b - cut; });
}

// Sorts `xids`, and drops the repeats.
template <class Xid>
void put_in_order(std::vector<Xid>& xids) {
  sort_oldest_first<Xid>(xids);
  xids.erase(std::unique(xids.begin(), xids.end()), xids.end());
}

constexpr std::size_t most_cluster_words(std::size_t xids) {
  return 65 + std::min<std::size_t>(xids, 1 << 24);
}

// Only the xids for which `keep` is true count. It must not outlive the lists.
template <class Xid, class Keep>
class Cluster {
 public:
  Cluster(XidLists<Xid> lists, Keep keep) : lists_(lists), keep_(keep) {
    const XidRange<Xid> around = neighbourhood();
    Xid low = around.extent;
    Xid high = 0;
    std::size_t outliers = 0;
    std::size_t count = 0;
    for (const std::span<const Xid> list : lists) {
      count += list.size();
      for (const Xid xid : list) {
        outliers += !around.covers(xid);
        if (!around.covers(xid) || !keep(xid)) continue;
        low = std::min<Xid>(low, xid - around.first);
        high = std::max<Xid>(high, xid - around.first);
      }
    }
    range_ = {around.first + low, high - low};
    // One xid is no cluster.
    words_ = low < high ? static_cast<std::size_t>(range_.extent / 64) + 1 : 0;
    most_outliers_ = low < high ? outliers : count;
  }

  Xid first() const { return range_.first; }
  std::size_t words() const { return words_; }
  std::size_t most_outliers() const { return most_outliers_; }

  // Fills the bitmap, and calls `add_outlier` for each of the other xids.
  void distribute(std::uint64_t* bitmap, auto add_outlier) const {
    const XidRange<Xid> range = range_;
    const bool clustered = words_ != 0;
    const Keep keep = keep_;
    std::fill_n(bitmap, words_, 0);
    for (const std::span<const Xid> list : lists_) {
      for (const Xid xid : list) {
        if (!keep(xid)) continue;
        if (clustered && range.covers(xid)) {
          bitmap[(xid - range.first) / 64] |= bit_of(xid - range.first);
        } else {
          add_outlier(xid);
        }
      }
    }
  }

  // A range that covers all the outliers, and no xid of the cluster. Without outliers it covers
  // only the xid before the cluster, and without a cluster it covers everything.
  XidRange<Xid> range_of(std::span<const Xid> outliers) const {
    if (words_ == 0) return {};
    // Measured from the cluster's start, the outliers all come after the cluster.
    Xid low = ~Xid{0};
    Xid high = outliers.empty() ? low : 0;
    for (const Xid xid : outliers) {
      low = std::min<Xid>(low, xid - first());
      high = std::max<Xid>(high, xid - first());
    }
    return {first() + low, high - low};
  }

 private:
  // The range in which to look for a cluster: around the median of a sample, and so wide that a
  // bitmap over all of it takes `most_cluster_words`.
  XidRange<Xid> neighbourhood() const {
    std::span<const Xid> longest;
    std::size_t count = 0;
    for (const std::span<const Xid> list : lists_) {
      count += list.size();
      if (list.size() > longest.size()) longest = list;
    }
    if (count == 0) return {0, 0};
    std::array<Xid, 5> sample{};
    for (std::size_t i = 0; i < sample.size(); ++i) {
      sample[i] = longest[static_cast<std::size_t>(std::uint64_t{2 * i + 1} * longest.size() / 10)];
    }
    sort_oldest_first<Xid>(sample);
    const Xid reach = 32 * static_cast<Xid>(most_cluster_words(count) - 1);
    return {sample[2] - reach, 2 * reach};
  }

  XidLists<Xid> lists_;
  Keep keep_;
  XidRange<Xid> range_;
  std::size_t words_;
  std::size_t most_outliers_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SNAPSHOT_CLUSTER_H_

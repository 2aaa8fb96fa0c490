// A yardstick: one shared counter for xids and one for commits, which a snapshot reads. It can
// answer no lookup. ours.h has the interface.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_TWO_COUNTERS_H_
#define MVCCKIT_BENCHMARKS_RIVALS_TWO_COUNTERS_H_

#include <cstddef>
#include <cstdint>

#include "benchmarks/rivals/host.h"

namespace rivals {

template <class Host = RealHost>
class TwoCounters {
 public:
  explicit TwoCounters(std::size_t /*connections*/) {}

  class Connection {
   public:
    Connection(TwoCounters& table, std::size_t /*index*/) : table_(table) {}

    std::uint64_t begin() { return table_.xids_.fetch_add(1); }
    void commit() { table_.commits_.fetch_add(1); }
    std::uint64_t take_snapshot() { return table_.commits_.load(); }
    void drop_snapshot() {}

   private:
    TwoCounters& table_;
  };

  std::uint64_t advance_horizon() const { return commits_.load(); }

 private:
  alignas(128) typename Host::template Atomic<std::uint64_t> xids_{0};
  alignas(128) typename Host::template Atomic<std::uint64_t> commits_{0};
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_TWO_COUNTERS_H_

// Lookups among xids too far apart for a bitmap, such as timestamps. This sweep sets the cutoff.

#include <algorithm>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "benchmarks/harness/harness.h"
#include "benchmarks/rivals/sets.h"
#include "mvcckit/xid_set.h"

namespace bench::xid_set_benchmark {
namespace {

// Too many for a branch predictor to learn.
constexpr std::size_t kQueries = 262144;

template <class Set, class Xid>
[[gnu::noinline]] std::size_t count_members(const Set& set, const std::vector<Xid>& queries) {
  std::size_t found = 0;
  for (const Xid xid : queries) found += set.contains(xid);
  return found;
}

// Half of the queries hit.
template <class Set, class Xid>
void sparse_lookup(benchmark::State& state, std::size_t size) {
  Random random(size);
  std::vector<Xid> members(size);
  Xid time = 0;
  for (Xid& xid : members) xid = time += 100'000 + 2 * random.below(50'000);
  std::vector<Xid> queries(kQueries);
  std::size_t hits = 0;
  for (Xid& xid : queries) {
    xid = members[random.below(size)];
    if (random.below(2) == 0) {
      ++hits;
    } else {
      xid += 1 + random.below(99'999);
    }
  }
  Set set;
  set.assign(std::span<const Xid>(members));
  for (auto _ : state) {
    benchmark::ClobberMemory();
    require(count_members(set, queries) == hits, "wrong lookups");
  }
  state.SetItemsProcessed(state.iterations() * std::int64_t{kQueries});
}

template <class Xid>
void add_width(std::size_t size) {
  const auto add_set = [size]<class Set>(const std::string& name, const Set&) {
    add("Sparse/" + name + "/" + std::to_string(8 * sizeof(Xid)) + "/" + std::to_string(size),
        [size](benchmark::State& state) { sparse_lookup<Set, Xid>(state, size); });
  };
  add_set("mvcckit", mvcckit::XidSet<Xid>());
  add_set("simd_scan", rivals::SimdScan<Xid, true>());
  add_set("abseil", rivals::AbseilSet<Xid, 3>());
  add_set("boost", rivals::BoostSet<Xid, 3>());
  if (size >= 16 && size <= 256) {
    add_set("mvcckit_scan_only", mvcckit::XidSet<Xid, std::numeric_limits<std::size_t>::max()>());
    add_set("mvcckit_hash_only", mvcckit::XidSet<Xid, 0>());
  }
}

const bool registered = at_start([] {
  for (const std::size_t size : {4U, 8U, 16U, 32U, 48U, 64U, 96U, 128U, 256U, 1000U, 10000U}) {
    add_width<std::uint64_t>(size);
    add_width<std::uint32_t>(size);
  }
});

}  // namespace
}  // namespace bench::xid_set_benchmark

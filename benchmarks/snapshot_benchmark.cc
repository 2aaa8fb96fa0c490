// Visibility lookups in snapshots recorded from PostgreSQL.

#include <algorithm>
#include <bit>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "benchmarks/harness/harness.h"
#include "benchmarks/rivals/sets.h"
#include "mvcckit/snapshot_text.h"

namespace bench::snapshot_benchmark {
namespace {

using Xid = std::uint64_t;
using Ours = mvcckit::Snapshot<>;

// With three snapshots to a benchmark, too many for a branch predictor to learn.
constexpr std::size_t kQueries = 65536;
constexpr std::size_t kQueriesPerBuild = 256;

struct Case {
  Xid xmin;
  Xid xmax;
  std::vector<Xid> running;
  std::vector<Xid> queries;
  std::size_t finished = 0;  // How many of the queries had.
};
using Cases = std::vector<Case>;

// Queries are uniform in [xmin, xmax), or else half hits and half misses among the recent xids.
Case make_case(const Ours& snapshot, bool uniform) {
  Case made{snapshot.xmin(), snapshot.xmax(), snapshot.running(), {}};
  const auto runs = [&](Xid xid) { return std::ranges::binary_search(made.running, xid); };
  Random random(made.xmax);
  const auto any_from = [&](Xid from) {
    return from + random.below(static_cast<std::size_t>(made.xmax - from));
  };
  while (made.queries.size() < kQueries) {
    Xid xid = uniform ? any_from(made.xmin) : made.running[random.below(made.running.size())];
    if (!uniform && random.below(2) == 0) {
      while (runs(xid)) xid = any_from(made.running[1]);
    }
    made.queries.push_back(xid);
    made.finished += runs(xid) ? 0U : 1U;
  }
  return made;
}

// Not inlined, so that every contender's loop is compiled alone.
template <class Snapshot>
[[gnu::noinline]] std::size_t count_finished(const Snapshot& snapshot, std::span<const Xid> xids) {
  std::size_t finished = 0;
  for (const Xid xid : xids) finished += snapshot.had_finished(xid);
  return finished;
}

std::size_t count_finished_in_batch(const Ours& snapshot, std::span<const Xid> xids) {
  std::array<std::uint64_t, kQueries / 64> mask;
  snapshot.had_finished(xids, mask);
  std::size_t finished = 0;
  for (const std::uint64_t word : mask) finished += static_cast<std::size_t>(std::popcount(word));
  return finished;
}

template <class Snapshot, auto kCount = count_finished<Snapshot>>
void lookup(benchmark::State& state, const Cases& cases) {
  std::vector<Snapshot> snapshots;
  for (const Case& c : cases) snapshots.emplace_back().assign(c.xmin, c.xmax, c.running);
  for (auto _ : state) {
    for (std::size_t i = 0; i < cases.size(); ++i) {
      benchmark::ClobberMemory();
      require(kCount(snapshots[i], cases[i].queries) == cases[i].finished, "wrong lookups");
    }
  }
  state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(cases.size() * kQueries));
}

template <class Snapshot>
void build_and_lookup(benchmark::State& state, const Cases& cases) {
  Snapshot snapshot;
  for (auto _ : state) {
    for (const Case& c : cases) {
      std::size_t finished = 0;
      for (std::size_t at = 0; at < kQueries; at += kQueriesPerBuild) {
        snapshot.assign(c.xmin, c.xmax, c.running);
        finished += count_finished(snapshot, std::span(c.queries).subspan(at, kQueriesPerBuild));
      }
      require(finished == c.finished, "wrong lookups");
    }
  }
  state.SetItemsProcessed(state.iterations() *
                          static_cast<std::int64_t>(cases.size() * kQueries / kQueriesPerBuild));
}

template <class Snapshot, class QuickToBuild = Snapshot>
void add_contender(const std::string& name, const Cases& cases) {
  add("Lookup/" + name, [&](benchmark::State& s) { lookup<Snapshot>(s, cases); });
  add("BuildAndLookup/" + name,
      [&](benchmark::State& s) { build_and_lookup<QuickToBuild>(s, cases); });
}

void register_all() {
  static std::map<std::string, Cases> groups;
  std::ifstream file("tests/data/snapshots.txt");
  require(file.good(), "cannot read tests/data/snapshots.txt; run from the project's root");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('#')) continue;
    std::string writers, load, text;
    std::istringstream(line) >> writers >> load >> text;
    const Ours snapshot = mvcckit::parse_snapshot(text).value();
    for (const bool uniform : {true, false}) {
      std::ostringstream group;
      group << '/' << load << (uniform ? "/uniform/" : "/half/") << writers;
      groups[group.str()].push_back(make_case(snapshot, uniform));
    }
  }
  for (const auto& [group, cases] : groups) {
    add_contender<Ours>("mvcckit" + group, cases);
    add_contender<rivals::Snapshot<rivals::SimdScan<std::uint32_t, false>>>("postgres" + group,
                                                                            cases);
    add_contender<rivals::Snapshot<rivals::SortedVector>>("binary_search" + group, cases);
    add_contender<rivals::Snapshot<rivals::AbseilSet<Xid, 3>>,
                  rivals::Snapshot<rivals::AbseilSet<Xid, 1>>>("abseil" + group, cases);
    add_contender<rivals::Snapshot<rivals::BoostSet<Xid, 3>>,
                  rivals::Snapshot<rivals::BoostSet<Xid, 1>>>("boost" + group, cases);
    add("Lookup/mvcckit_batch" + group,
        [&cases = cases](benchmark::State& s) { lookup<Ours, count_finished_in_batch>(s, cases); });
  }
}

const bool registered = at_start(register_all);

}  // namespace
}  // namespace bench::snapshot_benchmark

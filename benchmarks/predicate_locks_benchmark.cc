// A read that the transaction's own locks cover.

#include <array>
#include <string>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "benchmarks/harness/harness.h"
#include "mvcckit/predicate_locks.h"
#include "mvcckit/ssi.h"

namespace bench::predicate_locks_benchmark {
namespace {

using mvcckit::Granularity;
using mvcckit::PageId;
using mvcckit::RelationId;

struct Row {
  RelationId relation;
  PageId page;
  std::uint64_t key;
};

// PostgreSQL's first SSI, with its hash table replaced by abseil's.
class ThreeLookups {
 public:
  void lock_relation(RelationId relation) { locks_.insert({relation, mvcckit::kNoPage, kNoKey}); }
  void lock_page(RelationId relation, PageId page) { locks_.insert({relation, page, kNoKey}); }

  Granularity lock_tuple(RelationId relation, std::uint64_t key, PageId page) {
    if (locks_.contains({relation, page, key})) return Granularity::kTuple;
    if (locks_.contains({relation, page, kNoKey})) return Granularity::kPage;
    if (locks_.contains({relation, mvcckit::kNoPage, kNoKey})) return Granularity::kRelation;
    locks_.insert({relation, page, key});
    return Granularity::kTuple;
  }

 private:
  static constexpr std::uint64_t kNoKey = ~std::uint64_t{0};
  absl::flat_hash_set<std::tuple<RelationId, PageId, std::uint64_t>> locks_;
};

// The reads alternate between two relations, as those of an index scan do.
template <class Owner>
void read_covered(benchmark::State& state, Owner& owner, Granularity cover) {
  std::array<Row, 256> rows{};
  Random random(1);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Row row = rows[i] = {RelationId{16384 + i % 2}, PageId{i / 4}, random.below(1 << 30)};
    if (cover == Granularity::kRelation) owner.lock_relation(row.relation);
    if (cover == Granularity::kPage) owner.lock_page(row.relation, row.page);
    require(owner.lock_tuple(row.relation, row.key, row.page) == cover, "wrong cover");
  }
  for (auto _ : state) {
    for (const Row& row : rows) {
      // This also makes the compiler forget what it knows of the owner.
      benchmark::DoNotOptimize(owner.lock_tuple(row.relation, row.key, row.page));
    }
  }
  state.SetItemsProcessed(state.iterations() * std::ssize(rows));
}

void add_cover(const std::string& name, Granularity cover) {
  add("CoveredRead/holder/" + name, [=](benchmark::State& state) {
    mvcckit::PredicateLocks<std::uint64_t> locks;
    auto holder = locks.open_holder().value();
    read_covered(state, holder, cover);
  });
  add("CoveredRead/session/" + name, [=](benchmark::State& state) {
    mvcckit::Ssi<std::uint64_t> ssi;
    auto session = ssi.open_session().value();
    session.begin({}, [] {});
    read_covered(state, session, cover);
  });
  add("CoveredRead/three_lookups/" + name, [=](benchmark::State& state) {
    ThreeLookups rival;
    read_covered(state, rival, cover);
  });
}

const bool registered = at_start([] {
  add_cover("relation", Granularity::kRelation);
  add_cover("page", Granularity::kPage);
  add_cover("tuple", Granularity::kTuple);
});

}  // namespace
}  // namespace bench::predicate_locks_benchmark

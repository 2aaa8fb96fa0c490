// Visibility of rows that are mostly older than every running transaction, beside 1,000 writers.

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "benchmarks/harness/harness.h"
#include "benchmarks/rivals/sets.h"
#include "benchmarks/writers.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/flat_snapshot.h"
#include "mvcckit/transaction_table.h"

namespace bench::old_rows_benchmark {
namespace {

using Xid = std::uint64_t;

constexpr std::size_t kRows = 65536;  // Too many for a branch predictor to learn.
constexpr std::size_t kBatch = 2048;  // As in DuckDB.

// A loop of two cycles takes half as long again if it crosses a cache line, so each is timed
// at four offsets from one.
template <int kOffset>
[[gnu::flatten, gnu::noinline, gnu::aligned(64)]] std::size_t count_at(const auto& snapshot,
                                                                       std::span<const Xid> rows) {
  asm volatile(".rept %c0; nop; .endr" : : "i"(kOffset));
  std::size_t count = 0;
  for (const Xid xid : rows) count += snapshot.had_finished(xid);
  return count;
}

std::size_t count_singly(const auto& snapshot, std::span<const Xid> rows) {
  const auto part = [&](std::size_t i) { return rows.subspan(i * kRows / 4, kRows / 4); };
  return count_at<0>(snapshot, part(0)) + count_at<16>(snapshot, part(1)) +
         count_at<32>(snapshot, part(2)) + count_at<48>(snapshot, part(3));
}

template <class Row>
void ask_in_batches(const auto& snapshot, const std::vector<Row>& rows,
                    const std::vector<std::uint64_t>& expected) {
  std::array<std::uint64_t, kBatch / 64> mask;
  for (std::size_t at = 0; at < kRows; at += kBatch) {
    snapshot.had_finished(std::span(rows).subspan(at, kBatch), mask);
    require(std::ranges::equal(mask, std::span(expected).subspan(at / 64, mask.size())),
            "wrong batch");
  }
}

template <class Table>
struct BesideWriters {
  BesideWriters() {
    Random random(1);
    run_writers(table, 30'000, random);
    snapshot = reader.snapshot();
  }

  Table table{{.max_running = 4096, .first_xid = 1'000'000}};
  typename Table::Reader reader = table.open_reader().value();
  typename Table::PinnedSnapshot snapshot;
};

void race(benchmark::State& state, std::size_t old_in_1000) {
  const BesideWriters<mvcckit::TransactionTable<>> bitmap;
  const BesideWriters<mvcckit::CsnTable<>> csn;
  const Xid xmin = bitmap.snapshot->xmin();
  const Xid xmax = bitmap.snapshot->xmax();
  const std::vector<Xid> running = bitmap.snapshot->running();
  const auto narrow = [](const std::vector<Xid>& xids) {
    return std::vector<std::uint32_t>(xids.begin(), xids.end());
  };

  rivals::Snapshot<rivals::SimdScan<std::uint32_t, false>> postgres;
  mvcckit::Snapshot<> plain;
  mvcckit::Snapshot<std::uint32_t> plain32;
  std::vector<std::byte> memory(mvcckit::FlatSnapshot<>::bytes_for(running.size()));
  postgres.assign(xmin, xmax, running);
  plain.assign(xmin, xmax, running);
  plain32.assign(static_cast<std::uint32_t>(xmin), static_cast<std::uint32_t>(xmax),
                 narrow(running));
  const auto& flat = mvcckit::FlatSnapshot<>::create(memory, xmin, xmax, running);

  Random random(2);
  std::vector<Xid> rows(kRows);
  std::vector<std::uint64_t> expected(kRows / 64);
  std::size_t finished = 0;
  for (std::size_t i = 0; i < kRows; ++i) {
    rows[i] = random.below(1000) < old_in_1000
                  ? random.below(static_cast<std::size_t>(xmin))
                  : xmin + random.below(static_cast<std::size_t>(xmax - xmin));
    const bool answer = postgres.had_finished(rows[i]);
    expected[i / 64] |= std::uint64_t{answer} << i % 64;
    finished += answer;
  }
  const std::vector<std::uint32_t> rows32 = narrow(rows);

  const auto singly = [&](const char* name, const auto& snapshot) {
    return Turn{name, [&] { require(count_singly(snapshot, rows) == finished, "wrong lookups"); }};
  };
  const auto batches = [&](const char* name, const auto& snapshot, const auto& column) {
    return Turn{name, [&] { ask_in_batches(snapshot, column, expected); }};
  };
  take_turns(
      state, "MostlyOld", kRows,
      {singly("postgres", postgres), singly("bitmap", *bitmap.snapshot),
       singly("csn", *csn.snapshot), singly("plain", plain), singly("flat", flat),
       batches("bitmap_batch", *bitmap.snapshot, rows), batches("csn_batch", *csn.snapshot, rows),
       batches("plain_batch", plain, rows), batches("plain_batch_32", plain32, rows32)});
}

const bool registered = at_start([] {
  for (const auto& [name, old_in_1000] :
       {std::pair("100", 1000U), {"99.9", 999U}, {"90", 900U}, {"0", 0U}}) {
    add(std::string("MostlyOld/turns/") + name,
        [share = old_in_1000](benchmark::State& state) { race(state, share); });
  }
});

}  // namespace
}  // namespace bench::old_rows_benchmark

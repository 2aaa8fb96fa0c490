// Lookups in a CSN snapshot. table_benchmark.cc has the cost of taking one.

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <string>
#include <vector>

#include "benchmarks/harness/harness.h"
#include "benchmarks/rivals/paged_log.h"
#include "benchmarks/writers.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/transaction_table.h"

namespace bench::csn_table_benchmark {
namespace {

using Xid = std::uint64_t;

[[gnu::flatten, gnu::noinline]] std::size_t count_if(const auto& rows, auto is_visible) {
  std::size_t count = 0;
  for (const auto row : rows) count += is_visible(row);
  return count;
}

std::size_t count_finished(const auto& rows, const auto& snapshot) {
  return count_if(rows, [&](Xid xid) { return snapshot.had_finished(xid); });
}

constexpr std::uint32_t kCommits = 1'000'000;
constexpr std::uint32_t kLate = 950'000;  // No row has it.

// Xids 2 and up commit, beside no old transaction, beside xid 1, or beside that and a late one. An
// old snapshot goes with them.
template <class Table>
class AfterAMillion {
 public:
  explicit AfterAMillion(int old) {
    require(table_.begin() == 1, "wrong xid");
    old > 0 ? void(old_ = reader_.snapshot()) : void(table_.finish(1));
    for (std::uint32_t i = 0; i < kCommits; ++i) {
      const Xid xid = table_.begin().value();
      if (old < 2 || xid != kLate) table_.finish(xid);
    }
  }

  // Takes a snapshot if it is the first scan, and uses that again if it is the second.
  void scan(const std::vector<std::uint32_t>& rows, bool is_first) {
    if (is_first) {
      table_.finish(table_.begin().value());
      fresh_ = reader_.snapshot();
    }
    require(count_finished(rows, *fresh_) == rows.size(), "a row is invisible");
  }

 private:
  Table table_;
  typename Table::Reader reader_ = table_.open_reader().value();
  typename Table::PinnedSnapshot old_, fresh_;
};

const std::vector<std::uint32_t>& old_rows() {
  static const std::vector<std::uint32_t> rows = [] {
    Random random(1);
    std::vector<std::uint32_t> xids(50'000'000);
    for (std::uint32_t& xid : xids) xid = 2 + random.below(kCommits);
    std::ranges::replace(xids, kLate, 2U);
    return xids;
  }();
  return rows;
}

void scan_old_rows(benchmark::State& state, int old, bool is_first) {
  const std::vector<std::uint32_t>& rows = old_rows();
  AfterAMillion<mvcckit::TransactionTable<>> nothing_old(0), bitmap(old);
  AfterAMillion<mvcckit::CsnTable<>> csn(old);
  const auto turn = [&](const char* name, auto& table) {
    if (!is_first) table.scan(rows, true);
    return Turn{name, [&] { table.scan(rows, is_first); }};
  };
  take_turns(state, "OldRows", std::ssize(rows),
             {turn("nothing_old", nothing_old), turn("bitmap", bitmap), turn("csn", csn)});
}

// Only the first thousandth of the rows, or the run would take minutes.
void scan_paged_log(benchmark::State& state) {
  rivals::PagedCsnLog log(kCommits + 2, 128);
  for (std::uint32_t xid = 2; xid < kCommits + 2; ++xid) log.set(xid, xid);
  const auto rows = std::span(old_rows()).first(old_rows().size() / 1000);
  for (auto _ : state) {
    require(
        count_if(rows, [&](std::uint32_t xid) { return log.csn_of(xid) == xid; }) == rows.size(),
        "wrong CSN");
  }
  state.SetItemsProcessed(state.iterations() * std::ssize(rows));
}

// Rows that the last 4,096 transactions wrote, of which up to 1,000 still run.
template <class Table>
struct Recent {
  Recent() {
    Random random(1);
    run_writers(table, 100'000, random);
    snapshot = reader.snapshot();
    for (Xid& xid : rows) xid = table.next_xid() - 1 - random.below(4096);
  }

  std::size_t count_in_batch() const {
    std::array<std::uint64_t, kRows / 64> mask{};
    snapshot->had_finished(rows, mask);
    return count_if(mask,
                    [](std::uint64_t bits) { return static_cast<unsigned>(std::popcount(bits)); });
  }

  static constexpr std::size_t kRows = 65536;
  Table table;
  typename Table::Reader reader = table.open_reader().value();
  typename Table::PinnedSnapshot snapshot;
  std::vector<Xid> rows = std::vector<Xid>(kRows);
};

void look_up_recent(benchmark::State& state) {
  const Recent<mvcckit::TransactionTable<>> bitmap;
  const Recent<mvcckit::CsnTable<>> csn;
  std::vector<mvcckit::Csn> stamps;
  for (const Xid xid : csn.rows) stamps.push_back(csn.table.csn_of(xid));
  const auto includes = [&snapshot = *csn.snapshot](mvcckit::Csn stamp) {
    return snapshot.includes(stamp);
  };
  const auto check = [expected = bitmap.count_in_batch()](std::size_t count) {
    require(count == expected, "the tables differ");
  };
  take_turns(state, "RecentRows", std::ssize(stamps),
             {{"bitmap", [&] { check(count_finished(bitmap.rows, *bitmap.snapshot)); }},
              {"csn", [&] { check(count_finished(csn.rows, *csn.snapshot)); }},
              {"csn_batch", [&] { check(csn.count_in_batch()); }},
              {"csn_stamped", [&] { check(count_if(stamps, includes)); }}});
}

const bool registered = at_start([] {
  add("OldRows/turns/one_old/first",
      [](benchmark::State& state) { scan_old_rows(state, 1, true); });
  add("OldRows/turns/one_old/second",
      [](benchmark::State& state) { scan_old_rows(state, 1, false); });
  add("OldRows/turns/two_old/first",
      [](benchmark::State& state) { scan_old_rows(state, 2, true); });
  add("OldRows/paged_log/one_old/first", scan_paged_log);
  add("RecentRows/turns/1000", look_up_recent);
});

}  // namespace
}  // namespace bench::csn_table_benchmark

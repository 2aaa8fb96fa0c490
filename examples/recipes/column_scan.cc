// Scans a column store a page at a time, and asks the snapshot about a whole page in one call.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "examples/tutorial/check.h"
#include "mvcckit/transaction_table.h"

struct Page {
  static constexpr std::size_t kRows = 256;

  std::array<std::uint64_t, kRows> xids;  // Of each row's creator.
  std::array<int, kRows> values;
  std::uint64_t least_xid;
  std::uint64_t greatest_xid;
};

int sum_visible(const Page& page, const mvcckit::SnapshotView auto& snapshot) {
  std::array<std::uint64_t, Page::kRows / 64> mask{};
  switch (snapshot.had_finished_between(page.least_xid, page.greatest_xid)) {
    case mvcckit::Verdict::kNone:
      return 0;
    case mvcckit::Verdict::kAll:
      mask.fill(~std::uint64_t{0});
      break;
    case mvcckit::Verdict::kAskEach:
      snapshot.had_finished(page.xids, mask);
  }
  int sum = 0;
  for (std::size_t row = 0; row < Page::kRows; ++row) {
    if (mask[row / 64] >> row % 64 & 1) sum += page.values[row];
  }
  return sum;
}

int main() {
  mvcckit::TransactionTable<> table;
  auto reader = table.open_reader().value();
  Page page{};
  std::ranges::generate(page.xids, [&] { return table.begin().value(); });
  page.values.fill(1);
  page.least_xid = page.xids.front();
  page.greatest_xid = page.xids.back();

  for (std::size_t row = 0; row < Page::kRows; ++row) {
    CHECK(sum_visible(page, *reader.snapshot()) == static_cast<int>(row));
    table.finish(page.xids[row * 7 % Page::kRows]);
  }
  CHECK(sum_visible(page, *reader.snapshot()) == 256);
}

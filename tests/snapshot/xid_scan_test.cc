#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "mvcckit/internal/snapshot/simd.h"
#include "tests/support/support.h"

namespace mvcckit::xid_scan_test {
namespace {

MVCCKIT_TYPED_SUITE(ScanTest, XidTypes);

TYPED_TEST(ScanTest, GivesTheScalarAnswerAtEveryLengthBesideGuardPages) {
  using Xid = TypeParam;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* const pages = mmap(nullptr, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
  ASSERT_NE(pages, MAP_FAILED);
  const std::size_t count = page / sizeof(Xid);
  const std::span<Xid> all(static_cast<Xid*>(pages) + count, count);
  ASSERT_EQ(mprotect(all.data(), page, PROT_READ | PROT_WRITE), 0);
  std::iota(all.begin(), all.end(), Xid{1});

  for (std::size_t length = 0; length <= 70; ++length) {
    for (const std::span<const Xid> xids : {all.first(length), all.last(length)}) {
      for (Xid xid = 0; xid <= all.size() + 1; ++xid) {
        ASSERT_EQ(internal::scan(xids, xid), std::ranges::count(xids, xid) == 1)
            << "xid " << xid << " among " << length;
      }
    }
  }
  munmap(pages, 3 * page);
}

TEST(Scan, NeedsBothHalvesOfOneXidToMatch) {
  const auto join = [](std::uint64_t high, std::uint64_t low) { return high << 32 | low; };
  for (std::size_t length = 1; length <= 12; ++length) {
    std::vector<std::uint64_t> xids(length);
    for (std::size_t i = 0; i < length; ++i) xids[i] = i % 2 == 0 ? join(1, 9) : join(9, 2);
    EXPECT_FALSE(internal::scan<std::uint64_t>(xids, join(1, 2)));
    EXPECT_FALSE(internal::scan<std::uint64_t>(xids, join(9, 9)));
    EXPECT_FALSE(internal::scan<std::uint64_t>(xids, join(2, 1)));
    EXPECT_TRUE(internal::scan<std::uint64_t>(xids, join(1, 9)));
  }
}

}  // namespace
}  // namespace mvcckit::xid_scan_test

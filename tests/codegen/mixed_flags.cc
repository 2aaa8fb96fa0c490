// Compiled twice, with and without AVX2, and linked into one program for a CPU without AVX.

#include <cstdint>
#include <vector>

#include "mvcckit/snapshot.h"

namespace {

bool finds_the_first(const mvcckit::Snapshot<>& snapshot, std::span<const std::uint64_t> xids) {
  std::uint64_t mask = 1;
  snapshot.had_finished(xids.first(1), {&mask, 1});
  return mask == 0 && !snapshot.had_finished(xids[0]);
}

}  // namespace

#ifdef __AVX2__
// Never called. It only offers the linker its copies of the lookups.
auto* wide_lookups = finds_the_first;
#else
int main() {
  std::vector<std::uint64_t> xids;
  mvcckit::Snapshot<> snapshot;
  while (xids.size() < 20) xids.push_back(xids.size() << 30);
  snapshot.assign(0, std::uint64_t{1} << 40, xids);
  return finds_the_first(snapshot, xids) ? 0 : 1;
}
#endif

// Asks whether rows' xids are among the running ones, one at a time and as a batch.

#include "mvcckit/xid_set.h"

#include <array>
#include <cstdint>
#include <vector>

#include "examples/tutorial/check.h"

int main() {
  const std::vector<std::uint64_t> xids = {900'007, 900'002, 15};
  mvcckit::XidSet<> running;
  running.assign(xids);  // In any order.
  CHECK(running.contains(15) && !running.contains(900'003));

  const std::array<std::uint64_t, 3> column = {900'002, 900'003, 15};
  std::array<std::uint64_t, 1> mask{};  // One bit for each row.
  running.contains(column, mask);
  CHECK(mask[0] == 0b101);
}

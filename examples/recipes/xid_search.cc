// Replaces only the search of an engine's own list of running xids.

#include <cstdint>
#include <vector>

#include "examples/tutorial/check.h"
#include "mvcckit/snapshot.h"

struct MySnapshot {
  std::uint32_t xmin;
  std::uint32_t xmax;
  std::vector<std::uint32_t> running;
  mvcckit::Snapshot<std::uint32_t> index = {};  // New.

  // Call it wherever the engine has just filled the other fields.
  void build_index() { index.assign(xmin, xmax, running); }

  bool was_running(std::uint32_t xid) const { return !index.had_finished(xid); }
};

int main() {
  MySnapshot snapshot{4'294'967'290, 5, {3, 4'294'967'290}};  // The xids have wrapped.
  snapshot.build_index();
  CHECK(snapshot.was_running(4'294'967'290) && snapshot.was_running(3) && snapshot.was_running(5));
  CHECK(!snapshot.was_running(4'294'967'289) && !snapshot.was_running(4));
}

// Work beside the transactions: background xids and snapshots, and reads under a
// read pin. The rows are nobody's own data, so a cleaner may take them from background work.

#ifndef MVCCKIT_TESTS_SIMULATION_BACKGROUND_H_
#define MVCCKIT_TESTS_SIMULATION_BACKGROUND_H_

#include <algorithm>

#include "tests/simulation/node.h"

namespace simulation {

template <class Table>
void run_background_xid(Node<Table>& node) {
  const auto xid = node.table.begin_background();
  if (!xid) return;
  sleep(below(node.mix.duration / 2));
  require(node.horizons.full <= *xid, "the full horizon has passed a background xid");
  if (node.horizons.main > *xid + 1) count("background xid passed");
  node.table.finish_aborted(*xid);
}

template <class Table>
void hold_background_snapshot(Node<Table>& node) {
  auto reader = node.table.open_background_reader();
  if (!reader) return;
  reader->reserve();
  const auto snapshot = risking_memory([&] { return reader->snapshot(); });  // It needs none.
  const View view = view_of(snapshot.for_own_data());
  node.views.add(view);
  sleep(below(node.mix.duration / 4));
  require(node.horizons.full <= snapshot.for_own_data().xmin(),
          "the full horizon has passed a background snapshot");
  if (node.horizons.main > view.xmax) count("background snapshot passed");
}

template <class Table>
void read_under_a_pin(Node<Table>& node, mvcckit::Owner owner) {
  auto pin = node.table.open_read_pin(owner);
  if (!pin || node.may_be_harmed) return;
  pin->hold();
  const Key key = node.any_key();
  if (node.rows[key].empty()) return;
  const Version newest = node.rows[key].back();
  if (newest.is_delete || std::ranges::count(node.model.history(key), newest) == 0) return;
  sleep(below(2 * node.mix.pause));
  require(std::ranges::count(node.rows[key], newest) != 0, "a version is gone under a read pin");
  if (node.rows[key].back() != newest) count("replaced under a read pin");
}

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_BACKGROUND_H_

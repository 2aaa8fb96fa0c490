// A thread that drops the versions which a census or the horizon lets go, and sweeps aborted ones.

#ifndef MVCCKIT_TESTS_SIMULATION_CLEANER_H_
#define MVCCKIT_TESTS_SIMULATION_CLEANER_H_

#include <algorithm>
#include <cinttypes>
#include <mutex>
#include <new>
#include <vector>

#include "mvcckit/census.h"
#include "tests/simulation/node.h"

namespace simulation {

template <class Table>
class Cleaner {
 public:
  explicit Cleaner(Node<Table>& node) : node_(node) {}

  // Only one of a node's cleaners sweeps.
  void run(bool sweeps) {
    while (!node_.database.is_closing) {
      sleep(below(node_.mix.pause));
      if (node_.replays_clean_up()) continue;
      try {
        sweeps&& one_in(3) ? sweep() : round();
      } catch (const std::bad_alloc&) {
        count("failed allocation");
      }
    }
  }

  void round() {
    const Time began = now();
    const bool logs = node_.mix.has_log && node_.mix.replays_clean_up;
    mvcckit::Census& census = *any_of(censuses_);
    if (node_.mix.takes_census && !(node_.mix.has_background && one_in(2))) {
      risking_memory([&] { census.take(node_.manager); });
    } else if (node_.mix.has_background) {
      const mvcckit::Horizons horizons = node_.table.advance_horizons();
      node_.horizons = {std::max(node_.horizons.full, horizons.full),
                        std::max(node_.horizons.main, horizons.main)};
      census = mvcckit::Census(horizons.main);
    } else {
      census = mvcckit::Census(node_.table.advance_horizon());
    }
    trace("has a census with the horizon %" PRIu64, census.horizon());
    node_.database.first_horizon = std::max(node_.database.first_horizon, census.intact_from());
    if (one_in(8)) sleep(below(node_.mix.pause));  // Its answers stay right.

    for (Key key = 0; key < node_.mix.keys; ++key) {
      const std::lock_guard guard(node_.clean_up_latch);
      const auto describe = [&](const Version& version) {
        return mvcckit::RowVersion{version.xid, version.is_delete,
                                   node_.marks.aborted(version.xid)};
      };
      census.decide(Chain(node_.rows[key]), describe, [&](const Version& version, bool stays) {
        if (stays) return;
        trace("drops version %" PRIu64, version.id);
        if (version.is_delete) count("delete dropped");
        if (version.xid >= census.horizon()) count("version dropped above the horizon");
        std::erase(node_.rows[key], version);
        if (!logs) return;
        node_.database.append({.kind = Record::kCleanUp,
                               .versions = {version},
                               .bound = census.drops_below(),
                               .round_began = began});
      });
    }
  }

  void sweep() {
    count("sweep");
    const auto remove = [&] {
      const Mode mode(Mode::kShortOfMemory, false);
      for (Key key = 0; key < node_.mix.keys; ++key) {
        const std::lock_guard guard(node_.clean_up_latch);
        for (const Version& version : Chain(node_.rows[key])) {
          if (node_.marks.aborted(version.xid)) std::erase(node_.rows[key], version);
        }
      }
    };
    risking_memory([&] { node_.manager.sweep(remove); });
  }

 private:
  Node<Table>& node_;
  std::vector<mvcckit::Census> censuses_{one_of({1, 1, 8})};  // Some remember older rounds.
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_CLEANER_H_

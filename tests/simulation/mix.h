// The features and capacities of one run. Each seed leaves many features out, because a fault often
// needs one thing to happen again and again while another does not.

#ifndef MVCCKIT_TESTS_SIMULATION_MIX_H_
#define MVCCKIT_TESTS_SIMULATION_MIX_H_

#include <cstddef>
#include <cstdint>

#include "mvcckit/predicate_lock_types.h"
#include "mvcckit/table_options.h"
#include "tests/simulation/world.h"

namespace simulation {

// How often something happens, beside the other weights of its kind.
inline std::size_t weight() { return one_of({0, 0, 1, 4, 16}); }

struct Mix {
  // The load.
  Time duration = one_of({10'000, 40'000, 150'000});
  std::size_t clients = one_of({2, 3, 5, 8});
  int keys = one_of<int>({2, 3, 6, 20});
  std::size_t serializable = one_of({0, 1, 1, 2, 4});  // One transaction in this many.
  std::size_t read_committed = one_of({0, 1, 3});      // One in this many of the others.
  std::size_t deletes = one_of({0, 2, 6});
  std::size_t without_page = one_of({1, 1, 3, 0});
  std::size_t aborts = one_of({2, 5, 20});
  std::size_t prepares = one_of({0, 2, 8});
  std::size_t waits = one_of({0, 1, 2});  // One declined write in this many.
  std::size_t undoes_steps = one_of({0, 1, 2});
  std::size_t reconnections = one_of({4, 40});
  std::size_t with_cursors = one_of({1, 2, 4});  // One connection in this many.
  std::size_t most_handles = one_of({1, 3, 5, 8, 40});
  bool holds_a_window = one_in(2);  // A connection always lets go of its oldest snapshot first.
  Time pause = one_of({100, 1000, 8000});  // The longest wait of a background thread.

  // The engine.
  bool has_log = !one_in(3);
  bool has_replica = has_log && !one_in(3);
  bool replays_clean_up = one_in(2);  // Otherwise a replica cleans up for itself.
  bool has_feedback = one_in(2);
  bool leaves_aborts = one_in(2);      // In place, with marks in a commit log.
  bool carries_snapshots = one_in(2);  // Across restarts, and to new replicas.
  bool takes_census = !one_in(4);
  // A cleaner then uses the main horizon, which is not for replicas to replay.
  bool has_background = !(has_replica && replays_clean_up) && one_in(takes_census ? 5 : 2);
  std::size_t cleaners = one_of({1, 1, 2});
  std::uint64_t lsn_stride = one_of<std::uint64_t>({1, 1000, std::uint64_t{1} << 33});

  // Bad luck, each as one time in this many.
  std::size_t kills = one_of({0, 2, 8});
  std::size_t terminations = one_of({0, 0, 1, 8});
  std::size_t crashes = one_of({0, 3, 12});
  std::size_t lost_replicas = one_of({1, 4, 20});
  std::size_t failed_flushes = has_log ? one_of({0, 0, 40}) : 0;
  std::size_t dropped_records = one_of({0, 0, 8});
  std::size_t repeated_records = one_of({0, 4});

  // Capacities.
  mvcckit::TableOptions table{
      .max_readers = 2 * clients + one_of({2, 4, 12}),
      .max_running = one_of({2, 4, 8, 16, 64}),
      .first_xid = one_of<std::uint64_t>({0, 1, 60, (1ULL << 32) - 20, (1ULL << 44) - 20}),
      .csn_slots = one_of({0, 1, 3}),
      .last_csn = mvcckit::Csn{},
      .csn_history = one_of({4, 64}),
      .max_prepared = one_of({2, 64})};
  mvcckit::PredicateLockOptions locks{.max_holders = 4 * clients + 8,
                                      .max_tuples_per_page = one_of({0, 1, 4}),
                                      .max_locks_per_relation = one_of({1, 3, 256}),
                                      .memory_budget = one_of({0, 0, 10 << 10, 80 << 10})};
  std::uint64_t commit_log_capacity = leaves_aborts ? one_of<std::uint64_t>({1, 512}) : 8192;
  std::size_t queue_capacity = one_of({2, 4, 64});
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_MIX_H_

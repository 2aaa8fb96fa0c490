// What the simulation is meant to reach. A long run that never meets one of these has failed.

#ifndef MVCCKIT_TESTS_SIMULATION_EVENTS_H_
#define MVCCKIT_TESTS_SIMULATION_EVENTS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace simulation {

inline constexpr auto kEvents = std::to_array<std::string_view>({
    "read",
    "read from a cache",
    "read beside its own write",
    "stamp",
    "commit",
    "serializable commit",
    "write conflict",
    "wait for a commit",
    "wait for an abort",
    "wait in doubt",
    "deadlock",
    "repeated write",
    "failed write at a commit",
    "terminated while idle",
    "terminated in a statement",
    "refusal by SSI",
    "refusal on a follower",
    "safe snapshot",
    "transaction on an export",
    "rollback to a savepoint",
    "rollback within an xid",
    "released savepoint",
    "page split",
    "summarised remnant",
    "full lock table",
    "full table",
    "full queue",
    "full commit log",
    "failed allocation",
    "import",
    "refused import",
    "restore",
    "refused restore",
    "pin",
    "refused pin",
    "expired read",
    "background xid passed",
    "background snapshot passed",
    "replaced under a read pin",
    "version dropped above the horizon",
    "delete dropped",
    "sweep",
    "killed worker",
    "killed monitor",
    "prepared transaction left",
    "prepared transaction of the dead",
    "enqueued transaction left",
    "too many prepared",
    "start from a cut log",
    "withdrawn commit",
    "failed flush",
    "commit in doubt",
    "restart",
    "failover",
    "recovered transaction",
    "repeated record",
    "missed commit noticed",
    "full follower",
    "harmed reader",
    "clean-up under feedback",
});

using EventCounts = std::array<std::uint64_t, kEvents.size()>;

// In memory that the runs share.
inline EventCounts* event_counts = nullptr;

// A name that is not in kEvents does not compile.
struct Event {
  consteval Event(const char* name)
      : index(static_cast<std::size_t>(std::ranges::find(kEvents, name) - kEvents.begin())) {
    static_cast<void>(kEvents.at(index));
  }

  std::size_t index;
};

inline void count(Event event) { ++(*event_counts)[event.index]; }

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_EVENTS_H_

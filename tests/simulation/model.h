// The judge: a plain record of every transaction and version, which forgets nothing.
//
// It knows nothing of the library. Its checks fail the run, and take no step.

#ifndef MVCCKIT_TESTS_SIMULATION_MODEL_H_
#define MVCCKIT_TESTS_SIMULATION_MODEL_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/simulation/world.h"

namespace simulation {

using Xid = std::uint64_t;
using Xids = std::vector<Xid>;
using Key = int;

inline constexpr Time kNever = std::numeric_limits<Time>::max();

struct Version {
  bool operator==(const Version&) const = default;

  std::uint64_t id;  // No two versions have the same.
  Key key;
  Xid xid;
  std::uint32_t step;
  bool is_delete;
};

using Chain = std::vector<Version>;  // Oldest first.
using Rows = std::map<Key, Chain>;

// The id of the version that a read returns, or zero if there is no row.
using Answer = std::uint64_t;

inline Answer answer_of(const Version& version) { return version.is_delete ? 0 : version.id; }

// A snapshot's answers, as they were when it was taken.
struct View {
  bool operator==(const View&) const = default;
  bool has(Xid xid) const { return xid < xmax && !std::ranges::binary_search(running, xid); }
  std::uint64_t finished() const { return xmax - running.size(); }

  Xid xmax = 0;
  Xids running;
};

View view_of(const auto& snapshot) {
  const Mode mode(Mode::kUndisturbed, true);
  return {snapshot.xmax(), snapshot.running()};
}

// The views that one table has given, each of which must be nested with all the others.
class Views {
 public:
  void add(const View& view);

 private:
  std::map<std::uint64_t, View> by_finished_;
};

// What the model knows of one transaction.
struct Story {
  bool has_committed() const { return order != 0; }

  bool is_serializable = false;
  Xids xids = {};  // Without those that have been undone, and so for the writes.
  Chain writes = {};
  std::vector<std::pair<Key, std::uint64_t>> reads = {};  // As in History.
  std::string prepared_record = {};                       // Set once it has been stored.
  bool is_aborting = false;  // It is prepared, and a follower may know of the abort first.

  std::uint32_t statement = 0;  // The step at which its present statement began.
  bool is_terminated = false;

  std::uint64_t order = 0;  // From the moment at which only a crash can stop the commit.
  std::uint64_t lsn = 0;
  Time acknowledged_at = kNever;
};

class Model {
 public:
  Story& begin(bool is_serializable) { return stories_.emplace_back(Story{is_serializable}); }
  void add_xid(Story& story, Xid xid);
  Version write(Story& story, Key key, Xid xid, std::uint32_t step, bool is_delete);
  void undo(Xid xid, std::uint32_t step = 0);  // Zero is for the whole xid.
  void commit(Story& story, std::uint64_t lsn);

  // For a crash: takes back the commits whose records are lost.
  void lose_commits_after(std::uint64_t lsn);

  // For a restart: undoes every xid that has not committed and is not in doubt.
  void restart(const Xids& in_doubt);

  Story* story_of(Xid xid) const;  // Null if the xid has been undone, or has never written.
  Xid next_xid() const { return next_xid_; }
  std::vector<Story*> prepared();
  const Chain& history(Key key) { return history_[key]; }

  // `view` was asked for at `asked_at`, which is zero on a follower.
  void check_snapshot(const View& view, Time asked_at, std::uint64_t durable_lsn) const;

  // `story` is null outside a transaction.
  void check_read(Story* story, const View& view, Key key, Answer answer);

  void check_no_lost_update(const Story& story, const View& view);
  void check_may_undo(Xid xid) const;
  void check_serial_order() const;

 private:
  std::deque<Story> stories_;
  std::map<Xid, Story*> xids_;
  Rows history_;  // The committed versions.
  std::uint64_t versions_ = 0;
  std::uint64_t commits_ = 0;
  Xid next_xid_ = 0;
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_MODEL_H_

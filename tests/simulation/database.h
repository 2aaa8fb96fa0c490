// What outlasts a crash of the simulated engine: its log and files, and the model that judges it.

#ifndef MVCCKIT_TESTS_SIMULATION_DATABASE_H_
#define MVCCKIT_TESTS_SIMULATION_DATABASE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "mvcckit/log_checkpoint.h"
#include "mvcckit/lsn.h"
#include "tests/simulation/mix.h"
#include "tests/simulation/model.h"

namespace simulation {

struct Record {
  enum Kind {
    kReserved,    // For the commit of `story`. The log cannot be flushed past it.
    kVoid,        // It was reserved, and has been given up.
    kCommit,      // `xids`, and the `versions` that they wrote.
    kPrepare,     // The same, and the `prepared_record`.
    kAbort,       // The `xids` of a prepared transaction.
    kCheckpoint,  // A `checkpoint`.
    kCleanUp,     // The `versions` that a round has dropped, whose replacers are below `bound`.
  };

  Kind kind;
  Xids xids = {};
  Chain versions = {};
  std::string prepared_record = {};
  mvcckit::LogCheckpoint checkpoint = {};
  Xid bound = 0;
  Time round_began = 0;
  const Story* story = nullptr;
};

// A snapshot's text, for an import or a restore.
struct SnapshotText {
  std::string text;
  View view;
};

// The rows at a checkpoint, from which a follower starts.
struct Image {
  mvcckit::LogCheckpoint checkpoint = {};
  Rows rows = {};
  std::size_t records_before = 0;
  mvcckit::Lsn replay_from{};
  std::vector<SnapshotText> sequels = {};  // Later snapshots that such a follower may restore.
};

struct Database {
  // The LSN of the log's first `records`.
  mvcckit::Lsn lsn_after(std::size_t records) const {
    return mvcckit::Lsn{records * mix.lsn_stride};
  }

  // Returns the new length of the log.
  std::size_t append(Record record) {
    log.push_back(std::move(record));
    return log.size();
  }

  Mix mix;
  Model model;
  bool is_closing = false;  // There is no more bad luck, and every thread ends its work.

  std::deque<Record> log;
  std::size_t durable = 0;  // Records.
  bool has_failed = false;  // A flush has, and so the primary must restart.

  Image image;
  std::vector<SnapshotText> stored;
  Xid first_horizon = 0;
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_DATABASE_H_

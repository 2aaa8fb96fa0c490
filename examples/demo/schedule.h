// Replays a schedule recorded from PostgreSQL on a transaction table, and compares the answers.
// tests/data/README.md has the format.

#ifndef MVCCKIT_EXAMPLES_DEMO_SCHEDULE_H_
#define MVCCKIT_EXAMPLES_DEMO_SCHEDULE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <istream>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "mvcckit/snapshot_text.h"
#include "mvcckit/transaction_table.h"

namespace demo {

struct Score {
  void count(bool match) {
    ++asked;
    matched += match ? 1 : 0;
  }

  std::size_t asked = 0;
  std::size_t matched = 0;
};

struct ReplayResult {
  bool ok() const {
    return error.empty() && rows.asked > 0 && rows.matched == rows.asked &&
           snapshots.matched == snapshots.asked;
  }

  Score rows;
  Score snapshots;
  std::string error;  // The line that stopped the replay, if any.
};

template <class Table>
class ScheduleReplay {
 public:
  ReplayResult run(std::istream& schedule) {
    std::string line;
    for (int number = 1; std::getline(schedule, line); ++number) {
      std::istringstream words(line);
      std::string verb;
      if (!(words >> verb) || verb[0] == '#') continue;
      if (const char* error = step(verb, words)) {
        result_.error = "line " + std::to_string(number) + ": " + error + ": " + line;
        break;
      }
    }
    return result_;
  }

 private:
  using Xid = std::uint64_t;

  struct Session {
    typename Table::Reader reader;
    typename Table::PinnedSnapshot snapshot;
  };

  // Each of these returns what is wrong with the line, or null.
  const char* step(const std::string& verb, std::istream& words) {
    std::uint64_t subject = 0;
    if (!(words >> subject)) return "expected a number";
    if (!table_) table_.emplace(mvcckit::TableOptions{.first_xid = subject});
    if (verb == "begin") return begin(subject, subject);
    if (verb == "snapshot") return take_snapshot(subject, words);
    if (verb == "check" || verb == "release") {
      const auto session = sessions_.find(subject);
      if (session == sessions_.end() || !session->second.snapshot) return "no such snapshot";
      if (verb == "check") return check(*session->second.snapshot, words);
      session->second.snapshot.reset();
      return nullptr;
    }

    if (!running_.contains(subject)) return "no such transaction";
    if (verb == "prepare") return nullptr;  // An xid belongs to no connection anyway.
    if (verb == "commit" || verb == "abort") return finish(subject, subject, verb == "commit");
    Xid subxid = 0;
    if (verb != "sub" && verb != "undo") return "unknown event";
    if (!(words >> subxid)) return "expected a subxid";
    return verb == "sub" ? begin(subject, subxid) : finish(subject, subxid, false);
  }

  const char* begin(Xid top, Xid xid) {
    if (table_->begin() != xid) return "the table handed out another xid";
    running_[top].push_back(xid);
    if (xid == top) top_level_.insert(xid);
    return nullptr;
  }

  // Finishes `from` and the transaction's later subxids.
  const char* finish(Xid top, Xid from, bool commit) {
    std::vector<Xid>& xids = running_[top];
    const auto first = std::find(xids.begin(), xids.end(), from);
    if (first == xids.end()) return "no such subtransaction";
    if (commit) committed_.insert(first, xids.end());
    table_->finish({first, xids.end()});
    xids.erase(first, xids.end());
    if (xids.empty()) running_.erase(top);
    return nullptr;
  }

  const char* take_snapshot(std::uint64_t name, std::istream& words) {
    std::string text;
    words >> text;
    const auto theirs = mvcckit::parse_snapshot(text);
    if (!theirs) return "expected xmin:xmax:xip,...";
    if (!sessions_.contains(name)) {
      auto reader = table_->open_reader();
      if (!reader) return "too many readers";
      sessions_.emplace(name, Session{std::move(*reader), {}});
    }
    Session& session = sessions_.at(name);
    session.snapshot = session.reader.snapshot();

    const auto& ours = *session.snapshot;
    std::vector<Xid> listed = ours.running();
    std::erase_if(listed, [this](Xid xid) { return !top_level_.contains(xid); });
    result_.snapshots.count(ours.xmin() == theirs->xmin() && ours.xmax() == theirs->xmax() &&
                            listed == theirs->running());
    return nullptr;
  }

  const char* check(const auto& snapshot, std::istream& words) {
    for (char sign = 0; words >> sign;) {
      Xid xid = 0;
      if ((sign != '+' && sign != '-') || !(words >> xid)) return "expected +XID or -XID";
      const bool visible = snapshot.had_finished(xid) && committed_.contains(xid);
      result_.rows.count(visible == (sign == '+'));
    }
    return nullptr;
  }

  std::optional<Table> table_;  // Starts at the schedule's first xid.
  std::map<std::uint64_t, Session> sessions_;
  std::map<Xid, std::vector<Xid>> running_;  // From an xid to itself and its live subxids.
  std::set<Xid> top_level_;
  std::set<Xid> committed_;
  ReplayResult result_;
};

}  // namespace demo

#endif  // MVCCKIT_EXAMPLES_DEMO_SCHEDULE_H_

// Applies the log to a follower, over a network that may drop and repeat records.
//
// Each record can be applied again, so a thread may die here and another take over.

#ifndef MVCCKIT_TESTS_SIMULATION_REPLAY_H_
#define MVCCKIT_TESTS_SIMULATION_REPLAY_H_

#include <algorithm>
#include <cinttypes>
#include <cstddef>
#include <optional>
#include <set>
#include <vector>

#include "mvcckit/diagnosis.h"
#include "mvcckit/follower.h"
#include "tests/simulation/node.h"

namespace simulation {

template <class Table>
class Replay {
 public:
  Replay(Node<Table>& node, const Image& image)
      : node_(node),
        start_(image.checkpoint),
        first_clean_up_(image.records_before),
        next_(static_cast<std::size_t>(std::uint64_t(image.replay_from) / node.mix.lsn_stride)) {
    if (next_ != 0) count("start from a cut log");
  }

  bool is_full() const { return is_full_; }
  bool has_gap() const { return missed_.has_value(); }
  bool has_given_up() const { return is_full_ || has_noticed_gap_; }
  bool is_done() const { return has_given_up() || next_ == database_.durable; }

  // The primary has held a pin for this follower since then.
  Time feedback_since = kNever;

  // Applies the next durable record. `drop()` is called before a commit is lost.
  void apply_next(std::size_t drops, const auto& drop) {
    const Record& record = database_.log[next_];
    const bool is_old = record.kind != Record::kCommit || !is_new(next_);
    if (!is_old && !has_gap() && one_in(drops)) {
      trace("misses record %zu", next_);
      missed_ = next_;
      drop();
    } else {
      apply(next_);
    }
    if (!has_given_up()) ++next_;
    if (!is_old && one_in(2)) sleep(below(node_.mix.pause));
    if (!is_done() && !has_gap() && one_in(node_.mix.repeated_records)) {
      count("repeated record");
      apply(next_ - 1 - below(std::min<std::size_t>(next_, 8)));
    }
  }

  // The xids whose prepare records have had no sequel.
  Xids in_doubt() const {
    Xids xids;
    std::ranges::copy_if(prepared_, std::back_inserter(xids),
                         [&](Xid xid) { return node_.table.is_running(xid); });
    return xids;
  }

  void promote() {
    node_.is_replaying = false;
    std::vector<std::string> expected;
    for (const Story* const story : node_.model.prepared())
      expected.push_back(story->prepared_record);
    require(std::ranges::is_permutation(node_.manager.promote(undoer()), expected),
            "a promotion keeps the wrong transactions");
  }

 private:
  bool is_new(std::size_t index) const {
    return database_.lsn_after(index + 1) > follower_.last_lsn();
  }

  auto undoer() {
    return [this](Xid xid) {
      node_.model.check_may_undo(xid);
      if (!node_.mix.leaves_aborts) node_.remove(xid);
    };
  }

  // False if the table is too small. It is a fault if a good record is called bad.
  bool succeeds(const mvcckit::Result<>& result) {
    if (result) return true;
    require(result.error().code == mvcckit::Error::kFull, result.error().message.c_str());
    count("full follower");
    is_full_ = true;
    return false;
  }

  void apply(std::size_t index) {
    const Record& record = database_.log[index];
    if (record.kind == Record::kCheckpoint) return catch_up(record.checkpoint);
    if (record.kind == Record::kCleanUp && index >= first_clean_up_) return clean_up(record);
    if (record.xids.empty() || start_.had_finished(record.xids[0])) return;
    trace("replays record %zu, of kind %d for xid %" PRIu64, index, record.kind, record.xids[0]);
    if (record.kind == Record::kCommit) {
      const mvcckit::Lsn lsn = database_.lsn_after(index + 1);
      if (!is_new(index)) {
        return require(!follower_.commit(record.xids, lsn), "a commit is replayed twice");
      }
      if (install(record)) succeeds(follower_.commit(record.xids, lsn));
    } else if (record.kind == Record::kAbort) {
      std::ranges::for_each(record.xids, undoer());
      succeeds(follower_.abort(record.xids));
    } else if (index == next_ && install(record) &&
               succeeds(follower_.prepare(record.prepared_record))) {
      prepared_.insert(record.xids.begin(), record.xids.end());
    }
  }

  bool install(const Record& record) {
    for (const Xid xid : record.xids) {
      if (!succeeds(follower_.appear(xid))) return false;
    }
    for (const Version& version : record.versions) {
      Chain& chain = node_.rows[version.key];
      if (std::ranges::count(chain, version) == 0) chain.push_back(version);
      cache_.changed(version.key);
    }
    return true;
  }

  void catch_up(const mvcckit::LogCheckpoint& checkpoint) {
    trace("catches up with LSN %" PRIu64 " and xid %" PRIu64, std::uint64_t(checkpoint.last_lsn),
          checkpoint.next_xid);
    const mvcckit::Result<> result = follower_.catch_up(checkpoint, undoer());
    if (!has_gap() || checkpoint.last_lsn < database_.lsn_after(*missed_ + 1)) {
      return void(succeeds(result));
    }
    const Xid xid = database_.log[*missed_].xids[0];
    require(xid >= node_.table.next_xid() || node_.table.is_running(xid),
            "a follower has aborted a commit that it missed");
    // Only a checkpoint that comes late may be too old to check.
    require(result ? checkpoint.last_lsn < follower_.last_lsn()
                   : result.error().code == mvcckit::Error::kBadRecord || !succeeds(result),
            "a follower has not noticed that it missed a commit");
    if (!result) count("missed commit noticed");
    has_noticed_gap_ = !result;
  }

  void clean_up(const Record& record) {
    if (has_gap()) return;
    const bool has_feedback = record.round_began > feedback_since;
    if (has_feedback) count("clean-up under feedback");
    wait_until([&] {
      const std::vector<mvcckit::ReaderId> harmed = follower_.readers_harmed_by(record.bound);
      require(harmed.empty() || !has_feedback, "a reader is called harmed in spite of feedback");
      for (const mvcckit::ReaderId id : harmed) cancel(id);
      return harmed.empty();
    });
    for (const Version& version : record.versions) {
      trace("drops version %" PRIu64 " below %" PRIu64, version.id, record.bound);
      std::erase(node_.rows[version.key], version);
    }
  }

  void cancel(mvcckit::ReaderId id) {
    count("harmed reader");
    const auto known = std::ranges::find(node_.expirables, id, &Expirable::id);
    if (known != node_.expirables.end()) {
      known->may_have_expired = true;
      return void(node_.table.expire(id));
    }
    for (const mvcckit::ReaderState& reader : state_of(node_.table).readers) {
      if (reader.id == id && reader.owner) node_.cancelled.insert(*reader.owner);
    }
  }

  Node<Table>& node_;
  Database& database_ = node_.database;
  mvcckit::Follower<Table, mvcckit::CommitLog<Policy, Lock>> follower_ = node_.manager.follower();
  Cache cache_{node_.ring};
  mvcckit::LogCheckpoint start_;
  std::size_t first_clean_up_;
  std::size_t next_;
  std::set<Xid> prepared_;
  std::optional<std::size_t> missed_;
  bool is_full_ = false;
  bool has_noticed_gap_ = false;
};

}  // namespace simulation

#endif  // MVCCKIT_TESTS_SIMULATION_REPLAY_H_

// Drives a transaction table for a model, and checks every answer against the table's contracts.
//
// Each tracked xid writes a new version before it finishes, and those that the model's constructor
// begins make an old version obsolete. A snapshot reads the version that it sees and clean-up
// overwrites the old one, so a missing order is a data race.

#ifndef MVCCKIT_TESTS_MODEL_REFEREE_H_
#define MVCCKIT_TESTS_MODEL_REFEREE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "mvcckit/csn_table.h"
#include "mvcckit/snapshot_import.h"
#include "mvcckit/transaction_table.h"
#include "tests/model/checker.h"

namespace model {

using Xid = std::uint64_t;
using Xids = std::vector<Xid>;
using TransactionTable = mvcckit::TransactionTable<Policy, Lock>;
using CsnTable = mvcckit::CsnTable<Policy, Lock>;

struct Thread {
  std::set<Xid> knows_finished;
  Xid horizon = 0;
};

template <class Table>
class Referee : public Execution {
 public:
  void thread(unsigned index) final {
    setting_up_ = false;
    run(threads_[index], index);
  }

  void after() override {
    Thread everyone;
    Reader reader = table_.open_reader().value();
    const Xid xmin = take(everyone, reader)->xmin();
    MODEL_CHECK(table_.advance_horizon() == xmin);
    for (const auto& [xid, csn] : csns_) {
      for (const auto& [seen, finished] : views_)
        MODEL_CHECK(finished.contains(xid) == (csn <= seen));
    }
  }

 protected:
  using Reader = typename decltype(std::declval<Table&>().open_reader())::value_type;

  // A handle that the referee knows to be live.
  class Handle {
   public:
    Handle(Referee& referee, typename Reader::PinnedSnapshot snapshot, std::set<Xid> finished)
        : referee_(referee), snapshot_(std::move(snapshot)), finished_(std::move(finished)) {
      referee_.live_xmins_.insert(snapshot_->xmin());
    }
    ~Handle() {
      referee_.read_rows(*snapshot_, finished_);
      referee_.live_xmins_.extract(snapshot_->xmin());
    }
    const auto* operator->() const { return &*snapshot_; }

   private:
    Referee& referee_;
    typename Reader::PinnedSnapshot snapshot_;
    std::set<Xid> finished_;
  };

  explicit Referee(const mvcckit::TableOptions& options)
      : table_(with_short_history(options)), untracked_xmax_(options.first_xid) {
    for (const Xid xid : options.in_doubt) rows_[xid].has_old_version = true;
  }

  virtual void run(Thread& me, unsigned index) = 0;

  // For a model's constructor: runs untracked transactions until `xid` is next.
  void skip_to(Xid xid, std::size_t at_a_time = 1) {
    while (table_.next_xid() < xid) {
      Xids batch;
      while (batch.size() < at_a_time && table_.next_xid() < xid) batch.push_back(*table_.begin());
      table_.finish(batch);
    }
    untracked_xmax_ = xid;
  }

  // For a model's constructor: makes the next few calls of `finish` draw tickets.
  void crowd() {
    const Xid xid = *table_.begin();
    lose_races(2, [&] { table_.finish(*table_.begin()); }, [&] { table_.finish(xid); });
    untracked_xmax_ = table_.next_xid();
  }

  Xid begin() {
    const auto xid = table_.begin();
    MODEL_CHECK(xid.has_value() && !rows_.contains(*xid));
    rows_[*xid].has_old_version = setting_up_;
    return *xid;
  }

  void finish(Thread& me, const Xids& xids) {
    for (const Xid xid : xids) {
      Row& row = rows_.at(xid);
      row.new_version.write(1);
      row.finishes_after = returned_;
      row.finishes_after.insert(xids.begin(), xids.end());
    }
    if constexpr (std::is_same_v<Table, CsnTable>) {
      const auto csn = static_cast<std::uint64_t>(table_.finish(xids));
      for (const Xid xid : xids) csns_[xid] = csn;
    } else {
      table_.finish(xids);
    }
    returned_.insert(xids.begin(), xids.end());
    me.knows_finished.insert(xids.begin(), xids.end());
  }

  // Begins and finishes `count` times, `at_a_time` xids each.
  void commit(Thread& me, int count, std::size_t at_a_time = 1) {
    for (; count > 0; --count) {
      Xids xids(at_a_time);
      for (Xid& xid : xids) xid = begin();
      finish(me, xids);
    }
  }

  Handle take(Thread& me, Reader& reader) {
    me.knows_finished.insert(returned_.begin(), returned_.end());
    auto snapshot = reader.snapshot();
    std::set<Xid> finished;
    Xid xmax = untracked_xmax_;
    for (const auto& [xid, row] : rows_) {
      if (!snapshot->had_finished(xid)) continue;
      finished.insert(xid);
      xmax = std::max(xmax, xid + 1);
    }
    Xids running;
    for (const auto& [xid, row] : rows_) {
      if (xid < untracked_xmax_ && !finished.contains(xid)) running.push_back(xid);
    }
    // Some of these have no row, because their `begin` has not returned.
    for (Xid xid = untracked_xmax_; xid < xmax; ++xid) {
      if (!finished.contains(xid)) running.push_back(xid);
    }
    MODEL_CHECK(snapshot->xmax() == xmax && snapshot->running() == running);
    MODEL_CHECK(snapshot->xmin() == (running.empty() ? xmax : running[0]));
    MODEL_CHECK(snapshot->xmin() >= highest_horizon_);
    MODEL_CHECK(includes(finished, me.knows_finished));
    for (const Xid xid : finished) MODEL_CHECK(includes(finished, rows_.at(xid).finishes_after));
    for (const auto& [csn, other] : views_) {
      MODEL_CHECK(includes(finished, other) || includes(other, finished));
    }
    views_.emplace_back(xmax - running.size(), me.knows_finished = finished);
    read_rows(*snapshot, finished);
    return {*this, std::move(snapshot), finished};
  }

  // `text` is that of a snapshot that has no tracked xid. None if the import is refused.
  std::optional<Handle> adopt(Reader& reader, const std::string& text) {
    auto snapshot = mvcckit::restore_snapshot(table_, reader, *mvcckit::parse_snapshot(text));
    if (!snapshot) return std::nullopt;
    MODEL_CHECK((*snapshot)->xmin() >= highest_horizon_);
    return std::optional<Handle>(std::in_place, *this, *std::move(snapshot), std::set<Xid>());
  }

  // `xid` may be one that has not begun.
  void ask_if_running(Thread& me, Xid xid) {
    const bool begun = xid < table_.next_xid();
    if (table_.is_running(xid)) {
      MODEL_CHECK(!me.knows_finished.contains(xid));
    } else if (begun) {
      MODEL_CHECK(rows_.contains(xid) && rows_.at(xid).new_version.read() == 1);
      me.knows_finished.insert(xid);
    }
  }

  void clean_up(Thread& me) {
    const Xid horizon = table_.advance_horizon();
    MODEL_CHECK(horizon >= std::exchange(me.horizon, horizon));
    MODEL_CHECK(live_xmins_.empty() || horizon <= *live_xmins_.begin());
    highest_horizon_ = std::max(highest_horizon_, horizon);
    for (auto& [xid, row] : rows_) {
      if (xid >= horizon) break;
      MODEL_CHECK(row.new_version.read() == 1);
      me.knows_finished.insert(xid);
      if (std::exchange(row.has_old_version, false)) row.old_version.write(1);
    }
  }

  Table table_;
  Thread set_up_;

 private:
  struct Row {
    Plain old_version;
    Plain new_version;
    bool has_old_version = false;
    std::set<Xid> finishes_after;  // Its own batch, and every finish that had returned.
  };

  // The checker's atomics are slow to construct.
  static mvcckit::TableOptions with_short_history(mvcckit::TableOptions options) {
    options.csn_history = 4;
    return options;
  }

  static bool includes(const std::set<Xid>& all, const std::set<Xid>& some) {
    return std::ranges::includes(all, some);
  }

  void read_rows(const auto& snapshot, const std::set<Xid>& finished) {
    for (const auto& [xid, row] : rows_) {
      MODEL_CHECK(snapshot.had_finished(xid) == finished.contains(xid));
      if (finished.contains(xid)) {
        MODEL_CHECK(row.new_version.read() == 1);
      } else if (row.has_old_version) {
        MODEL_CHECK(row.old_version.read() == 0);
      }
    }
  }

  bool setting_up_ = true;
  std::array<Thread, 3> threads_;
  std::map<Xid, Row> rows_;
  Xid untracked_xmax_;
  std::set<Xid> returned_;
  std::map<Xid, std::uint64_t> csns_;                           // As `finish` returned them.
  std::vector<std::pair<std::uint64_t, std::set<Xid>>> views_;  // Each with its CSN.
  std::multiset<Xid> live_xmins_;
  Xid highest_horizon_ = 0;
};

}  // namespace model

#endif  // MVCCKIT_TESTS_MODEL_REFEREE_H_

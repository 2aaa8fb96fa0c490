#include "tests/simulation/model.h"

#include <cinttypes>

#include "tests/simulation/events.h"
#include "tests/stress/history.h"

namespace simulation {
namespace {

bool is_within(const View& earlier, const View& later) {
  return earlier.xmax <= later.xmax &&
         std::ranges::none_of(later.running, [&](Xid xid) { return earlier.has(xid); });
}

}  // namespace

void Views::add(const View& view) {
  const auto at = by_finished_.try_emplace(view.finished(), view).first;
  require(at->second == view &&
              (at == by_finished_.begin() || is_within(std::prev(at)->second, view)) &&
              (std::next(at) == by_finished_.end() || is_within(view, std::next(at)->second)),
          "two snapshots are not nested");
}

void Model::add_xid(Story& story, Xid xid) {
  if (!story.xids.empty() && story.xids.back() == xid) return;
  require(xids_.emplace(xid, &story).second, "an xid was given twice");
  story.xids.push_back(xid);
  next_xid_ = std::max(next_xid_, xid + 1);
}

Version Model::write(Story& story, Key key, Xid xid, std::uint32_t step, bool is_delete) {
  trace("xid %" PRIu64 " %s key %d as version %" PRIu64, xid, is_delete ? "deletes" : "writes", key,
        versions_ + 1);
  return story.writes.emplace_back(Version{++versions_, key, xid, step, is_delete});
}

void Model::undo(Xid xid, std::uint32_t step) {
  Story* const story = story_of(xid);
  if (story == nullptr) return;
  require(!story->has_committed(), "a committed xid is undone");
  std::erase_if(story->writes,
                [=](const Version& one) { return one.xid == xid && one.step >= step; });
  if (step != 0) return;
  std::erase(story->xids, xid);
  xids_.erase(xid);
}

void Model::commit(Story& story, std::uint64_t lsn) {
  if (!story.xids.empty()) trace("commits xid %" PRIu64 " at LSN %" PRIu64, story.xids[0], lsn);
  count(story.is_serializable ? Event("serializable commit") : Event("commit"));
  story.order = ++commits_;
  story.lsn = lsn;
  for (const Version& version : story.writes) history_[version.key].push_back(version);
}

void Model::lose_commits_after(std::uint64_t lsn) {
  for (Story& story : stories_) {
    if (story.lsn <= lsn) continue;
    require(story.acknowledged_at == kNever, "an acknowledged commit is lost");
    story.order = story.lsn = 0;
    for (const Version& version : story.writes) std::erase(history_[version.key], version);
  }
}

void Model::restart(const Xids& in_doubt) {
  for (Story& story : stories_) {
    story.is_aborting = false;
    if (story.has_committed()) story.acknowledged_at = std::min(story.acknowledged_at, now());
    for (const Xid xid : Xids(story.xids)) {
      if (!story.has_committed() && std::ranges::count(in_doubt, xid) == 0) undo(xid);
    }
  }
}

Story* Model::story_of(Xid xid) const {
  const auto found = xids_.find(xid);
  return found == xids_.end() ? nullptr : found->second;
}

std::vector<Story*> Model::prepared() {
  std::vector<Story*> found;
  for (Story& story : stories_) {
    if (story.prepared_record.empty() || story.xids.empty()) continue;
    if (!story.has_committed() && !story.is_aborting) found.push_back(&story);
  }
  return found;
}

void Model::check_snapshot(const View& view, Time asked_at, std::uint64_t durable_lsn) const {
  std::uint64_t last_seen = 0;
  std::uint64_t first_missed = kNever;
  for (const auto& [xid, story] : xids_) {
    const bool has = view.has(xid);
    if (!story->has_committed()) {
      require(!has || story->is_aborting, "a snapshot counts a running xid as finished");
      continue;
    }
    require(has == view.has(story->xids[0]), "a snapshot has half of a transaction");
    require(has || story->acknowledged_at >= asked_at, "a snapshot lacks an acknowledged commit");
    if (has) last_seen = std::max(last_seen, story->lsn);
    if (!has && story->lsn != 0) first_missed = std::min(first_missed, story->lsn);
  }
  require(last_seen < first_missed, "a snapshot is no prefix of the log");
  require(last_seen <= durable_lsn, "a snapshot has a commit that is not durable");
}

void Model::check_read(Story* story, const View& view, Key key, Answer answer) {
  count("read");
  Answer right = 0;
  std::uint64_t writer = 0;  // The last serializable one.
  for (const Version& version : history_[key]) {
    if (!view.has(version.xid)) continue;
    right = answer_of(version);
    if (const Story& its = *xids_.at(version.xid); its.is_serializable) writer = its.order;
  }
  bool is_own = false;
  for (const Version& version : story != nullptr ? story->writes : Chain()) {
    if (version.key != key) continue;
    if (version.step >= story->statement) {
      count("read beside its own write");
      continue;
    }
    right = answer_of(version);
    is_own = true;
  }
  trace("reads version %" PRIu64 " of key %d, and %" PRIu64 " is right", answer, key, right);
  require(answer == right, "a read returns the wrong version");
  if (story != nullptr && !is_own) story->reads.emplace_back(key, writer);
}

void Model::check_no_lost_update(const Story& story, const View& view) {
  for (const Version& version : story.writes) {
    const Chain& chain = history_[version.key];
    require(chain.empty() || view.has(chain.back().xid), "an update is lost");
  }
}

void Model::check_may_undo(Xid xid) const {
  const Story* const story = story_of(xid);
  require(story == nullptr || story->is_aborting, "a follower undoes an xid that has not aborted");
}

void Model::check_serial_order() const {
  mvcckit::History history;
  for (const Story& story : stories_) {
    if (!story.is_serializable || !story.has_committed()) continue;
    history.committed.push_back({story.order, story.reads, {}});
    for (const Version& version : story.writes) history.committed.back().writes.insert(version.key);
  }
  require(!history.has_cycle(), "the serializable transactions have no serial order");
}

}  // namespace simulation

// An ordered map from keys to chains of versions. One latch guards it; transactions hold none.

#ifndef MVCCKIT_EXAMPLES_STORE_ROWS_H_
#define MVCCKIT_EXAMPLES_STORE_ROWS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "mvcckit/lock.h"

namespace store {

using Xid = std::uint64_t;

// What one statement may read. Aborts remove their versions, so finished means committed.
template <class Snapshot>
struct View {
  bool sees(Xid writer) const { return writer == own_xid || snapshot.had_finished(writer); }

  const Snapshot& snapshot;
  std::optional<Xid> own_xid = std::nullopt;
};

struct IgnoreMissed {
  void operator()(const auto& /*key*/, Xid /*writer*/) const {}
};

template <class Key, class Value>
class Rows {
 public:
  // Reads call missed(key, xid) for each version that is too new for the view.
  template <class Missed = IgnoreMissed>
  std::optional<Value> get(const auto& view, const Key& key, Missed missed = {}) const {
    const std::lock_guard guard(latch_);
    const auto row = chains_.find(key);
    return row == chains_.end() ? std::nullopt : visible(view, *row, missed);
  }

  // Calls visit(key, value) for the rows with low <= key < high, in order.
  template <class Missed = IgnoreMissed>
  void scan(const auto& view, const Key& low, const Key& high, auto visit,
            Missed missed = {}) const {
    const std::lock_guard guard(latch_);
    for (auto row = chains_.lower_bound(low); row != chains_.end() && row->first < high; ++row) {
      if (const auto value = visible(view, *row, missed)) visit(row->first, *value);
    }
  }

  // Writes a version; no value means a delete. Fails unless `may_overwrite` accepts the xid of
  // another transaction's newest version. If it runs out of memory, it leaves at most an empty
  // chain.
  template <class MayOverwrite>
  bool write(Xid xid, const Key& key, std::optional<Value> value, MayOverwrite may_overwrite) {
    const std::lock_guard guard(latch_);
    Chain& chain = chains_[key];
    if (!chain.empty() && chain.back().xid == xid) chain.pop_back();
    if (!chain.empty() && !may_overwrite(chain.back().xid)) return false;
    chain.push_back({xid, value});
    return true;
  }

  // Removes the version that `xid` wrote, if there is one. It cannot fail.
  void undo(Xid xid, const Key& key) {
    const std::lock_guard guard(latch_);
    const auto row = chains_.find(key);
    if (row == chains_.end()) return;
    Chain& chain = row->second;
    if (!chain.empty() && chain.back().xid == xid) chain.pop_back();
    if (chain.empty()) chains_.erase(row);
  }

  // Every snapshot sees a version below the horizon, so none reads the ones before it. Returns how
  // many versions went.
  std::size_t clean_up(Xid horizon) {
    const std::lock_guard guard(latch_);
    std::size_t removed = 0;
    for (auto row = chains_.begin(); row != chains_.end();) {
      Chain& chain = row->second;
      const auto seen_by_all = std::find_if(chain.rbegin(), chain.rend(),
                                            [=](const Version& v) { return v.xid < horizon; });
      if (seen_by_all != chain.rend()) {
        // If it is a delete, it goes too.
        const auto keep = seen_by_all->value ? std::prev(seen_by_all.base()) : seen_by_all.base();
        removed += static_cast<std::size_t>(keep - chain.begin());
        chain.erase(chain.begin(), keep);
      }
      row = chain.empty() ? chains_.erase(row) : std::next(row);
    }
    return removed;
  }

 private:
  struct Version {
    Xid xid;
    std::optional<Value> value;
  };
  using Chain = std::vector<Version>;  // In commit order. Only the last may be uncommitted.

  static std::optional<Value> visible(const auto& view, const std::pair<const Key, Chain>& row,
                                      auto& missed) {
    for (auto version = row.second.rbegin(); version != row.second.rend(); ++version) {
      if (view.sees(version->xid)) return version->value;
      missed(row.first, version->xid);
    }
    return std::nullopt;
  }

  mutable mvcckit::DefaultLock latch_;
  std::map<Key, Chain> chains_;
};

}  // namespace store

#endif  // MVCCKIT_EXAMPLES_STORE_ROWS_H_

// An ordered map from keys to chains of versions. One latch guards it; transactions hold none.

#ifndef MVCCKIT_EXAMPLES_STORE_ROWS_H_
#define MVCCKIT_EXAMPLES_STORE_ROWS_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "mvcckit/census.h"
#include "mvcckit/lock.h"

namespace store {

using Xid = std::uint64_t;

// Aborts remove their versions, so a writer that has finished has committed.
template <class Key, class Value>
class Rows {
 public:
  // Reads ask sees(xid, key) about each version, from the newest on, until it accepts one.
  std::optional<Value> get(const Key& key, auto sees) const {
    const std::lock_guard guard(latch_);
    const auto row = chains_.find(key);
    return row == chains_.end() ? std::nullopt : visible(*row, sees);
  }

  // Calls visit(key, value) for the rows with low <= key < high, in order.
  void scan(const Key& low, const Key& high, auto sees, auto visit) const {
    const std::lock_guard guard(latch_);
    for (auto row = chains_.lower_bound(low); row != chains_.end() && row->first < high; ++row) {
      if (const auto value = visible(*row, sees)) visit(row->first, *value);
    }
  }

  // The same for every row.
  void for_each(auto sees, auto visit) const {
    const std::lock_guard guard(latch_);
    for (const auto& row : chains_) {
      if (const auto value = visible(row, sees)) visit(row.first, *value);
    }
  }

  // Writes a version; no value means a delete. Fails unless `may_overwrite` accepts the xid of
  // the newest version. If it runs out of memory, it leaves at most an empty chain.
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

  // Removes the versions that `census` lets go, and returns how many.
  std::size_t clean_up(const mvcckit::Census& census) {
    const std::lock_guard guard(latch_);
    std::size_t removed = 0;
    for (auto row = chains_.begin(); row != chains_.end();) {
      Chain& chain = row->second;
      std::size_t kept = 0;
      const auto describe = [](const Version& version) {
        return mvcckit::RowVersion{version.xid, !version.value, /*is_aborted=*/false};
      };
      census.decide(chain, describe, [&](const Version& version, bool stays) {
        if (stays) chain[kept++] = version;
      });
      removed += chain.size() - kept;
      chain.resize(kept);
      if (chain.capacity() > 64 * (kept + 1)) chain.shrink_to_fit();
      row = chain.empty() ? chains_.erase(row) : std::next(row);
    }
    return removed;
  }

  std::size_t versions() const {
    const std::lock_guard guard(latch_);
    std::size_t count = 0;
    for (const auto& [key, chain] : chains_) count += chain.size();
    return count;
  }

 private:
  struct Version {
    Xid xid;
    std::optional<Value> value;
  };
  using Chain = std::vector<Version>;  // In commit order. Only the last writer may be running.

  static std::optional<Value> visible(const std::pair<const Key, Chain>& row, auto& sees) {
    for (auto version = row.second.rbegin(); version != row.second.rend(); ++version) {
      if (sees(version->xid, row.first)) return version->value;
    }
    return std::nullopt;
  }

  mutable mvcckit::DefaultLock latch_;
  std::map<Key, Chain> chains_;
};

}  // namespace store

#endif  // MVCCKIT_EXAMPLES_STORE_ROWS_H_

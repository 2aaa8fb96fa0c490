// The prepared transactions that a table's xids belong to, and who is deciding each of them.
//
// Each xid has an entry, which is free again once its transaction's first xid has finished. That
// first xid is entered last, so a caller that dies leaves either a whole transaction or none. Every
// member but `release` takes the list's own lock, and is linear in the peak of prepared xids.

#ifndef MVCCKIT_INTERNAL_TABLE_PREPARED_XIDS_H_
#define MVCCKIT_INTERNAL_TABLE_PREPARED_XIDS_H_

#include <algorithm>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/base/part_lock.h"
#include "mvcckit/internal/base/prepared_record.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/result.h"

namespace mvcckit::internal {

template <class Policy, class Lock>
class PreparedXids {
  using Word = OrderedWord<Policy>;

 public:
  // The entry of a transaction's first xid.
  enum class Head : std::uint32_t {};

  // A holder is any other number, and is the only one that may finish the transaction.
  static constexpr std::uint64_t kNoHolder = 0;

  PreparedXids(Region& region, std::size_t capacity)
      : shared_(region.place<Shared>().data()), entries_(region.place<Entry>(capacity)) {}

  std::size_t capacity() const { return entries_.size(); }

  // Enters a transaction, unless it is here already, and gives it to `holder`.
  // Returns its head, and whether it is new.
  // The xids are ascending.
  Result<std::pair<Head, bool>> enter(const PreparedRecord& record, std::uint64_t holder,
                                      const auto& is_running) {
    const std::uint64_t first = record.xids.front() + 1;
    const std::lock_guard guard(shared_->lock);
    if (!is_running(first - 1))
      return make_error(Error::kBadRecord, "xid %" PRIu64 " has finished", first - 1);
    std::vector<std::size_t> room;
    for (std::size_t i = 0; i < in_use().size(); ++i) {
      Entry& entry = entries_[i];
      if (entry.xid.get() == first && entry.first.get() == first) {
        if (entry.holder.get() != kNoHolder) {
          return make_error(Error::kBadRecord, "another transaction has xid %" PRIu64, first - 1);
        }
        entry.holder.publish(holder);
        return std::pair(static_cast<Head>(i), false);
      }
      if (room.size() < record.xids.size() &&
          (entry.first.get() == first || !is_taken(entry, is_running)))
        room.push_back(i);
    }
    for (std::size_t i = in_use().size(); room.size() < record.xids.size(); ++i) {
      if (i == capacity()) {
        return make_error(Error::kFull, "max_prepared is %zu, and more xids would be prepared", i);
      }
      room.push_back(i);
    }
    shared_->in_use.raise(room.back() + 1);
    for (std::size_t i = room.size(); i-- > 0;) {
      Entry& entry = entries_[room[i]];
      entry.first.publish(0);
      entry.xid.publish(record.xids[i] + 1);
      entry.name.publish(record.name);
      entry.has_read.publish(record.has_read);
      entry.holder.publish(holder);
      entry.first.publish(first);
    }
    return std::pair(static_cast<Head>(room.front()), true);
  }

  // For the holder, while the xids run. Wait-free.
  void release(Head head) { entries_[static_cast<std::size_t>(head)].holder.publish(kNoHolder); }

  // The same for a holder that has died, if it had the transaction whose first xid is `xid`.
  void release(std::uint64_t xid, std::uint64_t holder) {
    const std::lock_guard guard(shared_->lock);
    for (Entry& entry : in_use()) {
      if (entry.xid.get() == xid + 1 && entry.holder.get() == holder)
        entry.holder.publish(kNoHolder);
    }
  }

  // Oldest first.
  std::vector<PreparedRecord> list(const auto& is_running) const {
    std::map<std::uint64_t, PreparedRecord> found;
    const std::lock_guard guard(shared_->lock);
    for (const Entry& entry : in_use()) {
      if (!is_taken(entry, is_running)) continue;
      PreparedRecord& record = found[entry.first.get() - 1];
      record.name = entry.name.get();
      record.has_read = entry.has_read.get() != 0;
      record.xids.push_back(entry.xid.get() - 1);
    }
    std::vector<PreparedRecord> records;
    for (auto& [first, record] : found) {
      std::ranges::sort(record.xids);
      record.xids.erase(std::unique(record.xids.begin(), record.xids.end()), record.xids.end());
      if (record.xids.front() == first) records.push_back(std::move(record));
    }
    return records;
  }

 private:
  struct Shared {
    void share() { lock.share(); }

    PartLock<Lock> lock;
    Word in_use;
  };

  // An xid is stored plus one, so that an entry of zeros is free.
  struct Entry {
    Word first;
    Word xid;
    Word name;
    Word has_read;
    Word holder;
  };

  static bool is_taken(const Entry& entry, const auto& is_running) {
    return entry.first.get() != 0 && is_running(entry.first.get() - 1);
  }

  std::span<Entry> in_use() const {
    return entries_.first(static_cast<std::size_t>(shared_->in_use.get()));
  }

  Shared* shared_;
  std::span<Entry> entries_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TABLE_PREPARED_XIDS_H_

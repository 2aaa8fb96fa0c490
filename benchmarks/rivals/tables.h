// PostgreSQL's and InnoDB's transaction tables, without what is not about snapshots.
//
// Each has a Connection with `begin`, `commit`, `take_snapshot` (which returns xmin) and
// `drop_snapshot`.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_TABLES_H_
#define MVCCKIT_BENCHMARKS_RIVALS_TABLES_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "benchmarks/rivals/locks.h"
#include "mvcckit/xid.h"

namespace rivals {

// PostgreSQL 14 and later: a dense array of 32-bit xids, scanned under a shared lock, unless the
// count of completions is unchanged.
class PostgresTable {
  using Xid = std::uint32_t;

 public:
  explicit PostgresTable(std::size_t connections) : xids_(connections) {}

  class Connection {
   public:
    Connection(PostgresTable& table, std::size_t index)
        : table_(table), my_xid_(table.xids_[index]), running_(table.xids_.size()) {}

    void begin() {
      const std::lock_guard guard(table_.xid_lock_);
      if (++table_.last_xid_ == kNone) ++table_.last_xid_;
      my_xid_.store(table_.last_xid_, std::memory_order_relaxed);
    }

    void commit() {
      const std::lock_guard guard(table_.array_lock_);
      const Xid after = my_xid_.load(std::memory_order_relaxed) + 1;
      my_xid_.store(kNone, std::memory_order_relaxed);
      if (mvcckit::xid_precedes(table_.xmax_, after)) table_.xmax_ = after;
      ++table_.completions_;
    }

    std::uint64_t take_snapshot() {
      const std::shared_lock guard(table_.array_lock_);
      if (completions_ != table_.completions_) rebuild();
      advertised_xmin_.store(xmin_, std::memory_order_relaxed);
      return xmin_;
    }

    void drop_snapshot() { advertised_xmin_.store(kNone, std::memory_order_relaxed); }

   private:
    void rebuild() {
      const Xid xmax = table_.xmax_;
      Xid xmin = xmax;
      Xid* out = running_.data();
      for (const std::atomic<Xid>& slot : table_.xids_) {
        const Xid xid = slot.load(std::memory_order_relaxed);
        if (xid == kNone || !mvcckit::xid_precedes(xid, xmax)) continue;
        if (mvcckit::xid_precedes(xid, xmin)) xmin = xid;
        *out++ = xid;
      }
      xmin_ = xmin;
      count_ = out - running_.data();
      completions_ = table_.completions_;
    }

    PostgresTable& table_;
    std::atomic<Xid>& my_xid_;
    std::atomic<Xid> advertised_xmin_ = kNone;
    std::uint64_t completions_ = 0;
    Xid xmin_ = 0;
    std::ptrdiff_t count_ = 0;
    std::vector<Xid> running_;
  };

 private:
  static constexpr Xid kNone = 0;

  SharedLock xid_lock_;
  Xid last_xid_ = 0;
  SharedLock array_lock_;
  Xid xmax_ = 1;
  std::uint64_t completions_ = 1;
  alignas(128) std::vector<std::atomic<Xid>> xids_;
};

// InnoDB: a sorted vector of ids, copied under a mutex. Its list of open views, which takes the
// mutex once more, is left out in its favour.
class InnodbTable {
 public:
  explicit InnodbTable(std::size_t connections) { ids_.reserve(connections); }

  class Connection {
   public:
    Connection(InnodbTable& table, std::size_t /*index*/) : table_(table) {}

    void begin() {
      const std::lock_guard guard(table_.mutex_);
      id_ = table_.next_id_++;
      table_.ids_.push_back(id_);
    }

    void commit() {
      const std::lock_guard guard(table_.mutex_);
      table_.ids_.erase(std::lower_bound(table_.ids_.begin(), table_.ids_.end(), id_));
    }

    std::uint64_t take_snapshot() {
      const std::lock_guard guard(table_.mutex_);
      view_ = table_.ids_;
      return view_.empty() ? table_.next_id_ : view_.front();
    }

    void drop_snapshot() {}

   private:
    InnodbTable& table_;
    std::uint64_t id_ = 0;
    std::vector<std::uint64_t> view_;
  };

 private:
  std::mutex mutex_;
  std::uint64_t next_id_ = 1;
  std::vector<std::uint64_t> ids_;
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_TABLES_H_

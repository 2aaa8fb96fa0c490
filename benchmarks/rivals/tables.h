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
#include <span>
#include <vector>

#include "benchmarks/rivals/locks.h"
#include "mvcckit/xid.h"

namespace rivals {

// PostgreSQL 14 and later: a dense array of 32-bit xids, scanned under a shared lock, unless the
// count of completions is unchanged.
template <class Trace = Untraced>
class PostgresTable {
  using Xid = std::uint32_t;

 public:
  explicit PostgresTable(std::size_t connections) : xids_(connections) {}

  class Connection {
   public:
    Connection(PostgresTable& table, std::size_t index)
        : table_(table), my_xid_(table.xids_[index]), running_(table.xids_.size()) {}

    Xid begin() {
      const std::lock_guard guard(table_.xid_lock_);
      Trace::write(table_.last_xid_);
      Trace::write(my_xid_);
      if (++table_.last_xid_ == kNone) ++table_.last_xid_;
      my_xid_.store(table_.last_xid_, std::memory_order_relaxed);
      return table_.last_xid_;
    }

    void commit() {
      const std::lock_guard guard(table_.array_lock_);
      Trace::write(my_xid_);
      Trace::write(table_.completions_);
      const Xid after = my_xid_.load(std::memory_order_relaxed) + 1;
      my_xid_.store(kNone, std::memory_order_relaxed);
      if (mvcckit::xid_precedes(table_.xmax_, after)) table_.xmax_ = after;
      ++table_.completions_;
    }

    std::uint64_t take_snapshot() {
      const std::shared_lock guard(table_.array_lock_);
      Trace::read(table_.completions_);
      if (completions_ != table_.completions_) rebuild();
      advertised_xmin_.store(xmin_, std::memory_order_relaxed);
      return xmin_;
    }

    // If it is a new one, calls on_change(xmin, xmax, running) once the lock is free.
    void take_snapshot(auto on_change) {
      const std::uint64_t before = completions_;
      take_snapshot();
      if (completions_ != before) on_change(xmin_, xmax_, std::span(running_).first(count_));
    }

    void drop_snapshot() { advertised_xmin_.store(kNone, std::memory_order_relaxed); }

   private:
    void rebuild() {
      Trace::read_all(table_.xids_);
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
      xmax_ = xmax;
      count_ = static_cast<std::size_t>(out - running_.data());
      completions_ = table_.completions_;
    }

    PostgresTable& table_;
    std::atomic<Xid>& my_xid_;
    std::atomic<Xid> advertised_xmin_ = kNone;
    std::uint64_t completions_ = 0;
    Xid xmin_ = 0;
    Xid xmax_ = 0;
    std::size_t count_ = 0;
    std::vector<Xid> running_;
  };

  // These two are for setting up, while nothing else runs.
  std::uint64_t next_xid() const { return last_xid_ + 1; }
  bool is_running(std::uint64_t xid) const {
    return std::count(xids_.begin(), xids_.end(), xid) != 0;
  }

 private:
  static constexpr Xid kNone = 0;

  SharedLock<Trace> xid_lock_;
  Xid last_xid_ = 0;
  SharedLock<Trace> array_lock_;
  Xid xmax_ = 1;
  std::uint64_t completions_ = 1;
  alignas(128) std::vector<std::atomic<Xid>> xids_;
};

// InnoDB: a sorted vector of ids, copied under a mutex. Its list of open views, which takes the
// mutex once more, is left out in its favour.
template <class Trace = Untraced>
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
      Trace::write(table_.mutex_);
      Trace::write(table_.ids_);
      Trace::write(table_.ids_.back());
    }

    void commit() {
      const std::lock_guard guard(table_.mutex_);
      std::vector<std::uint64_t>& ids = table_.ids_;
      const auto place = std::ranges::partition_point(ids, [this](const std::uint64_t& id) {
        Trace::read(id);
        return id < id_;
      });
      Trace::write(table_.mutex_);
      Trace::write(table_.ids_);
      Trace::write_all(std::span(place, ids.end()));
      ids.erase(place);
    }

    std::uint64_t take_snapshot() {
      const std::lock_guard guard(table_.mutex_);
      Trace::write(table_.mutex_);
      Trace::read(table_.ids_);
      Trace::read_all(table_.ids_);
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
  alignas(128) std::mutex mutex_;
  std::uint64_t next_id_ = 1;
  std::vector<std::uint64_t> ids_;
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_TABLES_H_

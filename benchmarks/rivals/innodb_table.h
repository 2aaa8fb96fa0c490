// InnoDB's transaction table: a sorted vector of ids, which a snapshot copies under a mutex.
//
// Its list of open views takes the mutex once more. In its favour, each view only notes its oldest
// id in a word of its own. ours.h has the interface.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_INNODB_TABLE_H_
#define MVCCKIT_BENCHMARKS_RIVALS_INNODB_TABLE_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <mutex>
#include <span>
#include <vector>

#include "benchmarks/rivals/host.h"

namespace rivals {

template <class Host = RealHost>
class InnodbTable {
  static constexpr std::uint64_t kNoView = std::numeric_limits<std::uint64_t>::max();

  struct alignas(128) View {
    typename Host::template Atomic<std::uint64_t> oldest{kNoView};
  };

 public:
  explicit InnodbTable(std::size_t connections) : views_(connections) { ids_.reserve(connections); }

  class Connection {
   public:
    Connection(InnodbTable& table, std::size_t index) : table_(table), view_(table.views_[index]) {}

    std::uint64_t begin() {
      const std::lock_guard guard(table_.mutex_);
      id_ = table_.next_id_++;
      table_.ids_.push_back(id_);
      Host::write(table_.ids_);
      Host::write(table_.ids_.back());
      return id_;
    }

    void commit() {
      const std::lock_guard guard(table_.mutex_);
      std::vector<std::uint64_t>& ids = table_.ids_;
      const auto place = std::ranges::partition_point(ids, [this](const std::uint64_t& id) {
        Host::read(id);
        return id < id_;
      });
      Host::write(table_.ids_);
      Host::write_all(std::span(place, ids.end()));
      ids.erase(place);
    }

    std::uint64_t take_snapshot() {
      const std::lock_guard guard(table_.mutex_);
      Host::read_all(table_.ids_);
      running_ = table_.ids_;
      end_ = table_.next_id_;
      oldest_ = table_.oldest();
      view_.oldest.store(oldest_, std::memory_order_relaxed);
      return oldest_;
    }

    void drop_snapshot() { view_.oldest.store(kNoView, std::memory_order_relaxed); }

    bool had_finished(std::uint64_t id) const {
      return id < oldest_ || (id < end_ && !std::ranges::binary_search(running_, id));
    }

   private:
    InnodbTable& table_;
    View& view_;
    std::uint64_t id_ = 0;
    std::uint64_t oldest_ = 0;
    std::uint64_t end_ = 0;
    std::vector<std::uint64_t> running_;
  };

  std::uint64_t advance_horizon() {
    std::unique_lock guard(mutex_);
    std::uint64_t horizon = oldest();
    guard.unlock();
    for (const View& view : views_) {
      horizon = std::min(horizon, view.oldest.load(std::memory_order_relaxed));
    }
    return horizon;
  }

 private:
  std::uint64_t oldest() const { return ids_.empty() ? next_id_ : ids_.front(); }

  std::vector<View> views_;
  alignas(128) typename Host::Lock mutex_;
  std::uint64_t next_id_ = 1;
  std::vector<std::uint64_t> ids_;
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_INNODB_TABLE_H_

// Our parts, with the interfaces of their rivals.

#ifndef MVCCKIT_BENCHMARKS_OURS_H_
#define MVCCKIT_BENCHMARKS_OURS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "mvcckit/csn_table.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/transaction_table.h"

namespace bench {

template <class Table>
class OurTable {
 public:
  explicit OurTable(std::size_t connections)
      : table_({.max_readers = connections,
                .max_running = std::max<std::size_t>(connections, 4096)}) {}

  class Connection {
   public:
    Connection(OurTable& table, std::size_t /*index*/)
        : table_(table.table_), reader_(table_.open_reader().value()) {}

    void begin() { xid_ = table_.begin().value(); }
    void commit() { table_.finish(xid_); }
    std::uint64_t take_snapshot() {
      snapshot_ = reader_.snapshot();
      return snapshot_->xmin();
    }
    const auto& snapshot() const { return *snapshot_; }
    void drop_snapshot() { snapshot_.reset(); }

   private:
    Table& table_;
    typename Table::Reader reader_;
    typename Table::PinnedSnapshot snapshot_;
    std::uint64_t xid_ = 0;
  };

 private:
  Table table_;
};

template <class Ring>
class OurQueue {
 public:
  explicit OurQueue(std::size_t readers) : readers_(readers, Reader{ring_.subscribe()}) {}

  void publish(const typename Ring::value_type& message) { ring_.publish(message); }
  void drain(std::size_t index, auto on_message, auto on_reset) {
    readers_[index].subscriber.drain(on_message, on_reset);
  }

 private:
  struct alignas(128) Reader {
    typename Ring::Subscriber subscriber;
  };

  Ring ring_;
  std::vector<Reader> readers_;
};

}  // namespace bench

#endif  // MVCCKIT_BENCHMARKS_OURS_H_

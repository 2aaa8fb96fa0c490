// Our parts, with the interfaces of their rivals.
//
// A table is made for a number of connections, and has `horizon`. A Connection is made from its
// table and its index. It has `begin` (which returns the xid), `commit`, `take_snapshot` (which
// returns xmin, or what stands for it), `had_finished` and `drop_snapshot`.

#ifndef MVCCKIT_BENCHMARKS_OURS_H_
#define MVCCKIT_BENCHMARKS_OURS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "mvcckit/owner.h"

namespace bench {

template <class Table, bool kNamesOwners = false>
class OurTable {
 public:
  explicit OurTable(std::size_t connections) : table_({.max_readers = connections}) {}

  class Connection {
   public:
    Connection(OurTable& table, std::size_t index)
        : table_(table.table_),
          owner_(mvcckit::Owner{index}),
          reader_(table_.open_reader().value()) {}

    std::uint64_t begin() {
      return xid_ = table_.begin(kNamesOwners ? owner_ : mvcckit::kNoOwner).value();
    }
    void commit() { table_.finish(xid_); }
    std::uint64_t take_snapshot() {
      snapshot_ = reader_.snapshot();
      return snapshot_->xmin();
    }
    bool had_finished(std::uint64_t xid) const { return snapshot_->had_finished(xid); }
    void drop_snapshot() { snapshot_.reset(); }

   private:
    Table& table_;
    mvcckit::Owner owner_;
    typename Table::Reader reader_;
    typename Table::PinnedSnapshot snapshot_;
    std::uint64_t xid_ = 0;
  };

  std::uint64_t advance_horizon() { return table_.advance_horizon(); }

 private:
  Table table_;
};

template <class Ring>
class OurQueue {
 public:
  explicit OurQueue(std::size_t readers) : readers_(readers, Reader{ring_.subscribe()}) {}

  void publish(const typename Ring::value_type& message) { ring_.publish(message); }
  void publish(std::span<const typename Ring::value_type> messages) { ring_.publish(messages); }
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

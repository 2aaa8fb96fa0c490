// A writer waits for the transaction that has written its row, unless that would be a deadlock.

#include <array>
#include <chrono>
#include <cstdint>
#include <future>
#include <map>
#include <mutex>

#include "examples/tutorial/check.h"
#include "mvcckit/transaction_table.h"
#include "mvcckit/waiters.h"

using Table = mvcckit::TransactionTable<>;
using Xid = std::uint64_t;

class RowLocks {
 public:
  // Returns true once `writer` has finished, or false at once if `me` must abort.
  [[nodiscard]] bool wait_for(Table& table, Xid me, Xid writer) {
    std::unique_lock guard(mutex_);
    for (auto edge = waits_for_.find(writer); edge != waits_for_.end();) {
      if (edge->second == me) return false;
      edge = waits_for_.find(edge->second);
    }
    waits_for_[me] = writer;
    guard.unlock();
    while (!waiters_.wait(table, writer, std::chrono::seconds(1))) {
      // Here an engine looks whether the statement has been cancelled.
    }
    guard.lock();
    waits_for_.erase(me);
    return true;
  }

  void finish(Table& table, Xid xid) {
    table.finish(xid);
    waiters_.notify(xid);
  }

 private:
  mvcckit::XidWaiters waiters_;
  std::mutex mutex_;
  std::map<Xid, Xid> waits_for_;  // It never has a cycle.
};

int main() {
  Table table;
  RowLocks locks;
  const std::array xids = {table.begin().value(), table.begin().value()};
  const auto update = [&](Xid me, Xid writer) {
    const bool got_the_row = locks.wait_for(table, me, writer);
    CHECK(got_the_row != table.is_running(writer));
    locks.finish(table, me);
    return got_the_row;
  };
  auto first = std::async(std::launch::async, update, xids[0], xids[1]);
  const bool second = update(xids[1], xids[0]);
  CHECK(first.get() != second);
}

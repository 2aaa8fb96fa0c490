// The example store when memory runs out, at each allocation in turn.

#include "examples/store/store.h"

#include <gtest/gtest.h>

#include "tests/support/heap.h"

namespace store::store_test {
namespace {

using mvcckit::at_each_allocation;
using mvcckit::Shortage;

constexpr mvcckit::TableOptions kSmall{.max_readers = 2, .max_running = 8};

TEST(StoreOutOfMemory, ShowsAllOfATransactionOrNothingAndGoesOn) {
  for (const Level level : {Level::kReadCommitted, Level::kRepeatableRead, Level::kSerializable}) {
    at_each_allocation(8, [&](Shortage& shortage) {
      Store<> store(kSmall);
      Connection first = *store.connect();
      Connection second = *store.connect();
      first.define_table("t", 0);
      const Table table = *first.table("t");
      const bool has_committed = shortage.survives([&] {
        Transaction transaction(first, level);
        transaction.scan(table, 0, 5);
        for (const Key key : {1, 2, 3, 2}) {
          transaction.get(table, key + 10);
          transaction.put(table, key, 100);
        }
        EXPECT_EQ(transaction.commit(), Status::kOk);
      });

      Transaction later(second, level);
      EXPECT_EQ(later.scan(table, 0, 9).size(), has_committed ? 3U : 0U);
      for (const Key key : {1, 2, 3}) EXPECT_EQ(later.erase(table, key), Status::kOk);
      EXPECT_EQ(later.commit(), Status::kOk);
      EXPECT_EQ(Transaction(first, level).commit(), Status::kOk);
      EXPECT_EQ(store.clean_up(), has_committed ? 6U : 3U);
    });
  }
}

TEST(StoreOutOfMemory, LeavesNoStaleDefinitionAndNoXidRunning) {
  at_each_allocation(5, [](Shortage& shortage) {
    Store<> store(kSmall);
    Connection connection = *store.connect();
    Value minimum = -1;
    for (const Value next : {1, 2, 3}) {
      if (shortage.survives([&] { connection.define_table("t", next); })) minimum = next;
      shortage.survives([&] { connection.table("t"); });
      EXPECT_EQ(connection.table("t").value_or(Table{nullptr, -1}).minimum, minimum);
    }
    store.clean_up();
    connection.define_table("t", 4);
    EXPECT_EQ(store.clean_up(), 1U);
  });
}

}  // namespace
}  // namespace store::store_test

// A refresh that is interrupted at each of its loads, at the limits of the table's size arithmetic.

#include <functional>
#include <set>

#include "mvcckit/transaction_table.h"
#include "tests/support/support.h"

namespace mvcckit {
namespace {

using Xid = std::uint64_t;

std::function<void()> before_each_load;

struct InterruptedPolicy : NativePolicy {
  struct Cell : std::atomic<std::uint64_t> {
    using atomic::atomic;
    std::uint64_t load(std::memory_order order) const {
      if (auto interrupt = std::exchange(before_each_load, nullptr)) {
        interrupt();
        before_each_load = std::move(interrupt);
      }
      return atomic::load(order);
    }
  };
};

// Half of the slots hold xids that grow old, which stretches the window as far as it goes.
class StretchedTable {
 public:
  explicit StretchedTable(std::size_t max_running)
      : sizes_(max_running), table_({.max_readers = 1, .max_running = max_running}) {
    commit(20 * max_running + 200);
  }

  const internal::TableSizes& sizes() const { return sizes_; }

  // Lets `finishes` xids finish before load number `at` of a refresh. Returns the number of loads.
  std::size_t refresh(std::size_t at, std::size_t finishes) {
    commit(1);
    const std::vector<Xid> before = listed();
    std::size_t loads = 0;
    before_each_load = [&] {
      if (loads++ == at) commit(finishes);
    };
    const auto snapshot = reader_.snapshot();
    before_each_load = nullptr;
    EXPECT_EQ(snapshot->running(), snapshot->xmax() == xmax_ ? listed() : before);
    return loads;
  }

 private:
  std::vector<Xid> listed() const { return {slow_.begin(), slow_.lower_bound(xmax_)}; }

  void commit(std::size_t count) {
    for (; count > 0; --count) {
      Xid xid = table_.begin().value();
      if (xid % 32 == 0) {
        slow_.insert(xid);
        xid = slow_.size() > sizes_.max_running / 2 ? slow_.extract(slow_.begin()).value()
                                                    : table_.begin().value();
      }
      table_.finish(xid);
      xmax_ = std::max(xmax_, xid + 1);
    }
  }

  internal::TableSizes sizes_;
  TransactionTable<InterruptedPolicy> table_;
  decltype(table_)::Reader reader_ = table_.open_reader().value();
  std::set<Xid> slow_;
  Xid xmax_ = 0;
};

// Rounding up to a power of two leaves the window no slack at 39, 87 and 759. Above 512, the number
// of running xids limits the lag.
constexpr std::size_t kSizes[] = {4, 39, 87, 759};

TEST(Lapping, ARefreshIsExactWhereverItIsInterruptedAndForHoweverLong) {
  for (const std::size_t max_running : kSizes) {
    StretchedTable table(max_running);
    const internal::TableSizes& sizes = table.sizes();
    const std::size_t loads = table.refresh(0, 0);
    for (std::size_t at = 0; at < loads && !HasFailure(); at += 1 + at / 16) {
      for (const std::size_t finishes : {sizes.patience, sizes.patience + 1, 64 * sizes.window}) {
        SCOPED_TRACE(testing::Message() << max_running << ", load " << at << ", " << finishes);
        table.refresh(at, finishes);
      }
    }
  }
}

TEST(Lapping, ALappedAttemptDoesNoMoreWorkThanTheTableIsLarge) {
  StretchedTable table(4);
  for (std::size_t at = 0; at < 8; ++at) EXPECT_LT(table.refresh(at, 100000), 60U) << at;
}

TEST(Lapping, ARefreshReplaysUpToItsPatienceAndStartsOverBeyond) {
  StretchedTable table(768);
  const std::size_t patience = table.sizes().patience;
  const std::size_t undisturbed = table.refresh(0, 0);
  // Replaying costs a load for each finish; starting over, far fewer.
  EXPECT_GT(table.refresh(4, patience), undisturbed + patience - 100);
  EXPECT_LT(table.refresh(4, patience + 1), 2 * undisturbed + 100);
}

}  // namespace
}  // namespace mvcckit

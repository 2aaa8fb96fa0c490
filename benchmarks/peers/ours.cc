#include <cstdint>
#include <vector>

#include "benchmarks/peers/peers.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/transaction_table.h"

namespace bench {
namespace {

template <class Table>
class Ours {
 public:
  explicit Ours(std::size_t writers) : table_({.max_readers = writers + 1}) {
    while (xids_.size() < writers) xids_.push_back(table_.begin().value());
  }

  void commit(std::size_t writer) {
    table_.finish(xids_[writer]);
    xids_[writer] = table_.begin().value();
  }

  void snapshot() { benchmark::DoNotOptimize(reader_.snapshot()->xmin()); }

 private:
  Table table_;
  typename Table::Reader reader_ = table_.open_reader().value();
  std::vector<std::uint64_t> xids_;
};

const bool registered = at_start([] {
  add_peer<Ours<mvcckit::TransactionTable<>>>("mvcckit");
  add_peer<Ours<mvcckit::CsnTable<>>>("csn");
});

}  // namespace
}  // namespace bench

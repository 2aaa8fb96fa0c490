// The commonest calls, for `instructions` to count.
//
// usage: instructions bitmap|csn LOAD REPETITIONS

#include <cstdint>
#include <string>
#include <string_view>

#include "mvcckit/csn_table.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/transaction_table.h"

#if defined(MVCCKIT_SSI_H_) || defined(MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_TABLE_H_)
#error "a manager without an Ssi has included SSI"
#endif

namespace {

template <class Table>
[[gnu::noinline]] std::uint64_t repeat(std::string_view load, int count) {
  Table table({.max_readers = 16});
  auto reader = table.open_reader().value();
  std::uint64_t xmins = 0;
  const auto transact = [&] {
    const std::uint64_t xid = *table.begin();
    xmins += reader.snapshot()->xmin();
    table.finish(xid);
  };
  if (load == "commit") {
    for (; count > 0; --count) table.finish(*table.begin());
  } else if (load == "unchanged") {
    for (; count > 0; --count) xmins += reader.snapshot()->xmin();
  } else if (load == "transaction") {
    for (; count > 0; --count) transact();
  } else {
    for (; count > 0; count -= 64) {
      const std::uint64_t older = *table.begin();
      for (int i = 0; i < 64; ++i) transact();
      table.finish(older);
    }
  }
  return xmins;
}

// The work of the load `transaction`, through a manager.
template <class Table>
[[gnu::noinline]] std::uint64_t repeat_scoped(int count) {
  using Manager = mvcckit::TransactionManager<Table>;
  Manager manager({.table = {.max_readers = 16}});
  auto connection = manager.connect().value();
  std::uint64_t last = 0;
  for (; count > 0; --count) {
    typename Manager::Transaction transaction(connection, mvcckit::Isolation::kRepeatableRead,
                                              [&](std::uint64_t) { last = 0; });
    const auto status = transaction.write([&](std::uint64_t xid) { return last = xid, true; });
    if (status != mvcckit::WriteStatus::kOk || !transaction.commit()) return UINT64_MAX;
  }
  return last;
}

template <class Table>
std::uint64_t run(std::string_view load, int count) {
  return load == "scoped" ? repeat_scoped<Table>(count) : repeat<Table>(load, count);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const auto on_table = std::string_view(argv[1]) == "csn" ? run<mvcckit::CsnTable<>>
                                                           : run<mvcckit::TransactionTable<>>;
  return on_table(argv[2], std::stoi(argv[3])) == UINT64_MAX ? 1 : 0;
}

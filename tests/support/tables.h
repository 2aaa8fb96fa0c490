// Both transaction tables, for typed tests.

#ifndef MVCCKIT_TESTS_SUPPORT_TABLES_H_
#define MVCCKIT_TESTS_SUPPORT_TABLES_H_

#include <cstddef>

#include "mvcckit/csn_table.h"
#include "mvcckit/transaction_table.h"
#include "tests/support/support.h"

namespace mvcckit {

using DefaultTables = testing::Types<TransactionTable<>, CsnTable<>>;

#ifdef MVCCKIT_TEST_POLICIES
template <class... Policy>
testing::Types<TransactionTable<Policy>..., CsnTable<Policy>...> tables_for(
    testing::Types<Policy...>);

// Both tables under each of `Policies`.
using Tables = decltype(tables_for(Policies()));
#endif

// Begins and finishes `count` xids, one after another.
void commit_many(auto& table, std::size_t count) {
  for (; count > 0; --count) table.core().finish(table.begin().value());
}

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_SUPPORT_TABLES_H_

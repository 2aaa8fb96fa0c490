// Transfers, audits, clean-up and schema changes, all at once on one store.

#ifndef MVCCKIT_EXAMPLES_DEMO_BANK_H_
#define MVCCKIT_EXAMPLES_DEMO_BANK_H_

#include <chrono>
#include <cstdint>

namespace demo {

struct BankResult {
  bool ok() const { return wrong_audits == 0 && stale_schemas == 0; }

  std::uint64_t transfers = 0;
  std::uint64_t conflicts = 0;
  std::uint64_t audits = 0;
  std::uint64_t wrong_audits = 0;  // Saw money appear or vanish.
  std::uint64_t schema_changes = 0;
  std::uint64_t stale_schemas = 0;  // Cached definitions older than a change that had returned.
  std::uint64_t versions_reclaimed = 0;
};

// `Transactions` is TransactionTable<> or CsnTable<>.
template <class Transactions>
BankResult run_bank(std::chrono::milliseconds duration);

}  // namespace demo

#endif  // MVCCKIT_EXAMPLES_DEMO_BANK_H_

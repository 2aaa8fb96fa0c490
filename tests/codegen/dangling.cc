// References that outlive their handles. tests/codegen/run checks that Clang warns of each line
// with DANGLES, and that AddressSanitizer stops each run.

#include <string_view>

#include "mvcckit/csn_table.h"
#include "mvcckit/transaction_table.h"

namespace {

template <class Table>
bool ask_without_a_handle() {
  Table table;
  auto reader = table.open_reader().value();
  const auto& snapshot = *reader.snapshot();  // DANGLES
  table.finish(table.begin().value());
  static_cast<void>(reader.snapshot());
  return snapshot.had_finished(1);
}

}  // namespace

// Not called.
int other_references(mvcckit::TransactionTable<>& table,
                     mvcckit::TransactionTable<>::Reader& reader) {
  const auto* snapshot = reader.snapshot().operator->();  // DANGLES
  const mvcckit::Error& error = table.pin_at(0).error();  // DANGLES
  return snapshot->had_finished(1) ? error.code : 0;
}

int main(int /*argc*/, char** argv) {
  return std::string_view(argv[1]) == "csn" ? ask_without_a_handle<mvcckit::CsnTable<>>()
                                            : ask_without_a_handle<mvcckit::TransactionTable<>>();
}

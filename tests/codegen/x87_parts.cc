// Makes the part that its argument names with X87Policy, and prints a misuse if there is one.
// tests/codegen/run runs it with and without Valgrind.

#include <cstddef>
#include <cstdio>
#include <stdexcept>
#include <string_view>

#include "mvcckit/invalidation_ring.h"
#include "mvcckit/shared_memory.h"
#include "mvcckit/transaction_table.h"

int main(int /*argc*/, char** argv) {
  using Table = mvcckit::TransactionTable<mvcckit::X87Policy>;
  const std::string_view part = argv[1];
  mvcckit::set_misuse_handler([](const char* message) { throw std::logic_error(message); });
  try {
    if (part == "table") {
      const Table table;
    } else if (part == "ring") {
      static mvcckit::InvalidationRing<int, 8, mvcckit::X87Policy> ring;
      ring.publish(1);
    } else {
      alignas(mvcckit::kSharedAlignment) static std::byte memory[4096];
      static_cast<void>(mvcckit::attach_to<Table>(memory));
    }
  } catch (const std::logic_error& error) {
    std::puts(error.what());
    return 1;
  }
}

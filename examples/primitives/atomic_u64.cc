// Two threads advance a 64-bit position, which no reader sees torn even on a 32-bit processor.

#include "mvcckit/atomic_u64.h"

#include <cstdint>
#include <thread>

#include "examples/tutorial/check.h"

// A part of your own can leave the choice of instructions to its user, as ours do.
template <mvcckit::AtomicU64Policy Policy>
std::uint64_t append_twice(std::uint64_t start) {
  mvcckit::AtomicU64<Policy> end{start};
  std::thread other([&] { end.fetch_add(100); });
  end.fetch_add(100);
  other.join();
  return end.load();
}

int main() {
  CHECK(append_twice<mvcckit::DefaultPolicy>(0xffff'ffff) == 0x1'0000'00c7);
  CHECK(append_twice<mvcckit::MutexPolicy>(0xffff'ffff) == 0x1'0000'00c7);
}

// What other platforms define, or lack. tests/codegen/run builds and runs this for 32-bit x86.

#include <sys/syscall.h>

#include <atomic>
#include <chrono>
#include <thread>

// As on riscv32, whose own standard library does without it.
#ifdef SYS_futex_time64
#undef SYS_futex
#endif

// As in <windows.h>, <rpcndr.h> and <objbase.h>.
#define near
#define far
#define small char
#define interface struct

#include "mvcckit/mvcckit.h"

int main() {
  using namespace std::chrono;
  mvcckit::internal::Futex word(1);
  const auto start = steady_clock::now();
  word.sleep_while(1, milliseconds(20));
  return steady_clock::now() - start >= milliseconds(19) ? 0 : 1;
}

// What a rival runs on. It takes its atomics and waits from a `Host`, and reports each access to
// plain shared memory there, so that the same code runs on real cores and on benchmarks/machine.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_HOST_H_
#define MVCCKIT_BENCHMARKS_RIVALS_HOST_H_

#include <atomic>
#include <chrono>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/futex.h"
#include "mvcckit/lock.h"

namespace rivals {

struct RealHost {
  template <class T>
  using Atomic = std::atomic<T>;
  using Futex = mvcckit::internal::Futex;
  using Policy = mvcckit::DefaultPolicy;
  using Lock = mvcckit::DefaultLock;

  // Keeps the core busy.
  static void work(double nanoseconds) {
    if (nanoseconds == 0) return;
    const auto end =
        std::chrono::steady_clock::now() + std::chrono::duration<double, std::nano>(nanoseconds);
    while (std::chrono::steady_clock::now() < end) {
    }
  }

  static void read(const auto& /*object*/) {}
  static void write(const auto& /*object*/) {}
  static void read_all(const auto& /*objects*/) {}
  static void write_all(const auto& /*objects*/) {}
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_HOST_H_

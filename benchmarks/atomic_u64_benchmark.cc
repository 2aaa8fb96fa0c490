// Each policy beside std::atomic, with every thread on one cell.

#include <atomic>
#include <string>

#include "benchmarks/harness/harness.h"
#include "mvcckit/atomic_u64.h"

namespace bench::atomic_u64_benchmark {
namespace {

enum class Operation { kLoad, kStore, kFetchAdd };

template <class Atomic, Operation kOperation>
class OneCell {
 public:
  OneCell(std::size_t /*unused*/, std::size_t /*threads*/) {}

  void run(benchmark::State& state) {
    constexpr int kUnroll = 16;  // Or the loop would cost more than a load.
    const auto step = [&] {
#pragma GCC unroll 16
      for (int i = 0; i < kUnroll; ++i) {
        if (kOperation == Operation::kLoad)
          benchmark::DoNotOptimize(cell_.load(std::memory_order_acquire));
        if (kOperation == Operation::kStore) cell_.store(1, std::memory_order_release);
        if (kOperation == Operation::kFetchAdd) benchmark::DoNotOptimize(cell_.fetch_add(1));
      }
    };
    repeat(state, step, kUnroll);
  }

 private:
  alignas(128) Atomic cell_{0};
};

template <class Atomic>
void add_contender(const std::string& name) {
  constexpr int kBits = 8 * sizeof(void*);  // Keeps apart the rows of two targets' runs.
  add_contended<OneCell<Atomic, Operation::kLoad>>("AtomicLoad/" + name, kBits);
  add_contended<OneCell<Atomic, Operation::kStore>>("AtomicStore/" + name, kBits);
  add_contended<OneCell<Atomic, Operation::kFetchAdd>>("AtomicFetchAdd/" + name, kBits);
}

const bool registered = at_start([] {
  using mvcckit::AtomicU64;
  add_contender<std::atomic<std::uint64_t>>("std_atomic");
  add_contender<AtomicU64<mvcckit::NativePolicy>>("native");
  add_contender<AtomicU64<mvcckit::MutexPolicy>>("mutex");
#if defined(__x86_64__) || defined(__i386__)
  add_contender<AtomicU64<mvcckit::Cmpxchg8bPolicy>>("cmpxchg8b");
  add_contender<AtomicU64<mvcckit::X87Policy>>("x87");
#endif
});

}  // namespace
}  // namespace bench::atomic_u64_benchmark

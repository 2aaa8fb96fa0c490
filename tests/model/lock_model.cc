// The default lock's exclusion, sleep and wake. A lost wake-up shows as a deadlock.

#include "mvcckit/lock.h"
#include "tests/model/checker.h"

namespace model::lock_model {
namespace {

template <unsigned kLockers, int kRounds>
struct Counting : Execution {
  static constexpr unsigned kThreads = kLockers;

  void thread(unsigned /*index*/) override {
    for (int round = 0; round < kRounds; ++round) {
      lock.lock();
      count.write(count.read() + 1);
      lock.unlock();
    }
  }

  void after() override { MODEL_CHECK(count.read() == kLockers * kRounds); }

  mvcckit::internal::SpinThenSleepLock<Futex> lock;
  Plain count;
};

const bool added = add<Counting<2, 2>>("lock: two threads, twice each", {exhaustive()}) &&
                   add<Counting<3, 1>>("lock: two sleepers", {bounded(5)}) &&
                   add<Counting<3, 3>>("lock: three threads, three times each", {random(200000)});

}  // namespace
}  // namespace model::lock_model

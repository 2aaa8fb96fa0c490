#include "mvcckit/lock.h"

#include <chrono>
#include <mutex>

#include "mvcckit/internal/base/robust_mutex.h"
#include "tests/support/support.h"

namespace mvcckit::lock_test {
namespace {

static_assert(Lockable<DefaultLock> && Lockable<std::mutex> && !Lockable<int>);
static_assert(sizeof(DefaultLock) == 4);

TEST(DefaultLock, TryLockFailsWhileHeld) {
  DefaultLock lock;
  ASSERT_TRUE(lock.try_lock());
  EXPECT_FALSE(lock.try_lock());
  lock.unlock();
  EXPECT_TRUE(lock.try_lock());
  lock.unlock();
}

using Locks = testing::Types<DefaultLock, internal::SpinThenSleepLock<internal::PortableFutex>,
                             internal::RobustMutex>;
MVCCKIT_TYPED_SUITE(LockTest, Locks);

TYPED_TEST(LockTest, ExcludesAndWakesEverySleeper) {
  TypeParam lock;
  int count = 0;
  run_threads(8, [&](std::size_t) {
    for (int i = 0; i < 5000; ++i) {
      const std::lock_guard guard(lock);
      const int before = count;
      // Long enough for the others to stop spinning.
      if (i % 1000 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      count = before + 1;
    }
  });
  EXPECT_EQ(count, 8 * 5000);
}

}  // namespace
}  // namespace mvcckit::lock_test

// Replaces operator new, to count what one thread allocates and to make it fail.

#ifndef MVCCKIT_TESTS_SUPPORT_HEAP_H_
#define MVCCKIT_TESTS_SUPPORT_HEAP_H_

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

namespace mvcckit {

inline std::size_t allocated_bytes = 0;
inline std::size_t live_bytes = 0;
inline std::size_t peak_bytes = 0;
inline std::size_t allocations_left = SIZE_MAX;  // From zero on, every allocation fails.
inline bool has_run_out = false;

std::size_t bytes_allocated_by(auto action) {
  const std::size_t before = allocated_bytes;
  action();
  return allocated_bytes - before;
}

// Memory that runs out once, after a number of allocations in the actions that it is given.
class Shortage {
 public:
  explicit Shortage(std::size_t allocations) : left_(allocations) {}

  // False if `action` throws std::bad_alloc.
  bool survives(auto action) {
    bool has_thrown = false;
    allocations_left = has_come_ ? SIZE_MAX : left_;
    try {
      action();
    } catch (const std::bad_alloc&) {
      has_thrown = true;
    }
    left_ = std::exchange(allocations_left, SIZE_MAX);
    has_come_ |= std::exchange(has_run_out, false);
    return !has_thrown;
  }

  bool has_come() const { return has_come_; }

 private:
  std::size_t left_;
  bool has_come_ = false;
};

void expect_to_need_no_memory(auto action) { EXPECT_TRUE(Shortage(0).survives(action)); }

// Runs trial(shortage) with memory that runs out at its first allocation, then at its second, and
// so on. There must be `least` at least, and no trial may leak.
void at_each_allocation(std::size_t least, auto trial) {
  for (std::size_t count = 0; !testing::Test::HasFailure(); ++count) {
    SCOPED_TRACE(testing::Message() << "after " << count << " allocations");
    Shortage shortage(count);
    const std::size_t before = live_bytes;
    trial(shortage);
    EXPECT_EQ(live_bytes, before);
    if (shortage.has_come()) continue;
    EXPECT_GE(count, least);
    return;
  }
}

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_SUPPORT_HEAP_H_

// A policy that lets a test act before any atomic operation of a call, on the caller's own thread.

#ifndef MVCCKIT_TESTS_SUPPORT_INTERRUPTIONS_H_
#define MVCCKIT_TESTS_SUPPORT_INTERRUPTIONS_H_

#include <gtest/gtest.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <utility>

#include "mvcckit/atomic_u64.h"

namespace mvcckit {

enum class Step { kLoad, kStore, kAddition, kCompareExchange };

// It is not called for its own steps.
inline std::function<void(Step)> before_each_step;

struct InterruptedPolicy : NativePolicy {
  class Cell {
   public:
    explicit Cell(std::uint64_t initial) : value_(initial) {}

    std::uint64_t load(std::memory_order order) const { return step(Step::kLoad).load(order); }
    void store(std::uint64_t to, std::memory_order order) { step(Step::kStore).store(to, order); }
    std::uint64_t exchange(std::uint64_t to, std::memory_order order) {
      return step(Step::kStore).exchange(to, order);
    }
    std::uint64_t fetch_add(std::uint64_t delta, std::memory_order order) {
      return step(Step::kAddition).fetch_add(delta, order);
    }
    bool compare_exchange_strong(std::uint64_t& expected, std::uint64_t to,
                                 std::memory_order /*success*/, std::memory_order /*failure*/) {
      return step(Step::kCompareExchange).compare_exchange_strong(expected, to);
    }

   private:
    [[gnu::noinline]] std::atomic<std::uint64_t>& step(Step kind) const {
      if (auto interrupt = std::exchange(before_each_step, nullptr)) {
        interrupt(kind);
        before_each_step = std::move(interrupt);
      }
      return value_;
    }

    mutable std::atomic<std::uint64_t> value_;
  };
};

// Runs `action`, and `interruption` before its atomic operation number `step`. Returns whether the
// action got that far.
inline bool interrupt_at(int step, const std::function<void()>& action,
                         const std::function<void()>& interruption) {
  before_each_step = [&](Step) {
    if (step-- == 0) interruption();
  };
  action();
  before_each_step = nullptr;
  return step < 0;
}

// The states of a table's finish log in which `finish` takes different courses.
enum class Traffic { kCalm, kCrowded, kBehindAGap };
inline constexpr Traffic kEveryTraffic[] = {Traffic::kCalm, Traffic::kCrowded,
                                            Traffic::kBehindAGap};

// Runs `body` while the log is in that state. It needs room for two xids, and a `max_running` of at
// least 16.
void in_traffic(Traffic traffic, auto& table, const std::function<void()>& body) {
  if (traffic == Traffic::kCalm) return body();
  // One `finish` loses its entry again and again, until it draws a ticket.
  const std::uint64_t xid = table.begin().value();
  bool has_ticket = false;
  bool has_run = false;
  before_each_step = [&](Step step) {
    has_ticket |= step == Step::kAddition;
    if (step == Step::kCompareExchange && !has_ticket) table.finish(table.begin().value());
  };
  table.finish(xid);
  ASSERT_TRUE(has_ticket);
  before_each_step = nullptr;
  if (traffic == Traffic::kCrowded) return body();

  // Another draws a ticket, and stops before it fills that entry.
  const std::uint64_t late = table.begin().value();
  has_ticket = false;
  before_each_step = [&](Step step) {
    if (has_ticket && !std::exchange(has_run, true)) body();
    has_ticket |= step == Step::kAddition;
  };
  table.finish(late);
  before_each_step = nullptr;
  ASSERT_TRUE(has_run);
}

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_SUPPORT_INTERRUPTIONS_H_

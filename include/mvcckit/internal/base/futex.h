// A 32-bit atomic that threads of any process can sleep on. All that is only for Linux is here.
//
// `sleep_while` may return early, and neither it nor a wake orders memory. Any timeout is safe, and
// one that is negative or not a number counts as zero.

#ifndef MVCCKIT_INTERNAL_BASE_FUTEX_H_
#define MVCCKIT_INTERNAL_BASE_FUTEX_H_

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <limits>
#include <thread>

#ifdef __linux__
#include <linux/futex.h>
#include <linux/posix_types.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace mvcckit::internal {

// Any duration converts to this without overflow.
using Seconds = std::chrono::duration<double>;

// From zero to `most`, whatever `timeout` is.
inline Seconds clamped(Seconds timeout, Seconds most) {
  return timeout > Seconds::zero() ? std::min(timeout, most) : Seconds::zero();
}

// Polls between short naps. std::atomic's wait has no timeout, and works only within one process.
class PortableFutex : public std::atomic<std::uint32_t> {
 public:
  // Polls before sleeping: a few microseconds in all, about what a sleep and a wake cost.
  static constexpr int kSpins = 100;
  static constexpr Seconds kNap = std::chrono::microseconds(50);

  using atomic::atomic;

  static void pause() noexcept {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }

  void sleep_while(std::uint32_t value, Seconds at_most = kNap) noexcept {
    if (this->load(std::memory_order_relaxed) != value) return;
    std::this_thread::sleep_for(clamped(at_most, kNap));
  }

  static void wake_one() noexcept {}
  static void wake_all() noexcept {}
};

#ifdef __linux__

class Futex : public PortableFutex {
 public:
  using PortableFutex::PortableFutex;

  void sleep_while(std::uint32_t value) noexcept { call(FUTEX_WAIT, value, nullptr); }

  void sleep_while(std::uint32_t value, Seconds at_most) noexcept {
    const double seconds = clamped(at_most, Seconds(1e6)).count();
    const auto whole = static_cast<Time>(seconds);
    const Timeout timeout{whole, static_cast<Time>((seconds - static_cast<double>(whole)) * 1e9)};
    call(FUTEX_WAIT, value, &timeout);
  }

  void wake_one() noexcept { call(FUTEX_WAKE, 1, nullptr); }
  void wake_all() noexcept { call(FUTEX_WAKE, std::numeric_limits<int>::max(), nullptr); }

 private:
  // A 32-bit target that is newer than the year-2038 fix, such as riscv32, has only the second
  // call, to which musl gives both names.
#if defined(SYS_futex) && (!defined(SYS_futex_time64) || SYS_futex != SYS_futex_time64)
  static constexpr long kCall = SYS_futex;
  using Time = __kernel_long_t;  // Wider than long on x32.
#else
  static constexpr long kCall = SYS_futex_time64;
  using Time = std::int64_t;
#endif

  // Not timespec, which _TIME_BITS widens on 32-bit targets while the system call stays the same.
  struct Timeout {
    Time seconds;
    Time nanoseconds;
  };

  void call(int operation, std::uint32_t value, const Timeout* timeout) noexcept {
    const int callers_errno = errno;
    ::syscall(kCall, this, operation, value, timeout, nullptr, 0);
    errno = callers_errno;
  }
};

#else

using Futex = PortableFutex;

#endif

// The steps of a wait that nobody will end with a wake: some pauses, and then naps. The naps grow,
// so that many waiters leave a core to the thread that they wait for.
class BackOff {
 public:
  void operator()() noexcept {
    if (spins_ != 0) return --spins_, Futex::pause();
    std::this_thread::sleep_for(nap_);
    nap_ = std::min(2 * nap_, Seconds(0.05));
  }

 private:
  int spins_ = Futex::kSpins;
  Seconds nap_ = Futex::kNap;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_FUTEX_H_

// A 32-bit atomic that threads can sleep on. The library's only system calls are here.

#ifndef MVCCKIT_INTERNAL_FUTEX_H_
#define MVCCKIT_INTERNAL_FUTEX_H_

#include <atomic>
#include <cerrno>
#include <cstdint>

#ifdef __linux__
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace mvcckit::internal {

// `sleep_while` may return early, and neither it nor `wake_one` orders memory.
class Futex : public std::atomic<std::uint32_t> {
 public:
  // Polls before sleeping: a few microseconds in all, about what a sleep and a wake cost.
  static constexpr int kSpins = 100;

  using atomic::atomic;

  static void pause() noexcept {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }

#ifdef __linux__
  // Not std::atomic's wait and notify, which work only within one process.
  void sleep_while(std::uint32_t value) noexcept { call(FUTEX_WAIT, value); }
  void wake_one() noexcept { call(FUTEX_WAKE, 1); }

 private:
  void call(int operation, std::uint32_t value) noexcept {
    const int callers_errno = errno;
    ::syscall(SYS_futex, this, operation, value, nullptr, nullptr, 0);
    errno = callers_errno;
  }
#else
  void sleep_while(std::uint32_t value) noexcept { wait(value, std::memory_order_relaxed); }
  void wake_one() noexcept { notify_one(); }
#endif
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_FUTEX_H_

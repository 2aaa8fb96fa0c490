// The handler for misuse, which is a bug in the calling program.
//
// Whatever can happen to a correct program, such as a full table or unparsable text, is a return
// value. A misuse, such as finishing an xid twice or a zero capacity, goes to the handler. It does
// so in release builds too, before any state has changed and with none of the library's locks held.
// There is one exception: if two calls race to finish the same xid, the loser may find out only
// after the table has counted its call. Stop using that table.

#ifndef MVCCKIT_MISUSE_H_
#define MVCCKIT_MISUSE_H_

#include <array>
#include <atomic>
#include <cinttypes>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace mvcckit {

// A function that receives one line that names the bug. It runs on the thread that found the bug,
// and `message` is valid only during the call. It may end the process, or throw unless the bug was
// found in a destructor or a move assignment. If it returns, the process aborts.
using MisuseHandler = void (*)(const char* message);

namespace internal {

inline void print_misuse(const char* message) { std::fprintf(stderr, "mvcckit: %s\n", message); }

inline std::atomic<MisuseHandler> misuse_handler{print_misuse};

// Takes its place during a call of the C interface, where a misuse is an error code.
inline thread_local MisuseHandler thread_misuse_handler = nullptr;

[[noreturn, gnu::cold, gnu::format(printf, 1, 2)]] inline void misuse(const char* format, ...) {
  std::array<char, 256> message{};
  std::va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message.data(), message.size(), format, arguments);
  va_end(arguments);
  if (thread_misuse_handler != nullptr) thread_misuse_handler(message.data());
  misuse_handler.load(std::memory_order_relaxed)(message.data());
  std::abort();
}

inline void check_range(const char* where, const char* name, std::uint64_t value,
                        std::uint64_t least, std::uint64_t most) {
  if (value < least || value > most) {
    misuse("%s: %s is %" PRIu64 ", not from %" PRIu64 " to %" PRIu64, where, name, value, least,
           most);
  }
}

}  // namespace internal

// Installs `handler` for the whole process, and returns the previous handler. Null restores the
// default, which prints to standard error. Prepare whatever the handler reads before other threads
// start. A C function that returns a status gives MVCCKIT_MISUSE and calls no handler. Wait-free.
inline MisuseHandler set_misuse_handler(MisuseHandler handler) {
  return internal::misuse_handler.exchange(handler != nullptr ? handler : internal::print_misuse,
                                           std::memory_order_relaxed);
}

}  // namespace mvcckit

#endif  // MVCCKIT_MISUSE_H_

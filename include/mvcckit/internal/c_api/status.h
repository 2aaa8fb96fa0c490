// Turns what a C++ call returns, throws or reports as a misuse into a status and a message.

#ifndef MVCCKIT_INTERNAL_C_API_STATUS_H_
#define MVCCKIT_INTERNAL_C_API_STATUS_H_

#include <array>
#include <cstdio>
#include <new>
#include <type_traits>

#include "mvcckit/c_base.h"
#include "mvcckit/misuse.h"
#include "mvcckit/result.h"

namespace mvcckit::internal {

inline thread_local std::array<char, 256> last_message{};

inline mvcckit_status fail(mvcckit_status status, const char* message) {
  std::snprintf(last_message.data(), last_message.size(), "%s", message);
  return status;
}

inline mvcckit_status fail(const Error& error) {
  // In the order of Error::Code. Only a table that follows a log has the later ones.
  constexpr std::array kStatuses = {
      MVCCKIT_MISALIGNED,      MVCCKIT_TOO_SMALL, MVCCKIT_NOT_CREATED,    MVCCKIT_WRONG_VERSION,
      MVCCKIT_WRONG_PARAMETER, MVCCKIT_FULL,      MVCCKIT_HORIZON_PASSED, MVCCKIT_BAD_SNAPSHOT,
      MVCCKIT_BAD_RECORD,      MVCCKIT_EXPIRED};
  static_assert(kStatuses[Error::kExpired] == MVCCKIT_EXPIRED);
  return fail(error.code < kStatuses.size() ? kStatuses[error.code] : MVCCKIT_MISUSE,
              error.message.c_str());
}

inline mvcckit_status status_of(const Result<>& result) {
  return result ? MVCCKIT_OK : fail(result.error());
}

// Returns `action()`, or MVCCKIT_OK if that is void, or the status of whatever stopped it.
[[gnu::always_inline]] inline mvcckit_status guarded(auto action) noexcept {
  struct Misuse {};
  struct Catching {
    Catching() {
      thread_misuse_handler = [](const char* message) {
        fail(MVCCKIT_MISUSE, message);
        throw Misuse();
      };
    }
    ~Catching() { thread_misuse_handler = nullptr; }
  } const catching;
  try {
    if constexpr (std::is_void_v<decltype(action())>) {
      return action(), MVCCKIT_OK;
    } else {
      return action();
    }
  } catch (const Misuse&) {
    return MVCCKIT_MISUSE;
  } catch (const std::bad_alloc&) {
    return fail(MVCCKIT_NO_MEMORY, "out of memory");
  }
}

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_C_API_STATUS_H_

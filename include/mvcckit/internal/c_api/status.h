// Turns what a C++ call returns, throws or reports as a misuse into a status and a message.

#ifndef MVCCKIT_INTERNAL_C_API_STATUS_H_
#define MVCCKIT_INTERNAL_C_API_STATUS_H_

#include <array>
#include <cstdio>
#include <new>

#include "mvcckit/c_api.h"
#include "mvcckit/misuse.h"
#include "mvcckit/result.h"

namespace mvcckit::internal {

inline thread_local std::array<char, 256> last_message{};

inline mvcckit_status fail(mvcckit_status status, const char* message) {
  std::snprintf(last_message.data(), last_message.size(), "%s", message);
  return status;
}

inline mvcckit_status fail(const Error& error) {
  if (error.code == Error::kBadRecord) return fail(MVCCKIT_BAD_RECORD, error.message.c_str());
  static_assert(MVCCKIT_FULL - MVCCKIT_MISALIGNED == Error::kFull, "the codes have one order");
  return fail(static_cast<mvcckit_status>(MVCCKIT_MISALIGNED + int{error.code}),
              error.message.c_str());
}

// Returns `action()`, or the status of whatever stopped it.
mvcckit_status guarded(auto action) noexcept {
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
    return action();
  } catch (const Misuse&) {
    return MVCCKIT_MISUSE;
  } catch (const std::bad_alloc&) {
    return fail(MVCCKIT_NO_MEMORY, "out of memory");
  }
}

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_C_API_STATUS_H_

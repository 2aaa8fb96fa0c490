// A value, or the reason why there is none.
//
//   auto pin = table.pin_at(xid);
//   if (!pin) return report(pin.error().message);
//   pin->move_to(later_xid);

#ifndef MVCCKIT_RESULT_H_
#define MVCCKIT_RESULT_H_

#include <array>
#include <cstdarg>
#include <cstdio>
#include <memory>
#include <string>
#include <utility>
#include <variant>

#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/misuse.h"

namespace mvcckit {

// The reason why a call failed. It is a plain value, which can be copied and moved.
struct Error {
  // The kinds of failure. Later releases may add codes.
  enum Code {
    kMisaligned,      // The memory does not start on a multiple of kSharedAlignment.
    kTooSmall,        // The memory, or the room in its file, is less than `shared_bytes`.
    kNotCreated,      // Nothing has been created in the memory, or not yet.
    kWrongVersion,    // The memory or record is from a release with another layout or format.
    kWrongParameter,  // The memory's part has another kind, options, types or PID namespace.
    kFull,            // A capacity is used up. The message says which.
    kHorizonPassed,   // What the xid or snapshot needs may have been cleaned up.
    kBadSnapshot,     // The snapshot is malformed, or is not valid for this table or call.
    kBadRecord,       // A log record is damaged, or does not fit the records before it.
    kExpired,         // The snapshot's reader has been expired.
    kFollower,        // The table is a replica's, where nothing can be written.
    kLogFailed,       // The engine has failed to flush its log, or to write a commit record.
    kCheckpointDue,   // The log needs a checkpoint record before this commit's.
  };

  // The kind of failure, for a program to test.
  Code code;
  // A description of the failure, for people to read.
  std::string message;
};

// Either a value of type `T` or an Error. It is used like a std::optional. `Result<>` is for a call
// that has no value to return. A result can be copied or moved if `T` can. Many threads may call
// its const members at once, and no member waits for another thread.
template <class T = std::monostate>
class [[nodiscard]] Result {
 public:
  // Makes a result that has `value`, or that has failed with `error`.
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  // Returns true if the result has a value, and false if it has an error.
  [[nodiscard]] bool has_value() const { return state_.index() == 0; }

  // Returns `has_value()`.
  explicit operator bool() const { return has_value(); }

  // Returns the value, which is moved out of an rvalue result. It is a misuse if there is no value.
  T& value() & MVCCKIT_INTERNAL_LIFETIME_BOUND { return checked(state_); }
  const T& value() const& MVCCKIT_INTERNAL_LIFETIME_BOUND { return checked(state_); }
  T value() && { return std::move(value()); }

  // Returns the value, or `fallback` if the result has an error.
  [[nodiscard]] T value_or(T fallback) const& {
    return has_value() ? value() : std::move(fallback);
  }
  [[nodiscard]] T value_or(T fallback) && { return std::move(has_value() ? value() : fallback); }

  // Returns `value()`. It is a misuse if there is no value.
  T& operator*() & MVCCKIT_INTERNAL_LIFETIME_BOUND { return value(); }
  const T& operator*() const& MVCCKIT_INTERNAL_LIFETIME_BOUND { return value(); }
  T operator*() && { return std::move(value()); }

  // Returns a pointer to the value. It is a misuse if there is no value.
  T* operator->() MVCCKIT_INTERNAL_LIFETIME_BOUND { return std::addressof(value()); }
  const T* operator->() const MVCCKIT_INTERNAL_LIFETIME_BOUND { return std::addressof(value()); }

  // Returns the error. It is a misuse if the result has a value.
  [[nodiscard]] const Error& error() const MVCCKIT_INTERNAL_LIFETIME_BOUND {
    const Error* const error = std::get_if<Error>(&state_);
    if (error == nullptr) internal::misuse("a result that has a value was asked for its error");
    return *error;
  }

 private:
  static auto& checked(auto& state) {
    if (const Error* const error = std::get_if<Error>(&state)) {
      internal::misuse("a result has no value: %s", error->message.c_str());
    }
    return *std::get_if<T>(&state);
  }

  std::variant<T, Error> state_;
};

namespace internal {

// Takes the format of printf. It compiles to far less than a sum of strings does.
[[gnu::cold, gnu::format(printf, 2, 3)]] inline Error make_error(Error::Code code,
                                                                 const char* format, ...) {
  std::array<char, 256> message{};
  std::va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message.data(), message.size(), format, arguments);
  va_end(arguments);
  return {code, message.data()};
}

}  // namespace internal

}  // namespace mvcckit

#endif  // MVCCKIT_RESULT_H_

// A value, or the reason why there is none.
//
//   auto pin = table.pin_at(xid);
//   if (!pin) return report(pin.error().message);
//   pin->move_to(later_xid);

#ifndef MVCCKIT_RESULT_H_
#define MVCCKIT_RESULT_H_

#include <memory>
#include <string>
#include <utility>
#include <variant>

#include "mvcckit/internal/base/lifetime.h"
#include "mvcckit/misuse.h"

namespace mvcckit {

struct Error {
  // Later releases may add codes.
  enum Code {
    kMisaligned,      // The memory does not start on a multiple of kSharedAlignment.
    kTooSmall,        // The memory is shorter than `shared_bytes`.
    kNotCreated,      // Nothing has been created in the memory, or not yet.
    kWrongVersion,    // It was made by a release with another layout or a later format.
    kWrongParameter,  // It holds another part, or one with other options or template arguments.
    kFull,            // A capacity is used up. The message says which.
    kHorizonPassed,   // What the xid or snapshot needs may have been cleaned up.
    kBadSnapshot,     // The text is no snapshot, or none that this table has given.
    kBadRecord,  // A record from the engine's log is damaged, or does not fit what came before.
    kExpired,    // The snapshot's reader has been expired.
    kFollower,   // The table is a replica's, where nothing can be written.
    kLogFailed,  // A flush of the engine's log has failed.
  };

  Code code;
  std::string message;  // For people.
};

// Asking for the value of an error, or the other way round, is a misuse.
template <class T = std::monostate>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  [[nodiscard]] bool has_value() const { return state_.index() == 0; }
  explicit operator bool() const { return has_value(); }

  T& value() & MVCCKIT_INTERNAL_LIFETIME_BOUND { return checked(state_); }
  const T& value() const& MVCCKIT_INTERNAL_LIFETIME_BOUND { return checked(state_); }
  T value() && { return std::move(value()); }

  [[nodiscard]] T value_or(T fallback) const& {
    return has_value() ? value() : std::move(fallback);
  }
  [[nodiscard]] T value_or(T fallback) && { return std::move(has_value() ? value() : fallback); }

  T& operator*() & MVCCKIT_INTERNAL_LIFETIME_BOUND { return value(); }
  const T& operator*() const& MVCCKIT_INTERNAL_LIFETIME_BOUND { return value(); }
  T operator*() && { return std::move(value()); }
  T* operator->() MVCCKIT_INTERNAL_LIFETIME_BOUND { return std::addressof(value()); }
  const T* operator->() const MVCCKIT_INTERNAL_LIFETIME_BOUND { return std::addressof(value()); }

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

}  // namespace mvcckit

#endif  // MVCCKIT_RESULT_H_

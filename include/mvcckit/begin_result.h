// What a table's `begin` returns: an xid, or the reason why there is none.
//
//   const auto xid = table.begin();
//   if (!xid) return report(xid.error().message);

#ifndef MVCCKIT_BEGIN_RESULT_H_
#define MVCCKIT_BEGIN_RESULT_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "mvcckit/misuse.h"
#include "mvcckit/result.h"

namespace mvcckit {

// A std::optional of the new xid, which can also say why it is empty. It has all the members of
// std::optional, and compares with `==` as an optional does. A failed `begin` builds no message
// until `error` is called. `Optional` below is `std::optional<std::uint64_t>`.
class BeginResult : public std::optional<std::uint64_t> {
  using Optional = std::optional<std::uint64_t>;

 public:
  using Optional::Optional;

  // Makes a result, as a table's `begin` does. If `xid` is empty, `max_running` is the limit that
  // was reached, or zero if the table is a follower.
  BeginResult(Optional xid, std::size_t max_running = 0)
      : Optional(xid), max_running_(max_running) {}

  // Returns why there is no xid: kFull, with a message that names the limit, or kFollower from a
  // follower that has not been promoted. It is a misuse if there is an xid.
  [[nodiscard]] Error error() const {
    if (has_value()) internal::misuse("a result that has a value was asked for its error");
    if (max_running_ == 0) return {Error::kFollower, "the table is a follower, and gives no xids"};
    return internal::make_error(
        Error::kFull, "max_running is %zu, and that many xids have not finished", max_running_);
  }

  // The operators of std::optional would take a BeginResult for a value, and not for an optional.
  friend bool operator==(const BeginResult& a, const Optional& b) { return a.xid() == b; }
  template <std::convertible_to<Optional> Other>
  friend bool operator==(const BeginResult& a, const Other& b) {
    return a.xid() == Optional(b);
  }

 private:
  const Optional& xid() const { return *this; }

  std::size_t max_running_ = 0;  // Zero for a follower.
};

}  // namespace mvcckit

#endif  // MVCCKIT_BEGIN_RESULT_H_

// Makes a wrong argument a compile error whose first line is a sentence: a template argument, an
// xid of 32 bits, or the language standard.

#ifndef MVCCKIT_INTERNAL_BASE_ARGUMENTS_H_
#define MVCCKIT_INTERNAL_BASE_ARGUMENTS_H_

#if __cplusplus < 202002L
#error "mvcckit needs C++20: compile with -std=c++20 or later"
#endif

#include <concepts>
#include <cstdint>
#include <span>
#include <type_traits>

// Class templates are constrained by `Name`, which holds where `Concept` does and is a compile
// error elsewhere. To test a type, use `Concept`.
#define MVCCKIT_INTERNAL_EXPLAINED(Name, Concept, message) \
  namespace internal {                                     \
  template <bool kHolds>                                   \
  struct Name##Check {                                     \
    static_assert(kHolds, "mvcckit: " message);            \
    static constexpr bool kValue = kHolds;                 \
  };                                                       \
  template <class T>                                       \
  concept Name = Name##Check<Concept<T>>::kValue;          \
  }

#define MVCCKIT_INTERNAL_NARROW_XID "mvcckit: this call takes 64-bit xids; use widen_xid"

namespace mvcckit::internal {

// A 64-bit integer, a literal, or anything that converts to a 64-bit integer. A 32-bit xid would
// otherwise convert silently, and mean another transaction once the xids have wrapped.
class WideXid {
 public:
  template <std::convertible_to<std::uint64_t> Number>
  constexpr WideXid(const Number& xid) : xid_(static_cast<std::uint64_t>(xid)) {
    if constexpr (requires { +xid; }) static_assert(sizeof(+xid) >= 8, MVCCKIT_INTERNAL_NARROW_XID);
  }

  // Any other 32-bit temporary is no constant, and does not compile. The compilers' message for
  // that cannot be chosen, so the warning supplies ours.
  consteval WideXid(int&& literal) : xid_(static_cast<std::uint64_t>(literal)) {}
  [[deprecated(MVCCKIT_INTERNAL_NARROW_XID ", or a literal without the suffix U")]]
  consteval WideXid(unsigned&& literal)
      : xid_(literal) {}

  constexpr operator std::uint64_t() const { return xid_; }

 private:
  std::uint64_t xid_;
};

// A span of 64-bit xids.
class WideXids : public std::span<const std::uint64_t> {
 public:
  using span::span;
  constexpr WideXids(span xids) : span(xids) {}

  template <std::convertible_to<std::span<const std::uint32_t>> Narrow>
  WideXids(const Narrow& /*xids*/) {
    static_assert(sizeof(Narrow) == 0, MVCCKIT_INTERNAL_NARROW_XID);
  }
};

// The default of a callback.
struct Ignore {
  void operator()(const auto&... /*arguments*/) const {}
};

// For a class whose xids have either width.
template <class Xid>
using Checked = std::conditional_t<sizeof(Xid) == 8, WideXid, Xid>;
template <class Xid>
using CheckedSpan = std::conditional_t<sizeof(Xid) == 8, WideXids, std::span<const Xid>>;

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_ARGUMENTS_H_

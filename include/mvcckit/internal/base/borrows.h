// Whether a type is known to refer to memory that it does not own: a pointer, a view or a span, or
// a standard container of such. A struct's members cannot be seen.

#ifndef MVCCKIT_INTERNAL_BASE_BORROWS_H_
#define MVCCKIT_INTERNAL_BASE_BORROWS_H_

#include <concepts>
#include <cstddef>
#include <functional>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

namespace mvcckit::internal {

template <class T>
struct Borrows;

template <class... T>
using AnyBorrows = std::disjunction<Borrows<std::remove_cv_t<T>>...>;

// The string views and slices of the standard library, abseil, Boost, LevelDB and RocksDB.
template <class T>
concept Slice = std::is_trivially_copyable_v<T> && requires(T slice) { slice.remove_prefix(0); };

template <class T>
concept HoldsBorrowers =
    !std::same_as<typename T::value_type, T> && AnyBorrows<typename T::value_type>::value;

template <class T>
struct Borrows : std::bool_constant<std::is_pointer_v<T> || std::is_reference_v<T> || Slice<T> ||
                                    HoldsBorrowers<T>> {};
template <class T, std::size_t kExtent>
struct Borrows<std::span<T, kExtent>> : std::true_type {};
template <class T>
struct Borrows<std::reference_wrapper<T>> : std::true_type {};
template <class A, class B>
struct Borrows<std::pair<A, B>> : AnyBorrows<A, B> {};
template <class... T>
struct Borrows<std::tuple<T...>> : AnyBorrows<T...> {};
template <class... T>
struct Borrows<std::variant<T...>> : AnyBorrows<T...> {};

template <class T>
concept OwnsItsBytes = !AnyBorrows<T>::value;

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_BORROWS_H_

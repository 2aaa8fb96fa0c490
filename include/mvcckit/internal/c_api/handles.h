// What the C interface's pointers to a table and its snapshots point to, and the checks of arrays.

#ifndef MVCCKIT_INTERNAL_C_API_HANDLES_H_
#define MVCCKIT_INTERNAL_C_API_HANDLES_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <variant>

#include "mvcckit/c_api.h"
#include "mvcckit/census.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/internal/c_api/status.h"
#include "mvcckit/misuse.h"
#include "mvcckit/reader_id.h"
#include "mvcckit/result.h"
#include "mvcckit/shared_memory.h"
#include "mvcckit/transaction_table.h"

namespace mvcckit::internal {

template <template <class Table> class Of>
using OfEitherTable = std::variant<Of<TransactionTable<>>, Of<CsnTable<>>>;

template <class Table>
using ReaderOf = typename Table::Reader;
template <class Table>
using HandleOf = typename Table::PinnedSnapshot;

// Calls `action` with what a variant for either table holds.
[[gnu::always_inline]] inline auto with(auto& variant, auto action) {
  return variant.index() == 0 ? action(*std::get_if<0>(&variant))
                              : action(*std::get_if<1>(&variant));
}

// Its bounds are zero while it is spare, so that every lookup reaches the empty handle.
struct CSnapshot : mvcckit_snapshot {
  static const CSnapshot& of(const mvcckit_snapshot* head) {
    return *static_cast<const CSnapshot*>(head);
  }

  OfEitherTable<HandleOf> handle;
  mvcckit_reader* reader = nullptr;  // Null while it is spare.
  CSnapshot* next_spare = nullptr;
};

// Refuses a count that no array of such elements can have, such as a negative one.
inline void check_count(std::size_t count, std::size_t element_size) {
  check_range("an array", "the length", count, 0, PTRDIFF_MAX / element_size);
}

template <class T>
[[gnu::always_inline]] inline std::span<T> array_at(T* first, std::size_t count) {
  if (first == nullptr && count != 0) misuse("the memory is null");
  check_count(count, sizeof(T));
  return {first, count};
}

inline std::span<std::byte> bytes_at(void* memory, std::size_t bytes) {
  return array_at(static_cast<std::byte*>(memory), bytes);
}

// Copies `items` to the caller's array if they fit, and in any case says how many there are.
template <class T>
mvcckit_status copy_out(const char* what, const auto& items, T* array, std::size_t room,
                        std::size_t* count) {
  const std::span<T> out = array_at(array, room);
  *count = items.size();
  if (items.size() > room)
    return fail(make_error(Error::kTooSmall, "there are more %s than fit", what));
  std::ranges::copy(items, out.begin());
  return MVCCKIT_OK;
}

template <class Part>
auto open_part(bool is_new, std::span<std::byte> memory, const auto& options) {
  return is_new ? create_in<Part>(memory, options) : attach_to<Part>(memory, options);
}

}  // namespace mvcckit::internal

// NOLINTBEGIN(readability-identifier-naming): C knows these names.

struct mvcckit_table {
  auto with(auto action) const {
    return mvcckit::internal::with(view, [&](const auto& table) { return action(*table); });
  }

  mvcckit::internal::OfEitherTable<std::shared_ptr> view;
};

struct mvcckit_reader {
  mvcckit::ReaderKind kind;
  mvcckit_table table;
  mvcckit::internal::OfEitherTable<mvcckit::internal::ReaderOf> reader;
  std::deque<mvcckit::internal::CSnapshot> snapshots = {};  // After the reader, so they go first.
  mvcckit::internal::CSnapshot* spare = nullptr;
};

struct mvcckit_census : mvcckit::Census {};

// NOLINTEND(readability-identifier-naming)

#endif  // MVCCKIT_INTERNAL_C_API_HANDLES_H_

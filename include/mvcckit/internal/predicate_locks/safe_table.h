// An abseil hash table that survives a failed allocation.
//
// abseil's tables are left broken if they fail to grow, and they do not say which insertion will
// grow them. So this class counts the insertions that are sure to fit, and then moves the elements
// to a new table. That takes amortised constant time. Making and moving an element must not throw.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_SAFE_TABLE_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_SAFE_TABLE_H_

#include <algorithm>
#include <cstddef>
#include <utility>

#include "mvcckit/internal/base/exceptions.h"

namespace mvcckit::internal {

template <class Table>
class SafeTable : private Table {
 public:
  using Table::begin, Table::end, Table::empty, Table::size;
  using Table::contains, Table::find, Table::erase;

  // The next `count` calls of `add` will not allocate.
  void make_room(std::size_t count) {
    if (room_ < count) [[unlikely]] {
      rebuild(size() + count);
    }
  }

  // The key must be new.
  auto add(auto&&... parts) {
    make_room(1);
    --room_;
    return Table::emplace(std::forward<decltype(parts)>(parts)...).first;
  }

  // Keeps only the memory of a small table.
  void clear() {
    if (this->capacity() > kSmall) static_cast<Table&>(*this) = Table();
    Table::clear();
    count_room();
  }

  // Gives memory back if most buckets are vacant.
  void shrink() {
    if (this->capacity() <= 4 * size() + 16) return;
    empty() ? clear() : if_memory_allows([this] { rebuild(size()); });
  }

  bool has_memory() const { return this->capacity() >= kSmall; }

  // Shortly before it grows, this includes the next table, since it will then have both.
  std::size_t bytes() const {
    const std::size_t buckets = this->capacity() * (room_ < this->capacity() / 64 ? 3 : 1);
    return has_memory() ? 48 + buckets * (sizeof(typename Table::value_type) + 1) : 0;
  }

 private:
  static constexpr std::size_t kSmall = 7;

  [[gnu::noinline]] void rebuild(std::size_t count) {
    Table fresh(std::max(count + count / 3 + 1, kSmall));
    fresh.reserve(fresh.capacity() * 7 / 8);
    for (auto& element : *this) fresh.insert(std::move(element));
    Table::swap(fresh);
    count_room();
  }

  // For a table without tombstones. `reserve` has nothing to allocate, but it keeps a sanitizer's
  // build of abseil from growing at random.
  void count_room() {
    const std::size_t most = this->capacity() * 7 / 8;
    this->reserve(most);
    room_ = most - size();
  }

  std::size_t room_ = 0;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_SAFE_TABLE_H_

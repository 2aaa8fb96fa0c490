// Hash containers, behind room for the first few elements.
//
// Short transactions put one entry in a partition and a few in a set of their own, and remove them
// again. Without hashing, that takes a third of the instructions. Neither is thread-safe. A call
// that runs out of memory changes nothing.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_SMALL_FIRST_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_SMALL_FIRST_H_

#include <array>
#include <cstddef>
#include <iterator>
#include <unordered_map>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/budget.h"
#include "mvcckit/internal/predicate_locks/safe_table.h"

namespace mvcckit::internal {

// A map whose newest entry lies in place. A `Value` is `empty()` at first, and then as good as
// absent. The other entries are nodes, so that its memory rises and falls in small steps.
template <class Key, class Value>
class NewestFirstMap {
 public:
  using value_type = std::pair<Key, Value>;

  static constexpr std::size_t kEntryBytes = heap_bytes(sizeof(void*) + sizeof(value_type));

  std::size_t size() const { return rest_.size() + !newest_.second.empty(); }

  std::size_t bytes() const {
    return rest_.size() * kEntryBytes + (rest_.bucket_count() - 1) * sizeof(void*);
  }

  // Null or an empty value if there is none.
  Value* find(const Key& key) {
    if (newest_.first == key) return &newest_.second;
    return rest_.empty() ? nullptr : find_in_rest(key);
  }

  // May drop other entries whose value `is_obsolete`, as an empty one must be.
  Value& find_or_add(const Key& key, auto is_obsolete) {
    if (Value* const found = find(key)) return *found;
    if (!rest_.empty() || !is_obsolete(newest_.second)) [[unlikely]] {
      set_newest_aside(is_obsolete);
    }
    newest_.first = key;
    newest_.second.clear();
    return newest_.second;
  }

  // After the key's value has been emptied.
  void erase(const Key& key) {
    if (newest_.first != key) erase_from_rest(key);
  }

  void for_each(auto visit) const {
    if (!newest_.second.empty()) visit(newest_.first, newest_.second);
    for (const auto& [key, value] : rest_) visit(key, value);
  }

  // Calls change(key, value) on each entry, and drops those that it empties.
  void sweep(auto change) {
    if (!newest_.second.empty()) change(newest_.first, newest_.second);
    for (auto entry = rest_.begin(); entry != rest_.end();) {
      change(entry->first, entry->second);
      entry = entry->second.empty() ? rest_.erase(entry) : std::next(entry);
    }
    shrink();
  }

 private:
  [[gnu::noinline]] Value* find_in_rest(const Key& key) {
    const auto found = rest_.find(key);
    return found == rest_.end() ? nullptr : &found->second;
  }

  [[gnu::noinline]] void erase_from_rest(const Key& key) {
    rest_.erase(key);
    shrink();
  }

  void shrink() {
    if (rest_.bucket_count() <= 4 * rest_.size() + 64) return;
    if_memory_allows([this] { rest_.rehash(2 * rest_.size()); });
  }

  [[gnu::noinline]] void set_newest_aside(auto is_obsolete) {
    if (!is_obsolete(newest_.second)) {
      rest_[newest_.first] = std::move(newest_.second);
    } else if (rest_.size() <= 4) {
      sweep([&](const Key& /*key*/, Value& value) {
        if (is_obsolete(value)) value.clear();
      });
    }
  }

  // Because it cannot throw, the standard library keeps no copy of it in each node.
  struct Hash {
    std::size_t operator()(const Key& key) const noexcept { return StableHash()(key); }
  };

  value_type newest_{};  // Its key is not in `rest_`.
  std::unordered_map<Key, Value, Hash> rest_;
};

template <class T, class Hash = StableHash>
class SmallFirstSet {
 public:
  std::size_t size() const { return few_size_ + many_.size(); }
  std::size_t bytes() const { return many_.bytes(); }
  bool is_in_place() const { return !many_.has_memory(); }

  bool contains(const T& element) const {
    if (!many_.empty()) return many_.contains(element);
    for (std::size_t i = 0; i < few_size_; ++i) {
      if (few_[i] == element) return true;
    }
    return false;
  }

  // The next `insert` will not allocate.
  void make_room() {
    if (!has_room_in_place()) many_.make_room(few_size_ + 1);
  }

  // It must be new.
  void insert(const T& element) {
    if (has_room_in_place()) [[likely]] {
      few_[few_size_++] = element;
      return;
    }
    make_room();
    while (few_size_ > 0) many_.add(few_[--few_size_]);
    many_.add(element);
  }

  void erase(const T& element) {
    if (!many_.empty()) many_.erase(element);
    for (std::size_t i = 0; i < few_size_; ++i) {
      if (few_[i] == element) few_[i] = few_[--few_size_];
    }
  }

  // Calls `visit` on each, and leaves none.
  void drain(auto visit) {
    for (; few_size_ > 0; --few_size_) visit(few_[few_size_ - 1]);
    if (!many_.has_memory()) return;
    for (const T& element : std::exchange(many_, {})) visit(element);
  }

 private:
  bool has_room_in_place() const { return many_.empty() && few_size_ < few_.size(); }

  SafeTable<absl::flat_hash_set<T, Hash>> many_;
  std::size_t few_size_ = 0;  // Zero unless `many_` is empty.
  std::array<T, 8> few_{};
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_SMALL_FIRST_H_

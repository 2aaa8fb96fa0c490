// What a table keeps of xids that run for too long to stay in its ring: words of a bitmap by their
// numbers, or CSNs by their xids.
//
// The list is sorted by key, so a lookup is a binary search. Entries stay put, and `compact` copies
// the live ones to a second list, so a reader never waits for the one writer. A reader that
// overlaps two compactions may see garbage, in bounds; the table detects that.
//
// Every store here releases and pairs with every reader's acquire, for two reasons. An entry is
// complete before `extent` counts it. And whoever sees a change also sees what the table published
// before making it.

#ifndef MVCCKIT_INTERNAL_TABLE_OLD_LIST_H_
#define MVCCKIT_INTERNAL_TABLE_OLD_LIST_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

template <class Policy>
class OldList {
 public:
  static std::size_t bytes_for(std::size_t capacity) {
    return Region::bytes_for<AtomicU64<Policy>>() + Region::bytes_for<Entry>(2 * capacity);
  }

  OldList(Region& region, std::size_t capacity)
      : extent_(region.place<AtomicU64<Policy>>().data()),
        entries_(region.place<Entry>(2 * capacity).data()),
        capacity_(capacity) {}

  // Zero if `key` is not here.
  std::uint64_t value_of(std::uint64_t key) const {
    const Entry* entry = find(key);
    return entry != nullptr ? entry->load_value() : 0;
  }

  // Calls visit(key, value), oldest first, for the keys below `limit` while it returns true.
  template <class Visit>
  void for_each_below(std::uint64_t limit, Visit visit) const {
    for (const Entry& entry : current()) {
      const std::uint64_t key = entry.load_key();
      if (key >= limit || !visit(key, entry.load_value())) return;
    }
  }

  // The rest is for the writer.

  [[gnu::noinline]] void append(std::uint64_t key, std::uint64_t value) {
    const std::uint64_t extent = extent_->load(std::memory_order_relaxed) + 2;
    list(extent).back().fill(key, value);
    publish(extent);
  }

  // `key` must be here.
  [[gnu::noinline]] void set(std::uint64_t key, std::uint64_t value) {
    find(key)->store_value(value);
  }

  // The first key after `key`, which must be here, that has `value`.
  std::optional<std::uint64_t> next_with(std::uint64_t value, std::uint64_t key) const {
    const std::span<Entry> all = current();
    for (const Entry& entry : std::span(find(key) + 1, all.data() + all.size())) {
      if (entry.load_value() == value) return entry.load_key();
    }
    return std::nullopt;
  }

  std::size_t size() const { return current().size(); }

  // Drops the entries whose value is at most `dead`.
  [[gnu::noinline]] void compact(std::uint64_t dead) {
    std::uint64_t extent = 1 - extent_->load(std::memory_order_relaxed) % 2;
    for (const Entry& entry : current()) {
      if (const std::uint64_t value = entry.load_value(); value > dead) {
        extent += 2;
        list(extent).back().fill(entry.load_key(), value);
      }
    }
    publish(extent);
  }

 private:
  class Entry {
   public:
    // Pairs with the release in `fill`.
    std::uint64_t load_key() const { return key_.load(std::memory_order_acquire); }
    // Pairs with the release in `store_value`.
    std::uint64_t load_value() const { return value_.load(std::memory_order_acquire); }
    // Pairs with the acquire in `load_value`.
    void store_value(std::uint64_t value) { value_.store(value, std::memory_order_release); }
    void fill(std::uint64_t key, std::uint64_t value) {
      // Pairs with the acquire in `load_key`.
      key_.store(key, std::memory_order_release);
      store_value(value);
    }

   private:
    AtomicU64<Policy> key_;
    AtomicU64<Policy> value_;
  };

  std::span<Entry> list(std::uint64_t extent) const {
    return {entries_ + extent % 2 * capacity_, static_cast<std::size_t>(extent / 2)};
  }

  // Pairs with the release in `publish`.
  std::span<Entry> current() const { return list(extent_->load(std::memory_order_acquire)); }

  // Pairs with the acquire in `current`.
  void publish(std::uint64_t extent) { extent_->store(extent, std::memory_order_release); }

  [[gnu::noinline]] Entry* find(std::uint64_t key) const {
    // Written out, because std::lower_bound requires an order that a lapped reader may not see.
    for (std::span<Entry> rest = current(); !rest.empty();) {
      const std::size_t middle = rest.size() / 2;
      const std::uint64_t found = rest[middle].load_key();
      if (found == key) return &rest[middle];
      rest = found < key ? rest.subspan(middle + 1) : rest.first(middle);
    }
    return nullptr;
  }

  AtomicU64<Policy>* extent_;  // Twice the number of entries, plus which list is current.
  Entry* entries_;
  std::size_t capacity_;  // Of each list.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TABLE_OLD_LIST_H_

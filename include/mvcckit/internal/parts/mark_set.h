// A set of xids in fixed memory, of which it touches only as much as its contents need.
//
// Xids are in groups of 64, each a word of bits. The groups lie in a hash table with linear
// probing. Before that is a filter, with as many words as the table has buckets, in which each
// group is merged into the word that its number gives. So most xids that are absent cost one word.
//
// A writer holds a lock, and adds an xid in place. To grow or shrink the set it fills the other of
// two buffers, and then publishes that. A writer may die anywhere. Readers are lock-free.

#ifndef MVCCKIT_INTERNAL_PARTS_MARK_SET_H_
#define MVCCKIT_INTERNAL_PARTS_MARK_SET_H_

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/part_lock.h"
#include "mvcckit/internal/shared_memory/buffers.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"

namespace mvcckit::internal {

struct MarkGroup {
  std::uint64_t group;  // xid / 64
  std::uint64_t bits;
};

template <class Policy, class Lock>
class MarkSet {
  using Writers = BufferWriters<Policy, Lock, 2>;

 public:
  MarkSet(Region& region, std::size_t max_groups)
      : latest_(region.place<AtomicU64<Policy>>().data()),
        shared_(region.place<Shared>().data()),
        buffers_(region, words_for(max_groups)),
        writers_(region, buffers_),
        max_groups_(max_groups) {
    if (region.is_new()) rebuild(0, [](auto /*visit*/) {});
  }

  // At least how many groups have a mark.
  std::size_t groups() const {
    return static_cast<std::size_t>(shared_->groups.load(std::memory_order_relaxed));
  }

  bool contains(std::uint64_t xid) const {
    const Table table = latest();
    if ((table.buffer[table.filter_of(xid / 64)] & bit_of(xid)) == 0 && table.buffer.is_intact())
        [[likely]] {
      return false;
    }
    return (bits_of(xid / 64) & bit_of(xid)) != 0;
  }

  [[gnu::noinline]] std::uint64_t bits_of(std::uint64_t group) const {
    for (;;) {
      const Table table = latest();
      const std::uint64_t bits = table.bits_of(group);
      if (table.buffer.is_intact()) return bits;
    }
  }

  // False if that would take more than `max_groups`.
  bool add(std::uint64_t xid) {
    const std::lock_guard guard(shared_->lock);
    if (latest().bits_of(xid / 64) == 0) {
      const std::size_t count = groups() + 1;
      if (count > max_groups_) return false;
      if (const Table old = latest(); buckets_for(count) > old.buckets()) {
        rebuild(count, [&](auto visit) { old.for_each(visit); });
      }
      shared_->groups.store(count, std::memory_order_relaxed);
    }
    latest().add(xid / 64, bit_of(xid));
    return true;
  }

  // In ascending order. A mark that is added or removed during the call may be listed or not.
  std::vector<MarkGroup> list() const {
    std::vector<MarkGroup> found;
    found.reserve(groups());
    for (;; found.clear()) {
      const Table table = latest();
      table.for_each([&](auto group, auto bits) { found.push_back({group, bits}); });
      if (table.buffer.is_intact()) break;
    }
    std::ranges::sort(found, {}, &MarkGroup::group);
    return found;
  }

  // Counts the groups even if none is unwanted, since a writer may have died before it did.
  void remove(std::span<const MarkGroup> unwanted) {
    const std::lock_guard guard(shared_->lock);
    const Table old = latest();
    for (const auto& [group, bits] : unwanted) {
      const std::size_t at = old.find(group) + 1;
      old.buffer.set(at, old.buffer[at] & ~bits);
    }
    std::size_t count = 0;
    old.for_each([&](std::uint64_t /*group*/, std::uint64_t /*bits*/) { ++count; });
    rebuild(count, [&](auto visit) { old.for_each(visit); });
    shared_->groups.store(count, std::memory_order_relaxed);
  }

 private:
  struct Shared {
    void share() { lock.share(); }

    PartLock<Lock> lock;
    AtomicU64<Policy> groups;
  };

  // The buffer has the filter, and then for each bucket a key, which is the group plus one, and its
  // bits. Its edition ends in the logarithm of the buckets, so a reader of garbage stays in bounds.
  struct Table {
    int shift() const { return static_cast<int>(buffer.label() / 2 % 32); }
    std::size_t buckets() const { return std::size_t{1} << shift(); }
    std::size_t filter_of(std::uint64_t group) const {
      return static_cast<std::size_t>(group) & (buckets() - 1);
    }

    // Where the group's key is, or would go.
    std::size_t find(std::uint64_t group) const {
      auto bucket = static_cast<std::size_t>(group * 0x9e3779b97f4a7c15 >> (64 - shift()));
      for (std::size_t left = buckets(); left > 1;
           --left, bucket = (bucket + 1) & (buckets() - 1)) {
        const std::uint64_t key = buffer[buckets() + 2 * bucket];
        if (key == 0 || key == group + 1) break;
      }
      return buckets() + 2 * bucket;
    }

    std::uint64_t bits_of(std::uint64_t group) const {
      const std::size_t at = find(group);
      return buffer[at] == group + 1 ? buffer[at + 1] : 0;
    }

    void add(std::uint64_t group, std::uint64_t bits) const {
      const std::size_t at = find(group);
      buffer.set(filter_of(group), buffer[filter_of(group)] | bits);
      buffer.set(at, group + 1);
      buffer.set(at + 1, buffer[at + 1] | bits);
    }

    void for_each(auto visit) const {
      for (std::size_t at = buckets(); at < 3 * buckets(); at += 2) {
        if (const std::uint64_t bits = buffer[at + 1]) visit(buffer[at] - 1, bits);
      }
    }

    Buffer<Policy> buffer;
  };

  static std::size_t buckets_for(std::size_t groups) {
    return std::bit_ceil(groups + groups / 2 + 2);
  }
  static std::size_t words_for(std::size_t groups) { return 3 * buckets_for(groups); }

  Table latest() const {
    // Pairs with the release in `rebuild`.
    return {buffers_[latest_->load(std::memory_order_acquire)]};
  }

  // Publishes a table for `groups` groups, with those that for_each_group(visit) gives.
  void rebuild(std::size_t groups, auto for_each_group) {
    auto draft = *writers_.take(latest_->load(std::memory_order_relaxed) + 1, 1, /*waits=*/true);
    const auto shift = static_cast<std::uint64_t>(std::countr_zero(buckets_for(groups)));
    const Table table{draft.start(draft.next_use() * 32 + shift, words_for(groups))};
    for (std::size_t i = 0; i < words_for(groups); ++i) table.buffer.set(i, 0);
    for_each_group([&](std::uint64_t group, std::uint64_t bits) { table.add(group, bits); });
    // Pairs with the acquire in `latest`.
    latest_->store(table.buffer.label(), std::memory_order_release);
  }

  AtomicU64<Policy>* latest_;  // A label.
  Shared* shared_;
  Buffers<Policy, 2> buffers_;
  Writers writers_;
  std::size_t max_groups_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PARTS_MARK_SET_H_

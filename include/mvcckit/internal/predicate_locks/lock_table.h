// The shared half of the predicate locks: partitions for each granularity, and the holders' slots.
//
// A partition's lock comes before a slot's, and before any lock that a probe's callback takes.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_TABLE_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_TABLE_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/padding.h"
#include "mvcckit/internal/base/stable_hash.h"
#include "mvcckit/internal/predicate_locks/lock_index.h"
#include "mvcckit/internal/predicate_locks/lock_partition.h"
#include "mvcckit/internal/predicate_locks/partitions.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

inline Point point_of(RelationId relation, PageId page = {}) {
  return {relation, static_cast<std::uint64_t>(page)};
}

inline void check_page(PageId page) {
  if (page == kNoPage) misuse("kNoPage cannot be locked, split or merged");
}

template <class Key, class Policy, class Lock>
class LockTable {
  using Points = LockPartition<PointIndex, Policy, Lock>;
  using Ranges = LockPartition<RangeIndex<Key>, Policy, Lock>;

 public:
  // Holders get room for their own records this many at a time. The first batch is always there.
  static constexpr std::size_t kBatch = 32;

  // In sixteenths of the budget, tuples get six, ranges and the holders' own records four each, and
  // pages and relations one each. All ranges of a relation are in one partition, so there are few
  // and large ones for them.
  explicit LockTable(const PredicateLockOptions& options)
      : options_(checked(options)),
        spare_batches_(share(4, kBatch * (kRecordBytes + 2 * options.heap_bytes_per_key))),
        tuples_(options.partitions, share(6, kPointBytes), forgotten_),
        pages_(options.partitions, share(1, kPointBytes), forgotten_),
        ranges_((options.partitions + 31) / 32, share(4, kRangeBytes + options.heap_bytes_per_key),
                forgotten_),
        relations_(options.partitions, share(1, kPointBytes), forgotten_),
        slots_(options.max_holders),
        free_slots_(options.max_holders) {
    std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
  }

  ~LockTable() {
    if (const std::size_t open = slots_.size() - free_slots_.size(); open != 0) {
      misuse("predicate locks were destroyed before %zu of their holders or sessions", open);
    }
  }

  const PredicateLockOptions& options() const { return options_; }

  // Always by the hash of the binary that made this table, since each copy of abseil has its seed.
  std::uint64_t hash_of(const KeyView<Key>& key) const {
    if constexpr (std::is_integral_v<Key> && sizeof(Key) <= 8) {
      return scramble(static_cast<std::uint64_t>(key) ^ seed_);
    } else {
      return hash_(key);
    }
  }

  // A new `Holder(owner, slot)`, which closes that slot in the end. Null if there is no slot.
  template <class Holder>
  std::unique_ptr<Holder> open(auto& owner) {
    const std::lock_guard guard(free_slots_lock_);
    if (free_slots_.empty()) return nullptr;
    auto holder = std::make_unique<Holder>(owner, free_slots_.back());
    free_slots_.pop_back();
    return holder;
  }

  void close_slot(std::uint32_t slot) {
    const std::lock_guard guard(free_slots_lock_);
    free_slots_.push_back(slot);
  }

  bool try_take_batch() {
    std::uint64_t spare = spare_batches_.load(std::memory_order_relaxed);
    while (spare != 0 &&
           !spare_batches_.compare_exchange_weak(spare, spare - 1, std::memory_order_relaxed)) {
    }
    return spare != 0;
  }

  void return_batches(std::size_t count) {
    spare_batches_.fetch_add(count, std::memory_order_relaxed);
  }

  Points& tuples(const Point& point) { return tuples_.of(mix(point)); }
  Points& pages(const Point& point) { return pages_.of(mix(point)); }
  Ranges& ranges(RelationId relation) { return ranges_.of(static_cast<std::uint64_t>(relation)); }
  Points& relations(RelationId relation) {
    return relations_.of(static_cast<std::uint64_t>(relation));
  }

  // Fine to coarse.
  void probe(RelationId relation, const KeyView<Key>& key, PageId page, std::uint64_t since,
             auto& visit) {
    using enum Granularity;
    const Point tuple{relation, hash_of(key)};
    probe_in(tuples(tuple), kTuple, tuple, since, visit);
    if (const Point point = point_of(relation, page); page != kNoPage) {
      probe_in(pages(point), kPage, point, since, visit);
    }
    const Cut<const KeyView<Key>*> cut{relation, std::addressof(key), false};
    probe_in(ranges(relation), kRange, cut, since, visit);
    probe_in(relations(relation), kRelation, point_of(relation), since, visit);
  }

  void probe(RelationId relation, std::uint64_t since, auto& visit) {
    for_each_partition(relation, [&](auto& partition, Granularity granularity) {
      probe_in(partition, granularity, relation, since, visit);
    });
  }

  void copy_page(RelationId relation, PageId from, PageId to) {
    check_page(from);
    check_page(to);
    page_moves_.fetch_add(1, std::memory_order_relaxed);
    const Point source = point_of(relation, from);
    const Point target = point_of(relation, to);
    copy(pages(source), source, pages(target), target);
  }

  void copy_relation(RelationId relation, RelationId heir) {
    for_each_partition(relation, [&](auto& partition, Granularity /*granularity*/) {
      copy(partition, relation, relations(heir), point_of(heir));
    });
  }

  // Removes the locks that `copy` gave to `holder`. Its own have gone, but a copy can be copied.
  void remove_copies(std::uint32_t holder, const Stamp& stamp) {
    // The lock of the partition that a copy came from orders the flag.
    while (slots_[holder].has_copies.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      Slot& slot = slots_[holder];
      std::unique_lock guard(slot.lock);
      slot.has_copies.store(0, std::memory_order_relaxed);
      const auto copies = std::exchange(slot.copies, {});
      guard.unlock();
      for (const auto& [partition, point] : copies)
        partition->remove_for_good(point, holder, stamp);
    }
  }

  // Changes when keys move between pages. The engine's latch on the page orders it.
  std::uint64_t page_moves() const { return page_moves_.load(std::memory_order_relaxed); }

  void forget_up_to(std::uint64_t stamp) { forgotten_.store(stamp, std::memory_order_relaxed); }
  const AtomicU64<Policy>& forgotten() const { return forgotten_; }

  std::size_t sweep() {
    std::size_t left = 0;
    for (auto* kind : {&tuples_, &pages_, &relations_}) {
      for (Points& partition : *kind) left += partition.sweep();
    }
    for (Ranges& partition : ranges_) left += partition.sweep();
    return left;
  }

 private:
  static constexpr std::size_t kPointBytes = kBytesPerEntry<PointIndex::Map>;
  static constexpr std::size_t kRangeBytes = kBytesPerEntry<typename RangeIndex<Key>::Map>;
  // What a holder's own record of a lock can take: a tuple on a page of its own, or a range.
  static constexpr std::size_t kRecordBytes =
      std::max<std::size_t>(320, 8 * sizeof(Cut<std::optional<Key>>));

  struct alignas(kPadding) Slot {
    Lock lock;
    AtomicU64<Policy> has_copies;
    std::vector<std::pair<Points*, Point>> copies;
  };

  std::size_t share(std::size_t sixteenths, std::size_t bytes_each) const {
    return options_.memory_budget / 16 * sixteenths / bytes_each;
  }

  static std::uint64_t mix(const Point& point) {
    return static_cast<std::uint64_t>(point.first) * 0x100000001b3U + point.second;
  }

  static PredicateLockOptions checked(const PredicateLockOptions& options) {
    const char* const where = "PredicateLockOptions";
    check_range(where, "max_holders", options.max_holders, 1, 1 << 20);
    check_range(where, "partitions", options.partitions, 1, 1 << 16);
    check_range(where, "heap_bytes_per_key", options.heap_bytes_per_key, 0, 1 << 24);
    return options;
  }

  [[gnu::always_inline]] static void probe_in(auto& partition, Granularity granularity,
                                              const auto& what, std::uint64_t since, auto& visit) {
    if (partition.may_have_readers(since)) visit_in(partition, granularity, what, since, visit);
  }

  [[gnu::noinline]] static void visit_in(auto& partition, Granularity granularity, const auto& what,
                                         std::uint64_t since, auto& visit) {
    partition.probe(what, [&](const Readers& readers, bool is_overflow) {
      const Granularity kind = is_overflow ? Granularity::kPartition : granularity;
      const auto report = [&](const FoundLock& lock) { visit(lock); };
      for (const std::uint32_t holder : readers.holders) report({kind, holder});
      if (readers.stamp.value > since) {
        report({kind, std::nullopt, readers.stamp.value, readers.stamp.name});
      }
    });
  }

  // Calls action(partition, granularity), fine to coarse, on each that may have locks on
  // `relation`.
  void for_each_partition(RelationId relation, auto action) {
    for (Points& partition : tuples_) action(partition, Granularity::kTuple);
    for (Points& partition : pages_) action(partition, Granularity::kPage);
    action(ranges(relation), Granularity::kRange);
    action(relations(relation), Granularity::kRelation);
  }

  // Gives `target` in `to` the readers of `what` in `from`.
  void copy(auto& from, const auto& what, Points& to, const Point& target) {
    to.copy(from, what, target, [&](std::uint32_t holder, auto add) {
      Slot& slot = slots_[holder];
      const std::lock_guard guard(slot.lock);
      make_room(slot.copies, slot.copies.size() + 1);
      if (!add()) return;
      slot.copies.emplace_back(&to, target);
      slot.has_copies.store(1, std::memory_order_relaxed);
    });
  }

  alignas(kPadding) AtomicU64<Policy> forgotten_;
  alignas(kPadding) AtomicU64<Policy> page_moves_;
  alignas(kPadding) PredicateLockOptions options_;
  std::uint64_t seed_ = absl::Hash<int>()(0);
  std::uint64_t (*hash_)(const KeyView<Key>&) = [](const KeyView<Key>& key) -> std::uint64_t {
    return absl::Hash<KeyView<Key>>()(key);
  };
  alignas(kPadding) AtomicU64<Policy> spare_batches_;
  alignas(kPadding) Partitions<Points> tuples_;
  Partitions<Points> pages_;
  Partitions<Ranges> ranges_;
  Partitions<Points> relations_;
  std::vector<Slot> slots_;
  std::vector<std::uint32_t> free_slots_;
  Lock free_slots_lock_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_TABLE_H_

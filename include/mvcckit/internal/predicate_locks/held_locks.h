// One holder of predicate locks, as its own thread sees it.
//
// A holder within its share of the budget is left alone, so it uses its records without a lock. A
// larger one lists them in its slot until it releases them. Any thread that is short of memory may
// then coarsen them, and so the holder takes its slot's lock too.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_HELD_LOCKS_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_HELD_LOCKS_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>

#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/lock_index.h"
#include "mvcckit/internal/predicate_locks/lock_records.h"
#include "mvcckit/internal/predicate_locks/lock_table.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

template <class Key, class Policy, class Lock>
class alignas(kPadding) HeldLocks {
  using enum Granularity;
  using Table = LockTable<Key, Policy, Lock>;

 public:
  HeldLocks(Table& table, std::uint32_t slot)
      : records_(table, slot), table_(table), shared_(table.slots()[slot]), slot_(slot) {
    forget_locked();
  }
  HeldLocks(const HeldLocks&) = delete;
  HeldLocks& operator=(const HeldLocks&) = delete;

  ~HeldLocks() {
    release({});
    records_.drop_records();
    table_.slots().close(slot_);
  }

  std::uint32_t slot() const { return slot_; }
  std::uint64_t acquisitions() const { return records_.acquisitions(); }

  // Changes at each `release`, by a number that is unlike any difference of two pages.
  std::uint64_t epoch() const { return epoch_; }

  // False if it is not sure.
  bool is_quickly_known_locked(RelationId id) const { return locked_[line_of(id)] == id; }

  [[gnu::flatten]] Granularity lock_tuple(RelationId id, const KeyView<Key>& key, PageId page) {
    if (is_quickly_known_locked(id)) return kRelation;
    if (!is_large_) [[likely]] {
      if (const auto cover = records_.quick_cover(id, key, page)) return *cover;
    }
    return lock_tuple_slowly(id, key, page);
  }

  void lock_page(RelationId id, PageId page) {
    check_page(page);
    change(id, [&] { return records_.lock_page(id, page); });
  }

  void lock_range(RelationId id, const KeyRange<Key>& range) {
    change(id, [&] { return records_.lock_range(id, range); });
  }

  void lock_relation(RelationId id) {
    change(id, [&] { return records_.lock_relation(id); });
  }

  void release(const Remnant& remnant) {
    if (is_large_) [[unlikely]] {
      const std::lock_guard guard(shared_.records_lock);
      shared_.large = nullptr;
      shared_.weight.store(0, std::memory_order_relaxed);
      is_large_ = false;
    }
    records_.release(remnant);
    if (any_locked_) forget_locked();
    epoch_ += 0x9e3779b97f4a7c15U;
  }

 private:
  void forget_locked() {
    for (std::size_t line = 0; line < kRecentRelations; ++line) locked_[line] = never_in(line);
    any_locked_ = false;
  }

  [[gnu::noinline, gnu::flatten]] Granularity lock_tuple_slowly(RelationId id,
                                                                const KeyView<Key>& key,
                                                                PageId page) {
    return change(id, [&] { return records_.lock_tuple(id, key, page); });
  }

  Granularity change(RelationId id, auto action) {
    if (is_quickly_known_locked(id)) return kRelation;
    const std::uint64_t before = acquisitions();
    std::unique_lock guard(shared_.records_lock, std::defer_lock);
    if (is_large_) guard.lock();
    const Granularity cover = action();
    if (cover == kRelation) {
      locked_[line_of(id)] = id;
      any_locked_ = true;
    }
    if (acquisitions() == before) return cover;
    if (is_large_ || records_.weight() > table_.budget().share()) [[unlikely]] {
      if (!is_large_) guard.lock();
      is_large_ = true;
      shared_.large = &records_;
      shared_.weight.store(records_.weight(), std::memory_order_relaxed);
      guard.unlock();
    }
    table_.relieve();
    return cover;
  }

  std::array<RelationId, kRecentRelations> locked_{};  // A cache of those that are locked whole.
  bool is_large_ = false;
  bool any_locked_ = false;
  std::uint64_t epoch_ = 0;
  LockRecords<Key, Policy, Lock> records_;
  Table& table_;
  typename Table::Slots::Slot& shared_;
  std::uint32_t slot_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_HELD_LOCKS_H_

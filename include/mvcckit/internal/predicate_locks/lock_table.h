// The shared half of the predicate locks: which targets a write must search, and how locks follow
// keys that move. Every member is lock-free.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_TABLE_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_TABLE_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/hash/hash.h"
#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/predicate_locks/key_prefix.h"
#include "mvcckit/internal/predicate_locks/lock_tree.h"
#include "mvcckit/internal/predicate_locks/seats.h"
#include "mvcckit/internal/predicate_locks/target.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

inline void check_page(PageId page) {
  if (page == kNoPage) misuse("kNoPage cannot be locked, split or merged");
}

inline Target page_target(RelationId relation, PageId page) {
  return Target::of(Target::kPage, relation, static_cast<std::uint64_t>(page));
}

inline void check_options(const PredicateLockOptions& options) {
  check_range("PredicateLockOptions", "max_holders", options.max_holders, 1, kMaxSlots);
}

template <class Key, class Policy>
class LockTable {
  using Tree = LockTree<Policy>;
  using Prefix = KeyPrefix<Key>;

 public:
  // What a relation has ever had locks on, so that a write searches for nothing else. Each depth of
  // cell is one more use after these.
  enum Use : std::uint8_t { kPages, kWhole, kFirstDepth };

  LockTable(Region& region, const PredicateLockOptions& options)
      : options_(options),
        shape_(options.memory_budget - options.memory_budget / 64, options.max_holders),
        seats_(region, options.max_holders,
               std::bit_floor(std::min<std::size_t>(shape_.buckets / 8, 64))),
        tree_(region, shape_, seats_),
        use_mask_(std::bit_floor(std::min<std::size_t>(shape_.buckets / 8, 512)) - 1),
        uses_(region.place<OrderedWord<Policy>>((use_mask_ + 1) * kUseWords).data()),
        is_on_heap_(region.is_on_heap()) {}

  const PredicateLockOptions& options() const { return options_; }
  Seats<Policy>& seats() { return seats_; }
  Tree& tree() { return tree_; }
  Buckets<Policy>& buckets() { return tree_.buckets(); }

  // A holder with more entries than this gives way to the others.
  std::size_t share() const { return shape_.entries() / 16 / options_.max_holders; }

  [[gnu::always_inline]] Target tuple(RelationId relation, const KeyView<Key>& key) const {
    return Target::of(Target::kTuple, relation, hash_of(key));
  }

  // Before the lock that needs it.
  void note_use(RelationId relation, std::size_t use) {
    uses_of(relation)[use / 64].set_bits(std::uint64_t{1} << use % 64);
  }

  // Calls search(Target) for each target whose locks cover the key.
  [[gnu::always_inline]] void targets_of(RelationId relation, const KeyView<Key>& key, PageId page,
                                         const auto& search) {
    search(tuple(relation, key));
    const std::uint64_t uses = uses_of(relation)->get();
    if ((uses >> kPages & 1) != 0) {
      page != kNoPage ? search(page_target(relation, page))
                      : search(Target::of(Target::kAnyPage, relation));
    }
    std::optional<Prefix> prefix;
    for (std::size_t word = 0; word < kUseWords; ++word) {
      std::uint64_t left =
          word == 0 ? uses >> kFirstDepth << kFirstDepth : uses_of(relation)[word].get();
      for (; left != 0; left &= left - 1) {
        if (!prefix) prefix.emplace(key);
        search(prefix->cell(
            relation, 64 * word + static_cast<std::size_t>(std::countr_zero(left)) - kFirstDepth));
      }
    }
    if ((uses >> kWhole & 1) != 0) search(Target::of(Target::kRelation, relation));
    search(Target::of(Target::kAllLocks, relation));
  }

  // The same for all of a relation. A copied lock on the relation comes with no mark.
  static void targets_of(RelationId relation, const auto& search) {
    for (const auto kind : {Target::kAnyPart, Target::kRelation, Target::kAllLocks})
      search(Target::of(kind, relation));
  }

  // It has the contract of LockTree::find.
  [[gnu::always_inline]] void find(const Target& target, std::uint64_t since, const auto& visit,
                                   const auto&... mine) {
    target.kind < Target::kAnyPart ? tree_.find(target, since, visit, mine...)
                                   : seats_.find(target, since, buckets().forgotten(), visit);
  }

  void copy_page(RelationId relation, PageId from, PageId to) {
    check_page(from);
    check_page(to);
    if ((uses_of(relation)->get() >> kPages & 1) == 0 || from == to) return;
    copy(page_target(relation, from), page_target(relation, to), /*promotes=*/false);
  }

  void copy_relation(RelationId relation, RelationId heir) {
    note_use(heir, kWhole);
    const Target whole = Target::of(Target::kRelation, heir);
    if (relation != heir) copy(Target::of(Target::kRelation, relation), whole, /*promotes=*/true);
    copy(Target::of(Target::kAnyPart, relation), whole, /*promotes=*/true);
  }

  // Ends a holder's generation. The entries that it has not retired become orphans.
  Holder end(const Holder& holder, std::uint64_t time) {
    buckets().allow(time);
    return seats_.end(holder, time);
  }

  LockCounters counters() {
    LockCounters counters{tree_.sweep() * Buckets<Policy>::kBytesPerWay};
    seats_.add_to(counters);
    return counters;
  }

 private:
  static constexpr std::size_t kUseWords = (kFirstDepth + Prefix::kDepths + 63) / 64;

  [[gnu::always_inline]] std::uint64_t hash_of(const KeyView<Key>& key) const {
    if constexpr (KeyShape<Key>::kIsPlain) {
      return stable_hash(key);
    } else if constexpr (Prefix::kDepths != 0) {
      return is_on_heap_ ? hash_(key) : stable_hash(key);
    } else {
      return hash_(key);
    }
  }

  // Several relations share these words.
  OrderedWord<Policy>* uses_of(RelationId relation) const {
    const std::uint64_t number = static_cast<std::uint64_t>(relation) * 0x9e3779b97f4a7c15U;
    return uses_ + (static_cast<std::size_t>(number >> 40) & use_mask_) * kUseWords;
  }

  void copy(const Target& from, const Target& to, bool promotes) {
    Trace latest;
    find(from, buckets().forgotten().get(), [&](const Trace& trace, const Target& /*from*/) {
      if (trace.time > latest.time) latest = trace;
      if (!trace.holder) return;
      const Place place = tree_.copy(trace, to, promotes || trace.is_promoted);
      if (place == kHadAlready) return;
      if (place != kNoRoom) return seats_.note_copy(trace.holder->seat, place);
      seats_.mark(*trace.holder, Target::of(Target::kAllLocks, RelationId{}));
      seats_.count(trace.holder->seat, Seats<Policy>::kBudgetPromotions);
    });
    if (latest.time != 0)
      tree_.copy(latest, to, promotes || latest.is_promoted || latest.is_summary);
  }

  PredicateLockOptions options_;
  typename Tree::Shape shape_;  // The last 64th of the budget is for the uses, and for SSI's xids.
  Seats<Policy> seats_;
  Tree tree_;
  std::size_t use_mask_;
  OrderedWord<Policy>* uses_;
  bool is_on_heap_;
  // That of the binary that made this table, since each copy of abseil has its own seed.
  std::uint64_t (*hash_)(const KeyView<Key>&) = [](const KeyView<Key>& key) -> std::uint64_t {
    if constexpr (KeyShape<Key>::kIsPlain) {
      return 0;
    } else {
      return absl::Hash<KeyView<Key>>()(key);
    }
  };
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_LOCK_TABLE_H_

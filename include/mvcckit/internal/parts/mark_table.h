// A hash table of fixed size from groups of 64 xids to their marks, which never moves an entry.
//
// Any number of callers add and look up marks, and are lock-free. One sweeper at a time removes
// marks and frees entries. Every caller may stop or die anywhere. docs/design/commit_path.md has
// the design.
//
// Consecutive groups have consecutive homes, so they seldom collide. An entry counts the groups
// that have passed it on their way from their homes, and a search ends where that count is zero.

#ifndef MVCCKIT_INTERNAL_PARTS_MARK_TABLE_H_
#define MVCCKIT_INTERNAL_PARTS_MARK_TABLE_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

// The marks of 32 xids, as a sweeper finds them.
struct Marks {
  std::uint64_t first_xid;
  std::uint32_t bits;
  std::optional<std::uint32_t> date;  // Empty if a mark has come since a sweeper last gave one.
};

template <class Policy>
class MarkTable {
  using Word = AtomicU64<Policy>;

 public:
  MarkTable() = default;

  // `size` is a prime, so that a search can come to every entry.
  MarkTable(Region& region, std::uint32_t size)
      : entries_(region.place<Entry>(size).data()),
        size_(size),
        spread_(UINT32_MAX / size + 1),
        count_(region.place<Word>().data()) {}

  std::size_t size() const { return size_; }

  // The entries in use. Each caller that has stopped may make it wrong by one, until the next
  // sweep.
  std::size_t count() const {
    return static_cast<std::size_t>(std::max<std::int64_t>(signed_count(), 0));
  }

  // False only if `xid` has no mark.
  bool may_have(std::uint64_t xid) const {
    const Entry& home = entries_[home_of(xid / 64)];
    return (home.key.load(std::memory_order_relaxed) & kPassers) != 0 ||
           (home.cells[xid / 32 % 2].load(std::memory_order_relaxed) >> xid % 32 & 1) != 0;
  }

  // Racing callers may give a group more than one entry, so this looks at all.
  std::uint64_t bits_of(std::uint64_t group) const {
    std::uint64_t bits = 0;
    search(group, [&](const Entry& entry) {
      if (const auto [its_group, its_bits] = read(entry); its_group == group) bits |= its_bits;
      return false;
    });
    return bits;
  }

  // Calls visit(group, bits) for each entry with a mark.
  void for_each(auto visit) const {
    for (std::size_t i = 0; i < size_; ++i) {
      if (const auto [group, bits] = read(entries_[i]); bits != 0) visit(group, bits);
    }
  }

  // False if the group needs a new entry, and `most` are in use.
  bool add(std::uint64_t group, std::uint64_t bits, std::size_t most) const {
    const auto mark_all = [&](Entry& entry) {
      return mark(entry, group, 0, bits & kBits) && mark(entry, group, 1, bits >> 32);
    };
    while (!search(group, mark_all)) {
      if (count() >= most || !claim(group)) return false;
    }
    return true;
  }

  // The sweeper replaces each Marks with sift(marks), which has no new bit. If that has a date, it
  // is the old one or `today`. No other sweep within 2^31 has the same `today`.
  void sweep(std::uint32_t today, auto sift) const {
    const std::int64_t counted = signed_count();
    std::int64_t kept = 0;
    std::int64_t freed = 0;
    for (std::size_t i = 0; i < size_; ++i) {
      Entry& entry = entries_[i];
      const std::uint64_t key = load(entry.key);
      if ((key & kState) == kFree) continue;
      std::array<std::uint64_t, 2> cells{};
      for (std::size_t half = 0; half < 2; ++half)
        cells[half] = sift_cell(entry.cells[half], key / kGroup * 64 + half * 32, sift);
      const bool is_empty = ((cells[0] | cells[1]) & kBits) == 0;
      if (is_empty && try_free(entry, cells, today)) {
        ++freed;
        continue;
      }
      if (is_empty || (key & kState) == kClosing) set_state(entry, kOpen);
      ++kept;
    }
    // This mends what dead callers have left. Any of the entries claimed meanwhile may be among
    // `kept`.
    const std::int64_t claimed = std::max<std::int64_t>(signed_count() - counted, 0);
    const std::int64_t earlier = std::clamp(counted - freed, kept - claimed, kept);
    count_->fetch_add(static_cast<std::uint64_t>(earlier - counted), std::memory_order_relaxed);
  }

 private:
  // A key has the group, then a count of passers that stays once it is full, and then a state.
  static constexpr std::uint64_t kGroup = 64, kPassers = 60, kPasser = 4, kState = 3;
  static constexpr std::uint64_t kFree = 0, kOpen = 1, kClosing = 2;

  // A cell has a date, then kDated if that counts, and 32 marks. Its date changes before its entry
  // is freed, so that a late compare-exchange fails.
  static constexpr std::uint64_t kDated = std::uint64_t{1} << 32, kBits = kDated - 1;
  static constexpr int kDateShift = 33;

  struct Entry {
    Word key;
    std::array<Word, 2> cells;
  };

  struct Group {
    std::uint64_t number;
    std::uint64_t bits;
  };

  static std::uint64_t load(const Word& word) {
    // Pairs with `exchange`: who sees a cell's new date sees its entry closing. In the seq_cst
    // order, it follows the caller's change of MarkSet's levels.
    return word.load(std::memory_order_seq_cst);
  }

  static bool exchange(Word& word, std::uint64_t& seen, std::uint64_t to) {
    // Pairs with `load`. In the seq_cst order, it precedes the caller's look at MarkSet's levels.
    return word.compare_exchange_strong(seen, to, std::memory_order_seq_cst);
  }

  std::int64_t signed_count() const {
    return static_cast<std::int64_t>(count_->load(std::memory_order_relaxed));
  }

  std::size_t home_of(std::uint64_t group) const {
    return static_cast<std::size_t>(
        std::uint64_t{static_cast<std::uint32_t>(group * spread_)} * size_ >> 32);
  }

  // Calls stops(entry) along the way of `group`, until that returns true.
  void walk(std::uint64_t group, auto stops) const {
    std::size_t index = home_of(group);
    if (stops(entries_[index])) return;
    const std::size_t stride = 1 + static_cast<std::size_t>(scramble(group) % (size_ - 1));
    for (std::size_t left = size_ - 1; left > 0; --left) {
      index = index + stride - (index + stride >= size_ ? size_ : 0);
      if (stops(entries_[index])) return;
    }
  }

  // Calls is_wanted(entry) for each entry of `group`, and returns whether that was true for one.
  bool search(std::uint64_t group, auto is_wanted) const {
    bool found = false;
    walk(group, [&](Entry& entry) {
      const std::uint64_t key = load(entry.key);
      found = key / kGroup == group && (key & kState) != kFree && is_wanted(entry);
      return found || (key & kPassers) == 0;
    });
    return found;
  }

  // A key that lies between two looks at the same marks is theirs.
  static Group read(const Entry& entry) {
    for (;;) {
      const std::array cells = {load(entry.cells[0]), load(entry.cells[1])};
      const std::uint64_t bits = (cells[0] & kBits) | cells[1] << 32;
      if (bits == 0) return {0, 0};
      const std::uint64_t group = load(entry.key) / kGroup;
      if (cells == std::array{load(entry.cells[0]), load(entry.cells[1])}) return {group, bits};
    }
  }

  // False if the entry is no longer open for `group`.
  static bool mark(Entry& entry, std::uint64_t group, std::size_t half, std::uint64_t bits) {
    while (bits != 0) {
      std::uint64_t cell = load(entry.cells[half]);
      if ((load(entry.key) & ~kPassers) != group * kGroup + kOpen) return false;
      // It swaps even if the marks are there, since only that shows them to be this group's.
      const std::uint64_t marked = (cell & bits) == bits ? cell : (cell & ~kDated) | bits;
      if (exchange(entry.cells[half], cell, marked)) break;
    }
    return true;
  }

  // Tries once to take a free entry. False if there is none.
  bool claim(std::uint64_t group) const {
    Entry* place = nullptr;
    std::uint64_t key = 0;
    walk(group, [&](Entry& entry) {
      key = load(entry.key);
      if ((key & kState) == kFree || (key & ~kPassers) == group * kGroup + kOpen) place = &entry;
      return place != nullptr;
    });
    if (place == nullptr) return false;
    if ((key & kState) != kFree) return true;  // Another caller has just taken one.
    count_passer(group, *place, kPasser);
    if (exchange(place->key, key, group * kGroup + (key & kPassers) + kOpen)) {
      count_->fetch_add(1, std::memory_order_relaxed);
    } else {
      count_passer(group, *place, -kPasser);
    }
    return true;
  }

  void count_passer(std::uint64_t group, const Entry& place, std::uint64_t change) const {
    walk(group, [&](Entry& entry) {
      if (&entry == &place) return true;
      for (std::uint64_t key = load(entry.key);
           (key & kPassers) != kPassers && !exchange(entry.key, key, key + change);) {
      }
      return false;
    });
  }

  // Returns the cell's new value.
  static std::uint64_t sift_cell(Word& word, std::uint64_t first_xid, auto& sift) {
    for (std::uint64_t cell = load(word);;) {
      if ((cell & kBits) == 0) return cell;
      const auto date = static_cast<std::uint32_t>(cell >> kDateShift);
      const Marks left = sift(Marks{first_xid, static_cast<std::uint32_t>(cell),
                                    (cell & kDated) != 0 ? std::optional(date) : std::nullopt});
      const bool is_dated = left.bits != 0 && left.date;
      const std::uint64_t sifted = std::uint64_t{is_dated ? *left.date : date} << kDateShift |
                                   (is_dated ? kDated : 0) | left.bits;
      if (sifted == cell || exchange(word, cell, sifted)) return sifted;
    }
  }

  // Returns the key.
  static std::uint64_t set_state(Entry& entry, std::uint64_t state) {
    std::uint64_t key = load(entry.key);
    while (!exchange(entry.key, key, (key & ~kState) | state)) {
    }
    return key;
  }

  // False if a mark has come since the cells were empty.
  bool try_free(Entry& entry, std::array<std::uint64_t, 2> cells, std::uint32_t today) const {
    set_state(entry, kClosing);
    for (std::size_t half = 0; half < 2; ++half) {
      if (!exchange(entry.cells[half], cells[half], std::uint64_t{today} << kDateShift))
        return false;
    }
    count_passer(set_state(entry, kFree) / kGroup, entry, -kPasser);
    return true;
  }

  Entry* entries_ = nullptr;
  std::uint32_t size_ = 0;
  std::uint32_t spread_ = 0;  // From a group to its home, as a fraction of 2^32.
  Word* count_ = nullptr;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PARTS_MARK_TABLE_H_

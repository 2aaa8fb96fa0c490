// The bitmap words that left the transaction table's window while some of their xids still ran.
//
// They form a list sorted by word number, so a lookup is a binary search. Entries stay put, and
// `compact` copies the live ones to a second list, so a reader never waits for the one writer. A
// reader that overlaps two compactions may see garbage, in bounds; FinishedXids detects that.
//
// Every store here releases and pairs with every reader's acquire, for two reasons. An entry is
// complete before `extent` counts it. And whoever sees a change also sees the version that
// FinishedXids published before making it.

#ifndef MVCCKIT_INTERNAL_OLD_WORDS_H_
#define MVCCKIT_INTERNAL_OLD_WORDS_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/region.h"

namespace mvcckit::internal {

template <class Policy>
class OldWords {
 public:
  static std::size_t bytes_for(std::size_t capacity) {
    return Region::bytes_for<AtomicU64<Policy>>() + Region::bytes_for<Entry>(2 * capacity);
  }

  OldWords(Region& region, std::size_t capacity)
      : extent_(region.create<AtomicU64<Policy>>().data()),
        entries_(region.create<Entry>(2 * capacity).data()),
        capacity_(capacity) {}

  // The bits of word number `word`; zero if it is not here.
  std::uint64_t bits(std::uint64_t word) const {
    const Entry* entry = find(word);
    return entry != nullptr ? entry->load_bits() : 0;
  }

  // Calls visit(word, bits), oldest first, for the words below `base` while it returns true.
  template <class Visit>
  void for_each_below(std::uint64_t base, Visit visit) const {
    for (const Entry& entry : current()) {
      const std::uint64_t word = entry.load_word();
      if (word >= base || !visit(word, entry.load_bits())) return;
    }
  }

  // The rest is for the writer.

  void append(std::uint64_t word, std::uint64_t bits) {
    const std::uint64_t extent = extent_->load(std::memory_order_relaxed) + 2;
    list(extent).back().fill(word, bits);
    publish(extent);
  }

  // The word must be here.
  void clear(std::uint64_t word, std::uint64_t mask) {
    Entry& entry = *find(word);
    entry.store_bits(entry.load_bits() & ~mask);
  }

  void compact() {
    std::uint64_t extent = 1 - extent_->load(std::memory_order_relaxed) % 2;
    for (const Entry& entry : current()) {
      if (const std::uint64_t bits = entry.load_bits(); bits != 0) {
        extent += 2;
        list(extent).back().fill(entry.load_word(), bits);
      }
    }
    publish(extent);
  }

 private:
  class Entry {
   public:
    // Pairs with the release in `fill`.
    std::uint64_t load_word() const { return word_.load(std::memory_order_acquire); }
    // Pairs with the release in `store_bits`.
    std::uint64_t load_bits() const { return bits_.load(std::memory_order_acquire); }
    // Pairs with the acquire in `load_bits`.
    void store_bits(std::uint64_t bits) { bits_.store(bits, std::memory_order_release); }
    void fill(std::uint64_t word, std::uint64_t bits) {
      // Pairs with the acquire in `load_word`.
      word_.store(word, std::memory_order_release);
      store_bits(bits);
    }

   private:
    AtomicU64<Policy> word_;
    AtomicU64<Policy> bits_;
  };

  std::span<Entry> list(std::uint64_t extent) const {
    return {entries_ + extent % 2 * capacity_, static_cast<std::size_t>(extent / 2)};
  }

  // Pairs with the release in `publish`.
  std::span<Entry> current() const { return list(extent_->load(std::memory_order_acquire)); }

  // Pairs with the acquire in `current`.
  void publish(std::uint64_t extent) { extent_->store(extent, std::memory_order_release); }

  Entry* find(std::uint64_t word) const {
    // Written out, because std::lower_bound requires an order that a lapped reader may not see.
    for (std::span<Entry> rest = current(); !rest.empty();) {
      const std::size_t middle = rest.size() / 2;
      const std::uint64_t found = rest[middle].load_word();
      if (found == word) return &rest[middle];
      rest = found < word ? rest.subspan(middle + 1) : rest.first(middle);
    }
    return nullptr;
  }

  AtomicU64<Policy>* extent_;  // Twice the number of entries, plus which list is current.
  Entry* entries_;
  std::size_t capacity_;  // Of each list.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_OLD_WORDS_H_

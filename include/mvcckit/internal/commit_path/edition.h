// A bitmap of the xids that have not finished. Its bits are cleared in place, and now and then it
// is rewritten as another edition, to move its window.
//
// Words are numbered by xid / 64. Those from `base` up to `end` are *dense*, and lie in an array.
// Each earlier word that had a bit when the edition was written is an *old* word, which is kept
// with its number. Every later xid counts as unfinished.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_EDITION_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_EDITION_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/commit_path/step.h"
#include "mvcckit/internal/commit_path/table_sizes.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"

namespace mvcckit::internal {

// The memory of one edition.
template <class Policy>
struct EditionRoom {
  using Word = AtomicU64<Policy>;
  using Cells = std::array<Word, 2>;  // The halves of a word of the bitmap.

  struct Shape {
    Word label;  // It rises before anything else is written.
    Word base;
    Word dense_count;  // A cell.
    Word old_count;    // A cell.
  };

  struct Old {
    Word number;  // Old words only leave, or join at the end, so this never falls.
    Cells cells;
  };

  EditionRoom(Region& region, const TableSizes& sizes)
      : shape(region.place<Shape>().data()),
        dense(region.place<Word>(2 * sizes.most_dense_words()).data()),
        old(region.place<Old>(sizes.max_running).data()) {}

  Shape* shape;
  Word* dense;  // Cells.
  Old* old;
};

// The least that is needed to look at an edition's dense words, on the same terms as an Edition.
template <class Policy>
struct DenseCells {
  static DenseCells in(const EditionRoom<Policy>& room) {
    const auto& shape = *room.shape;
    return {room.dense, 2 * acquired(shape.base),
            2 * std::size_t{Step<Policy>::payload_of(shape.dense_count)}};
  }

  // False too if `xid` is not dense.
  bool is_unfinished(std::uint64_t xid) const {
    const std::uint64_t index = xid / 32 - first;
    return index < count && (Step<Policy>::payload_of(cells[index]) >> xid % 32 & 1) != 0;
  }

  const AtomicU64<Policy>* cells = nullptr;
  std::uint64_t first = 0;  // As xid / 32.
  std::size_t count = 0;
};

// A view. Its room may be reused at any time. Reading then stays in bounds, but gives garbage until
// `is_intact` has been checked.
template <class Policy>
class Edition {
  using Word = AtomicU64<Policy>;
  using Step = internal::Step<Policy>;

 public:
  static constexpr std::uint64_t kAllRunning = ~std::uint64_t{0};

  // The caller then checks that the room's edition is still the latest.
  explicit Edition(const EditionRoom<Policy>& room) : Edition(room, *room.shape) {}

  std::uint64_t base() const { return base_; }
  std::uint64_t end() const { return base_ + dense_count_; }
  DenseCells<Policy> dense() const { return {room_->dense, 2 * base_, 2 * dense_count_}; }
  std::size_t old_count() const { return old_count_; }

  bool is_intact() const { return room_->shape->label.load(std::memory_order_relaxed) == label_; }

  // Copies `count` dense words, from `first` on.
  void copy(std::uint64_t first, std::size_t count, std::uint64_t* out) const {
    const Word* cells = dense_cells(first);
#pragma GCC unroll 4
    for (const std::uint64_t* const last = out + count; out != last; cells += 2)
      *out++ = bits_in(cells);
  }

  // Calls visit(word, bits) for each old word that has a bit, oldest first.
  void for_each_old(auto visit) const {
    for (std::size_t i = 0; i < old_count_; ++i) {
      if (const std::uint64_t bits = bits_in(room_->old[i].cells.data()))
        visit(old_number(i), bits);
    }
  }

  std::uint64_t unfinished(std::uint64_t word) const {
    const Word* const cells = cells_of(word);
    return cells != nullptr ? bits_in(cells) : word < base_ ? 0 : kAllRunning;
  }

  bool has_finished(std::uint64_t xid) const { return (unfinished(xid / 64) & bit_of(xid)) == 0; }

  // The first word from `word` on that has a bit. `word` is not before `base`.
  std::uint64_t next_dense(std::uint64_t word) const {
    while (word < end() && bits_in(dense_cells(word)) == 0) ++word;
    return word;
  }

  // The first unfinished xid from `xid` on. No dense word before `first_dense` has a bit.
  std::uint64_t next_unfinished(std::uint64_t xid, std::uint64_t first_dense) const {
    if (const std::uint64_t bits = unfinished(xid / 64) >> xid % 64) return xid + lowest_bit(bits);
    for (std::size_t i = old_index(xid / 64 + 1); i < old_count_; ++i) {
      const std::uint64_t bits = bits_in(room_->old[i].cells.data());
      if (bits != 0) return 64 * old_number(i) + lowest_bit(bits);
    }
    for (std::uint64_t word = std::max(xid / 64 + 1, first_dense);; ++word) {
      if (const std::uint64_t bits = unfinished(word)) return 64 * word + lowest_bit(bits);
    }
  }

  // The rest is for a step. It stops writing once the step is over.

  // Clears the bits of some xids, unless they are beyond `end`. It gathers the recent ones first,
  // so that neighbours share a compare-exchange and each cache line is fetched once.
  class Eraser {
   public:
    Eraser(const Edition& edition, const Step& step, std::uint64_t xmax)
        : edition_(edition), step_(step), first_(xmax / 32 - (kCells - 8)) {}

    void add(std::uint64_t xid) {
      const std::uint64_t index = xid / 32 - first_;
      if (index >= kCells) [[unlikely]] {
        return erase_far(xid);
      }
      bits_[index] |= 1U << xid % 32;
      used_ |= bit_of(index);
    }

    void conclude() const {
      for (std::uint64_t left = used_; left != 0; left &= left - 1)
        erase(first_ + lowest_bit(left), bits_[lowest_bit(left)]);
    }

   private:
    static constexpr std::size_t kCells = 64;

    [[gnu::noinline]] void erase_far(std::uint64_t xid) const { erase(xid / 32, 1U << xid % 32); }

    void erase(std::uint64_t half, std::uint32_t bits) const {
      Word* const cells = edition_.cells_of(half / 2);
      if (cells != nullptr)
        step_.change(cells[half % 2], [=](std::uint32_t old) { return old & ~bits; });
    }

    const Edition& edition_;
    Step step_;
    std::uint64_t first_;     // As xid / 32.
    std::uint64_t used_ = 0;  // Has a bit for each of `bits_` that is not zero.
    std::uint32_t bits_[kCells] = {};
  };

  // Writes a new edition to `room`, whose dense words start at `base`. for_each_word(visit) calls
  // visit(word, bits) in ascending order, for each old word and then for each dense one.
  static void write(const Step& step, const EditionRoom<Policy>& room, std::uint64_t base,
                    auto for_each_word) {
    step.raise(room.shape->label, step.state() + 1);
    std::size_t old_count = 0;
    std::size_t dense_count = 0;
    for_each_word([&](std::uint64_t word, std::uint64_t bits) {
      // A late caller's words may be garbage, and too many.
      if (!step.is_due() || (word < base && bits == 0)) return;
      if (word < base) raise(room.old[old_count].number, word);
      Word* const cells =
          word < base ? room.old[old_count++].cells.data() : room.dense + 2 * dense_count++;
      step.set(cells[0], bits);
      step.set(cells[1], bits >> 32);
    });
    step.raise(room.shape->base, base);
    step.set(room.shape->dense_count, dense_count);
    step.set(room.shape->old_count, old_count);
  }

 private:
  Edition(const EditionRoom<Policy>& room, const typename EditionRoom<Policy>::Shape& shape)
      : room_(&room),
        label_(acquired(shape.label)),
        base_(acquired(shape.base)),
        dense_count_(Step::payload_of(shape.dense_count)),
        old_count_(Step::payload_of(shape.old_count)) {}

  static std::uint64_t bits_in(const Word* cells) {
    const std::uint64_t low = Step::payload_of(cells[0]);
    return low | acquired(cells[1]) << 32;
  }

  Word* dense_cells(std::uint64_t word) const {
    return room_->dense + 2 * static_cast<std::size_t>(word - base_);
  }

  std::uint64_t old_number(std::size_t index) const { return acquired(room_->old[index].number); }

  // Of the first old word from `word` on. std::lower_bound requires an order that a late reader may
  // not see.
  std::size_t old_index(std::uint64_t word) const {
    return last_where(old_count_ + 1, [&](std::size_t i) { return old_number(i - 1) < word; });
  }

  // Null for a word that is neither dense nor old.
  Word* cells_of(std::uint64_t word) const {
    if (word - base_ < dense_count_) [[likely]] {
      return dense_cells(word);
    }
    return old_cells(*this, word);
  }

  [[gnu::noinline]] static Word* old_cells(Edition edition, std::uint64_t word) {
    const std::size_t i = edition.old_index(word);
    const bool is_old = i < edition.old_count_ && edition.old_number(i) == word;
    return is_old ? edition.room_->old[i].cells.data() : nullptr;
  }

  const EditionRoom<Policy>* room_;
  std::uint64_t label_;
  std::uint64_t base_;
  std::size_t dense_count_;
  std::size_t old_count_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_EDITION_H_

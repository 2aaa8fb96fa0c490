// The table's state at one position of the finish log: a Moment, and an Edition of the bitmap.
//
// A fold moves the baseline forwards in steps (see step.h). It clears bits in place, so the bitmap
// may lack some xids that finished after the position. All of those are in the log, so a reader
// that replays the log from the position has the exact state. Every member is lock-free.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_BASELINE_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_BASELINE_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/commit_path/edition.h"
#include "mvcckit/internal/commit_path/finish_log.h"
#include "mvcckit/internal/commit_path/step.h"
#include "mvcckit/internal/commit_path/table_sizes.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/snapshot/xid_bitmap.h"
#include "mvcckit/misuse.h"

namespace mvcckit::internal {

template <class Policy>
class Baseline {
  using Word = AtomicU64<Policy>;
  using Step = internal::Step<Policy>;
  using Edition = internal::Edition<Policy>;

 public:
  // The baseline at one time. All but the edition's words stay right.
  struct View {
    Step step;  // The one that moves on from here.
    Moment start;
    std::uint64_t first_dense;  // No earlier dense word has a bit. It is not after that of xmax.
    Edition edition;
  };

  Baseline(Region& region, const TableSizes& sizes, const TableStart& start)
      : shared_(region.place<Shared>().data()),
        rooms_{{{region, sizes}, {region, sizes}}},
        sizes_(sizes) {
    if (!region.is_new()) return;
    const Step step(shared_->state);
    const std::uint64_t base = start.next_xid / 64;
    Edition::write(step, rooms_[0], base, [&](auto visit) {
      std::uint64_t first = ~(bit_of(start.next_xid) - 1);
      for_each_word(start.running, [&](std::uint64_t word, std::uint64_t bits) {
        word < base ? visit(word, bits) : void(first |= bits);
      });
      visit(base, first);
      const std::size_t spare = sizes.spare_words(start.running.size());
      for (std::size_t i = 1; i <= spare; ++i) visit(base + i, Edition::kAllRunning);
    });
    publish(step, {sizes.log, start.rank(), start.next_xid, start.log_csn}, base);
  }

  const TableSizes& sizes() const { return sizes_; }

  View view() const {
    for (Shared& shared = *shared_;;) {
      const Step step(shared.state);
      const std::size_t turn = step.state() & kTurn;
      const Moment start{position_at(step.state()), acquired(shared.rank[turn]),
                         acquired(shared.xmax[turn]), acquired(shared.log_csn[turn]),
                         acquired(shared.committed[turn])};
      const std::uint64_t first_dense = acquired(shared.first_dense[turn]);
      const Edition edition(room_at(step.state()));
      if (step.is_due()) return {step, start, std::max(first_dense, edition.base()), edition};
    }
  }

  // About how many dense words a copy takes.
  std::uint64_t dense_words() const {
    const std::size_t turn = step().state() & kTurn;
    return acquired(shared_->xmax[turn]) / 64 + 1 - acquired(shared_->first_dense[turn]);
  }

  Step step() const { return Step(shared_->state); }

  // The state rises with the position. This is the least that has a position.
  static std::uint64_t state_at(std::uint64_t position) { return 8 * position; }
  static std::uint64_t position_at(std::uint64_t state) { return state / 8; }

  std::uint64_t position() const { return position_at(step().state()); }

  // Parts of `view`, for the usual `finish`. The caller then checks that `step` is still due.
  std::uint64_t rank_at(const Step& step) const {
    return acquired(shared_->rank[step.state() & kTurn]);
  }
  DenseCells<Policy> dense_at(const Step& step) const {
    return DenseCells<Policy>::in(room_at(step.state()));
  }

  // Ends the step from `from`, whose caller has cleared the bits of all xids up to `to`. If the
  // edition has no room for them all, or has mostly emptied, the step only rewrites the edition.
  void advance(const View& from, const Moment& to) const {
    const Edition& edition = from.edition;
    if (to.xmax / 64 >= edition.end() || edition.old_count() > 2 * from.start.running())
        [[unlikely]] {
      return rewrite(from, to.xmax);
    }
    publish(from.step, to, edition.next_dense(from.first_dense));
  }

 private:
  // The state has the position, and below that these two bits.
  static constexpr std::uint64_t kTurn = 1;  // Which element of each array in Shared counts.
  static constexpr std::uint64_t kRoom = 2;  // Which room has the edition.

  // A step writes the elements that do not count. None of them ever falls.
  struct Shared {
    Word state;
    std::array<Word, 2> rank, xmax, first_dense;
    alignas(kPadding / 2) std::array<Word, 2> log_csn, committed;
  };

  const EditionRoom<Policy>& room_at(std::uint64_t state) const {
    return (state & kRoom) != 0 ? rooms_[1] : rooms_[0];
  }

  void publish(const Step& step, const Moment& to, std::uint64_t first_dense) const {
    if (!step.is_due()) return;
    const std::uint64_t state = state_at(to.position) + ((step.state() ^ kTurn) & (kTurn | kRoom));
    const std::size_t turn = state & kTurn;
    raise(shared_->rank[turn], to.rank);
    raise(shared_->xmax[turn], to.xmax);
    raise(shared_->first_dense[turn], first_dense);
    if (to.log_csn != 0) {
      raise(shared_->log_csn[turn], to.log_csn);
      raise(shared_->committed[turn], to.committed);
    }
    step.conclude(state);
  }

  // The new edition has dense words beyond that of `xmax`.
  [[gnu::noinline]] void rewrite(View from, std::uint64_t xmax) const {
    const Edition& edition = from.edition;
    const Moment& start = from.start;
    const std::uint64_t lag = std::min(sizes_.lag(start.running()), start.xmax);
    const std::uint64_t base = std::max(from.first_dense, (start.xmax - lag) / 64);
    const auto needed = static_cast<std::size_t>(xmax / 64 + 1 - base);
    const std::size_t count = needed + sizes_.spare_words(needed + edition.old_count());
    if (count > sizes_.most_dense_words() || start.running() > sizes_.max_running) {
      misuse("a table was used after it had reported a misuse");
    }
    const std::uint64_t state = from.step.state() ^ kRoom;
    Edition::write(from.step, room_at(state), base, [&](auto visit) {
      edition.for_each_old(visit);
      for (std::uint64_t word = from.first_dense; word < base + count; ++word) {
        visit(word, edition.unfinished(word));
      }
    });
    from.step.conclude(state);
  }

  Shared* shared_;
  std::array<EditionRoom<Policy>, 2> rooms_;
  TableSizes sizes_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_BASELINE_H_

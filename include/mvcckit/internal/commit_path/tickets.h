// Gives each `finish` an entry of its own while many compete for the frontier of the finish log.
//
// An entry belongs to whoever fills it, so no snapshot depends on these words, and they need no
// order. Every member is lock-free.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_TICKETS_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_TICKETS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/commit_path/table_sizes.h"
#include "mvcckit/internal/shared_memory/region.h"

namespace mvcckit::internal {

template <class Policy>
class Tickets {
  using Word = AtomicU64<Policy>;

 public:
  Tickets(Region& region, const TableSizes& sizes)
      : next_(region.place<Word>().data()),
        crowded_until_(region.place<Word>().data()),
        spell_(sizes.log / 2) {}

  bool is_crowded(std::uint64_t position) const {
    return position < crowded_until_->load(std::memory_order_relaxed);
  }

  // Makes the log crowded for a spell from `frontier` on. It writes only now and then.
  void crowd(std::uint64_t frontier) const {
    if (is_crowded(frontier + spell_ / 2)) return;
    crowded_until_->store(frontier + spell_, std::memory_order_relaxed);
  }

  // No ticket so far reaches this position.
  std::uint64_t end() const { return next_->load(std::memory_order_relaxed); }

  // The first of `count` positions, from `frontier` on.
  std::uint64_t draw(std::uint64_t count, std::uint64_t frontier) const {
    for (;;) {
      const std::uint64_t ticket = next_->fetch_add(count, std::memory_order_relaxed);
      // So many are under way that they would fight again without tickets.
      if (ticket >= frontier + 4 * count) crowd(frontier);
      if (ticket >= frontier) return ticket;
      for (std::uint64_t next = ticket + count; next < frontier;) {
        if (next_->compare_exchange_weak(next, frontier, std::memory_order_relaxed)) break;
      }
    }
  }

 private:
  Word* next_;
  Word* crowded_until_;  // A position.
  std::uint64_t spell_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_TICKETS_H_

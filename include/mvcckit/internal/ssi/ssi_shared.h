// What the sessions of one Ssi share, and what can be done to it without a session. Every member is
// lock-free.

#ifndef MVCCKIT_INTERNAL_SSI_SSI_SHARED_H_
#define MVCCKIT_INTERNAL_SSI_SSI_SHARED_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "mvcckit/conflict.h"
#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/base/ssi_seam.h"
#include "mvcckit/internal/base/thread_memory.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/lock_table.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/ssi/bounds.h"
#include "mvcckit/internal/ssi/committed_xids.h"
#include "mvcckit/internal/ssi/serial_clock.h"
#include "mvcckit/internal/ssi/serial_order.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

template <class Key, class Policy>
struct SsiShared {
  using Word = OrderedWord<Policy>;

  struct alignas(kPadding) Notes {
    Note<Key, Policy> in;   // From the first reader that missed the seat's writer.
    Note<Key, Policy> out;  // From the last writer that confined the seat's reader.
  };

  struct Seldom {
    Word identity;
    Word begun;    // Set once a transaction has begun, other than on a follower.
    Word stopped;  // Set once a transaction has been left in doubt.
    alignas(kPadding) Word last_rewound;  // One more than an xid of the last rewound commit.
    alignas(kPadding) std::array<Word, SsiCounters::kCauses> failures;
  };

  SsiShared(Region&& its_region, const PredicateLockOptions& options)
      : region(std::move(its_region)),
        locks(region, options),
        clock(region, locks.seats(), options.max_holders, options.table),
        order(region, options.max_holders, locks.seats(), clock),
        committed(region, std::bit_floor(std::max<std::size_t>(
                              options.memory_budget / 256 / sizeof(Word), 1))),
        notes(region.place<Notes>(options.max_holders)),
        seldom(region.place<Seldom>().data()) {
    if (region.is_new()) seldom->identity.publish(fresh_key());
  }

  bool has_stopped() const { return seldom->stopped.get() != 0; }

  void forget_in_time() {
    const std::uint64_t horizon = clock.horizon();
    if (horizon > Standing::kUnbounded / 2) misuse("an Ssi has run out of time, after 2^51 ticks");
    locks.buckets().forgotten().raise(horizon);
  }

  std::size_t sweep() {
    clock.pass();
    forget_in_time();
    return locks.tree().sweep();
  }

  // After the writer's `finish`, and before its xids' entries can seem to have gone.
  void note_commit(const Placement& placement, std::uint64_t time, std::uint64_t xid) {
    if (placement.rewound_to == kNever) return;
    clock.mark_unsafe(placement.rewound_to, time);
    seldom->last_rewound.publish(xid + 1);
  }

  // ssi.h has the contract. Each step can be repeated, so the caller may die too.
  std::size_t reclaim(Owner dead, const auto& is_running) {
    auto& seats = locks.seats();
    seats.owners().check_reclaimable(dead);
    std::size_t count = 0;
    // Workers first, since their locks count as their session's until then.
    for (const bool are_workers : {true, false}) {
      count += seats.owners().reclaim(dead, [&](std::size_t index) {
        const auto seat = static_cast<std::uint32_t>(index);
        return (order.leader_of(seat) != seat) == are_workers && bury(seat, is_running);
      });
    }
    if (dead != kLeftPrepared) seats.owners().hand_over(dead, kLeftPrepared);
    return count;
  }

  SsiCounters counters() {
    SsiCounters counters{locks.counters()};
    std::ranges::transform(seldom->failures, counters.by_cause.begin(), &Word::get);
    return counters;
  }

  Region region;
  LockTable<Key, Policy> locks;
  SerialClock<Policy> clock;
  SerialOrder<Policy> order;
  CommittedXids<Policy> committed;
  std::span<Notes> notes;
  Seldom* seldom;
  OriginReports::Finder origin_reports = OriginReports::of_this_thread;

 private:
  // Ends the transaction of a dead holder, whose entries become orphans. One that has validated
  // counts as committed, which can only refuse more. False if that may yet commit.
  bool bury(std::uint32_t seat, const auto& is_running) {
    const std::uint32_t leader = order.leader_of(seat);
    for (std::uint32_t other = 0; other < locks.seats().in_use(); ++other) {
      if (other != seat && order.leader_of(other) == seat)
        return false;  // Its xids ran when that was asked.
    }
    const Standing standing = Standing::of(order[leader].standing.get());
    std::uint64_t time = 0;
    if (standing.stage >= Standing::kValidated) {
      const std::uint64_t xid_after = order[leader].first_xid.get();
      if (xid_after != 0 && is_running(xid_after - 1)) return false;
      time = xid_after != 0 ? clock.commit() : standing.time;
      if (xid_after != 0) note_commit(order.commit(leader, time).placement, time, xid_after - 1);
    }
    order[seat].ticket.announce(0);
    locks.end(locks.seats().holder(seat), time);
    order[seat].standing.publish(0);
    order[seat].leader.publish(0);
    clock.leave(seat);
    return true;
  }
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_SSI_SHARED_H_

// What the sessions of one Ssi share.
//
// Locks nest in this order: relief's, a holder's records, a partition's, and transactions'.

#ifndef MVCCKIT_INTERNAL_SSI_SSI_SHARED_H_
#define MVCCKIT_INTERNAL_SSI_SSI_SHARED_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/conflict.h"
#include "mvcckit/internal/base/ssi_seam.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/lock_table.h"
#include "mvcckit/internal/predicate_locks/partitions.h"
#include "mvcckit/internal/ssi/serial_clock.h"
#include "mvcckit/internal/ssi/serial_order.h"
#include "mvcckit/internal/ssi/writer_partition.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

template <class Key, class Policy, class Lock>
struct SsiShared {
  // One for each holder's slot. It outlives the sessions that use it.
  struct alignas(kPadding) Seat {
    explicit Seat(SsiShared& shared) : participant(shared.clock, shared.locks.budget()) {}

    Participant<Key, Policy, Lock> participant;
    Participant<Key, Policy, Lock>* acts_for = &participant;  // Another's, if a worker is here.
    std::size_t until_forgetting = 0;
  };

  explicit SsiShared(const PredicateLockOptions& options)
      : locks(options),
        clock(options.max_holders),
        writers(locks.budget().partitions(), locks.budget()),
        seats(make_each<Seat>(options.max_holders, *this)) {
    locks.relief().add(writers);
    // Apart, or all would scan at about the same time.
    for (std::size_t i = 0; i < seats.size(); ++i) seats[i].until_forgetting = 1 + i % 8 + i / 8;
  }

  // After each transaction, whose snapshot had the time `late`. The scan of the clock's slots then
  // costs at most eight loads for each.
  void forget_in_time(std::size_t index, std::uint64_t late) {
    if (--seats[index].until_forgetting != 0) return;
    seats[index].until_forgetting = 8 + clock.slots() / 8;
    clock.pass(late);  // The remnants of those that only read lie just after a tick.
    locks.budget().forget_up_to(clock.horizon());
  }

  std::size_t sweep() {
    clock.tick();
    locks.budget().forget_up_to(clock.horizon());
    return locks.relief().sweep();
  }

  // The clock's `leave` orders it.
  void note_rewound(std::uint64_t xid) {
    std::uint64_t end = rewound_end.load(std::memory_order_relaxed);
    while (end <= xid &&
           !rewound_end.compare_exchange_weak(end, xid + 1, std::memory_order_relaxed)) {
    }
  }

  // Ordered by the partitions' and the transactions' locks, and by the clock's `leave`.
  bool has_stopped() const { return stopped.load(std::memory_order_relaxed) != 0; }

  SsiCounters counters() {
    SsiCounters counters;
    locks.add_to(counters);
    for (std::size_t i = 0; i < clock.slots(); ++i) seats[i].participant.add_to(counters);
    for (std::size_t cause = 0; cause < failures.size(); ++cause) {
      counters.by_cause[cause] = failures[cause].load(std::memory_order_relaxed);
    }
    return counters;
  }

  LockTable<Key, Policy, Lock> locks;
  SerialClock<Policy> clock;
  Partitions<WriterPartition<Key, Policy, Lock>> writers;
  std::vector<Seat> seats;
  alignas(kPadding) AtomicU64<Policy> rewound_end;  // Past the xid of every rewound commit.
  AtomicU64<Policy> begun;    // Set once a transaction has begun, other than on a follower.
  AtomicU64<Policy> stopped;  // Set once a transaction has been left in doubt.
  alignas(kPadding) std::array<AtomicU64<Policy>, SsiCounters::kCauses> failures;
  OriginReports::Finder origin_reports = OriginReports::of_this_thread;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_SSI_SHARED_H_

// A hold on clean-up for a read that takes no snapshot, as at read uncommitted.
//
//   auto pin = table.open_read_pin().value();  // one for each connection
//   pin.hold();
//   send(newest_version_of(row));
//   pin.release();

#ifndef MVCCKIT_READ_PIN_H_
#define MVCCKIT_READ_PIN_H_

#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/commit_path/finished_xids.h"
#include "mvcckit/internal/horizon/pin_word.h"
#include "mvcckit/internal/table/roster.h"

namespace mvcckit {

namespace internal {
template <class Policy, class Lock>
class ReaderSlots;
}  // namespace internal

// A pin from a table's `open_read_pin`. It takes one slot of `max_readers`, and destroying the pin
// releases the slot. It belongs to one thread at a time, can be moved, and must not outlive a table
// on the heap. It is a misuse to use it after a move, after its owner has been reclaimed, or in a
// child of `fork`. `Policy` is the table's. Members allocate nothing.
template <internal::PolicyArgument Policy = DefaultPolicy>
class ReadPin {
 public:
  // Until `release`, clean-up removes no version for having been replaced, if the caller has found
  // it to be its row's newest after this call. The caller reads the row under its latch, or with
  // seq_cst loads. The pin does not keep a version whose own xid aborts, nor the record of a
  // delete. It does nothing if it is held already. Lock-free.
  //
  // A census keeps what has been replaced since its last round before the call. The horizons stop
  // at the xid that was the oldest running one in that round.
  void hold() {
    internal::PinWord<Policy>& word = slot_.data("a pin");
    if (word.own() != internal::kUnpinned) return;
    roster_.open_from(finished_->now().rank);
    word.hold(oldest_->get());
  }

  // Stops holding anything back. The pin keeps its slot. Wait-free.
  void release() { slot_.data("a pin").clear(); }

 private:
  template <class, class>
  friend class internal::ReaderSlots;

  using Claim = typename internal::PinSlots<Policy>::Claim;

  ReadPin(Claim slot, const internal::RosterWriter<Policy>& roster,
          const internal::FinishedXids<Policy>& finished,
          const internal::OrderedWord<Policy>& oldest)
      : slot_(std::move(slot)), finished_(&finished), oldest_(&oldest), roster_(roster) {}

  Claim slot_;
  const internal::FinishedXids<Policy>* finished_;
  const internal::OrderedWord<Policy>* oldest_;
  internal::RosterWriter<Policy> roster_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_READ_PIN_H_

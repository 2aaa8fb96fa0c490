// The pin of one SnapshotCache: a Pin from our Horizon, or the engine's own.
//
// `word()` has PinWord's `hold`, `raise` and `clear`. `word_if_mine()` is null if this process may
// no longer write the pin. Only a reader of one of our tables has a roster.

#ifndef MVCCKIT_INTERNAL_HORIZON_READER_PIN_H_
#define MVCCKIT_INTERNAL_HORIZON_READER_PIN_H_

#include <atomic>
#include <cstdint>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/horizon/pin_word.h"
#include "mvcckit/internal/horizon/roster.h"
#include "mvcckit/internal/shared_memory/process.h"
#include "mvcckit/misuse.h"
#include "mvcckit/pin.h"

namespace mvcckit::internal {

// What a table gives each of its readers besides the pin.
template <class Policy>
struct Enrolment {
  RosterWriter<Policy> roster;
  const AtomicU64<Policy>* first_own_xid = nullptr;
};

template <class EnginePin>
class ReaderPin {
 public:
  using Given = EnginePin;

  explicit ReaderPin(Given pin) : pin_(std::move(pin)) {}

  ReaderPin& word() {
    check_process();
    return *this;
  }

  ReaderPin* word_if_mine() { return process_.is_ancestor() ? nullptr : this; }

  void check_process() const {
    if (process_.is_ancestor()) misuse("a cache was used in a child of the process that opened it");
  }

  void hold(std::uint64_t xid) { pin_.set(xid); }
  void raise(std::uint64_t xid) { pin_.set(xid); }
  void clear() { pin_.clear(); }
  static std::uint64_t first_own_xid() { return 0; }

 private:
  Given pin_;
  Process process_ = Process::current();  // The pin may lie in shared memory.
};

template <AtomicU64Policy Policy>
class ReaderPin<Policy> {
 public:
  using Given = Pin<Policy>;

  explicit ReaderPin(Given pin) : pin_(std::move(pin)) {
    if (!pin_) misuse("SnapshotCache: the pin has been moved from");
  }

  PinWord<Policy>& word() { return pin_.slot_.data("a reader"); }
  PinWord<Policy>* word_if_mine() { return pin_.slot_.data_if_mine(); }
  void check_process() const { pin_.slot_.check_process("a snapshot handle"); }

  Given& given() { return pin_; }
  void enrol(const Enrolment<Policy>& enrolment) { enrolment_ = enrolment; }
  RosterWriter<Policy>& roster() { return enrolment_.roster; }

  // An earlier xid that runs is in doubt. Zero over an engine's own table.
  std::uint64_t first_own_xid() const {
    const AtomicU64<Policy>* const word = enrolment_.first_own_xid;
    return word != nullptr ? word->load(std::memory_order_relaxed) : 0;
  }

 private:
  Given pin_;
  Enrolment<Policy> enrolment_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_HORIZON_READER_PIN_H_

// One step of a job that has no lock, because any number of callers may do the same step at once.
//
// A word, the job's state, names the step that is due. What a step writes follows from what earlier
// steps wrote, so all its callers write the same values, and the first to finish changes the state.
// Each write is a compare-exchange from a value that its caller read while the step was still due.
// So a caller may stop or die anywhere, and one that wakes up late changes nothing.

#ifndef MVCCKIT_INTERNAL_COMMIT_PATH_STEP_H_
#define MVCCKIT_INTERNAL_COMMIT_PATH_STEP_H_

#include <atomic>
#include <cstdint>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/base/words.h"

namespace mvcckit::internal {

template <class Policy>
class Step {
  using Word = AtomicU64<Policy>;

 public:
  explicit Step(Word& state) : word_(&state), state_(acquired(state)) {}

  std::uint64_t state() const { return state_; }

  // Whether no later step had begun when the caller acquired all that it has.
  bool is_due() const { return word_->load(std::memory_order_relaxed) == state_; }

  // A *cell* is a word with 32 bits of payload, and above those a count of its changes.
  static std::uint32_t payload_of(const Word& cell) {
    return static_cast<std::uint32_t>(acquired(cell));
  }

  // The writes return false if the step is over.

  // Replaces the payload of `cell` with `change(payload)`. A second `change` leaves that as it is.
  bool change(Word& cell, auto change) const {
    for (;;) {
      std::uint64_t seen = acquired(cell);
      if (!is_due()) return false;
      const std::uint32_t payload = change(static_cast<std::uint32_t>(seen));
      if (payload == static_cast<std::uint32_t>(seen)) return true;
      if (replace(cell, seen, (seen | 0xffffffff) + 1 + payload)) return true;
    }
  }

  bool set(Word& cell, std::uint64_t payload) const {
    return change(cell, [=](std::uint32_t /*old*/) { return static_cast<std::uint32_t>(payload); });
  }

  // For a word that no step lowers, and that therefore needs no count.
  bool raise(Word& word, std::uint64_t value) const {
    if (!is_due()) return false;
    internal::raise(word, value);
    return true;
  }

  // Ends the step, unless another caller has. No state may come twice.
  void conclude(std::uint64_t next_state) const { replace(*word_, state_, next_state); }

 private:
  static bool replace(Word& word, std::uint64_t seen, std::uint64_t value) {
    // Pairs with `acquired`: who sees a step's write sees its state, and who sees a state sees the
    // writes of every step before it.
    return word.compare_exchange_strong(seen, value, std::memory_order_release);
  }

  Word* word_;
  std::uint64_t state_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_COMMIT_PATH_STEP_H_

// The word of which the predicate locks, SSI and a transaction manager build their shared state.
//
// Every load, compare-exchange and `announce` lies in one order, on which all threads agree. So of
// two threads that each change a word and then load the other's, at least one sees the change.
// `publish` is a plain store, which others may see late. It only ever retires something, or fills
// in what a later change makes visible.

#ifndef MVCCKIT_INTERNAL_BASE_ORDERED_WORD_H_
#define MVCCKIT_INTERNAL_BASE_ORDERED_WORD_H_

#include <atomic>
#include <cstdint>

#include "mvcckit/atomic_u64.h"

namespace mvcckit::internal {

template <class Policy>
class OrderedWord {
 public:
  // Pairs with each of the three writes below.
  std::uint64_t get() const { return word_.load(std::memory_order_seq_cst); }

  // If it fails, `seen` becomes the present value.
  bool change(std::uint64_t& seen, std::uint64_t value) {
    // Pairs with `get` and with itself.
    return word_.compare_exchange_strong(seen, value, std::memory_order_seq_cst);
  }

  // Pairs with `get`, and precedes this thread's next `get` of any word.
  void announce(std::uint64_t value) { word_.store(value, std::memory_order_seq_cst); }

  // Pairs with `get`: who sees the value sees all that this thread did before.
  void publish(std::uint64_t value) { word_.store(value, std::memory_order_release); }

  void raise(std::uint64_t least) {
    for (std::uint64_t seen = get(); seen < least && !change(seen, least);) {
    }
  }

  void set_bits(std::uint64_t bits) {
    for (std::uint64_t seen = get(); (seen & bits) != bits && !change(seen, seen | bits);) {
    }
  }

  // Returns the new value.
  std::uint64_t add(std::uint64_t step) {
    // Pairs with `get`.
    return word_.fetch_add(step, std::memory_order_seq_cst) + step;
  }

 private:
  AtomicU64<Policy> word_;
};

// A *gate* is a word with 16 bits, each of which says that some place may be worth a look. Whoever
// puts something in a place then opens its bit, and anybody may close the bit of an empty place.
// The other bits say that somebody is closing a bit, and count the changes.
inline constexpr std::uint64_t kGateBits = 0xffff;
inline constexpr std::uint64_t kGateClosing = kGateBits + 1;
inline constexpr std::uint64_t kGateChange = 2 * kGateClosing;

// It writes nothing while the bits are open and nobody is closing any.
void open_gate(auto& gate, std::uint64_t bits) {
  for (std::uint64_t seen = gate.get(); (seen & (bits | kGateClosing)) != bits;) {
    if (gate.change(seen, ((seen | bits) & ~kGateClosing) + kGateChange)) return;
  }
}

// An opener that comes after the second `is_empty` has looked finds the gate closing, and stops it.
void close_gate(auto& gate, std::uint64_t bits, const auto& is_empty) {
  if (!is_empty()) return;
  std::uint64_t seen = gate.get();
  std::uint64_t closing = (seen | kGateClosing) + kGateChange;
  if (gate.change(seen, closing) && is_empty())
    gate.change(closing, closing & ~(bits | kGateClosing));
}

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_BASE_ORDERED_WORD_H_

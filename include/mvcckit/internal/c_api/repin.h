// SnapshotCache's check, for a C engine that keeps its snapshots and its pins itself.

#ifndef MVCCKIT_INTERNAL_C_API_REPIN_H_
#define MVCCKIT_INTERNAL_C_API_REPIN_H_

#include <atomic>
#include <cstdint>

namespace mvcckit::internal {

// Whether a snapshot that was taken at the count `then` is still current. If so, `pin` covers its
// `xmin`. Otherwise `pin` is as it was. A pin of zero holds nothing, and any other is no later than
// `xmin`. Wait-free.
template <class Xid>
bool repin(const auto& completions, std::uint64_t then, auto&& pin, Xid xmin) {
  // The first look keeps a very old xmin out of the pin.
  if (completions.load(std::memory_order_relaxed) != then || xmin == 0) return false;
  const bool is_new = pin.load(std::memory_order_relaxed) == 0;
  // Pairs with the cleaner's load: in the seq_cst order, that follows this store or precedes the
  // load below.
  if (is_new) pin.store(xmin, std::memory_order_seq_cst);
  // Pairs with the engine's increment.
  if (completions.load(std::memory_order_seq_cst) == then) return true;
  // Pairs with the cleaner's load: what was read under an earlier pin is read before clean-up.
  // Blind spot "release sequence": the checker lets this store carry on the one above.
  if (is_new) pin.store(0, std::memory_order_release);
  return false;
}

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_C_API_REPIN_H_

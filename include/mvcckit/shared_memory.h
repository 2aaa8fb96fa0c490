// Builds a part in memory that the caller provides, so that processes can share it.
//
//   using Table = TransactionTable<>;
//   std::span<std::byte> memory = map(shared_bytes<Table>(options));
//   auto table = create_in<Table>(memory, options).value();  // in one process
//   auto table = attach_to<Table>(memory, options).value();  // in the others, at any address
//
// A part is a table, a Horizon, a ring, a CommitLog, a CommitQueue, a SubscriberRegistry,
// XidWaiters or MessageWaiters. `options` is what its constructor takes, if anything. Its lock must
// work across processes, as DefaultLock does, and its messages must hold no pointers.
//
// The result points to this process's view. Each reader, pin and member keeps its view alive.
// Destroying a view changes nothing in the memory, so the creator may leave first. The memory stays
// the caller's, and must stay mapped while anything uses it.
//
// A child may use a view that it inherits from `fork`. Its parent's readers, handles, pins and
// members release nothing when the child destroys them, and using one there is a misuse.

#ifndef MVCCKIT_SHARED_MEMORY_H_
#define MVCCKIT_SHARED_MEMORY_H_

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "mvcckit/internal/base/padding.h"
#include "mvcckit/internal/shared_memory/sharing.h"
#include "mvcckit/result.h"

namespace mvcckit {

// Where the memory must start. Every `shared_bytes` is a multiple, so parts can lie end to end.
inline constexpr std::size_t kSharedAlignment = internal::kPadding;

// How much memory the part needs. It never grows.
template <class Part>
[[nodiscard]] std::size_t shared_bytes(const internal::OptionsOf<Part>& options = {}) {
  return internal::Sharing<Part>::bytes(options);
}

// Overwrites whatever was there, which nobody may be using. Fails with kMisaligned or kTooSmall,
// and then writes nothing.
template <class Part>
Result<std::shared_ptr<Part>> create_in(std::span<std::byte> memory,
                                        const internal::OptionsOf<Part>& options = {}) {
  return internal::Sharing<Part>::create(memory, options);
}

// Writes nothing. Fails as `create_in` does, or with kWrongVersion or kWrongParameter, or with
// kNotCreated until `create_in` is done. Options that only say where to start, such as `first_xid`,
// need not match.
template <class Part>
Result<std::shared_ptr<Part>> attach_to(std::span<std::byte> memory,
                                        const internal::OptionsOf<Part>& options = {}) {
  return internal::Sharing<Part>::attach(memory, options);
}

// The same for a read-only mapping, from which one can subscribe to a ring or ask a CommitLog.
template <class Part>
Result<std::shared_ptr<const Part>> attach_read_only(
    std::span<const std::byte> memory, const internal::OptionsOf<Part>& options = {}) {
  static_assert(internal::Sharing<Part>::kWorksReadOnly,
                "mvcckit: read-only memory needs a ring or CommitLog whose loads do not write");
  auto part = attach_to<Part>({const_cast<std::byte*>(memory.data()), memory.size()}, options);
  if (!part) return part.error();
  return std::shared_ptr<const Part>(*std::move(part));
}

}  // namespace mvcckit

#endif  // MVCCKIT_SHARED_MEMORY_H_

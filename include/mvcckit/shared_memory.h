// Builds a part in memory that the caller provides, so that processes can share it.
//
//   using Table = TransactionTable<>;
//   std::span<std::byte> memory = map(shared_bytes<Table>(options));
//   auto table = create_in<Table>(memory, options).value();  // in one process
//   auto table = attach_to<Table>(memory, options).value();  // in the others, at any address
//
// `Part` is a TransactionManager, a table, a Horizon, a ring, a CommitLog, a CommitQueue, a
// SubscriberRegistry, an Ssi, XidWaiters or MessageWaiters. Its lock must work across processes:
// DefaultLock does, and a standard mutex is a compile error. A ring's messages must hold no
// pointers.
//
// `internal::OptionsOf<Part>` stands for the part's options. An invalid option is a misuse, unless
// it is one for which a table's `checked` returns an error:
//
//   TransactionManager             its Options
//   a table                        TableOptions
//   CommitLog                      CommitLogOptions
//   CommitQueue                    CommitQueueOptions
//   Ssi                            PredicateLockOptions
//   Horizon, SubscriberRegistry    the number of pins or members, 128 by default
//   a ring, the waiters            none, so leave the argument out
//
// Creating or attaching returns a pointer to this process's view of the part. Each reader, pin,
// session and registry member keeps its view alive. Destroying a view changes nothing in the
// memory, so the creator may exit first. The memory stays the caller's, and must stay mapped while
// anything uses it. No function here waits for another thread or process.
//
// A child of `fork` may use the views that it inherits, and has its own copy of a part on the heap.
// In shared memory it releases nothing when it destroys its parent's connections, transactions,
// readers, handles, pins, sessions or registry members, and any other use of them is a misuse. That
// holds inside fork handlers too, and after `_Fork` or a `clone` that copies the address space. On
// Linux 4.14 and later the check costs only loads, through a page that the kernel wipes in a child.
// Elsewhere, and in a sandbox that refuses MADV_WIPEONFORK, each snapshot and each use of a handle
// calls `getpid`. A part on the heap makes no such check, but a SnapshotCache with an EnginePin
// does.

#ifndef MVCCKIT_SHARED_MEMORY_H_
#define MVCCKIT_SHARED_MEMORY_H_

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/shared_memory/placer.h"
#include "mvcckit/result.h"

namespace mvcckit {

// A part's memory must start on a multiple of this many bytes, which is 128. Every result of
// `shared_bytes` is a multiple too, so parts can lie end to end.
inline constexpr std::size_t kSharedAlignment = internal::kPadding;

// Returns how many bytes the part needs with these options. A part never grows.
template <class Part>
[[nodiscard]] std::size_t shared_bytes(const internal::OptionsOf<Part>& options = {}) {
  return internal::Placer<Part>::bytes(options);
}

// Creates the part in `memory`, and returns a view of it. It overwrites the memory, which nobody
// may be using, so close all readers of an earlier part first. Fails with kMisaligned or kTooSmall,
// or for a table as `checked` does, and then writes nothing.
//
// If `memory` maps a file, as in /dev/shm, the call takes all the file system's room that the part
// can ever need, and fails with kTooSmall if it cannot. Remove the file then, since it keeps what
// it got. Huge pages are all taken too. Any other memory, such as that of `memfd_create`, is taken
// only as the load needs it.
template <class Part>
Result<std::shared_ptr<Part>> create_in(std::span<std::byte> memory,
                                        const internal::OptionsOf<Part>& options = {}) {
  if constexpr (requires { checked(options); }) {
    if (const auto start = checked(options); !start) return start.error();
  }
  return internal::Placer<Part>::create(memory, options);
}

// Returns a view of the part that `create_in` has made in `memory`, and writes nothing there. The
// call may overlap `create_in` if the memory was zeroed, and fails with kNotCreated until
// `create_in` is done. It also fails with kMisaligned, kTooSmall or kWrongVersion, or for a table
// as `checked` does.
//
// Fails with kWrongParameter if the kind of part or a capacity differs from the creator's, or the
// size of a pointer, the policy's cell, the lock or a message does. It cannot tell two types of one
// size apart. A part with a DefaultLock is also refused if its creator had another PID namespace,
// as in another container, or another kind of C library. Options that only say where to start, such
// as `first_xid`, need not match.
template <class Part>
Result<std::shared_ptr<Part>> attach_to(std::span<std::byte> memory,
                                        const internal::OptionsOf<Part>& options = {}) {
  if constexpr (requires { checked(options); }) {
    if (const auto start = checked(options); !start) return start.error();
  }
  return internal::Placer<Part>::attach(memory, options);
}

// Attaches as `attach_to` does, but to a read-only mapping. The const view can subscribe to a ring
// or query a CommitLog. It takes no lock, so it may be in any PID namespace. Any other part is a
// compile error, and so is a policy whose loads write.
template <class Part>
Result<std::shared_ptr<const Part>> attach_read_only(
    std::span<const std::byte> memory, const internal::OptionsOf<Part>& options = {}) {
  static_assert(internal::Placer<Part>::kWorksReadOnly,
                "mvcckit: read-only memory needs a ring or CommitLog whose loads do not write");
  auto part = internal::Placer<Part>::attach({const_cast<std::byte*>(memory.data()), memory.size()},
                                             options, /*takes_locks=*/false);
  if (!part) return part.error();
  return std::shared_ptr<const Part>(*std::move(part));
}

}  // namespace mvcckit

#endif  // MVCCKIT_SHARED_MEMORY_H_

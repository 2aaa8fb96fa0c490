// Builds a part in memory that the caller provides, so that processes can share it.
//
//   using Table = TransactionTable<>;
//   std::span<std::byte> memory = map(shared_bytes<Table>(options));
//   auto table = create_in<Table>(memory, options).value();  // in one process
//   auto table = attach_to<Table>(memory, options).value();  // in the others, at any address
//
// A part is a table, a Horizon, a ring, a CommitLog, a SubscriberRegistry, XidWaiters or
// MessageWaiters. `options` is what its constructor takes, if anything. Its lock must work across
// processes, as DefaultLock and RobustLock do, and its messages must hold no pointers.
//
// The result points to this process's view. The memory stays the caller's, and must stay mapped
// while the view lives. The view must outlive the readers and pins that came from it. Destroying it
// changes nothing in the memory, so the creator may leave first. A child may use a view that it
// inherits from `fork`, but must neither use nor destroy its parent's readers, pins or members.

#ifndef MVCCKIT_SHARED_MEMORY_H_
#define MVCCKIT_SHARED_MEMORY_H_

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/shared_memory/region_header.h"
#include "mvcckit/result.h"

namespace mvcckit {

// Where the memory must start. Every `shared_bytes` is a multiple, so parts can lie end to end.
inline constexpr std::size_t kSharedAlignment = internal::kPadding;

namespace internal {

template <class Part>
struct Sharing {
  static_assert(requires { typename Part::Options; }, "mvcckit: this Part cannot be shared");
  using Options = typename Part::Options;
  using Header = RegionHeader<std::atomic<std::uint32_t>>;

  static constexpr bool kWorksReadOnly = requires { requires Part::kWorksReadOnly; };

  static std::size_t bytes(const Options& options) {
    return sizeof(Header) + Region::bytes_for<std::byte>(Part::layout(options).bytes);
  }

  static Result<std::shared_ptr<Part>> create(std::span<std::byte> memory, const Options& options) {
    if (auto error = unfit(memory, bytes(options), options)) return *std::move(error);
    header(memory).unseal();
    std::shared_ptr<Part> part = view(memory, /*is_new=*/true, options);
    header(memory).seal(Part::layout(options));
    return part;
  }

  static Result<std::shared_ptr<Part>> attach(std::span<std::byte> memory, const Options& options) {
    // Wrong options give a wrong size too, so the size is blamed last.
    std::optional<Error> error = unfit(memory, sizeof(Header), options);
    if (!error) error = header(memory).mismatch(Part::layout(options));
    if (!error) error = unfit(memory, bytes(options), options);
    if (error) return *std::move(error);
    return view(memory, /*is_new=*/false, options);
  }

 private:
  static Header& header(std::span<std::byte> memory) {
    return *reinterpret_cast<Header*>(memory.data());
  }

  static std::optional<Error> unfit(std::span<std::byte> memory, std::size_t least,
                                    const Options& options) {
    if (const auto past = reinterpret_cast<std::uintptr_t>(memory.data()) % kSharedAlignment) {
      return Error{Error::kMisaligned, "the memory starts " + std::to_string(past) +
                                           " bytes past a multiple of " +
                                           std::to_string(kSharedAlignment)};
    }
    if (memory.size() >= least) return std::nullopt;
    return Error{Error::kTooSmall, "the memory has " + std::to_string(memory.size()) +
                                       " bytes, but needs " + std::to_string(bytes(options))};
  }

  static std::shared_ptr<Part> view(std::span<std::byte> memory, bool is_new,
                                    [[maybe_unused]] const Options& options) {
    Region region(memory.data() + sizeof(Header), is_new);
    if constexpr (std::same_as<Options, NoOptions>) {
      return {region.place<Part>().data(), [](Part*) {}};
    } else {
      return std::shared_ptr<Part>(new Part(std::move(region), options));
    }
  }
};

template <class Part>
using OptionsOf = typename Sharing<Part>::Options;

}  // namespace internal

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

// Creates a part in the caller's memory, or attaches to one: a RegionHeader, and then the part's
// Region. layout.h says what a part must offer, and shared_memory.h has the contracts.

#ifndef MVCCKIT_INTERNAL_SHARED_MEMORY_SHARING_H_
#define MVCCKIT_INTERNAL_SHARED_MEMORY_SHARING_H_

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "mvcckit/internal/base/padding.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/shared_memory/region_header.h"
#include "mvcckit/result.h"

namespace mvcckit::internal {

inline Error too_small(std::size_t has, std::size_t needs) {
  return {Error::kTooSmall,
          "the memory has " + std::to_string(has) + " bytes, but needs " + std::to_string(needs)};
}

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
    if (const auto past = reinterpret_cast<std::uintptr_t>(memory.data()) % kPadding) {
      return Error{Error::kMisaligned, "the memory starts " + std::to_string(past) +
                                           " bytes past a multiple of " + std::to_string(kPadding)};
    }
    if (memory.size() >= least) return std::nullopt;
    return too_small(memory.size(), bytes(options));
  }

  static std::shared_ptr<Part> view(std::span<std::byte> memory, bool is_new,
                                    [[maybe_unused]] const Options& options) {
    const auto owner = std::make_shared<std::unique_ptr<Part>>();
    Region region(memory.data() + sizeof(Header), is_new, owner);
    if constexpr (std::same_as<Options, NoOptions>) {
      return {owner, region.place<Part>().data()};
    } else {
      owner->reset(new Part(std::move(region), options));
      return {owner, owner->get()};
    }
  }
};

template <class Part>
using OptionsOf = typename Sharing<Part>::Options;

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SHARED_MEMORY_SHARING_H_

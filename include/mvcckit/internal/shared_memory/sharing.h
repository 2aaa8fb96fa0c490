// Creates a part in the caller's memory, or attaches to one: a RegionHeader, and then the part's
// Region. layout.h says what a part must offer, and shared_memory.h has the contracts.

#ifndef MVCCKIT_INTERNAL_SHARED_MEMORY_SHARING_H_
#define MVCCKIT_INTERNAL_SHARED_MEMORY_SHARING_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/region.h"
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
  using Header = Region::Header;

  static constexpr bool kWorksReadOnly = requires { requires Part::kWorksReadOnly; };

  static std::size_t bytes(const Options& options) {
    return sizeof(Header) + Region::bytes_for<std::byte>(Part::layout(options).bytes);
  }

  // Owns a view, for which it has room in advance. A part without options needs none.
  struct Home {
    static constexpr bool kIsEmpty = std::same_as<Options, NoOptions>;

    ~Home() {
      if (part != nullptr) std::destroy_at(part);
    }

    alignas(Part) std::byte room[kIsEmpty ? 1 : sizeof(Part)];
    Part* part = nullptr;
  };

  // What `create` allocates. It comes before the first write, so that a failure changes nothing.
  struct Allocations {
    explicit Allocations(const Options& options) : layout(Part::layout(options)) {}

    Layout layout;
    std::shared_ptr<Home> home = std::make_shared<Home>();
  };

  static Result<std::shared_ptr<Part>> create(std::span<std::byte> memory, const Options& options) {
    if (auto error = unfit(memory, bytes(options), options)) return *std::move(error);
    return create_with(Allocations(options), memory, options);
  }

  // `memory` is aligned and large enough, and `allocations` has not been used.
  static std::shared_ptr<Part> create_with(const Allocations& allocations,
                                           std::span<std::byte> memory, const Options& options) {
    std::shared_ptr<Part> part = view(allocations.home, memory, /*is_new=*/true, options);
    header(memory).seal(allocations.layout);
    return part;
  }

  static Result<std::shared_ptr<Part>> attach(std::span<std::byte> memory, const Options& options) {
    // Wrong options give a wrong size too, so the size is blamed last.
    std::optional<Error> error = unfit(memory, sizeof(Header), options);
    if (!error) error = header(memory).mismatch(Part::layout(options));
    if (!error) error = unfit(memory, bytes(options), options);
    if (error) return *std::move(error);
    return view(std::make_shared<Home>(), memory, /*is_new=*/false, options);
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

  static std::shared_ptr<Part> view(const std::shared_ptr<Home>& home, std::span<std::byte> memory,
                                    bool is_new, [[maybe_unused]] const Options& options) {
    Region region(header(memory), is_new, home);
    if constexpr (Home::kIsEmpty) {
      return {home, region.place<Part>().data()};
    } else {
      home->part = new (home->room) Part(std::move(region), options);
      return {home, home->part};
    }
  }
};

template <class Part>
using OptionsOf = typename Sharing<Part>::Options;

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SHARED_MEMORY_SHARING_H_

// Measures a part, and places it on the heap or in the caller's memory. There it lies after a
// RegionHeader. shared_memory.h has the contracts.
//
// A part befriends its Placer, and has a type `Options` and a function `static Layout layout(const
// Options&)`. A part with NoOptions holds all its state in place. Any other has a constructor from
// a Region and its options, and a function `static void check(const Options&)` for their ranges.

#ifndef MVCCKIT_INTERNAL_SHARED_MEMORY_PLACER_H_
#define MVCCKIT_INTERNAL_SHARED_MEMORY_PLACER_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <utility>

#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/pages.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/misuse.h"
#include "mvcckit/result.h"

namespace mvcckit::internal {

inline Error too_small(std::size_t has, std::size_t needs) {
  return make_error(Error::kTooSmall, "the memory has %zu bytes, but needs %zu", has, needs);
}

inline Error cannot_back(std::size_t needs) {
  return make_error(
      Error::kTooSmall,
      "the memory's file cannot hold %zu bytes: it is too short, or its file system is full",
      needs);
}

template <class Part>
struct Placer {
  static_assert(requires { typename Part::Options; }, "mvcckit: this Part cannot be shared");
  using Options = typename Part::Options;
  using Header = Region::Header;

  static constexpr bool kIsInPlace = std::same_as<Options, NoOptions>;
  static constexpr bool kWorksReadOnly = requires { requires Part::kWorksReadOnly; };

  static Region on_heap(const Options& options) { return Region(measure(options)); }

  // Inside another part, whose layout includes this one's.
  static Part within(Region& outer, const Options& options) {
    return Part(outer.nested(measure(options)), options);
  }
  static Layout layout(const Options& options) { return Part::layout(options); }

  // In the caller's memory.
  static std::size_t bytes(const Options& options) {
    static_cast<void>(&Part::layout);  // Refuses a part that processes cannot share.
    return sizeof(Header) + measure(options);
  }

  // Owns a view, for which it has room in advance. A part without options needs none.
  struct Home {
    ~Home() {
      if (part != nullptr) std::destroy_at(part);
    }

    alignas(Part) std::byte room[kIsInPlace ? 1 : sizeof(Part)];
    Part* part = nullptr;
  };

  // What `create` allocates. It comes before the first write, so that a failure changes nothing.
  struct Allocations {
    explicit Allocations(const Options& options) : layout(Part::layout(options)) {}

    Layout layout;
    std::shared_ptr<Home> home = std::make_shared<Home>();
  };

  static Result<std::shared_ptr<Part>> create(std::span<std::byte> memory, const Options& options) {
    const std::size_t needed = bytes(options);
    if (auto error = unfit(memory, needed, needed)) return *std::move(error);
    if (!back(memory.first(needed))) return cannot_back(needed);
    return create_with(Allocations(options), memory.first(needed), options);
  }

  // `memory` is aligned and backed, and has exactly `bytes(options)`, and `allocations` has not
  // been used.
  static std::shared_ptr<Part> create_with(const Allocations& allocations,
                                           std::span<std::byte> memory, const Options& options) {
    std::shared_ptr<Part> part = view(allocations.home, memory, /*is_new=*/true, options);
    header(memory).seal(allocations.layout);
    return part;
  }

  static Result<std::shared_ptr<Part>> attach(std::span<std::byte> memory, const Options& options,
                                              bool takes_locks = true) {
    const std::size_t needed = bytes(options);
    Layout layout = Part::layout(options);
    if (!takes_locks) layout.realm = {};
    // Wrong options give a wrong size too, so the size is blamed last.
    std::optional<Error> error = unfit(memory, sizeof(Header), needed);
    if (!error) error = header(memory).mismatch(layout);
    if (!error) error = unfit(memory, needed, needed);
    if (error) return *std::move(error);
    return view(std::make_shared<Home>(), memory.first(needed), /*is_new=*/false, options);
  }

 private:
  static std::size_t measure([[maybe_unused]] const Options& options) {
    std::uint64_t bytes = 0;
    if constexpr (kIsInPlace) {
      bytes = Region::padded<Part>(1);
    } else {
      Part::check(options);
      const Part part(Region::measuring(bytes), options);
    }
    check_range("a part", "the size in bytes", bytes, 0, PTRDIFF_MAX - sizeof(Header));
    return static_cast<std::size_t>(bytes);
  }

  static Header& header(std::span<std::byte> memory) {
    return *reinterpret_cast<Header*>(memory.data());
  }

  static std::optional<Error> unfit(std::span<std::byte> memory, std::size_t least,
                                    std::size_t needed) {
    if (const auto past = reinterpret_cast<std::uintptr_t>(memory.data()) % kPadding) {
      return make_error(Error::kMisaligned, "the memory starts %zu bytes past a multiple of %zu",
                        std::size_t{past}, kPadding);
    }
    if (memory.size() >= least) return std::nullopt;
    return too_small(memory.size(), needed);
  }

  static std::shared_ptr<Part> view(const std::shared_ptr<Home>& home, std::span<std::byte> memory,
                                    bool is_new, [[maybe_unused]] const Options& options) {
    Region region(header(memory), memory.size() - sizeof(Header), is_new, home);
    if constexpr (kIsInPlace) {
      return {home, region.place<Part>().data()};
    } else {
      home->part = new (home->room) Part(std::move(region), options);
      return {home, home->part};
    }
  }
};

template <class Part>
using OptionsOf = typename Placer<Part>::Options;

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SHARED_MEMORY_PLACER_H_

// One block of memory for all of a part's shared state.
//
// The block holds no pointers. A part is a view of it: it places its arrays one after another and
// keeps their addresses on its own side. So another process gets a view by placing the same arrays,
// and placing them in no memory at all measures the part. A layout is thus written once, in a
// constructor, which must not read or write its arrays unless the region `is_new`.
//
// A new block holds zeros, and the system backs a page of it only once that is used.

#ifndef MVCCKIT_INTERNAL_SHARED_MEMORY_REGION_H_
#define MVCCKIT_INTERNAL_SHARED_MEMORY_REGION_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/shared_memory/layout.h"
#include "mvcckit/internal/shared_memory/pages.h"
#include "mvcckit/misuse.h"

namespace mvcckit::internal {

class Region {
 public:
  using Header = RegionHeader<std::atomic<std::uint32_t>>;

  // What `place<T>(count)` takes from a region.
  template <class T>
  static constexpr std::uint64_t padded(std::uint64_t count) {
    return (count * sizeof(T) + kPadding - 1) / kPadding * kPadding;
  }

  // Has no memory, so its arrays are empty. It adds what they would take to `bytes`.
  static Region measuring(std::uint64_t& bytes) { return Region(&bytes); }

  // On the heap.
  explicit Region(std::size_t bytes)
      : heap_(allocate_zeros(bytes)), rest_(heap_.get(), bytes / kPadding) {}

  // In the `bytes` of the caller's memory after `header`, where nothing is ever destroyed. `view`
  // owns the part. A new region unseals the header and wipes the rest only when it places its first
  // array. So a part that allocates nothing from then on leaves the memory as it was if an
  // allocation fails.
  Region(Header& header, std::size_t bytes, bool is_new, std::weak_ptr<void> view)
      : rest_(reinterpret_cast<Line*>(&header + 1), bytes / kPadding),
        to_unseal_(is_new ? &header : nullptr),
        is_new_(is_new),
        view_(std::move(view)) {}

  // If not, the arrays are in use already, or do not exist.
  bool is_new() const { return is_new_; }
  bool is_measuring() const { return measured_ != nullptr; }
  bool is_on_heap() const { return heap_ != nullptr; }
  const std::weak_ptr<void>& view() const { return view_; }  // Empty on the heap.

  // Gives the next `bytes` to a part inside this one. The first such part wipes the whole region.
  Region nested(std::size_t bytes) {
    Region inner = *this;
    inner.owners_.clear();
    to_unseal_ = nullptr;
    if (measured_ == nullptr) take(bytes);
    return inner;
  }

  // Room for an array of numbers, or of objects that the caller constructs.
  template <class T>
  T* reserve(std::size_t count) {
    static_assert(alignof(T) <= kPadding);
    return static_cast<T*>(take(padded<T>(count)));
  }

  // An array that starts on a cache line. In a new region it is value-initialised. In the caller's
  // memory each element is also told so, through its `share()` if it has one.
  template <class T>
  std::span<T> place(std::size_t count = 1) {
    T* const first = reserve<T>(count);
    if (is_new() && count != 0) construct(first, count);
    if constexpr (requires { first->share(); }) {
      for (std::size_t i = 0; is_new() && !is_on_heap() && i < count; ++i) first[i].share();
    }
    if (is_on_heap() && !std::is_trivially_destructible_v<T>) {
      owners_.emplace_back(first, [count](T* array) { std::destroy_n(array, count); });
    }
    return {first, first != nullptr ? count : 0};
  }

 private:
  // If a new `T` is nothing but zeros, the others are there already, and their pages stay
  // untouched.
  template <class T>
  static void construct(T* first, std::size_t count) {
    const auto bytes = std::as_bytes(std::span(std::construct_at(first), 1));
    const auto is_zero = [](std::byte byte) { return byte == std::byte{0}; };
    if (count > 1 && std::is_trivially_destructible_v<T> && std::ranges::all_of(bytes, is_zero))
      return;
    std::uninitialized_value_construct_n(first + 1, count - 1);
  }

  explicit Region(std::uint64_t* measured) : measured_(measured), is_new_(false) {}

  [[gnu::noinline]] void* take(std::uint64_t bytes) {
    if (measured_ != nullptr) {
      *measured_ += bytes;
      return nullptr;
    }
    if (bytes > rest_.size_bytes()) misuse("a part has outgrown the memory that it measured");
    if (to_unseal_ != nullptr) {
      std::exchange(to_unseal_, nullptr)->unseal();
      wipe(std::as_writable_bytes(rest_));
    }
    return std::exchange(rest_, rest_.subspan(static_cast<std::size_t>(bytes / kPadding))).data();
  }

  std::shared_ptr<Line[]> heap_;
  std::span<Line> rest_;
  std::uint64_t* measured_ = nullptr;
  Header* to_unseal_ = nullptr;
  bool is_new_ = true;
  std::weak_ptr<void> view_;
  std::vector<std::shared_ptr<void>> owners_;  // An engine's lock may have a destructor.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SHARED_MEMORY_REGION_H_

#include "tests/support/heap.h"

#include <malloc.h>

#include <algorithm>
#include <cstdlib>

using mvcckit::live_bytes;

namespace {

void* counted(void* block, std::size_t size) {
  if (mvcckit::allocations_left == 0) {
    mvcckit::has_run_out = true;
    std::free(block);
    throw std::bad_alloc();
  }
  if (mvcckit::allocations_left != SIZE_MAX) --mvcckit::allocations_left;
  mvcckit::allocated_bytes += size;
  live_bytes += malloc_usable_size(block);
  mvcckit::peak_bytes = std::max(mvcckit::peak_bytes, live_bytes);
  return block;
}

}  // namespace

// Not inlined, or GCC would pair `malloc` with `delete` and warn.
[[gnu::noinline]] void* operator new(std::size_t size) { return counted(std::malloc(size), size); }
[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment) {
  return counted(std::aligned_alloc(static_cast<std::size_t>(alignment), size), size);
}
[[gnu::noinline]] void operator delete(void* block) noexcept {
  live_bytes -= malloc_usable_size(block);
  std::free(block);
}
void operator delete(void* block, std::size_t) noexcept { operator delete(block); }
void operator delete(void* block, std::align_val_t) noexcept { operator delete(block); }
void operator delete(void* block, std::size_t, std::align_val_t) noexcept {
  operator delete(block);
}

// A sanitizer's own array forms would not call those above.
void* operator new[](std::size_t size, std::align_val_t alignment) {
  return operator new(size, alignment);
}
void operator delete[](void* block, std::align_val_t) noexcept { operator delete(block); }

// What a Region asks of the system: memory that reads as zeros and costs nothing until it is
// written, and a promise that writing it will not fail.

#ifndef MVCCKIT_INTERNAL_SHARED_MEMORY_PAGES_H_
#define MVCCKIT_INTERNAL_SHARED_MEMORY_PAGES_H_

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "mvcckit/internal/base/exceptions.h"
#include "mvcckit/internal/base/words.h"

namespace mvcckit::internal {

// Smaller blocks are simply written.
inline constexpr std::size_t kLargeBlock = std::size_t{1} << 18;

struct alignas(kPadding) Line {
  std::byte bytes[kPadding];
};

// Zeros of this process's own. A large block does not count against the limit on overcommitted
// memory, which `fork` would otherwise apply to many idle parts together.
inline std::shared_ptr<Line[]> allocate_zeros(std::size_t bytes) {
#ifdef __linux__
  if (bytes >= kLargeBlock) {
    void* const block = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block == MAP_FAILED) out_of_memory();
    return {static_cast<Line*>(block), [bytes](Line* lines) { ::munmap(lines, bytes); }};
  }
#endif
  return std::make_unique<Line[]>(bytes / kPadding);
}

#ifdef __linux__

// The pages that `memory` touches, or with `kWhole` those that lie wholly within it.
template <bool kWhole>
std::span<std::byte> pages_of(std::span<std::byte> memory) {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t before = reinterpret_cast<std::uintptr_t>(memory.data()) % page;
  const std::size_t first = kWhole ? (before + page - 1) / page : 0;
  const std::size_t end = (before + memory.size() + (kWhole ? 0 : page - 1)) / page;
  return {memory.data() - before + first * page, (end - first) * page};
}

// A line of /proc/self/maps.
struct Mapping {
  // Empty if no one mapping holds all of `memory`, or if that cannot be told.
  static std::optional<Mapping> of(std::span<const std::byte> memory) {
    std::FILE* const maps = std::fopen("/proc/self/maps", "re");
    if (maps == nullptr) return std::nullopt;
    const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
    Mapping found;
    for (int fields = 5; fields == 5 && found.end <= address;) {
      // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote them.
      fields = std::fscanf(maps, "%" SCNxPTR "-%" SCNxPTR " %*3c%c %*x %x:%x%*[^\n]", &found.first,
                           &found.end, &found.sharing, &found.device.first, &found.device.second);
    }
    static_cast<void>(std::fclose(maps));
    return found.first <= address && address + memory.size() <= found.end ? std::optional(found)
                                                                          : std::nullopt;
  }

  std::uintptr_t first = 0;
  std::uintptr_t end = 0;
  char sharing = 0;  // 's' or 'p'
  std::pair<unsigned, unsigned> device;
};

// The advice that turns pages of `memory` into untouched zeros. Empty for a small block, for huge
// pages, and for a file whose file system may run out of room.
inline std::optional<int> advice_to_drop(std::span<const std::byte> memory) {
  const std::optional<Mapping> mapping =
      memory.size() >= kLargeBlock ? Mapping::of(memory) : std::nullopt;
  if (!mapping) return std::nullopt;
  if (mapping->sharing == 'p')
    return mapping->device == Mapping().device ? std::optional(MADV_DONTNEED) : std::nullopt;
  // Anonymous, System V and `memfd_create` memory all lie on one device, which has no limit.
  void* const page = ::mmap(nullptr, 1, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return std::nullopt;
  const std::optional<Mapping> anonymous = Mapping::of({static_cast<std::byte*>(page), 1});
  ::munmap(page, 1);
  return anonymous && anonymous->device == mapping->device ? std::optional(MADV_REMOVE)
                                                           : std::nullopt;
}

// False if writing `memory` would end the process with SIGBUS, because its file is too short or its
// file system is full. The only way to be sure of a file system's room is to take it, so this does.
// It changes no byte. Before Linux 5.14 it is always true.
inline bool back(std::span<std::byte> memory) {
  constexpr int kPopulateWrite = 23;  // Which older C libraries do not name.
  const std::span<std::byte> pages =
      pages_of<false>(advice_to_drop(memory) ? memory.last(1) : memory);
  return ::madvise(pages.data(), pages.size(), kPopulateWrite) == 0 || errno != EFAULT;
}

// Fills the caller's memory with zeros. Pages that `back` has not taken go back to the system.
inline void wipe(std::span<std::byte> memory) {
  if (const std::optional<int> advice = advice_to_drop(memory)) {
    const std::span<std::byte> pages = pages_of<true>(memory);
    // An emulator may ignore the advice, and locked pages refuse it.
    pages.front() = pages.back() = std::byte{1};
    ::madvise(pages.data(), pages.size(), *advice);
    if (pages.front() == std::byte{0} && pages.back() == std::byte{0}) {
      std::fill(memory.data(), pages.data(), std::byte{0});
      memory = {pages.data() + pages.size(), memory.data() + memory.size()};
    }
  }
  std::ranges::fill(memory, std::byte{0});
}

#else

inline bool back(std::span<std::byte> /*memory*/) { return true; }
inline void wipe(std::span<std::byte> memory) { std::ranges::fill(memory, std::byte{0}); }

#endif

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SHARED_MEMORY_PAGES_H_

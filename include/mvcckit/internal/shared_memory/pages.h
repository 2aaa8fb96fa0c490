// What a Region asks of the system: memory that reads as zeros and costs nothing until it is
// written, and a promise that writing it will not fail.

#ifndef MVCCKIT_INTERNAL_SHARED_MEMORY_PAGES_H_
#define MVCCKIT_INTERNAL_SHARED_MEMORY_PAGES_H_

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <string_view>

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

// Whether `address` is in shared memory that no file system sets a limit to: an anonymous mapping,
// or one of `memfd_create`.
inline bool is_unlimited(const void* address) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> maps(std::fopen("/proc/self/maps", "re"),
                                                             std::fclose);
  const auto wanted = reinterpret_cast<std::uintptr_t>(address);
  std::uintptr_t first = 0;
  std::uintptr_t end = 0;
  std::array<char, 256> rest{};
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote the numbers.
  while (maps != nullptr && std::fscanf(maps.get(), "%" SCNxPTR "-%" SCNxPTR " %255[^\n]%*[^\n]",
                                        &first, &end, rest.data()) == 3) {
    if (wanted < first || wanted >= end) continue;
    const std::string_view line = rest.data();
    return line.ends_with(" /dev/zero (deleted)") || line.find(" /memfd:") != line.npos;
  }
  return false;
}

// False if writing `memory` would end the process with SIGBUS, because its file is too short or its
// file system is full. The only way to be sure of a file system's room is to take it, so this does.
// It changes no byte. Before Linux 5.14 it is always true.
inline bool back(std::span<std::byte> memory) {
  constexpr int kPopulateWrite = 23;  // Which older C libraries do not name.
  const bool is_lazy = memory.size() >= kLargeBlock && is_unlimited(memory.data());
  const std::span<std::byte> pages = pages_of<false>(is_lazy ? memory.last(1) : memory);
  return ::madvise(pages.data(), pages.size(), kPopulateWrite) == 0 || errno != EFAULT;
}

// Fills the caller's memory with zeros. Pages that `back` has not taken go back to the system.
inline void wipe(std::span<std::byte> memory) {
  if (memory.size() >= kLargeBlock && is_unlimited(memory.data())) {
    const std::span<std::byte> pages = pages_of<true>(memory);
    // An emulator may ignore the advice, and so may the kernel for a part of a huge page.
    pages.front() = pages.back() = std::byte{1};
    ::madvise(pages.data(), pages.size(), MADV_REMOVE);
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

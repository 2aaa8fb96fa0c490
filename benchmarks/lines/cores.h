// A model of cache coherence, which counts line transfers for any number of simulated cores.
//
// One real thread plays every core. A line is held by one core that may write it, or by any number
// that may read it. An operation moves a line if it reads one that its core lacks, or writes one
// that another core holds, and each line counts once. Caches are infinite, and operations never
// overlap, so nobody spins or retries. It says nothing of time.

#ifndef MVCCKIT_BENCHMARKS_LINES_CORES_H_
#define MVCCKIT_BENCHMARKS_LINES_CORES_H_

#include <atomic>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace lines {

class Cores {
 public:
  static constexpr std::size_t kMost = 128;
  static constexpr std::size_t kLineBytes = 64;

  // Empties every cache. The first core to touch a line then gets it for nothing.
  static void reset() { holders.clear(); }

  // Runs `action` on `core`, and returns how many lines it moved.
  static std::size_t run(std::size_t core, auto action) {
    current = core;
    moved.clear();
    action();
    return moved.size();
  }

  // For code to report its accesses to shared memory.
  static void read(const auto& object) { read_all(std::span(&object, 1)); }
  static void write(const auto& object) { write_all(std::span(&object, 1)); }
  static void read_all(const auto& objects) { touch(std::as_bytes(std::span(objects)), false); }
  static void write_all(const auto& objects) { touch(std::as_bytes(std::span(objects)), true); }

 private:
  static void touch(std::span<const std::byte> bytes, bool writes) {
    if (bytes.empty()) return;
    const auto first = reinterpret_cast<std::uintptr_t>(bytes.data());
    for (auto line = first / kLineBytes; line <= (first + bytes.size() - 1) / kLineBytes; ++line) {
      std::bitset<kMost>& cores = holders[line];
      const std::bitset<kMost> before = cores;
      if (writes) cores.reset();
      cores.set(current);
      if (before.any() && cores != before) moved.insert(line);
    }
  }

  static inline std::unordered_map<std::uintptr_t, std::bitset<kMost>> holders;
  static inline std::size_t current = 0;
  static inline std::unordered_set<std::uintptr_t> moved;
};

// An AtomicU64Policy and a lock that report to Cores. They take the room that the defaults do.
struct Policy {
  static constexpr bool kIsLockFree = true;
  static constexpr bool kLoadsWrite = false;

  class Cell {
   public:
    explicit Cell(std::uint64_t value) : value_(value) {}

    std::uint64_t load(std::memory_order /*order*/) const {
      Cores::read(value_);
      return value_;
    }
    void store(std::uint64_t value, std::memory_order order) { exchange(value, order); }
    std::uint64_t exchange(std::uint64_t value, std::memory_order /*order*/) {
      Cores::write(value_);
      return std::exchange(value_, value);
    }
    std::uint64_t fetch_add(std::uint64_t delta, std::memory_order order) {
      return exchange(value_ + delta, order);
    }
    bool compare_exchange_strong(std::uint64_t& expected, std::uint64_t desired,
                                 std::memory_order order, std::memory_order /*failure*/) {
      const bool equal = value_ == expected;
      expected = exchange(equal ? desired : value_, order);
      return equal;
    }

   private:
    std::uint64_t value_;
  };
};

class Lock {
 public:
  void lock() const { Cores::write(word_); }
  void unlock() const { Cores::write(word_); }

 private:
  std::uint32_t word_ = 0;
};

}  // namespace lines

#endif  // MVCCKIT_BENCHMARKS_LINES_CORES_H_

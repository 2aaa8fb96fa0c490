// The atomics, policy and lock through which our headers and the rivals run on the model. They take
// the room that the real ones do. The members of Host are those of rivals::RealHost.

#ifndef MVCCKIT_BENCHMARKS_MACHINE_HOST_H_
#define MVCCKIT_BENCHMARKS_MACHINE_HOST_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "benchmarks/machine/machine.h"
#include "mvcckit/internal/base/futex.h"
#include "mvcckit/internal/base/spin_lock.h"

namespace machine {

template <class T>
class Atomic {
  using Order = std::memory_order;
  static constexpr Order kSeqCst = std::memory_order_seq_cst;

 public:
  Atomic() = default;
  explicit Atomic(T value) : value_(value) {}

  T load(Order /*order*/ = kSeqCst) const {
    touch(this, Access::kLoad);
    return value_;
  }

  void store(T value, Order order = kSeqCst) {
    touch(this, order == kSeqCst ? Access::kLocked : Access::kStore);
    value_ = value;
  }

  T exchange(T value, Order /*order*/ = kSeqCst) { return std::exchange(locked(), value); }
  T fetch_add(T delta, Order /*order*/ = kSeqCst) { return (locked() += delta) - delta; }
  T fetch_sub(T delta) { return (locked() -= delta) + delta; }
  T fetch_or(T bits, Order /*order*/ = kSeqCst) {
    const T before = locked();
    value_ |= bits;
    return before;
  }
  void fetch_and(T bits) { locked() &= bits; }

  bool compare_exchange_strong(T& expected, T desired, Order /*success*/, Order /*failure*/) {
    return compare_exchange_weak(expected, desired);
  }

  bool compare_exchange_weak(T& expected, T desired) {
    const bool is_equal = locked() == expected;
    expected = std::exchange(value_, is_equal ? desired : value_);
    return is_equal;
  }

 private:
  T& locked() {
    touch(this, Access::kLocked);
    return value_;
  }

  T value_{};
};

struct Host {
  template <class T>
  using Atomic = machine::Atomic<T>;

  struct Futex : Atomic<std::uint32_t> {
    static constexpr int kSpins = mvcckit::internal::Futex::kSpins;
    using Atomic<std::uint32_t>::Atomic;

    static void pause() { spend(&Costs::pause); }

    // It never times out.
    void sleep_while(std::uint32_t value, mvcckit::internal::Seconds /*at_most*/ = {}) {
      spend(&Costs::system_call);
      if (load() == value) sleep_on(this);
    }

    void wake_one() {
      spend(&Costs::system_call);
      machine::wake_one(this);
    }

    void wake_all() {
      spend(&Costs::system_call);
      machine::wake_all(this);
    }
  };

  struct Policy {
    static constexpr bool kIsLockFree = true;
    static constexpr bool kLoadsWrite = false;
    using Cell = Atomic<std::uint64_t>;
    static std::size_t fiber_number() { return this_core(); }
  };

  using Lock = mvcckit::internal::SpinThenSleepLock<Futex>;

  static void work(double nanoseconds) { spend(nanoseconds); }
  static void read(const auto& object) { touch(&object, Access::kLoad); }
  static void write(const auto& object) { touch(&object, Access::kStore); }
  static void read_all(const auto& objects) {
    touch_all(std::as_bytes(std::span(objects)), Access::kLoad);
  }
  static void write_all(const auto& objects) {
    touch_all(std::as_bytes(std::span(objects)), Access::kStore);
  }

 private:
  static void touch_all(std::span<const std::byte> bytes, Access access) {
    for (std::size_t at = 0; at < bytes.size(); at += kLineBytes) touch(&bytes[at], access);
  }
};

}  // namespace machine

#endif  // MVCCKIT_BENCHMARKS_MACHINE_HOST_H_

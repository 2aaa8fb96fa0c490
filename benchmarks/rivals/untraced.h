// The rivals report each access to shared memory to a `Trace`, so that the same code can run on
// simulated cores. This one is for the real ones, and compiles to nothing.

#ifndef MVCCKIT_BENCHMARKS_RIVALS_UNTRACED_H_
#define MVCCKIT_BENCHMARKS_RIVALS_UNTRACED_H_

namespace rivals {

struct Untraced {
  static void read(const auto& /*object*/) {}
  static void write(const auto& /*object*/) {}
  static void read_all(const auto& /*objects*/) {}
  static void write_all(const auto& /*objects*/) {}
};

}  // namespace rivals

#endif  // MVCCKIT_BENCHMARKS_RIVALS_UNTRACED_H_

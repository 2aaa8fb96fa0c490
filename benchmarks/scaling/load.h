// The loads whose scaling is measured, on real cores and on the model.

#ifndef MVCCKIT_BENCHMARKS_SCALING_LOAD_H_
#define MVCCKIT_BENCHMARKS_SCALING_LOAD_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace bench {

// One contender under one load. A transaction is `open`, the engine's own work, and `close`. Each
// thread passes its own number.
class Trial {
 public:
  virtual ~Trial() = default;
  virtual void open(std::size_t thread) = 0;
  virtual void close(std::size_t thread) = 0;
};

struct Contender {
  std::string name;
  std::function<std::unique_ptr<Trial>(std::size_t threads)> make;
  bool is_rival = false;  // Neither ours nor the yardstick.
};

struct Load {
  std::string name;
  std::string transaction;  // Says what one does.
  std::vector<Contender> contenders;
};

// Both list the same loads and contenders. The first load is the plain transaction, and the last
// contender of each is the yardstick, two counters.
std::vector<Load> real_loads();
std::vector<Load> modelled_loads();

// Commits that wait for a log, whose flush takes that many nanoseconds.
Load modelled_logged_commits(double flush_time);

}  // namespace bench

#endif  // MVCCKIT_BENCHMARKS_SCALING_LOAD_H_

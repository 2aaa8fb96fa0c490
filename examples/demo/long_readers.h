// Updates the example store again and again, beside snapshots that stay open.

#ifndef MVCCKIT_EXAMPLES_DEMO_LONG_READERS_H_
#define MVCCKIT_EXAMPLES_DEMO_LONG_READERS_H_

#include <cstddef>
#include <deque>
#include <ostream>
#include <vector>

#include "examples/store/store.h"

namespace demo {

struct LongReadersOptions {
  store::Key rows = 1000;
  store::Value updates = 1'000'000;
  store::Value snapshots = 1;   // They are taken at even intervals, the first before any update.
  store::Value round = 10'000;  // Updates from one round of clean-up to the next.
  bool takes_census = true;     // Otherwise clean-up goes by the horizon alone.
};

class LongReaders {
 public:
  // Runs the updates, and leaves the snapshots open.
  explicit LongReaders(const LongReadersOptions& options);

  std::size_t versions() const { return table_.rows->versions(); }

  // Whether each snapshot still reads what it did at first.
  bool snapshots_are_intact();

  // Prints what a monitor sees.
  void show_state(std::ostream& out);

 private:
  using Contents = std::vector<std::pair<store::Key, store::Value>>;

  void put(store::Key key, store::Value value);

  store::Key rows_;
  store::Store<> store_;
  store::Connection<> writer_ = store_.connect(mvcckit::Owner{1}).value();
  std::deque<store::Connection<>> readers_;
  store::Table table_{};
  std::deque<store::Transaction<>> reports_;
  std::vector<Contents> first_read_;
};

// Prints how many versions a long reader keeps. Returns false if it reads a wrong value.
bool show_long_readers(std::ostream& out);

}  // namespace demo

#endif  // MVCCKIT_EXAMPLES_DEMO_LONG_READERS_H_

// What the checker can and cannot see. A "blind spot" is wrong in C++20, and passes all the same.

#include "tests/model/checker.h"

namespace model::litmus_model {
namespace {

using enum std::memory_order;

struct Litmus : Execution {
  static constexpr unsigned kThreads = 2;
  Cell x{0};
  Cell y{0};
  std::uint64_t saw[2] = {};
};

template <std::memory_order kStore, std::memory_order kLoad>
struct MessagePassing : Litmus {
  void thread(unsigned index) override {
    if (index == 0) {
      x.store(1, relaxed);
      y.store(1, kStore);
    } else if (y.load(kLoad) == 1) {
      MODEL_CHECK(x.load(relaxed) == 1);
    }
  }
};

template <std::memory_order kStore, std::memory_order kLoad>
struct StoreBuffering : Litmus {
  void thread(unsigned index) override {
    (index == 0 ? x : y).store(1, kStore);
    saw[index] = (index == 0 ? y : x).load(kLoad);
  }
  void after() override { MODEL_CHECK(saw[0] + saw[1] > 0); }
};

// Relacy runs each thread in program order, so no load sees a store that is yet to run.
struct LoadBuffering : Litmus {
  void thread(unsigned index) override {
    saw[index] = (index == 0 ? y : x).load(relaxed);
    (index == 0 ? x : y).store(1, relaxed);
  }
  void after() override { MODEL_CHECK(saw[0] + saw[1] < 2); }
};

// A load returns one of the last three values; in a systematic search, one of the last two.
struct DeepStaleness : Litmus {
  void thread(unsigned index) override {
    if (index == 0) {
      for (std::uint64_t value = 1; value <= 3; ++value) x.store(value, relaxed);
      y.store(1, relaxed);
    } else if (y.load(relaxed) == 1) {
      MODEL_CHECK(x.load(relaxed) > 0);
    }
  }
};

// Until C++20, a thread's relaxed store carried on its earlier release of the same variable.
struct ReleaseSequence : Litmus {
  void thread(unsigned index) override {
    if (index == 0) {
      x.store(1, relaxed);
      y.store(1, release);
      y.store(2, relaxed);
    } else if (y.load(acquire) == 2) {
      MODEL_CHECK(x.load(relaxed) == 1);
    }
  }
};

// Relacy's seq_cst order is the order of execution, so it orders relaxed operations too.
struct SeqCstOrder : Litmus {
  void thread(unsigned index) override {
    if (index == 0) {
      x.store(1, seq_cst);
      y.store(1, relaxed);
    } else if (y.load(relaxed) == 1) {
      MODEL_CHECK(x.load(seq_cst) == 1);
    }
  }
};

template <class Model>
bool add_litmus(const char* name, Expect expect = Expect::kPass) {
  return add<Model>(name, {exhaustive()}, expect);
}

constexpr Expect kCaught = Expect::kCaught;

const bool added =
    add_litmus<MessagePassing<release, acquire>>("litmus: message passing") &&
    add_litmus<MessagePassing<relaxed, acquire>>("litmus: the same, store too weak", kCaught) &&
    add_litmus<MessagePassing<release, relaxed>>("litmus: the same, load too weak", kCaught) &&
    add_litmus<StoreBuffering<seq_cst, seq_cst>>("litmus: store buffering") &&
    add_litmus<StoreBuffering<release, seq_cst>>("litmus: the same, stores too weak", kCaught) &&
    add_litmus<StoreBuffering<seq_cst, acquire>>("litmus: the same, loads too weak", kCaught) &&
    add_litmus<LoadBuffering>("blind spot: load buffering") &&
    add_litmus<SeqCstOrder>("blind spot: seq_cst order") &&
    add_litmus<ReleaseSequence>("blind spot: release sequence") &&
    add<DeepStaleness>("blind spot: deep staleness", {exhaustive(), random(10000)});

}  // namespace
}  // namespace model::litmus_model

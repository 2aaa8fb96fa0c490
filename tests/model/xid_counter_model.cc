// The xid counter on its own. Its limit is a relaxed word, so that only the counter gives order.

#include <optional>
#include <set>

#include "mvcckit/internal/commit_path/xid_counter.h"
#include "tests/model/checker.h"

namespace model::xid_counter_model {
namespace {

class CounterModel : public Execution {
 protected:
  using Counter = mvcckit::internal::XidCounter<Policy>;

  // The first block crosses a multiple of 2^44, where the end that the word holds wraps.
  static constexpr std::uint64_t kFirst = (std::uint64_t{1} << 44) - 1;

  std::uint64_t limit() const { return limit_.load(std::memory_order_relaxed); }

  std::optional<std::uint64_t> draw() {
    do {
      if (const std::uint64_t xid = counter_.try_draw(); xid != mvcckit::internal::kNoXid) {
        MODEL_CHECK(drawn_.insert(xid).second);
        return xid;
      }
    } while (counter_.open_block([this] { return limit(); }));
    return std::nullopt;
  }

  mvcckit::internal::Region region_{4096};
  Counter counter_{region_, kFirst};
  Cell limit_{kFirst + 1};
  std::set<std::uint64_t> drawn_;
};

// The limit rises from one xid to two. No xid is skipped, drawn twice or drawn beyond it.
struct Drawing : CounterModel {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    if (index == 0) limit_.store(kFirst + 2, std::memory_order_relaxed);
    draw();
    draw();
  }

  void after() override {
    MODEL_CHECK(!draw() && drawn_ == std::set({kFirst, kFirst + 1}));
    MODEL_CHECK(counter_.next() == kFirst + 2);
  }
};

// Whoever sees an xid begun sees what made room for it.
struct Counting : CounterModel {
  static constexpr unsigned kThreads = 2;
  Counting() { draw(); }

  void thread(unsigned index) override {
    if (index == 0) {
      limit_.store(kFirst + 2, std::memory_order_relaxed);
      return MODEL_CHECK(draw().has_value());
    }
    const std::uint64_t next = counter_.next();
    MODEL_CHECK(next <= limit());
  }
};

struct Announcing : CounterModel {
  static constexpr unsigned kThreads = 2;

  Announcing() {
    limit_.store(kFirst + 2, std::memory_order_relaxed);
    draw();
  }

  void thread(unsigned index) override {
    if (index == 0) {
      news.store(1, std::memory_order_relaxed);
      announced = counter_.announce();
    } else {
      xid = draw().value();
      has_heard = news.load(std::memory_order_relaxed) == 1;
    }
  }

  void after() override { MODEL_CHECK(has_heard || xid < announced); }

  Cell news{0};
  std::uint64_t announced = 0;
  std::uint64_t xid = 0;
  bool has_heard = false;
};

const bool added = add<Drawing>("counter: two threads reach the limit", {random(50000)}) &&
                   add<Counting>("counter: counting the running xids", {exhaustive()}) &&
                   add<Announcing>("counter: an announcement", {exhaustive()});

}  // namespace
}  // namespace model::xid_counter_model

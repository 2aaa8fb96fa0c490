// XidSet's lazily built hash: one thread builds it, and the others get all of it or nothing.

#include "mvcckit/internal/snapshot/lazy.h"
#include "tests/model/checker.h"

namespace model::lazy_model {
namespace {

struct RacingLookups : Execution {
  static constexpr unsigned kThreads = 3;

  void thread(unsigned index) override {
    if (index == 0) return may_stall_during([this] { look_up(); });
    look_up();
    if (++done == 2) resume();
  }

  void look_up() {
    const Plain* built = hash.get();
    if (built == nullptr) built = hash.try_build([](Plain& p) { p.write(p.read() + 1); });
    MODEL_CHECK(built == nullptr || built->read() == 1);
  }

  void after() override { MODEL_CHECK(hash.get() != nullptr && hash.get()->read() == 1); }

  mvcckit::internal::Lazy<Plain, Futex> hash;
  int done = 0;
};

const bool added = add<RacingLookups>("hash: racing lookups, one stalled", {exhaustive()});

}  // namespace
}  // namespace model::lazy_model

// Claiming and releasing slots, apart from what they hold.

#include "mvcckit/internal/shared_memory/owned_slots.h"
#include "tests/model/checker.h"

namespace model {
namespace {

template <std::size_t kSlots, int kRounds>
struct Claiming : Execution {
  static constexpr unsigned kThreads = 2;

  struct Data {
    static void clear() {}
    Plain uses;
  };
  using Slots = mvcckit::internal::OwnedSlots<Data, Policy>;

  void thread(unsigned index) override {
    for (int round = 0; round < (index == 0 ? kRounds : 1); ++round) {
      const auto slot = slots.claim(mvcckit::Owner{index});
      MODEL_CHECK(slot != nullptr || kSlots < kThreads);
      if (slot != nullptr) slot->uses.write(slot->uses.read() + 1);
    }
  }

  mvcckit::internal::Region region{Slots::bytes_for(kSlots)};
  Slots slots{region, kSlots};
};

const bool added = add<Claiming<1, 1>>("slots: one for two threads", {exhaustive()}) &&
                   add<Claiming<2, 3>>("slots: a vacancy that moves", {bounded(4)});

}  // namespace
}  // namespace model

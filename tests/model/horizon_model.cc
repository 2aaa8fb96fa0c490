// Pins and the horizon on their own. A reader reads a row under its pin; a cleaner whose horizon
// has passed the row overwrites it, and the two must not race.

#include <optional>

#include "mvcckit/horizon.h"
#include "tests/model/checker.h"

namespace model {
namespace {

class PinnedRow : public Execution {
 protected:
  static constexpr std::uint64_t kRowXid = 5;

  explicit PinnedRow(std::size_t pins) : horizon_(pins), pin_(horizon_.open_pin()) {
    pin_->set(kRowXid);
  }

  void clean_up(std::uint64_t oldest_running) {
    if (horizon_.advance(oldest_running) > kRowXid) row_.write(1);
  }

  mvcckit::Horizon<Policy> horizon_;
  std::optional<mvcckit::Horizon<Policy>::Pin> pin_;
  Plain row_;
};

// The cleaner may find the slot in the hands of its next owner.
struct SlotChangesHands : PinnedRow {
  static constexpr unsigned kThreads = 3;
  SlotChangesHands() : PinnedRow(1) {}

  void thread(unsigned index) override {
    if (index == 0) {
      MODEL_CHECK(row_.read() == 0);
      pin_.reset();
    } else if (index == 1) {
      next = horizon_.open_pin();
      handed_over.store(1, std::memory_order_release);
    } else {
      // Not on the thread that opened it, where Relacy would carry on the release sequence.
      if (handed_over.load(std::memory_order_acquire) == 1 && next) next->set(9);
      clean_up(9);
    }
  }

  std::optional<mvcckit::Horizon<Policy>::Pin> next;
  Cell handed_over{0};
};

// The cleaner may learn the horizon from another caller, and not from the pin.
struct TwoCallers : PinnedRow {
  static constexpr unsigned kThreads = 3;
  TwoCallers() : PinnedRow(1) {}

  void thread(unsigned index) override {
    if (index == 0) {
      MODEL_CHECK(row_.read() == 0);
      pin_->clear();
    } else if (index == 1) {
      const std::uint64_t first = horizon_.advance(9);
      MODEL_CHECK(horizon_.advance(4) >= first);
    } else {
      clean_up(7);
    }
  }
};

// With a slot for each thread, nobody is refused and no two share one.
struct OpeningAndClosing : Execution {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned /*index*/) override {
    for (int round = 0; round < 2; ++round) {
      auto pin = horizon.open_pin();
      MODEL_CHECK(pin.has_value());
      pin->set(0);
      MODEL_CHECK(horizon.advance(9) == 0);
    }
  }

  mvcckit::Horizon<Policy> horizon{2};
};

const bool added = add<SlotChangesHands>("horizon: a slot changes hands", {bounded(4)}) &&
                   add<TwoCallers>("horizon: two callers", {exhaustive()}) &&
                   add<OpeningAndClosing>("horizon: opening and closing", {bounded(3)});

}  // namespace
}  // namespace model

// Pins and the horizon on their own. A reader reads a row under its pin; a cleaner whose horizon
// has passed the row overwrites it, and the two must not race.

#include <cstddef>
#include <new>
#include <optional>

#include "mvcckit/horizon.h"
#include "mvcckit/snapshot_cache.h"
#include "tests/model/checker.h"

namespace model::horizon_model {
namespace {

using StandingPin = mvcckit::StandingPin<Policy, Lock>;

class PinnedRow : public Execution {
 protected:
  static constexpr std::uint64_t kRowXid = 5;

  explicit PinnedRow(std::size_t pins) : horizon_(pins), pin_(horizon_.open_pin()) {
    pin_->set(kRowXid);
  }

  void clean_up(std::uint64_t oldest_running) {
    if (horizon_.advance(oldest_running) > kRowXid) row_.write(1);
  }

  mvcckit::Horizon<Policy, Lock> horizon_;
  std::optional<mvcckit::Pin<Policy>> pin_;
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

  std::optional<mvcckit::Pin<Policy>> next;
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

  mvcckit::Horizon<Policy, Lock> horizon{2};
};

// A pin in the past is refused, or else no cleaner has passed it or will.
struct PinningThePast : Execution {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    if (index == 1) {
      if (horizon.advance(9) > 5) row.write(1);
    } else if (const auto pin = horizon.pin_at(5)) {
      MODEL_CHECK(row.read() == 0);
    }
  }

  mvcckit::Horizon<Policy, Lock> horizon{1};
  Plain row;
};

// The new pin takes a slot that the scan has passed, and the old one goes before the scan is there.
template <bool kSharesTheLock>
struct HandingOver : Execution {
  static constexpr unsigned kThreads = 2;
  HandingOver() { unchecked.reset(); }

  void thread(unsigned index) override {
    if (index == 1) return MODEL_CHECK(horizon.advance(9) <= 5);
    if (kSharesTheLock) {
      checked = horizon.pin_at(5).value();
    } else {
      unchecked = horizon.open_pin();
      unchecked->set(5);
    }
    last.reset();
  }

  mvcckit::Horizon<Policy, Lock> horizon{2};
  std::optional<mvcckit::Pin<Policy>> unchecked = horizon.open_pin();
  std::optional<StandingPin> last = horizon.pin_at(5).value();
  std::optional<StandingPin> checked;
};

// The slower of two reapers must not take the slot from its next owner.
struct TwoReapers : Execution {
  static constexpr unsigned kThreads = 2;
  static constexpr mvcckit::Owner kDead{7};

  // The pin is never destroyed, as in a dead process.
  TwoReapers() { new (corpse) StandingPin(horizon.pin_at(1, kDead).value()); }

  void thread(unsigned index) override {
    reclaimed += horizon.reclaim(kDead);
    if (index == 1) next = horizon.pin_at(5, mvcckit::Owner{8}).value();
  }

  void after() override { MODEL_CHECK(reclaimed == 1 && horizon.advance(9) == 5); }

  mvcckit::Horizon<Policy, Lock> horizon{1};
  alignas(StandingPin) std::byte corpse[sizeof(StandingPin)];
  std::optional<StandingPin> next;
  std::size_t reclaimed = 0;
};

// A reader that is taken for dead lets go of its snapshot and closes, as its slot changes hands.
struct ReclaimingTheLiving : Execution {
  static constexpr unsigned kThreads = 2;
  static constexpr mvcckit::Owner kMistaken{7};

  struct Engine {
    using Snapshot = int;
    const Cell& completions() const { return count; }
    static std::uint64_t fill(int& /*snapshot*/) { return 1; }
    Cell count{0};
  };
  using Cache = mvcckit::SnapshotCache<Engine, Policy>;

  void thread(unsigned index) override {
    if (index == 0) {
      snapshot.reset();
      cache.reset();
    } else {
      horizon.reclaim(kMistaken);
      if (auto pin = horizon.pin_at(5, mvcckit::Owner{8})) next = *std::move(pin);
    }
  }

  void after() override { MODEL_CHECK(!next || (horizon.advance(9) == 5 && !horizon.open_pin())); }

  Engine engine;
  mvcckit::Horizon<Policy, Lock> horizon{1};
  std::optional<Cache> cache{std::in_place, engine, *horizon.open_pin(kMistaken)};
  Cache::PinnedSnapshot snapshot = cache->snapshot();
  std::optional<StandingPin> next;
};

const bool added = add<ReclaimingTheLiving>("horizon: reclaiming a live owner", {bounded(3)}) &&
                   add<SlotChangesHands>("horizon: a slot changes hands", {bounded(3)}) &&
                   add<TwoCallers>("horizon: two callers", {bounded(4)}) &&
                   add<OpeningAndClosing>("horizon: opening and closing", {bounded(2)}) &&
                   add<PinningThePast>("horizon: pinning the past", {exhaustive()}) &&
                   add<HandingOver<true>>("horizon: handing over a pin", {exhaustive()}) &&
                   add<HandingOver<false>>("wrong horizon: handing over without the lock",
                                           {exhaustive()}, Expect::kCaught) &&
                   add<TwoReapers>("horizon: two reapers", {exhaustive()});

}  // namespace
}  // namespace model::horizon_model

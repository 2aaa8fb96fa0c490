// Claiming and releasing slots, apart from what they hold.

#include <array>
#include <cstdint>
#include <span>

#include "mvcckit/internal/shared_memory/owned_slots.h"
#include "mvcckit/internal/shared_memory/process.h"
#include "tests/model/checker.h"

namespace model::owned_slots_model {
namespace {

template <std::size_t kSlots, int kRounds>
struct Claiming : Execution {
  static constexpr unsigned kThreads = 2;

  struct Data {
    static void reset() {}
    Plain uses;
  };
  using Slots = mvcckit::internal::OwnedSlots<Data, Policy>;

  // Brings every slot into reach.
  Claiming() {
    std::array<typename Slots::Claim, kSlots> all;
    for (auto& each : all) each = slots.claim(mvcckit::kNoOwner);
  }

  void thread(unsigned index) override {
    for (int round = 0; round < (index == 0 ? kRounds : 1); ++round) {
      const auto slot = slots.claim(mvcckit::Owner{index});
      MODEL_CHECK(slot || kSlots < kThreads);
      if (!slot) continue;
      Plain& uses = slot.data("a slot").uses;
      uses.write(uses.read() + 1);
    }
  }

  mvcckit::internal::Region region{4096};
  Slots slots{region, kSlots};
};

// Two callers reclaim one owner, without a lock. The slower must not evict the slot's next owner.
struct TwoReapers : Execution {
  static constexpr unsigned kThreads = 2;
  static constexpr mvcckit::Owner kDead{7};

  struct Data {
    static void reset() {}
  };
  using Slots = mvcckit::internal::OwnedSlots<Data, Policy>;

  void thread(unsigned index) override {
    slots.reclaim(kDead);
    if (index == 1) next = slots.claim(mvcckit::Owner{8});
  }

  void after() override { MODEL_CHECK(next && next.is_mine() && !dead.is_mine()); }

  mvcckit::internal::Region region{4096};
  Slots slots{region, 1};
  Slots::Claim dead = slots.claim(kDead);
  Slots::Claim next;
};

// An owner that is taken for dead claims or releases the slot, beside its reaper and a newcomer.
template <bool kIsClaiming>
struct ReapingTheLiving : Execution {
  static constexpr unsigned kThreads = 3;
  static constexpr mvcckit::Owner kMistaken{7};
  static constexpr mvcckit::Owner kNewcomer{8};

  // Only the copy that a reclaim leads to is watched, since late stores to the other are harmless.
  struct Data {
    void reset() {
      if (is_watched) value.write(0);
    }
    Plain value;
    mutable bool is_watched = false;
  };
  using Slots = mvcckit::internal::OwnedSlots<Data, Policy>;

  ReapingTheLiving() { slots.all()[0].copies()[1].is_watched = !kIsClaiming; }

  void thread(unsigned index) override {
    if (index == 0) mistaken = kIsClaiming ? slots.claim(kMistaken) : typename Slots::Claim();
    if (index == 1) slots.reclaim(kMistaken);
    if (index != 2) return;
    next = slots.claim(kNewcomer);
    if (next && next.tenure() % 2 == 1) next.data("a newcomer").value.write(1);
  }

  void after() override {
    if (!next) return;
    MODEL_CHECK(next.is_mine() && next.slot()->owner() == kNewcomer);
    MODEL_CHECK(!mistaken || !mistaken.is_mine());
  }

  mvcckit::internal::Region region{4096};
  Slots slots{region, 1};
  typename Slots::Claim mistaken = kIsClaiming ? typename Slots::Claim() : slots.claim(kMistaken);
  typename Slots::Claim next;
};

// Two threads come and go among spare slots, and race to extend the reach.
struct GrowingTheReach : Execution {
  static constexpr unsigned kThreads = 2;

  struct Data {
    static void reset() {}
  };

  void thread(unsigned index) override {
    for (unsigned round = 0; round <= 2 * index; ++round) {
      const auto claim = slots.claim(mvcckit::Owner{index});
      MODEL_CHECK(claim && claim.slot() <= &slots.in_reach().back());
    }
  }

  void after() override { MODEL_CHECK(slots.in_reach().size() <= kThreads); }

  mvcckit::internal::Region region{4096};
  mvcckit::internal::OwnedSlots<Data, Policy> slots{region, 4};
};

// A newcomer extends the reach and pins, while a cleaner that has seen a commit scans.
template <bool kScansFirst>
struct ScanningBesideAClaim : Execution {
  static constexpr unsigned kThreads = 2;

  struct Data {
    static void reset() {}
    Cell pin{0};
  };
  using Slots = mvcckit::internal::OwnedSlots<Data, Policy>;

  void thread(unsigned index) override {
    if (index == 0) {
      newcomer = slots.claim(mvcckit::Owner{1});
      newcomer.data("a slot").pin.store(1, std::memory_order_seq_cst);
      is_safe = commits.load(std::memory_order_seq_cst) == 1;
      return;
    }
    auto scanned = kScansFirst ? slots.in_reach() : std::span<typename Slots::Slot>();
    commits.store(1, std::memory_order_seq_cst);
    if (!kScansFirst) scanned = slots.in_reach();
    for (auto& slot : scanned) {
      if (slot.data().pin.load(std::memory_order_seq_cst) == 1) is_seen = true;
    }
  }

  void after() override { MODEL_CHECK(is_safe || is_seen); }

  mvcckit::internal::Region region{4096};
  Slots slots{region, 2};
  typename Slots::Claim older = slots.claim(mvcckit::Owner{0});
  typename Slots::Claim newcomer;
  Cell commits{0};
  bool is_safe = false;
  bool is_seen = false;
};

// The first claims of a process, which each need its page. Page 0 is an ancestor's.
struct Marking : Execution {
  static constexpr unsigned kThreads = 2;

  void thread(unsigned index) override {
    const auto is_marked = [this](std::uint64_t page) { return pages.at(page).read() == 1; };
    const auto mark = [&] {
      pages.at(index + 1).write(1);
      return std::uint64_t{index} + 1;
    };
    MODEL_CHECK(is_marked(mvcckit::internal::marked_page(latest, is_marked, mark)));
  }

  std::array<Plain, 3> pages;
  Cell latest{0};
};

const bool added =
    add<Marking>("slots: two threads mark their process", {exhaustive()}) &&
    add<ReapingTheLiving<true>>("slots: reclaimed while claiming", {bounded(2), random(20000)}) &&
    add<ReapingTheLiving<false>>("slots: reclaimed while releasing", {bounded(2), random(20000)}) &&
    add<ScanningBesideAClaim<false>>("slots: a scan as the reach grows", {bounded(3)}) &&
    add<ScanningBesideAClaim<true>>("wrong slots: the reach is read early", {bounded(3)},
                                    Expect::kCaught) &&
    add<GrowingTheReach>("slots: the reach follows the peak", {bounded(2), random(50000)}) &&
    add<TwoReapers>("slots: two reapers", {bounded(3)}) &&
    add<Claiming<1, 1>>("slots: one for two threads", {bounded(4)}) &&
    add<Claiming<2, 3>>("slots: a vacancy that moves", {bounded(4)});

}  // namespace
}  // namespace model::owned_slots_model

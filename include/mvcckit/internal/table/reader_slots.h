// A table's pins, with each reader's roster: what a census and the main horizon find, and which
// imports they rule out.
//
// A census holds the horizon's lock, as imports and standing pins do. Readers take no lock.

#ifndef MVCCKIT_INTERNAL_TABLE_READER_SLOTS_H_
#define MVCCKIT_INTERNAL_TABLE_READER_SLOTS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "mvcckit/background.h"
#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/commit_path/finished_xids.h"
#include "mvcckit/internal/horizon/pin_word.h"
#include "mvcckit/internal/horizon/pins.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/internal/table/main_horizon.h"
#include "mvcckit/internal/table/roster.h"
#include "mvcckit/owner.h"
#include "mvcckit/pin.h"
#include "mvcckit/read_pin.h"
#include "mvcckit/reader_id.h"
#include "mvcckit/result.h"

namespace mvcckit::internal {

// Every snapshot that is live, or that a reader takes later, is listed or is in the open range.
struct Survey {
  std::vector<SnapshotBounds> listed;
  std::uint64_t open_rank;  // The open range has the snapshots with at least this rank and xmin.
  std::uint64_t open_xmin;
  std::uint64_t pinned_from = kUnpinned;  // The oldest standing pin, or foreign snapshot's xmin.
  std::uint64_t intact_from = 0;          // As in Pins.
};

// Who may still ask about a version that is gone.
struct Askers {
  std::vector<SnapshotBounds> snapshots;  // An open roster has its least rank and greatest xmax.
  std::uint64_t pinned_from = kUnpinned;  // The oldest standing pin.
};

template <class Policy, class Lock>
class ReaderSlots : public Pins<Policy, Lock> {
  using Base = Pins<Policy, Lock>;

 public:
  ReaderSlots(Region& region, std::size_t count, std::uint64_t first_horizon)
      : Base(region, count, first_horizon),
        oldest_(region.place<OrderedWord<Policy>>().data()),
        main_(region, count),
        last_holders_(region.place<std::size_t>(2)),
        covered_(region.place<Covered>(2)),
        missed_(region.place<std::uint64_t>(count)),
        has_roster_(region.place<bool>(2 * count)),
        rosters_(region.reserve<Roster<Policy>>(2 * count)),
        is_on_heap_(region.is_on_heap()) {}

  ~ReaderSlots() {
    for (std::size_t i = 0; is_on_heap_ && i < has_roster_.size(); ++i) {
      if (has_roster_[i]) std::destroy_at(rosters_ + i);
    }
  }

  // For a new table in the state `rank`, whose rows lack versions that xids below `xid` replaced.
  void start_after_census(std::uint64_t rank, std::uint64_t xid) {
    for (Covered& each : covered_) each.rank = rank;
    this->shared().intact_from = xid;
  }

  // Makes a new pin a reader's, and returns that reader's side of its roster.
  RosterWriter<Policy> enrol(Pin<Policy>& pin, ReaderKind kind) {
    RosterWriter<Policy> writer;
    PinWord<Policy>* const word = Base::word_of(pin);
    if (word == nullptr) return writer;
    const std::size_t number = this->word_number(pin);
    if (!has_roster_[number]) std::construct_at(rosters_ + number);
    has_roster_[number] = true;
    writer.start(rosters_[number]);
    word->badge(this->id_of(pin), kind);
    return writer;
  }

  std::optional<ReadPin<Policy>> open_read_pin(Owner owner, const FinishedXids<Policy>& finished) {
    std::optional<Pin<Policy>> pin = this->open(owner);
    if (!pin) return std::nullopt;
    const RosterWriter<Policy> roster = enrol(*pin, ReaderKind::kReadPin);
    return ReadPin<Policy>(Base::slot_of(*std::move(pin)), roster, finished, *oldest_);
  }

  // `oldest` is the oldest unfinished xid.
  std::uint64_t advance(std::uint64_t oldest) {
    oldest_->raise(oldest);
    return Base::advance(oldest);
  }

  // Acts as `advance`, and moves the main horizon too.
  Horizons advance_both(const FinishedXids<Policy>& finished) {
    if (const std::unique_lock guard(this->shared().lock, std::try_to_lock); guard)
      move_both(finished);
    const std::uint64_t full = acquired(this->shared().horizon);
    const std::uint64_t main = std::max(full, main_.last());
    return {full, main, std::max(main, main_.oldest_running())};
  }

  // False if as many background xids run as there are slots.
  bool add_background(std::uint64_t xid, const FinishedXids<Policy>& finished) {
    const std::lock_guard guard(this->shared().lock);
    return main_.add(xid, finished);
  }

  bool expire(ReaderId id) {
    const auto number = static_cast<std::uint64_t>(id);
    const std::size_t index = slot_in(id);
    if (index >= missed_.size()) return false;
    return this->slots().all()[index].copies()[number / kMaxSlots % 2 != 0].expire(id);
  }

  // Calls visit(index, PinView, roster) for each slot in reach. The roster is null unless the pin
  // is set, and is no standing pin. Lock-free.
  void for_each(auto visit) const {
    const auto slots = this->slots().in_reach();
    for (std::size_t index = 0; index < slots.size(); ++index) {
      const std::size_t copy = slots[index].copy();
      const PinView pin = slots[index].copies()[copy].view();
      visit(index, pin, roster_of(pin, index, copy));
    }
  }

  Askers askers() {
    Askers found;
    const std::lock_guard guard(this->shared().lock);
    const auto read = [&](const PinView& /*pin*/, const Roster<Policy>& roster) {
      const SnapshotBounds open = roster.read([&](auto& one) { found.snapshots.push_back(one); });
      if (open.rank != kUnlisted) found.snapshots.push_back(open);
    };
    found.pinned_from = for_each_roster(read, [](std::size_t /*index*/) {});
    return found;
  }

  // For a caller that has seen the table in the state `now`, and will drop what no snapshot in the
  // result needs.
  Survey take_census(const SnapshotBounds& now) {
    const std::lock_guard guard(this->shared().lock);
    Survey found = scan(now);
    covered_[0].narrow(found.open_rank, found.open_xmin, found.pinned_from);
    covered_[1].narrow(now.rank, now.xmin, found.pinned_from);
    found.intact_from = lift(this->shared().intact_from, std::min(found.pinned_from, now.xmax));
    return found;
  }

  // For a follower in the state `now`, which will drop versions that xids below `bound` replaced.
  // Returns the readers and pins that may need one, and rules out imports that would.
  std::vector<ReaderId> harmed_by(std::uint64_t bound, const SnapshotBounds& now) {
    std::vector<ReaderId> harmed;
    oldest_->raise(now.xmin);
    const std::lock_guard guard(this->shared().lock);
    // A pin below the horizon is on a stale snapshot, which its reader will not use.
    if (bound <= this->last()) return harmed;
    for_each([&](std::size_t index, const PinView& pin, const Roster<Policy>* roster) {
      if (pin.holds() >= bound && pin.holds() != kUnpinned) return;
      lift(missed_[index], now.rank);
      if (pin.holds() >= bound) return;
      if (roster == nullptr || roster->oldest(/*with_unfinished=*/true) < now.rank)
        harmed.push_back(pin.id);
    });
    for (Covered& each : covered_) each.narrow(now.rank, now.xmin, kUnpinned);
    lift(this->shared().intact_from, bound);
    return harmed;
  }

  // Lets the reader with `pin` adopt a snapshot, unless a version that it needs may be gone. That
  // reader holds a new snapshot meanwhile. `list()` enters the adopted one in its roster.
  std::optional<Error> admit(Pin<Policy>& pin, const SnapshotBounds& snapshot, auto list) {
    return this->lower_if(pin, snapshot.xmin, [&] {
      if (!main_.has_spared(snapshot)) return false;
      const bool is_covered = covered_[0].has(snapshot) || covered_[1].has(snapshot);
      if (!is_covered && snapshot.xmin < this->shared().intact_from && !is_held(snapshot)) {
        return false;
      }
      const PinWord<Policy>* const word = Base::word_of(pin);
      if (word != nullptr && !word->is_expired()) missed_[this->index_of(pin)] = 0;
      list();
      return true;
    });
  }

 private:
  // Every census has kept all that the snapshots from here on see.
  struct Covered {
    bool has(const SnapshotBounds& one) const { return one.rank >= rank && one.xmin >= xmin; }

    // A census keeps an open range and a pin. A pin below that range keeps the range and more.
    void narrow(std::uint64_t open_rank, std::uint64_t open_xmin, std::uint64_t pinned_from) {
      if (pinned_from > open_xmin) lift(rank, open_rank);
      lift(xmin, std::min(open_xmin, pinned_from));
    }

    std::uint64_t rank = 0;
    std::uint64_t xmin = 0;
  };

  // Some engines ask at each update while the horizon is stuck, so that case scans nothing.
  void move_both(const FinishedXids<Policy>& finished) {
    const Moment before = finished.now();
    std::uint64_t full = before.running() == 0 ? before.xmax : finished.oldest_unfinished();
    oldest_->raise(full);
    const auto now = main_.look(finished, full, this->last());
    auto bound = now;
    const auto slots = this->slots().in_reach();
    const auto hold = [&](std::size_t index) {
      const std::size_t copy = slots[index].copy();
      if (slots[index].copies()[copy].held() == kUnpinned) return;
      const PinView pin = slots[index].copies()[copy].view();
      if (pin.holds() < full) full = pin.holds(), last_holders_[0] = index;
      if (main_.hold(bound, now, pin, roster_of(pin, index, copy))) last_holders_[1] = index;
    };
    const auto may_move = [&] {
      return full > this->last() || bound.xid > std::max(main_.last(), this->last());
    };
    for (const std::size_t index : last_holders_) {
      if (index < slots.size() && may_move()) hold(index);
    }
    if (may_move()) {
      for (std::size_t index = 0; index < slots.size(); ++index) hold(index);
      lift(this->shared().intact_from, bound.xid);
      main_.move(bound);
      this->move_to(full);
    }
    main_.note(now, this->last());
  }

  const Roster<Policy>* roster_of(const PinView& pin, std::size_t index, std::size_t copy) const {
    const bool is_reading = pin.xid != kUnpinned && pin.kind != ReaderKind::kStandingPin;
    return is_reading ? rosters_ + 2 * index + copy : nullptr;
  }

  static std::uint64_t lift(std::uint64_t& value, std::uint64_t least) {
    return value = std::max(value, least);
  }

  // Calls read(PinView, roster) for each reader that holds something back, and pass(index) for each
  // other slot in reach. Returns the oldest standing pin.
  std::uint64_t for_each_roster(auto read, auto pass) const {
    std::uint64_t pinned_from = kUnpinned;
    for_each([&](std::size_t index, const PinView& pin, const Roster<Policy>* roster) {
      if (roster != nullptr && pin.kind != ReaderKind::kExpired) return read(pin, *roster);
      pinned_from = std::min(pinned_from, pin.holds());
      pass(index);
    });
    return pinned_from;
  }

  Survey scan(const SnapshotBounds& now) {
    Survey found{{}, now.rank, now.xmin};
    const auto read = [&](const PinView& pin, const Roster<Policy>& roster) {
      const SnapshotBounds open = roster.read([&](const SnapshotBounds& snapshot) {
        if (snapshot.is_foreign()) {
          found.pinned_from = std::min(found.pinned_from, snapshot.xmin);
        } else if (snapshot.rank < now.rank) {
          found.listed.push_back(snapshot);
        }
      });
      if (open.rank >= now.rank) return;
      found.open_rank = std::min(found.open_rank, open.rank);
      found.open_xmin = std::min(found.open_xmin, std::max(pin.xid, open.xmin));
    };
    const std::uint64_t standing =
        for_each_roster(read, [&](std::size_t index) { lift(missed_[index], now.rank); });
    found.pinned_from = std::min(found.pinned_from, standing);
    return found;
  }

  // Whether some reader has held that snapshot during every later census. Being listed is not
  // enough, since a reader pins its cached snapshot before it learns that it is stale.
  bool is_held(const SnapshotBounds& wanted) const {
    if (wanted.is_foreign()) return false;
    const std::uint64_t rank = wanted.rank;
    bool found = false;
    for_each([&](std::size_t index, const PinView& pin, const Roster<Policy>* roster) {
      if (roster == nullptr || pin.kind == ReaderKind::kExpired || rank < missed_[index]) return;
      roster->read([&](const SnapshotBounds& snapshot) { found |= snapshot.rank == rank; });
    });
    return found;
  }

  OrderedWord<Policy>* oldest_;  // The oldest unfinished xid that a cleaner has seen.
  MainHorizon<Policy> main_;

  // The lock guards these three.
  std::span<std::size_t> last_holders_;  // The slots that have last stopped each horizon.
  std::span<Covered> covered_;           // One counts the readers' open ranges, and one does not.
  // For each slot, the rank of the last census that left it out. A slot that was beyond the reach
  // needs none, since its reader's own snapshots are at least as new as that census.
  std::span<std::uint64_t> missed_;

  // One of each for each pin word. A roster is constructed by the first reader that has that word.
  std::span<bool> has_roster_;
  Roster<Policy>* rosters_;
  bool is_on_heap_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TABLE_READER_SLOTS_H_

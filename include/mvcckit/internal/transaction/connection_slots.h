// What the others can see of each connection: whether its transaction may be ended, which xids that
// has, and whom it waits for. A connection has the slot with its reader's index. Every member is
// lock-free. docs/design/transactions.md has the arguments.
//
// A word that names an xid holds one more than the xid, so that zero names none.

#ifndef MVCCKIT_INTERNAL_TRANSACTION_CONNECTION_SLOTS_H_
#define MVCCKIT_INTERNAL_TRANSACTION_CONNECTION_SLOTS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "mvcckit/internal/base/checkers.h"
#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/shared_memory/owned_slots.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/reader_id.h"

namespace mvcckit::internal {

// Only the connection leaves kNone and kPrepared. A terminator moves kBusy to kAsked, and kIdle to
// kEnding. From kEnding on, all that the connection had is the terminator's.
enum class Stage : std::uint8_t { kNone, kBusy, kIdle, kAsked, kPrepared, kEnding };

template <class Policy>
struct alignas(kPadding) ConnectionSlot {
  OrderedWord<Policy> state;      // The reader's tenure, and the Stage.
  OrderedWord<Policy> first;      // The transaction's first xid.
  OrderedWord<Policy> recovered;  // The first xid of the last one that it has tried to recover.
  OrderedWord<Policy> last;       // Its last xid for which the commit log had room.
  OrderedWord<Policy>
      watched;  // A writer whose fate it wants to know. That clears it if it aborts.
  OrderedWord<Policy> awaited;  // A writer that it waits for.
};

// A slot during the tenure of one reader. Once another has the slot, every `move` fails.
template <class Policy>
class Tenancy {
 public:
  Tenancy(ConnectionSlot<Policy>& slot, ReaderId id)
      : slot_(&slot), base_(static_cast<std::uint64_t>(id) / kMaxSlots * kStages) {}

  ConnectionSlot<Policy>* operator->() const { return slot_; }

  bool is(Stage stage) const { return slot_->state.get() == word(stage); }

  // For the connection while it is not idle, when nobody else can have the slot.
  bool is_asked() const { return static_cast<Stage>(slot_->state.get()) == Stage::kAsked; }

  std::optional<Stage> stage() const {
    const std::uint64_t offset = slot_->state.get() - base_;
    return offset < kStages ? std::optional(static_cast<Stage>(offset)) : std::nullopt;
  }

  // Whether a terminator or a `reclaim` has all that the connection had.
  bool is_taken() const { return stage().value_or(Stage::kEnding) == Stage::kEnding; }

  // For the connection unless it is idle, and for whoever buries it.
  void set(Stage stage) const { slot_->state.publish(word(stage)); }

  bool move(Stage from, Stage to) const {
    std::uint64_t seen = word(from);
    return slot_->state.change(seen, word(to));
  }

  // For a terminator. Returns the stage in which it leaves the slot.
  Stage ask_to_end() const {
    for (;;) {
      const Stage seen = stage().value_or(Stage::kNone);
      if (seen != Stage::kBusy && seen != Stage::kIdle) return seen;
      const Stage next = seen == Stage::kBusy ? Stage::kAsked : Stage::kEnding;
      if (move(seen, next)) return next;
    }
  }

 private:
  static constexpr std::uint64_t kStages = 256;  // So that the stage is the lowest byte.

  std::uint64_t word(Stage stage) const { return base_ + static_cast<std::uint64_t>(stage); }

  ConnectionSlot<Policy>* slot_;
  std::uint64_t base_;
};

template <class Policy>
class ConnectionSlots {
 public:
  using Slot = ConnectionSlot<Policy>;

  ConnectionSlots(Region& region, std::size_t count)
      : reach_(region.place<Word>().data()),
        slots_(region.place<Slot>(count)),
        highest_watched_(region.place<Word>(std::min(count, shrunk<Policy>(256)))) {}

  Tenancy<Policy> at(ReaderId id) const {
    return {slots_[static_cast<std::size_t>(static_cast<std::uint64_t>(id) % kMaxSlots)], id};
  }

  // For a reader that has just been opened.
  Tenancy<Policy> open(ReaderId id) const {
    const Tenancy<Policy> mine = at(id);
    reach_->raise(static_cast<std::uint64_t>(id) % kMaxSlots + 1);
    mine->first.publish(0);
    mine->recovered.publish(0);
    mine->awaited.publish(0);
    mine.set(Stage::kNone);
    return mine;
  }

  // No later slot has ever been used.
  std::span<Slot> in_reach() const { return slots_.first(static_cast<std::size_t>(reach_->get())); }

  // If this comes before the writer's `tell_aborted`, that clears `mine->watched`.
  void watch(const Tenancy<Policy>& mine, std::uint64_t writer) const {
    mine->watched.announce(writer + 1);
    gate_of(writer).raise(writer + 1);
  }

  // After the undo, and before the finish. It is linear in the slots if somebody may have watched.
  void tell_aborted(std::uint64_t xid) const {
    if (gate_of(xid).get() <= xid) return;
    for (Slot& slot : in_reach()) {
      if (std::uint64_t seen = slot.watched.get(); seen == xid + 1) slot.watched.change(seen, 0);
    }
  }

  // Says that `mine` waits for the `writer` that it watches, unless that closes a cycle. Of those
  // who close one at the same time, at least one finds it. holder_of(xid) returns the slot of a
  // running xid, or null.
  bool try_await(const Tenancy<Policy>& mine, std::uint64_t writer, const auto& holder_of,
                 const auto& is_running) const {
    mine->awaited.announce(writer + 1);
    // The bound is for a cycle of others, one of whom is about to withdraw.
    for (std::size_t hops = 0; hops <= in_reach().size(); ++hops) {
      const Slot* const holder = holder_of(writer);
      if (holder == nullptr) break;
      const std::uint64_t next = holder->awaited.get();
      // A waiter that has been told is as good as awake. If the xid still runs, that wait is its
      // own transaction's.
      if (next == 0 || next != holder->watched.get() || !is_running(writer)) break;
      if (holder == mine.operator->()) return mine->awaited.publish(0), false;
      writer = next - 1;
    }
    return true;
  }

 private:
  using Word = OrderedWord<Policy>;

  Word& gate_of(std::uint64_t xid) const {
    return highest_watched_[static_cast<std::size_t>(xid % highest_watched_.size())];
  }

  Word* reach_;
  std::span<Slot> slots_;
  std::span<Word> highest_watched_;  // For each class of xids.
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_TRANSACTION_CONNECTION_SLOTS_H_

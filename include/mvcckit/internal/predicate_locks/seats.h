// The shared words of each holder: which of its transactions runs, and its *marks*, which are the
// locks that have no entry in the LockTree. Every member is lock-free.
//
// A lock names its holder's seat and generation. One that is left when that generation ends is an
// *orphan*, and counts as a remnant with the seat's latest time. So nobody has to find the locks of
// a dead holder, and a holder may end while its lock is copied.

#ifndef MVCCKIT_INTERNAL_PREDICATE_LOCKS_SEATS_H_
#define MVCCKIT_INTERNAL_PREDICATE_LOCKS_SEATS_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "mvcckit/internal/base/ordered_word.h"
#include "mvcckit/internal/base/words.h"
#include "mvcckit/internal/predicate_locks/target.h"
#include "mvcckit/internal/shared_memory/owned_slots.h"
#include "mvcckit/internal/shared_memory/region.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

// A lock has this many bits for its holder, or for its time once it is retired.
inline constexpr int kStampBits = 40;

template <class Policy>
class Seats {
  using Word = OrderedWord<Policy>;

  struct Nothing {
    static void reset() {}
  };

 public:
  using Owners = OwnedSlots<Nothing, Policy>;
  enum Counter : std::uint8_t { kPromotions, kBudgetPromotions, kSummaries };

  // `classes` is a power of two up to 64. A mark does not tell the relations of one class apart.
  Seats(Region& region, std::size_t count, std::size_t classes)
      : owners_(region, count, "an Ssi or a PredicateLocks", "sessions or holders"),
        seats_(region.place<Seat>(count)),
        times_(region.place<Word>(count * 2 * classes)),
        losses_(region.place<Word>().data()),
        classes_(classes),
        seat_bits_(static_cast<int>(std::bit_width(count - 1))) {}

  Owners& owners() { return owners_; }
  std::uint32_t seat_of(const typename Owners::Claim& claim) const {
    return static_cast<std::uint32_t>(claim.slot() - owners_.all().data());
  }

  // No later seat has ever been taken.
  std::uint32_t in_use() const { return static_cast<std::uint32_t>(owners_.in_reach().size()); }

  Holder holder(std::uint32_t seat) const { return {seat, seats_[seat].generation.get()}; }

  // If so, what the caller has just loaded from the seat was that holder's.
  bool is_live(const Holder& one) const { return holder(one.seat).generation == one.generation; }

  std::uint64_t stamp(const Holder& one) const {
    return (one.generation << seat_bits_ | one.seat) & kStampMask;
  }

  // The seat's present holder. The lock with the stamp is an orphan unless that has the same stamp.
  Holder holder_at(std::uint64_t lock) const {
    return holder(static_cast<std::uint32_t>(lock & ((1U << seat_bits_) - 1)));
  }

  // No generation that has ended retired its locks at a later time.
  std::uint64_t latest(std::uint32_t seat) const { return seats_[seat].latest.get(); }

  // The same for the generations that are so old that their stamp may be the present holder's.
  std::uint64_t lapped(std::uint32_t seat) const { return seats_[seat].lapped.get(); }

  // Retires the marks at `time`, or releases them if that is zero, and returns the next holder.
  // Only the holder calls it, or whoever cleans up after the holder, who may repeat it.
  Holder end(Holder one, std::uint64_t time) {
    Seat& seat = seats_[one.seat];
    for (std::size_t kind = 0; kind < 2; ++kind) {
      for (std::uint64_t left = seat.classes[kind].get(); left != 0; left &= left - 1) {
        keep_later(time_of(one.seat, kind, static_cast<std::size_t>(std::countr_zero(left))), time);
      }
      seat.classes[kind].publish(0);
    }
    keep_later(seat.latest, time);
    if (stamp({0, ++one.generation}) == 0) seat.lapped.publish(seat.latest.get());
    seat.generation.publish(one.generation);
    return one;
  }

  // Only the holder sets its kAnyPart and kAnyPage. Anybody may set the other two marks, which
  // stand for the locks and the xids that had no room.
  [[gnu::always_inline]] void mark(const Holder& one, const Target& target) {
    if (target.kind >= Target::kAllLocks) return lose(one, target.kind - Target::kAllLocks);
    seats_[one.seat].classes[target.kind - Target::kAnyPart].set_bits(std::uint64_t{1}
                                                                      << class_of(target));
  }

  // Acts as LockTree::find does. It is linear in the seats, unless nobody has lately had to set
  // that kAllLocks or kAllXids. `forgotten` is the time up to which nobody needs a remnant.
  [[gnu::always_inline]] void find(const Target& target, std::uint64_t since, const Word& forgotten,
                                   const auto& visit) {
    if (target.kind < Target::kAllLocks) return find_class(target, since, visit);
    const std::size_t kind = target.kind - Target::kAllLocks;
    if ((losses_->get() >> kind & 1) != 0) [[unlikely]] {
      find_losses(target.kind, since, forgotten.get(), visit);
    }
  }

  // Tells a holder where a copy of its lock lies, so that the copy need not become an orphan. It is
  // only a hint, which may be lost, or reach a later holder.
  void note_copy(std::uint32_t seat, Place place) {
    Seat& its = seats_[seat];
    const std::uint64_t index = its.copy_count.add(1) - 1;
    if (index < its.copies.size())
      its.copies[static_cast<std::size_t>(index)].publish(static_cast<std::uint32_t>(place));
  }

  void take_copies(std::uint32_t seat, const auto& retire) {
    Seat& its = seats_[seat];
    const std::uint64_t count = its.copy_count.get();
    if (count == 0) return;
    for (std::size_t i = 0; i < std::min<std::uint64_t>(count, its.copies.size()); ++i)
      retire(Place{static_cast<std::uint32_t>(its.copies[i].get())});
    its.copy_count.publish(0);
  }

  void count(std::uint32_t seat, Counter counter) { seats_[seat].counters[counter].add(1); }

  void add_to(LockCounters& counters) const {
    for (const Seat& seat : seats_.first(in_use())) {
      counters.promotions += seat.counters[kPromotions].get();
      counters.budget_promotions += seat.counters[kBudgetPromotions].get();
      counters.summaries += seat.counters[kSummaries].get();
    }
  }

 private:
  static constexpr std::uint64_t kStampMask = (std::uint64_t{1} << kStampBits) - 1;

  // Its holder never retires it, so it ends as an orphan.
  struct Loss {
    Word holder;  // One more than its generation, or zero.
    Word time;
  };

  struct alignas(kPadding) Seat {
    Word generation;
    Word latest;
    Word lapped;
    std::array<Word, 2> classes;  // A bit for each that the holder has marked.
    std::array<Loss, 2> losses;
    std::array<Word, 3> counters;
    Word copy_count;
    std::array<Word, 19> copies;
  };

  static void keep_later(Word& word, std::uint64_t time) {
    if (word.get() < time) word.publish(time);
  }

  std::size_t class_of(const Target& target) const {
    const std::uint64_t folded = target.hash ^ target.hash >> 32;
    return static_cast<std::size_t>(folded ^ folded >> 16) & (classes_ - 1);
  }

  Word& time_of(std::uint32_t seat, std::size_t kind, std::size_t its_class) const {
    return times_[(2 * std::size_t{seat} + kind) * classes_ + its_class];
  }

  [[gnu::noinline]] void find_class(const Target target, std::uint64_t since, const auto& visit) {
    const std::size_t kind = target.kind - Target::kAnyPart;
    for (std::uint32_t seat = 0, seats = in_use(); seat < seats; ++seat) {
      const auto is_marked = [&] {
        return (seats_[seat].classes[kind].get() >> class_of(target) & 1) != 0;
      };
      for (Holder one = holder(seat); is_marked(); one = holder(seat)) {
        visit(Trace{.holder = one, .is_promoted = true}, target);
        if (is_marked() && is_live(one)) break;
      }
      const std::uint64_t time = time_of(seat, kind, class_of(target)).get();
      if (time > since) visit(Trace{.time = time, .is_promoted = true}, target);
    }
  }

  [[gnu::noinline]] void lose(const Holder& one, std::size_t kind) {
    Loss& loss = seats_[one.seat].losses[kind];
    for (std::uint64_t seen = loss.holder.get(); seen != one.generation + 1;) {
      if (seen != 0)
        loss.time.raise(latest(one.seat));  // For the earlier of the two, which has ended.
      if (seen > one.generation || loss.holder.change(seen, one.generation + 1)) break;
    }
    open_gate(*losses_, std::uint64_t{1} << kind);
  }

  [[gnu::noinline]] void find_losses(Target::Kind mark, std::uint64_t since,
                                     std::uint64_t forgotten, const auto& visit) {
    const Target target = Target::of(mark, RelationId{});
    const std::size_t kind = mark - Target::kAllLocks;
    for (std::uint32_t seat = 0, seats = in_use(); seat < seats; ++seat) {
      Loss& loss = seats_[seat].losses[kind];
      for (std::uint64_t seen = 0; (seen = loss.holder.get()) != 0;) {
        const Holder one{seat, seen - 1};
        if (is_live(one)) visit(Trace{.holder = one, .is_promoted = true}, target);
        if (is_live(one)) break;
        loss.time.raise(latest(seat));
        loss.holder.change(seen, 0);
      }
      if (const std::uint64_t time = loss.time.get(); time > since)
        visit(Trace{.time = time, .is_summary = true}, target);
    }
    close_gate(*losses_, std::uint64_t{1} << kind, [&] {
      return std::ranges::all_of(seats_.first(in_use()), [&](const Seat& seat) {
        return seat.losses[kind].holder.get() == 0 && seat.losses[kind].time.get() <= forgotten;
      });
    });
  }

  Owners owners_;
  std::span<Seat> seats_;
  std::span<Word> times_;  // When each seat last retired each mark of each class.
  Word* losses_;           // A gate, with a bit for each kind of Loss.
  std::size_t classes_;
  int seat_bits_;
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_PREDICATE_LOCKS_SEATS_H_

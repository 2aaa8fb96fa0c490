// The writes of one transaction, and its validation: how it finds its readers, and takes a place
// after them. ssi.h has the contracts.

#ifndef MVCCKIT_INTERNAL_SSI_WRITING_STATE_H_
#define MVCCKIT_INTERNAL_SSI_WRITING_STATE_H_

#include <algorithm>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "mvcckit/conflict.h"
#include "mvcckit/internal/predicate_locks/buckets.h"
#include "mvcckit/internal/predicate_locks/target.h"
#include "mvcckit/internal/ssi/bounds.h"
#include "mvcckit/internal/ssi/reading_state.h"
#include "mvcckit/internal/ssi/serial_order.h"
#include "mvcckit/internal/ssi/write_set.h"
#include "mvcckit/misuse.h"
#include "mvcckit/predicate_lock_types.h"

namespace mvcckit::internal {

template <class Key, class Policy>
class WritingState : public ReadingState<Key, Policy> {
  using Base = ReadingState<Key, Policy>;

 public:
  using Base::Base;

  std::span<const std::uint64_t> xids() const { return writes_.xids(); }

  void add_xid(std::uint64_t xid) {
    check_running("add_xid");
    if (!this->may_write()) misuse("add_xid: the transaction is read-only");
    if (!try_add_xid(xid)) misuse("add_xid: %" PRIu64 " is not new", xid);
  }

  void roll_back_to(std::uint64_t xid) {
    check_running("roll_back_to");
    if (conflict_) return;  // Its `add_xid` may have thrown.
    const auto kept = std::find(xids().rbegin(), xids().rend(), xid);
    if (kept == xids().rend()) misuse("roll_back_to: %" PRIu64 " is not the transaction's", xid);
    held_.check_mine();
    const auto levels = static_cast<std::size_t>(xids().rend() - kept) - 1;
    retire_xids(levels, 0, std::nullopt);
    writes_.keep(levels);
  }

  [[gnu::noinline]] bool wrote(RelationId relation, const KeyView<Key>* key, PageId page) {
    check_running("wrote");
    if (conflict_) return false;
    if (xids().empty()) misuse("wrote: call add_xid before the first write");
    recording([&]() __attribute__((always_inline)) {
      bool has_met = false;
      const auto meet = [&](const Trace& trace, const Target& target) {
        if (!is_own(trace)) note_reader(trace, target, relation, key), has_met = true;
      };
      const auto search = [&](const Target& target) __attribute__((always_inline)) {
        shared_.locks.find(target, times_.early, meet, held_.hand());
      };
      key != nullptr ? shared_.locks.targets_of(relation, *key, page, search)
                     : shared_.locks.targets_of(relation, search);
      if (has_met) check_room();
    });
    return !conflict_;
  }

 protected:
  using Base::before_, Base::conflict_, Base::held_, Base::leader_, Base::name_, Base::shared_,
      Base::times_;
  using Base::check_running, Base::recording, Base::refuse;

  // False if SSI has `xid` already.
  [[gnu::flatten]] bool try_add_xid(std::uint64_t xid) {
    held_.check_mine();
    bool is_new = true;
    shared_.locks.find(Target::of(Target::kXid, 0, xid), kNever,
                       [&](const Trace& trace, const Target& /*target*/) {
                         is_new &= !trace.has_detail || trace.detail != xid;
                       });
    if (is_new) recording([&] { writes_.add_xid(xid, [&] { return held_.hold_xid(xid); }); });
    return is_new;
  }

  // Those from that level on. A time of zero frees them.
  void retire_xids(std::size_t level, std::uint64_t time, std::optional<std::uint64_t> placement) {
    for (const Place place : writes_.places().subspan(level)) {
      if (place != kNoRoom) shared_.locks.buckets().retire(place, time, placement);
    }
  }

  // Validates a transaction that may have written, or refuses it. It starts again only if somebody
  // has missed it for the first time, or has confined it further.
  void take_place() {
    auto& seat = shared_.order[leader_];
    seat.first_xid.publish(xids().empty() ? 0 : xids().front() + 1);
    for (;;) {
      std::uint64_t word = seat.standing.get();
      const Standing was = Standing::of(word);
      if (!has_room(was, /*is_final=*/true)) return;
      Standing place{Standing::kRewound, shared_.clock.after_reader(times_.late)};
      if (!xids().empty()) {
        // As late as it can be, which leaves the most room for those who do not see it: just before
        // its bound, or at the snapshot if a writer validated before that and finished after.
        const bool is_rewound = before_.time != kNever;
        std::uint64_t earliest =
            is_rewound ? std::max(before_.time - 1, times_.early) : shared_.clock.validation();
        seat.earliest.publish(earliest);
        if (was.stage != Standing::kRunning || !writes_.contested().empty()) [[unlikely]] {
          const Standing validating{Standing::kValidating, std::min(was.time, before_.time)};
          if (!seat.standing.change(word, validating.word())) continue;
          word = validating.word();
          if (!confine_readers(validating.placement(earliest), earliest)) return;
        }
        place = is_rewound ? Standing{Standing::kRewound, std::max(before_.time, times_.late + 1)}
                           : Standing{Standing::kValidated, earliest};
      }
      if (seat.standing.change(word, place.word())) return;
    }
  }

  void check_room() final { check_room(/*is_final=*/false); }

  void check_room(bool is_final) {
    if (this->may_write() && !conflict_)
      has_room(Standing::of(shared_.order[leader_].standing.get()), is_final);
  }

  WriteSet<Key> writes_;

 private:
  [[gnu::noinline]] void note_reader(const Trace& trace, const Target& target, RelationId relation,
                                     const KeyView<Key>* key) {
    const auto link = [&] {
      Link<Key> found = Base::link_on(relation, key);
      found.dependency.lock = target.granularity();
      return found;
    };
    if (!trace.holder) return writes_.follow(trace.time, [&] { return completed(link(), trace); });
    writes_.contest(target, *trace.holder, link);
  }

  bool is_own(const Trace& trace) const {
    return trace.holder && shared_.order.leader_of(trace.holder->seat) == leader_;
  }

  // Adds what the trace of a reader tells to the link from that reader to this writer.
  Link<Key> completed(Link<Key> link, const Trace& trace) const {
    Dependency<Key>& what = link.dependency;
    what.reader = trace.has_detail ? std::optional(trace.detail) : std::nullopt;
    if (trace.holder)
      what.reader = shared_.order[shared_.order.leader_of(trace.holder->seat)].name.get();
    what.writer = name_;
    if (trace.is_summary) what.lock = Granularity::kPartition;
    link.cause = std::max(link.cause, trace.is_summary    ? FailureCause::kSummary
                                      : trace.is_promoted ? FailureCause::kPromotedLock
                                                          : FailureCause::kExact);
    return link;
  }

  // Returns the latest of what its place must be after. time_for(Holder, link) answers for a reader
  // that still holds its lock, and link() describes that dependency.
  [[gnu::noinline]] Bound<Key> search_readers(bool is_missed, const auto& time_for) {
    Bound<Key> after = writes_.after() != nullptr ? *writes_.after() : Bound<Key>();
    using Contested = typename WriteSet<Key>::Contested;
    const auto search = [&](const Target& target, const Contested* write, std::uint64_t xid) {
      shared_.locks.find(target, times_.early, [&](const Trace& trace, const Target& /*target*/) {
        if (is_own(trace)) return;
        if (write != nullptr && trace.holder && !write->may_have_met(*trace.holder)) return;
        const auto link = [&] {
          return completed(write != nullptr
                               ? write->link
                               : shared_.notes[leader_].in.read(xid).value_or(Link<Key>()),
                           trace);
        };
        const std::uint64_t time = trace.holder ? time_for(*trace.holder, link) : trace.time;
        if (time > std::max(after.time, times_.early)) after = {time, link()};
      });
    };
    for (const auto& write : writes_.contested()) search(write.target, &write, 0);
    if (!is_missed || xids().empty()) return after;
    for (const std::uint64_t xid : xids()) search(Target::of(Target::kMiss, 0, xid), nullptr, xid);
    search(Target::of(Target::kAllLocks, RelationId{}), nullptr, xids().front());
    return after;
  }

  // If not, the transaction is refused. Until it is final, it does not count on readers that wait
  // for their `finish`, and does not search many targets again and again.
  [[gnu::always_inline]] bool has_room(const Standing& standing, bool is_final) {
    return (!standing.is_bounded() && before_.time == kNever) || look_for_room(standing, is_final);
  }

  [[gnu::noinline]] bool look_for_room(const Standing& standing, bool is_final) {
    if (standing.is_bounded() && standing.time < before_.time)
      before_ = {standing.time, shared_.notes[leader_].out.read(standing.time)};
    if (before_.time == 0) return this->refuse_at_snapshot(), false;
    if (!is_final && writes_.contested().size() + xids().size() > 16)
      return writes_.after() == nullptr || fits_after(*writes_.after());
    return fits_after(search_readers(standing.stage != Standing::kRunning,
                                     [&](const Holder& reader, const auto& /*link*/) {
                                       return shared_.order.end_of(reader, is_final);
                                     }));
  }

  bool fits_after(const Bound<Key>& after) {
    if (after.time < before_.time) return true;
    refuse_after(after);
    return false;
  }

  [[gnu::noinline]] void refuse_after(const Bound<Key>& after,
                                      FailureCause cause = FailureCause::kExact) {
    Conflict<Key> conflict{after.link->dependency, std::nullopt,
                           std::max(cause, after.link->cause)};
    if (before_.time != kNever && before_.link) {
      conflict.out = before_.link->dependency;
      conflict.cause = std::max(conflict.cause, before_.link->cause);
    }
    shared_.order[leader_].standing.publish(0);  // So that it confines nobody who misses it.
    refuse(std::move(conflict));
  }

  // False if the transaction is refused. It may raise `earliest`.
  [[gnu::noinline]] bool confine_readers(const Placement& mine, std::uint64_t& earliest) {
    const bool is_rewound = mine.rewound_to != kNever;
    const Bound<Key> after =
        search_readers(/*is_missed=*/true, [&](const Holder& reader, const auto& link) {
          return shared_.order.confine(reader, mine, [&](std::uint32_t seat, std::uint64_t bound) {
            Link<Key> note = link();
            if (is_rewound && before_.link) note.cause = std::max(note.cause, before_.link->cause);
            shared_.notes[seat].out.write(bound, note);
          });
        });
    if (is_rewound) return fits_after(after);
    if (after.time <= earliest) return true;
    // A reader has taken a place since `earliest`. Very many such places could reach the next tick.
    const std::uint64_t later = shared_.clock.validation();
    if (after.time >= later + SerialClock<Policy>::kTick / 2)
      return refuse_after(after, FailureCause::kSummary), false;
    shared_.order[leader_].earliest.publish(earliest = std::max(later, after.time));
    return true;
  }
};

}  // namespace mvcckit::internal

#endif  // MVCCKIT_INTERNAL_SSI_WRITING_STATE_H_

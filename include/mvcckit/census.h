// Garbage collection beside a long reader: which old row versions any snapshot can still see.
//
//   Census census;              // one for each cleaner, kept from round to round
//   census.take(manager);       // once for a round
//   census.decide(chain, describe, [](Version& version, bool stays) { ... });  // for each row
//
// The horizon frees only versions that are older than every snapshot. A census also frees those
// that were created and replaced between two snapshots. Its answers err only towards keeping, and
// stay right however late they are used.
//
// Besides what the snapshots see, a census keeps:
//
// - Every version that a standing pin's xid or a later one has replaced. A restored snapshot counts
// as such a pin at its xmin.
//
// - Every version after the snapshot of a serializable transaction, until that snapshot is safe. A
// census can tell only which snapshots are too old to be serializable. So a plain snapshot keeps as
// much while a serializable transaction runs that began before the first round after that snapshot,
// or while a recovered transaction is in doubt.
//
// - For a snapshot in which an xid ran that has finished since: the versions that this xid created,
// and those that were replaced between the last round before the snapshot and the snapshot.
//
// - What a reader's last snapshot saw, while the reader holds an earlier one. If a reader holds
// more than 14 different snapshots, every version after the oldest of the further ones.
//
// `take` belongs to one thread at a time. The other members are safe from many threads at once.

#ifndef MVCCKIT_CENSUS_H_
#define MVCCKIT_CENSUS_H_

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <ranges>
#include <type_traits>
#include <utility>
#include <vector>

#include "mvcckit/internal/base/arguments.h"
#include "mvcckit/internal/base/ssi_seam.h"
#include "mvcckit/internal/table/table_core.h"
#include "mvcckit/misuse.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/table.h"

namespace mvcckit {

// The type of kNoSsi.
struct NoSsi {
  // For the library's own parts.
  static internal::SerialTimes serial_times() { return {0, UINT64_MAX}; }
};

// Tells a census that no transaction on the table is serializable.
inline constexpr NoSsi kNoSsi;

// What a census must know of one version in a row's chain.
struct RowVersion {
  // The xid that wrote the version.
  internal::WideXid xid;

  // Whether the version says that the row has been deleted.
  bool is_delete;

  // Whether the xid has aborted. It is always false if aborts remove their versions.
  bool is_aborted;
};

// The xid that wrote a version, as in `census.needs(CreatedBy(a), ReplacedBy(b))`.
struct CreatedBy {
  // Names the creator.
  explicit CreatedBy(internal::WideXid creator) : xid(creator) {}
  // The creator.
  std::uint64_t xid;
};

// The xid that updated or deleted a version.
struct ReplacedBy {
  // Names the replacer.
  explicit ReplacedBy(internal::WideXid replacer) : xid(replacer) {}
  // The replacer.
  std::uint64_t xid;
};

// A list of a table's live snapshots, which tells a cleaner which versions it must keep. Until its
// first `take`, a census needs every version. Keep one census from round to round, because `take`
// uses what earlier rounds found to free more. It can be copied and moved, and may outlive the
// table. No other call may overlap `take`. The other members are wait-free, and safe from many
// threads at once.
class Census {
 public:
  // Makes a census that needs every version until its first `take`.
  Census() = default;

  // Makes a census that knows only a result of `advance_horizon`, for a cleaner that takes no
  // census or has a table of its own. It needs every version whose replacer is not below `horizon`.
  explicit Census(internal::WideXid horizon) : horizon_(horizon) {}

  // Finds the table's live snapshots in every process, and advances its horizon. From now on, an
  // import or a standing pin fails if it would need a version that this census does not need.
  //
  // `ssi` is the Ssi of the table's serializable transactions, or kNoSsi. Such a transaction must
  // report each writer that it misses, so the census keeps every version after its snapshot,
  // unless the transaction is read-only and its snapshot has become safe. kNoSsi is a misuse for
  // the table of a TransactionManager that has an Ssi.
  //
  // If the call throws, the last answers stand. It holds up neither commits nor snapshots, and is
  // linear in the peak of readers and the running xids. Blocking: it shares a lock with
  // `advance_horizon`.
  void take(AnyTable auto& table, auto&& ssi) {
    auto& core = table.core();
    if (std::same_as<std::remove_cvref_t<decltype(ssi)>, NoSsi> && core.has_ssi()) {
      internal::misuse("Census: the table has serializable transactions; pass its manager or SSI");
    }
    Census next;
    next.table_ = core.identity();
    next.horizon_ = core.advance_horizon();

    const auto now = std::make_shared<Round>();
    now->rank = core.copy_to(now->snapshot).rank;
    const internal::SerialTimes times = ssi.serial_times();
    now->time = times.now;
    internal::Survey survey =
        core.take_census({now->rank, now->snapshot.xmin(), now->snapshot.xmax()});
    next.intact_from_ = survey.intact_from;

    Rounds rounds = next.table_ == table_ ? rounds_ : Rounds();
    rounds.push_back(now);
    next.drops_below_ = std::min(survey.pinned_from, now->snapshot.xmax());
    next.arrange(survey, rounds, times.oldest);
    *this = std::move(next);
  }

  // Does the same for a TransactionManager's table, with its Ssi if it has one.
  void take(auto& manager) { take(manager.table(), manager.core()); }

  // Decides which versions of one row stay. `chain` is a range of all the row's versions, oldest
  // first, and `describe(version)` returns a RowVersion. Call it under the row's latch, or in some
  // other way keep an abort from removing versions, and a sweep from forgetting marks, meanwhile.
  //
  // It calls `settle(version, stays)` once for each version, oldest first. Removing versions in
  // that order never changes what a snapshot reads, and if no version stays, the row can go.
  // `settle` may unlink its version from a list that is walked forwards. In a vector or a reversed
  // view, erasing spoils the iterators to later versions, so erase after the call. Linear in the
  // chain.
  void decide(std::ranges::forward_range auto&& chain, auto describe, auto settle) const {
    bool has_older = false;  // Whether an older version stays, which a delete must go on hiding.
    auto next = std::ranges::begin(chain);
    const auto end = std::ranges::end(chain);
    while (next != end) {
      auto first = next;
      const RowVersion version = describe(*next);
      std::optional<std::uint64_t> replacer;
      while (!replacer && ++next != end) {
        if (const RowVersion newer = describe(*next); !newer.is_aborted) replacer = newer.xid;
      }
      // An older transaction that writes a deleted row must still find the conflict.
      const bool hides_nothing = version.is_delete && !has_older && version.xid < horizon_;
      const bool stays = !version.is_aborted && !hides_nothing &&
                         (!replacer || needs(CreatedBy(version.xid), ReplacedBy(*replacer)));
      has_older |= stays;
      settle(*first++, stays);
      while (first != next) settle(*first++, false);
    }
  }

  // Returns whether any live or future snapshot may see the version with that creator and that
  // replacer, or a standing pin or SSI needs it. The replacer may be running,
  // but must not have aborted. `decide` asks this for a whole row, and knows the rules for deletes
  // and aborts. Logarithmic in the snapshots.
  [[nodiscard]] bool needs(CreatedBy created_by, ReplacedBy replaced_by) const {
    const std::uint64_t replacer = replaced_by.xid;
    if (replacer < horizon_) return false;
    if (replacer >= pinned_from_ || rounds_.empty() || !open_.has(replacer)) return true;
    const auto first_with = std::ranges::partition_point(
        snapshots_, [=](const Known& snapshot) { return !snapshot.has(replacer); });
    return first_with != snapshots_.begin() && created_by.xid < std::prev(first_with)->xmax;
  }

  // Returns the horizon as of the last `take`.
  [[nodiscard]] std::uint64_t horizon() const { return horizon_; }

  // Returns an xid above the replacer of every version that this round drops. It is never above a
  // standing pin that was open at `take`. A clean-up record carries it to a follower's
  // `readers_harmed_by`.
  [[nodiscard]] std::uint64_t drops_below() const { return std::max(drops_below_, horizon_); }

  // Returns the xid from which the past is intact: no round so far, of any census, may drop a
  // version that this xid or a later xid replaced. Store it, and pass it as
  // `TableOptions::first_horizon` after a restart.
  [[nodiscard]] std::uint64_t intact_from() const { return std::max(intact_from_, horizon_); }

 private:
  // The table's exact state at one `take`.
  struct Round {
    Snapshot<> snapshot;
    std::uint64_t rank = 0;
    std::uint64_t time = 0;  // In SSI's clock.
  };
  using Rounds = std::vector<std::shared_ptr<const Round>>;

  // What is known of a snapshot. Its bounds say little beside an old running xid, so it also has a
  // round: each xid below `end` that had finished in that round had finished in the snapshot.
  struct Known {
    bool has(std::uint64_t xid) const {
      return xid < xmin || (xid < end && round->snapshot.had_finished(xid));
    }

    // The xids below `below` that had finished in `from` were a state with the rank `state`.
    void learn(const Round& from, std::uint64_t below, std::uint64_t state) {
      if (state >= rank) *this = {xmin, xmax, &from, below, state};
    }

    std::uint64_t xmin = 0;
    std::uint64_t xmax = 0;
    const Round* round = nullptr;
    std::uint64_t end = 0;
    std::uint64_t rank = 0;
  };

  // `rounds` ends with the present one. It keeps only those that a later `take` can use.
  void arrange(internal::Survey& survey, const Rounds& rounds, std::uint64_t oldest_serializable) {
    // Returns the last round whose `field` is at most `value`, if any.
    const auto keep = [&](std::uint64_t Round::* field, std::uint64_t value) -> const Round* {
      const auto after = std::ranges::upper_bound(rounds, value, {}, field);
      return after == rounds.begin() ? nullptr : rounds_.emplace_back(*std::prev(after)).get();
    };
    const Round& now = *rounds_.emplace_back(rounds.back());
    const std::vector<std::uint64_t> running = now.snapshot.running();
    const Round* const before_ssi = keep(&Round::time, oldest_serializable);
    const std::uint64_t serializable_from = before_ssi != nullptr ? before_ssi->rank : 0;

    const auto learn = [&](Known& known, std::uint64_t rank) {
      const Round* const round = keep(&Round::rank, rank);
      if (round != nullptr) known.learn(*round, round->snapshot.xmax(), round->rank);
    };

    Known known;
    std::ranges::sort(survey.listed, {}, &internal::SnapshotBounds::rank);
    for (const auto& [rank, xmin, xmax] : survey.listed) {
      known.xmin = xmin;
      known.xmax = xmax;
      learn(known, rank);
      // If every xid that was running in the snapshot still runs, the snapshot is known exactly.
      const auto still_running = std::ranges::lower_bound(running, xmax) - running.begin();
      if (xmax - rank == static_cast<std::uint64_t>(still_running)) known.learn(now, xmax, rank);
      snapshots_.push_back(known);

      if (rank >= serializable_from) {
        survey.open_rank = std::min(survey.open_rank, rank);
        survey.open_xmin = std::min(survey.open_xmin, xmin);
      }
      if (rank <= survey.open_rank) open_ = known;
    }
    open_.xmin = std::max(open_.xmin, survey.open_xmin);
    learn(open_, survey.open_rank);
    pinned_from_ = survey.pinned_from;

    std::ranges::sort(rounds_, {},
                      [](const auto& round) { return std::pair(round->rank, round->time); });
    rounds_.erase(std::unique(rounds_.begin(), rounds_.end()), rounds_.end());
  }

  std::uint64_t table_ = 0;  // Its identity.
  std::uint64_t horizon_ = 0;
  std::uint64_t drops_below_ = 0;
  std::uint64_t intact_from_ = 0;
  std::uint64_t pinned_from_ = 0;
  Known open_;                    // Any snapshot from this one on may be live.
  std::vector<Known> snapshots_;  // Oldest first.
  Rounds rounds_;                 // Oldest first.
};

}  // namespace mvcckit

#endif  // MVCCKIT_CENSUS_H_
